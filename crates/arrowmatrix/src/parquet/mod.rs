//! The Parquet back end.

use std::sync::Arc;

use crate::file::FileBytes;
use crate::seal::Sink;
use crate::{Error, Matrix, Result, WriteOptions};

pub(crate) fn open(_file: &Arc<FileBytes>) -> Result<Matrix> {
    Err(Error::invalid("Parquet is not supported yet"))
}

pub(crate) fn write(_matrix: &Matrix, _sink: &mut dyn Sink, _options: &WriteOptions) -> Result<()> {
    Err(Error::invalid("Parquet is not supported yet"))
}
