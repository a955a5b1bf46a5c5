//! The part of HDF5 that OMX uses. No other module knows of the `rust-hdf5` library.

mod attrs;
mod create;
mod dataset;
mod element;
mod encode;
mod file;

use std::io;

use arrowmatrix::{Error, Result};
use rust_hdf5::Hdf5Error;
use rust_hdf5::format::FormatError;

pub(super) use create::{Chunked, Creator};
pub(super) use dataset::Dataset;
pub(super) use element::Element;
pub(super) use encode::cell_bytes;
pub(crate) use file::is_hdf5;
pub(super) use file::{File, Member};

/// Calls the library, which may panic on a damaged file.
fn attempt<T, E: Into<Hdf5Error>>(call: impl FnOnce() -> Result<T, E>) -> Result<T> {
    arrowmatrix::guard(|| call().map_err(|e| explain(e.into())))
}

fn explain(error: Hdf5Error) -> Error {
    use io::ErrorKind::{InvalidData, InvalidInput, UnexpectedEof};
    match error {
        Hdf5Error::Io(cause) => match cause.kind() {
            UnexpectedEof | InvalidData | InvalidInput => Error::damaged(cause),
            _ => cause.into(),
        },
        Hdf5Error::Unsupported(cause) if cause.ends_with("not UTF-8") => {
            Error::invalid(format_args!("{cause}; rename it, with h5py for example"))
        }
        Hdf5Error::Unsupported(cause) | Hdf5Error::Format(FormatError::UnsupportedFeature(cause)) => {
            Error::invalid(format_args!(
                "the file is damaged, or uses HDF5 in a way that is not supported: {cause}"
            ))
        }
        other => Error::damaged(other),
    }
}
