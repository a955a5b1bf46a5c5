//! OMX files, read and written with no system HDF5.

mod binding;
mod chunks;
mod codec;
mod hdf5;
mod read;
mod table;

use std::path::Path;

use arrowmatrix::{Error, Matrix, Result, WriteOptions};

pub(crate) use hdf5::is_hdf5;
pub use read::open;

const TABLES: &str = "data";
const LOOKUPS: &str = "lookup";
const SHAPE: &str = "SHAPE";
const VERSION: &str = "OMX_VERSION";

/// OMX has no names for dimensions, so those that are not the default go in an attribute of ours.
const DIMS: &str = "ARROWMATRIX_DIMS";

/// Writes an OMX file, and returns a sentence for each thing that OMX cannot hold.
pub fn write(_matrix: &Matrix, _path: &Path, _options: &WriteOptions) -> Result<Vec<String>> {
    Err(Error::invalid("OMX is not supported yet"))
}
