//! From a pile of rows to tables. A pile on the disk is bucketed by band until a band's rows fit
//! in memory, and then each band is placed and stored.

use std::ops::Range;
use std::sync::Arc;

use arrow_array::ArrayRef;
use arrow_array::cast::AsArray;
use arrow_array::types::UInt64Type;
use arrowmatrix::{Blocks, Progress, Result, Source, Table, threads, types};

use super::input::Chunk;
use super::pile::{Pile, Room, map_owned};
use super::place::{Painted, Placed, Plan, Sorted};
use super::values;
use arrowmatrix::spill::Spill;

/// The most bands that a pile is split into at once. Each is an open file, and many small writes
/// would cost more than a second split.
const FAN_OUT: usize = 64;

/// The bytes of a chunk in a band's file.
const CHUNK_BYTES: usize = 2 << 20;

/// The size of block, as a power of two, at which a block of all tables fits in memory with ease.
pub(super) fn block_bits(tables: usize, room: &Room) -> u32 {
    (room.bytes / 4 / (8 * tables + 8)).max(1).ilog2().clamp(4, 17)
}

/// The tables of a pile whose chunks begin with their labels.
pub(super) fn place(pile: Pile, plan: Plan, room: &Room, progress: &Progress) -> Result<Vec<Table>> {
    let (plan, mut tables) = (Arc::new(plan), Vec::new());
    let (blocks, cells) = (0..plan.blocks().count(), plan.grid.axes.shape().cells());
    let columns = plan.names.iter().zip(&plan.fills).map(|(name, fill)| (name, fill.data_type().clone()));
    if pile.is_in_memory() {
        let mut placed = Placed { plan: plan.clone(), chunks: Vec::new() };
        pile.drain(usize::MAX, |load| sort(load, true, &plan).map(|chunks| placed.chunks = chunks))?;
        placed.check(blocks)?;
        let placed = Arc::new(placed);
        for (table, (name, data_type)) in columns.enumerate() {
            tables.push(Table::new(name, data_type, cells, Painted(placed.clone(), table)));
        }
    } else {
        progress.expect(pile.rows as u64);
        let mut stored =
            Stored { file: Spill::create(&room.folder)?, extents: Vec::new(), plan: plan.clone() };
        stored.add_band(pile, blocks, true, room, progress)?;
        let stored = Arc::new(stored);
        for (table, (name, data_type)) in columns.enumerate() {
            tables.push(Table::new(name, data_type, cells, StoredTable(stored.clone(), table)));
        }
    }
    Ok(tables)
}

/// Chunks begin with labels as they come from the input, and with cells once they are bucketed.
fn sort(chunks: Vec<Chunk>, labelled: bool, plan: &Plan) -> Result<Vec<Sorted>> {
    map_owned(chunks, |mut chunk| {
        let columns = chunk.split_off(chunk.len() - plan.fills.len());
        let cells = match labelled {
            true => plan.grid.cells(&chunk)?,
            false => chunk[0].as_primitive::<UInt64Type>().values().to_vec(),
        };
        drop(chunk);
        let widen = |(table, column): (usize, ArrayRef)| {
            let (fill, name) = (&plan.fills[table], &plan.names[table]);
            values::widen(&column, fill.data_type()).map_err(|e| e.within(format_args!("column {name:?}")))
        };
        Sorted::new(cells, columns.into_iter().enumerate().map(widen).collect::<Result<_>>()?, plan)
    })
}

/// Placed blocks in a temporary file.
struct Stored {
    plan: Arc<Plan>,
    file: Spill,
    /// Where each table's part of each block lies.
    extents: Vec<Range<u64>>,
}

impl Stored {
    fn add_band(
        &mut self,
        pile: Pile,
        blocks: Range<usize>,
        labelled: bool,
        room: &Room,
        progress: &Progress,
    ) -> Result<()> {
        if pile.bytes > room.load() && blocks.len() > 1 {
            let mut bands = self.split(pile, blocks, labelled, room, progress)?.into_iter();
            return bands.try_for_each(|(pile, blocks)| self.add_band(pile, blocks, false, room, progress));
        }
        let (all, tables, rows) = (self.plan.blocks(), self.plan.fills.len(), pile.rows);
        let mut placed = Placed { plan: self.plan.clone(), chunks: Vec::new() };
        pile.drain(room.load(), |load| {
            // Only a single block comes in several loads, and then it has many rows for a cell.
            if !placed.chunks.is_empty() {
                placed.collapse(blocks.start)?;
            }
            placed.chunks.extend(sort(load, labelled, &self.plan)?);
            progress.advance(0).and_then(|()| placed.check(blocks.clone()))
        })?;
        let extents = threads::map(blocks.len() * tables, |task| {
            progress.advance(0)?;
            self.file.append(vec![placed.paint(task % tables, &all.cells(blocks.start + task / tables))?])
        })?;
        self.extents.extend(extents);
        progress.advance(rows as u64)
    }

    fn split(
        &self,
        pile: Pile,
        blocks: Range<usize>,
        labelled: bool,
        room: &Room,
        progress: &Progress,
    ) -> Result<Vec<(Pile, Range<usize>)>> {
        // Bands are aimed at two thirds of a load, since their rows are seldom evenly spread.
        let count = (pile.bytes.div_ceil(room.load().max(1)) * 3 / 2).clamp(2, FAN_OUT).min(blocks.len());
        let edge = |band: usize| blocks.start + blocks.len() * band / count;
        let mut bands: Vec<_> =
            (0..count).map(|band| (Pile::default(), edge(band)..edge(band + 1))).collect();
        let chunk_bytes = CHUNK_BYTES.min(room.load() / 4);
        let chunk_rows = (chunk_bytes / pile.bytes.div_ceil(pile.rows.max(1))).max(64);
        let all = self.plan.blocks();
        pile.drain(room.load() / 2, |load| {
            let placed = Placed { plan: self.plan.clone(), chunks: sort(load, labelled, &self.plan)? };
            threads::for_each(bands.iter_mut(), |(pile, blocks)| {
                let cells = all.cells(blocks.start).start..all.cells(blocks.end - 1).end;
                placed.extract(&cells, chunk_rows).try_for_each(|chunk| pile.spill(vec![chunk?], room))
            })?;
            progress.advance(0)
        })?;
        Ok(bands)
    }
}

struct StoredTable(Arc<Stored>, usize);

impl Source for StoredTable {
    fn blocks(&self) -> Result<Blocks> {
        Ok(self.0.plan.blocks())
    }

    fn read(&self, cells: Range<usize>) -> Result<ArrayRef> {
        let Stored { plan, file, extents } = &*self.0;
        let blocks = plan.blocks().holding(cells.start)..=plan.blocks().holding(cells.end - 1);
        let part = |block: usize| Ok(file.read(&extents[block * plan.fills.len() + self.1])?.remove(0));
        types::concat(plan.fills[self.1].data_type(), &blocks.map(part).collect::<Result<Vec<_>>>()?)
    }
}
