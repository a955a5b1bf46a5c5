//! Chunks that wait to be placed: in memory while they fit, and in a temporary file after that.

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use arrowmatrix::{Result, threads};

use super::input::Chunk;
use arrowmatrix::spill::Spill;

/// The bytes of rows that an import holds. With the readers' and the writer's buffers, a
/// conversion then stays under 512 MB.
pub(super) const MEMORY: usize = 192 << 20;

/// The memory that the piles of one import share, and the folder for what does not fit.
pub(super) struct Room {
    pub bytes: usize,
    pub folder: PathBuf,
    held: AtomicUsize,
}

impl Room {
    pub fn new(bytes: usize, folder: &Path) -> Self {
        Self { bytes, folder: folder.to_owned(), held: AtomicUsize::new(0) }
    }

    /// The bytes to bring back from the disk at once. Piles that stayed in memory leave less.
    pub fn load(&self) -> usize {
        ((self.bytes - self.held.load(Relaxed)) / 2).max(self.bytes / 4)
    }
}

#[derive(Default)]
pub(super) struct Pile {
    pub rows: usize,
    pub bytes: usize,
    held: Vec<Chunk>,
    spilled: Option<(Spill, Vec<Range<u64>>)>,
}

impl Pile {
    /// Adds chunks. Once they do not fit, the whole pile moves to the disk.
    pub fn add(&mut self, chunks: Vec<Chunk>, room: &Room) -> Result<()> {
        let bytes = chunks.iter().map(size).fold(0, usize::saturating_add);
        if self.spilled.is_none() && bytes <= room.bytes - room.held.load(Relaxed) {
            room.held.fetch_add(bytes, Relaxed);
            self.rows += chunks.iter().map(|chunk| chunk[0].len()).sum::<usize>();
            self.bytes += bytes;
            self.held.extend(chunks);
            return Ok(());
        }
        if self.spilled.is_none() {
            room.held.fetch_sub(self.bytes, Relaxed);
            let held = std::mem::take(self).held;
            self.spill(held, room)?;
        }
        self.spill(chunks, room)
    }

    /// Adds chunks straight to the disk.
    pub fn spill(&mut self, chunks: Vec<Chunk>, room: &Room) -> Result<()> {
        let (file, extents) = match &mut self.spilled {
            Some(spilled) => spilled,
            empty => empty.insert((Spill::create(&room.folder)?, Vec::new())),
        };
        self.rows += chunks.iter().map(|chunk| chunk[0].len()).sum::<usize>();
        let added = map_owned(chunks, |chunk| file.append(chunk))?;
        self.bytes += added.iter().map(|extent| (extent.end - extent.start) as usize).sum::<usize>();
        extents.extend(added);
        Ok(())
    }

    pub fn is_in_memory(&self) -> bool {
        self.spilled.is_none()
    }

    /// Hands over the chunks in order, about `bytes` of them at a time if they are on the disk.
    pub fn drain(self, bytes: usize, mut take: impl FnMut(Vec<Chunk>) -> Result<()>) -> Result<()> {
        let Some((file, extents)) = self.spilled else { return take(self.held) };
        let mut rest = extents.as_slice();
        while !rest.is_empty() {
            let mut total = 0;
            let fits = |extent: &&Range<u64>| {
                total += (extent.end - extent.start) as usize;
                total <= bytes
            };
            let (load, later) = rest.split_at(rest.iter().take_while(fits).count().max(1));
            take(threads::map(load.len(), |at| file.read(&load[at]))?)?;
            rest = later;
        }
        Ok(())
    }
}

pub(super) fn size(chunk: &Chunk) -> usize {
    chunk.iter().map(|column| column.get_array_memory_size()).sum()
}

/// Maps on all threads. Each item is freed as soon as it is done.
pub(super) fn map_owned<T: Send, U: Send>(
    items: Vec<T>,
    work: impl Fn(T) -> Result<U> + Sync,
) -> Result<Vec<U>> {
    let items: Vec<Mutex<Option<T>>> = items.into_iter().map(|item| Mutex::new(Some(item))).collect();
    threads::map(items.len(), |at| {
        work(items[at].lock().ok().and_then(|mut item| item.take()).expect("each item is taken once"))
    })
}
