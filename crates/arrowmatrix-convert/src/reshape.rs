//! What a conversion changes on the way, as a view.

use std::sync::Arc;

use arrow_array::{ArrayRef, Float64Array};
use arrow_schema::DataType;
use arrowmatrix::{Error, Matrix, Result};

use crate::{ConvertOptions, Periods};

/// The view of `matrix` that a conversion with these options writes.
pub fn reshape(matrix: &Matrix, options: &ConvertOptions) -> Result<Matrix> {
    options.check_choice(&matrix.names().map(str::to_owned).collect::<Vec<_>>())?;
    reshape_chosen(
        &matrix.select(&matrix.names().filter(|name| options.keeps(name)).collect::<Vec<_>>())?,
        options,
    )
}

pub(crate) fn reshape_chosen(matrix: &Matrix, options: &ConvertOptions) -> Result<Matrix> {
    let mut matrix = options.names.as_ref().map_or_else(
        || Ok(matrix.clone()),
        |names| matrix.select(&names.iter().filter(|name| matrix.contains(name)).collect::<Vec<_>>()),
    )?;
    matrix = matrix.renamed(&options.rename)?;
    if let Some(first) = options.zones_from {
        matrix = matrix.with_zones_from(first)?;
    }
    if let Some(zones) = &options.subset {
        let labels: Vec<&str> = zones.iter().map(|zone| zone.trim()).collect();
        let position = |text: &&str| {
            text.parse::<i64>().map_err(|_| {
                Error::invalid(format_args!("{text:?} is not a position; name its lookup with --by"))
            })
        };
        matrix = match options.by.as_deref() {
            Some(by) => matrix.subset(labels, Some(by))?,
            None => matrix.subset(labels.iter().map(position).collect::<Result<Vec<_>>>()?, None)?,
        };
    }
    let fill = options.period_fill.map(|fill| Arc::new(Float64Array::from(vec![fill])) as ArrayRef);
    let mut dtype = options.dtype.clone();
    match &options.periods {
        None => {}
        Some(Periods::Stack(periods)) => matrix = matrix.stack_periods(periods, fill.as_ref())?,
        Some(Periods::Flatten) => matrix = matrix.flatten_periods()?,
        Some(Periods::ActivitySim(periods)) => {
            matrix = if matrix.shape().len() > 2 { matrix.flatten_periods()? } else { matrix }
                .order_periods(periods)?;
            dtype.get_or_insert(DataType::Float32);
        }
    }
    dtype.map_or(Ok(matrix.clone()), |dtype| matrix.cast(&dtype))
}
