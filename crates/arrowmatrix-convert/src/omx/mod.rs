//! OMX files, read and written with no system HDF5.

use std::path::Path;

use arrowmatrix::{Error, Matrix, Result, WriteOptions};

/// Whether a file that begins with `head` is HDF5.
pub(crate) fn is_hdf5(_path: &Path, head: &[u8]) -> bool {
    head.starts_with(b"\x89HDF")
}

/// Opens the tables that `keep` accepts. `keep` is asked about every table.
pub fn open(_path: &Path, _keep: &dyn Fn(&str) -> bool) -> Result<Matrix> {
    Err(Error::invalid("OMX is not supported yet"))
}

/// Writes an OMX file, and returns a sentence for each thing that OMX cannot hold.
pub fn write(_matrix: &Matrix, _path: &Path, _options: &WriteOptions) -> Result<Vec<String>> {
    Err(Error::invalid("OMX is not supported yet"))
}
