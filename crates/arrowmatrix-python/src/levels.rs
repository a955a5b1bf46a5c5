//! The codes of a pandas MultiIndex, straight from the positions of a gather.

use arrow_schema::DataType;
use numpy::{Element, PyArray1, PyArrayMethods, PyReadonlyArray1};
use pyo3::prelude::*;

use crate::errors::OrRaise;
use crate::ndarray::{self, number_type};
use crate::take::{Where, released};

/// Each row's position along a dimension of `length`, and the lookup that it was indexed by.
pub fn codes<'py, 'w>(
    py: Python<'py>,
    at: Where<'w>,
    dim: usize,
    length: usize,
) -> PyResult<(Option<Bound<'py, PyAny>>, Option<&'w str>)> {
    let request = match at {
        Where::Cells(cells) => {
            return Ok((Some(PyArray1::from_vec(py, cells.positions(dim)).into_any()), cells.lookup(dim)));
        }
        Where::Request(request) => request,
    };
    macro_rules! codes {
        ($type:ty, $arrow:ident) => {
            ndarray::filled(py, number_type(&DataType::$arrow).expect("a number"), request.rows(), |out| {
                let write = || request.write_positions(dim, out, |at| at as $type);
                released(py, request.rows(), write).map(|()| true).or_raise()
            })?
        };
    }
    Ok((
        if length < i16::MAX as usize { codes!(i16, Int16) } else { codes!(i64, Int64) },
        request.lookup(dim),
    ))
}

/// Renumbers codes in place, as pandas would number them: by rank among the labels in use.
/// `order` holds the positions in the order of their labels. Returns those that are in use.
#[pyfunction]
pub fn squeeze_codes<'py>(
    codes: &Bound<'py, PyAny>,
    order: PyReadonlyArray1<'py, i64>,
) -> PyResult<Bound<'py, PyArray1<i64>>> {
    let used = match codes.cast::<PyArray1<i16>>() {
        Ok(codes) => squeeze(codes.try_readwrite()?.as_slice_mut()?, order.as_slice()?),
        Err(_) => squeeze(codes.cast::<PyArray1<i64>>()?.try_readwrite()?.as_slice_mut()?, order.as_slice()?),
    };
    Ok(PyArray1::from_vec(codes.py(), used))
}

fn squeeze<T: Element + Copy + Into<i64> + TryFrom<usize>>(codes: &mut [T], order: &[i64]) -> Vec<i64> {
    let slot = |code: T| code.into() as usize;
    let mut seen = vec![false; order.len()];
    for chunk in codes.chunks(16 * order.len().max(1)) {
        chunk.iter().for_each(|&code| _ = seen.get_mut(slot(code)).map(|seen| *seen = true));
        if seen.iter().all(|&seen| seen) {
            break;
        }
    }
    let used: Vec<i64> = order.iter().copied().filter(|&position| seen[position as usize]).collect();
    if used.iter().zip(0..).any(|(&position, rank)| position != rank) {
        let mut ranks = vec![0; order.len()];
        used.iter().enumerate().for_each(|(rank, &position)| ranks[position as usize] = rank);
        for code in codes {
            // A row with no zone keeps its -1.
            *code = ranks.get(slot(*code)).and_then(|&rank| T::try_from(rank).ok()).unwrap_or(*code);
        }
    }
    used
}
