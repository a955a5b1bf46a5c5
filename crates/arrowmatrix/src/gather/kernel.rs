//! The inner loops: fixed-width values fetched from checked offsets, with prefetching.
//!
//! Soundness rests on one fact: offsets come from a `Picks` or a `Request`, so they are less
//! than its bound, and each entry point here asserts that the bound is the table's length.
#![allow(unsafe_code)]

use std::mem::MaybeUninit;

use arrow_array::{Array, ArrayRef};
use arrow_buffer::{BooleanBuffer, NullBuffer};
use arrow_schema::DataType;

use super::picks::Picks;
use super::{PARALLEL_CELLS, Request};
use crate::compact::{self, Packed};
use crate::memory::Room;
use crate::{Error, Result, Table, threads, types};

/// Offsets are worked out this many at a time, and never leave the first-level cache.
pub(super) const BLOCK: usize = 1024;

/// How many cells ahead of its read a value is prefetched.
const AHEAD: usize = 48;

type Out<'a> = &'a mut [MaybeUninit<u8>];

/// The loop for one stored form and one returned type.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Kernel {
    /// Returns false if it met a dictionary key with no value.
    fetch: unsafe fn(&Packed, &[u64], *mut u8) -> bool,
    width: usize,
}

impl Kernel {
    pub fn choose(stored: &DataType, has_dictionary: bool, returned: &DataType) -> Option<Self> {
        use DataType::{Decimal32, Float32, Float64, UInt8, UInt16};
        let width = returned.primitive_width()?;
        macro_rules! by_width {
            ($kernel:ident $(, $key:ty)?) => {
                match width {
                    1 => $kernel::<$($key,)? u8>,
                    2 => $kernel::<$($key,)? u16>,
                    4 => $kernel::<$($key,)? u32>,
                    8 => $kernel::<$($key,)? u64>,
                    16 => $kernel::<$($key,)? [u64; 2]>,
                    _ => return None,
                }
            };
        }
        let fetch = match (has_dictionary, stored, returned) {
            (true, UInt8, _) => by_width!(keyed, u8),
            (true, UInt16, _) => by_width!(keyed, u16),
            (false, ..) if stored == returned => by_width!(plain),
            (false, Decimal32(..), Float64) => scaled::<false>,
            (false, Decimal32(..), Float32) => scaled::<true>,
            (false, Float32, Float64) => widened,
            _ => return None,
        };
        Some(Self { fetch, width })
    }

    /// # Safety
    /// This must be the kernel of `packed`, and every offset less than its length.
    #[inline]
    unsafe fn run(self, packed: &Packed, offsets: &[u64], out: Out<'_>) -> Result<()> {
        assert_eq!(out.len(), offsets.len() * self.width);
        // SAFETY: `out` has room for every value; the caller vouches for the rest.
        if unsafe { (self.fetch)(packed, offsets, out.as_mut_ptr().cast()) } {
            Ok(())
        } else {
            Err(Error::damaged("a cell points outside its dictionary"))
        }
    }
}

#[inline(always)]
fn prefetch<T>(at: *const T) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch reads nothing and cannot fault.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(at.cast());
    }
    #[cfg(target_arch = "aarch64")]
    // SAFETY: a prefetch reads nothing and cannot fault.
    unsafe {
        std::arch::asm!("prfm pldl1keep, [{0}]", in(reg) at, options(nostack, readonly, preserves_flags));
    }
    let _ = at;
}

/// # Safety
/// `packed` must store values of type `S`, every offset must be less than its length, and `out`
/// must have room for one `T` for each offset. The same goes for the kernels that call this.
#[inline(always)]
unsafe fn each<S: Copy, T>(packed: &Packed, offsets: &[u64], out: *mut u8, mut decode: impl FnMut(S) -> T) {
    let (values, out) = (packed.bytes().unwrap_or_default().as_ptr().cast::<S>(), out.cast::<T>());
    // SAFETY: see above. Rows and offsets are in range.
    let mut copy = |row: usize| unsafe {
        out.add(row)
            .write_unaligned(decode(values.add(*offsets.get_unchecked(row) as usize).read_unaligned()));
    };
    let early = offsets.len().saturating_sub(AHEAD);
    for (row, &later) in offsets[offsets.len() - early..].iter().enumerate() {
        prefetch(values.wrapping_add(later as usize));
        copy(row);
    }
    (early..offsets.len()).for_each(copy);
}

unsafe fn plain<T: Copy>(packed: &Packed, offsets: &[u64], out: *mut u8) -> bool {
    // SAFETY: see `each`.
    unsafe { each(packed, offsets, out, |value: T| value) };
    true
}

unsafe fn widened(packed: &Packed, offsets: &[u64], out: *mut u8) -> bool {
    // SAFETY: see `each`.
    unsafe { each::<f32, f64>(packed, offsets, out, f64::from) };
    true
}

unsafe fn scaled<const NARROW: bool>(packed: &Packed, offsets: &[u64], out: *mut u8) -> bool {
    let &DataType::Decimal32(_, scale) = packed.stored().data_type() else { return false };
    let divisor = compact::divisor(scale);
    // SAFETY: see `each`.
    unsafe {
        if NARROW {
            each(packed, offsets, out, |scaled| compact::unscale(scaled, divisor) as f32);
        } else {
            each(packed, offsets, out, |scaled| compact::unscale(scaled, divisor));
        }
    }
    true
}

unsafe fn keyed<K: Copy + Into<usize>, T: bytemuck::Pod>(
    packed: &Packed,
    offsets: &[u64],
    out: *mut u8,
) -> bool {
    let Ok(dictionary) = bytemuck::try_cast_slice::<u8, T>(packed.dictionary_bytes().unwrap_or_default())
    else {
        return false;
    };
    let mut sound = true;
    let decode = |key: K| {
        dictionary.get(key.into()).copied().unwrap_or_else(|| {
            sound = false;
            T::zeroed()
        })
    };
    // SAFETY: see `each`.
    unsafe { each(packed, offsets, out, decode) };
    sound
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
    in_chunks(out, kernel.width, PARALLEL_CELLS, |start, out| {
        // SAFETY: the offsets are less than the bound, which is the table's length.
        unsafe { kernel.run(packed, &picks.offsets()[start..start + out.len() / kernel.width], out) }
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
    let width = data_type.primitive_width().unwrap_or(0);
    let mut room = Room::new(back.bound(), width)?;
    let mut rest = room.bytes();
    for (packed, picks) in parts {
        let out = rest.split_off_mut(..picks.len() * width).expect("the parts add up to the rows");
        write(packed, packed.kernel.expect("checked above"), picks, out)?;
    }
    assert!(rest.is_empty());
    // SAFETY: the parts covered the room, and each was written.
    let sorted = types::from_bytes(data_type, unsafe { room.finish() }, None)?;
    gather(&Packed::plain(sorted), back).map(Some)
}

impl Request<'_> {
    /// Gathers `table` straight into `out`, which must hold one value for each row, with no
    /// list of offsets in between.
    ///
    /// Returns false, and writes nothing, unless that is the fastest way: the table must be in
    /// memory as it is and have no nulls, and no row may be missing.
    #[inline]
    pub fn try_write(&self, table: &Table, out: Out<'_>) -> Result<bool> {
        let cached;
        let packed = match table.resident()? {
            Some(packed) => packed,
            None => {
                cached = table.slot().whole();
                let Some(packed) = &cached else { return Ok(false) };
                packed
            }
        };
        let Some(kernel) = packed.kernel.filter(|_| !packed.has_nulls && !self.may_be_absent()) else {
            return Ok(false);
        };
        let is_cold =
            |warmth: &crate::paging::Warmth| !warmth.is_warm(packed.bytes().unwrap_or_default(), self.rows());
        if packed.len() != self.axes.shape().cells() || packed.warmth.as_ref().is_some_and(is_cold) {
            return Ok(false);
        }
        assert_eq!(out.len(), self.rows() * kernel.width, "the output holds one value for each row");
        in_chunks(out, kernel.width, PARALLEL_CELLS, |mut start, out| {
            let mut room = [MaybeUninit::uninit(); BLOCK];
            let mut rest = out;
            while !rest.is_empty() {
                let rows = BLOCK.min(self.rows() - start);
                let block;
                (block, rest) = rest.split_at_mut(rows * kernel.width);
                let offsets = self.offsets(start, &mut room[..rows])?;
                // SAFETY: no row is absent, so each offset is less than the table's length.
                unsafe { kernel.run(packed, offsets, block) }.map_err(|e| table.blame(e))?;
                start += rows;
            }
            Ok(())
        })?;
        Ok(true)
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
