//! A table's values as they are stored, and the way back to the values that users see.

use std::ops::Range;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{Decimal32Type, Float32Type, Float64Type};
use arrow_array::{Array, ArrayRef};
use arrow_buffer::Buffer;
use arrow_schema::DataType;
use arrow_select::take::{TakeOptions, take};

use crate::gather::Kernel;
use crate::paging::Warmth;
use crate::{Error, Result, types};

/// The most decimal places of a scaled integer. Powers of ten up to here are exact floats.
pub(crate) const MAX_SCALE: i8 = 9;

/// Values that can be gathered where they lie, plainly or in a compact form.
#[derive(Debug)]
pub struct Packed {
    stored: ArrayRef,
    len: usize,
    pub(crate) has_nulls: bool,
    /// The values that the stored keys stand for.
    dictionary: Option<ArrayRef>,
    data_type: DataType,
    /// The bytes of `stored` and of `dictionary`, if they have a fixed width.
    bytes: Option<Buffer>,
    dictionary_bytes: Option<Buffer>,
    /// The tuned loop for this form, if there is one.
    pub(crate) kernel: Option<Kernel>,
    /// Present if the values lie in a mapped file, and so may still be on the disk.
    pub(crate) warmth: Option<Warmth>,
}

impl Packed {
    /// Values that are stored as they are returned.
    pub fn plain(values: ArrayRef) -> Self {
        let data_type = values.data_type().clone();
        Self::new(values, None, data_type)
    }

    pub(crate) fn new(stored: ArrayRef, dictionary: Option<ArrayRef>, data_type: DataType) -> Self {
        let (bytes, dictionary_bytes) =
            (types::value_bytes(&stored), dictionary.as_deref().and_then(types::value_bytes));
        let kernel = Kernel::choose(stored.data_type(), dictionary.is_some(), &data_type);
        let has_nulls = stored.null_count() > 0;
        Self {
            len: stored.len(),
            has_nulls,
            stored,
            dictionary,
            data_type,
            bytes,
            dictionary_bytes,
            kernel,
            warmth: None,
        }
    }

    pub(crate) fn len(&self) -> usize {
        self.len
    }

    pub(crate) fn data_type(&self) -> &DataType {
        &self.data_type
    }

    pub(crate) fn stored(&self) -> &ArrayRef {
        &self.stored
    }

    pub(crate) fn bytes(&self) -> Option<&[u8]> {
        self.bytes.as_deref()
    }

    pub(crate) fn dictionary_bytes(&self) -> Option<&[u8]> {
        self.dictionary_bytes.as_deref()
    }

    pub(crate) fn is_plain(&self) -> bool {
        self.dictionary.is_none() && *self.stored.data_type() == self.data_type
    }

    pub(crate) fn read(&self, cells: Range<usize>) -> Result<ArrayRef> {
        self.unpack(self.stored.slice(cells.start, cells.len()))
    }

    /// The values that some of the stored cells stand for.
    pub(crate) fn unpack(&self, cells: ArrayRef) -> Result<ArrayRef> {
        match &self.dictionary {
            Some(values) => {
                take(values, &cells, Some(TakeOptions { check_bounds: true })).map_err(Error::damaged)
            }
            None => expand(cells, &self.data_type),
        }
    }
}

/// Whether `stored` is a compact form of `original`.
pub(crate) fn expands(stored: &DataType, original: &DataType) -> bool {
    use DataType::{Decimal32, Dictionary, Float32, Float64, UInt8, UInt16};
    match (stored, original) {
        (Dictionary(key, values), _) => matches!(**key, UInt8 | UInt16) && **values == *original,
        (Decimal32(_, scale), Float32 | Float64) => (0..=MAX_SCALE).contains(scale),
        (Float32, Float64) => true,
        _ => {
            stored.is_integer()
                && types::is_number(original)
                && stored.primitive_width() < original.primitive_width()
        }
    }
}

/// The value of a scaled integer. Division rounds correctly, where a multiplication by the
/// reciprocal would not.
#[inline(always)]
pub(crate) fn unscale(scaled: i32, divisor: f64) -> f64 {
    f64::from(scaled) / divisor
}

pub(crate) fn divisor(scale: i8) -> f64 {
    f64::from(10u32.pow(scale.unsigned_abs().into()))
}

/// Stored values in the type that they had before they were narrowed.
pub(crate) fn expand(stored: ArrayRef, original: &DataType) -> Result<ArrayRef> {
    Ok(match (stored.data_type(), original) {
        (same, _) if same == original => stored,
        (&DataType::Decimal32(_, scale), _) => {
            let (scaled, divisor) = (stored.as_primitive::<Decimal32Type>(), divisor(scale));
            if *original == DataType::Float32 {
                Arc::new(scaled.unary::<_, Float32Type>(|x| unscale(x, divisor) as f32))
            } else {
                Arc::new(scaled.unary::<_, Float64Type>(|x| unscale(x, divisor)))
            }
        }
        _ => arrow_cast::cast(&stored, original)?,
    })
}
