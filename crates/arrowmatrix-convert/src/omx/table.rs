//! An OMX table as a source of blocks. The thread that asks for a block inflates it.

use std::cell::RefCell;
use std::ops::Range;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use std::thread::{self, ThreadId};

use arrow_array::ArrayRef;
use arrowmatrix::{Blocks, Result, Shape, Source, Storage, threads};

use super::chunks::{Content, Grid};
use super::hdf5::Dataset;
use super::room::Room;

/// The cells in a block of a table that has no chunks.
const UNCHUNKED_CELLS: usize = 1 << 14;

/// A larger band, such as a table that is one chunk, is inflated once and handed out in blocks of
/// this size. Writers hold several blocks for each thread.
const MAX_BLOCK_BYTES: usize = 16 << 20;

type Band = Arc<OnceLock<Result<Vec<(Content, Vec<u8>)>>>>;

/// The large bands of one file that are being handed out: at most one for each thread.
#[derive(Default)]
pub struct LargeBands(Mutex<Vec<Lent>>);

struct Lent {
    /// The table's number, and the band's.
    key: (usize, usize),
    unread: usize,
    last_reader: ThreadId,
    band: Band,
}

impl LargeBands {
    /// A band of `size` cells, which is let go once that many have been read, or when its last
    /// reader moves on.
    fn borrow(&self, key: (usize, usize), size: usize, reading: usize) -> Band {
        let mut held = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let reader = thread::current().id();
        held.retain(|lent| lent.key == key || lent.last_reader != reader);
        let mut lent = match held.iter().position(|lent| lent.key == key) {
            Some(at) => held.remove(at),
            None => Lent { key, unread: size, last_reader: reader, band: Band::default() },
        };
        let band = Arc::clone(&lent.band);
        lent.last_reader = reader;
        lent.unread = lent.unread.saturating_sub(reading);
        if lent.unread > 0 {
            held.insert(0, lent);
            held.truncate(threads::count());
        }
        band
    }
}

pub struct OmxTable {
    dataset: Dataset,
    shape: Shape,
    grid: Option<Grid>,
    number: usize,
    large: Arc<LargeBands>,
}

impl OmxTable {
    /// `number` tells the table from the others that share `large`.
    pub fn new(dataset: Dataset, shape: &Shape, number: usize, large: &Arc<LargeBands>) -> Result<Self> {
        let grid = dataset.chunk.as_ref().map(|chunk| Grid::new(&dataset, shape, chunk)).transpose()?;
        Ok(Self { dataset, shape: shape.clone(), grid, number, large: Arc::clone(large) })
    }

    fn max_block_cells(&self) -> usize {
        MAX_BLOCK_BYTES / self.dataset.element.width()
    }

    /// Fills `out` in the file's byte order. Returns false if only the library can.
    fn read_chunks(&self, grid: &Grid, cells: &Range<usize>, out: &mut [u8]) -> Result<bool> {
        thread_local!(static SCRATCH: RefCell<Vec<u8>> = const { RefCell::new(Vec::new()) });
        let size = grid.band_cells();
        let mut sure = true;
        let mut place = |chunk, content, bytes: &[u8]| {
            sure &= !matches!(content, Content::Unsure);
            grid.place(chunk, content, bytes, cells, out);
        };
        for band in cells.start / size..cells.end.div_ceil(size) {
            let span = band * size..self.shape.cells().min((band + 1) * size);
            if size <= self.max_block_cells() {
                SCRATCH.with_borrow_mut(|bytes| {
                    let placed = grid.band(band).try_for_each(|chunk| {
                        grid.inflate(&self.dataset, chunk, bytes).map(|content| place(chunk, content, bytes))
                    });
                    if bytes.capacity() > MAX_BLOCK_BYTES {
                        *bytes = Vec::new();
                    }
                    placed
                })?;
                continue;
            }
            let reading = span.end.min(cells.end) - span.start.max(cells.start);
            let shared = self.large.borrow((self.number, band), span.len(), reading);
            let inflate = |chunk| {
                let mut bytes = Vec::new();
                Ok((grid.inflate(&self.dataset, chunk, &mut bytes)?, bytes))
            };
            let chunks = shared.get_or_init(|| grid.band(band).map(inflate).collect());
            for (chunk, (content, bytes)) in grid.band(band).zip(chunks.as_ref().map_err(Clone::clone)?) {
                place(chunk, *content, bytes);
            }
        }
        Ok(sure)
    }

    /// Has the library read a range of cells, as the fewest boxes that make it up.
    fn read_boxes(&self, mut cells: Range<usize>, mut out: &mut [u8]) -> Result<()> {
        let (shape, strides) = (&self.shape, self.shape.strides());
        while !cells.is_empty() {
            let fits = |&stride: &usize| cells.start.is_multiple_of(stride) && stride <= cells.len();
            let along = strides.iter().position(fits).unwrap_or(shape.len() - 1);
            let starts: Vec<u64> =
                (0..shape.len()).map(|dim| shape.position(cells.start, dim) as u64).collect();
            let steps = (cells.len() / strides[along]).min(shape[along] - starts[along] as usize);
            let mut counts: Vec<u64> = shape.iter().map(|&n| n as u64).collect();
            counts[..along].fill(1);
            counts[along] = steps as u64;
            let (part, rest) = out.split_at_mut(steps * strides[along] * self.dataset.element.width());
            self.dataset.read_box(&starts, &counts, part)?;
            (cells.start, out) = (cells.start + steps * strides[along], rest);
        }
        Ok(())
    }
}

impl Source for OmxTable {
    fn blocks(&self) -> Result<Blocks> {
        let size = self.grid.as_ref().map_or(UNCHUNKED_CELLS, Grid::band_cells);
        Ok(Blocks::even(self.shape.cells(), size.min(self.max_block_cells())))
    }

    fn read(&self, cells: Range<usize>) -> Result<ArrayRef> {
        let element = &self.dataset.element;
        let mut room = Room::new(cells.len() * element.width());
        let out = room.bytes_mut();
        match self.grid.as_ref().filter(|_| self.dataset.filters.are_plain() && !cells.is_empty()) {
            Some(grid) if self.read_chunks(grid, &cells, out)? => element.to_native(out),
            _ => self.read_boxes(cells, out)?,
        }
        element.array(room.into_buffer())
    }

    fn storage(&self) -> Result<Option<Storage>> {
        let names = self.dataset.filters.names();
        let encoding = if names.is_empty() { "plain".into() } else { names.join(", ") };
        let stored = |grid: &Grid, chunk| {
            Ok(self.dataset.stored_chunk(&grid.coordinates(chunk))?.map_or(0, |(bytes, _)| bytes.len()))
        };
        let bytes = match &self.grid {
            Some(grid) => (0..grid.count()).map(|chunk| stored(grid, chunk)).sum::<Result<usize>>()?,
            None => self.shape.cells() * self.dataset.element.width(),
        };
        Ok(Some(Storage { encoding, bytes: bytes as u64, extents: Vec::new() }))
    }
}
