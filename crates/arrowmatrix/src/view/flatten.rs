//! A last dimension as `NAME__PERIOD` tables, the way OMX holds periods.

use std::ops::Range;

use arrow_array::cast::AsArray;
use arrow_array::{ArrayRef, UInt64Array};
use arrow_cast::display::array_value_to_string;

use super::periods::{OWN_PERIODS, SEPARATOR};
use crate::{Attrs, Axes, Blocks, Error, Matrix, Result, Source, Table};

impl Matrix {
    /// A view with one dimension fewer, and a `NAME__PERIOD` table for each label of the last
    /// one, or for each position if it has no labels. It undoes
    /// [`stack_periods`](Self::stack_periods).
    pub fn flatten_periods(&self) -> Result<Self> {
        let (axes, last) = (self.axes(), self.shape().len() - 1);
        if last < 2 {
            return Err(Error::invalid(format_args!(
                "the shape {} has no third dimension to flatten",
                self.shape()
            )));
        }
        let index = axes.lookups_of(last).find(|lookup| lookup.is_index() && lookup.dims == [last]);
        let label =
            |at: usize| index.map_or(Ok(at.to_string()), |lookup| array_value_to_string(lookup.values(), at));
        let periods = (0..self.shape()[last]).map(label).collect::<Result<Vec<_>, _>>()?;

        let mut flat = Axes::new(&self.shape()[..last])?.with_dims(&axes.dims()[..last])?;
        for lookup in
            axes.lookups().iter().filter(|lookup| index.is_none_or(|index| index.name != lookup.name))
        {
            let mut lookup = lookup.clone();
            lookup.dims.retain(|&dim| dim != last);
            flat = flat.with_lookup(lookup)?;
        }
        let mut tables = Vec::new();
        for table in self.tables() {
            let layer = |at: usize| {
                let source = Layer { stack: table.clone(), at, periods: periods.len() };
                let direct = table.source().layers().and_then(|layers| layers[at].clone());
                direct
                    .unwrap_or_else(|| table.derive(table.data_type().clone(), flat.shape().cells(), source))
            };
            let mut attrs = table.attrs()?;
            let own = attrs.remove(OWN_PERIODS);
            let own: Option<Vec<&str>> = own
                .as_ref()
                .and_then(|own| Some(own.values().as_string_opt::<i32>()?.iter().flatten().collect()));
            if own.as_ref().is_some_and(Vec::is_empty) && !periods.is_empty() {
                tables.push(layer(0).with_name(table.name()).with_attrs(attrs));
                continue;
            }
            for (at, period) in periods.iter().enumerate() {
                if own.as_ref().is_none_or(|own| own.contains(&period.as_str())) {
                    let name = format!("{}{SEPARATOR}{period}", table.name());
                    tables.push(layer(at).with_name(name).with_attrs(attrs_of(period, &periods, &attrs)));
                }
            }
        }
        self.view(flat, tables)
    }
}

/// The attributes that all periods share, and this period's own.
fn attrs_of(period: &str, periods: &[String], pooled: &Attrs) -> Attrs {
    let mine = pooled.iter().filter_map(|(key, value)| match key.rsplit_once(SEPARATOR) {
        Some((name, suffix)) if suffix == period => Some((name.to_owned(), value.clone())),
        Some((_, suffix)) if periods.iter().any(|other| other == suffix) => None,
        _ => Some((key.clone(), value.clone())),
    });
    mine.collect()
}

struct Layer {
    stack: Table,
    at: usize,
    periods: usize,
}

impl Source for Layer {
    fn check(&self) -> Result<()> {
        self.stack.check()
    }

    fn blocks(&self) -> Result<Blocks> {
        Ok(Blocks::even(self.stack.cells() / self.periods, 1 << 12))
    }

    fn read(&self, cells: Range<usize>) -> Result<ArrayRef> {
        let all = self.stack.read(cells.start * self.periods..cells.end * self.periods)?;
        let ours = UInt64Array::from_iter_values(
            (0..cells.len()).map(|cell| (cell * self.periods + self.at) as u64),
        );
        Ok(arrow_select::take::take(&all, &ours, None)?)
    }
}
