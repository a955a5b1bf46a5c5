//! Finding a column chunk's pages, and handing them out checked and decompressed.

use std::ops::Range;
use std::sync::Arc;

use arrow_array::UInt8Array;
use arrow_array::cast::AsArray;
use arrow_array::types::UInt8Type;
use arrow_buffer::Buffer;
use bytes::Bytes;
use parquet::basic::{Compression, Encoding};
use parquet::column::page::{Page, PageMetadata, PageReader};
use parquet::errors::ParquetError;
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::page_index::index_reader::decode_offset_index;
use parquet::file::page_index::offset_index::PageLocation;
use parquet::file::serialized_reader::SerializedPageReader;
use parquet::schema::types::ColumnDescPtr;

use super::body;
use super::footer::Footer;
use super::thrift::Cursor;
use crate::cache::{self, CacheSlot};
use crate::file::FileBytes;
use crate::{Error, Result, memory};

const DATA: usize = 0;
const DICTIONARY: usize = 2;
const DATA_V2: usize = 3;

/// No codec expands its input further, so a larger claim is damage.
const MAX_EXPANSION: usize = 1 << 21;

/// The sizes that a page's header claims.
#[derive(Default)]
struct Header {
    kind: usize,
    /// The bytes of the page in the file, with its header.
    stored: usize,
    decompressed: usize,
    values: usize,
}

impl Header {
    fn parse(bytes: &[u8]) -> Result<Self> {
        let (mut header, mut cursor) = (Self::default(), Cursor(bytes));
        let parsed = cursor.fields(|cursor, id, kind| match id {
            1 => cursor.size().map(|kind| header.kind = kind),
            2 => cursor.size().map(|size| header.decompressed = size),
            3 => cursor.size().map(|size| header.stored = size),
            5 | 7 | 8 => cursor.fields(|cursor, id, kind| match id {
                1 => cursor.size().map(|count| header.values = count),
                _ => cursor.skip(kind),
            }),
            _ => cursor.skip(kind),
        });
        if parsed.is_none()
            || header.stored > cursor.0.len()
            || header.decompressed / MAX_EXPANSION > header.stored
            || header.kind == DICTIONARY && header.values / 8 > header.decompressed
        {
            return Err(Error::damaged("a page's header is malformed"));
        }
        header.stored += bytes.len() - cursor.0.len();
        Ok(header)
    }

    /// The library would abort the process where this returns an error.
    fn check_memory(&self) -> Result<()> {
        let bytes = self.decompressed.saturating_add(self.values.saturating_mul(16));
        if bytes > 1 << 26 { memory::try_vec::<u8>(bytes).map(drop) } else { Ok(()) }
    }
}

/// Where a data page lies.
pub(super) struct Spot {
    pub bytes: Range<usize>,
    /// A row of a nested type may span pages, so all their pages start with their chunk.
    pub first_cell: usize,
}

/// The pages of one leaf column in one row group.
pub(super) struct Chunk {
    pub about: ColumnChunkMetaData,
    pub cells: Range<usize>,
    pub dictionary: Option<Range<usize>>,
    pub pages: Vec<Spot>,
    /// Whether each page is a block.
    flat: bool,
    slot: CacheSlot,
}

impl Chunk {
    pub fn locate(
        footer: &Footer,
        about: &ColumnChunkMetaData,
        cells: Range<usize>,
        flat: bool,
    ) -> Result<Self> {
        let extent = footer.extent(about)?;
        let mut chunk = Self {
            about: about.clone(),
            cells,
            dictionary: None,
            pages: Vec::new(),
            flat,
            slot: CacheSlot::new(),
        };
        match (about.offset_index_offset(), about.offset_index_length()) {
            (Some(offset), Some(length)) if flat => {
                chunk.read_index(&footer.file, footer.file.range(offset, length.into())?, extent)?;
            }
            _ => chunk.walk_headers(&footer.file, extent)?,
        }
        let in_order =
            |a: &Spot, b: &Spot| a.bytes.end <= b.bytes.start && (a.first_cell < b.first_cell || !flat);
        match (chunk.pages.first(), chunk.pages.last()) {
            (Some(first), Some(last))
                if first.first_cell == chunk.cells.start
                    && last.first_cell < chunk.cells.end
                    && chunk.pages.is_sorted_by(in_order) =>
            {
                Ok(chunk)
            }
            _ => Err(Error::damaged("its pages do not cover their row group")),
        }
    }

    fn read_index(&mut self, file: &FileBytes, index: Range<usize>, extent: Range<usize>) -> Result<()> {
        let index = decode_offset_index(&file.checked(index)?)
            .map_err(|_| Error::damaged("its offset index is malformed"))?;
        self.pages.reserve_exact(index.page_locations.len());
        for page in &index.page_locations {
            let row = usize::try_from(page.first_row_index).unwrap_or(usize::MAX);
            let bytes = file.range(page.offset, page.compressed_page_size.into())?;
            let first_cell = self.cells.start.saturating_add(row);
            // Some writers list pages with no rows.
            self.pages.pop_if(|empty| empty.first_cell == first_cell);
            self.pages.extend((row != self.cells.len()).then_some(Spot { bytes, first_cell }));
        }
        let first = index.page_locations.first().map_or(0, |page| page.offset as usize);
        self.dictionary = (extent.start < first).then_some(extent.start..first);
        Ok(())
    }

    /// Without an offset index, each page's header says where the next one starts.
    fn walk_headers(&mut self, file: &FileBytes, extent: Range<usize>) -> Result<()> {
        let bytes = file.checked(extent.clone())?;
        let (mut at, mut first_cell) = (extent.start, self.cells.start);
        while at < extent.end && first_cell < self.cells.end {
            let header = Header::parse(&bytes[at - extent.start..])?;
            let bytes = at..at + header.stored;
            at = bytes.end;
            match header.kind {
                DICTIONARY => self.dictionary = Some(bytes),
                DATA | DATA_V2 if header.values > 0 => {
                    self.pages.push(Spot { bytes, first_cell });
                    first_cell += if self.flat { header.values } else { 0 };
                }
                _ => {}
            }
        }
        Ok(())
    }

    /// The pages that start among these cells.
    pub fn starting_in(&self, cells: &Range<usize>) -> Range<usize> {
        let before = |cell| self.pages.partition_point(|page| page.first_cell < cell);
        before(cells.start)..before(cells.end)
    }

    pub fn cells_of(&self, page: usize) -> Range<usize> {
        self.pages[page].first_cell..self.pages.get(page + 1).map_or(self.cells.end, |next| next.first_cell)
    }

    /// Starts reading these pages and the dictionary from the disk.
    pub fn read_ahead(&self, file: &FileBytes, pages: &[usize]) {
        let runs = pages.chunk_by(|a, b| a + 1 == *b);
        let runs = runs.map(|run| self.pages[run[0]].bytes.start..self.pages[run[run.len() - 1]].bytes.end);
        self.dictionary.clone().into_iter().chain(runs).for_each(|bytes| file.read_ahead(bytes));
    }

    /// Checks these pages, which ascend, and returns them behind the dictionary's page.
    pub fn open(&self, file: &FileBytes, pages: &[usize]) -> Result<Pages> {
        let spot = |page: usize| &self.pages[page].bytes;
        for run in pages.chunk_by(|&a, &b| spot(a).end == spot(b).start) {
            let start = spot(run[0]).start;
            let bytes = file.checked(start..spot(run[run.len() - 1]).end)?;
            for &page in run {
                let header = Header::parse(&bytes[spot(page).start - start..spot(page).end - start])?;
                if header.kind == DICTIONARY || self.flat && header.values != self.cells_of(page).len() {
                    return Err(Error::damaged("a page does not have the length that belongs there"));
                }
                header.check_memory()?;
            }
        }
        Ok(Pages {
            dictionary: self.dictionary.clone().map(|bytes| self.dictionary_page(file, bytes)).transpose()?,
            data: self.decompressor(file, pages.iter().map(|&page| spot(page).clone()).collect())?,
            column: self.about.column_descr_ptr(),
            left: pages.len(),
        })
    }

    /// Every read of the chunk needs its dictionary, so the latest ones are kept decompressed.
    fn dictionary_page(&self, file: &FileBytes, bytes: Range<usize>) -> Result<Page> {
        let load = || {
            Header::parse(&file.checked(bytes.clone())?)?.check_memory()?;
            match self.decompressor(file, vec![bytes.clone()])?.get_next_page().map_err(Error::damaged)? {
                Some(Page::DictionaryPage { buf, num_values, .. }) => Ok((buf, num_values)),
                _ => Err(Error::damaged("a dictionary page is missing")),
            }
        };
        let (buf, num_values) = if self.about.compression() == Compression::UNCOMPRESSED {
            load()?
        } else {
            let kept = cache::recently_read(&self.slot, 0, || {
                Ok(Arc::new(UInt8Array::new(Buffer::from(load()?.0).into(), None)))
            })?;
            // The header passed its checksum when the page was loaded.
            let values = Header::parse(&file.bytes()[bytes])?.values;
            (kept.as_primitive::<UInt8Type>().values().inner().clone().into(), values as u32)
        };
        Ok(Page::DictionaryPage { buf, num_values, encoding: Encoding::PLAIN, is_sorted: false })
    }

    /// The library's reader of pages that have been checked. They share one codec context.
    fn decompressor(
        &self,
        file: &FileBytes,
        pages: Vec<Range<usize>>,
    ) -> Result<SerializedPageReader<Bytes>> {
        let location = |bytes: &Range<usize>| PageLocation {
            offset: bytes.start as i64,
            compressed_page_size: bytes.len().try_into().unwrap_or(-1),
            first_row_index: 0,
        };
        let pages: Vec<_> = pages.iter().map(location).collect();
        // It would take anything between the chunk's start and the first page for a dictionary.
        let about =
            self.about.clone().into_builder().set_dictionary_page_offset(Some(pages[0].offset)).build();
        about
            .and_then(|about| {
                SerializedPageReader::new(Arc::new(file.bytes().clone().into()), &about, 0, Some(pages))
            })
            .map_err(|cause| Error::invalid(format_args!("its pages cannot be read: {cause}")))
    }
}

/// Some pages of a chunk, which are decompressed one at a time.
pub(super) struct Pages {
    pub dictionary: Option<Page>,
    data: SerializedPageReader<Bytes>,
    column: ColumnDescPtr,
    left: usize,
}

impl PageReader for Pages {
    fn get_next_page(&mut self) -> Result<Option<Page>, ParquetError> {
        if self.dictionary.is_some() {
            return Ok(self.dictionary.take());
        }
        self.left = self.left.saturating_sub(1);
        match self.data.get_next_page()? {
            Some(page) if !body::has_sound_counts(&page, &self.column) => {
                Err(ParquetError::General("a page of text is malformed".into()))
            }
            page => Ok(page),
        }
    }

    fn peek_next_page(&mut self) -> Result<Option<PageMetadata>, ParquetError> {
        let is_dict = self.dictionary.is_some();
        Ok((self.left > 0).then_some(PageMetadata { num_rows: None, num_levels: None, is_dict }))
    }

    fn skip_next_page(&mut self) -> Result<(), ParquetError> {
        self.get_next_page().map(drop)
    }
}

impl Iterator for Pages {
    type Item = Result<Page, ParquetError>;

    fn next(&mut self) -> Option<Self::Item> {
        self.get_next_page().transpose()
    }
}
