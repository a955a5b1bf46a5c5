//! Choosing rows by their zones and their values.

use std::cmp::Ordering;
use std::str::FromStr;

use arrow_array::cast::AsArray;
use arrow_array::types::{Decimal128Type, Float64Type};
use arrow_array::{Array, ArrayRef};
use arrow_schema::DataType;
use arrowmatrix::{Error, Lookup, Result, types};

use super::labels;

/// The rows to keep: those that pass every test. The default keeps all.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Filter {
    /// Tests of values.
    pub conditions: Vec<Condition>,
    /// The labels to keep in the first index column.
    pub origins: Option<Vec<String>>,
    /// The labels to keep in the second index column.
    pub destinations: Option<Vec<String>>,
}

impl Filter {
    /// Whether it keeps every row.
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    pub(crate) fn tests(&self, table: &str) -> bool {
        self.conditions.iter().any(|condition| condition.table == table)
    }

    /// The dimensions that it tests, each with the labels to keep.
    pub(super) fn zones(&self, dims: usize) -> Result<Vec<(usize, Lookup)>> {
        if dims < 2 && self.destinations.is_some() {
            return Err(Error::invalid("a table with one index column has no destinations to choose"));
        }
        let listed = |(dim, zones): (usize, &Option<Vec<String>>)| {
            let mut zones = zones.clone()?;
            zones.sort_unstable();
            zones.dedup();
            Some((dim, labels::lookup("zone", &zones, &[dim])))
        };
        Ok([&self.origins, &self.destinations].into_iter().enumerate().filter_map(listed).collect())
    }
}

/// A comparison of a table's values with a number. Missing values never pass.
///
/// ```
/// let near: arrowmatrix_convert::long::Condition = "TIME <= 30".parse()?;
/// assert_eq!(near.table(), "TIME");
/// # Ok::<(), arrowmatrix::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
pub struct Condition {
    pub(super) table: String,
    passing: &'static [Ordering],
    number: f64,
    /// The number, if it is written as a whole one: a float may not hold it.
    whole: Option<i128>,
}

impl FromStr for Condition {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        use Ordering::{Equal, Greater, Less};
        let signs: [(_, &'static [Ordering]); 7] = [
            ("<=", &[Less, Equal]),
            (">=", &[Greater, Equal]),
            ("!=", &[Less, Greater]),
            ("==", &[Equal]),
            ("<", &[Less]),
            (">", &[Greater]),
            ("=", &[Equal]),
        ];
        let parse = |(sign, passing): (&str, _)| {
            let (table, number) = text.rsplit_once(sign)?;
            let (table, whole) = (table.trim().to_owned(), number.trim().parse().ok());
            let number = number.trim().parse().ok().filter(|number: &f64| !number.is_nan())?;
            Some(Self { table, passing, number, whole })
        };
        signs.into_iter().find_map(parse).ok_or_else(|| {
            Error::invalid(format_args!(
                "{text:?} is not a condition; write a table, one of < <= > >= == != and a number, as in TIME<=30"
            ))
        })
    }
}

impl Condition {
    /// The table that it tests.
    pub fn table(&self) -> &str {
        &self.table
    }

    fn compare(&self, values: &ArrayRef) -> Result<Vec<Option<Ordering>>> {
        let data_type = values.data_type();
        if !data_type.is_numeric() && *data_type != DataType::Boolean {
            return Err(Error::wrong_type(format_args!(
                "{:?} holds {}, which cannot be compared with a number",
                self.table,
                types::name(data_type)
            )));
        }
        if let Some(whole) = self.whole.filter(|_| data_type.is_integer()) {
            let values = arrow_cast::cast(values, &DataType::Decimal128(38, 0))?;
            return Ok(values
                .as_primitive::<Decimal128Type>()
                .iter()
                .map(|x| Some(x?.cmp(&whole)))
                .collect());
        }
        // A float32 that prints as 0.1 has to equal the 0.1 of a condition.
        let number =
            if *data_type == DataType::Float32 { f64::from(self.number as f32) } else { self.number };
        let values = arrow_cast::cast(values, &DataType::Float64)?;
        Ok(values.as_primitive::<Float64Type>().iter().map(|x| x?.partial_cmp(&number)).collect())
    }

    /// Clears `keep` for the values that fail, or that equal the table's declared `na`.
    pub(super) fn narrow(&self, values: &ArrayRef, na: Option<f64>, keep: &mut [bool]) -> Result<()> {
        if let Some(number) = na.filter(|na| !na.is_nan()) {
            let passing = &[Ordering::Less, Ordering::Greater];
            Self { number, passing, whole: None, ..self.clone() }.narrow(values, None, keep)?;
        }
        for (keep, order) in keep.iter_mut().zip(self.compare(values)?) {
            *keep &= order.is_some_and(|order| self.passing.contains(&order));
        }
        Ok(())
    }

    /// Clears `keep` for the ranges in which every value fails. A bound may be unknown.
    pub(super) fn narrow_ranges(&self, least: &ArrayRef, most: &ArrayRef, keep: &mut [bool]) -> Result<()> {
        for (keep, bounds) in keep.iter_mut().zip(self.compare(least)?.into_iter().zip(self.compare(most)?)) {
            let range = bounds.0.unwrap_or(Ordering::Less)..=bounds.1.unwrap_or(Ordering::Greater);
            *keep &= self.passing.iter().any(|order| range.contains(order));
        }
        Ok(())
    }
}
