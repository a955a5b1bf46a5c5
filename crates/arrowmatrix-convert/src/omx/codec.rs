//! The two filters of nearly every OMX file, deflate and shuffle, made fast.

use std::cell::RefCell;

use arrowmatrix::{Error, Result};
use libdeflater::Decompressor;
use multiversion::multiversion;

/// libdeflate is the faster on dense values, and zlib-rs on the long runs of sparse ones.
const SPARSE_RATIO: usize = 16;

/// Inflates a zlib stream that has to fill `out` exactly and match its checksum.
pub fn inflate(stored: &[u8], out: &mut [u8]) -> Result<()> {
    thread_local!(static DENSE: RefCell<Decompressor> = RefCell::new(Decompressor::new()));
    let inflated = if out.len() / SPARSE_RATIO < stored.len() {
        DENSE.with_borrow_mut(|inflater| inflater.zlib_decompress(stored, out).ok())
    } else {
        let (bytes, code) = zlib_rs::decompress_slice(out, stored, zlib_rs::InflateConfig::default());
        (code == zlib_rs::ReturnCode::Ok).then_some(bytes.len())
    };
    if inflated == Some(out.len()) {
        Ok(())
    } else {
        Err(Error::damaged("a chunk does not inflate, or fails its checksum"))
    }
}

/// Fills `out` with values of `width` bytes from byte planes, starting at the value `first`.
pub fn unshuffle(planes: &[u8], width: usize, first: usize, out: &mut [u8]) {
    match width {
        8 => interleave::<8>(planes, first, out),
        4 => interleave::<4>(planes, first, out),
        2 => interleave::<2>(planes, first, out),
        _ => out.copy_from_slice(&planes[first..][..out.len()]),
    }
}

#[multiversion(targets("x86_64+avx2"))]
fn interleave<const WIDTH: usize>(planes: &[u8], first: usize, out: &mut [u8]) {
    let (out, _) = out.as_chunks_mut::<WIDTH>();
    let (count, stride) = (out.len(), planes.len() / WIDTH);
    let planes: [&[u8]; WIDTH] = std::array::from_fn(|byte| &planes[byte * stride + first..][..count]);
    for at in 0..count {
        let value = (0..WIDTH).fold(0, |value, byte| value | u64::from(planes[byte][at]) << (8 * byte));
        out[at].copy_from_slice(&value.to_le_bytes()[..WIDTH]);
    }
}
