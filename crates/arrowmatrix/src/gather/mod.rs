//! The one gather: indexes become cells, checked once, and cells become one array for each table.

mod blocks;
mod cells;
mod fetch;
mod fill;
mod index;
mod kernel;
mod locate;
mod picks;
mod request;
mod typed;

use arrow_array::{Array, ArrayRef, new_empty_array, new_null_array};
use arrow_schema::DataType;

pub use cells::Cells;
pub(crate) use fetch::Kernel;
pub use fill::fill_nulls;
pub(crate) use index::NAN;
pub use index::{AsIndex, Index, Indexes};
pub use locate::Locate;
pub use request::Request;

use crate::paging::Ahead;
use crate::{Error, Matrix, Result, Table, threads};
use picks::Picks;

/// Below this many cells, waking another thread costs more than it saves.
const PARALLEL_CELLS: usize = 8_000;

/// Read-ahead runs this far in front of a gather, so that it cannot push out its own pages.
const READ_AHEAD_BYTES: usize = 256 << 20;

/// What to do when a row asks for a period that a table lacks.
#[derive(Clone, Copy)]
enum Lacking<'a> {
    /// Return an error that names the period, from these axes.
    Refuse(&'a crate::Axes),
    Null,
}

impl Matrix {
    /// The values of `cells` in each table, of any Arrow type. Rows with no zone are null.
    pub fn gather(&self, tables: &[&Table], cells: &Cells) -> Result<Vec<ArrayRef>> {
        cells.check_fits(self.axes())?;
        gather_all(tables, cells, Lacking::Refuse(self.axes()), Ok)
    }

    /// Like [`gather`](Self::gather), but the one value in `fill` stands for rows with no zone,
    /// periods that a table lacks, and nulls. Integers become `Float64` if `fill` is NaN or a
    /// fraction.
    pub fn gather_or(&self, tables: &[&Table], cells: &Cells, fill: &ArrayRef) -> Result<Vec<ArrayRef>> {
        cells.check_fits(self.axes())?;
        gather_all(tables, cells, Lacking::Null, |values| fill::fill_nulls(values, fill))
    }
}

fn gather_all(
    tables: &[&Table],
    cells: &Cells,
    lacking: Lacking<'_>,
    finish: impl Fn(ArrayRef) -> Result<ArrayRef> + Sync,
) -> Result<Vec<ArrayRef>> {
    let one =
        |table: &Table| gather_cells(table, cells, lacking).and_then(&finish).map_err(|e| table.blame(e));
    let mut results = Vec::with_capacity(tables.len());
    while results.len() < tables.len() {
        let rest = &tables[results.len()..];
        let (mut count, mut ahead, mut in_place) = (0, Ahead::default(), true);
        while count < rest.len() && ahead.bytes < READ_AHEAD_BYTES {
            in_place &= read_ahead(rest[count], cells.picks(), &mut ahead)?;
            count += 1;
        }
        let slow = !in_place || ahead.bytes > 0;
        ahead.read_dense();
        // With few tables, threads are better spent on the rows of each.
        if count >= 2 * threads::count() && (slow || count * cells.len() >= PARALLEL_CELLS) {
            results.extend(threads::map(count, |table| one(rest[table]))?);
        } else {
            for table in &rest[..count] {
                results.push(one(table)?);
            }
        }
    }
    Ok(results)
}

/// Asks the disk for the pages of a mapped table that are not in memory. Returns false for a
/// table that has to be decoded.
fn read_ahead<'a>(table: &'a Table, picks: &Picks, ahead: &mut Ahead<'a>) -> Result<bool> {
    if table.cells() != picks.bound() {
        return Err(table.blame(Error::invalid("it belongs to a matrix of another shape")));
    }
    if let Some(layers) = table.source().layers() {
        let mut in_place = true;
        for (layer, picks) in layers.iter().zip(&picks.by_layer(layers.len())?.groups) {
            if let Some(layer) = layer.as_ref().filter(|_| !picks.is_empty()) {
                in_place &= read_ahead(layer, picks, ahead)?;
            }
        }
        return Ok(in_place);
    }
    let Some(packed) = table.resident()? else { return Ok(false) };
    if let (Some(warmth), Some(bytes)) = (&packed.warmth, packed.bytes()) {
        warmth.read_ahead(bytes, bytes.len() / packed.len(), picks.offsets(), ahead);
    }
    Ok(true)
}

fn gather_cells(table: &Table, cells: &Cells, lacking: Lacking<'_>) -> Result<ArrayRef> {
    let values = gather(table, cells.picks(), lacking)?;
    let Some(spread) = cells.spread() else { return Ok(values) };
    if values.is_empty() {
        return Ok(new_null_array(table.data_type(), cells.len()));
    }
    Ok(arrow_select::take::take(&values, spread, None)?)
}

fn gather(table: &Table, picks: &Picks, lacking: Lacking<'_>) -> Result<ArrayRef> {
    if picks.is_empty() {
        Ok(new_empty_array(table.data_type()))
    } else if let Some(packed) = table.resident()? {
        kernel::gather(packed, picks)
    } else if let Some(layers) = table.source().layers() {
        gather_layers(table.data_type(), layers, picks, lacking)
    } else {
        blocks::gather(table, picks)
    }
}

/// Gathers each period's rows from that period's table, then puts the rows back in order.
fn gather_layers(
    data_type: &DataType,
    layers: &[Option<Table>],
    picks: &Picks,
    lacking: Lacking<'_>,
) -> Result<ArrayRef> {
    let split = picks.by_layer(layers.len())?;
    let mut resident = Vec::with_capacity(layers.len());
    for (layer, picks) in layers.iter().zip(&split.groups).filter(|(_, picks)| !picks.is_empty()) {
        resident
            .push(layer.as_ref().map(Table::resident).transpose()?.flatten().map(|packed| (packed, picks)));
    }
    if let Some(parts) = resident.into_iter().collect::<Option<Vec<_>>>()
        && let Some(values) = kernel::gather_parts(&parts, &split.back)?
    {
        return Ok(values);
    }
    let part = |layer: usize| match (&layers[layer], &split.groups[layer], lacking) {
        (Some(table), picks, _) => gather(table, picks, lacking),
        (None, picks, Lacking::Refuse(axes)) if !picks.is_empty() => {
            Err(crate::view::lacks_period(axes, layer))
        }
        (None, picks, _) => Ok(new_null_array(data_type, picks.len())),
    };
    split.restore(data_type, &(0..layers.len()).map(part).collect::<Result<Vec<_>>>()?)
}
