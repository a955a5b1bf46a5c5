//! Picking a few numbers out of a page without decoding the rest.
//!
//! Whatever is unusual here, such as a null, an old encoding or a malformed page, gives `None`.
//! The library then decodes the whole page, and reports what is wrong with it.

use arrow_buffer::Buffer;
use parquet::basic::Encoding;
use parquet::column::page::Page;
use parquet::schema::types::ColumnDescriptor;

use super::body::{self, Deltas};
use super::encoding::Word;
use super::pages::Chunk;
use super::thrift::Cursor;
use crate::file::FileBytes;
use crate::{Error, Result};

/// The bits of these cells, which ascend, of a column that is not nested.
pub(super) fn from_chunks<W: Word>(
    file: &FileBytes,
    chunks: &[Chunk],
    mut cells: &[usize],
) -> Result<Option<Buffer>> {
    let (mut picked, mut rows) = (Vec::<W>::with_capacity(cells.len()), Vec::new());
    while let Some(&first) = cells.first() {
        let chunk = &chunks[chunks.partition_point(|chunk| chunk.info.cells.end <= first)];
        let mut wanted: Vec<usize> = cells
            .iter()
            .take_while(|&&cell| cell < chunk.info.cells.end)
            .map(|&cell| chunk.pages.partition_point(|page| page.first_cell <= cell) - 1)
            .collect();
        wanted.dedup();
        chunk.read_ahead(file, &wanted);
        let mut pages = chunk.open(file, &wanted)?;
        let (dictionary, column) = (pages.dictionary.take(), &chunk.column);
        for span in wanted.into_iter().map(|page| chunk.cells_of(page)) {
            let page = pages.next().transpose().map_err(Error::damaged)?;
            rows.clear();
            rows.extend(cells.iter().take_while(|&&cell| cell < span.end).map(|cell| cell - span.start));
            cells = &cells[rows.len()..];
            if page
                .and_then(|page| from_page(&page, dictionary.as_ref(), column, &rows, &mut picked))
                .is_none()
            {
                return Ok(None);
            }
        }
    }
    Ok(Some(Buffer::from_vec(picked)))
}

/// Appends the values at these rows of a page, which ascend and lie within it.
fn from_page<W: Word>(
    page: &Page,
    dictionary: Option<&Page>,
    column: &ColumnDescriptor,
    rows: &[usize],
    picked: &mut Vec<W>,
) -> Option<()> {
    let (bytes, count) = (valid_values(page, column)?, page.num_values() as usize);
    let width = size_of::<W>();
    let plain = |bytes: &[u8], row: usize| {
        Some(bytemuck::pod_read_unaligned(bytes.get(row * width..)?.get(..width)?))
    };
    match page.encoding() {
        Encoding::PLAIN => rows.iter().try_for_each(|&row| plain(bytes, row).map(|word| picked.push(word))),
        Encoding::BYTE_STREAM_SPLIT => (bytes.len() == count * width).then(|| {
            let word =
                |row| (0..width).rev().fold(0, |word, byte| word << 8 | u64::from(bytes[byte * count + row]));
            picked.extend(rows.iter().map(|&row| W::wrap(word(row))));
        }),
        Encoding::PLAIN_DICTIONARY | Encoding::RLE_DICTIONARY => {
            let values = dictionary?.buffer().get(..dictionary?.num_values() as usize * width)?;
            keys(bytes, rows, |key| plain(values, key).map(|word| picked.push(word)))
        }
        Encoding::DELTA_BINARY_PACKED => sums(bytes, rows, |sum| picked.push(W::wrap(sum))),
        _ => None,
    }
}

/// The encoded values of a page that has no nulls.
fn valid_values<'a>(page: &'a Page, column: &ColumnDescriptor) -> Option<&'a [u8]> {
    let (levels, values) = body::split(page, column)?;
    let mut levels = Cursor(levels);
    let all_valid = column.max_def_level() == 0
        || levels.varint()? == u64::from(page.num_values()) << 1 && levels.byte()? == 1;
    all_valid.then_some(values)
}

/// The `n`th of some packed values of up to 56 bits.
#[inline]
fn unpack(bytes: &[u8], width: usize, n: usize) -> Option<u64> {
    let (bit, rest) = (n * width % 8, bytes.get(n * width / 8..)?);
    let window = match rest.first_chunk() {
        Some(window) => *window,
        None if bit + width > 8 * rest.len() => return None,
        None => std::array::from_fn(|at| rest.get(at).copied().unwrap_or(0)),
    };
    Some(u64::from_le_bytes(window) >> bit & ((1 << width) - 1))
}

/// Steps over the runs of dictionary keys, and looks only into those that hold a row.
fn keys(bytes: &[u8], mut rows: &[usize], mut found: impl FnMut(usize) -> Option<()>) -> Option<()> {
    let (mut cursor, mut start) = (Cursor(bytes), 0usize);
    let width = usize::from(cursor.byte().filter(|width| *width <= 32)?);
    while !rows.is_empty() {
        let head = u32::try_from(cursor.varint()?).ok()? as usize;
        let (packed, count) = (head & 1 == 1, head >> 1);
        let (length, size) = if packed {
            (count.checked_mul(8)?, count.checked_mul(width)?)
        } else {
            (count, width.div_ceil(8))
        };
        let (run, end) = (cursor.0, start.checked_add(length)?);
        cursor.take(size.min(run.len()))?;
        while let Some((&row, rest)) = rows.split_first().filter(|(row, _)| **row < end) {
            found(unpack(run, width, if packed { row - start } else { 0 })? as usize)?;
            rows = rest;
        }
        start = end;
    }
    Some(())
}

/// Adds up a page's differences as far as the last row.
fn sums(bytes: &[u8], rows: &[usize], mut found: impl FnMut(u64)) -> Option<()> {
    let mut cursor = Cursor(bytes);
    let Deltas { miniblocks, length, count, first } = Deltas::parse(&mut cursor)?;
    let mut sum = first as u64;
    // The miniblock in hand, the widths of those that follow it, and how much of it is summed.
    let (mut packed, mut width, mut widths, mut used) = (&[][..], 0, &[][..], length);
    let (mut least, mut at) = (0, 0);
    for &row in rows {
        (row < count).then_some(())?;
        while at < row {
            if used == length {
                if widths.is_empty() {
                    (least, widths) = (cursor.zigzag()? as u64, cursor.take(miniblocks)?);
                }
                width = usize::from(*widths.split_off_first().filter(|width| **width <= 56)?);
                (packed, used) = (cursor.0, 0);
                cursor.take((length / 8 * width).min(packed.len()))?;
            }
            let steps = (row - at).min(length - used);
            sum = sum.wrapping_add(least.wrapping_mul(steps as u64));
            for n in used..used + steps {
                sum = sum.wrapping_add(unpack(packed, width, n)?);
            }
            (at, used) = (at + steps, used + steps);
        }
        found(sum);
    }
    Some(())
}
