//! Writing long Parquet that other engines can filter by its statistics.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom, Write};
use std::sync::Mutex;

use arrowmatrix::{Codec, Error, Output, Result, WriteOptions, threads};
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_writer::compute_leaves;
use parquet::basic::{Compression, GzipLevel, ZstdLevel};
use parquet::errors::ParquetError;
use parquet::file::metadata::KeyValue;
use parquet::file::properties::{EnabledStatistics, WriterProperties};

use crate::long::description::{self, Description};
use crate::long::rows::Rows;

/// Small enough to skip by origin, and for engines to share out among their threads.
const GROUP_ROWS: usize = 1 << 17;

/// The footer is held in memory, with an entry for each column of each row group.
const MOST_COLUMN_CHUNKS: usize = 100_000;
const LONGEST_GROUP: usize = 1 << 21;

fn failed(error: ParquetError) -> Error {
    super::cause(error, Error::invalid)
}

fn properties(rows: &Rows, options: &WriteOptions) -> Result<WriterProperties> {
    if options.page_cells == Some(0) || options.batch_cells == Some(0) {
        return Err(Error::invalid("a page or a batch needs at least one cell"));
    }
    if options.compact {
        return Err(Error::invalid("--compact is for .fmx and .pmx; a long table keeps its tables' types"));
    }
    let codec = options.codec.unwrap_or(Codec::Zstd);
    let level = options.level_for(codec, if codec == Codec::Gzip { 6 } else { 1 })?;
    let compression = match codec {
        Codec::None => Compression::UNCOMPRESSED,
        Codec::Zstd => Compression::ZSTD(ZstdLevel::try_new(level).map_err(failed)?),
        Codec::Lz4 => Compression::LZ4_RAW,
        Codec::Snappy => Compression::SNAPPY,
        Codec::Gzip => Compression::GZIP(GzipLevel::try_new(level.unsigned_abs()).map_err(failed)?),
    };
    let page_rows = options.page_cells.unwrap_or(GROUP_ROWS);
    Ok(WriterProperties::builder()
        .set_compression(compression)
        .set_statistics_enabled(EnabledStatistics::Chunk)
        .set_offset_index_disabled(true)
        .set_data_page_row_count_limit(page_rows)
        .set_write_batch_size(page_rows.min(1 << 12))
        .set_key_value_metadata(Some(vec![KeyValue::new(
            description::KEY.into(),
            Description::encode(rows)?,
        )]))
        .build())
}

pub(in crate::long) fn write(rows: &Rows, output: &mut Output, options: &WriteOptions) -> Result<()> {
    let writer = ArrowWriter::try_new(&mut *output, rows.schema.clone(), Some(properties(rows, options)?));
    let (mut file, factory) = writer.and_then(ArrowWriter::into_serialized_writer).map_err(failed)?;
    let (fields, cells) = (rows.schema.fields(), rows.matrix.shape().cells());
    let usual = (cells / MOST_COLUMN_CHUNKS * fields.len()).clamp(GROUP_ROWS, LONGEST_GROUP);
    for cells in rows.ranges(options.batch_cells.unwrap_or(usual)) {
        options.progress.advance((cells.len() * rows.tables().len().max(1)) as u64)?;
        let choice = rows.choose(cells)?;
        if choice.rows() == 0 {
            continue;
        }
        // A nested column has several leaves, each with a writer of its own.
        let mut writers: Vec<_> = fields.iter().map(|_| Vec::new()).collect();
        let leaves = factory.create_column_writers(file.flushed_row_groups().len()).map_err(failed)?;
        for (leaf, writer) in leaves.into_iter().enumerate() {
            writers[file.schema_descr().get_column_root_idx(leaf)].push(writer);
        }
        let writers: Vec<_> = writers.into_iter().map(Mutex::new).collect();
        let encode = |column: usize| {
            let leaves = compute_leaves(&fields[column], &rows.column(column, &choice)?).map_err(failed)?;
            let writers =
                writers[column].lock().map(|mut held| std::mem::take(&mut *held)).unwrap_or_default();
            let chunks = writers.into_iter().zip(leaves).map(|(mut writer, leaf)| {
                writer.write(&leaf)?;
                writer.close()
            });
            chunks.collect::<Result<Vec<_>, _>>().map_err(failed)
        };
        let mut group = file.next_row_group().map_err(failed)?;
        threads::in_order(fields.len(), encode, |_, chunks| {
            options.progress.advance(0)?;
            chunks.into_iter().try_for_each(|chunk| chunk.append_to_row_group(&mut group)).map_err(failed)
        })?;
        group.close().map_err(failed)?;
    }
    let leaves = file.schema_descr().num_columns();
    file.close().map_err(failed)?;
    declare_usual_order(output, leaves)
}

/// The library declares the statistics of floats to be in IEEE 754's total order, and readers that
/// predate it then ignore them. They hold in the usual order too, so the footer is made to say so.
///
/// Its last field lists each column's order as three bytes of Thrift, and nine bytes follow that.
fn declare_usual_order(output: &mut Output, leaves: usize) -> Result<()> {
    const USUAL: [u8; 3] = [0x1c, 0, 0];
    const TOTAL: [u8; 3] = [0x2c, 0, 0];
    output.flush()?;
    let (mut orders, start) = (vec![[0; 3]; leaves], SeekFrom::End(-9 - 3 * leaves as i64));
    let mut written = File::open(output.partial_path())?;
    written.seek(start)?;
    written.read_exact(orders.as_flattened_mut())?;
    if orders.iter().all(|order| [USUAL, TOTAL].contains(order)) {
        output.seek(start)?;
        output.write_all(&USUAL.repeat(leaves))?;
    }
    Ok(())
}
