//! The bytes of an open Feather or Parquet file: its format, its footer and its checksums.

use std::fs::File;
use std::io::{self, Read};
use std::ops::Range;
use std::path::Path;

use arrow_buffer::Buffer;

use crate::limits::MAX_METADATA_BYTES;
use crate::seal::Seal;
use crate::{Error, ErrorKind, Result, paging};

/// The two ways to store a matrix.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    /// An Arrow IPC file, `.fmx`: by default uncompressed, and read in place.
    Feather,
    /// A Parquet file, `.pmx`: compressed, and decoded a page at a time.
    Parquet,
}

impl Format {
    /// `feather` or `parquet`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Feather => "feather",
            Self::Parquet => "parquet",
        }
    }

    pub(crate) fn magic(self) -> &'static [u8] {
        match self {
            Self::Feather => b"ARROW1",
            Self::Parquet => b"PAR1",
        }
    }

    /// The format that a file's first bytes announce. The error says what the file is instead.
    pub fn detect(head: &[u8]) -> Result<Self> {
        let found =
            [Self::Feather, Self::Parquet].into_iter().find(|format| head.starts_with(format.magic()));
        found.ok_or_else(|| {
            Error::invalid(match head {
                [] => "the file is empty",
                _ if head.starts_with(b"version https://git-lfs") => {
                    "this is a Git LFS pointer, not the data; run `git lfs pull`"
                }
                _ if head.starts_with(b"\x89HDF") => {
                    "this is an OMX (HDF5) file; convert it with `amx convert`"
                }
                _ if head.starts_with(b"FEA1") => {
                    "this is a Feather version 1 file; write it again as version 2"
                }
                _ => "this is not a Feather, Parquet or OMX file, or its first bytes are damaged",
            })
        })
    }
}

/// Opens a regular file, and reads up to 64 of its first bytes.
pub fn open_head(path: &Path) -> Result<(File, Vec<u8>)> {
    let kind = path.metadata()?.file_type();
    if kind.is_dir() {
        return Err(Error::new(
            ErrorKind::Io(io::ErrorKind::IsADirectory),
            "this is a directory, not a file",
        ));
    }
    if !kind.is_file() {
        return Err(Error::invalid("this is a pipe or a device, not a regular file"));
    }
    let file = File::open(path)?;
    let mut head = Vec::with_capacity(64);
    (&file).take(64).read_to_end(&mut head)?;
    Ok((file, head))
}

pub(crate) struct FileBytes {
    bytes: Buffer,
    format: Format,
    footer: Range<usize>,
    seal: Option<Seal>,
    /// The path, for messages. Bytes in memory have none.
    path: Option<String>,
}

impl FileBytes {
    pub fn map(path: &Path) -> Result<Self> {
        let (file, head) = open_head(path)?;
        Self::new(Format::detect(&head)?, paging::map(&file)?, Some(path.display().to_string()))
    }

    pub fn in_memory(bytes: Buffer) -> Result<Self> {
        Self::new(Format::detect(&bytes)?, bytes, None)
    }

    /// Both formats end with the footer, its length in four bytes, and the magic.
    fn new(format: Format, bytes: Buffer, path: Option<String>) -> Result<Self> {
        let ending = bytes.strip_suffix(format.magic()).and_then(<[u8]>::split_last_chunk);
        let (before, length) =
            ending.ok_or_else(|| Error::damaged("it is cut short, or its last bytes are wrong"))?;
        let length = u32::from_le_bytes(*length) as usize;
        let start = before
            .len()
            .checked_sub(length)
            .ok_or_else(|| Error::damaged("its footer is longer than the file"))?;
        check_metadata_size(length)?;
        let (footer, seal) = (start..before.len(), Seal::find(&bytes, start)?);
        Ok(Self { bytes, format, footer, seal, path })
    }

    pub fn format(&self) -> Format {
        self.format
    }

    /// The footer, without its length and the magic. Its checksum has been checked.
    pub fn footer(&self) -> Buffer {
        self.bytes.slice_with_length(self.footer.start, self.footer.len())
    }

    /// The whole file, with no checksum checked.
    pub fn bytes(&self) -> &Buffer {
        &self.bytes
    }

    pub fn is_mapped(&self) -> bool {
        self.path.is_some()
    }

    pub fn seal(&self) -> Option<&Seal> {
        self.seal.as_ref()
    }

    /// The range that an offset and a length from the file's metadata describe, if it lies
    /// before the footer.
    pub fn range(&self, offset: i64, length: i64) -> Result<Range<usize>> {
        let range =
            || Some(usize::try_from(offset).ok()?..usize::try_from(offset.checked_add(length)?).ok()?);
        range().filter(|range| length >= 0 && range.end <= self.footer.start).ok_or_else(|| {
            Error::damaged(format_args!(
                "{length} bytes at offset {offset} lie outside its {} bytes",
                self.bytes.len()
            ))
        })
    }

    /// The bytes of a [`range`](Self::range), once their checksums, if the file has any, match.
    pub fn checked(&self, range: Range<usize>) -> Result<Buffer> {
        if let Some(seal) = &self.seal {
            seal.check(&self.bytes, range.clone())?;
        }
        Ok(self.bytes.slice_with_length(range.start, range.len()))
    }

    /// Starts reading a range from the disk, without waiting for it.
    pub fn read_ahead(&self, range: Range<usize>) {
        if self.is_mapped() {
            paging::will_need(&self.bytes[range]);
        }
    }

    /// Unmaps the pages that have been read. They stay in the system's cache.
    pub fn release_pages(&self) {
        #[expect(unsafe_code, reason = "only a file's pages come back unchanged")]
        if self.is_mapped() {
            // SAFETY: a file with a path is the mapping that `paging::map` made.
            unsafe { paging::release(&self.bytes) };
        }
    }

    /// Names this file in an error that arose after it was opened.
    pub fn blame(&self, error: Error) -> Error {
        match &self.path {
            Some(path) => error.within(path),
            None => error,
        }
    }
}

impl std::fmt::Debug for FileBytes {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(self.path.as_deref().unwrap_or("bytes in memory"))
    }
}

pub(crate) fn check_metadata_size(bytes: usize) -> Result<()> {
    if bytes > MAX_METADATA_BYTES {
        return Err(Error::invalid(format_args!(
            "the metadata takes {bytes} bytes, and the limit is {} MiB",
            MAX_METADATA_BYTES >> 20
        )));
    }
    Ok(())
}
