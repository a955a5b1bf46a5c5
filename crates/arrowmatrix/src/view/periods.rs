//! `NAME__PERIOD` tables as one table with a further dimension.

use std::ops::Range;
use std::sync::Arc;

use arrow_array::{Array, ArrayRef, StringArray, new_null_array};
use arrow_cast::display::array_value_to_string;
use arrow_schema::DataType;
use hashlink::LinkedHashMap;

use crate::gather::fill_nulls;
use crate::{Attr, Attrs, Axes, Blocks, Error, ErrorKind, Lookup, Matrix, Result, Source, Table};

pub(super) const SEPARATOR: &str = "__";

/// An attribute of a stacked table that does not have every period: those that it has. A table
/// with none answers for all. Flattening reads it, to give back the tables that there were.
pub(super) const OWN_PERIODS: &str = "ARROWMATRIX_PERIODS";

/// One skim: a table with no period, or its table for each period.
enum Skim<'a> {
    Timeless(&'a Table),
    Timed(Vec<Option<&'a Table>>),
}

impl Matrix {
    /// A view in which `TIME__AM`, `TIME__PM` and so on are one table, `TIME`, with a last
    /// dimension and a lookup named `period`. Nothing is copied.
    ///
    /// A table with no period answers for every period. Reading a period that a table lacks is
    /// an error, unless `fill` or the gather gives a value for it.
    ///
    /// ```
    /// # use arrowmatrix::{Axes, Matrix, Table};
    /// let tables = [Table::from_vec("TIME__AM", vec![9.0]), Table::from_vec("TIME__PM", vec![7.0])];
    /// let skims = Matrix::new(Axes::new([1, 1])?, tables)?.stack_periods(&["AM", "PM"], None)?;
    /// assert_eq!(skims.get_rc::<f64>("TIME", (0, 0, ["PM", "AM"]))?, [7.0, 9.0]);
    /// # Ok::<(), arrowmatrix::Error>(())
    /// ```
    pub fn stack_periods(&self, periods: &[impl AsRef<str>], fill: Option<&ArrayRef>) -> Result<Self> {
        let periods: Arc<[String]> = periods.iter().map(|period| period.as_ref().to_owned()).collect();
        let mut axes = Axes::new([&self.shape()[..], &[periods.len()]].concat())?
            .with_dims(self.axes().dims().iter().map(String::as_str).chain(["period"]))?;
        for lookup in self.axes().lookups().iter().cloned().chain([Lookup::text(
            "period",
            &periods,
            [self.shape().len()],
        )]) {
            axes = axes.with_lookup(lookup)?;
        }
        let axes = Arc::new(axes);
        let mut tables = Vec::new();
        for (name, skim) in self.skims(&periods)? {
            let stack =
                Stack::new(name, &skim, &axes, fill).map_err(|e| e.within(format_args!("table {name:?}")))?;
            let own: Vec<(String, Table)> = match &skim {
                Skim::Timeless(_) => Vec::new(),
                Skim::Timed(tables) => periods
                    .iter()
                    .zip(tables)
                    .filter_map(|(p, table)| Some((p.clone(), (*table)?.clone())))
                    .collect(),
            };
            let (first, count) = (stack.first().clone(), periods.len());
            let table = Table::new(name, first.data_type().clone(), axes.shape().cells(), stack);
            tables.push(table.with_lazy_attrs(move || pooled_attrs(&first, &own, count)));
        }
        self.view(axes, tables)
    }

    /// A view with each skim's periods side by side, in this order, after the tables with none.
    /// Written as plain Feather, each skim is then one strided array.
    pub fn order_periods(&self, periods: &[impl AsRef<str>]) -> Result<Self> {
        let periods: Vec<String> = periods.iter().map(|period| period.as_ref().to_owned()).collect();
        self.check_periods(&periods)?;
        let mut skims = LinkedHashMap::new();
        let place = |table: &Table| {
            let (name, period) = split(table.name(), &periods)?;
            let next = skims.len();
            Some((*skims.entry(name.to_owned()).or_insert(next), period))
        };
        let mut placed: Vec<_> = self.tables().iter().map(place).zip(self.tables()).collect();
        placed.sort_by_key(|(place, _)| *place);
        self.view(self.axes().clone(), placed.into_iter().map(|(_, table)| table.clone()))
    }

    fn skims(&self, periods: &[String]) -> Result<LinkedHashMap<&str, Skim<'_>>> {
        self.check_periods(periods)?;
        let mut skims = LinkedHashMap::new();
        for table in self.tables() {
            let Some((name, period)) = split(table.name(), periods) else {
                skims.insert(table.name(), Skim::Timeless(table));
                continue;
            };
            if self.contains(name) && split(name, periods).is_none() {
                return Err(Error::invalid(format_args!(
                    "tables {name:?} and {:?} would both be named {name:?}; rename or drop one of them",
                    table.name()
                )));
            }
            if !skims.contains_key(name) {
                skims.insert(name, Skim::Timed(vec![None; periods.len()]));
            }
            if let Some(Skim::Timed(tables)) = skims.get_mut(name) {
                tables[period] = Some(table);
            }
        }
        Ok(skims)
    }

    fn check_periods(&self, periods: &[String]) -> Result<()> {
        if periods.is_empty() || !Lookup::text("period", periods, []).is_index() {
            return Err(Error::invalid(format_args!("name one or more periods, each once, not {periods:?}")));
        }
        match self.names().find(|name| name.contains(SEPARATOR)) {
            Some(name) if self.names().all(|name| split(name, periods).is_none()) => {
                Err(Error::invalid(format_args!(
                    "no table's name ends in one of the periods {periods:?}; they are spelt as in {name:?}"
                )))
            }
            _ => Ok(()),
        }
    }
}

/// A table's skim and the position of its period.
fn split<'a>(name: &'a str, periods: &[String]) -> Option<(&'a str, usize)> {
    periods
        .iter()
        .enumerate()
        .find_map(|(at, period)| Some((name.strip_suffix(period)?.strip_suffix(SEPARATOR)?, at)))
}

/// Attributes that all periods share keep their names, and the others become `NAME__PERIOD`.
fn pooled_attrs(first: &Table, own: &[(String, Table)], periods: usize) -> Result<Attrs> {
    let each = own.iter().map(|(period, table)| Ok((period, table.attrs()?))).collect::<Result<Vec<_>>>()?;
    let mut pooled = first.attrs()?;
    pooled.retain(|key, value| each.iter().all(|(_, attrs)| attrs.get(key) == Some(value)));
    let shared = pooled.clone();
    for (period, attrs) in each {
        let particular = attrs.into_iter().filter(|(key, _)| !shared.contains_key(key));
        pooled.extend(particular.map(|(key, value)| (format!("{key}{SEPARATOR}{period}"), value)));
    }
    if own.len() < periods {
        let names = StringArray::from_iter_values(own.iter().map(|(period, _)| period));
        pooled.insert(OWN_PERIODS.into(), Attr::new(Arc::new(names), vec![own.len()])?);
    }
    Ok(pooled)
}

pub(crate) fn lacks_period(axes: &Axes, layer: usize) -> Error {
    let label = axes
        .index_of(axes.shape().len() - 1)
        .and_then(|lookup| array_value_to_string(lookup.values(), layer).ok());
    let cause = format_args!("it has no period {:?}; give a fill to stand for it", label.unwrap_or_default());
    Error::new(ErrorKind::NotFound, cause)
}

struct Stack {
    layers: Vec<Option<Table>>,
    axes: Arc<Axes>,
}

impl Stack {
    fn new(name: &str, skim: &Skim<'_>, axes: &Arc<Axes>, fill: Option<&ArrayRef>) -> Result<Self> {
        let tables = match skim {
            Skim::Timeless(table) => vec![Some(*table); axes.shape()[axes.shape().len() - 1]],
            Skim::Timed(tables) => tables.clone(),
        };
        let present: Vec<&Table> = tables.iter().flatten().copied().collect();
        let mut data_type = common_type(&present)?;
        let mut filler = None;
        if let Some(fill) = fill.filter(|_| present.len() < tables.len()) {
            let value = fill_nulls(new_null_array(&data_type, 1), fill)?;
            data_type = value.data_type().clone();
            filler = Some(Table::new(
                name,
                data_type.clone(),
                present[0].cells(),
                Constant(value, present[0].cells()),
            ));
        }
        let layers =
            tables.iter().map(|table| table.map(|table| table.cast(&data_type)).or(filler.clone())).collect();
        Ok(Self { layers, axes: Arc::clone(axes) })
    }

    fn first(&self) -> &Table {
        self.layers.iter().flatten().next().expect("a skim has a table")
    }
}

/// Periods of different number types are widened to one that holds them all exactly.
fn common_type(tables: &[&Table]) -> Result<DataType> {
    let all = |test: fn(&DataType) -> bool| tables.iter().all(|table| test(table.data_type()));
    match tables.iter().find(|table| table.data_type() != tables[0].data_type()) {
        None => Ok(tables[0].data_type().clone()),
        Some(_) if all(DataType::is_integer) => Ok(DataType::Int64),
        Some(_)
            if all(|kind| kind.is_floating() || (kind.is_integer() && kind.primitive_width() < Some(8))) =>
        {
            Ok(DataType::Float64)
        }
        Some(other) => Err(Error::wrong_type(format_args!(
            "its periods have different types, {:?} and {other:?}",
            tables[0]
        ))),
    }
}

impl Source for Stack {
    fn check(&self) -> Result<()> {
        self.layers.iter().flatten().try_for_each(Table::check)
    }

    fn blocks(&self) -> Result<Blocks> {
        let (blocks, periods) = (self.first().blocks()?, self.layers.len());
        let starts = (0..blocks.count()).map(|block| blocks.cells(block).start * periods);
        Ok(Blocks::starting_at(self.axes.shape().cells(), starts.collect()))
    }

    fn read(&self, cells: Range<usize>) -> Result<ArrayRef> {
        let periods = self.layers.len();
        let plane = cells.start / periods..cells.end / periods;
        let read = |(at, layer): (usize, &Option<Table>)| {
            layer.as_ref().ok_or_else(|| lacks_period(&self.axes, at))?.read(plane.clone())
        };
        let layers = self.layers.iter().enumerate().map(read).collect::<Result<Vec<_>>>()?;
        let order: Vec<(usize, usize)> =
            (0..plane.len()).flat_map(|cell| (0..periods).map(move |period| (period, cell))).collect();
        Ok(arrow_select::interleave::interleave(
            &layers.iter().map(AsRef::as_ref).collect::<Vec<_>>(),
            &order,
        )?)
    }

    fn layers(&self) -> Option<&[Option<Table>]> {
        Some(&self.layers)
    }
}

/// One value, for a number of cells.
struct Constant(ArrayRef, usize);

impl Source for Constant {
    fn blocks(&self) -> Result<Blocks> {
        Ok(Blocks::even(self.1, 1 << 12))
    }

    fn read(&self, cells: Range<usize>) -> Result<ArrayRef> {
        Ok(arrow_select::take::take(&self.0, &arrow_array::UInt8Array::from_value(0, cells.len()), None)?)
    }
}
