//! One budget of threads for all the work of this process.
//!
//! Only the outermost loop runs in parallel: a loop inside one runs on its caller's thread.

mod crew;
mod pipeline;

use std::cell::Cell;
use std::num::NonZero;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

pub use pipeline::in_order;

use crate::process::lock;
use crate::{Error, Result};

const MAX_THREADS: usize = 256;

static COUNT: AtomicUsize = AtomicUsize::new(0);

thread_local!(static INSIDE_LOOP: Cell<bool> = const { Cell::new(false) });

/// The most threads that an operation uses: the number set, else the environment variable
/// `AMX_THREADS`, else the number of cores.
pub fn count() -> usize {
    if COUNT.load(Relaxed) == 0 {
        let asked =
            std::env::var("AMX_THREADS").ok().and_then(|text| text.trim().parse::<NonZero<usize>>().ok());
        set_count(asked.or_else(|| std::thread::available_parallelism().ok()).map_or(1, NonZero::get));
    }
    COUNT.load(Relaxed)
}

/// Sets the most threads that an operation uses. 0 restores the default.
pub fn set_count(threads: usize) {
    COUNT.store(threads.min(MAX_THREADS), Relaxed);
}

fn budget(tasks: usize) -> usize {
    if tasks < 2 || INSIDE_LOOP.get() { 1 } else { count().min(tasks) }
}

fn inside_loop<T>(work: impl FnOnce() -> T) -> T {
    struct Restore(bool);
    impl Drop for Restore {
        fn drop(&mut self) {
            INSIDE_LOOP.set(self.0);
        }
    }
    let _restore = Restore(INSIDE_LOOP.replace(true));
    work()
}

/// Runs `work` on every item, on all threads. Items start in order, and the error returned is
/// that of the earliest item that failed, whatever the number of threads.
pub fn for_each<I>(items: I, work: impl Fn(I::Item) -> Result<()> + Sync) -> Result<()>
where
    I: ExactSizeIterator + Send,
{
    let threads = budget(items.len());
    if threads == 1 {
        return { items }.try_for_each(work);
    }
    let queue = Mutex::new((items.enumerate(), None::<(usize, Error)>));
    let next = || {
        let (items, failure) = &mut *lock(&queue);
        if failure.is_some() { None } else { items.next() }
    };
    crew::run(threads - 1, &|| {
        inside_loop(|| {
            while let Some((at, item)) = next() {
                if let Err(error) = work(item) {
                    let failure = &mut lock(&queue).1;
                    if failure.as_ref().is_none_or(|(earliest, _)| at < *earliest) {
                        *failure = Some((at, error));
                    }
                }
            }
        });
    });
    lock(&queue).1.take().map_or(Ok(()), |(_, error)| Err(error))
}

/// The results of `work(0)` to `work(tasks - 1)`, computed on all threads.
pub fn map<T: Send>(tasks: usize, work: impl Fn(usize) -> Result<T> + Sync) -> Result<Vec<T>> {
    let mut results: Vec<Option<T>> = std::iter::repeat_with(|| None).take(tasks).collect();
    for_each(results.iter_mut().enumerate(), |(task, result)| work(task).map(|value| *result = Some(value)))?;
    Ok(results.into_iter().flatten().collect())
}
