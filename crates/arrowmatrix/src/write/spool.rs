//! Taking tables one at a time, as a model produces them.

use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use arrow_array::ArrayRef;

use crate::spill::Spill;
use crate::{Blocks, Result, Source, Table, types};

/// Keeps copies of tables on the disk until a file can be written from them, since every format
/// needs to know all its tables first. Its file has no name, and vanishes with the last table.
///
/// ```
/// # use arrowmatrix::{Axes, Format, Matrix, Spool, Table, WriteOptions};
/// # let folder = tempfile::tempdir()?;
/// let spool = Spool::new(folder.path())?;
/// let mut tables = Vec::new();
/// for period in ["AM", "PM"] {
///     let minutes = vec![1.5f32; 100 * 100];
///     tables.push(spool.keep(&Table::from_vec(format!("TIME__{period}"), minutes))?);
/// }
/// let skims = Matrix::new(Axes::new([100, 100])?, tables)?;
/// skims.write(folder.path().join("skims.fmx"), Format::Feather, &WriteOptions::default())?;
/// # Ok::<(), arrowmatrix::Error>(())
/// ```
pub struct Spool(Arc<Spill>);

impl Spool {
    /// A spool in `folder`, which is best the destination's.
    pub fn new(folder: impl AsRef<Path>) -> Result<Self> {
        Ok(Self(Arc::new(Spill::create(folder.as_ref())?)))
    }

    /// Copies a table to the disk, and returns a table that reads the copy.
    pub fn keep(&self, table: &Table) -> Result<Table> {
        table.check()?;
        let (mut pieces, mut cells) = (Vec::new(), 0);
        table.stream(|values| {
            for start in (0..values.len()).step_by(crate::table::PIECE_CELLS) {
                let piece = values.slice(start, crate::table::PIECE_CELLS.min(values.len() - start));
                pieces.push((cells + start, self.0.append(vec![piece])?));
            }
            cells += values.len();
            Ok(())
        })?;
        let spooled = Spooled { spill: Arc::clone(&self.0), cells, pieces };
        Ok(Table::new(table.name(), table.data_type().clone(), cells, spooled).with_attrs(table.attrs()?))
    }
}

struct Spooled {
    spill: Arc<Spill>,
    cells: usize,
    /// Each piece's first cell, and its place in the file.
    pieces: Vec<(usize, Range<u64>)>,
}

impl Source for Spooled {
    fn blocks(&self) -> Result<Blocks> {
        Ok(Blocks::starting_at(self.cells, self.pieces.iter().map(|(first, _)| *first).collect()))
    }

    fn read(&self, cells: Range<usize>) -> Result<ArrayRef> {
        let pieces = self.pieces.iter().filter(|(first, _)| cells.contains(first));
        let parts = pieces.map(|(_, extent)| self.spill.read(extent)).collect::<Result<Vec<_>>>()?.concat();
        types::concat(parts[0].data_type(), &parts)
    }
}
