//! Offsets that are known to be in range, and their partition by period or by block.

use std::sync::{Arc, OnceLock};

use arrow_array::{ArrayRef, UInt64Array};
use arrow_buffer::ScalarBuffer;
use arrow_schema::DataType;

use crate::compact::Packed;
use crate::{Result, memory, types};

/// Offsets that are all less than `bound`. The kernel relies on it, and checks no more.
#[derive(Clone)]
pub(super) struct Picks {
    offsets: ScalarBuffer<u64>,
    bound: usize,
    by_layer: OnceLock<Arc<Partition>>,
}

/// Rows sorted into groups.
pub(super) struct Partition {
    pub groups: Vec<Picks>,
    /// For each original row, its place among the groups' rows, end to end.
    pub back: Picks,
}

impl Picks {
    /// # Panics
    /// If an offset is out of range, which would be a fault of this crate.
    pub fn new(offsets: ScalarBuffer<u64>, bound: usize) -> Self {
        let last = (bound as u64).wrapping_sub(1);
        assert!(
            offsets.iter().fold(0, |flags, &x| flags | x | last.wrapping_sub(x)) >> 63 == 0,
            "an offset is out of range"
        );
        Self { offsets, bound, by_layer: OnceLock::new() }
    }

    /// # Safety
    /// Every offset must be less than `bound`.
    #[expect(unsafe_code, reason = "a request has just checked these offsets")]
    pub unsafe fn checked(offsets: ScalarBuffer<u64>, bound: usize) -> Self {
        Self { offsets, bound, by_layer: OnceLock::new() }
    }

    pub fn offsets(&self) -> &[u64] {
        &self.offsets
    }

    pub fn bound(&self) -> usize {
        self.bound
    }

    pub fn len(&self) -> usize {
        self.offsets.len()
    }

    pub fn is_empty(&self) -> bool {
        self.offsets.is_empty()
    }

    pub fn to_arrow(&self) -> UInt64Array {
        UInt64Array::new(self.offsets.clone(), None)
    }

    /// One radix pass. `place` gives an offset's bucket and its new offset; each group is
    /// `buckets_per_group` adjacent buckets, with offsets less than `bound(group)`.
    pub fn partition(
        &self,
        groups: usize,
        buckets_per_group: usize,
        place: impl Fn(u64) -> (usize, u64),
        bound: impl Fn(usize) -> usize,
    ) -> Result<Partition> {
        let mut next = vec![0usize; groups * buckets_per_group + 1];
        let mut back = memory::result_vec(self.len())?;
        back.extend(self.offsets.iter().map(|&offset| {
            let bucket = place(offset).0;
            next[bucket + 1] += 1;
            bucket as u64
        }));
        for bucket in 1..next.len() {
            next[bucket] += next[bucket - 1];
        }
        let starts: Vec<usize> = next.iter().step_by(buckets_per_group).copied().collect();
        let mut sorted = memory::result_vec(self.len())?;
        sorted.resize(self.len(), 0);
        for (back, &offset) in back.iter_mut().zip(self.offsets()) {
            let at = &mut next[*back as usize];
            (sorted[*at], *back) = (place(offset).1, *at as u64);
            *at += 1;
        }
        let sorted = ScalarBuffer::from(sorted);
        let group = |group: usize| {
            Self::new(sorted.slice(starts[group], starts[group + 1] - starts[group]), bound(group))
        };
        Ok(Partition { groups: (0..groups).map(group).collect(), back: Self::new(back.into(), self.len()) })
    }

    /// The rows by their position in a last dimension of `layers`, as offsets into a table
    /// without it. Each group is roughly in file order, which spares the CPU most page walks.
    /// It is worked out once for all the tables that these rows are asked of.
    pub fn by_layer(&self, layers: usize) -> Result<&Partition> {
        if let Some(known) = self.by_layer.get() {
            return Ok(known);
        }
        let plane = self.bound / layers.max(1);
        let wanted = (self.len() / layers.max(1) / 4).clamp(1, 2048);
        let shift = plane.div_ceil(wanted).next_power_of_two().trailing_zeros();
        let bands = (plane >> shift) + 1;
        let place = |offset: u64| {
            let (cell, layer) = (offset / layers as u64, offset % layers as u64);
            (layer as usize * bands + (cell >> shift) as usize, cell)
        };
        let partition = self.partition(layers, bands, place, |_| plane)?;
        Ok(self.by_layer.get_or_init(|| Arc::new(partition)))
    }
}

impl Partition {
    /// The groups' values, in the original order of the rows.
    pub fn restore(&self, data_type: &DataType, values: &[ArrayRef]) -> Result<ArrayRef> {
        super::kernel::gather(&Packed::plain(types::concat(data_type, values)?), &self.back)
    }
}
