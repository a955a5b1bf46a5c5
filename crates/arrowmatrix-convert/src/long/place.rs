//! Putting rows that are in memory into their cells.
//!
//! Each chunk is sorted by block while it is in the CPU's cache. A block of one table is painted
//! only when it is read, from a short run of each chunk, so the whole matrix is never in memory.

use std::ops::Range;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{Float64Type, Int64Type};
use arrow_array::{
    Array, ArrayRef, ArrowNativeTypeOp, ArrowPrimitiveType, PrimitiveArray, UInt32Array, UInt64Array,
};
use arrow_buffer::NullBuffer;
use arrow_schema::DataType;
use arrow_select::{interleave::interleave, take::take};
use arrowmatrix::{Blocks, Error, Result, Source, threads};

use super::input::Chunk;
use super::labels::Grid;

/// What the tables that are placed together have in common.
pub(super) struct Plan {
    pub grid: Grid,
    pub names: Vec<String>,
    /// For each table, the value of absent cells, in the table's type.
    pub fills: Vec<ArrayRef>,
    pub summed: bool,
    /// A block has 2 to this power of cells.
    pub block_bits: u32,
}

impl Plan {
    pub fn blocks(&self) -> Blocks {
        Blocks::even(self.grid.axes.shape().cells(), 1 << self.block_bits)
    }
}

/// A chunk with its rows in the order of their blocks, and within a block in the input's order.
pub(super) struct Sorted {
    cells: Vec<u64>,
    values: Vec<ArrayRef>,
}

impl Sorted {
    pub fn new(cells: Vec<u64>, values: Vec<ArrayRef>, plan: &Plan) -> Result<Self> {
        let (block, blocks) = (|cell: &u64| (cell >> plan.block_bits) as usize, plan.blocks().count());
        if cells.is_sorted_by_key(block) {
            return Ok(Self { cells, values });
        }
        let mut order: Vec<u32> = (0..cells.len() as u32).collect();
        if blocks > 4 * cells.len() {
            order.sort_by_key(|&row| block(&cells[row as usize]));
        } else {
            let mut starts = vec![0; blocks + 1];
            cells.iter().for_each(|cell| starts[block(cell) + 1] += 1);
            (1..blocks).for_each(|at| starts[at] += starts[at - 1]);
            for (row, cell) in (0..).zip(&cells) {
                order[starts[block(cell)]] = row;
                starts[block(cell)] += 1;
            }
        }
        let cells = order.iter().map(|&row| cells[row as usize]).collect();
        let order = UInt32Array::from(order);
        let values = values.into_iter().map(|column| take(&column, &order, None));
        Ok(Self { cells, values: values.collect::<Result<_, _>>()? })
    }

    /// The rows of whole blocks, each as its cell's distance from their start and its row number.
    fn within(&self, cells: &Range<usize>) -> impl Iterator<Item = (usize, usize)> + use<'_> {
        let before = |edge: usize| self.cells.partition_point(|&cell| cell < edge as u64);
        let (start, rows) = (cells.start, before(cells.start)..before(cells.end));
        self.cells[rows.clone()].iter().map(move |&cell| cell as usize - start).zip(rows)
    }
}

/// All the rows of some blocks.
pub(super) struct Placed {
    pub plan: Arc<Plan>,
    pub chunks: Vec<Sorted>,
}

impl Placed {
    /// Refuses two rows for one cell of these blocks, unless they are to be summed.
    pub fn check(&self, blocks: Range<usize>) -> Result<()> {
        let all = self.plan.blocks();
        threads::for_each(if self.plan.summed { 0..0 } else { blocks }, |block| {
            let cells = all.cells(block);
            let mut taken = vec![false; cells.len()];
            for chunk in &self.chunks {
                let mut rows = chunk.within(&cells);
                if let Some((at, _)) = rows.find(|&(at, _)| std::mem::replace(&mut taken[at], true)) {
                    return Err(Error::invalid(format_args!(
                        "there are duplicate rows for {}; add them up with --sum-duplicates \
                         (sum_duplicates=True), or name further index columns with --index (index=)",
                        self.plan.grid.describe(cells.start + at)
                    )));
                }
            }
            Ok(())
        })
    }

    /// Whole blocks of one table.
    pub fn paint(&self, table: usize, cells: &Range<usize>) -> Result<ArrayRef> {
        let fill = &self.plan.fills[table];
        let columns = || self.chunks.iter().map(|chunk| &chunk.values[table]).chain([fill]);
        let has_nulls = columns().any(|column| column.nulls().is_some());
        match fill.data_type() {
            DataType::Int64 if self.plan.summed => self.sum::<Int64Type>(table, cells),
            _ if self.plan.summed => self.sum::<Float64Type>(table, cells),
            DataType::Int64 if !has_nulls => Ok(self.copy::<Int64Type>(table, cells)),
            DataType::Float64 if !has_nulls => Ok(self.copy::<Float64Type>(table, cells)),
            _ => {
                let mut picks = vec![(self.chunks.len(), 0); cells.len()];
                for (number, chunk) in self.chunks.iter().enumerate() {
                    chunk.within(cells).for_each(|(at, row)| picks[at] = (number, row));
                }
                Ok(interleave(&columns().map(AsRef::as_ref).collect::<Vec<_>>(), &picks)?)
            }
        }
    }

    fn copy<T: ArrowPrimitiveType>(&self, table: usize, cells: &Range<usize>) -> ArrayRef {
        let mut painted = vec![self.plan.fills[table].as_primitive::<T>().value(0); cells.len()];
        for chunk in &self.chunks {
            let values: &[T::Native] = chunk.values[table].as_primitive::<T>().values();
            chunk.within(cells).for_each(|(at, row)| painted[at] = values[row]);
        }
        Arc::new(PrimitiveArray::<T>::new(painted.into(), None))
    }

    /// Adds in the input's order, leaving out missing values. A cell with only those is missing.
    fn sum<T: ArrowPrimitiveType>(&self, table: usize, cells: &Range<usize>) -> Result<ArrayRef> {
        #[derive(Clone, Copy, PartialEq)]
        enum State {
            Absent,
            Missing,
            Summed,
        }
        let fill = self.plan.fills[table].as_primitive::<T>();
        let (mut sums, mut states) = (vec![fill.value(0); cells.len()], vec![State::Absent; cells.len()]);
        for chunk in &self.chunks {
            let values = chunk.values[table].as_primitive::<T>();
            for (at, row) in chunk.within(cells) {
                let value = values.value(row);
                let missing = values.is_null(row) || value.partial_cmp(&value).is_none();
                if states[at] != State::Summed {
                    (sums[at], states[at]) = (value, if missing { State::Missing } else { State::Summed });
                } else if !missing {
                    sums[at] = sums[at].add_checked(value).map_err(|_| {
                        let cell = self.plan.grid.describe(cells.start + at);
                        Error::invalid(format_args!("the sum for {cell} overflows 64 bits"))
                    })?;
                }
            }
        }
        let valid = |(state, sum): (&State, &T::Native)| match state {
            State::Absent => fill.is_valid(0),
            State::Missing => sum.partial_cmp(sum).is_none(),
            State::Summed => true,
        };
        let nulls: NullBuffer = states.iter().zip(&sums).map(valid).collect();
        Ok(Arc::new(PrimitiveArray::<T>::new(
            sums.into(),
            Some(nulls).filter(|nulls| nulls.null_count() > 0),
        )))
    }

    /// The rows of whole blocks, copied into chunks whose first column is the cell.
    pub fn extract(&self, cells: &Range<usize>, chunk_rows: usize) -> impl Iterator<Item = Result<Chunk>> {
        let mut rows = self.chunks.iter().enumerate().flat_map(move |(number, chunk)| {
            chunk.within(cells).map(move |(at, row)| ((cells.start + at) as u64, (number, row)))
        });
        std::iter::from_fn(move || {
            let (cells, picks): (Vec<u64>, Vec<_>) = rows.by_ref().take(chunk_rows).unzip();
            let column = |table: usize| {
                let parts: Vec<&dyn Array> = self.chunks.iter().map(|chunk| &*chunk.values[table]).collect();
                Ok(interleave(&parts, &picks)?)
            };
            let first: ArrayRef = Arc::new(UInt64Array::from(cells));
            let chunk = [Ok(first)].into_iter().chain((0..self.plan.fills.len()).map(column));
            (!picks.is_empty()).then(|| chunk.collect())
        })
    }

    /// Leaves one row for each cell of a block that has any, to make room for more.
    pub fn collapse(&mut self, block: usize) -> Result<()> {
        let cells = self.plan.blocks().cells(block);
        let mut taken = vec![false; cells.len()];
        self.chunks.iter().flat_map(|chunk| chunk.within(&cells)).for_each(|(at, _)| taken[at] = true);
        let kept: UInt64Array = (0..cells.len() as u64).filter(|&at| taken[at as usize]).collect();
        let values =
            threads::map(self.plan.fills.len(), |table| Ok(take(&self.paint(table, &cells)?, &kept, None)?))?;
        let kept = kept.values().iter().map(|at| cells.start as u64 + at).collect();
        self.chunks = vec![Sorted::new(kept, values, &self.plan)?];
        Ok(())
    }
}

/// One table of rows in memory.
pub(super) struct Painted(pub Arc<Placed>, pub usize);

impl Source for Painted {
    fn blocks(&self) -> Result<Blocks> {
        Ok(self.0.plan.blocks())
    }

    fn read(&self, cells: Range<usize>) -> Result<ArrayRef> {
        self.0.paint(self.1, &cells)
    }
}
