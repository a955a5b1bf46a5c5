//! Gathering from a table that has to be decoded.
//!
//! A table's first few cells are picked from their blocks, where the source can do that. Otherwise
//! the rows are partitioned by block, so that each block is read and decoded once, in file order.
//! A table that is visited often is decoded whole, and is then as fast as a mapped one.

use std::mem::MaybeUninit;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use arrow_array::ArrayRef;

use super::picks::Picks;
use super::{Request, kernel};
use crate::table::PIECE_CELLS;
use crate::{Blocks, Packed, Result, Table, cache, threads, types};

/// Decoding a block costs about as much as picking cells from this many.
const DECODE_COST: usize = 2;

/// With more rows than this in each block, picking them is no faster than decoding it.
const MOST_PICKS: usize = 32;

pub(super) fn gather(table: &Table, picks: &Picks) -> Result<ArrayRef> {
    let slot = table.slot();
    if let Some(whole) = slot.whole() {
        return kernel::gather(&whole, picks);
    }
    let blocks = table.blocks()?;
    let visits = touched(&blocks, sample(picks.len(), &blocks).map(|row| &picks.offsets()[row])).len();
    // Cells are picked, or blocks decoded, until that has cost half as much as the whole table.
    let patient = |cost| 2 * (slot.visits.fetch_add(cost, Relaxed) + cost) <= DECODE_COST * blocks.count();
    let fits = fits_cache(table);
    if patient(visits)
        && (2 * visits <= blocks.count() || !fits)
        && picks.len() <= MOST_PICKS * visits
        && let Some(values) = by_cell(table, picks)?
    {
        return Ok(values);
    }
    if !patient((DECODE_COST - 1) * visits)
        && fits
        && let Some(whole) = cache_whole(table)
    {
        return kernel::gather(&whole, picks);
    }
    by_block(table, &blocks, picks)
}

/// The whole table, if a large request is plainly going to have it decoded. Finding that out from
/// a sample spares the request its list of offsets. No row may be absent.
#[cold]
pub(super) fn whole_for(table: &Table, request: &Request<'_>) -> Option<Arc<Packed>> {
    if table.source().layers().is_some()
        || table.cells() != request.axes.shape().cells()
        || !fits_cache(table)
    {
        return None;
    }
    let blocks = table.blocks().ok()?;
    let offset = |row| Some(request.offsets(row, &mut [MaybeUninit::uninit()]).ok()?[0]);
    let offsets: Vec<u64> = sample(request.rows(), &blocks).map(offset).collect::<Option<_>>()?;
    (2 * touched(&blocks, offsets.iter()).len() > blocks.count()).then(|| cache_whole(table))?
}

/// Enough of a request's rows to show whether it touches most blocks.
fn sample(rows: usize, blocks: &Blocks) -> impl ExactSizeIterator<Item = usize> {
    (0..rows).step_by(rows.div_ceil(4 * blocks.count().max(1)))
}

fn fits_cache(table: &Table) -> bool {
    table.data_type().primitive_width().unwrap_or(16).saturating_mul(table.cells()) <= cache::size()
}

/// Damage gives `None`: in a block that no row wants, it must not fail the gather.
fn cache_whole(table: &Table) -> Option<Arc<Packed>> {
    let plain = || table.values().map(Packed::plain);
    let values = table.source().read_packed().and_then(|packed| packed.map_or_else(plain, Ok));
    table.slot().visits.store(0, Relaxed);
    values.ok().map(|values| table.slot().keep_whole(values))
}

/// Asks the source for just these cells, in file order. Nothing is cached.
fn by_cell(table: &Table, picks: &Picks) -> Result<Option<ArrayRef>> {
    /// Fewer cells are not worth another thread.
    const LEAST_RUN: usize = 16;

    let mut sorted: Vec<(u64, usize)> = picks.offsets().iter().copied().zip(0..).collect();
    sorted.sort_unstable();
    let runs: Vec<_> = sorted.chunks(sorted.len().div_ceil(threads::count()).max(LEAST_RUN)).collect();
    let values = threads::map(runs.len(), |run| {
        table.source().pick(&runs[run].iter().map(|&(cell, _)| cell as usize).collect::<Vec<_>>())
    })?;
    let Some(values) = values.into_iter().collect::<Option<Vec<_>>>() else { return Ok(None) };
    let mut back = vec![0; sorted.len()];
    sorted.iter().zip(0..).for_each(|(&(_, row), place)| back[row] = place);
    let values = Packed::plain(types::concat(table.data_type(), &values)?);
    kernel::gather(&values, &Picks::new(back.into(), values.len())).map(Some)
}

/// The blocks that hold these offsets, in file order.
fn touched<'a>(blocks: &Blocks, offsets: impl ExactSizeIterator<Item = &'a u64>) -> Vec<usize> {
    let holding = offsets.map(|&offset| blocks.holding(offset as usize));
    if holding.len() < blocks.count() {
        let mut touched: Vec<usize> = holding.collect();
        touched.sort_unstable();
        touched.dedup();
        return touched;
    }
    let mut seen = vec![false; blocks.count()];
    holding.for_each(|block| seen[block] = true);
    (0..seen.len()).filter(|&block| seen[block]).collect()
}

fn by_block(table: &Table, blocks: &Blocks, picks: &Picks) -> Result<ArrayRef> {
    let (slot, touched) = (table.slot(), touched(blocks, picks.offsets().iter()));
    let ranges: Vec<_> = touched.iter().map(|&block| blocks.cells(block)).collect();
    let place = |offset: u64| {
        let block = blocks.holding(offset as usize);
        let group = if touched.len() == blocks.count() {
            block
        } else {
            touched.partition_point(|&other| other < block)
        };
        (group, offset - ranges[group].start as u64)
    };
    let split = picks.partition(touched.len(), 1, place, |group| ranges[group].len())?;

    let longest = ranges.iter().map(ExactSizeIterator::len).max().unwrap_or(1);
    let run = touched.len().div_ceil(threads::count()).min(8 * PIECE_CELLS / longest).max(1);
    let runs = threads::map(touched.len().div_ceil(run), |n| {
        let groups = n * run..touched.len().min((n + 1) * run);
        let cached: Vec<_> = groups.clone().map(|group| slot.block(touched[group])).collect();
        let lacking = groups.clone().zip(&cached).filter(|(_, cached)| cached.is_none());
        let lacking: Vec<_> = lacking.map(|(group, _)| ranges[group].clone()).collect();
        let mut decoded = Vec::new().into_iter();
        if !lacking.is_empty() {
            table.source().read_ahead(&lacking);
            decoded = table.decode_each(&lacking)?.into_iter();
        }
        let gather = |(group, cached): (usize, Option<_>)| {
            let values = cached.or_else(|| Some(slot.keep_block(touched[group], decoded.next()?)));
            kernel::gather(&values.expect("one array for each block"), &split.groups[group])
        };
        groups.zip(cached).map(gather).collect::<Result<Vec<_>>>()
    })?;
    split.restore(table.data_type(), &runs.concat())
}
