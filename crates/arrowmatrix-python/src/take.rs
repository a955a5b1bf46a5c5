//! The gather's arguments and results.

use std::sync::Arc;

use arrow_array::{ArrayRef, BooleanArray, Float64Array, Int64Array, StringArray};
use arrow_schema::DataType;
use arrowmatrix::{Matrix, Request, Table, cast_exactly, fill_nulls, types};
use numpy::PyArrayDescr;
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyDict, PyString, PyTuple};

use crate::arrow::Column;
use crate::errors::OrRaise;
use crate::indexes::{Broadcast, with_indexes, with_locate};
use crate::levels;
use crate::ndarray::{self, Memory, number_type};

/// Up to this many rows take less time than handing the GIL over and waiting to get it back.
const QUICK_ROWS: usize = 1 << 13;

/// Up to this many rows go into memory from NumPy. Larger results reuse the core's pages.
const NUMPY_ROWS: usize = 1 << 17;

type Any<'py> = Bound<'py, PyAny>;

/// Checked places in a matrix, from `Matrix.locate`. They serve every table, and every matrix
/// with the same zones.
#[pyclass(frozen, module = "arrowmatrix")]
pub struct Cells {
    cells: arrowmatrix::Cells,
    shape: Broadcast,
}

#[pymethods]
impl Cells {
    /// The return trips: origin and destination swapped.
    #[getter(T)]
    fn transposed(&self, py: Python<'_>) -> PyResult<Self> {
        Ok(Self {
            cells: released(py, self.cells.len(), || self.cells.transposed()).or_raise()?,
            shape: self.shape.clone(),
        })
    }

    /// The shape of a result.
    #[getter]
    fn shape<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        PyTuple::new(py, self.shape.clone().unwrap_or_else(|| vec![self.cells.len()]))
    }

    fn __len__(&self) -> usize {
        self.cells.len()
    }

    fn __repr__(&self) -> String {
        format!("<{:?}>", self.cells)
    }
}

#[inline]
pub fn released<T: Send>(py: Python<'_>, rows: usize, work: impl FnOnce() -> T + Send) -> T {
    if rows <= QUICK_ROWS { work() } else { py.detach(work) }
}

pub fn locate(
    matrix: &Matrix,
    indexes: &Bound<'_, PyTuple>,
    by: Option<&Any<'_>>,
    missing: Option<&Any<'_>>,
) -> PyResult<Cells> {
    with_locate(by, missing, |locate| {
        with_indexes(indexes, |flat, shape| {
            let request = Request::new(matrix.axes(), flat, locate).or_raise()?;
            Ok(Cells {
                cells: released(indexes.py(), request.rows(), || request.locate()).or_raise()?,
                shape,
            })
        })
    })
}

/// One value as an array: a fill.
pub fn scalar(value: &Any<'_>) -> PyResult<ArrayRef> {
    Ok(if let Ok(text) = value.cast::<PyString>() {
        Arc::new(StringArray::from(vec![text.to_str()?]))
    } else if let Ok(flag) = value.cast::<PyBool>() {
        Arc::new(BooleanArray::from(vec![flag.is_true()]))
    } else if let Ok(whole) = value.extract::<i64>() {
        Arc::new(Int64Array::from(vec![whole]))
    } else {
        Arc::new(Float64Array::from(vec![
            value.extract::<f64>().map_err(|_| PyTypeError::new_err("a fill is a number or text"))?,
        ]))
    })
}

pub fn data_type(dtype: &Any<'_>) -> PyResult<DataType> {
    let dtype = PyArrayDescr::new(dtype.py(), dtype)?;
    let kind = <Bound<'_, PyArrayDescr> as numpy::PyArrayDescrMethods>::typeobj(&dtype).name()?;
    // The name of the scalar type is far quicker to get than the descriptor's own.
    types::parse(kind.to_str()?)
        .or_else(|_| types::parse(&dtype.getattr("name")?.extract::<String>()?).or_raise())
}

/// The arguments of a gather.
pub struct Gather<'a, 'py> {
    pub matrix: &'a Matrix,
    pub names: &'a Any<'py>,
    pub indexes: &'a Bound<'py, PyTuple>,
    pub by: Option<&'a Any<'py>>,
    pub missing: Option<&'a Any<'py>>,
    pub fill: Option<&'a Any<'py>>,
    pub dtype: Option<&'a Any<'py>>,
}

/// What a gather gives.
#[derive(Clone, Copy, PartialEq)]
pub enum Give {
    /// Arrays of the indexes' shape.
    Shaped,
    /// Flat arrays, and the codes and lookup of each dimension.
    Indexed,
    /// Arrow arrays.
    Arrow,
}

#[derive(Clone, Copy)]
pub enum Where<'a> {
    Request(&'a Request<'a>),
    Cells(&'a arrowmatrix::Cells),
}

impl<'py> Gather<'_, 'py> {
    #[inline]
    pub fn run(&self, give: Give) -> PyResult<Any<'py>> {
        let first = (self.indexes.len() == 1).then(|| self.indexes.get_item(0)).transpose()?;
        if let Some(located) = first.as_ref().and_then(|first| first.cast_exact::<Cells>().ok()) {
            if self.by.is_some() || self.missing.is_some() {
                return Err(PyValueError::new_err(
                    "cells are located already; give `by` and `missing` to `locate`",
                ));
            }
            return self.respond(Where::Cells(&located.get().cells), &located.get().shape, give);
        }
        with_locate(self.by, self.missing, |locate| {
            with_indexes(self.indexes, |flat, shape| {
                self.respond(
                    Where::Request(&Request::new(self.matrix.axes(), flat, locate).or_raise()?),
                    &shape,
                    give,
                )
            })
        })
    }

    #[inline]
    fn respond(&self, at: Where<'_>, shape: &Broadcast, give: Give) -> PyResult<Any<'py>> {
        let py = self.names.py();
        let shaped = |flat: Any<'py>| match shape {
            Some(shape) if give == Give::Shaped && shape.is_empty() => flat.get_item(0),
            Some(shape) if give == Give::Shaped => flat.call_method1("reshape", (shape.clone(),)),
            _ => Ok(flat),
        };
        let export = |values: ArrayRef| match give {
            Give::Arrow => Ok(Bound::new(py, Column(values))?.into_any()),
            _ => shaped(ndarray::export(py, values, Memory::Own)?),
        };
        let values = if let Ok(name) = self.names.cast::<PyString>() {
            let table = self.matrix.table(name.to_str()?).or_raise()?;
            match self.direct(table, at, give)? {
                Some(flat) => shaped(flat)?,
                None => export(self.gather(&[table], at, give)?.swap_remove(0))?,
            }
        } else {
            let wrong = |_| PyTypeError::new_err("name a table, or give a list of names");
            let names = self.names.try_iter().map_err(wrong)?.collect::<PyResult<Vec<_>>>()?;
            let table = |name: &Any<'py>| self.matrix.table(name.extract().map_err(wrong)?).or_raise();
            let tables = names.iter().map(table).collect::<PyResult<Vec<_>>>()?;
            let by_name = PyDict::new(py);
            for (name, values) in names.iter().zip(self.gather(&tables, at, give)?) {
                by_name.set_item(name, export(values)?)?;
            }
            by_name.into_any()
        };
        if give != Give::Indexed {
            return Ok(values);
        }
        let levels = (0..self.matrix.shape().len())
            .map(|dim| levels::codes(py, at, dim))
            .collect::<PyResult<Vec<_>>>()?;
        Ok((values, levels).into_pyobject(py)?.into_any())
    }

    /// The short way for one table: straight into a new NumPy array.
    #[inline]
    fn direct(&self, table: &Table, at: Where<'_>, give: Give) -> PyResult<Option<Any<'py>>> {
        let (Where::Request(request), None, None, Some(kind)) =
            (at, self.fill, self.dtype, number_type(table.data_type()))
        else {
            return Ok(None);
        };
        let (py, rows) = (self.names.py(), request.rows());
        if give == Give::Arrow || rows > NUMPY_ROWS {
            return Ok(None);
        }
        ndarray::filled(py, kind, rows, |out| released(py, rows, || request.try_write(table, out)).or_raise())
    }

    #[inline(never)]
    fn gather(&self, tables: &[&Table], at: Where<'_>, give: Give) -> PyResult<Vec<ArrayRef>> {
        let (matrix, fill, dtype) =
            (self.matrix, self.fill.map(scalar).transpose()?, self.dtype.map(data_type).transpose()?);
        let nan: ArrayRef = Arc::new(Float64Array::from(vec![f64::NAN]));
        // The type of a result must not depend on whether any row is missing.
        let stand_in = fill.as_ref().or(Some(&nan).filter(|_| self.missing.is_some() && give != Give::Arrow));
        let finish = |(table, values): (&&Table, ArrayRef)| {
            let mut values = stand_in.map_or(Ok(values.clone()), |fill| fill_nulls(values, fill));
            if let Some(dtype) = &dtype {
                values = values.and_then(|values| match give {
                    Give::Arrow => cast_exactly(&values, dtype),
                    _ => cast_exactly(&ndarray::nulls_as_nan(values)?, dtype),
                });
            }
            values.map_err(|e| e.within(format_args!("table {:?}", table.name())))
        };
        let work = || {
            let cells = match (at, tables) {
                (Where::Request(request), [table]) if let Some(values) = request.try_gather(table)? => {
                    return Ok(vec![finish((table, values))?]);
                }
                (Where::Request(request), _) => request.locate()?,
                (Where::Cells(cells), _) => cells.clone(),
            };
            let values = match &fill {
                Some(fill) => matrix.gather_or(tables, &cells, fill)?,
                None => matrix.gather(tables, &cells)?,
            };
            tables.iter().zip(values).map(finish).collect::<arrowmatrix::Result<_>>()
        };
        // Even a few rows may have to wait for the disk or a decoder.
        self.names.py().detach(work).or_raise()
    }
}
