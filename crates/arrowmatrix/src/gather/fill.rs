//! Putting a stated value where there is none.

use arrow_array::cast::AsArray;
use arrow_array::types::Float64Type;
use arrow_array::{Array, ArrayRef, BooleanArray, Scalar};
use arrow_schema::DataType;

use crate::{Error, Result, cast_exactly, types};

/// `values` with the one value of `fill` for each null. The type of the result depends on the
/// two types and on `fill`, never on whether there are nulls.
pub fn fill_nulls(mut values: ArrayRef, fill: &ArrayRef) -> Result<ArrayRef> {
    if fill.len() != 1 {
        return Err(Error::invalid("a fill is one value"));
    }
    let kind = values.data_type().clone();
    let float = fill.as_primitive_opt::<Float64Type>().map(|fill| fill.value(0));
    if kind.is_floating() && float.is_some_and(f64::is_nan) && values.null_count() == 0 {
        return Ok(values);
    }
    let fill = if !types::is_number(&kind) {
        if float.is_some_and(f64::is_nan) {
            return Ok(values);
        }
        let fits = fill.data_type().is_numeric() == kind.is_numeric() || kind == DataType::Boolean;
        let cast = arrow_cast::cast(fill, &kind).ok().filter(|cast| fits && cast.is_valid(0));
        cast.ok_or_else(|| {
            Error::wrong_type(format_args!("the fill does not suit {} values", types::name(&kind)))
        })?
    } else if kind.is_integer() && float.is_some_and(|fill| fill.fract() != 0.0) {
        let wide = arrow_cast::cast(&values, &DataType::Float64)?;
        if wide.as_primitive::<Float64Type>().iter().flatten().any(|x| x.abs() >= (1u64 << 53) as f64) {
            return Err(Error::invalid(
                "its integers are too large to become floats; give a whole number as the fill",
            ));
        }
        values = wide;
        fill.clone()
    } else {
        cast_exactly(fill, &kind).map_err(|e| e.within("the fill"))?
    };
    match values.logical_nulls().filter(|nulls| nulls.null_count() > 0) {
        None => Ok(values),
        Some(nulls) => Ok(arrow_select::zip::zip(
            &BooleanArray::new(nulls.into_inner(), None),
            &values,
            &Scalar::new(fill),
        )?),
    }
}
