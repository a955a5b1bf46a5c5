//! The two filters of nearly every OMX file, deflate and shuffle, made fast.

use std::cell::RefCell;

use arrowmatrix::{Error, Result};
use libdeflater::{CompressionLvl, Compressor, Decompressor};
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

/// Shuffles and deflates a chunk of values of `width` bytes, at a level from 0 to 9.
pub fn compress(values: &[u8], width: usize, level: i32) -> Result<Vec<u8>> {
    let mut planes = vec![0; values.len()];
    match width {
        8 => split::<8>(values, &mut planes),
        4 => split::<4>(values, &mut planes),
        2 => split::<2>(values, &mut planes),
        _ => planes.copy_from_slice(values),
    }
    let level = CompressionLvl::new(level).map_err(|_| Error::invalid("gzip has levels 0 to 9"))?;
    let mut deflater = Compressor::new(level);
    let mut stored = vec![0; deflater.zlib_compress_bound(planes.len())];
    let len = deflater.zlib_compress(&planes, &mut stored).map_err(Error::invalid)?;
    stored.truncate(len);
    Ok(stored)
}

#[multiversion(targets("x86_64+avx2"))]
fn split<const WIDTH: usize>(values: &[u8], planes: &mut [u8]) {
    let (values, _) = values.as_chunks::<WIDTH>();
    for (byte, plane) in planes.chunks_exact_mut(values.len()).enumerate() {
        for (out, value) in plane.iter_mut().zip(values) {
            let mut wide = [0; 8];
            wide[..WIDTH].copy_from_slice(value);
            *out = (u64::from_le_bytes(wide) >> (8 * byte)) as u8;
        }
    }
}
