//! Which dimensions an OMX lookup belongs to.

use arrow_array::cast::AsArray;
use arrow_schema::DataType;
use arrowmatrix::{Attr, Attrs, Axes};

/// The spellings of the attribute that names a lookup's axis. The first is the standard's.
pub const SPELLINGS: [&str; 3] = ["DIM", "dim", "dims"];

/// The dimensions of a lookup of `len` values: those of that length that its attribute names, or
/// all of that length if it has no such attribute.
pub fn dims(axes: &Axes, len: usize, attrs: &Attrs) -> Vec<usize> {
    let mut dims = axes.dims_of_length(len);
    if let Some(named) = SPELLINGS.iter().find_map(|spelling| named_dims(attrs.get(*spelling)?)) {
        dims.retain(|dim| named.contains(dim));
    }
    dims
}

fn named_dims(attr: &Attr) -> Option<Vec<usize>> {
    if attr.values().is_empty() && attr.shape().is_empty() {
        return None;
    }
    let text = arrow_cast::cast(attr.values(), &DataType::Utf8).ok()?;
    let words = text.as_string::<i32>().iter().flatten().flat_map(|text| text.split(','));
    let dim = |word: &str| match word.trim().to_lowercase().as_str() {
        "row" | "rows" => Some(0),
        "col" | "cols" | "column" | "columns" => Some(1),
        number => number.strip_suffix(".0").unwrap_or(number).parse().ok(),
    };
    words.map(dim).collect()
}
