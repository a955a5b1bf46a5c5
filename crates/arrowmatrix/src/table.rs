//! One named table, and reading ranges of its cells.

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use arrow_array::{Array, ArrayRef, PrimitiveArray, new_empty_array};
use arrow_schema::DataType;
use smol_str::SmolStr;

use crate::cache::{self, CacheSlot};
use crate::compact::Packed;
use crate::{Attrs, Blocks, Error, ErrorKind, Result, Source, Storage, Value, memory, threads, types};

/// A stream over a table moves about this many cells at a time: they stay in the CPU's cache.
pub(crate) const PIECE_CELLS: usize = 1 << 17;

type LoadAttrs = Arc<dyn Fn() -> Result<Attrs> + Send + Sync>;

/// A named column of cells in row-major order. Clones are cheap and share their source.
#[derive(Clone)]
pub struct Table {
    name: SmolStr,
    attrs: Option<LoadAttrs>,
    column: Arc<Column<dyn Source>>,
}

struct Column<S: ?Sized> {
    data_type: DataType,
    cells: usize,
    resident: OnceLock<Option<Box<Packed>>>,
    slot: CacheSlot,
    source: S,
}

impl Table {
    /// A table of `cells` values that are read from `source` when they are needed.
    pub fn new(
        name: impl AsRef<str>,
        data_type: DataType,
        cells: usize,
        source: impl Source + 'static,
    ) -> Self {
        let column = Column { data_type, cells, resident: OnceLock::new(), slot: CacheSlot::new(), source };
        Self { name: SmolStr::new(name), attrs: None, column: Arc::new(column) }
    }

    /// A table of values in memory.
    pub fn from_array(name: impl AsRef<str>, values: ArrayRef) -> Self {
        Self::new(name, values.data_type().clone(), values.len(), InMemory(values))
    }

    /// A table of numbers in memory, in row-major order.
    pub fn from_vec<T: Value>(name: impl AsRef<str>, values: Vec<T>) -> Self {
        Self::from_array(name, Arc::new(PrimitiveArray::<T::Arrow>::new(values.into(), None)))
    }

    /// A table that is computed from this one, and keeps its name and attributes.
    #[must_use]
    pub fn derive(&self, data_type: DataType, cells: usize, source: impl Source + 'static) -> Self {
        Self { attrs: self.attrs.clone(), ..Self::new(&self.name, data_type, cells, source) }
    }

    /// The same table under another name.
    #[must_use]
    pub fn with_name(self, name: impl AsRef<str>) -> Self {
        Self { name: name.as_ref().into(), ..self }
    }

    /// The same table with these attributes.
    #[must_use]
    pub fn with_attrs(self, attrs: Attrs) -> Self {
        self.with_lazy_attrs(move || Ok(attrs.clone()))
    }

    /// The same table with attributes that are only read on request.
    #[must_use]
    pub fn with_lazy_attrs(self, load: impl Fn() -> Result<Attrs> + Send + Sync + 'static) -> Self {
        Self { attrs: Some(Arc::new(load)), ..self }
    }

    /// Its name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The type of the values that it returns, however they are stored.
    pub fn data_type(&self) -> &DataType {
        &self.column.data_type
    }

    /// The number of cells.
    pub fn cells(&self) -> usize {
        self.column.cells
    }

    /// Its attributes.
    pub fn attrs(&self) -> Result<Attrs> {
        self.attrs.as_ref().map_or_else(|| Ok(Attrs::new()), |load| load().map_err(|e| self.blame(e)))
    }

    /// Its encoding and size in its file. A computed table has none.
    pub fn storage(&self) -> Result<Option<Storage>> {
        self.source().storage().map_err(|e| self.blame(e))
    }

    /// The runs of cells that are decoded together.
    pub fn blocks(&self) -> Result<Blocks> {
        match self.resident()? {
            Some(_) => Ok(Blocks::even(self.cells(), 1 << 12)),
            None => self.source().blocks().map_err(|e| self.blame(e)),
        }
    }

    /// Ranges that cover the table in order, each a good size to [`read`](Self::read) at once.
    pub fn pieces(&self) -> Result<Vec<Range<usize>>> {
        Ok(self.blocks()?.pieces(0..self.cells(), PIECE_CELLS))
    }

    /// A range of cells. From a plain Feather file it is a view of the mapping.
    pub fn read(&self, cells: Range<usize>) -> Result<ArrayRef> {
        if cells.start > cells.end || cells.end > self.cells() {
            let cause = format_args!("cells {cells:?} are out of range for {} cells", self.cells());
            return Err(self.blame(Error::new(ErrorKind::OutOfRange, cause)));
        }
        if cells.is_empty() {
            return Ok(new_empty_array(self.data_type()));
        }
        match self.resident()? {
            Some(packed) if packed.is_plain() => packed.read(cells),
            _ if cells.len() <= 2 * PIECE_CELLS => self.read_piece(cells),
            _ => {
                let pieces = self.blocks()?.pieces(cells, PIECE_CELLS);
                let lengths: Vec<usize> = pieces.iter().map(Range::len).collect();
                memory::assemble(self.data_type(), &lengths, |piece| self.read_piece(pieces[piece].clone()))
            }
        }
    }

    /// Whether [`read`](Self::read) gives a view, with nothing decoded or copied.
    pub fn is_view(&self) -> Result<bool> {
        Ok(self.resident()?.is_some_and(|packed| packed.is_plain() && !packed.has_nulls))
    }

    /// Checks the checksums of plain Feather values, which reading them does not.
    pub(crate) fn check(&self) -> Result<()> {
        self.source().check().map_err(|e| self.blame(e))
    }

    /// Every cell. From a plain Feather file it is a view of the mapping.
    pub fn values(&self) -> Result<ArrayRef> {
        self.read(0..self.cells())
    }

    /// Reads the pieces on all threads, and hands them to `consume` in order.
    pub fn stream(&self, mut consume: impl FnMut(ArrayRef) -> Result<()>) -> Result<()> {
        let pieces = self.pieces()?;
        threads::in_order(pieces.len(), |piece| self.read(pieces[piece].clone()), |_, values| consume(values))
    }

    fn read_piece(&self, cells: Range<usize>) -> Result<ArrayRef> {
        if let Some(packed) = self.resident()? {
            return packed.read(cells).map_err(|e| self.blame(e));
        }
        if let Some(whole) = self.slot().whole() {
            return whole.read(cells);
        }
        let blocks = self.blocks()?;
        let (first, last) = (blocks.holding(cells.start), blocks.holding(cells.end - 1));
        let cover = blocks.cells(first).start..blocks.cells(last).end;
        if cover.len() <= 2 * cells.len() {
            return Ok(self.decode(cover.clone())?.slice(cells.start - cover.start, cells.len()));
        }
        // A caller that walks through a large block in small steps must not decode it each time.
        let part = |block| {
            let span = blocks.cells(block);
            let values = cache::recently_read(self.slot(), block, || self.decode(span.clone()))?;
            let start = cells.start.max(span.start);
            Ok(values.slice(start - span.start, cells.end.min(span.end) - start))
        };
        types::concat(self.data_type(), &(first..=last).map(part).collect::<Result<Vec<_>>>()?)
    }

    fn decode(&self, cells: Range<usize>) -> Result<ArrayRef> {
        self.source()
            .read(cells.clone())
            .and_then(|values| self.fitting(values, &cells))
            .map_err(|e| self.blame(e))
    }

    pub(crate) fn decode_each(&self, blocks: &[Range<usize>]) -> Result<Vec<ArrayRef>> {
        let decoded = self.source().read_each(blocks).map_err(|e| self.blame(e))?;
        assert_eq!(decoded.len(), blocks.len(), "a source returns one array for each block");
        decoded
            .into_iter()
            .zip(blocks)
            .map(|(values, cells)| self.fitting(values, cells).map_err(|e| self.blame(e)))
            .collect()
    }

    fn fitting(&self, values: ArrayRef, cells: &Range<usize>) -> Result<ArrayRef> {
        if values.len() == cells.len() && values.data_type() == self.data_type() {
            return Ok(values);
        }
        Err(Error::damaged(format_args!(
            "it holds {} {} values where {} {} values belong",
            values.len(),
            values.data_type(),
            cells.len(),
            self.data_type()
        )))
    }

    #[inline]
    pub(crate) fn resident(&self) -> Result<Option<&Packed>> {
        if let Some(known) = self.column.resident.get() {
            return Ok(known.as_deref());
        }
        let found = self.source().resident().map_err(|e| self.blame(e))?;
        if found
            .as_ref()
            .is_some_and(|packed| packed.len() != self.cells() || packed.data_type() != self.data_type())
        {
            return Err(self.blame(Error::damaged("its length or type is not the one declared")));
        }
        Ok(self.column.resident.get_or_init(|| found.map(Box::new)).as_deref())
    }

    pub(crate) fn shared_name(&self) -> SmolStr {
        self.name.clone()
    }

    pub(crate) fn source(&self) -> &dyn Source {
        &self.column.source
    }

    pub(crate) fn slot(&self) -> &CacheSlot {
        &self.column.slot
    }

    /// Names this table in an error, unless a table that it is computed from has been named.
    pub(crate) fn blame(&self, error: Error) -> Error {
        if error.to_string().starts_with("table \"") {
            error
        } else {
            error.within(format_args!("table {:?}", self.name))
        }
    }
}

impl std::fmt::Debug for Table {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{:?}: {}", self.name, types::name(self.data_type()))
    }
}

struct InMemory(ArrayRef);

impl Source for InMemory {
    fn blocks(&self) -> Result<Blocks> {
        Ok(Blocks::even(self.0.len(), self.0.len()))
    }

    fn read(&self, cells: Range<usize>) -> Result<ArrayRef> {
        Ok(self.0.slice(cells.start, cells.len()))
    }

    fn resident(&self) -> Result<Option<Packed>> {
        Ok(Some(Packed::plain(self.0.clone())))
    }
}
