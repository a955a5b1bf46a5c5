//! Checksums of every byte of a file, the same in both formats.
//!
//! The seal lies just before the footer, where other readers never look. It divides all earlier
//! bytes into spans with a CRC-32 each, so a read checks only the spans that it touches, page
//! headers and indexes included. `spec/format.md` gives the layout.

use std::collections::VecDeque;
use std::io::{self, Seek, SeekFrom, Write};
use std::ops::Range;

use crate::{Error, Result};

const MAGIC: &[u8; 8] = b"AMXSEAL1";
const ENTRY: usize = 16;
const TRAILER: usize = 32;

fn word(bytes: &[u8], at: usize) -> u64 {
    u64::from_le_bytes(bytes[at..at + 8].try_into().expect("eight bytes"))
}

fn crc(bytes: &[u8]) -> u64 {
    crc32fast::hash(bytes).into()
}

/// Where a file's list of spans is.
pub(crate) struct Seal {
    start: usize,
    spans: usize,
}

impl Seal {
    /// Looks before the footer for a seal and, if there is one, checks the footer against it.
    pub fn find(file: &[u8], footer: usize) -> Result<Option<Self>> {
        // The magic stands twice, so that damage to one copy cannot switch the checks off.
        let marked = |at: &usize| [8, 24].iter().any(|copy| file[at + copy..].starts_with(MAGIC));
        let Some(at) = footer.checked_sub(TRAILER).filter(marked) else { return Ok(None) };
        let spans = usize::try_from(word(file, at + 16)).unwrap_or(usize::MAX);
        match at.checked_sub(spans.saturating_mul(ENTRY)) {
            Some(start) if word(file, at) == crc(&file[at + 8..]) => Ok(Some(Self { start, spans })),
            _ => Err(Error::damaged("the checksum of its metadata and lookups does not match")),
        }
    }

    /// A checksum of all the checksums, which tells one file's contents from another's.
    pub fn fingerprint(&self, file: &[u8]) -> u64 {
        let at = self.start + self.spans * ENTRY;
        crc(&file[self.start..at]) << 32 | word(file, at)
    }

    pub fn spans(&self) -> usize {
        self.spans
    }

    fn end(&self, file: &[u8], span: usize) -> usize {
        usize::try_from(word(file, self.start + span * ENTRY)).unwrap_or(usize::MAX)
    }

    /// The bytes that a span claims to cover.
    pub fn span(&self, file: &[u8], span: usize) -> Range<usize> {
        span.checked_sub(1).map_or(0, |before| self.end(file, before))..self.end(file, span)
    }

    pub fn is_sound(&self, file: &[u8], span: usize) -> bool {
        let range = self.span(file, span);
        let leaves_gap = span + 1 == self.spans && range.end != self.start;
        !leaves_gap
            && file[..self.start]
                .get(range)
                .is_some_and(|bytes| crc(bytes) == word(file, self.start + span * ENTRY + 8))
    }

    /// Checks every span that overlaps `range`.
    pub fn check(&self, file: &[u8], range: Range<usize>) -> Result<()> {
        let entries = file[self.start..][..self.spans * ENTRY].as_chunks::<ENTRY>().0;
        let mut span = entries.partition_point(|entry| word(entry, 0) <= range.start as u64);
        let mut checked = range.start;
        while checked < range.end {
            if span == self.spans || self.span(file, span).start > checked || !self.is_sound(file, span) {
                return Err(Error::damaged(format_args!("the checksum near byte {checked} does not match")));
            }
            checked = self.end(file, span);
            span += 1;
        }
        Ok(())
    }
}

/// Where a sealed file goes: a file, or memory.
pub(crate) trait Sink: Write + Seek + Send {}

impl<T: Write + Seek + Send> Sink for T {}

/// Writes a file's body, and keeps the checksums of its spans.
pub(crate) struct SealWriter<'a> {
    sink: &'a mut dyn Sink,
    span_bytes: u64,
    position: u64,
    open: crc32fast::Hasher,
    spans: Vec<[u64; 2]>,
    cuts: VecDeque<u64>,
}

/// Room that was left for a header whose content is known only later.
pub(crate) struct Reserved {
    pub offset: u64,
    pub len: usize,
    span: usize,
}

impl<'a> SealWriter<'a> {
    /// A span is at most `span_bytes` long: the least that a checked read has to look at.
    pub fn new(sink: &'a mut dyn Sink, span_bytes: u64) -> Self {
        Self {
            sink,
            span_bytes,
            position: 0,
            open: crc32fast::Hasher::new(),
            spans: Vec::new(),
            cuts: VecDeque::new(),
        }
    }

    pub fn position(&self) -> u64 {
        self.position
    }

    /// Ends a span at this offset, here or further on. Writers cut between tables, so that
    /// damage is traced to one table and spares the others.
    pub fn cut_at(&mut self, offset: u64) {
        if offset > self.position {
            self.cuts.push_back(offset);
        } else {
            self.cut();
        }
    }

    fn span_start(&self) -> u64 {
        self.spans.last().map_or(0, |[end, _]| *end)
    }

    /// Ends a span here.
    pub fn cut(&mut self) {
        if self.position > self.span_start() {
            self.spans.push([self.position, std::mem::take(&mut self.open).finalize().into()]);
        }
    }

    /// Writes zeros up to the next multiple of `alignment`.
    pub fn align(&mut self, alignment: u64) -> io::Result<()> {
        self.write_all(&vec![0; (self.position.next_multiple_of(alignment) - self.position) as usize])
    }

    /// Leaves `len` bytes, a span of their own, to [`fill`](Self::fill) later.
    pub fn reserve(&mut self, len: usize) -> io::Result<Reserved> {
        self.cut();
        let reserved = Reserved { offset: self.position, len, span: self.spans.len() };
        self.sink.write_all(&vec![0; len])?;
        self.position += len as u64;
        self.cut();
        Ok(reserved)
    }

    pub fn fill(&mut self, reserved: &Reserved, bytes: &[u8]) -> io::Result<()> {
        assert_eq!(bytes.len(), reserved.len, "a header fills its room exactly");
        self.spans[reserved.span][1] = crc(bytes);
        self.sink.seek(SeekFrom::Start(reserved.offset))?;
        self.sink.write_all(bytes)?;
        self.sink.seek(SeekFrom::Start(self.position)).map(drop)
    }

    /// Writes the seal, then `ending`: the footer with its length and the format's magic.
    pub fn finish(mut self, ending: &[u8]) -> Result<()> {
        crate::file::check_metadata_size(ending.len())?;
        self.align(8)?;
        self.cut();
        let entries: Vec<u8> = self.spans.iter().flatten().flat_map(|word| word.to_le_bytes()).collect();
        let tail = [MAGIC, &(self.spans.len() as u64).to_le_bytes(), MAGIC, ending].concat();
        for part in [&entries[..], &crc(&tail).to_le_bytes(), &tail] {
            self.sink.write_all(part)?;
        }
        Ok(self.sink.flush()?)
    }
}

impl Write for SealWriter<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.sink.write_all(bytes)?;
        let mut rest = bytes;
        while !rest.is_empty() {
            let end =
                (self.span_start() + self.span_bytes).min(self.cuts.front().copied().unwrap_or(u64::MAX));
            let part;
            (part, rest) = rest.split_at(rest.len().min((end - self.position) as usize));
            self.open.update(part);
            self.position += part.len() as u64;
            if self.position == end {
                self.cut();
                while self.cuts.pop_front_if(|cut| *cut <= end).is_some() {}
            }
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
