//! Cells that have been located once, to be read from many tables.
#![allow(unsafe_code)]

use std::sync::{Arc, OnceLock};

use arrow_array::UInt64Array;
use arrow_buffer::{BooleanBuffer, ScalarBuffer};

use super::kernel::{BLOCK, in_chunks};
use super::picks::Picks;
use super::request::ABSENT;
use super::{Indexes, Locate, Request};
use crate::memory::{self, Room};
use crate::{Axes, Error, Matrix, Result};

/// Checked places in a matrix, one for each row of a request. They serve every table, and every
/// matrix with the same zones. Clones are cheap.
///
/// ```
/// # use arrowmatrix::{Axes, Locate, Lookup, Matrix, Table};
/// # let axes = Axes::new([2, 2])?.with_lookup(Lookup::integers("zone", [101, 205], [0, 1]))?;
/// # let skims = Matrix::new(axes, [Table::from_vec("DIST", vec![0.5, 2.0, 2.5, 0.75])])?;
/// let trips = skims.locate_with((&[101, 101], &[205, -1]), &Locate::by("zone").missing(-1))?;
/// assert_eq!(skims.take_or("DIST", &trips, 0.0)?, [2.0, 0.0]);
/// assert_eq!(skims.take_or("DIST", &trips.transposed()?, 0.0)?, [2.5, 0.0]);
/// # Ok::<(), arrowmatrix::Error>(())
/// ```
#[derive(Clone)]
pub struct Cells(Arc<Located>);

struct Located {
    axes: Arc<Axes>,
    /// The dimensions that were given as labels, and their lookups.
    labelled: Vec<(usize, String)>,
    /// The rows that have a zone.
    picks: Picks,
    /// If some rows have none: for each row, its place in `picks`, or null.
    spread: Option<UInt64Array>,
    transposed: OnceLock<Cells>,
}

impl Matrix {
    /// The cells at these positions. Text is looked up as labels.
    pub fn locate(&self, indexes: impl Indexes) -> Result<Cells> {
        self.locate_with(indexes, &Locate::default())
    }

    /// The cells at these labels or positions.
    pub fn locate_with(&self, indexes: impl Indexes, how: &Locate<'_>) -> Result<Cells> {
        Request::new(self.axes(), indexes.as_indexes().as_ref(), how)?.locate()
    }
}

impl Request<'_> {
    /// Reads and checks every index.
    pub fn locate(&self) -> Result<Cells> {
        let mut room = Room::new(self.rows(), 8)?;
        in_chunks(room.words(), 1, 4 * super::PARALLEL_CELLS, |start, chunk| {
            chunk
                .chunks_mut(BLOCK)
                .enumerate()
                .try_for_each(|(n, block)| self.offsets(start + n * BLOCK, block).map(drop))
        })?;
        // SAFETY: each block of the room has been written.
        let mut offsets = ScalarBuffer::<u64>::from(unsafe { room.finish() });
        let mut spread = None;
        if self.may_be_absent() && offsets.iter().fold(false, |any, &x| any | (x == ABSENT)) {
            let present = BooleanBuffer::collect_bool(offsets.len(), |row| offsets[row] != ABSENT);
            let (mut kept, mut places) =
                (memory::result_vec(offsets.len())?, memory::result_vec(offsets.len())?);
            places.extend(offsets.iter().map(|&offset| {
                if offset == ABSENT {
                    return 0;
                }
                kept.push(offset);
                kept.len() as u64 - 1
            }));
            (offsets, spread) = (kept.into(), Some(UInt64Array::new(places.into(), Some(present.into()))));
        }
        // SAFETY: `offsets` checked every row, and the absent ones are gone.
        let picks = unsafe { Picks::checked(offsets, self.axes.shape().cells()) };
        let labelled = (0..self.axes.shape().len())
            .filter_map(|dim| Some((dim, self.lookup(dim)?.to_owned())))
            .collect();
        Ok(Cells(Arc::new(Located {
            axes: Arc::clone(self.axes),
            labelled,
            picks,
            spread,
            transposed: OnceLock::new(),
        })))
    }
}

impl Cells {
    /// The number of rows.
    pub fn len(&self) -> usize {
        self.0.spread.as_ref().map_or(self.0.picks.len(), UInt64Array::len)
    }

    /// Whether there are no rows.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The axes in which the cells were located.
    pub fn axes(&self) -> &Arc<Axes> {
        &self.0.axes
    }

    /// The lookup whose labels a dimension was given in.
    pub fn lookup(&self, dim: usize) -> Option<&str> {
        self.0.labelled.iter().find(|(labelled, _)| *labelled == dim).map(|(_, name)| name.as_str())
    }

    /// Each row's position along a dimension, or -1 for a row with no zone.
    pub fn positions(&self, dim: usize) -> Vec<i64> {
        let position =
            |place: usize| self.0.axes.shape().position(self.0.picks.offsets()[place] as usize, dim) as i64;
        match &self.0.spread {
            None => (0..self.len()).map(position).collect(),
            Some(spread) => {
                spread.iter().map(|place| place.map_or(-1, |place| position(place as usize))).collect()
            }
        }
    }

    /// The return trips: origin and destination swapped. It is worked out once.
    pub fn transposed(&self) -> Result<Self> {
        if let Some(known) = self.0.transposed.get() {
            return Ok(known.clone());
        }
        let Located { axes, labelled, picks, spread, .. } = &*self.0;
        let shape = axes.shape();
        if shape.len() < 2 || shape[0] != shape[1] {
            return Err(Error::invalid(format_args!(
                "origin and destination cannot be swapped in the shape {shape}"
            )));
        }
        axes.check_same_labels(0, axes, 1)
            .map_err(|e| e.within("origin and destination cannot be swapped"))?;
        let (row, column) = (shape.strides()[0] as u64, shape.strides()[1] as u64);
        let mut swapped = memory::result_vec(picks.len())?;
        swapped.extend(picks.offsets().iter().map(|&offset| {
            let (origin, rest) = (offset / row, offset % row);
            let (destination, rest) = if column == 1 { (rest, 0) } else { (rest / column, rest % column) };
            destination * row + origin * column + rest
        }));
        let (axes, labelled, picks) =
            (Arc::clone(axes), labelled.clone(), Picks::new(swapped.into(), picks.bound()));
        let cells = Self(Arc::new(Located {
            axes,
            labelled,
            picks,
            spread: spread.clone(),
            transposed: OnceLock::new(),
        }));
        Ok(self.0.transposed.get_or_init(|| cells).clone())
    }

    pub(super) fn picks(&self) -> &Picks {
        &self.0.picks
    }

    pub(super) fn spread(&self) -> Option<&UInt64Array> {
        self.0.spread.as_ref()
    }

    pub(super) fn check_fits(&self, axes: &Arc<Axes>) -> Result<()> {
        if Arc::ptr_eq(&self.0.axes, axes) {
            return Ok(());
        }
        let same_labels = |(dim, name): &(usize, String)| {
            let ours = self.0.axes.lookup(name)?;
            if axes.lookups_of(*dim).any(|theirs| theirs.same_values(ours)) {
                return Ok(());
            }
            Err(Error::invalid(format_args!("this one has no lookup with the labels of {name:?}")))
        };
        let checked = self
            .0
            .axes
            .check_same_zones(axes)
            .and_then(|()| self.0.labelled.iter().try_for_each(same_labels));
        checked.map_err(|e| e.within("the cells were located in a matrix with other zones"))
    }
}

impl std::fmt::Debug for Cells {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Cells({} rows in {})", self.len(), self.0.axes.shape())
    }
}
