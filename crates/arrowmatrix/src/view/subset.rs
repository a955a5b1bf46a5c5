//! Some of the zones, in a given order.

use std::ops::Range;
use std::sync::Arc;

use arrow_array::{ArrayRef, UInt64Array};
use arrow_select::take::take;

use crate::table::PIECE_CELLS;
use crate::{AsIndex, Axes, Blocks, Error, Locate, Lookup, Matrix, Request, Result, Source, Table, types};

impl Matrix {
    /// A view of these zones only, in this order.
    ///
    /// They are labels of the lookup `by`, and apply to each dimension that has it. With no
    /// lookup they are positions, and apply to origins and destinations. Zones that have no
    /// index get one, `zone`, with the numbers from 1 that they had.
    pub fn subset(&self, zones: impl AsIndex, by: Option<&str>) -> Result<Self> {
        let (axes, shape) = (self.axes(), self.shape());
        let dims = by.map_or(Ok((0..shape.len().min(2)).collect()), |by| {
            axes.lookup(by).map(|lookup| lookup.dims.clone())
        })?;
        if dims.is_empty() {
            return Err(Error::invalid(format_args!(
                "lookup {:?} fits no dimension",
                by.unwrap_or_default()
            )));
        }
        let mut kept: Vec<Option<UInt64Array>> = vec![None; shape.len()];
        for dim in dims {
            kept[dim] = Some(positions(axes, dim, &zones, by)?);
        }
        let lengths: Vec<usize> = kept
            .iter()
            .zip(shape.iter())
            .map(|(kept, &all)| kept.as_ref().map_or(all, UInt64Array::len))
            .collect();
        let mut subset = Axes::new(lengths)?.with_dims(axes.dims())?;
        // A lookup of districts may be unique in the subset, but must not become its index.
        let mut lookups = axes.lookups().to_vec();
        let unnumbered: Vec<usize> =
            (0..shape.len()).filter(|&dim| kept[dim].is_some() && axes.index_of(dim).is_none()).collect();
        if let Some(last) = unnumbered.iter().map(|&dim| shape[dim] as i64).max() {
            let name =
                (0..).map(|n| format!("zone{}", "_".repeat(n))).find(|name| axes.lookup(name).is_err());
            lookups.push(Lookup::integers(&name.unwrap_or_default(), 1..=last, unnumbered));
        }
        lookups.sort_by_key(|lookup| !lookup.is_index());
        for lookup in &lookups {
            let (cut, whole): (Vec<usize>, Vec<usize>) =
                lookup.dims.iter().partition(|&&dim| kept[dim].is_some());
            subset = subset.with_lookup(match cut.first().and_then(|&dim| kept[dim].as_ref()) {
                None => lookup.clone(),
                Some(positions) if whole.is_empty() => {
                    lookup.with_values(take(lookup.values(), positions, None)?)
                }
                Some(_) => {
                    let cause =
                        "it is also bound to a dimension that keeps all its zones; subset by that lookup";
                    return Err(Error::invalid(format_args!(
                        "lookup {:?} cannot be cut: {cause}",
                        lookup.name
                    )));
                }
            })?;
        }

        let along = |dim: usize| {
            kept[dim].as_ref().map_or_else(|| (0..shape[dim] as u64).collect(), |kept| kept.values().to_vec())
        };
        let mut columns = vec![0];
        for dim in 1..shape.len() {
            let (positions, stride) = (along(dim), shape.strides()[dim] as u64);
            columns = columns
                .iter()
                .flat_map(|start| positions.iter().map(move |at| start + at * stride))
                .collect();
        }
        let plan = Arc::new(Plan { rows: along(0), row_cells: shape.strides()[0], columns: columns.into() });
        let cells = subset.shape().cells();
        let cut = |table: &Table| {
            table.derive(table.data_type().clone(), cells, Subset(table.clone(), Arc::clone(&plan)))
        };
        self.view(subset, self.tables().iter().map(cut))
    }
}

fn positions(axes: &Axes, dim: usize, zones: &impl AsIndex, by: Option<&str>) -> Result<UInt64Array> {
    let mut line = Axes::new([axes.shape()[dim]])?.with_dims([&axes.dims()[dim]])?;
    for lookup in axes.lookups_of(dim) {
        let mut lookup: Lookup = lookup.clone();
        lookup.dims = vec![0];
        line = line.with_lookup(lookup)?;
    }
    let how = by.map_or_else(Locate::default, Locate::by);
    let positions = Request::new(&Arc::new(line), &[zones.as_index()], &how)?.locate()?.positions(0);
    let mut rows = foldhash::HashMap::default();
    for (row, position) in positions.iter().enumerate() {
        if let Some(earlier) = rows.insert(position, row) {
            return Err(Error::invalid(format_args!(
                "rows {earlier} and {row} of the subset name the same zone"
            )));
        }
    }
    Ok(positions.iter().map(|&position| position as u64).collect())
}

struct Plan {
    rows: Vec<u64>,
    row_cells: usize,
    /// The offsets that are kept within a row.
    columns: UInt64Array,
}

struct Subset(Table, Arc<Plan>);

impl Source for Subset {
    fn check(&self) -> Result<()> {
        self.0.check()
    }

    fn blocks(&self) -> Result<Blocks> {
        let Plan { rows, row_cells, columns } = &*self.1;
        Ok(Blocks::even(
            rows.len() * columns.len(),
            (PIECE_CELLS / 8 / row_cells.max(&1)).max(1) * columns.len(),
        ))
    }

    fn read(&self, cells: Range<usize>) -> Result<ArrayRef> {
        let Plan { rows, row_cells, columns } = &*self.1;
        let row = |&row: &u64| {
            let start = row as usize * row_cells;
            Ok(take(&self.0.read(start..start + row_cells)?, columns, None)?)
        };
        let rows = rows[cells.start / columns.len()..cells.end / columns.len()].iter().map(row);
        types::concat(self.0.data_type(), &rows.collect::<Result<Vec<_>>>()?)
    }
}
