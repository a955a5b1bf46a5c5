//! The two filters of nearly every OMX file, deflate and shuffle, made fast.

use std::cell::RefCell;

use arrowmatrix::{Error, Result};
use libdeflater::{CompressionLvl, Compressor, Decompressor};
use multiversion::multiversion;

pub fn is_zero(bytes: &[u8]) -> bool {
    bytes.chunks(256).all(|run| run.iter().fold(0, |any, byte| any | byte) == 0)
}

/// Inflates a zlib stream that has to fill `out` exactly and match its checksum.
pub fn inflate(stored: &[u8], out: &mut [u8]) -> Result<()> {
    thread_local!(static INFLATER: RefCell<Decompressor> = RefCell::new(Decompressor::new()));
    let inflated = INFLATER.with_borrow_mut(|inflater| inflater.zlib_decompress(stored, out).ok());
    if inflated == Some(out.len()) {
        Ok(())
    } else {
        Err(Error::damaged("a chunk does not inflate, or fails its checksum"))
    }
}

/// Fills `out` with values of `width` bytes from byte planes, starting at the value `first`.
#[multiversion(targets("x86_64+avx2"))]
pub fn unshuffle(planes: &[u8], width: usize, first: usize, out: &mut [u8]) {
    /// The compiler vectorises the weaving of two or four lanes well, but not of eight.
    const STAGE: usize = 256;
    let plane =
        |byte: usize, skip: usize| planes[byte * (planes.len() / width) + first + skip..].as_chunks::<1>().0;
    match width {
        8 => {
            let [low, high] = &mut [[[0; 4]; STAGE]; 2];
            for (out, skip) in out.chunks_mut(8 * STAGE).zip((0..).step_by(STAGE)) {
                let count = out.len() / 8;
                weave([0, 1, 2, 3].map(|byte| plane(byte, skip)), low[..count].as_flattened_mut());
                weave([4, 5, 6, 7].map(|byte| plane(byte, skip)), high[..count].as_flattened_mut());
                weave([&low[..], &high[..]], out);
            }
        }
        4 => weave([0, 1, 2, 3].map(|byte| plane(byte, 0)), out),
        2 => weave([0, 1].map(|byte| plane(byte, 0)), out),
        _ => weave([plane(0, 0)], out),
    }
}

/// Fills `out` with an item from each lane in turn.
#[inline(always)]
fn weave<const LANES: usize, const ITEM: usize>(lanes: [&[[u8; ITEM]]; LANES], out: &mut [u8]) {
    let (out, _) = out.as_chunks_mut::<ITEM>().0.as_chunks_mut::<LANES>();
    let lanes: [_; LANES] = std::array::from_fn(|lane| &lanes[lane][..out.len()]);
    for at in 0..out.len() {
        out[at] = std::array::from_fn(|lane| lanes[lane][at]);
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
