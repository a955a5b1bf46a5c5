//! One table of a Parquet file as a source whose blocks are its pages.

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use arrow_array::{Array, ArrayRef};
use arrow_schema::DataType;
use parquet::basic::{Compression, Encoding, Type};
use parquet::file::metadata::ColumnChunkMetaData;

use super::decode::Decoder;
use super::footer::Footer;
use super::pages::{Chunk, Pages};
use super::{numbers, pick};
use crate::file::FileBytes;
use crate::{Blocks, Matrix, Result, Source, Storage, compact, guard, memory, metadata, types};

pub(crate) fn open(file: &Arc<FileBytes>) -> Result<Matrix> {
    let footer = Arc::new(Footer::parse(Arc::clone(file))?);
    let table = |position, data_type: &DataType| ParquetTable {
        footer: Arc::clone(&footer),
        position,
        data_type: data_type.clone(),
        layout: OnceLock::new(),
    };
    metadata::assemble(&footer.schema, footer.rows() as u64, table)
}

struct ParquetTable {
    footer: Arc<Footer>,
    position: usize,
    data_type: DataType,
    layout: OnceLock<Result<Box<Layout>>>,
}

/// Where a table's pages are. It is worked out when the table is first read.
struct Layout {
    /// The chunks of each leaf column.
    leaves: Vec<Vec<Chunk>>,
    blocks: Blocks,
    decoder: Decoder,
}

impl ParquetTable {
    fn stored_type(&self) -> &DataType {
        self.footer.schema.field(self.position).data_type()
    }

    fn locate(&self) -> Result<Box<Layout>> {
        let (footer, flat) = (&self.footer, !self.stored_type().is_nested());
        let chunks = |leaf| {
            footer.chunks(leaf).map(|(about, cells)| Chunk::locate(footer, about, cells, flat)).collect()
        };
        let leaves: Vec<Vec<Chunk>> = footer.leaves(self.position).map(chunks).collect::<Result<_>>()?;
        let starts = leaves[0].iter().flat_map(|chunk| &chunk.pages).map(|page| page.first_cell).collect();
        let (blocks, decoder) =
            (Blocks::starting_at(footer.rows(), starts), Decoder::new(footer, self.position)?);
        Ok(Box::new(Layout { leaves, blocks, decoder }))
    }

    /// Runs a decoder on this table, and names the file if it fails.
    fn attempt<T>(&self, work: impl FnOnce(&Layout) -> Result<T>) -> Result<T> {
        let layout = self.layout.get_or_init(|| guard(|| self.locate()));
        guard(|| work(layout.as_ref().map_err(Clone::clone)?)).map_err(|e| self.footer.file.blame(e))
    }

    /// One array for each of these runs of blocks, which all have one length.
    fn decode(&self, layout: &Layout, runs: &[Range<usize>]) -> Result<Vec<ArrayRef>> {
        let cells = runs[0].len();
        if cells > 1 << 22 {
            // The library reserves room for every row that the footer claims, or aborts.
            memory::try_vec::<[u8; 16]>(cells)?;
        }
        let open = |chunks: &Vec<Chunk>| -> Result<Vec<Pages>> {
            pages_of(chunks, runs).iter().map(|(chunk, pages)| chunk.open(&self.footer.file, pages)).collect()
        };
        let leaves = layout.leaves.iter().map(open).collect::<Result<_>>()?;
        let stored = layout.decoder.decode(leaves, cells, runs.len())?;
        stored.into_iter().map(|values| compact::expand(values, &self.data_type)).collect()
    }
}

/// The pages that hold these runs of blocks, chunk by chunk.
fn pages_of<'a>(chunks: &'a [Chunk], runs: &[Range<usize>]) -> Vec<(&'a Chunk, Vec<usize>)> {
    let mut found: Vec<(&Chunk, Vec<usize>)> = Vec::new();
    for cells in runs {
        let first = chunks.partition_point(|chunk| chunk.cells.end <= cells.start);
        for chunk in chunks[first..].iter().take_while(|chunk| chunk.cells.start < cells.end) {
            match found.last_mut() {
                Some((last, pages)) if last.cells == chunk.cells => pages.extend(chunk.starting_in(cells)),
                _ => found.push((chunk, chunk.starting_in(cells).collect())),
            }
        }
    }
    found
}

impl Source for ParquetTable {
    fn blocks(&self) -> Result<Blocks> {
        self.attempt(|layout| Ok(layout.blocks.clone()))
    }

    fn read(&self, cells: Range<usize>) -> Result<ArrayRef> {
        self.attempt(|layout| Ok(self.decode(layout, &[cells])?.remove(0)))
    }

    fn read_each(&self, blocks: &[Range<usize>]) -> Result<Vec<ArrayRef>> {
        self.attempt(|layout| {
            let alike = blocks.chunk_by(|a, b| a.len() == b.len());
            Ok(alike.map(|blocks| self.decode(layout, blocks)).collect::<Result<Vec<_>>>()?.concat())
        })
    }

    fn pick(&self, cells: &[usize]) -> Result<Option<ArrayRef>> {
        self.attempt(|layout| {
            let (chunks, stored) = (&layout.leaves[0], self.stored_type());
            let wide = numbers::physical_type(stored);
            let picked =
                match (chunks[0].about.column_type(), wide.as_ref().and_then(DataType::primitive_width)) {
                    (Type::INT32 | Type::FLOAT, Some(4)) => {
                        pick::from_chunks::<u32>(&self.footer.file, chunks, cells)?
                    }
                    (Type::INT64 | Type::DOUBLE, Some(8)) => {
                        pick::from_chunks::<u64>(&self.footer.file, chunks, cells)?
                    }
                    _ => None,
                };
            let Some((bytes, wide)) = picked.zip(wide) else { return Ok(None) };
            let values = arrow_cast::cast(&types::from_bytes(&wide, bytes, None)?, stored)?;
            (values.null_count() == 0).then(|| compact::expand(values, &self.data_type)).transpose()
        })
    }

    fn read_ahead(&self, blocks: &[Range<usize>]) {
        let _the_read_reports_errors = self.attempt(|layout| {
            for (chunk, pages) in layout.leaves.iter().flat_map(|chunks| pages_of(chunks, blocks)) {
                chunk.read_ahead(&self.footer.file, &pages);
            }
            Ok(())
        });
    }

    fn storage(&self) -> Result<Option<Storage>> {
        let footer = &self.footer;
        let mut words = match self.stored_type() {
            same if *same == self.data_type => Vec::new(),
            DataType::Decimal32(_, scale) => vec![format!("decimal, {scale} places")],
            narrow => vec![types::name(narrow)],
        };
        let mut extents = Vec::new();
        for (chunk, _) in footer.leaves(self.position).flat_map(|leaf| footer.chunks(leaf)) {
            extents.push(footer.extent(chunk).map_err(|e| footer.file.blame(e))?);
            if let (Some(offset), Some(length)) = (chunk.offset_index_offset(), chunk.offset_index_length()) {
                extents.push(footer.file.range(offset, length.into()).map_err(|e| footer.file.blame(e))?);
            }
            for word in [Some(encoding_name(chunk)), codec_name(chunk)].into_iter().flatten() {
                if !words.iter().any(|known| known == word) {
                    words.push(word.into());
                }
            }
        }
        let encoding = if words.is_empty() { "plain".into() } else { words.join(", ") };
        Ok(Some(Storage { encoding, bytes: extents.iter().map(|extent| extent.len() as u64).sum(), extents }))
    }
}

fn encoding_name(chunk: &ColumnChunkMetaData) -> &'static str {
    let name = |encoding| match encoding {
        Encoding::PLAIN_DICTIONARY | Encoding::RLE_DICTIONARY => Some("dictionary"),
        Encoding::BYTE_STREAM_SPLIT => Some("byte-stream-split"),
        Encoding::DELTA_BINARY_PACKED | Encoding::DELTA_BYTE_ARRAY | Encoding::DELTA_LENGTH_BYTE_ARRAY => {
            Some("delta")
        }
        _ => None,
    };
    chunk.encodings().find_map(name).unwrap_or("plain")
}

fn codec_name(chunk: &ColumnChunkMetaData) -> Option<&'static str> {
    Some(match chunk.compression() {
        Compression::UNCOMPRESSED => return None,
        Compression::ZSTD(_) => "zstd",
        Compression::SNAPPY => "snappy",
        Compression::GZIP(_) => "gzip",
        Compression::BROTLI(_) => "brotli",
        Compression::LZ4 | Compression::LZ4_RAW => "lz4",
        Compression::LZO => "lzo",
    })
}
