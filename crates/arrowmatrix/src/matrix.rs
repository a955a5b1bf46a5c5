//! Same-shape tables with their axes and attributes: an open file, or a view of some.

use std::path::Path;
use std::sync::Arc;

use arrow_buffer::Buffer;
use foldhash::{HashMap, HashMapExt};
use smol_str::SmolStr;

use crate::file::FileBytes;
use crate::limits::MAX_TABLES;
use crate::{Attrs, Axes, Error, Format, Result, Shape, Table, feather, parquet};

/// Tables of one shape. It is `Send` and `Sync`, and clones share their files.
///
/// ```
/// use arrowmatrix::{Axes, Format, Matrix, Table, WriteOptions};
/// # let folder = tempfile::tempdir()?;
/// # let path = folder.path().join("skims.fmx");
///
/// let dist = Table::from_vec("DIST", vec![0.5, 2.0, 2.5, 0.75]);
/// Matrix::new(Axes::new([2, 2])?, [dist])?.write(&path, Format::Feather, &WriteOptions::default())?;
///
/// let skims = Matrix::open(&path)?;
/// assert_eq!(skims.get_rc::<f64>("DIST", (&[0, 1], &[1, 1]))?, [2.0, 0.75]);
/// # Ok::<(), arrowmatrix::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Matrix {
    axes: Arc<Axes>,
    tables: Vec<Table>,
    by_name: HashMap<SmolStr, usize>,
    attrs: Attrs,
    /// Where it came from.
    pub origin: Origin,
    pub(crate) files: Vec<Arc<FileBytes>>,
}

/// What a matrix's file says of itself.
#[derive(Clone, Debug, Default)]
pub struct Origin {
    /// The file's format in a word: `feather`, `parquet`, `omx`, and so on. Empty if there is no file.
    pub format: &'static str,
    /// The file's `OMX_VERSION`.
    pub omx_version: Option<String>,
    /// The version of the arrowmatrix format, if the file states one.
    pub format_version: Option<u32>,
    /// What the file holds that the matrix does not, each as a sentence that names it.
    pub left_out: Vec<String>,
}

impl Matrix {
    /// A matrix of these tables, which need different names and the axes' number of cells.
    pub fn new(axes: impl Into<Arc<Axes>>, tables: impl IntoIterator<Item = Table>) -> Result<Self> {
        let (axes, tables): (Arc<Axes>, Vec<Table>) = (axes.into(), tables.into_iter().collect());
        check_table_count(tables.len())?;
        let mut by_name = HashMap::with_capacity(tables.len());
        for (position, table) in tables.iter().enumerate() {
            let (name, shape) = (table.name(), axes.shape());
            if table.cells() != shape.cells() {
                return Err(Error::invalid(format_args!(
                    "table {name:?} has {} cells, but the shape {shape} has {}",
                    table.cells(),
                    shape.cells()
                )));
            }
            if by_name.insert(table.shared_name(), position).is_some() {
                return Err(Error::invalid(format_args!(
                    "there are two tables named {name:?}; names must not be duplicates"
                )));
            }
        }
        Ok(Self { axes, tables, by_name, attrs: Attrs::new(), origin: Origin::default(), files: Vec::new() })
    }

    /// Maps a Feather or Parquet file, told apart by content, and reads only its metadata.
    ///
    /// The file may be replaced or deleted while it is open, but not changed in place.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        FileBytes::map(path).and_then(Self::from_file).map_err(|e| e.within(path.display()))
    }

    /// Opens the bytes of a Feather or Parquet file.
    pub fn from_bytes(bytes: impl Into<Buffer>) -> Result<Self> {
        FileBytes::in_memory(bytes.into()).and_then(Self::from_file)
    }

    fn from_file(file: FileBytes) -> Result<Self> {
        let file = Arc::new(file);
        let mut matrix = crate::guard(|| match file.format() {
            Format::Feather => feather::open(&file),
            Format::Parquet => parquet::open(&file),
        })?;
        matrix.origin.format = file.format().name();
        matrix.files.push(file);
        Ok(matrix)
    }

    /// The length of each dimension.
    pub fn shape(&self) -> &Shape {
        self.axes.shape()
    }

    /// The shape, the dimensions' names and the lookups.
    pub fn axes(&self) -> &Arc<Axes> {
        &self.axes
    }

    /// The file's attributes.
    pub fn attrs(&self) -> &Attrs {
        &self.attrs
    }

    /// The same matrix with these attributes.
    #[must_use]
    pub fn with_attrs(self, attrs: Attrs) -> Self {
        Self { attrs, ..self }
    }

    /// The tables, in the file's order.
    pub fn tables(&self) -> &[Table] {
        &self.tables
    }

    /// The tables' names, in the file's order.
    pub fn names(&self) -> impl ExactSizeIterator<Item = &str> {
        self.tables.iter().map(Table::name)
    }

    /// Whether a table has that name.
    pub fn contains(&self, name: &str) -> bool {
        self.by_name.contains_key(name)
    }

    /// The table of that name.
    #[inline]
    pub fn table(&self, name: &str) -> Result<&Table> {
        match self.by_name.get(name) {
            Some(&position) => Ok(&self.tables[position]),
            None => Err(Error::unknown("table", name, self.names())),
        }
    }

    /// A view with other axes and tables, which keeps this matrix's attributes and origin.
    pub fn view(&self, axes: impl Into<Arc<Axes>>, tables: impl IntoIterator<Item = Table>) -> Result<Self> {
        let (attrs, origin, files) = (self.attrs.clone(), self.origin.clone(), self.files.clone());
        Ok(Self { attrs, origin, files, ..Self::new(axes, tables)? })
    }

    /// A view of the named tables, in that order.
    pub fn select(&self, names: &[impl AsRef<str>]) -> Result<Self> {
        let tables = names.iter().map(|name| self.table(name.as_ref()).cloned());
        self.view(self.axes.clone(), tables.collect::<Result<Vec<_>>>()?)
    }
}

pub(crate) fn check_table_count(count: usize) -> Result<()> {
    if count > MAX_TABLES {
        return Err(Error::invalid(format_args!("there are {count} tables, and the limit is {MAX_TABLES}")));
    }
    Ok(())
}
