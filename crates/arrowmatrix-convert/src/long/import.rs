//! From long inputs to a matrix: which files go together, what the axes are, and where rows go.

use arrow_array::{ArrayRef, BooleanArray};
use arrow_schema::DataType;
use arrowmatrix::{Error, Lookup, Matrix, Progress, Result, Table, threads};

use super::input::{Chunk, Indexed, Input, Scan};
use super::labels::{self, Grid, Seen};
use super::pile::{Pile, Room, map_owned};
use super::place::Plan;
use super::{Options, bands, values};

/// A shape this large and this empty comes from a column of ids that was taken for zones.
const HUGE_CELLS: usize = 1 << 32;
const MOST_CELLS_PER_ROW: usize = 10_000;

/// Files that hold different rows of the same tables.
struct Part<'a> {
    files: Vec<Indexed<'a>>,
    /// The value columns to keep.
    names: Vec<&'a str>,
}

/// The rows of some of a part's tables.
struct Heap<'a> {
    names: &'a [&'a str],
    types: Vec<Option<DataType>>,
    pile: Pile,
}

struct Import<'a> {
    options: &'a Options,
    room: &'a Room,
    progress: &'a Progress,
    seen: Seen,
    kept_zones: Vec<(usize, Lookup)>,
}

pub(super) fn import(
    inputs: &[Box<dyn Input>],
    keep: &dyn Fn(&str) -> bool,
    options: &Options,
    room: &Room,
    progress: &Progress,
) -> Result<Matrix> {
    let parts = parts(inputs, keep, options)?;
    let first = &parts.first().ok_or_else(|| Error::invalid("no files were given"))?.files[0];
    let typed = inputs.iter().any(|input| input.is_text());
    let (seen, kept_zones) =
        (Seen::new(first.index_names(), typed), options.filter.zones(first.index.len())?);
    let import = Import { options, room, progress, seen, kept_zones };
    let description = first.input.description();
    let labels_given = options.zones.is_some() || !options.order.is_empty();
    let stated = description.map(|stated| &stated.grid);
    let stated = stated.filter(|grid| !labels_given && grid.axes.dims() == import.seen.names);

    let (grid, tables) = match (stated, &parts[..]) {
        (Some(grid), [part]) if let Some(tables) = import.in_place(part, grid)? => (grid.clone(), tables),
        _ => import.place(&parts, stated)?,
    };
    let with_attrs = |table: Table| match inputs
        .iter()
        .find_map(|input| input.description()?.table_attrs.get(table.name()))
    {
        Some(attrs) => table.with_attrs(attrs.clone()),
        None => table,
    };
    let attrs = description.map(|stated| stated.attrs.clone()).unwrap_or_default();
    let mut matrix = Matrix::new(grid.axes, tables.into_iter().map(with_attrs))?.with_attrs(attrs);
    matrix.origin.format = first.input.format();
    Ok(matrix)
}

fn parts<'a>(
    inputs: &'a [Box<dyn Input>],
    keep: &dyn Fn(&str) -> bool,
    options: &Options,
) -> Result<Vec<Part<'a>>> {
    let mut parts: Vec<Part> = Vec::new();
    for input in inputs {
        let usual = parts.first().map(|part| part.files[0].index_names()).unwrap_or_default();
        let file = Indexed::new(&**input, &options.index, &usual).map_err(|e| e.within(input.name()))?;
        if !usual.is_empty() && usual.len() != file.index.len() {
            let cause =
                format_args!("its index is {:?}, but the first file's is {usual:?}", file.index_names());
            return Err(file.blame(Error::invalid(cause)));
        }
        let names: Vec<&str> = file.value_names().filter(|name| keep(name)).collect();
        let shares = |part: &&mut Part| part.names.iter().any(|name| file.has_value(name));
        match parts.iter_mut().find(shares) {
            None => parts.push(Part { files: vec![file], names }),
            Some(part) => {
                let other = &part.files[0];
                let ours = names.iter().find(|name| !other.has_value(name));
                if let Some(name) = ours.or(part.names.iter().find(|name| !file.has_value(name))) {
                    return Err(Error::invalid(format_args!(
                        "{} and {} share some columns of values, but only one has {name:?}; leave it out \
                         with --exclude",
                        other.input.name(),
                        input.name()
                    )));
                }
                part.files.push(file);
            }
        }
    }
    Ok(parts)
}

impl Import<'_> {
    fn place(&self, parts: &[Part], stated: Option<&Grid>) -> Result<(Grid, Vec<Table>)> {
        // A file that may be in order shows only its labels, as its values may never be needed.
        let (mut piled, mut rows) = (Vec::new(), 0);
        for part in parts {
            let heaps = match self.rows_in_place(part) {
                Some(_) => None,
                None => Some(self.pile_up(part)?),
            };
            rows = rows.max(match &heaps {
                Some(heaps) => heaps[0].pile.rows,
                None => self.see_labels(&part.files[0])?,
            });
            piled.push(heaps);
        }
        let blame = |error: Error| match parts {
            [Part { files, .. }] if files.len() == 1 => files[0].blame(error),
            _ => error,
        };
        let grid = self.grid(rows, stated).map_err(blame)?;
        let mut tables = Vec::new();
        for (part, heaps) in parts.iter().zip(piled) {
            if let Some(found) = self.in_place(part, &grid)? {
                tables.extend(found);
                continue;
            }
            for heap in heaps.map_or_else(|| self.pile_up(part), Ok)? {
                tables.extend(self.place_heap(heap, part, &grid).map_err(blame)?);
            }
        }
        Ok((grid, tables))
    }

    fn grid(&self, rows: usize, stated: Option<&Grid>) -> Result<Grid> {
        if !self.options.filter.conditions.is_empty() {
            // A chosen zone stays a zone, though all of its rows may have failed a condition.
            self.kept_zones.iter().try_for_each(|(dim, zones)| self.seen.add(*dim, zones.values()))?;
        }
        let grid = match stated.filter(|grid| self.seen.fits(grid)) {
            Some(grid) => grid.clone(),
            None if rows == 0 && self.options.zones.is_none() && self.options.order.is_empty() => {
                let cause = if self.options.filter.is_empty() {
                    "it has no rows"
                } else {
                    "no row passes the filter"
                };
                return Err(Error::invalid(format_args!(
                    "{cause}, so it has no zones; give them with --zones (zones=)"
                )));
            }
            None => self.seen.grid(rows, self.options)?,
        };
        self.kept_zones.iter().try_for_each(|(dim, zones)| grid.positions(*dim, zones.values()).map(drop))?;
        let shape = grid.axes.shape();
        if shape.cells() > HUGE_CELLS && shape.cells() / MOST_CELLS_PER_ROW > rows {
            return Err(Error::invalid(format_args!(
                "the columns {:?} give the shape {shape} to only {rows} rows; name the index columns with \
                 --index (index=)",
                self.seen.names
            )));
        }
        Ok(grid)
    }

    fn rows_in_place(&self, part: &Part) -> Option<usize> {
        let untouched =
            part.files.len() == 1 && self.options.filter.is_empty() && !self.options.sum_duplicates;
        part.files[0].input.rows_in_place().filter(|_| untouched)
    }

    fn scan_labels(&self, file: &Indexed, mut sink: impl FnMut(Vec<Chunk>) -> Result<()>) -> Result<()> {
        let scan =
            Scan { index: &file.index, values: &[], filter: &self.options.filter, progress: self.progress };
        let normal = |chunk: Chunk| self.normal_labels(&chunk);
        file.input.scan(&scan, &mut |chunks| sink(map_owned(chunks, normal)?)).map_err(|e| file.blame(e))
    }

    fn normal_labels(&self, chunk: &[ArrayRef]) -> Result<Chunk> {
        chunk.iter().zip(&self.seen.names).map(|(column, name)| labels::normal(column, name)).collect()
    }

    fn see(&self, chunk: &[ArrayRef]) -> Result<()> {
        (0..self.seen.names.len()).try_for_each(|dim| self.seen.add(dim, &chunk[dim]))
    }

    fn see_labels(&self, file: &Indexed) -> Result<usize> {
        self.scan_labels(file, |chunks| threads::for_each(chunks.iter(), |chunk| self.see(chunk)))?;
        Ok(file.input.rows_in_place().unwrap_or(0))
    }

    /// The tables of a file that has every cell, in row-major order.
    fn in_place(&self, part: &Part, grid: &Grid) -> Result<Option<Vec<Table>>> {
        if self.rows_in_place(part) != Some(grid.axes.shape().cells()) {
            return Ok(None);
        }
        let (file, mut next, mut ordered) = (&part.files[0], 0, true);
        let scanned = self.scan_labels(file, |chunks| {
            let run = |chunk: Chunk| {
                let cells = grid.cells(&chunk).ok().filter(|cells| cells.is_sorted_by(|a, b| a + 1 == *b));
                Ok(cells.and_then(|cells| Some(*cells.first()?..cells.last()? + 1)))
            };
            let follows = |run: Option<std::ops::Range<u64>>| {
                run.is_some_and(|run| std::mem::replace(&mut next, run.end) == run.start)
            };
            ordered = map_owned(chunks, run)?.into_iter().all(follows);
            if ordered { Ok(()) } else { Err(Error::invalid("the scan can stop")) }
        });
        if !ordered {
            return Ok(None);
        }
        scanned?;
        Ok(file.positions(&part.names)?.into_iter().map(|column| file.input.in_place(column)).collect())
    }

    fn pile_up<'p>(&self, part: &'p Part) -> Result<Vec<Heap<'p>>> {
        let width = part.files.iter().map(|file| file.input.widest_scan()).min().unwrap_or(usize::MAX);
        let heap = |names: &'p [&'p str]| {
            let mut heap = Heap { names, types: vec![None; names.len()], pile: Pile::default() };
            for file in &part.files {
                self.add_file(&mut heap, file).map_err(|e| file.blame(e))?;
            }
            Ok(heap)
        };
        if part.names.is_empty() {
            Ok(vec![heap(&[])?])
        } else {
            part.names.chunks(width).map(heap).collect()
        }
    }

    fn add_file(&self, heap: &mut Heap, file: &Indexed) -> Result<()> {
        let (filter, dims) = (&self.options.filter, file.index.len());
        let tested: Vec<&str> = filter.conditions.iter().map(|condition| condition.table()).collect();
        let na = |name: &&str| file.input.description()?.table_attrs.get(*name)?.get("NA")?.as_number();
        let declared: Vec<Option<f64>> = tested.iter().map(na).collect();
        let columns = file.positions(&[heap.names, &tested].concat())?;
        let scan = Scan { index: &file.index, values: &columns, filter, progress: self.progress };
        file.input.scan(&scan, &mut |chunks| {
            let mut chunks = map_owned(chunks, |chunk| self.prepare(&chunk, heap.names, &declared))?;
            for chunk in &chunks {
                for ((known, column), name) in heap.types.iter_mut().zip(&chunk[dims..]).zip(heap.names) {
                    let common =
                        values::common_type(known.as_ref().unwrap_or(column.data_type()), column.data_type());
                    *known = Some(common.map_err(|e| e.within(format_args!("column {name:?}")))?);
                }
            }
            chunks.retain(|chunk| !chunk[0].is_empty());
            heap.pile.add(chunks, self.room)
        })
    }

    /// Filters a scanned chunk, whose last columns are those that the conditions test.
    fn prepare(&self, scanned: &[ArrayRef], names: &[&str], declared: &[Option<f64>]) -> Result<Chunk> {
        let mut chunk = self.normal_labels(scanned)?;
        let (columns, tested) = scanned[chunk.len()..].split_at(names.len());
        for (column, name) in columns.iter().zip(names) {
            let column = values::normal(column, self.options.sum_duplicates);
            chunk.push(column.map_err(|e| e.within(format_args!("column {name:?}")))?);
        }
        if !self.options.filter.is_empty() {
            let mut keep = vec![true; chunk[0].len()];
            for ((condition, column), &na) in self.options.filter.conditions.iter().zip(tested).zip(declared)
            {
                condition.narrow(column, na, &mut keep)?;
            }
            for (dim, zones) in &self.kept_zones {
                let positions = zones.positions(&chunk[*dim])?.into_iter();
                keep.iter_mut()
                    .zip(positions)
                    .for_each(|(keep, at)| *keep &= at < zones.values().len() as u64);
            }
            let keep = BooleanArray::from(keep);
            for column in &mut chunk {
                *column = arrow_select::filter::filter(column, &keep)?;
            }
        }
        self.see(&chunk)?;
        Ok(chunk)
    }

    fn place_heap(&self, heap: Heap, part: &Part, grid: &Grid) -> Result<Vec<Table>> {
        if heap.names.is_empty() {
            return Ok(Vec::new());
        }
        // A pair that was too far to be kept must not come back as no distance at all.
        let filtered = !self.options.filter.is_empty()
            || part.files.iter().any(|file| file.input.description().is_some_and(|stated| stated.filtered));
        let complete = heap.pile.rows == grid.axes.shape().cells() && !self.options.sum_duplicates;
        let fill =
            if complete { 0.0 } else { self.options.fill.unwrap_or(if filtered { f64::NAN } else { 0.0 }) };
        let fill =
            |known: &Option<DataType>| values::fill(fill, known.as_ref().unwrap_or(&DataType::Float64));
        let plan = Plan {
            grid: grid.clone(),
            names: heap.names.iter().map(|&name| name.to_owned()).collect(),
            fills: heap.types.iter().map(fill).collect(),
            summed: self.options.sum_duplicates,
            block_bits: bands::block_bits(
                if heap.pile.is_in_memory() { 1 } else { heap.names.len() },
                self.room,
            ),
        };
        bands::place(heap.pile, plan, self.room, self.progress)
    }
}
