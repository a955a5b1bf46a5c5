//! Memory for blocks of values, used again and again.
//!
//! A conversion makes and drops a thousand blocks a second. Fresh memory for each would have to be
//! mapped and cleared first.

use std::ops::RangeInclusive;
use std::sync::Mutex;

use arrow_buffer::Buffer;

/// The sizes that are kept, in words. The allocator does well with smaller ones.
const KEPT_WORDS: RangeInclusive<usize> = 1 << 15..=1 << 18;
const MOST_KEPT: usize = 8;

/// Never waited for, so a lock that was held across a fork only costs speed.
static SPARE: Mutex<Vec<Vec<u64>>> = Mutex::new(Vec::new());

/// Aligned bytes that may hold an earlier block's values, until they are all overwritten.
pub struct Room {
    words: Vec<u64>,
    len: usize,
}

impl Room {
    pub fn new(len: usize) -> Self {
        let wanted = len.div_ceil(8);
        let spare = SPARE.try_lock().ok().and_then(|mut spare| {
            let fitting =
                spare.iter().rposition(|words| (wanted..=wanted + wanted / 8).contains(&words.len()));
            fitting.map(|at| spare.remove(at))
        });
        Self { words: spare.unwrap_or_else(|| vec![0; wanted]), len }
    }

    pub fn bytes_mut(&mut self) -> &mut [u8] {
        &mut bytemuck::cast_slice_mut(&mut self.words)[..self.len]
    }

    pub fn into_buffer(self) -> Buffer {
        bytes::Bytes::from_owner(self).into()
    }
}

impl AsRef<[u8]> for Room {
    fn as_ref(&self) -> &[u8] {
        &bytemuck::cast_slice(&self.words)[..self.len]
    }
}

impl Drop for Room {
    fn drop(&mut self) {
        if KEPT_WORDS.contains(&self.words.len())
            && let Ok(mut spare) = SPARE.try_lock()
        {
            if spare.len() == MOST_KEPT {
                spare.remove(0);
            }
            spare.push(std::mem::take(&mut self.words));
        }
    }
}
