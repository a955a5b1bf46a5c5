//! Conversions and writes, and their options.

use std::path::PathBuf;

use arrowmatrix::Format;
use arrowmatrix_convert::{ConvertOptions, Periods, convert_matrix, reshape};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyDict};

use crate::describe::NewTable;
use crate::errors::OrRaise;
use crate::matrix::Matrix;
use crate::{jobs, long, take};

/// Takes a keyword out of `given`. `None` counts as absent.
pub fn pop<'py, T: FromPyObjectOwned<'py>>(given: &Bound<'py, PyDict>, key: &str) -> PyResult<Option<T>> {
    let value = given.call_method1("pop", (key, given.py().None()))?;
    value.extract::<Option<T>>().map_err(|error| {
        let error: PyErr = error.into();
        PyErr::from_type(error.get_type(given.py()), format!("{key}: {}", error.value(given.py())))
    })
}

/// A keyword that takes one name or several.
pub fn pop_names(given: &Bound<'_, PyDict>, key: &str) -> PyResult<Option<Vec<String>>> {
    match given.get_item(key)?.map(|value| value.extract::<String>()) {
        Some(Ok(one)) => given.del_item(key).map(|()| Some(vec![one])),
        _ => pop(given, key),
    }
}

fn options(given: &Bound<'_, PyDict>) -> PyResult<ConvertOptions> {
    let given = &given.copy()?;
    let layouts = [
        pop(given, "stack_periods")?.map(Periods::Stack),
        pop(given, "flatten_periods")?.and_then(|wanted: bool| wanted.then_some(Periods::Flatten)),
        pop(given, "activitysim")?.map(Periods::ActivitySim),
    ];
    if layouts.iter().flatten().count() > 1 {
        return Err(PyValueError::new_err("give only one of stack_periods, flatten_periods and activitysim"));
    }
    Ok(ConvertOptions {
        names: pop_names(given, "names")?,
        only: pop_names(given, "only")?.unwrap_or_default(),
        exclude: pop_names(given, "exclude")?.unwrap_or_default(),
        rename: Vec::from_iter(pop::<std::collections::BTreeMap<_, _>>(given, "rename")?.unwrap_or_default()),
        dtype: pop(given, "dtype")?.as_ref().map(take::data_type).transpose()?,
        zones_from: pop(given, "zones_from")?,
        subset: pop(given, "subset")?.map(long::labels).transpose()?,
        by: pop(given, "by")?,
        periods: layouts.into_iter().flatten().next(),
        period_fill: pop(given, "period_fill")?,
        format: None,
        write: arrowmatrix::WriteOptions {
            overwrite: pop(given, "overwrite")?.unwrap_or_default(),
            compact: pop(given, "compact")?.unwrap_or_default(),
            codec: pop::<String>(given, "compression")?.map(|codec| codec.parse()).transpose().or_raise()?,
            level: pop(given, "level")?,
            page_cells: pop(given, "page_cells")?,
            batch_cells: pop(given, "batch_cells")?,
            progress: Default::default(),
        },
        // Last, since it refuses whatever is left.
        long: long::options(given)?,
    })
}

fn format(name: &str) -> PyResult<Format> {
    let found = [Format::Feather, Format::Parquet].into_iter().find(|format| format.name() == name);
    found.ok_or_else(|| PyValueError::new_err(format!("{name:?} is not a format")))
}

/// Converts a matrix, or the files that paths and globs name. Returns what was left out.
#[pyfunction]
pub fn convert(
    source: &Bound<'_, PyAny>,
    path: PathBuf,
    as_format: Option<&str>,
    given: &Bound<'_, PyDict>,
    report: Option<Py<PyAny>>,
) -> PyResult<Vec<String>> {
    let mut options = ConvertOptions { format: as_format.map(format).transpose()?, ..options(given)? };
    let matrix = source.cast::<Matrix>().ok().map(|matrix| matrix.get().core()).transpose()?;
    let paths: Vec<PathBuf> = if matrix.is_some() { Vec::new() } else { source.extract()? };
    jobs::run(source.py(), report.as_ref(), |progress| {
        options.write.progress = progress.clone();
        match matrix {
            Some(matrix) => convert_matrix(&matrix, path, &options),
            None => arrowmatrix_convert::convert(&paths, path, &options),
        }
    })
}

/// Raises now what writing to `path` with these options would raise at the end.
#[pyfunction]
pub fn check_output(path: PathBuf, given: &Bound<'_, PyDict>) -> PyResult<()> {
    let options = options(given)?;
    arrowmatrix_convert::check_destination(&path, &options).or_raise()
}

#[pyfunction]
pub fn to_bytes<'py>(
    matrix: &Matrix,
    as_format: &str,
    given: &Bound<'py, PyDict>,
) -> PyResult<Bound<'py, PyBytes>> {
    let (matrix, format, mut options) = (matrix.core()?, format(as_format)?, options(given)?);
    let bytes = jobs::run(given.py(), None, |progress| {
        options.write.progress = progress.clone();
        reshape(&matrix, &options)?.to_bytes(format, &options.write)
    })?;
    Ok(PyBytes::new(given.py(), &bytes))
}

/// Tables that wait on the disk until a file is written from them.
#[pyclass(module = "arrowmatrix._native")]
pub struct Spool {
    spool: arrowmatrix::Spool,
    tables: Vec<arrowmatrix::Table>,
}

#[pymethods]
impl Spool {
    #[new]
    fn new(folder: PathBuf) -> PyResult<Self> {
        Ok(Self { spool: arrowmatrix::Spool::new(folder).or_raise()?, tables: Vec::new() })
    }

    fn keep(&mut self, py: Python<'_>, table: NewTable) -> PyResult<()> {
        let table = table.into_table().or_raise()?;
        let kept = py.detach(|| self.spool.keep(&table)).or_raise()?;
        self.tables.push(kept);
        Ok(())
    }

    fn added_to(&self, matrix: &Matrix) -> PyResult<Matrix> {
        matrix.core()?.with_tables(self.tables.iter().cloned()).map(Matrix::from).or_raise()
    }
}
