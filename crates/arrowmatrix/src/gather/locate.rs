//! What the values of an index mean: positions, labels of a lookup, or "no zone".

use super::Index;
use super::index::{NAN, NOT_WHOLE, Number, match_numbers};
use crate::labels::{LabelMap, UNKNOWN};
use crate::{Axes, Error, Lookup, Result};

/// The position of a label that means "no zone". Like `UNKNOWN`, it is outside every dimension.
pub(super) const NO_ZONE: u64 = 1 << 62;

/// How to read indexes. By default, numbers are zero-based positions.
///
/// ```
/// let zones_or_none = arrowmatrix::Locate::by("zone").missing(-1);
/// ```
#[derive(Clone, Copy, Debug, Default)]
pub struct Locate<'a> {
    by: By<'a>,
    missing: Option<u64>,
}

#[derive(Clone, Copy, Debug, Default)]
enum By<'a> {
    #[default]
    Position,
    All(&'a str),
    Each(&'a [Option<&'a str>]),
}

impl<'a> Locate<'a> {
    /// Indexes are labels of this lookup, on each dimension that has it.
    pub fn by(lookup: &'a str) -> Self {
        Self { by: By::All(lookup), missing: None }
    }

    /// One lookup for each dimension, or `None` for positions.
    pub fn by_each(lookups: &'a [Option<&'a str>]) -> Self {
        Self { by: By::Each(lookups), missing: None }
    }

    /// This number, and NaN, mean "no zone": such rows have no value.
    #[must_use]
    pub fn missing(self, marker: i64) -> Self {
        Self { missing: Some(marker as u64), ..self }
    }

    /// NaN alone means "no zone".
    #[must_use]
    pub fn missing_nan(self) -> Self {
        Self { missing: Some(NAN), ..self }
    }

    fn lookup<'x>(&self, axes: &'x Axes, dim: usize, index: &Index<'_>) -> Result<Option<&'x Lookup>> {
        let name = &axes.dims()[dim];
        let named = match self.by {
            By::Position => None,
            By::All(lookup) => match axes.lookup(lookup)? {
                unbound if unbound.dims.is_empty() => {
                    return Err(Error::invalid(format_args!(
                        "lookup {lookup:?} fits no dimension, so it cannot be an index"
                    )));
                }
                lookup => Some(lookup).filter(|lookup| lookup.dims.contains(&dim)),
            },
            By::Each(lookups) if lookups.len() != axes.shape().len() => {
                return Err(Error::invalid(format_args!(
                    "`by` needs one lookup for each of {:?}",
                    axes.dims()
                )));
            }
            By::Each(lookups) => match lookups[dim].map(|lookup| axes.lookup(lookup)).transpose()? {
                Some(lookup) if !lookup.dims.contains(&dim) => {
                    return Err(Error::invalid(format_args!(
                        "lookup {:?} is not bound to dimension {name:?}",
                        lookup.name
                    )));
                }
                lookup => lookup,
            },
        };
        if named.is_some() || !index.is_labels() {
            return Ok(named);
        }
        // Text and categoricals are labels even when no lookup is named, if just one can be meant.
        let is_text = matches!(index, Index::Text(_) | Index::Coded { categories: Index::Text(_), .. });
        let mut indexes: Vec<&Lookup> = axes.lookups_of(dim).filter(|lookup| lookup.is_index()).collect();
        if indexes.len() > 1 {
            indexes.retain(|lookup| matches!(lookup.labels(), Ok(LabelMap::Text(_))) == is_text);
        }
        match indexes[..] {
            [only] => Ok(Some(only)),
            _ => Err(Error::invalid(format_args!(
                "text and categoricals are labels, but dimension {name:?} has no single lookup to find them in; name one with --by (by=)"
            ))),
        }
    }
}

/// How one dimension's values become positions.
#[derive(Default)]
pub(super) struct Labels<'a> {
    pub lookup: Option<(&'a Lookup, &'a LabelMap)>,
    pub missing: Option<u64>,
    /// The position of each category, then one for codes that are too large, then one for
    /// negative codes.
    categories: Vec<u64>,
}

impl Labels<'_> {
    /// Like `positions`, but an index of one value applies to every row.
    #[inline(always)]
    pub fn broadcast(&self, index: &Index<'_>, start: usize, out: &mut [u64]) {
        let rows = if index.len() == 1 { 0..1 } else { start..start + out.len() };
        self.positions(index, rows.start, &mut out[..rows.len()]);
        let first = out[0];
        out[rows.len()..].fill(first);
    }

    /// Writes the position of each row. Rows with no zone get `NO_ZONE`.
    #[inline(always)]
    pub fn positions(&self, index: &Index<'_>, start: usize, out: &mut [u64]) {
        match index {
            Index::Text(labels) => {
                let map = self.lookup.map(|(_, map)| map);
                for (position, label) in out.iter_mut().zip(&labels[start..]) {
                    *position = map.map_or(UNKNOWN, |map| map.of_text(label));
                }
            }
            Index::Coded { codes, .. } => {
                widen(codes, start, out);
                let too_large = self.categories.len() as u64 - 2;
                for code in out {
                    *code = self.categories[((*code).min(too_large) + (*code >> 63)) as usize];
                }
            }
            numbers => {
                widen(numbers, start, out);
                let is_missing = |x: u64| self.missing.is_some_and(|marker| (x == marker) | (x == NAN));
                let any_missing = out.iter().fold(false, |any, &x| any | is_missing(x));
                let marks: Vec<bool> =
                    if any_missing { out.iter().map(|&x| is_missing(x)).collect() } else { Vec::new() };
                if let Some((_, map)) = self.lookup {
                    map.translate(out);
                }
                if self.missing.is_some() {
                    out.iter_mut().for_each(|x| *x = if *x == NO_ZONE { UNKNOWN } else { *x });
                    out.iter_mut()
                        .zip(marks)
                        .for_each(|(x, missing)| *x = if missing { NO_ZONE } else { *x });
                }
            }
        }
    }
}

#[inline(always)]
fn widen(index: &Index<'_>, start: usize, out: &mut [u64]) {
    match_numbers!(index, values => out.iter_mut().zip(&values[start..]).for_each(|(wide, x)| *wide = x.widen()),
        Index::Text(_) | Index::Coded { .. } => out.fill(NOT_WHOLE),
    );
}

/// One for each dimension, or none if every index holds plain positions.
#[inline]
pub(super) fn find_labels<'a>(
    axes: &'a Axes,
    indexes: &[Index<'_>],
    locate: &Locate<'_>,
) -> Result<Vec<Labels<'a>>> {
    if matches!(locate, Locate { by: By::Position, missing: None }) && !indexes.iter().any(Index::is_labels) {
        return Ok(Vec::new());
    }
    let labels = |(dim, index): (usize, &Index<'_>)| {
        let lookup = locate
            .lookup(axes, dim, index)?
            .map(|lookup| lookup.labels().map(|map| (lookup, map)))
            .transpose()?;
        // Where zone 0 means "no zone", position 0 of the periods is still the first period.
        let is_position =
            |marker: u64| lookup.is_none() && !matches!(locate.by, By::Position) && (marker as i64) >= 0;
        let missing = locate.missing.map(|marker| if is_position(marker) { NAN } else { marker });
        let mut labels = Labels { lookup, missing, categories: Vec::new() };
        if let Index::Coded { categories, .. } = index {
            if matches!(categories, Index::Coded { .. }) {
                return Err(Error::wrong_type("the categories of a categorical must be numbers or text"));
            }
            let mut positions = vec![0; categories.len()];
            labels.positions(categories, 0, &mut positions);
            positions.extend([UNKNOWN, if missing.is_some() { NO_ZONE } else { UNKNOWN }]);
            labels.categories = positions;
        }
        Ok(labels)
    };
    indexes.iter().enumerate().map(labels).collect()
}
