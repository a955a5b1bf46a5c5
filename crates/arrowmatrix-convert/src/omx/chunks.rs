//! The grid of a table's chunks: inflating one, and placing its values among row-major cells.

use std::ops::Range;
use std::sync::OnceLock;

use arrowmatrix::{Error, Result, Shape};

use super::codec;
use super::hdf5::Dataset;

/// HDF5's own limit, before version 2.
const MAX_CHUNK_BYTES: usize = u32::MAX as usize;

/// Only a chunk that shrank this many times is worth checking for being all zeros.
const ZEROS_RATIO: usize = 128;

/// What an inflated chunk's bytes are.
#[derive(Clone, Copy)]
pub enum Content {
    /// The chunk was never written, and there are no bytes.
    Fill,
    /// All zero, so there is no need for the bytes.
    Zeros,
    Values,
    /// Still shuffled: only the values that are wanted get put together, right where they belong.
    Planes,
    /// A chunk at the edge that may have been stored unfiltered. Only the library can tell.
    Unsure,
}

pub struct Grid {
    shape: Shape,
    chunk: Vec<usize>,
    /// The number of chunks along each dimension.
    across: Shape,
    width: usize,
    chunk_bytes: usize,
    fill: Vec<u8>,
    /// Equal chunks are stored as equal bytes, so empty ones are only inflated once.
    zeros: OnceLock<(Vec<u8>, u32)>,
}

impl Grid {
    pub fn new(dataset: &Dataset, shape: &Shape, chunk: &[usize]) -> Result<Self> {
        let width = dataset.element.width();
        let bytes = chunk.iter().try_fold(width, |bytes, &n| bytes.checked_mul(n));
        let chunk_bytes = bytes
            .filter(|&bytes| bytes <= MAX_CHUNK_BYTES)
            .ok_or_else(|| Error::invalid(format_args!("its chunks of {chunk:?} values are over 4 GiB")))?;
        let across =
            Shape::new(shape.iter().zip(chunk).map(|(n, step)| n.div_ceil(*step)).collect::<Vec<_>>())?;
        let (shape, chunk, fill) = (shape.clone(), chunk.to_vec(), dataset.fill()?);
        Ok(Self { shape, chunk, across, width, chunk_bytes, fill, zeros: OnceLock::new() })
    }

    /// The cells of a band: the chunks that share their rows.
    pub fn band_cells(&self) -> usize {
        self.chunk[0].min(self.shape[0]) * self.shape.strides()[0]
    }

    /// The numbers of a band's chunks.
    pub fn band(&self, band: usize) -> Range<usize> {
        let chunks = self.across.strides()[0];
        band * chunks..(band + 1) * chunks
    }

    pub fn count(&self) -> usize {
        self.across.cells()
    }

    pub fn coordinates(&self, chunk: usize) -> Vec<u64> {
        (0..self.shape.len()).map(|dim| self.across.position(chunk, dim) as u64).collect()
    }

    /// The positions that a chunk covers along a dimension.
    fn span(&self, chunk: usize, dim: usize) -> Range<usize> {
        let start = self.across.position(chunk, dim) * self.chunk[dim];
        start..self.shape[dim].min(start + self.chunk[dim])
    }

    /// Reads a chunk into `bytes`, which may be left over from another.
    pub fn inflate(&self, dataset: &Dataset, chunk: usize, bytes: &mut Vec<u8>) -> Result<Content> {
        let Some(stored) = dataset.stored_chunk(&self.coordinates(chunk))? else { return Ok(Content::Fill) };
        if self.zeros.get() == Some(&stored) {
            return Ok(Content::Zeros);
        }
        let (filters, mask) = (&dataset.filters, stored.1);
        let is_partial = || (0..self.shape.len()).any(|dim| self.span(chunk, dim).len() < self.chunk[dim]);
        if stored.0.len() == self.chunk_bytes {
            if filters.are_none(mask) {
                *bytes = stored.0;
                return Ok(Content::Values);
            } else if is_partial() {
                return Ok(Content::Unsure);
            }
        }
        let shuffled = filters.start_with_shuffle(mask, self.width);
        let skipped = mask | u32::from(shuffled);
        let deflated = filters.are_deflate(skipped);
        // Deflate shrinks at most 1,032 times. A damaged size must not claim the memory first.
        if deflated && self.chunk_bytes / 1032 > stored.0.len() {
            return Err(Error::damaged("a chunk is too short for its shape"));
        }
        bytes
            .try_reserve_exact(self.chunk_bytes.saturating_sub(bytes.len()))
            .map_err(std::io::Error::from)?;
        bytes.resize(self.chunk_bytes, 0);
        if deflated { codec::inflate(&stored.0, bytes) } else { filters.undo(skipped, &stored.0, bytes) }?;
        let worth_checking = self.zeros.get().is_none() && stored.0.len() < self.chunk_bytes / ZEROS_RATIO;
        if worth_checking && codec::is_zero(bytes) {
            self.zeros.get_or_init(|| stored);
        }
        Ok(if shuffled { Content::Planes } else { Content::Values })
    }

    /// Copies the values of a chunk that are among `cells` into `out`, which holds those cells.
    pub fn place(&self, chunk: usize, content: Content, bytes: &[u8], cells: &Range<usize>, out: &mut [u8]) {
        let width = self.width;
        self.for_each_run(chunk, cells, |from, to| {
            let out = &mut out[(to.start - cells.start) * width..(to.end - cells.start) * width];
            match content {
                Content::Values => out.copy_from_slice(&bytes[from * width..][..out.len()]),
                Content::Planes => codec::unshuffle(bytes, width, from, out),
                Content::Fill if self.fill.iter().any(|&byte| byte != 0) => {
                    out.chunks_exact_mut(width).for_each(|value| value.copy_from_slice(&self.fill));
                }
                Content::Fill | Content::Zeros | Content::Unsure => out.fill(0),
            }
        });
    }

    /// Visits the runs of values that are adjacent both in the chunk and among `cells`, each as
    /// its start in the chunk and its cells.
    fn for_each_run(&self, chunk: usize, cells: &Range<usize>, mut visit: impl FnMut(usize, Range<usize>)) {
        let strides = self.shape.strides();
        // Inside the last dimension that is cut, a chunk is laid out as the table is.
        let cut = (1..self.shape.len()).rfind(|&dim| self.chunk[dim] != self.shape[dim]).unwrap_or(0);
        let spans: Vec<Range<usize>> = (0..=cut).map(|dim| self.span(chunk, dim)).collect();
        let (length, runs) = (spans[cut].len() * strides[cut], spans[..cut].iter().map(Range::len).product());
        for mut run in 0..runs {
            let (mut from, mut to) = (0, spans[cut].start * strides[cut]);
            let mut step = self.chunk[cut] * strides[cut];
            for (dim, span) in spans[..cut].iter().enumerate().rev() {
                from += run % span.len() * step;
                to += (span.start + run % span.len()) * strides[dim];
                (run, step) = (run / span.len(), step * self.chunk[dim]);
            }
            let wanted = to.max(cells.start)..(to + length).min(cells.end);
            if !wanted.is_empty() {
                visit(from + wanted.start - to, wanted);
            }
        }
    }
}
