//! Finding the narrowest form that holds a table exactly.

use arrow_array::ArrayRef;
use arrow_schema::DataType;

use crate::{Progress, Result, Table};

/// The form in which one table is written.
pub(crate) struct Form {
    stored: DataType,
    dictionary: Option<ArrayRef>,
}

impl Form {
    pub fn plain(table: &Table) -> Self {
        Self { stored: table.data_type().clone(), dictionary: None }
    }

    /// Reads the table once, and advances `progress` by its cells. Parquet has dictionaries of
    /// its own, and so asks for none here.
    pub fn narrowest(table: &Table, _dictionaries: bool, progress: &Progress) -> Result<Self> {
        progress.advance(table.cells() as u64)?;
        Ok(Self::plain(table))
    }

    /// The type of the field in the file.
    pub fn stored_type(&self) -> &DataType {
        &self.stored
    }

    /// The values that the keys stand for, if the stored type is a dictionary.
    pub fn dictionary(&self) -> Option<&ArrayRef> {
        self.dictionary.as_ref()
    }

    /// Whether every cell holds the dictionary's one value, and none is null.
    pub fn is_constant(&self) -> bool {
        false
    }

    /// Some of the table's values in the stored type. For a dictionary, they are its keys.
    pub fn pack(&self, values: ArrayRef) -> Result<ArrayRef> {
        Ok(values)
    }
}
