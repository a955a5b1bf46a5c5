//! Scanning long Parquet, and reading its columns where they lie.

use std::fs::File;
use std::io::BufReader;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use arrow_array::ArrayRef;
use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use arrow_schema::DataType;
use arrowmatrix::{Blocks, Error, Result, Source, Table, guard, threads, types};
use bytes::Bytes;
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::statistics::StatisticsConverter;
use parquet::arrow::arrow_reader::{
    ArrowReaderMetadata, ParquetRecordBatchReader, ParquetRecordBatchReaderBuilder,
};
use parquet::errors::ParquetError;
use parquet::file::reader::{ChunkReader, Length};

use crate::long::description::{self, Description};
use crate::long::input::{Input, Scan, Sink};
use arrowmatrix::spill::{FileAt, read_range};

/// A column's reader holds a page and a dictionary, each of about a megabyte.
const WIDEST_SCAN: usize = 32;

/// A scan hands over about this many values at a time, in chunks of these many rows.
const ROUND_VALUES: usize = 1 << 20;
const CHUNK_ROWS: usize = 1 << 15;

/// Longer row groups are scanned, since a column of one is decoded whole when it is read in place.
const LONGEST_GROUP: usize = 1 << 22;

fn damaged(error: ParquetError) -> Error {
    super::cause(error, Error::damaged)
}

/// Parquet's own reader of a `File` shares one position among all threads.
#[derive(Clone)]
struct SharedFile(Arc<File>, u64);

impl Length for SharedFile {
    fn len(&self) -> u64 {
        self.1
    }
}

impl ChunkReader for SharedFile {
    type T = BufReader<FileAt>;

    fn get_read(&self, position: u64) -> Result<Self::T, ParquetError> {
        Ok(BufReader::with_capacity(1024, FileAt { file: self.0.clone(), position }))
    }

    fn get_bytes(&self, start: u64, length: usize) -> Result<Bytes, ParquetError> {
        let end = start.checked_add(length as u64).filter(|&end| end <= self.1);
        let end = end.ok_or_else(|| ParquetError::EOF("a page lies outside the file".into()))?;
        Ok(read_range(&self.0, start..end)?.into())
    }
}

struct Groups {
    path: PathBuf,
    /// A file of a table in many parts is only open while it is read.
    file: std::sync::OnceLock<SharedFile>,
    stamp: (u64, Option<std::time::SystemTime>),
    metadata: ArrowReaderMetadata,
    /// The first row of each row group, and then the number of rows.
    starts: Vec<usize>,
}

fn stamp(file: &File) -> Result<(u64, Option<std::time::SystemTime>)> {
    Ok(file.metadata().map(|found| (found.len(), found.modified().ok()))?)
}

impl Groups {
    fn reopen(&self) -> Result<SharedFile> {
        let file = File::open(&self.path)?;
        if stamp(&file)? != self.stamp {
            return Err(Error::invalid("the file changed while it was being read"));
        }
        Ok(SharedFile(Arc::new(file), self.stamp.0))
    }

    fn reader(
        &self,
        file: &SharedFile,
        column: usize,
        groups: Vec<usize>,
        rows: usize,
    ) -> Result<ParquetRecordBatchReader> {
        let builder = ParquetRecordBatchReaderBuilder::new_with_metadata(file.clone(), self.metadata.clone());
        let only = ProjectionMask::roots(self.metadata.parquet_schema(), [column]);
        guard(|| {
            builder
                .with_projection(only)
                .with_row_groups(groups)
                .with_batch_size(rows)
                .build()
                .map_err(damaged)
        })
    }
}

/// The next `rows` values of a column.
fn next(reader: &mut ParquetRecordBatchReader, rows: usize) -> Result<ArrayRef> {
    let batch = guard(|| reader.next().transpose().map_err(Error::damaged))?;
    let batch = batch.filter(|batch| batch.num_rows() == rows);
    Ok(batch.ok_or_else(|| Error::damaged("a column is shorter than its row group"))?.column(0).clone())
}

pub(in crate::long) struct LongFile {
    groups: Arc<Groups>,
    columns: Vec<String>,
    index: Vec<String>,
    description: Option<Description>,
}

impl LongFile {
    pub fn open(path: &Path, file: File) -> Result<Self> {
        let stamp = stamp(&file)?;
        let metadata = guard(|| ArrowReaderMetadata::load(&file, Default::default()).map_err(damaged))?;
        let mut starts = vec![0usize];
        for group in metadata.metadata().row_groups() {
            let end =
                usize::try_from(group.num_rows()).ok().and_then(|rows| rows.checked_add(*starts.last()?));
            starts.push(end.ok_or_else(|| Error::damaged("a row group has an impossible length"))?);
        }
        let schema = metadata.schema().clone();
        let description =
            schema.metadata().get(description::KEY).map(|text| Description::decode(text)).transpose()?;
        let mut columns: Vec<String> = schema.fields().iter().map(|field| field.name().clone()).collect();
        let mut index = pandas_index(schema.metadata().get("pandas")).unwrap_or_default();
        if index.len() == 1 {
            // A single index is how pandas numbers the rows of a frame, unless it has a name.
            columns.iter_mut().filter(|name| *name == "__index_level_0__").for_each(String::clear);
            index.clear();
        }
        if let Some(stated) = &description {
            index = stated.grid.axes.dims().to_vec();
        }
        let groups = Groups { path: path.to_owned(), file: Default::default(), stamp, metadata, starts };
        Ok(Self { groups: Arc::new(groups), columns, index, description })
    }

    /// The least and the greatest value of a column in each row group, if they are numbers.
    fn bounds(&self, name: &str) -> Option<(ArrayRef, ArrayRef)> {
        let metadata = &self.groups.metadata;
        let statistics =
            StatisticsConverter::try_new(name, metadata.schema(), metadata.parquet_schema()).ok()?;
        let groups = metadata.metadata().row_groups();
        let bounds = (statistics.row_group_mins(groups).ok()?, statistics.row_group_maxes(groups).ok()?);
        Some(bounds).filter(|(least, _)| types::is_number(least.data_type()))
    }

    /// The row groups that their statistics do not rule out.
    fn groups_to_read(&self, scan: &Scan) -> Result<Vec<usize>> {
        let mut keep = vec![true; self.groups.starts.len() - 1];
        for condition in &scan.filter.conditions {
            if let Some((least, most)) = self.bounds(condition.table()) {
                condition.narrow_ranges(&least, &most, &mut keep)?;
            }
        }
        for (dim, zones) in scan.filter.zones(scan.index.len())? {
            let bounds = self.bounds(&self.columns[scan.index[dim]]);
            let (Some((least, most)), Some(zones)) = (bounds, zones.values().as_primitive_opt::<Int64Type>())
            else {
                continue;
            };
            let [least, most] = [least, most].map(|bound| arrow_cast::cast(&bound, &DataType::Int64));
            let (least, most) = (least?, most?);
            let bounds = least.as_primitive::<Int64Type>().iter().zip(most.as_primitive::<Int64Type>());
            for (keep, (least, most)) in keep.iter_mut().zip(bounds) {
                let range = least.unwrap_or(i64::MIN)..=most.unwrap_or(i64::MAX);
                *keep &= zones.values().iter().any(|zone| range.contains(zone));
            }
        }
        Ok((0..keep.len()).filter(|&group| keep[group]).collect())
    }
}

/// The columns in which pandas saved a frame's index.
fn pandas_index(metadata: Option<&String>) -> Option<Vec<String>> {
    let mut pandas: serde_json::Value = serde_json::from_str(metadata?).ok()?;
    serde_json::from_value(pandas.get_mut("index_columns")?.take()).ok()
}

impl Input for LongFile {
    fn name(&self) -> String {
        self.groups.path.display().to_string()
    }

    fn format(&self) -> &'static str {
        "long parquet"
    }

    fn columns(&self) -> &[String] {
        &self.columns
    }

    fn stated_index(&self) -> Vec<String> {
        self.index.clone()
    }

    fn description(&self) -> Option<&Description> {
        self.description.as_ref()
    }

    /// Each column has a reader of its own, so one huge row group is read on all threads too.
    fn scan(&self, scan: &Scan, sink: Sink) -> Result<()> {
        let (file, groups, columns) = (self.groups.reopen()?, self.groups_to_read(scan)?, scan.columns());
        let total: usize = groups.iter().map(|&at| self.groups.starts[at + 1] - self.groups.starts[at]).sum();
        let reader = |&column: &usize| self.groups.reader(&file, column, groups.clone(), CHUNK_ROWS);
        let mut readers = columns.iter().map(reader).collect::<Result<Vec<_>>>()?;
        let round = (ROUND_VALUES / columns.len()).next_multiple_of(CHUNK_ROWS).max(CHUNK_ROWS);
        scan.progress.expect(total as u64);
        for start in (0..total).step_by(round) {
            let rows = round.min(total - start);
            let mut read = vec![Vec::new(); readers.len()];
            threads::for_each(readers.iter_mut().zip(&mut read), |(reader, read)| {
                let lengths = (0..rows).step_by(CHUNK_ROWS).map(|done| CHUNK_ROWS.min(rows - done));
                lengths.map(|rows| next(reader, rows)).collect::<Result<_>>().map(|all| *read = all)
            })?;
            let chunks =
                (0..read[0].len()).map(|at| read.iter().map(|column| column[at].clone()).collect()).collect();
            drop(read);
            sink(chunks)?;
            scan.progress.advance(rows as u64)?;
        }
        Ok(())
    }

    fn widest_scan(&self) -> usize {
        WIDEST_SCAN
    }

    fn rows_in_place(&self) -> Option<usize> {
        let starts = &self.groups.starts;
        starts.last().copied().filter(|_| starts.is_sorted_by(|start, end| end - start <= LONGEST_GROUP))
    }

    fn in_place(&self, column: usize) -> Option<Table> {
        if self.groups.file.get().is_none() {
            self.groups.file.set(self.groups.reopen().ok()?).ok()?;
        }
        let data_type = self.groups.metadata.schema().field(column).data_type().clone();
        Some(Table::new(
            &self.columns[column],
            data_type,
            self.rows_in_place()?,
            Column(self.groups.clone(), column),
        ))
    }
}

struct Column(Arc<Groups>, usize);

impl Source for Column {
    fn blocks(&self) -> Result<Blocks> {
        Ok(Blocks::starting_at(self.0.starts[self.0.starts.len() - 1], self.0.starts.clone()))
    }

    fn read(&self, cells: Range<usize>) -> Result<ArrayRef> {
        let group = |cell: usize| self.0.starts.partition_point(|&start| start < cell);
        let file = self.0.file.get().expect("a file is kept open before it gives out tables");
        let reader =
            self.0.reader(file, self.1, (group(cells.start)..group(cells.end)).collect(), cells.len());
        reader
            .and_then(|mut reader| next(&mut reader, cells.len()))
            .map_err(|e| e.within(self.0.path.display()))
    }
}
