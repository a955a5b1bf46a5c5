//! Long tables: their options, frames in, and the Arrow stream out.

use std::collections::BTreeMap;
use std::num::NonZero;
use std::path::PathBuf;

use arrow_array::ffi_stream::FFI_ArrowArrayStream;
use arrow_array::{RecordBatch, RecordBatchIterator};
use arrowmatrix_convert::long::{self, Filter, Options, TextOptions};
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::{PyCapsule, PyDict};

use crate::arrow::Values;
use crate::errors::OrRaise;
use crate::jobs;
use crate::matrix::Matrix;
use crate::save::{pop, pop_names};

/// Labels, from a path, from text as the command takes it, or from any iterable.
pub fn labels(given: Bound<'_, PyAny>) -> PyResult<Vec<String>> {
    if let Ok(text) = given.extract::<String>() {
        return long::parse_labels(&text).or_raise();
    }
    if let Ok(path) = given.extract::<PathBuf>() {
        return long::read_labels(&path).or_raise();
    }
    let text = |label: Bound<'_, PyAny>| match (label.extract::<i64>(), label.extract::<f64>()) {
        (Ok(whole), _) => Ok(whole.to_string()),
        (_, Ok(float)) if !label.is_instance_of::<pyo3::types::PyString>() => Ok(float.to_string()),
        _ => Ok(label.str()?.to_string()),
    };
    given.try_iter()?.map(|label| text(label?)).collect()
}

/// Takes the keywords that say where rows go out of `given`.
fn placing(given: &Bound<'_, PyDict>) -> PyResult<Options> {
    let order: BTreeMap<String, Bound<'_, PyAny>> = pop(given, "order")?.unwrap_or_default();
    Ok(Options {
        index: pop_names(given, "index")?.unwrap_or_default(),
        zones: pop(given, "zones")?.map(labels).transpose()?,
        order: order.into_iter().map(|(name, given)| Ok((name, labels(given)?))).collect::<PyResult<_>>()?,
        rectangular: pop(given, "rectangular")?.unwrap_or_default(),
        fill: pop(given, "fill")?,
        sum_duplicates: pop(given, "sum_duplicates")?.unwrap_or_default(),
        ..Options::default()
    })
}

/// Takes the long-table keywords out of `given`, and refuses any that are left.
pub fn options(given: &Bound<'_, PyDict>) -> PyResult<Options> {
    let conditions = pop_names(given, "where")?.unwrap_or_default();
    let options = Options {
        memory: pop::<NonZero<usize>>(given, "memory")?
            .map(|megabytes| megabytes.get().saturating_mul(1 << 20)),
        text: TextOptions {
            decimal: pop(given, "decimal")?,
            header_line: pop(given, "header_line")?.map(NonZero::<usize>::get),
            columns: pop_names(given, "columns")?.unwrap_or_default(),
        },
        filter: Filter {
            conditions: conditions.iter().map(|text| text.parse().or_raise()).collect::<PyResult<_>>()?,
            origins: pop(given, "origins")?.map(labels).transpose()?,
            destinations: pop(given, "destinations")?.map(labels).transpose()?,
        },
        skip_zeros: pop(given, "skip_zeros")?.unwrap_or_default(),
        label_with: pop(given, "label_with")?,
        ..placing(given)?
    };
    match given.keys().iter().next() {
        Some(key) => Err(PyTypeError::new_err(format!("unexpected keyword argument '{key}'"))),
        None => Ok(options),
    }
}

/// The matrix of a long table's columns. It takes the keywords that it uses out of `given`.
#[pyfunction]
fn place_rows(columns: Vec<(String, Values)>, given: &Bound<'_, PyDict>) -> PyResult<Matrix> {
    let options = placing(given)?;
    let batch =
        RecordBatch::try_from_iter(columns.into_iter().map(|(name, values)| (name, values.0))).or_raise()?;
    let schema = batch.schema();
    jobs::run(given.py(), None, |_| {
        long::from_batches(RecordBatchIterator::new([Ok(batch)], schema), &options)
    })
    .map(Matrix::from)
}

/// A matrix as a long table, in a capsule of the Arrow C stream interface.
#[pyfunction]
fn stream_rows<'py>(py: Python<'py>, matrix: &Matrix) -> PyResult<Bound<'py, PyCapsule>> {
    let stream = long::stream(&*matrix.core()?, &Options::default()).or_raise()?;
    PyCapsule::new_with_value(py, FFI_ArrowArrayStream::new(Box::new(stream)), c"arrow_array_stream")
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(place_rows, module)?)?;
    module.add_function(wrap_pyfunction!(stream_rows, module)?)
}
