//! From the labels in the index columns to axes, and from axes to labels.

use std::sync::{Arc, PoisonError, RwLock};

use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use arrow_array::{Array, ArrayRef};
use arrow_cast::display::array_value_to_string;
use arrow_schema::DataType;
use arrowmatrix::{Axes, Error, ErrorKind, Lookup, Result, cast_exactly};
use foldhash::{HashMap, HashSet};
use unicode_normalization::UnicodeNormalization;

use super::Options;

/// The most labels of one index column, which are all held in memory.
pub(super) const MAX_LABELS: usize = 1 << 21;

/// The number that `text` is, unless writing the number would give other text, as with `007`.
pub(super) fn plain_integer(text: &str) -> Option<i64> {
    text.parse().ok().filter(|number| itoa::Buffer::new().format(*number) == text)
}

/// An index column as `Int64` or `Utf8`, with no nulls.
pub(super) fn normal(column: &ArrayRef, name: &str) -> Result<ArrayRef> {
    let refuse = |cause| {
        Error::invalid(format_args!(
            "the index column {name:?} has {cause}; if it is not an index column, name those that are \
             with --index (index=)"
        ))
    };
    if column.logical_null_count() > 0 {
        return Err(refuse("a missing label"));
    }
    match column.data_type() {
        DataType::Dictionary(_, plain) => normal(&arrow_cast::cast(column, plain)?, name),
        number if number.is_numeric() => cast_exactly(column, &DataType::Int64)
            .map_err(|_| refuse("a label that is missing, or is not a whole number")),
        _ => {
            let text = arrow_cast::cast(column, &DataType::Utf8).ok().filter(|text| text.null_count() == 0);
            text.ok_or_else(|| refuse("labels that are neither numbers nor text"))
        }
    }
}

/// A lookup of whole numbers if all the labels are, and otherwise of text.
pub(super) fn lookup(name: &str, labels: &[impl AsRef<str>], dims: &[usize]) -> Lookup {
    match labels.iter().map(|label| plain_integer(label.as_ref())).collect::<Option<Vec<_>>>() {
        Some(numbers) => Lookup::integers(name, numbers, dims),
        None => Lookup::text(name, labels, dims),
    }
}

#[derive(Clone, Default, PartialEq)]
struct Labels {
    numbers: HashSet<i64>,
    texts: HashSet<String>,
}

impl Labels {
    fn len(&self) -> usize {
        self.numbers.len() + self.texts.len()
    }

    fn extend(&mut self, other: Self) {
        self.numbers.extend(other.numbers);
        self.texts.extend(other.texts);
    }

    /// Numbers come first, by value, even among text.
    fn sorted(self) -> Vec<String> {
        let numbers = self.numbers.into_iter().map(|number| number.to_string());
        let mut all: Vec<String> = numbers.chain(self.texts).collect();
        all.sort_unstable();
        all.sort_by_cached_key(|label| label.parse::<i64>().map_err(drop));
        all
    }

    fn into_lookup(self, name: &str, dims: &[usize], typed: bool) -> Result<Lookup> {
        let (typed, sorted) = (typed && !self.texts.is_empty(), self.sorted());
        if typed {
            check_spelling(&sorted)
                .map_err(|e| Error::invalid(format_args!("{e}, or list both with --zones or --order")))?;
        }
        Ok(lookup(name, &sorted, dims))
    }
}

/// Refuses labels that are most likely one label typed in two ways: `01` and `1`, `Port` and `PORT.`
pub(super) fn check_spelling(labels: &[String]) -> Result<()> {
    let mut spellings = HashMap::default();
    for label in labels {
        let words = label.nfkc().collect::<String>().to_lowercase();
        let words = words.trim_end_matches('.').split_whitespace().collect::<Vec<_>>().join(" ");
        let key = words.parse::<i64>().map_or(words, |number| number.to_string());
        if let Some(other) = spellings.insert(key, label).filter(|&other| other != label) {
            return Err(Error::invalid(format_args!(
                "{other:?} and {label:?} look like one label written in two ways; write it in one"
            )));
        }
    }
    Ok(())
}

/// The labels that each index column has shown so far.
pub(super) struct Seen {
    pub names: Vec<String>,
    labels: Vec<RwLock<Labels>>,
    /// They come from text, which a person may have typed.
    typed: bool,
}

impl Seen {
    pub fn new(names: Vec<String>, typed: bool) -> Self {
        Self { labels: names.iter().map(|_| RwLock::default()).collect(), names, typed }
    }

    /// Notes the labels of a [normal] column.
    pub fn add(&self, dim: usize, column: &ArrayRef) -> Result<()> {
        let mut new = Labels::default();
        let known = self.labels[dim].read().unwrap_or_else(PoisonError::into_inner);
        if let Some(numbers) = column.as_primitive_opt::<Int64Type>() {
            let runs = numbers.values().chunk_by(i64::eq).map(|run| run[0]);
            new.numbers.extend(runs.filter(|number| !known.numbers.contains(number)));
        } else {
            for text in column.as_string::<i32>().iter().flatten().filter(|text| !known.texts.contains(*text))
            {
                match plain_integer(text) {
                    Some(number) => new.numbers.insert(number),
                    None => new.texts.insert(text.to_owned()),
                };
            }
        }
        drop(known);
        if new.len() == 0 {
            return Ok(());
        }
        let mut known = self.labels[dim].write().unwrap_or_else(PoisonError::into_inner);
        known.extend(new);
        if known.len() > MAX_LABELS {
            return Err(Error::invalid(format_args!(
                "the column {:?} has more than the limit of {MAX_LABELS} different labels; name the index \
                 columns with --index (index=)",
                self.names[dim]
            )));
        }
        Ok(())
    }

    fn of(&self, dim: usize) -> Labels {
        self.labels[dim].read().unwrap_or_else(PoisonError::into_inner).clone()
    }

    /// Whether `grid` has these dimensions, and a place for every label.
    pub fn fits(&self, grid: &Grid) -> bool {
        let known = |dim: usize| {
            let labels = lookup("", &self.of(dim).sorted(), &[]);
            grid.positions(dim, labels.values()).is_ok()
        };
        grid.axes.dims() == self.names && (0..self.names.len()).all(known)
    }

    /// The axes of a table of `rows` rows with these labels.
    pub fn grid(&self, rows: usize, options: &Options) -> Result<Grid> {
        let names = &self.names;
        if let Some((name, _)) = options.order.iter().find(|(name, _)| !names.contains(name)) {
            return Err(Error::unknown("index column", name, names.iter().map(String::as_str)));
        }
        let order = |dim: usize| options.order.iter().find(|(name, _)| *name == names[dim]);
        let mut labels: Vec<Labels> = (0..names.len()).map(|dim| self.of(dim)).collect();
        let zone_dims: Vec<usize> = (0..names.len().min(2)).filter(|&dim| order(dim).is_none()).collect();
        let mut lookups = Vec::new();
        if let Some(zones) = &options.zones {
            lookups.push(lookup("zone", zones, &zone_dims));
        } else if zone_dims.len() == 2 && !options.rectangular && are_zones(&labels, rows, options) {
            let mut zones = std::mem::take(&mut labels[0]);
            zones.extend(std::mem::take(&mut labels[1]));
            lookups.push(zones.into_lookup("zone", &zone_dims, self.typed)?);
        }
        for (dim, labels) in labels.into_iter().enumerate() {
            if let Some((_, given)) = order(dim) {
                lookups.push(lookup(&names[dim], given, &[dim]));
            } else if !lookups.iter().any(|lookup| lookup.dims.contains(&dim)) {
                lookups.push(labels.into_lookup(&names[dim], &[dim], self.typed)?);
            }
        }
        let of_dim = |dim| lookups.iter().find(|lookup| lookup.dims.contains(&dim)).cloned();
        let labels: Vec<Lookup> = (0..names.len()).filter_map(of_dim).collect();
        let lengths: Vec<usize> = labels.iter().map(|lookup| lookup.values().len()).collect();
        let axes = lookups.into_iter().try_fold(Axes::new(lengths)?.with_dims(names)?, Axes::with_lookup)?;
        Ok(Grid { axes: Arc::new(axes), labels })
    }
}

/// Whether the first two columns draw on one set of zones. In a sparse table some zone may appear
/// in only one of them, so they do unless the rows fill a rectangle or the labels are of two kinds.
fn are_zones(labels: &[Labels], rows: usize, options: &Options) -> bool {
    let (first, second) = (&labels[0], &labels[1]);
    let cells = labels.iter().map(Labels::len).fold(1, usize::saturating_mul);
    let filled = rows == cells && !options.sum_duplicates;
    let numbered = !first.numbers.is_empty() && !second.numbers.is_empty();
    first == second || (!filled && (numbered || !first.texts.is_disjoint(&second.texts)))
}

/// Axes, with the labels that stand for each dimension's positions in a long table.
#[derive(Clone)]
pub(super) struct Grid {
    pub axes: Arc<Axes>,
    pub labels: Vec<Lookup>,
}

impl Grid {
    /// Labels by the lookup `by`, else by each dimension's first index. A dimension with neither
    /// counts from 1, as ActivitySim takes the zones of such a file to do.
    pub fn of(axes: &Arc<Axes>, by: Option<&str>) -> Result<Self> {
        let by = by.map(|name| axes.lookup(name)).transpose()?;
        if let Some(by) = by.filter(|by| !by.is_index() || by.dims.is_empty()) {
            return Err(Error::invalid(format_args!(
                "lookup {:?} cannot label rows: it needs a different whole number or text for each zone",
                by.name
            )));
        }
        let labels = |dim: usize| {
            let name = &axes.dims()[dim];
            let Some(index) = by.filter(|by| by.dims.contains(&dim)).or_else(|| axes.index_of(dim)) else {
                return Ok(Lookup::integers(name, 1..=axes.shape()[dim] as i64, [dim]));
            };
            let values = normal(index.values(), name)?;
            Ok(match values.as_string_opt::<i32>() {
                Some(text) => lookup(&index.name, &text.iter().flatten().collect::<Vec<_>>(), &[dim]),
                None => index.with_values(values),
            })
        };
        Ok(Self { labels: (0..axes.shape().len()).map(labels).collect::<Result<_>>()?, axes: axes.clone() })
    }

    /// The position of each label along a dimension.
    pub fn positions(&self, dim: usize, labels: &ArrayRef) -> Result<Vec<u64>> {
        let (positions, len) = (self.labels[dim].positions(labels)?, self.axes.shape()[dim] as u64);
        match positions.iter().position(|&position| position >= len) {
            None => Ok(positions),
            Some(row) => Err(Error::new(
                ErrorKind::NotFound,
                format_args!(
                    "{} {} is not in the list of {len} labels",
                    self.axes.dims()[dim],
                    array_value_to_string(labels, row)?
                ),
            )),
        }
    }

    /// The row-major offset of each row's cell.
    pub fn cells(&self, index: &[ArrayRef]) -> Result<Vec<u64>> {
        let mut cells = self.positions(0, &index[0])?;
        for (dim, labels) in index.iter().enumerate().skip(1) {
            let len = self.axes.shape()[dim] as u64;
            for (cell, position) in cells.iter_mut().zip(self.positions(dim, labels)?) {
                *cell = *cell * len + position;
            }
        }
        Ok(cells)
    }

    /// A cell in the user's words: `origin 3, destination 7`.
    pub fn describe(&self, cell: usize) -> String {
        let part = |(dim, name): (usize, &String)| {
            let label =
                array_value_to_string(self.labels[dim].values(), self.axes.shape().position(cell, dim));
            format!("{name} {}", label.unwrap_or_default())
        };
        self.axes.dims().iter().enumerate().map(part).collect::<Vec<_>>().join(", ")
    }
}
