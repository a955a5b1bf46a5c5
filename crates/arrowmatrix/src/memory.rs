//! Memory for results: asked for without aborting, and on huge pages when it is large.
#![allow(unsafe_code)]

use std::mem::MaybeUninit;
use std::ptr::NonNull;
use std::sync::{Arc, Mutex};

use arrow_array::{Array, ArrayRef};
use arrow_buffer::{Buffer, NullBuffer, NullBufferBuilder};
use arrow_schema::DataType;
use memmap2::MmapMut;

use crate::paging::HUGE_PAGE;
use crate::process::{PerProcess, lock};
use crate::{Error, ErrorKind, Result, threads, types};

/// From this size on, fresh pages cost more than a gather into them, so results are recycled.
const LARGE_BYTES: usize = 1 << 17;

/// Dropped results that are kept for reuse. The system may take back the huge pages among them.
const SPARE_BYTES: usize = 256 << 20;
const MOST_SPARES: usize = 64;
static SPARE: PerProcess<Mutex<Vec<MmapMut>>> = PerProcess::new();

pub(crate) fn out_of_memory(bytes: usize) -> Error {
    let cause =
        format_args!("cannot get {} MB of memory; ask for fewer cells at a time", bytes.div_ceil(1_000_000));
    Error::new(ErrorKind::Io(std::io::ErrorKind::OutOfMemory), cause)
}

/// An empty vector with room for `len` values, or an error if there is no such room.
pub(crate) fn try_vec<T>(len: usize) -> Result<Vec<T>> {
    let mut values = Vec::new();
    values.try_reserve_exact(len).map_err(|_| out_of_memory(len.saturating_mul(size_of::<T>())))?;
    Ok(values)
}

/// Like [`try_vec`], for a result that is about to be written whole.
pub(crate) fn result_vec<T>(len: usize) -> Result<Vec<T>> {
    let mut values = try_vec(len)?;
    if size_of_val(values.spare_capacity_mut()) >= 2 * HUGE_PAGE {
        crate::paging::use_huge_pages(values.spare_capacity_mut());
    }
    Ok(values)
}

struct Pages(Option<MmapMut>);

impl Pages {
    fn new(bytes: usize) -> Result<Self> {
        let size = if bytes < HUGE_PAGE {
            bytes.checked_next_power_of_two()
        } else {
            bytes.checked_next_multiple_of(HUGE_PAGE)
        };
        let size = size.ok_or_else(|| out_of_memory(bytes))?;
        let mut spare = lock(SPARE.get());
        if let Some(at) = spare.iter().rposition(|map| (size..=size + size / 8).contains(&map.len())) {
            return Ok(Self(Some(spare.remove(at))));
        }
        drop(spare);
        let map = MmapMut::map_anon(size).map_err(|_| out_of_memory(bytes))?;
        if size >= HUGE_PAGE {
            crate::paging::use_huge_pages(&map);
        }
        Ok(Self(Some(map)))
    }
}

impl Drop for Pages {
    fn drop(&mut self) {
        let Some(map) = self.0.take().filter(|map| map.len() <= SPARE_BYTES) else { return };
        #[cfg(target_os = "linux")]
        if map.len() >= HUGE_PAGE {
            // SAFETY: nothing refers to these pages, and their next user writes before it reads.
            let _only_a_hint = unsafe { map.unchecked_advise(memmap2::UncheckedAdvice::Free) };
        }
        let mut spare = lock(SPARE.get());
        spare.push(map);
        while spare.len() > MOST_SPARES || spare.iter().map(|map| map.len()).sum::<usize>() > SPARE_BYTES {
            spare.remove(0);
        }
    }
}

/// Room for a result, aligned to 16 bytes, that has not been written yet.
pub(crate) struct Room {
    start: NonNull<u8>,
    len: usize,
    owner: Arc<dyn arrow_buffer::alloc::Allocation>,
}

// SAFETY: a room is the only way to its memory, like a `Vec`.
unsafe impl Send for Room {}

impl Room {
    pub fn new(count: usize, width: usize) -> Result<Self> {
        let len = count.saturating_mul(width);
        let (start, owner): (_, Arc<dyn arrow_buffer::alloc::Allocation>) = if len < LARGE_BYTES {
            let mut words = Vec::<i128>::with_capacity(len.div_ceil(16));
            (words.as_mut_ptr().cast(), Arc::new(words))
        } else {
            let mut pages = Pages::new(len)?;
            (pages.0.as_mut().map_or(std::ptr::null_mut(), |map| map.as_mut_ptr()), Arc::new(pages))
        };
        Ok(Self { start: NonNull::new(start).ok_or_else(|| out_of_memory(len))?, len, owner })
    }

    pub fn bytes(&mut self) -> &mut [MaybeUninit<u8>] {
        // SAFETY: `owner` holds at least `len` bytes at `start`, and only this room refers to them.
        unsafe { std::slice::from_raw_parts_mut(self.start.as_ptr().cast(), self.len) }
    }

    pub fn words(&mut self) -> &mut [MaybeUninit<u64>] {
        // SAFETY: as for `bytes`, and the start is aligned.
        unsafe { std::slice::from_raw_parts_mut(self.start.as_ptr().cast(), self.len / 8) }
    }

    /// # Safety
    /// Every byte must have been written.
    pub unsafe fn finish(self) -> Buffer {
        // SAFETY: `owner` keeps the bytes alive, and the caller has written them.
        unsafe { Buffer::from_custom_allocation(self.start, self.len, self.owner) }
    }
}

/// One array from parts of known lengths, which are computed on all threads. Fixed-width parts
/// go straight to their place, so the result is in memory only once.
pub(crate) fn assemble(
    data_type: &DataType,
    lengths: &[usize],
    part: impl Fn(usize) -> Result<ArrayRef> + Sync,
) -> Result<ArrayRef> {
    let Some(width) = data_type.primitive_width().filter(|_| lengths.len() > 1) else {
        return types::concat(data_type, &threads::map(lengths.len(), part)?);
    };
    let cells = lengths.iter().sum();
    let mut room = Room::new(cells, width)?;
    let mut nulls: Vec<Option<NullBuffer>> = vec![None; lengths.len()];
    let mut rest = room.bytes();
    let places =
        lengths.iter().map(|len| rest.split_off_mut(..len * width).expect("the room holds every part"));
    threads::for_each(places.zip(&mut nulls).enumerate(), |(index, (place, nulls))| {
        let values = part(index)?;
        place.write_copy_of_slice(&types::value_bytes(&values).unwrap_or_default());
        *nulls = values.nulls().cloned();
        Ok(())
    })?;
    let mut validity = NullBufferBuilder::new(cells);
    for (nulls, &len) in nulls.iter().zip(lengths) {
        match nulls {
            Some(nulls) => validity.append_buffer(nulls),
            None => validity.append_n_non_nulls(len),
        }
    }
    // SAFETY: the places cover the room, and each was filled by a copy of exactly its length.
    types::from_bytes(data_type, unsafe { room.finish() }, validity.finish())
}
