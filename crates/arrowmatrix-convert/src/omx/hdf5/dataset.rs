//! One HDF5 dataset: its description, its stored chunks, and the library's own reads.

use arrow_array::ArrayRef;
use arrowmatrix::{Error, Result};
use rust_hdf5::format::messages::filter as id;
use rust_hdf5::{AllocTime, FillValue, FilterPipeline, H5Dataset, Hdf5Error, StorageLayout};

use super::element::text_or_bytes;
use super::{Element, attempt};

/// The filters that can be undone.
const KNOWN_FILTERS: [(u16, &str); 13] = [
    (id::FILTER_DEFLATE, "gzip"),
    (id::FILTER_SHUFFLE, "shuffle"),
    (id::FILTER_FLETCHER32, "fletcher32"),
    (id::FILTER_SZIP, "szip"),
    (id::FILTER_NBIT, "nbit"),
    (id::FILTER_SCALEOFFSET, "scaleoffset"),
    (id::FILTER_BZIP2, "bzip2"),
    (id::FILTER_LZF, "lzf"),
    (id::FILTER_BLOSC, "blosc"),
    (id::FILTER_LZ4, "lz4"),
    (id::FILTER_BSHUF, "bitshuffle"),
    (id::FILTER_ZSTD, "zstd"),
    (id::FILTER_BLOSC2, "blosc2"),
];

pub struct Dataset {
    pub(super) library: H5Dataset,
    pub shape: Vec<usize>,
    pub element: Element,
    /// The shape of a chunk, unless the values lie in one piece.
    pub chunk: Option<Vec<usize>>,
    pub filters: Filters,
}

impl Dataset {
    /// The dataset, or else why it is not read.
    pub(super) fn open(library: H5Dataset) -> Result<Result<Self, String>> {
        let element = match Element::of(&attempt(|| library.datatype())?) {
            Ok(element) => element,
            Err(reason) => return Ok(Err(reason)),
        };
        if attempt(|| library.storage_layout())? == StorageLayout::Virtual
            || !attempt(|| library.external_files())?.is_empty()
        {
            return Ok(Err("its values are stored elsewhere".into()));
        }
        let lengths = |dims: Vec<u64>| dims.into_iter().map(|n| n as usize).collect::<Vec<_>>();
        let (shape, chunk) = (lengths(attempt(|| library.shape())?), library.chunk_dims().map(lengths));
        if chunk.as_ref().is_some_and(|chunk| chunk.len() != shape.len() || chunk.contains(&0)) {
            return Err(Error::damaged(format_args!("its chunks do not fit its shape {shape:?}")));
        }
        let filters = Filters(FilterPipeline { filters: attempt(|| library.filters())? });
        Ok(Ok(Self { library, shape, element, chunk, filters }))
    }

    /// Every value.
    pub fn values(&self) -> Result<ArrayRef> {
        self.filters.check_known(0)?;
        if let Element::VariableText = self.element {
            let strings = attempt(|| self.library.read_vlen_bytes())?;
            return Ok(text_or_bytes(strings.iter().map(Vec::as_slice).collect()));
        }
        self.element.stored_array(&attempt(|| self.library.read_raw_bytes())?)
    }

    /// A box of numbers, in this machine's byte order, into aligned memory.
    pub fn read_box(&self, starts: &[u64], counts: &[u64], out: &mut [u8]) -> Result<()> {
        use bytemuck::cast_slice_mut as cast;
        self.filters.check_known(0)?;
        attempt(|| match self.element.width() {
            8 => self.library.read_slice_into::<u64>(cast(out), starts, counts),
            4 => self.library.read_slice_into::<u32>(cast(out), starts, counts),
            2 => self.library.read_slice_into::<u16>(cast(out), starts, counts),
            _ => self.library.read_slice_into(out, starts, counts),
        })
    }

    /// A chunk as it is stored, and the mask of the filters that it skipped, if it was ever written.
    pub fn stored_chunk(&self, coordinates: &[u64]) -> Result<Option<(Vec<u8>, u32)>> {
        let stored = attempt(|| match self.library.read_chunk_raw_at(coordinates) {
            Err(Hdf5Error::InvalidState(cause)) if cause.ends_with("has not been written") => Ok(None),
            other => other.map(Some),
        })?;
        match stored {
            None if attempt(|| self.library.alloc_time())? == AllocTime::Early => {
                Err(Error::damaged("a chunk is missing"))
            }
            Some((_, mask)) if self.filters.skip_mandatory_shuffle(mask) => {
                Err(Error::damaged("a chunk claims not to be shuffled"))
            }
            _ => Ok(stored),
        }
    }

    /// The value of cells that were never written, in the file's byte order.
    pub fn fill(&self) -> Result<Vec<u8>> {
        match attempt(|| self.library.fill_value())? {
            FillValue::UserDefined(bytes) if bytes.len() == self.element.width() => Ok(bytes),
            FillValue::UserDefined(_) => Err(Error::damaged("its fill value has the wrong size")),
            _ => Ok(vec![0; self.element.width()]),
        }
    }
}

/// The filters that a dataset's chunks went through, in order. In a mask, bit `n` is set if a
/// chunk skipped filter `n`.
pub struct Filters(FilterPipeline);

impl Filters {
    fn applied(&self, mask: u32) -> impl Iterator<Item = &id::Filter> {
        self.0.filters.iter().zip(0..32).filter(move |(_, n)| mask >> n & 1 == 0).map(|(filter, _)| filter)
    }

    /// Their names, in order.
    pub fn names(&self) -> Vec<String> {
        let name = |filter: &id::Filter| match KNOWN_FILTERS.iter().find(|(id, _)| *id == filter.id) {
            Some((_, name)) => (*name).to_owned(),
            None => format!("filter {}", filter.id),
        };
        self.applied(0).map(name).collect()
    }

    fn check_known(&self, mask: u32) -> Result<()> {
        let unknown = self.applied(mask).find(|filter| KNOWN_FILTERS.iter().all(|(id, _)| *id != filter.id));
        unknown.map_or(Ok(()), |filter| {
            Err(Error::invalid(format_args!(
                "it is compressed with HDF5 filter {}{}, which is not supported; write it again with gzip, or leave it out with --exclude",
                filter.id,
                filter.name.as_ref().map_or(String::new(), |name| format!(" ({name:?})"))
            )))
        })
    }

    /// Whether undoing them gives the values. Some need a further step that only the library has.
    pub fn are_plain(&self) -> bool {
        self.applied(0).all(|filter| ![id::FILTER_NBIT, id::FILTER_SCALEOFFSET].contains(&filter.id))
    }

    /// Whether no filter was applied.
    pub fn are_none(&self, mask: u32) -> bool {
        self.applied(mask).next().is_none()
    }

    /// Whether the first filter split values of `width` bytes into byte planes.
    pub fn start_with_shuffle(&self, mask: u32, width: usize) -> bool {
        let first = self.0.filters.first().filter(|_| mask & 1 == 0);
        first.is_some_and(|filter| filter.id == id::FILTER_SHUFFLE && filter.cd_values == [width as u32])
    }

    fn skip_mandatory_shuffle(&self, mask: u32) -> bool {
        let first = self.0.filters.first().filter(|_| mask & 1 == 1);
        first.is_some_and(|filter| filter.id == id::FILTER_SHUFFLE && filter.flags == 0)
    }

    /// Whether deflate was applied, and nothing else.
    pub fn are_deflate(&self, mask: u32) -> bool {
        self.applied(mask).map(|filter| filter.id).eq([id::FILTER_DEFLATE])
    }

    /// Undoes them, checksums included, to fill `out` exactly.
    pub fn undo(&self, mask: u32, stored: &[u8], out: &mut [u8]) -> Result<()> {
        self.check_known(mask)?;
        attempt(|| id::reverse_filters_masked_into(&self.0, stored, mask, out)).map(drop)
    }
}
