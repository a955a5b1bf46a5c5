//! Taking tables one at a time, as a model produces them.

use std::fs::File;
use std::io::{BufWriter, Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::path::Path;
use std::sync::{Arc, Mutex};

use arrow_array::{Array, ArrayRef};
use arrow_buffer::MutableBuffer;
use arrow_ipc::reader::StreamReader;
use arrow_ipc::writer::StreamWriter;
use arrow_schema::DataType;

use crate::process::lock;
use crate::{Blocks, Error, Result, Source, Table, types};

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
pub struct Spool(Arc<Mutex<File>>);

impl Spool {
    /// A spool in `folder`, which is best the destination's.
    pub fn new(folder: impl AsRef<Path>) -> Result<Self> {
        let folder = folder.as_ref();
        let file = tempfile::tempfile_in(folder).map_err(|e| Error::from(e).within(folder.display()))?;
        Ok(Self(Arc::new(Mutex::new(file))))
    }

    /// Copies a table to the disk, and returns a table that reads the copy.
    pub fn keep(&self, table: &Table) -> Result<Table> {
        table.check()?;
        let mut pieces = Vec::new();
        let mut cells = 0;
        table.stream(|values| {
            let mut file = lock(&self.0);
            let start = file.seek(SeekFrom::End(0))?;
            let raw = types::value_bytes(&values).filter(|_| values.null_count() == 0);
            if let Some(bytes) = &raw {
                file.write_all(bytes)?;
            } else {
                let batch = arrow_array::RecordBatch::try_from_iter([("", values.clone())])?;
                let mut stream = StreamWriter::try_new(BufWriter::new(&mut *file), &batch.schema())?;
                stream.write(&batch)?;
                stream.into_inner()?.flush()?;
            }
            pieces.push(Piece { first: cells, bytes: start..file.stream_position()?, raw: raw.is_some() });
            cells += values.len();
            Ok(())
        })?;
        let spooled =
            Spooled { file: Arc::clone(&self.0), data_type: table.data_type().clone(), cells, pieces };
        Ok(Table::new(table.name(), table.data_type().clone(), cells, spooled).with_attrs(table.attrs()?))
    }
}

struct Piece {
    first: usize,
    bytes: Range<u64>,
    /// Bare fixed-width values, and not an Arrow stream.
    raw: bool,
}

struct Spooled {
    file: Arc<Mutex<File>>,
    data_type: DataType,
    cells: usize,
    pieces: Vec<Piece>,
}

impl Source for Spooled {
    fn blocks(&self) -> Result<Blocks> {
        Ok(Blocks::starting_at(self.cells, self.pieces.iter().map(|piece| piece.first).collect()))
    }

    fn read(&self, cells: Range<usize>) -> Result<ArrayRef> {
        let read = |piece: &Piece| {
            let mut bytes = MutableBuffer::from_len_zeroed((piece.bytes.end - piece.bytes.start) as usize);
            let mut file = lock(&self.file);
            file.seek(SeekFrom::Start(piece.bytes.start))?;
            file.read_exact(&mut bytes)?;
            drop(file);
            if piece.raw {
                return types::from_bytes(&self.data_type, bytes.into(), None);
            }
            let batch = StreamReader::try_new(&bytes[..], None)?.next();
            Ok(batch.ok_or_else(|| Error::damaged("a spooled table is cut short"))??.column(0).clone())
        };
        let parts = self.pieces.iter().filter(|piece| cells.contains(&piece.first)).map(read);
        types::concat(&self.data_type, &parts.collect::<Result<Vec<_>>>()?)
    }
}
