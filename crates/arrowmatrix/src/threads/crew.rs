//! Lends a borrowed job to a private rayon pool, without ever waiting for a thread to wake.
//!
//! A rayon scope waits for every job that it spawned, so a gather of 100 µs would wait 50 µs or
//! more for a sleeping thread, and much longer for one that is busy with another caller's work.
//! Here the caller starts at once, and waits only for the helpers that did join in.
#![allow(unsafe_code)]

use std::any::Any;
use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::{Arc, Mutex, RwLock};
use std::time::{Duration, Instant};

use rayon::{ThreadPool, ThreadPoolBuilder};

use crate::process::{PerProcess, lock};

type Job = dyn Fn() + Sync;

/// Helpers hold the read lock while they run the job. Taking the write lock recalls it.
struct Loan {
    job: RwLock<Option<&'static Job>>,
    panic: Mutex<Option<Box<dyn Any + Send>>>,
}

/// How long a thread waits for another without sleeping, which would cost about as much.
const SPIN: Duration = Duration::from_micros(100);

fn pool() -> Option<Arc<ThreadPool>> {
    static POOL: PerProcess<Mutex<Option<Arc<ThreadPool>>>> = PerProcess::new();
    let size = super::count().max(2) - 1;
    let mut pool = lock(POOL.get());
    if pool.as_ref().is_none_or(|pool| pool.current_num_threads() != size) {
        *pool = ThreadPoolBuilder::new()
            .num_threads(size)
            .thread_name(|n| format!("amx-{n}"))
            .build()
            .ok()
            .map(Arc::new);
    }
    pool.clone()
}

/// Runs `job` on this thread, and on as many of `helpers` others as get to it in time.
pub(super) fn run(helpers: usize, job: &(dyn Fn() + Sync + '_)) {
    let Some(pool) = pool() else { return job() };
    // SAFETY: `Recall` removes the reference, under the write lock, before this function
    // returns or unwinds. Helpers use it only while they hold the read lock.
    let lent = unsafe { std::mem::transmute::<&(dyn Fn() + Sync + '_), &'static Job>(job) };
    let loan = Arc::new(Loan { job: RwLock::new(Some(lent)), panic: Mutex::new(None) });
    let recall = Recall(&loan);
    for _ in 0..helpers {
        let loan = Arc::clone(&loan);
        pool.spawn(move || {
            if let Ok(held) = loan.job.try_read()
                && let Some(job) = *held
                && let Err(payload) = catch_unwind(AssertUnwindSafe(job))
            {
                *lock(&loan.panic) = Some(payload);
            }
            linger();
        });
    }
    job();
    drop(recall);
    if let Some(payload) = lock(&loan.panic).take() {
        resume_unwind(payload);
    }
}

/// Keeps a helper awake for a moment, since a model's next gather usually follows at once.
fn linger() {
    thread_local!(static UNTIL: Cell<Option<Instant>> = const { Cell::new(None) });
    // A job that was picked up in the loop below only gives that loop more time.
    if UNTIL.replace(Some(Instant::now() + SPIN)).is_none() {
        while UNTIL.get().is_some_and(|until| Instant::now() < until) {
            rayon::yield_now();
            std::thread::yield_now();
        }
        UNTIL.set(None);
    }
}

struct Recall<'a>(&'a Loan);

impl Drop for Recall<'_> {
    fn drop(&mut self) {
        let start = Instant::now();
        while start.elapsed() < SPIN {
            if let Ok(mut job) = self.0.job.try_write() {
                *job = None;
                return;
            }
            std::hint::spin_loop();
        }
        *self.0.job.write().unwrap_or_else(std::sync::PoisonError::into_inner) = None;
    }
}
