//! What a back end or a view has to answer: "give me these blocks of this table".

use std::ops::Range;
use std::sync::Arc;

use arrow_array::ArrayRef;

use crate::compact::Packed;
use crate::{Result, Table};

/// Where one table's values come from. File formats and views implement it, and every gather,
/// slice, summary and writer reads through it.
pub trait Source: Send + Sync {
    /// The runs of cells that are decoded together.
    fn blocks(&self) -> Result<Blocks>;

    /// The values of one or more whole, adjacent blocks, in the table's type. Many threads may
    /// call this at once.
    fn read(&self, cells: Range<usize>) -> Result<ArrayRef>;

    /// The values of scattered blocks, given in file order, as one array each. A source
    /// overrides it where blocks share work, such as a dictionary.
    fn read_each(&self, blocks: &[Range<usize>]) -> Result<Vec<ArrayRef>> {
        blocks.iter().map(|cells| self.read(cells.clone())).collect()
    }

    /// The values of a few cells, given in ascending order, if they can be had for much less than
    /// it takes to decode their blocks.
    fn pick(&self, _cells: &[usize]) -> Result<Option<ArrayRef>> {
        Ok(None)
    }

    /// The whole table for the cache, if it can be decoded into less than its plain values.
    fn read_packed(&self) -> Result<Option<Packed>> {
        Ok(None)
    }

    /// A hint that these blocks are about to be read, in this order.
    fn read_ahead(&self, _blocks: &[Range<usize>]) {}

    /// The whole table, if it can be used where it lies: in a mapping or in memory.
    fn resident(&self) -> Result<Option<Packed>> {
        Ok(None)
    }

    /// For a stack of periods, the table behind each position of the last dimension.
    fn layers(&self) -> Option<&[Option<Table>]> {
        None
    }

    /// Checks the checksums of values that [`read`](Self::read) would hand out unchecked.
    fn check(&self) -> Result<()> {
        Ok(())
    }

    /// How the table is stored, if it is stored at all.
    fn storage(&self) -> Result<Option<Storage>> {
        Ok(None)
    }
}

/// How a table lies in its file.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Storage {
    /// A few words, such as `plain` or `dictionary, zstd`.
    pub encoding: String,
    /// The bytes that it takes.
    pub bytes: u64,
    /// Where those bytes are, so that damage can be traced to a table.
    pub extents: Vec<Range<usize>>,
}

/// The division of a table's cells into blocks.
#[derive(Clone, Debug)]
pub struct Blocks {
    cells: usize,
    cuts: Cuts,
}

#[derive(Clone, Debug)]
enum Cuts {
    Every(usize),
    At(Arc<[usize]>),
}

impl Blocks {
    /// Blocks of `size` cells, and a last one of what is left.
    pub fn even(cells: usize, size: usize) -> Self {
        Self { cells, cuts: Cuts::Every(size.max(1)) }
    }

    /// Blocks that begin at these cells, which start at 0 and ascend. Empty blocks are dropped.
    pub fn starting_at(cells: usize, mut starts: Vec<usize>) -> Self {
        starts.dedup();
        starts.retain(|&start| start < cells);
        let size = starts.get(1).copied().unwrap_or(cells).max(1);
        if starts.iter().copied().eq((0..cells).step_by(size)) {
            Self::even(cells, size)
        } else {
            Self { cells, cuts: Cuts::At(starts.into()) }
        }
    }

    /// The number of blocks.
    pub fn count(&self) -> usize {
        match &self.cuts {
            Cuts::Every(size) => self.cells.div_ceil(*size),
            Cuts::At(starts) => starts.len(),
        }
    }

    /// The block that holds a cell.
    #[inline]
    pub fn holding(&self, cell: usize) -> usize {
        match &self.cuts {
            Cuts::Every(size) => cell / size,
            Cuts::At(starts) => starts.partition_point(|&start| start <= cell) - 1,
        }
    }

    /// The cells of a block.
    pub fn cells(&self, block: usize) -> Range<usize> {
        match &self.cuts {
            Cuts::Every(size) => block * size..self.cells.min((block + 1).saturating_mul(*size)),
            Cuts::At(starts) => starts[block]..starts.get(block + 1).copied().unwrap_or(self.cells),
        }
    }

    /// Cuts `cells`, at the edges of blocks, into pieces of at least `size` cells and a last one.
    pub fn pieces(&self, cells: Range<usize>, size: usize) -> Vec<Range<usize>> {
        let mut pieces = Vec::new();
        let mut start = cells.start;
        while start < cells.end {
            let last = start.saturating_add(size.max(1)).min(cells.end) - 1;
            let end = self.cells(self.holding(last)).end.min(cells.end);
            pieces.push(start..end);
            start = end;
        }
        pieces
    }
}
