//! Mapping a file, and telling the system which of its pages are about to be read.
//!
//! Left alone, the system answers each fault on a cold file with a wide read around it, and
//! waits. Announcing just the pages that a gather needs reads less, many at a time, in file
//! order. These are only hints, and where a system has none, they do nothing.
#![allow(unsafe_code)]

use std::fs::File;
use std::ops::Range;
use std::sync::Mutex;
use std::sync::atomic::{AtomicIsize, Ordering::Relaxed};

use arrow_buffer::Buffer;

use crate::{Result, threads};

/// The unit of read-ahead. A system with larger pages rounds it up.
const PAGE: usize = 4096;

pub(crate) const HUGE_PAGE: usize = 2 << 20;

/// Reading this many scattered pages takes about as long as reading their whole huge page.
const DENSE_PAGES: usize = 32;

/// The most threads that wait for the disk.
const DISK_WAITERS: usize = 16;

/// Pages this close together are read as one run: a request costs more than the bytes between.
const GAP_PAGES: usize = 4;

/// Systems cut a longer announcement short.
const LONGEST_HINT: usize = 128 << 10;

/// A table that was found in memory is trusted for about this many cells, or 2,000 calls.
const TRUST_CELLS: isize = 1 << 22;
const CALL_CELLS: usize = 1 << 11;

/// Maps a whole file for reading. The buffer and its slices keep the mapping alive.
pub(crate) fn map(file: &File) -> Result<Buffer> {
    // SAFETY: a mapping is sound while no one changes the file in place. Our writers only ever
    // rename a new file over it, and `Matrix::open` asks the same of other programs.
    let map = unsafe { memmap2::Mmap::map(file)? };
    Ok(bytes::Bytes::from_owner(map).into())
}

/// The whole pages that hold `values`, as a system call wants them.
#[cfg(unix)]
fn pages<T>(values: &[T]) -> (*mut libc::c_void, usize) {
    // SAFETY: this call has no preconditions.
    let before = values.as_ptr().addr() % unsafe { libc::sysconf(libc::_SC_PAGESIZE) } as usize;
    (values.as_ptr().cast::<u8>().wrapping_sub(before).cast_mut().cast(), before + size_of_val(values))
}

#[cfg(unix)]
fn advise<T>(values: &[T], advice: libc::c_int) {
    let (start, len) = pages(values);
    // SAFETY: the pages are mapped, and the advice given in this module changes no contents.
    unsafe { libc::madvise(start, len, advice) };
}

pub(crate) fn use_huge_pages<T>(_values: &[T]) {
    #[cfg(target_os = "linux")]
    advise(_values, libc::MADV_HUGEPAGE);
}

/// # Safety
/// The bytes must be a mapping from [`map`]: any other memory would be cleared.
pub(crate) unsafe fn release(_bytes: &[u8]) {
    #[cfg(target_os = "linux")]
    advise(_bytes, libc::MADV_DONTNEED);
}

/// Starts reading mapped bytes from the disk.
pub(crate) fn will_need(bytes: &[u8]) {
    for _part in bytes.chunks(LONGEST_HINT) {
        #[cfg(unix)]
        advise(_part, libc::MADV_WILLNEED);
    }
}

fn is_in_memory(_byte: &u8) -> bool {
    #[cfg(unix)]
    {
        let (page, mut state) = (pages(std::slice::from_ref(_byte)).0, 0);
        // SAFETY: the page is mapped, and one byte describes one page.
        let failed = unsafe { libc::mincore(page, 1, &raw mut state) } != 0;
        failed || state & 1 == 1
    }
    #[cfg(not(unix))]
    true
}

/// Whether a mapped table is in memory, as far as is known.
#[derive(Debug, Default)]
pub(crate) struct Warmth {
    /// Positive while the table is trusted to be in memory.
    trust: AtomicIsize,
    cold: Mutex<Announced>,
}

/// A bit for each page that has been announced. It is forgotten now and then, since the system
/// may have dropped the pages again.
#[derive(Debug, Default)]
struct Announced {
    pages: Vec<u64>,
    cells: usize,
    /// How many gathers in a row have needed no other pages.
    idle: usize,
}

impl Warmth {
    /// Whether `cells` can be gathered without read-ahead. Nearly always it makes no system call.
    #[inline]
    pub fn is_warm(&self, bytes: &[u8], cells: usize) -> bool {
        let trust = self.trust.load(Relaxed);
        if trust <= 0 {
            return self.probe(bytes);
        }
        self.trust.store(trust - (cells + CALL_CELLS) as isize, Relaxed);
        true
    }

    #[cold]
    fn probe(&self, bytes: &[u8]) -> bool {
        let step = (bytes.len() / 8).max(PAGE);
        let warm = bytes.iter().skip(step.min(bytes.len()) / 2).step_by(step).all(is_in_memory);
        self.trust.store(if warm { TRUST_CELLS } else { 0 }, Relaxed);
        warm
    }

    /// Announces the pages that hold the values at `offsets`, or adds them to those `ahead`.
    pub fn read_ahead<'a>(&self, bytes: &'a [u8], width: usize, offsets: &[u64], ahead: &mut Ahead<'a>) {
        if self.is_warm(bytes, offsets.len()) {
            return;
        }
        // Never waiting for the lock also keeps a forked child from waiting for ever.
        let Ok(mut known) = self.cold.try_lock() else { return };
        let skew = bytes.as_ptr().addr() % PAGE;
        if known.pages.is_empty() || known.cells > TRUST_CELLS as usize {
            *known = Announced {
                pages: vec![0; (skew + bytes.len()).div_ceil(PAGE * 64)],
                ..Announced::default()
            };
        }
        known.cells += offsets.len() + CALL_CELLS;
        let mut wanted = Vec::new();
        for page in offsets.iter().map(|&offset| (skew + offset as usize * width) / PAGE) {
            let (word, bit) = (&mut known.pages[page / 64], 1 << (page % 64));
            if *word & bit == 0 {
                *word |= bit;
                wanted.push(page);
            }
        }
        // A caller that stays on pages that it has seen is spared the checks for a while.
        known.idle = if wanted.is_empty() { known.idle + 1 } else { 0 };
        if known.idle > 2 {
            self.trust.store(TRUST_CELLS / 8, Relaxed);
        }
        drop(known);
        wanted.sort_unstable();
        let span = |pages: Range<usize>| {
            &bytes[(pages.start * PAGE).saturating_sub(skew)..bytes.len().min(pages.end * PAGE - skew)]
        };
        let huge_page = |page: &usize| (bytes.as_ptr().addr() / PAGE + page) / (HUGE_PAGE / PAGE);
        for pages in wanted.chunk_by(|a, b| huge_page(a) == huge_page(b)) {
            let is_dense = pages.len() >= DENSE_PAGES;
            for run in pages.chunk_by(|page, next| is_dense || next - page <= GAP_PAGES) {
                let run = span(run[0]..run[run.len() - 1] + 1);
                ahead.bytes += run.len();
                if is_dense { ahead.dense.push(run) } else { will_need(run) }
            }
        }
    }
}

/// What a gather has asked of the disk so far.
#[derive(Default)]
pub(crate) struct Ahead<'a> {
    pub bytes: usize,
    /// Runs that are worth reading whole, each within a huge page, and that have yet to be read.
    dense: Vec<&'a [u8]>,
}

impl Ahead<'_> {
    /// Reads the dense runs. Where files get huge pages, one fault reads a whole run for far less
    /// work than a hint, and later gathers are faster. But a fault waits, so it takes several
    /// threads to keep the disk busy.
    pub fn read_dense(self) {
        if self.dense.is_empty() {
            return;
        }
        let waiters = if threads::count() == 1 { 1 } else { (self.dense.len() / 4).clamp(1, DISK_WAITERS) };
        let mut shares = self.dense.chunks(self.dense.len().div_ceil(waiters));
        let read = |runs: &[&[u8]]| {
            for run in runs {
                std::hint::black_box(run[0]);
                if !is_in_memory(&run[run.len() - 1]) {
                    will_need(run);
                }
            }
        };
        std::thread::scope(|scope| {
            let own = shares.next().unwrap_or_default();
            for runs in shares {
                let _else_the_gather_reads_them =
                    std::thread::Builder::new().spawn_scoped(scope, || read(runs));
            }
            read(own);
        });
    }
}
