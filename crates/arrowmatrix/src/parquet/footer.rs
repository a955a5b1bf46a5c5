//! What a Parquet file's footer says: its schema, its row groups and their column chunks.

use std::ops::Range;
use std::sync::Arc;

use arrow_schema::Schema;
use parquet::arrow::parquet_to_arrow_schema;
use parquet::errors::ParquetError;
use parquet::file::metadata::{
    ColumnChunkMetaData, ParquetMetaData, ParquetMetaDataOptions, ParquetMetaDataReader,
    ParquetStatisticsPolicy,
};
use parquet::schema::types::{SchemaDescriptor, Type};

use super::thrift::Cursor;
use crate::file::FileBytes;
use crate::{Error, Result};

/// The library walks a schema by recursion, so a deeper one could overflow the stack.
const MAX_NESTING: usize = 64;

pub(super) struct Footer {
    pub file: Arc<FileBytes>,
    pub schema: Schema,
    metadata: ParquetMetaData,
    /// The position and the cells of each row group that has rows.
    groups: Vec<(usize, Range<usize>)>,
}

impl Footer {
    pub fn parse(file: Arc<FileBytes>) -> Result<Self> {
        let bytes = file.footer();
        let malformed = |cause| Error::damaged(format_args!("its footer is malformed: {cause}"));
        let tables = count_tables(&bytes).ok_or_else(|| {
            Error::damaged(format_args!("its schema is malformed, or nests deeper than {MAX_NESTING} levels"))
        })?;
        crate::matrix::check_table_count(tables)?;

        let options = ParquetMetaDataOptions::new()
            .with_column_stats_policy(ParquetStatisticsPolicy::SkipAll)
            .with_encoding_stats_policy(ParquetStatisticsPolicy::SkipAll)
            .with_size_stats_policy(ParquetStatisticsPolicy::SkipAll);
        let metadata =
            ParquetMetaDataReader::decode_metadata_with_options(&bytes, Some(&options)).map_err(malformed)?;
        let about = metadata.file_metadata();
        let schema =
            parquet_to_arrow_schema(about.schema_descr(), about.key_value_metadata()).map_err(malformed)?;
        if schema.fields().len() != tables {
            return Err(Error::invalid("one of its columns is a group with nothing in it"));
        }

        let (mut groups, mut rows) = (Vec::new(), 0usize);
        for (position, group) in metadata.row_groups().iter().enumerate() {
            let end = usize::try_from(group.num_rows()).ok().and_then(|more| rows.checked_add(more));
            let end = end.ok_or_else(|| Error::damaged("a row group has an impossible length"))?;
            groups.extend((end > rows).then_some((position, rows..end)));
            rows = end;
        }
        Ok(Self { file, schema, metadata, groups })
    }

    pub fn rows(&self) -> usize {
        self.groups.last().map_or(0, |(_, cells)| cells.end)
    }

    /// The leaf columns of a table: one, unless its type is nested.
    pub fn leaves(&self, table: usize) -> Range<usize> {
        let schema = self.metadata.file_metadata().schema_descr();
        let first = |table| {
            let (mut low, mut high) = (0, schema.num_columns());
            while low < high {
                let middle = low.midpoint(high);
                (low, high) = if schema.get_column_root_idx(middle) < table {
                    (middle + 1, high)
                } else {
                    (low, middle)
                };
            }
            low
        };
        first(table)..first(table + 1)
    }

    /// A leaf column's chunk in each row group, with its cells.
    pub fn chunks(&self, leaf: usize) -> impl Iterator<Item = (&ColumnChunkMetaData, Range<usize>)> {
        self.groups
            .iter()
            .map(move |(group, cells)| (self.metadata.row_group(*group).column(leaf), cells.clone()))
    }

    /// Where a chunk's pages lie.
    pub fn extent(&self, chunk: &ColumnChunkMetaData) -> Result<Range<usize>> {
        // Some writers say "no dictionary" with an offset of 0.
        let start = chunk.dictionary_page_offset().filter(|&offset| offset > 0);
        self.file.range(start.unwrap_or(chunk.data_page_offset()), chunk.compressed_size())
    }

    pub fn schema_of(&self, table: usize) -> Result<SchemaDescriptor> {
        alone(self.metadata.file_metadata().schema_descr(), table).map_err(Error::damaged)
    }
}

/// The schema of a file that would hold one table only. With it, the library's set-up for a table
/// does not grow with the number of tables.
pub(super) fn alone(schema: &SchemaDescriptor, table: usize) -> Result<SchemaDescriptor, ParquetError> {
    let field = Arc::clone(&schema.root_schema().get_fields()[table]);
    Ok(SchemaDescriptor::new(Arc::new(Type::group_type_builder("schema").with_fields(vec![field]).build()?)))
}

/// The children of the schema's root, if its elements form one tree of a modest depth.
fn count_tables(footer: &[u8]) -> Option<usize> {
    let mut tables = None;
    let _stopped_at_the_schema = Cursor(footer).fields(|cursor, id, kind| {
        if id != 2 {
            return cursor.skip(kind);
        }
        let (mut root, mut awaited) = (None, vec![1]);
        for _ in 0..cursor.list()?.0 {
            let mut children = 0;
            cursor.fields(|cursor, id, kind| match id {
                5 => cursor.size().map(|count| children = count),
                _ => cursor.skip(kind),
            })?;
            root.get_or_insert(children);
            *awaited.last_mut()? -= 1;
            awaited.push(children);
            while awaited.pop_if(|count| *count == 0).is_some() {}
            (awaited.len() <= MAX_NESTING).then_some(())?;
        }
        tables = root.filter(|_| awaited.is_empty());
        None
    });
    tables
}
