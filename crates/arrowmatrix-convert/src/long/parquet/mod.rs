//! Long Parquet, in and out.

mod read;
mod write;

use arrowmatrix::Error;
use parquet::errors::ParquetError;

pub(super) use read::LongFile;
pub(super) use write::write;

/// Keeps the kind of the system's errors, such as a full disk.
fn cause(error: ParquetError, otherwise: fn(String) -> Error) -> Error {
    match error {
        ParquetError::External(cause) => match cause.downcast::<std::io::Error>() {
            Ok(system) => Error::from(*system),
            Err(other) => otherwise(other.to_string()),
        },
        other => otherwise(other.to_string()),
    }
}
