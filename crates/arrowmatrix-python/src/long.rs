//! Long tables: their options, frames in, and the Arrow stream out.

use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::PyDict;

/// Takes the long-table keywords out of `given`, and refuses any that are left.
pub fn options(given: &Bound<'_, PyDict>) -> PyResult<arrowmatrix_convert::long::Options> {
    match given.keys().iter().next() {
        Some(key) => Err(PyTypeError::new_err(format!("unexpected keyword argument '{key}'"))),
        None => Ok(Default::default()),
    }
}

pub fn register(_module: &Bound<'_, PyModule>) -> PyResult<()> {
    Ok(())
}
