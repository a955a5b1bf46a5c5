//! What all the tables of a matrix share: the shape, the dimensions' names and the lookups.

use foldhash::HashSet;

use crate::{Error, Lookup, Result, Shape};

/// A shape with its dimensions' names and its lookups, checked against each other.
///
/// ```
/// use arrowmatrix::{Axes, Lookup};
///
/// let axes = Axes::new([3, 3])?.with_lookup(Lookup::integers("zone", [10, 20, 30], [0, 1]))?;
/// assert_eq!(axes.dims(), ["origin", "destination"]);
/// # Ok::<(), arrowmatrix::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Axes {
    shape: Shape,
    dims: Vec<String>,
    lookups: Vec<Lookup>,
}

impl From<Shape> for Axes {
    fn from(shape: Shape) -> Self {
        let name = |dim| match dim {
            0 if shape.len() > 1 => "origin".into(),
            1 => "destination".into(),
            _ => format!("dim_{dim}"),
        };
        Self { dims: (0..shape.len()).map(name).collect(), shape, lookups: Vec::new() }
    }
}

impl Axes {
    /// Dimensions of these lengths, named `origin`, `destination`, `dim_2` and so on.
    /// A single dimension is named `dim_0`.
    pub fn new(lengths: impl Into<Vec<usize>>) -> Result<Self> {
        Shape::new(lengths).map(Self::from)
    }

    /// Renames the dimensions.
    pub fn with_dims(mut self, names: impl IntoIterator<Item = impl Into<String>>) -> Result<Self> {
        self.dims = names.into_iter().map(Into::into).collect();
        let distinct: HashSet<&String> = self.dims.iter().collect();
        if distinct.len() != self.dims.len() || distinct.len() != self.shape.len() {
            return Err(Error::invalid(format_args!(
                "the shape {} needs {} different dimension names, not {:?}",
                self.shape,
                self.shape.len(),
                self.dims
            )));
        }
        Ok(self)
    }

    /// Adds a lookup. Its name must be new, and its length that of each of its dimensions.
    pub fn with_lookup(mut self, mut lookup: Lookup) -> Result<Self> {
        let (name, len) = (&lookup.name, lookup.values().len());
        if self.lookups.len() == crate::limits::MAX_LOOKUPS {
            return Err(Error::invalid(format_args!("a matrix has at most {} lookups", self.lookups.len())));
        }
        if self.lookups.iter().any(|other| other.name == *name) {
            return Err(Error::invalid(format_args!("there are two lookups named {name:?}")));
        }
        if let Some(dim) = lookup.dims.iter().find(|&&dim| self.shape.get(dim) != Some(&len)) {
            return Err(Error::invalid(format_args!(
                "lookup {name:?} has {len} values, which does not fit dimension {dim} of the shape {}",
                self.shape
            )));
        }
        lookup.dims.sort_unstable();
        lookup.dims.dedup();
        self.lookups.push(lookup);
        Ok(self)
    }

    /// The length of each dimension.
    pub fn shape(&self) -> &Shape {
        &self.shape
    }

    /// The name of each dimension.
    pub fn dims(&self) -> &[String] {
        &self.dims
    }

    /// Every lookup, in the file's order.
    pub fn lookups(&self) -> &[Lookup] {
        &self.lookups
    }

    /// The lookup of that name.
    pub fn lookup(&self, name: &str) -> Result<&Lookup> {
        let found = self.lookups.iter().find(|lookup| lookup.name == name);
        found.ok_or_else(|| {
            Error::unknown("lookup", name, self.lookups.iter().map(|lookup| lookup.name.as_str()))
        })
    }

    /// The lookups that are bound to a dimension.
    pub fn lookups_of(&self, dim: usize) -> impl Iterator<Item = &Lookup> {
        self.lookups.iter().filter(move |lookup| lookup.dims.contains(&dim))
    }

    /// The lookup that best serves as a dimension's index: one with a usual name for zones, or
    /// else the first that can. Files list lookups by name, so `area` comes before `zone`.
    pub fn index_of(&self, dim: usize) -> Option<&Lookup> {
        const USUAL: [&str; 8] = ["zone", "taz", "maz", "tap", "no", "id", "node", "main_index"];
        let is_usual = |name: &str| {
            let name = name.to_lowercase();
            let stem = ["s", "id", "number", "no"].iter().find_map(|end| name.strip_suffix(end));
            USUAL.contains(&name.as_str())
                || stem.is_some_and(|stem| USUAL.contains(&stem.trim_end_matches(['_', ' '])))
        };
        self.lookups_of(dim).filter(|lookup| lookup.is_index()).min_by_key(|lookup| !is_usual(&lookup.name))
    }

    /// The dimensions of a length: those that a lookup binds to when it names none.
    pub fn dims_of_length(&self, len: usize) -> Vec<usize> {
        (0..self.shape.len()).filter(|&dim| self.shape[dim] == len).collect()
    }

    /// Refuses axes whose shape differs, or whose indexes show other zones or another order.
    pub fn check_same_zones(&self, other: &Self) -> Result<()> {
        if self.shape != other.shape {
            return Err(Error::invalid(format_args!(
                "the shapes differ: {} and {}",
                self.shape, other.shape
            )));
        }
        (0..self.shape.len()).try_for_each(|dim| self.check_same_labels(dim, other, dim))
    }

    /// Indexes of the same name have to agree. Where no names are shared, as when one tool
    /// writes `zone` and another `TAZ`, some pair has to.
    pub(crate) fn check_same_labels(&self, dim: usize, other: &Self, other_dim: usize) -> Result<()> {
        let theirs: Vec<&Lookup> = other.lookups_of(other_dim).filter(|lookup| lookup.is_index()).collect();
        let ours = self.lookups_of(dim).filter(|lookup| lookup.is_index());
        let pairs = ours.flat_map(|a| theirs.iter().map(move |&b| (a, b)));
        let (namesakes, strangers): (Vec<_>, Vec<_>) = pairs.partition(|(a, b)| a.name == b.name);
        let clash = if namesakes.is_empty() {
            strangers.first().filter(|_| !strangers.iter().any(|(a, b)| a.same_values(b)))
        } else {
            namesakes.iter().find(|(a, b)| !a.same_values(b))
        };
        clash.map_or(Ok(()), |(a, b)| {
            Err(Error::invalid(format_args!(
                "the zones differ, or are in another order: lookup {:?} of one does not equal lookup {:?} of the other",
                a.name, b.name
            )))
        })
    }
}
