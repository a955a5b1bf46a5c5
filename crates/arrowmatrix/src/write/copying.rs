//! What every writer does around its reading of a whole matrix.

use std::sync::mpsc::{RecvTimeoutError, channel};
use std::time::Duration;

use crate::{Matrix, Progress, Result, threads};

/// Smaller files may stay mapped.
const LARGE_BYTES: usize = 128 << 20;
const RELEASE_EVERY: Duration = Duration::from_millis(5);

impl Matrix {
    /// Runs `write`, which reads this matrix from end to end.
    ///
    /// First it checks the tables that are read in place, and so unchecked: a damaged value must
    /// not come out under a fresh checksum. Meanwhile it keeps letting go of the mapped pages that
    /// have been read, which would otherwise count as the process's memory.
    pub fn copying<T>(&self, progress: &Progress, write: impl FnOnce() -> Result<T>) -> Result<T> {
        let mapped = || self.files.iter().filter(|file| file.is_mapped()).map(|file| file.bytes());
        std::thread::scope(|scope| {
            let (_writing, written) = channel::<()>();
            if mapped().map(|bytes| bytes.len()).sum::<usize>() > LARGE_BYTES {
                std::thread::Builder::new().spawn_scoped(scope, move || {
                    while written.recv_timeout(RELEASE_EVERY) == Err(RecvTimeoutError::Timeout) {
                        self.files.iter().for_each(|file| file.release_pages());
                    }
                })?;
            }
            threads::for_each(self.tables().iter(), |table| {
                table.check().and_then(|()| progress.advance(0))
            })?;
            write()
        })
    }
}
