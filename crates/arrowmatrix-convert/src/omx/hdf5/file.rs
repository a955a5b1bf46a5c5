//! Opening an HDF5 file and listing its groups.

use std::fs;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::Path;

use arrowmatrix::limits::MAX_TABLES;
use arrowmatrix::{Attrs, Error, Format, Result, open_head};
use rust_hdf5::format::FormatContext;
use rust_hdf5::format::global_heap::{GlobalHeapCollection, decode_vlen_reference};
use rust_hdf5::{H5File, H5Group, LinkClass};

use super::{Dataset, attempt};

const SIGNATURE: &[u8] = b"\x89HDF\r\n\x1a\n";

/// Whether a file that begins with `head` is HDF5, whose signature may follow a user block.
pub(crate) fn is_hdf5(path: &Path, head: &[u8]) -> bool {
    let after_user_block = |file: fs::File| {
        let mut probes =
            (9..32).map_while(|power| read_at(&file, 1 << power, 8).ok().filter(|b| b.len() == 8));
        probes.any(|bytes| bytes == SIGNATURE)
    };
    head.starts_with(&SIGNATURE[..4])
        || Format::detect(head).is_err() && fs::File::open(path).is_ok_and(after_user_block)
}

fn read_at(mut file: &fs::File, offset: u64, most: usize) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    file.seek(SeekFrom::Start(offset))?;
    file.take(most as u64).read_to_end(&mut bytes)?;
    Ok(bytes)
}

pub struct File {
    library: H5File,
    bytes: fs::File,
}

/// What a name in a group stands for.
pub enum Member {
    Dataset(Dataset),
    Group,
    /// Something that we do not read, and what it is.
    Other(String),
}

impl File {
    pub fn open(path: &Path) -> Result<Self> {
        let (bytes, _) = open_head(path)?;
        // HDF5 files are changed in place, so the lock is what keeps a half-written one out. The
        // library's choices are to ignore another's lock, or to refuse disks that have no locks.
        if let Err(fs::TryLockError::WouldBlock) = bytes.try_lock_shared() {
            let cause = "the file is open for writing, here or in another program; close it first";
            return Err(io::Error::new(io::ErrorKind::ResourceBusy, cause).into());
        }
        Ok(Self { library: attempt(|| H5File::options().best_effort_locking().open(path))?, bytes })
    }

    fn group(&self, path: &str) -> Result<H5Group> {
        let root = self.library.root_group();
        if path.is_empty() { Ok(root) } else { attempt(|| root.group(path)) }
    }

    /// The members of a group, in the file's own order. The root's path is empty.
    pub fn members(&self, path: &str) -> Result<Vec<(String, Member)>> {
        let group = self.group(path)?;
        let names = attempt(|| group.link_names())?;
        if names.len() > MAX_TABLES {
            return Err(Error::invalid(format_args!(
                "/{path} has {} members, and the limit is {MAX_TABLES}",
                names.len()
            )));
        }
        let (groups, types) = (attempt(|| group.group_names())?, attempt(|| group.named_datatype_names())?);
        let member = |name: &String| {
            let full = format!("{path}/{name}");
            Ok(match attempt(|| group.link_class(name))? {
                LinkClass::Soft { path: target } if !self.is_inside(path, &target) => {
                    Member::Other(format!("it is a link to {target:?}, which is not in this file"))
                }
                LinkClass::External { file, .. } => {
                    Member::Other(format!("it is a link to the file {file:?}"))
                }
                LinkClass::UserDefined { .. } => Member::Other("it is a link of an unknown kind".into()),
                _ if groups.contains(name) => Member::Group,
                _ if types.contains(name) => Member::Other("it is a named type".into()),
                _ => Dataset::open(attempt(|| self.library.dataset(&full))?)?
                    .map_or_else(Member::Other, Member::Dataset),
            })
        };
        let named = |name: String| -> Result<_> {
            let found: Result<Member> = member(&name);
            found.map_err(|e| e.within(format_args!("{:?}", format!("{path}/{name}")))).map(|m| (name, m))
        };
        names.into_iter().map(named).collect()
    }

    /// Whether a link's target is reached by hard links alone. A file never makes us open another.
    fn is_inside(&self, from: &str, target: &str) -> bool {
        let mut parent = if target.starts_with('/') { String::new() } else { from.to_owned() };
        target.split('/').filter(|step| !step.is_empty()).all(|step| {
            let class = self.group(&parent).and_then(|group| attempt(|| group.link_class(step)));
            parent = format!("{parent}/{step}");
            matches!(class, Ok(LinkClass::Hard))
        })
    }

    /// A group's attributes. Those that cannot be held go in `left_out`, with the reason.
    pub fn group_attrs(&self, path: &str, left_out: &mut Vec<(String, String)>) -> Result<Attrs> {
        let group = self.group(path)?;
        self.read_attrs(attempt(|| group.attr_names())?, |name| group.attr(name), left_out)
    }

    /// The bytes behind variable-length strings. The library hands out only those that are UTF-8.
    pub(super) fn heap_strings(&self, references: &[u8], count: usize) -> Result<Vec<Vec<u8>>> {
        let width = references.len() / count.max(1);
        let size = width.saturating_sub(8) as u8;
        let context = FormatContext { sizeof_addr: size, sizeof_size: size };
        let string = |reference| -> rust_hdf5::Result<Vec<u8>> {
            let (len, address, index) = decode_vlen_reference(reference, &context)?;
            if len == 0 {
                return Ok(Vec::new());
            }
            let start = address.saturating_add(self.library.userblock_size());
            let size = GlobalHeapCollection::decode_size(&read_at(&self.bytes, start, 16)?, &context)?;
            let (heap, _) = GlobalHeapCollection::decode(&read_at(&self.bytes, start, size)?, &context)?;
            let found = heap.get_object(index as u16).map(<[u8]>::to_vec);
            found.ok_or_else(|| rust_hdf5::Hdf5Error::NotFound("a string's bytes".into()))
        };
        attempt(|| references.chunks_exact(width.max(1)).map(string).collect())
    }
}
