//! Long work that reports its progress and stops on Ctrl-C.

use std::sync::mpsc::{RecvTimeoutError, channel};
use std::time::Duration;

use arrowmatrix::{Progress, Result};
use pyo3::prelude::*;

use crate::errors::OrRaise;

const POLL: Duration = Duration::from_millis(50);

/// Runs `work` on a thread of its own. Python handles signals only on the thread that it called
/// from, so that one waits, without the GIL, and now and then calls `report(done, total)`.
pub fn run<T: Send>(
    py: Python<'_>,
    report: Option<&Py<PyAny>>,
    work: impl FnOnce(&Progress) -> Result<T> + Send,
) -> PyResult<T> {
    let progress = &Progress::default();
    let attend = |py: Python<'_>| {
        py.check_signals()?;
        report.map_or(Ok(()), |report| report.call1(py, progress.counts()).map(drop))
    };
    let result = py.detach(|| {
        std::thread::scope(|scope| {
            let (running, ended) = channel::<()>();
            let worker = std::thread::Builder::new().spawn_scoped(scope, move || {
                let _dropped_at_the_end = running;
                work(progress)
            })?;
            let mut attended = Ok(());
            while attended.is_ok() && ended.recv_timeout(POLL) == Err(RecvTimeoutError::Timeout) {
                attended = Python::attach(attend);
            }
            if attended.is_err() {
                progress.cancel();
            }
            let result = worker.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
            attended.and_then(|()| result.or_raise())
        })
    })?;
    attend(py)?;
    Ok(result)
}
