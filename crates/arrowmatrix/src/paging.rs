//! Mapping a file, and telling the system which of its pages are about to be read.
#![allow(unsafe_code)]

use std::fs::File;

use arrow_buffer::Buffer;

use crate::Result;

/// Maps a whole file for reading. The buffer and its slices keep the mapping alive.
pub(crate) fn map(file: &File) -> Result<Buffer> {
    // SAFETY: a mapping is sound while no one changes the file in place. Our writers only ever
    // rename a new file over it, and `Matrix::open` asks the same of other programs.
    let map = unsafe { memmap2::Mmap::map(file)? };
    Ok(bytes::Bytes::from_owner(map).into())
}

pub(crate) fn will_need(_bytes: &[u8]) {}

#[derive(Debug, Default)]
pub(crate) struct Warmth;
