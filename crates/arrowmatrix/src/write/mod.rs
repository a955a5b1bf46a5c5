//! Writing any matrix as Feather or Parquet.

mod copying;
mod disk;
mod options;
mod output;
mod spool;

use std::io::Cursor;
use std::path::Path;

pub use options::{Codec, WriteOptions};
pub use output::Output;
pub use spool::Spool;

use crate::seal::Sink;
use crate::{Format, Matrix, Result, feather, parquet};

impl Matrix {
    /// Streams every table into a new file, on all threads, in bounded memory.
    ///
    /// The file takes its name only once it is whole and on the disk. The same matrix and
    /// options give the same bytes.
    pub fn write(&self, path: impl AsRef<Path>, format: Format, options: &WriteOptions) -> Result<()> {
        let least_bytes = match format {
            Format::Feather => feather::least_bytes(self, options),
            Format::Parquet => 0,
        };
        let mut output = Output::create(path.as_ref(), options.overwrite, least_bytes)?;
        self.encode(&mut output, format, options).map_err(|e| output.blame(e))?;
        output.commit(&options.progress)
    }

    /// The bytes that [`write`](Self::write) would put in a file.
    pub fn to_bytes(&self, format: Format, options: &WriteOptions) -> Result<Vec<u8>> {
        let mut bytes = Cursor::new(Vec::new());
        self.encode(&mut bytes, format, options)?;
        Ok(bytes.into_inner())
    }

    fn encode(&self, sink: &mut dyn Sink, format: Format, options: &WriteOptions) -> Result<()> {
        options.check()?;
        self.copying(&options.progress, || match format {
            Format::Feather => feather::write(self, sink, options),
            Format::Parquet => parquet::write(self, sink, options),
        })
    }

    /// The cells of all tables together.
    pub fn total_cells(&self) -> u64 {
        self.shape().cells() as u64 * self.tables().len() as u64
    }
}
