//! Decoding a whole table of numbers into dictionary keys, not values.
//!
//! Keys take a quarter or an eighth of the cache that float64 values do, and a gather finds more
//! of them in the CPU's cache. The library is told that each chunk's dictionary holds the keys
//! of one dictionary for the whole table, and so decodes those.

use std::ops::Range;
use std::sync::Arc;

use arrow_array::ArrayRef;
use arrow_buffer::Buffer;
use arrow_schema::{DataType, Field, Schema};
use parquet::arrow::ArrowSchemaConverter;

use super::decode::Decoder;
use super::encoding::Word;
use super::pages::{Chunk, pages_of};
use crate::compact::Distinct;
use crate::file::FileBytes;
use crate::table::PIECE_CELLS;
use crate::{Blocks, Error, Result, guard, memory};

/// Every cell's key, and the bits of the values that the keys stand for. It gives `None` unless
/// all pages hold keys, of few enough values. Damage is left to the plain decoder to report.
pub(super) fn decode<W: Word>(
    file: &FileBytes,
    chunks: &[Chunk],
    blocks: &Blocks,
) -> Option<(ArrayRef, Buffer)> {
    chunks.iter().all(|chunk| chunk.dictionary.is_some()).then_some(())?;
    let cells = chunks.last()?.info.cells.end;
    let (mut all, mut renumbered) = (Distinct::<W>::among(cells), Vec::new());
    for chunk in chunks {
        let page = chunk.dictionary_page(file).ok()??;
        let bytes = page.buffer().get(..page.num_values() as usize * size_of::<W>())?;
        let values: Vec<W> = bytes.chunks_exact(size_of::<W>()).map(bytemuck::pod_read_unaligned).collect();
        let mut keys = vec![0; values.len()];
        all.number(&values, &mut keys)?;
        renumbered.push(Buffer::from_vec(keys.into_iter().map(u32::from).collect()));
    }

    let key = if all.values().len() <= 256 { DataType::UInt8 } else { DataType::UInt16 };
    let field = Arc::new(Field::new("", key.clone(), chunks[0].column.max_def_level() > 0));
    let schema = ArrowSchemaConverter::new().convert(&Schema::new([Arc::clone(&field)])).ok()?;
    let decoder = Decoder::new(Arc::new(schema), field).ok()?;
    let decode = |cells: &Range<usize>| -> Result<ArrayRef> {
        let open = |(chunk, pages): (usize, Vec<usize>)| {
            Ok(chunks[chunk].open(file, &pages)?.standing_for(renumbered[chunk].clone()))
        };
        let pages = pages_of(chunks, std::slice::from_ref(cells)).into_iter().map(open);
        let keys = decoder.decode(vec![pages.collect::<Result<_>>()?], cells.len(), 1)?.pop();
        keys.filter(|keys| keys.len() == cells.len()).ok_or_else(|| Error::damaged("its pages end too soon"))
    };
    let pieces = blocks.pieces(0..cells, PIECE_CELLS);
    let lengths: Vec<usize> = pieces.iter().map(Range::len).collect();
    let keys = memory::assemble(&key, &lengths, |piece| guard(|| decode(&pieces[piece]))).ok()?;
    Some((keys, Buffer::from_slice_ref(all.values())))
}
