//! Statistics and district summaries.

use std::path::PathBuf;

use arrowmatrix::summary::{self, Groups, How, Number, Partials};
use arrowmatrix::{Axes, Lookup, Progress, Result};
use arrowmatrix_convert::long::{Mapping, read_mapping};
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyTuple};

use crate::arrow::Values;
use crate::errors::OrRaise;
use crate::jobs;
use crate::matrix::Matrix;

/// Where the districts of a dimension come from.
#[derive(FromPyObject)]
enum Districts {
    Lookup(String),
    File(PathBuf),
    /// A name, zones and their districts.
    Pairs(String, Values, Values),
    /// A name, and a district for each position.
    Positions(String, Values),
}

impl Districts {
    /// A lookup of them, for the dimension `dim` or else for all that it describes.
    fn lookup(self, axes: &Axes, dim: Option<usize>, map_from: Option<&str>) -> Result<Lookup> {
        let index = map_from.or_else(|| Some(&axes.index_of(dim?)?.name));
        let mut lookup = match self {
            Self::Lookup(name) => axes.lookup(&name)?.clone(),
            Self::File(path) => {
                let Mapping { name, zones, districts } = read_mapping(&path, None)?;
                summary::districts_of(axes, index, &name, &zones, &districts)?
            }
            Self::Pairs(name, zones, districts) => {
                summary::districts_of(axes, index, &name, &zones.0, &districts.0)?
            }
            Self::Positions(name, Values(districts)) => {
                let mut dims = axes.dims_of_length(districts.len());
                dims.retain(|&fitting| dim.is_some() || fitting < 2);
                Lookup::new(name, districts, dims)
            }
        };
        if let Some(dim) = dim {
            lookup.dims.retain(|&bound| bound == dim);
            lookup.name.clone_from(&axes.dims()[dim]);
        }
        Ok(lookup)
    }
}

/// A pass over the tables of a matrix, planned alike on a client and on its workers.
#[pyclass(frozen, module = "arrowmatrix._native")]
struct Summary(summary::Summary);

impl Summary {
    fn run<T: Send>(
        py: Python<'_>,
        partials: Option<Vec<Vec<u8>>>,
        work: impl FnOnce(Option<Partials>, &Progress) -> Result<T> + Send,
    ) -> PyResult<T> {
        jobs::run(py, None, |progress| match partials {
            Some(partials) => work(Some(&mut partials.into_iter().map(Ok)), progress),
            None => work(None, progress),
        })
    }
}

#[pymethods]
impl Summary {
    /// `by` pairs districts with their dimension. Without any, `along` is the dimension to keep.
    #[new]
    fn new(
        matrix: &Matrix,
        names: Option<Vec<String>>,
        by: Vec<(Option<usize>, Districts)>,
        along: Option<usize>,
        map_from: Option<&str>,
        weights: Option<&str>,
    ) -> PyResult<Self> {
        let whole = matrix.core()?;
        let plan = || {
            let (matrix, axes) =
                (names.map_or_else(|| whole.summable(), |names| whole.select(&names))?, whole.axes());
            let lookups = by.into_iter().map(|(dim, districts)| districts.lookup(axes, dim, map_from));
            let groups = match (&lookups.collect::<Result<Vec<_>>>()?[..], along) {
                ([], Some(dim)) => Groups::along(axes, dim)?,
                ([], None) => Groups::whole(axes)?,
                (lookups, _) => Groups::by(axes, lookups)?,
            };
            summary::Summary::new(&matrix, groups, weights.map(|name| whole.table(name)).transpose()?)
        };
        plan().map(Self).or_raise()
    }

    #[getter]
    fn parts(&self) -> usize {
        self.0.parts()
    }

    fn partials<'py>(&self, py: Python<'py>, start: usize, stop: usize) -> PyResult<Bound<'py, PyBytes>> {
        Ok(PyBytes::new(py, &py.detach(|| self.0.partials(start..stop)).or_raise()?))
    }

    fn aggregate(
        &self,
        py: Python<'_>,
        hows: Vec<String>,
        partials: Option<Vec<Vec<u8>>>,
    ) -> PyResult<Matrix> {
        let hows = hows.iter().map(|how| how.parse()).collect::<Result<Vec<How>>>().or_raise()?;
        Self::run(py, partials, |partials, progress| self.0.aggregate(&hows, partials, progress))
            .map(Matrix::from)
    }

    fn stats<'py>(
        &self,
        py: Python<'py>,
        partials: Option<Vec<Vec<u8>>>,
    ) -> PyResult<Vec<Bound<'py, PyTuple>>> {
        let number = |number: Option<Number>| match number.unwrap_or(Number::Float(f64::NAN)) {
            Number::Whole(whole) => whole.into_bound_py_any(py),
            Number::Float(float) => float.into_bound_py_any(py),
        };
        let row = |stats: summary::Stats| {
            let (min, max, sum) = (number(stats.min)?, number(stats.max)?, number(Some(stats.sum))?);
            (stats.table, min, max, stats.mean.unwrap_or(f64::NAN), sum, stats.zeros, stats.missing)
                .into_pyobject(py)
        };
        Self::run(py, partials, |partials, progress| self.0.stats(partials, progress))?
            .into_iter()
            .map(row)
            .collect()
    }
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<Summary>()
}
