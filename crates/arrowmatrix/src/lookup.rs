//! Values that go with the positions of a dimension: zone numbers, districts, names.

use std::sync::{Arc, OnceLock};

use arrow_array::{ArrayRef, Int64Array, StringArray};

use crate::labels::LabelMap;
use crate::{Attrs, Result};

/// One value for each position of the dimensions that it is bound to.
///
/// ```
/// let zone = arrowmatrix::Lookup::integers("zone", [101, 102, 205], [0, 1]);
/// assert_eq!(zone.values().len(), 3);
/// ```
#[derive(Clone, Debug)]
pub struct Lookup {
    /// Its name, unique in a matrix.
    pub name: String,
    /// The dimensions that it describes. A lookup that fits none is kept, unbound.
    pub dims: Vec<usize>,
    /// Its attributes.
    pub attrs: Attrs,
    /// The width in bytes of the fixed-length HDF5 text that this came from, and goes back to.
    pub text_width: Option<usize>,
    values: ArrayRef,
    labels: Arc<OnceLock<Result<LabelMap>>>,
}

impl Lookup {
    /// A lookup of any Arrow type.
    pub fn new(name: impl Into<String>, values: ArrayRef, dims: impl Into<Vec<usize>>) -> Self {
        Self {
            name: name.into(),
            dims: dims.into(),
            attrs: Attrs::new(),
            text_width: None,
            values,
            labels: Arc::default(),
        }
    }

    /// A lookup of whole numbers.
    pub fn integers(name: &str, values: impl IntoIterator<Item = i64>, dims: impl Into<Vec<usize>>) -> Self {
        Self::new(name, Arc::new(Int64Array::from_iter_values(values)), dims)
    }

    /// A lookup of text.
    pub fn text(name: &str, values: &[impl AsRef<str>], dims: impl Into<Vec<usize>>) -> Self {
        Self::new(name, Arc::new(StringArray::from_iter_values(values)), dims)
    }

    /// The values, by position.
    pub fn values(&self) -> &ArrayRef {
        &self.values
    }

    /// The same lookup over other values.
    #[must_use]
    pub fn with_values(&self, values: ArrayRef) -> Self {
        Self { values, labels: Arc::default(), ..self.clone() }
    }

    /// Whether it can serve as an index: whole numbers or text, with no duplicates.
    pub fn is_index(&self) -> bool {
        self.labels().is_ok()
    }

    /// Whether both hold the same values in the same order, whatever the integer widths.
    pub fn same_values(&self, other: &Self) -> bool {
        match (self.labels(), other.labels()) {
            (Ok(ours), Ok(theirs)) => ours == theirs,
            _ => {
                let like = |a: &ArrayRef, b: &ArrayRef| {
                    arrow_cast::cast(a, b.data_type()).is_ok_and(|cast| cast.to_data() == b.to_data())
                };
                like(&self.values, &other.values) && like(&other.values, &self.values)
            }
        }
    }

    pub(crate) fn labels(&self) -> Result<&LabelMap> {
        let built = self.labels.get_or_init(|| {
            LabelMap::new(&self.values)
                .map_err(|e| e.within(format_args!("lookup {:?} cannot be an index", self.name)))
        });
        built.as_ref().map_err(Clone::clone)
    }
}
