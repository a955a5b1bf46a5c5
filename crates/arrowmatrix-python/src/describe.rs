//! Tables, lookups and attributes, from Python's terms and back.

use std::collections::BTreeMap;

use arrowmatrix::{Attr, Attrs, Axes, Lookup, Result, Table};
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::arrow::Values;
use crate::errors::OrRaise;
use crate::matrix::Matrix;
use crate::ndarray::{self, Memory};

/// Each attribute's flat values and shape.
#[derive(FromPyObject)]
pub struct NewAttrs(BTreeMap<String, (Values, Vec<usize>)>);

impl NewAttrs {
    fn into_attrs(self) -> Result<Attrs> {
        let attr = |(name, (values, shape)): (String, (Values, _))| {
            let attr =
                Attr::new(values.0, shape).map_err(|e| e.within(format_args!("attribute {name:?}")))?;
            Ok((name, attr))
        };
        self.0.into_iter().map(attr).collect()
    }
}

pub fn export_attrs<'py>(py: Python<'py>, attrs: &Attrs) -> PyResult<Bound<'py, PyDict>> {
    let exported = PyDict::new(py);
    for (name, attr) in attrs {
        exported
            .set_item(name, (ndarray::export(py, attr.values().clone(), Memory::Shared)?, attr.shape()))?;
    }
    Ok(exported)
}

#[derive(FromPyObject)]
pub struct NewTable(String, Values, NewAttrs);

impl NewTable {
    pub fn into_table(self) -> Result<Table> {
        Ok(Table::from_array(self.0, self.1.0).with_attrs(self.2.into_attrs()?))
    }
}

#[derive(FromPyObject)]
pub struct NewLookup(String, Values, Vec<usize>, NewAttrs);

impl NewLookup {
    pub fn into_lookup(self) -> Result<Lookup> {
        let mut lookup = Lookup::new(self.0, self.1.0, self.2);
        lookup.attrs = self.3.into_attrs()?;
        Ok(lookup)
    }
}

/// A matrix with no tables yet.
#[pyfunction]
pub fn build(shape: Vec<usize>, dims: Option<Vec<String>>, attrs: NewAttrs) -> PyResult<Matrix> {
    let build = || {
        let axes = Axes::new(shape)?;
        let axes = if let Some(dims) = dims { axes.with_dims(dims)? } else { axes };
        Ok::<_, arrowmatrix::Error>(arrowmatrix::Matrix::new(axes, [])?.with_attrs(attrs.into_attrs()?))
    };
    build().map(Matrix::from).or_raise()
}
