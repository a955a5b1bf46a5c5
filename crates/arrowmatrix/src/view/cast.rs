//! Changing the type of numbers, without ever changing a number by more than rounding.

use std::ops::Range;

use arrow_array::cast::AsArray;
use arrow_array::types::{Float32Type, Float64Type};
use arrow_array::{Array, ArrayRef};
use arrow_cast::display::array_value_to_string;
use arrow_schema::DataType;

use crate::{Blocks, Error, Matrix, Result, Source, Table, types};

/// `values` in another number type. Floats may be rounded to a narrower float. An overflow, or a
/// fraction or NaN cast to an integer, is an error that shows the value.
pub fn cast_exactly(values: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
    let from = values.data_type();
    if from == to {
        return Ok(values.clone());
    }
    if !types::is_number(to) || !(from.is_numeric() || *from == DataType::Boolean) {
        return Err(Error::wrong_type(format_args!(
            "{} values cannot become {}",
            types::name(from),
            types::name(to)
        )));
    }
    // Arrow gives null for what does not fit an integer, and infinity for what overflows a float.
    let cast = arrow_cast::cast(values, to)?;
    let wide = |array: &ArrayRef| {
        arrow_cast::cast(array, &DataType::Float64).map(|wide| wide.as_primitive::<Float64Type>().clone())
    };
    let wrong = if to.is_integer() {
        let exact = if from.is_integer() { None } else { Some(wide(values)?) };
        let fraction = |row| exact.as_ref().is_some_and(|exact| exact.value(row).fract() != 0.0);
        let suspect = exact.is_some() || cast.null_count() != values.null_count();
        suspect.then(|| {
            (0..values.len()).find(|&row| values.is_valid(row) && (cast.is_null(row) || fraction(row)))
        })
    } else {
        let suspect = match cast.as_primitive_opt::<Float32Type>() {
            Some(narrow) => narrow.values().iter().fold(false, |any, x| any | x.is_infinite()),
            None => *to == DataType::Float16,
        };
        let both = suspect.then(|| Ok::<_, Error>((wide(values)?, wide(&cast)?))).transpose()?;
        both.map(|(a, b)| {
            (0..a.len())
                .find(|&row| a.is_valid(row) && a.value(row).is_finite() && b.value(row).is_infinite())
        })
    };
    match wrong.flatten() {
        None => Ok(cast),
        Some(row) => Err(Error::invalid(format_args!(
            "the value {} does not fit {}: it would overflow or lose its fraction; choose a wider type",
            array_value_to_string(values, row)?,
            types::name(to)
        ))),
    }
}

impl Table {
    /// This table in another number type, by the rules of [`cast_exactly`].
    #[must_use]
    pub fn cast(&self, to: &DataType) -> Self {
        if self.data_type() == to {
            self.clone()
        } else {
            self.derive(to.clone(), self.cells(), Cast(self.clone(), to.clone()))
        }
    }
}

impl Matrix {
    /// A view with every table of numbers [cast](Table::cast). Other tables stay as they are.
    pub fn cast(&self, to: &DataType) -> Result<Self> {
        let cast =
            |table: &Table| if table.data_type().is_numeric() { table.cast(to) } else { table.clone() };
        self.view(self.axes().clone(), self.tables().iter().map(cast))
    }
}

struct Cast(Table, DataType);

impl Source for Cast {
    fn check(&self) -> Result<()> {
        self.0.check()
    }

    fn blocks(&self) -> Result<Blocks> {
        self.0.blocks()
    }

    fn read(&self, cells: Range<usize>) -> Result<ArrayRef> {
        cast_exactly(&self.0.read(cells)?, &self.1)
    }
}
