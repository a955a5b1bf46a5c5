//! From indexes to flat offsets, a block at a time, with every value checked.
#![allow(unsafe_code)]

use std::mem::MaybeUninit;
use std::ops::Range;
use std::sync::Arc;

use arrow_array::ArrayRef;
use arrow_buffer::Buffer;
use arrow_schema::DataType;
use multiversion::multiversion;

use super::Index;
use super::index::{Number, match_numbers};
use super::kernel::{BLOCK, in_chunks};
use super::locate::{Labels, Locate, NO_ZONE, find_labels};
use crate::memory::Room;
use crate::{Axes, Error, ErrorKind, Result, types};

/// The offset of a row with no zone.
pub(super) const ABSENT: u64 = u64::MAX;

/// Indexes that have been matched to a matrix's dimensions, and whose values are yet to be read.
///
/// Bindings use it to gather straight into memory of their own. Rust programs are better served
/// by [`Matrix::get_rc`](crate::Matrix::get_rc) and [`Matrix::locate`](crate::Matrix::locate).
pub struct Request<'a> {
    pub(super) axes: &'a Arc<Axes>,
    indexes: &'a [Index<'a>],
    /// One for each dimension, or none if every index holds plain positions.
    labels: Vec<Labels<'a>>,
    rows: usize,
}

impl<'a> Request<'a> {
    /// Checks the number of indexes and their lengths, and finds their lookups.
    #[inline]
    pub fn new(axes: &'a Arc<Axes>, indexes: &'a [Index<'a>], locate: &Locate<'_>) -> Result<Self> {
        let rows = indexes.iter().map(Index::len).find(|&len| len != 1).unwrap_or(1);
        if indexes.len() != axes.shape().len()
            || indexes.iter().any(|index| index.len() != rows && index.len() != 1)
        {
            return Err(mismatch(axes, indexes));
        }
        let labels = find_labels(axes, indexes, locate)?;
        Ok(Self { axes, indexes, labels, rows })
    }

    /// The number of rows.
    pub fn rows(&self) -> usize {
        self.rows
    }

    /// The indexes, if they all hold plain positions.
    pub(super) fn positions(&self) -> Option<&'a [Index<'a>]> {
        self.labels.is_empty().then_some(self.indexes)
    }

    pub(super) fn may_be_absent(&self) -> bool {
        self.labels.iter().any(|labels| labels.missing.is_some())
    }

    /// The offsets of at most `BLOCK` rows from `start` on. Each is less than the number of
    /// cells or, if rows [may be absent](Self::may_be_absent), `ABSENT`.
    #[inline]
    pub(super) fn offsets<'o>(&self, start: usize, out: &'o mut [MaybeUninit<u64>]) -> Result<&'o mut [u64]> {
        let rows = start..start + out.len();
        assert!(rows.end <= self.rows && out.len() <= BLOCK);
        let sound =
            if self.labels.is_empty() { of_positions(self, start, out) } else { of_labels(self, start, out) };
        // SAFETY: there is at least one dimension, and the first one writes every offset.
        if sound { Ok(unsafe { out.assume_init_mut() }) } else { Err(self.first_error(rows)) }
    }

    /// The lookup that a dimension's index holds labels of.
    pub fn lookup(&self, dim: usize) -> Option<&str> {
        Some(&self.labels.get(dim)?.lookup?.0.name)
    }

    /// Each row's position along a dimension, as `Int16` where that is enough and else as
    /// `Int64`: the codes of a pandas index. They are not checked: a gather of the request does that.
    pub fn codes(&self, dim: usize) -> Result<ArrayRef> {
        if self.axes.shape()[dim] < i16::MAX as usize {
            types::from_bytes(&DataType::Int16, self.narrowed(dim, |at| (at as i16).to_ne_bytes())?, None)
        } else {
            types::from_bytes(&DataType::Int64, self.narrowed(dim, u64::to_ne_bytes)?, None)
        }
    }

    fn narrowed<const N: usize>(&self, dim: usize, narrow: impl Fn(u64) -> [u8; N] + Sync) -> Result<Buffer> {
        let (index, by_position) = (&self.indexes[dim], Labels::default());
        let mut room = Room::new(self.rows, N)?;
        in_chunks(room.bytes().as_chunks_mut::<N>().0, 1, 4 * super::PARALLEL_CELLS, |start, out| {
            if self.labels.is_empty() && index.len() == self.rows {
                narrow_positions(index, start, out, &narrow);
                return Ok(());
            }
            let mut positions = vec![0; BLOCK.min(out.len())];
            for (step, out) in out.chunks_mut(BLOCK).enumerate() {
                self.labels.get(dim).unwrap_or(&by_position).broadcast(
                    index,
                    start + step * BLOCK,
                    &mut positions[..out.len()],
                );
                narrow_positions(&Index::U64(&positions), 0, out, &narrow);
            }
            Ok(())
        })?;
        // SAFETY: every row has been written.
        Ok(unsafe { room.finish() })
    }

    #[cold]
    fn first_error(&self, rows: Range<usize>) -> Error {
        let by_position = Labels::default();
        for (row, (dim, index)) in
            rows.flat_map(|row| self.indexes.iter().enumerate().map(move |each| (row, each)))
        {
            let (labels, length) = (self.labels.get(dim).unwrap_or(&by_position), self.axes.shape()[dim]);
            let (at, mut position) = (row.min(index.len() - 1), [0]);
            labels.positions(index, at, &mut position);
            if position[0] < length as u64 || (position[0] == NO_ZONE && labels.missing.is_some()) {
                continue;
            }
            let ((number, shown), name) = (index.describe(at), &self.axes.dims()[dim]);
            let place = format!("in row {row} of the {name} index");
            return match (number, labels.lookup) {
                (Some(x), _) if x.is_nan() => {
                    Error::invalid(format_args!("NaN {place}; pass `missing` if it means no zone"))
                }
                (Some(x), _) if x.fract() != 0.0 => {
                    Error::invalid(format_args!("{shown} {place} is not a whole number"))
                }
                (_, Some((lookup, _))) => Error::new(
                    ErrorKind::NotFound,
                    format_args!("label {shown} {place} is not in lookup {:?}", lookup.name),
                ),
                (_, None) => Error::new(
                    ErrorKind::OutOfRange,
                    format_args!(
                        "position {shown} {place} is out of range for its length, {length}; positions count from 0, and --by (by=) takes labels"
                    ),
                ),
            };
        }
        Error::invalid("an index changed while it was being read")
    }
}

/// Fills `out` from an index of numbers that has that many from `start` on.
#[multiversion(targets("x86_64+avx512f+avx512vl+avx512bw", "x86_64+avx2"))]
fn narrow_positions<const N: usize, F: Fn(u64) -> [u8; N]>(
    index: &Index<'_>,
    start: usize,
    out: &mut [[MaybeUninit<u8>; N]],
    narrow: &F,
) {
    let rows = start..start + out.len();
    match_numbers!(index, values => for (out, x) in out.iter_mut().zip(&values[rows]) {
            *out = narrow(x.widen()).map(MaybeUninit::new);
        },
        _ => unreachable!("text and categoricals are labels"),
    );
}

#[cold]
fn mismatch(axes: &Axes, indexes: &[Index<'_>]) -> Error {
    let lengths: Vec<usize> = indexes.iter().map(Index::len).collect();
    if indexes.len() == axes.shape().len() {
        return Error::invalid(format_args!("the indexes have different lengths, {lengths:?}"));
    }
    Error::invalid(format_args!(
        "the dimensions {:?} need one index each, but {} were given",
        axes.dims(),
        indexes.len()
    ))
}

/// Adds `position × stride` to each offset, or sets it for the first dimension. Returns whether
/// every position is less than `length`.
///
/// # Safety
/// Unless `first`, `out` must have been written.
#[inline(always)]
unsafe fn add(
    positions: impl Iterator<Item = u64>,
    length: usize,
    stride: usize,
    first: bool,
    out: &mut [MaybeUninit<u64>],
) -> bool {
    let (last, stride) = ((length as u64).wrapping_sub(1), stride as u64);
    // The top bit of `x | (last - x)` is clear just when 0 <= x <= last: no compare is needed.
    let mut flags = 0;
    macro_rules! each {
        ($x:ident, $old:ident => $new:expr) => {
            for (offset, $x) in out.iter_mut().zip(positions) {
                flags |= $x | last.wrapping_sub($x);
                // SAFETY: the caller has written `out` unless this is the first dimension.
                let $old = if first { 0 } else { unsafe { offset.assume_init() } };
                offset.write($old.wrapping_add($new));
            }
        };
    }
    if stride == 1 {
        each!(x, old => x);
    } else if (last | stride) >> 32 == 0 {
        // Every vector unit can multiply 32-bit halves; few can multiply 64 bits.
        each!(x, old => (x & 0xffff_ffff) * (stride & 0xffff_ffff));
    } else {
        each!(x, old => x.wrapping_mul(stride));
    }
    flags >> 63 == 0
}

#[multiversion(targets("x86_64+avx512f+avx512vl+avx512dq+avx512vbmi2", "x86_64+avx2"))]
fn of_positions(request: &Request<'_>, start: usize, out: &mut [MaybeUninit<u64>]) -> bool {
    let shape = request.axes.shape();
    let mut sound = true;
    for (dim, index) in request.indexes.iter().enumerate() {
        let (length, stride, first) = (shape[dim], shape.strides()[dim], dim == 0);
        // SAFETY: the first dimension writes every offset: its values are as long as `out`.
        sound &= unsafe {
            match_numbers!(index, values => match values {
                    [one] => add(std::iter::repeat(one.widen()), length, stride, first, out),
                    _ => add(values[start..start + out.len()].iter().map(|x| x.widen()), length, stride, first, out),
                },
                _ => return false,
            )
        };
    }
    sound
}

#[multiversion(targets("x86_64+avx512f+avx512vl+avx512dq+avx512vbmi2", "x86_64+avx2"))]
fn of_labels(request: &Request<'_>, start: usize, out: &mut [MaybeUninit<u64>]) -> bool {
    let shape = request.axes.shape();
    let (mut room, mut absent, mut sound) = ([MaybeUninit::uninit(); BLOCK], Vec::new(), true);
    room[..out.len()].fill(MaybeUninit::new(0));
    // SAFETY: these were just written.
    let positions = unsafe { room[..out.len()].assume_init_mut() };
    for (dim, (index, labels)) in request.indexes.iter().zip(&request.labels).enumerate() {
        labels.broadcast(index, start, positions);
        if labels.missing.is_some() && positions.iter().fold(false, |any, &x| any | (x == NO_ZONE)) {
            for (row, position) in
                positions.iter_mut().enumerate().filter(|(_, position)| **position == NO_ZONE)
            {
                absent.push(row);
                *position = 0;
            }
        }
        // SAFETY: the first dimension writes every offset: `positions` is as long as `out`.
        sound &= unsafe { add(positions.iter().copied(), shape[dim], shape.strides()[dim], dim == 0, out) };
    }
    for row in absent {
        out[row].write(ABSENT);
    }
    sound
}
