//! Gathering from values that are in memory: the work is cut up, and its results become arrays.
//!
//! Soundness rests on one fact: offsets come from a `Picks` or a `Request`, so they are less
//! than its bound, and each entry point here asserts that the bound is the table's length.
#![allow(unsafe_code)]

use std::mem::MaybeUninit;

use arrow_array::{Array, ArrayRef};
use arrow_buffer::{BooleanBuffer, NullBuffer};

use super::fetch::{Kernel, Out, PREFETCH_ROWS, Pair, Rows, Stored};
use super::picks::Picks;
use super::{Index, PARALLEL_CELLS, Request, blocks};
use crate::compact::Packed;
use crate::memory::Room;
use crate::{Error, Result, Table, threads, types};

/// Offsets are worked out this many at a time, and never leave the first-level cache.
pub(super) const BLOCK: usize = 1024;

/// From this many rows on, a list of their offsets costs more than a sample of them.
const LARGE_ROWS: usize = 1 << 18;

fn bad_key() -> Error {
    Error::damaged("a cell points outside its dictionary")
}

/// Hands `work` the chunks of a result, each with its first row: on all threads from
/// `parallel_rows` on.
#[inline]
pub(super) fn in_chunks<T: Send>(
    out: &mut [T],
    width: usize,
    parallel_rows: usize,
    work: impl Fn(usize, &mut [T]) -> Result<()> + Sync,
) -> Result<()> {
    if out.len() < parallel_rows * width {
        return work(0, out);
    }
    // Small enough that threads finish together, and at most a huge page, which one thread clears.
    let rows = (out.len() / width / (8 * threads::count())).next_power_of_two().clamp(BLOCK, (2 << 20) / 8);
    threads::for_each(out.chunks_mut(rows * width).enumerate(), |(chunk, out)| work(chunk * rows, out))
}

fn write(packed: &Packed, kernel: Kernel, picks: &Picks, out: Out<'_>) -> Result<()> {
    assert_eq!(picks.bound(), packed.len());
    // Located cells go from table to table, so even a few of them miss the cache: they prefetch.
    // SAFETY: this is the table's kernel, and the bound is its length.
    unsafe { write_stored(packed.into(), kernel, picks, picks.len().max(PREFETCH_ROWS), out) }
}

/// # Safety
/// `stored` must hold `picks.bound()` values of the form that `kernel` reads.
unsafe fn write_stored(
    stored: Stored<'_>,
    kernel: Kernel,
    picks: &Picks,
    total: usize,
    out: Out<'_>,
) -> Result<()> {
    in_chunks(out, kernel.width, PARALLEL_CELLS, |start, out| {
        let rows = Rows::Offsets(&picks.offsets()[start..start + out.len() / kernel.width]);
        // SAFETY: the offsets are less than the bound, which is the table's length.
        if unsafe { kernel.run(stored, rows, total, out) } { Ok(()) } else { Err(bad_key()) }
    })
}

/// The values at `picks`, of any type. Types with no kernel go through Arrow's own.
pub(super) fn gather(packed: &Packed, picks: &Picks) -> Result<ArrayRef> {
    let Some(kernel) = packed.kernel.filter(|_| !packed.has_nulls || packed.is_plain()) else {
        return packed.unpack(match packed.bytes().filter(|_| !packed.is_plain()) {
            Some(_) => gather(&Packed::plain(packed.stored().clone()), picks)?,
            None => arrow_select::take::take(packed.stored(), &picks.to_arrow(), None)?,
        });
    };
    let mut room = Room::new(picks.len(), kernel.width)?;
    write(packed, kernel, picks, room.bytes())?;
    let nulls = packed.stored().nulls().filter(|_| packed.has_nulls).map(|nulls| {
        NullBuffer::new(BooleanBuffer::collect_bool(picks.len(), |row| {
            nulls.is_valid(picks.offsets()[row] as usize)
        }))
    });
    // SAFETY: `write` filled the room.
    types::from_bytes(packed.data_type(), unsafe { room.finish() }, nulls)
}

/// Gathers from several tables of one type, end to end, and returns the rows that `back` picks
/// from those. It gives `None` if a table has nulls or no kernel.
pub(super) fn gather_parts(parts: &[(&Packed, &Picks)], back: &Picks) -> Result<Option<ArrayRef>> {
    if parts.is_empty() || parts.iter().any(|(packed, _)| packed.kernel.is_none() || packed.has_nulls) {
        return Ok(None);
    }
    let data_type = parts[0].0.data_type();
    let Some(plain) = Kernel::choose(data_type, false, data_type) else { return Ok(None) };
    let (mut sorted, mut room) = (Room::new(back.bound(), plain.width)?, Room::new(back.len(), plain.width)?);
    let mut rest = sorted.bytes();
    for (packed, picks) in parts {
        let out = rest.split_off_mut(..picks.len() * plain.width).expect("the parts add up to the rows");
        write(packed, packed.kernel.expect("checked above"), picks, out)?;
    }
    assert!(rest.is_empty());
    // SAFETY: the parts have filled `sorted` with `back.bound()` plain values, and they fill `room`.
    let bytes = unsafe {
        write_stored(
            Stored { values: sorted.bytes().assume_init_ref(), dictionary: &[] },
            plain,
            back,
            0,
            room.bytes(),
        )?;
        room.finish()
    };
    types::from_bytes(data_type, bytes, None).map(Some)
}

impl Request<'_> {
    /// Gathers `table` straight into `out`, which must hold one value for each row, with no
    /// list of offsets in between.
    ///
    /// Returns false, and writes nothing, unless that is the fastest way: the table must be in
    /// memory, or worth decoding whole, and have no nulls, and no row may be missing.
    #[inline]
    pub fn try_write(&self, table: &Table, out: Out<'_>) -> Result<bool> {
        if self.may_be_absent() {
            return Ok(false);
        }
        let cached;
        let packed = match table.resident()? {
            Some(packed) => packed,
            None => {
                let is_large = self.rows() >= LARGE_ROWS;
                cached = table.slot().whole().or_else(|| is_large.then(|| blocks::whole_for(table, self))?);
                let Some(packed) = &cached else { return Ok(false) };
                packed
            }
        };
        let Some(kernel) = packed.kernel.filter(|_| !packed.has_nulls) else {
            return Ok(false);
        };
        let is_cold =
            |warmth: &crate::paging::Warmth| !warmth.is_warm(packed.bytes().unwrap_or_default(), self.rows());
        if packed.len() != self.axes.shape().cells() || packed.warmth.as_ref().is_some_and(is_cold) {
            return Ok(false);
        }
        assert_eq!(out.len(), self.rows() * kernel.width, "the output holds one value for each row");
        in_chunks(out, kernel.width, PARALLEL_CELLS, |mut start, out| {
            if let Some(pair) = self.pair(start..start + out.len() / kernel.width) {
                // SAFETY: the pair's shape is the request's. If a position is out of range, the
                // general way below finds it and says where.
                if unsafe { kernel.run(packed.into(), pair, self.rows(), out) } {
                    return Ok(());
                }
            }
            let mut room = [MaybeUninit::uninit(); BLOCK];
            let mut rest = out;
            while !rest.is_empty() {
                let rows = BLOCK.min(self.rows() - start);
                let block;
                (block, rest) = rest.split_at_mut(rows * kernel.width);
                let offsets = Rows::Offsets(self.offsets(start, &mut room[..rows])?);
                // SAFETY: no row is absent, so each offset is less than the table's length.
                if !unsafe { kernel.run(packed.into(), offsets, self.rows(), block) } {
                    return Err(table.blame(bad_key()));
                }
                start += rows;
            }
            Ok(())
        })?;
        Ok(true)
    }

    #[inline]
    fn pair(&self, rows: std::ops::Range<usize>) -> Option<Rows<'_>> {
        let shape = self.axes.shape()[..].try_into().ok()?;
        match self.positions()? {
            [Index::I32(o), Index::I32(d)] => {
                Some(Rows::I32(Pair { indexes: [o.get(rows.clone())?, d.get(rows)?], shape }))
            }
            [Index::I64(o), Index::I64(d)] => {
                Some(Rows::I64(Pair { indexes: [o.get(rows.clone())?, d.get(rows)?], shape }))
            }
            // As `i64`, a position too large to be valid is negative, which is out of range too.
            [Index::Usize(o), Index::Usize(d)] => {
                let wide = |index| bytemuck::try_cast_slice(index).ok().filter(|_| usize::BITS == 64);
                Some(Rows::I64(Pair { indexes: [wide(o.get(rows.clone())?)?, wide(d.get(rows)?)?], shape }))
            }
            _ => None,
        }
    }

    /// The values of `table`, if [`try_write`](Self::try_write) can gather them.
    pub fn try_gather(&self, table: &Table) -> Result<Option<ArrayRef>> {
        let Some(width) = table.data_type().primitive_width() else { return Ok(None) };
        let mut room = Room::new(self.rows(), width)?;
        if !self.try_write(table, room.bytes())? {
            return Ok(None);
        }
        // SAFETY: `try_write` filled the room.
        types::from_bytes(table.data_type(), unsafe { room.finish() }, None).map(Some)
    }

    pub(super) fn try_collect<T: crate::Value>(&self, table: &Table) -> Result<Option<Vec<T>>> {
        if *table.data_type() != <T::Arrow as arrow_array::ArrowPrimitiveType>::DATA_TYPE {
            return Ok(None);
        }
        let mut values = crate::memory::result_vec::<T>(self.rows())?;
        // SAFETY: the vector has room for this many bytes, and nothing else refers to it.
        let out = unsafe {
            std::slice::from_raw_parts_mut(values.as_mut_ptr().cast(), self.rows() * size_of::<T>())
        };
        if !self.try_write(table, out)? {
            return Ok(None);
        }
        // SAFETY: every value has been written, and any bits are a valid `T`.
        unsafe { values.set_len(self.rows()) };
        Ok(Some(values))
    }
}
