//! The type of a value column whose chunks differ, and the value of its absent cells.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{Float64Type, Int64Type};
use arrow_array::{Array, ArrayRef, BooleanArray, Float64Array, new_null_array};
use arrow_schema::DataType;
use arrowmatrix::{Error, Result, cast_exactly, types};

/// A chunk's column as it is piled up. Sums are taken in 64 bits.
pub(super) fn normal(column: &ArrayRef, summed: bool) -> Result<ArrayRef> {
    match column.data_type() {
        DataType::Dictionary(_, plain) => normal(&arrow_cast::cast(column, plain)?, summed),
        _ if !summed => Ok(column.clone()),
        whole if whole.is_integer() || *whole == DataType::Boolean => cast_exactly(column, &DataType::Int64),
        number if number.is_numeric() => cast_exactly(column, &DataType::Float64),
        other => Err(Error::wrong_type(format_args!("{} values cannot be summed", types::name(other)))),
    }
}

/// The type that holds the values of both.
pub(super) fn common_type(a: &DataType, b: &DataType) -> Result<DataType> {
    match (a, b) {
        _ if a == b => Ok(a.clone()),
        _ if a.is_integer() && b.is_integer() => Ok(DataType::Int64),
        _ if a.is_numeric() && b.is_numeric() => Ok(DataType::Float64),
        _ => Err(Error::wrong_type(format_args!(
            "it holds {} in one file and {} in another",
            types::name(a),
            types::name(b)
        ))),
    }
}

/// Whether a float holds this whole number exactly.
pub(super) fn fits_float(number: i64) -> bool {
    number as f64 as i128 == i128::from(number)
}

/// A column in its table's type. The missing values of integers that become floats are NaN.
pub(super) fn widen(column: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
    if !(column.data_type().is_integer() && to.is_floating()) {
        return cast_exactly(column, to);
    }
    let whole = cast_exactly(column, &DataType::Int64)?;
    let whole = whole.as_primitive::<Int64Type>();
    let large = whole.values().iter().any(|number| number.unsigned_abs() >> 53 != 0);
    if let Some(number) = large.then(|| whole.iter().flatten().find(|&number| !fits_float(number))).flatten()
    {
        return Err(Error::invalid(format_args!(
            "it needs floats, and no float holds its whole number {number} exactly"
        )));
    }
    Ok(Arc::new(match whole.nulls() {
        None => whole.unary::<_, Float64Type>(|number| number as f64),
        Some(_) => whole.iter().map(|number| number.map_or(f64::NAN, |number| number as f64)).collect(),
    }))
}

/// An array of the one value for absent cells. Its type is the table's, which becomes float64 if
/// the column's own cannot hold the value. Text and the like are filled with nulls.
pub(super) fn fill(value: f64, data_type: &DataType) -> ArrayRef {
    let float: ArrayRef = Arc::new(Float64Array::from(vec![value]));
    match data_type {
        _ if value.is_nan() && !data_type.is_floating() => new_null_array(data_type, 1),
        DataType::Boolean => Arc::new(BooleanArray::from(vec![value != 0.0])),
        _ if types::is_number(data_type) => cast_exactly(&float, data_type).unwrap_or(float),
        _ if data_type.is_numeric() => arrow_cast::cast(&float, data_type).unwrap_or(float),
        _ => new_null_array(data_type, 1),
    }
}
