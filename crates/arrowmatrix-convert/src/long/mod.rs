//! Long tables: one row for each cell, with its labels first.

use std::path::{Path, PathBuf};

use arrowmatrix::{Error, Matrix, Progress, Result, WriteOptions};

/// The file format of a long table.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// Parquet.
    Parquet,
    /// Delimited text.
    Csv,
}

/// How to read or write a long table.
#[derive(Clone, Debug, Default)]
pub struct Options {}

/// Whether a lower-case extension is that of delimited text.
pub(crate) fn is_text(extension: &str) -> bool {
    matches!(extension, "csv" | "tsv" | "txt")
}

/// Opens one long file as a matrix, with no conversion.
pub fn open(_path: &Path) -> Result<Matrix> {
    Err(Error::invalid("long tables are not supported yet"))
}

/// Reads the value columns that `keep` accepts. Temporary files go in the folder `scratch`.
pub fn read(
    _paths: &[PathBuf],
    _keep: &dyn Fn(&str) -> bool,
    _options: &Options,
    _scratch: &Path,
    _progress: &Progress,
) -> Result<Matrix> {
    Err(Error::invalid("long tables are not supported yet"))
}

/// Writes a long table, and returns a sentence for each thing that it cannot hold.
pub fn write(
    _matrix: &Matrix,
    _path: &Path,
    _kind: Kind,
    _options: &Options,
    _write: &WriteOptions,
) -> Result<Vec<String>> {
    Err(Error::invalid("long tables are not supported yet"))
}
