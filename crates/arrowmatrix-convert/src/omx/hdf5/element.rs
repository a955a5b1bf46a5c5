//! HDF5's types as Arrow's, and their values as arrays.

use std::sync::Arc;

use arrow_array::{ArrayRef, BinaryArray, BooleanArray, StringArray};
use arrow_buffer::{BooleanBuffer, Buffer, MutableBuffer};
use arrow_schema::DataType;
use arrowmatrix::{Result, types};
use rust_hdf5::format::messages::datatype::fixed_string_content;
use rust_hdf5::{ByteOrder, DatatypeMessage as Type};

/// The type of one value of a dataset or an attribute.
#[derive(Clone, Debug)]
pub enum Element {
    Number {
        data_type: DataType,
        big_endian: bool,
    },
    /// One byte: h5py's enumeration of FALSE and TRUE, or PyTables' bit field.
    Bool,
    FixedText {
        width: usize,
        padding: u8,
    },
    VariableText,
    Opaque {
        width: usize,
    },
}

pub(super) const NULL_PADDED: u8 = 1;

impl Element {
    /// The element, or else why it is not read.
    pub(super) fn of(stored: &Type) -> Result<Self, String> {
        let number = |kind: &str, size: u32, order: ByteOrder| {
            let data_type = types::parse(&format!("{kind}{}", u64::from(size) * 8)).ok();
            let usual = stored.is_predefined() && order != ByteOrder::Vax;
            let big_endian = order == ByteOrder::BigEndian;
            data_type.filter(|_| usual).map(|data_type| Self::Number { data_type, big_endian })
        };
        let known = match *stored {
            Type::FixedPoint { size, byte_order, signed, .. } => {
                number(if signed { "int" } else { "uint" }, size, byte_order)
            }
            Type::FloatingPoint { size, byte_order, .. } => number("float", size, byte_order),
            Type::BitField { size: 1, .. } => Some(Self::Bool),
            Type::Enum { ref base, ref members } if base.element_size() == 1 => {
                let members = members.iter().map(|member| (member.name.as_str(), &member.value[..]));
                members.eq([("FALSE", &[0][..]), ("TRUE", &[1][..])]).then_some(Self::Bool)
            }
            Type::FixedString { size: size @ 1.., padding, .. } => {
                Some(Self::FixedText { width: size as usize, padding })
            }
            Type::VarLenString { .. } => Some(Self::VariableText),
            Type::Opaque { size: size @ 1.., .. } => Some(Self::Opaque { width: size as usize }),
            _ => None,
        };
        known.ok_or_else(|| {
            format!("its type, {:.80}, is not a plain number, boolean or text", stored.to_string())
        })
    }

    /// The type of a table of these. Tables of text are not read.
    pub fn cell_type(&self) -> Option<DataType> {
        match self {
            Self::Number { data_type, .. } => Some(data_type.clone()),
            Self::Bool => Some(DataType::Boolean),
            _ => None,
        }
    }

    /// The bytes of one value in the file.
    pub fn width(&self) -> usize {
        match self {
            Self::Number { data_type, .. } => data_type.primitive_width().unwrap_or(1),
            Self::Bool => 1,
            Self::FixedText { width, .. } | Self::Opaque { width } => *width,
            Self::VariableText => 16,
        }
    }

    /// Turns values in the file's byte order into this machine's.
    pub fn to_native(&self, bytes: &mut [u8]) {
        if let Self::Number { big_endian: true, .. } = self {
            bytes.chunks_exact_mut(self.width()).for_each(<[u8]>::reverse);
        }
    }

    /// An array of fixed-width values that are in this machine's byte order.
    pub fn array(&self, bytes: Buffer) -> Result<ArrayRef> {
        Ok(match self {
            Self::Number { data_type, .. } => types::from_bytes(data_type, bytes, None)?,
            Self::Bool => {
                Arc::new(BooleanArray::from(BooleanBuffer::collect_bool(bytes.len(), |at| bytes[at] != 0)))
            }
            Self::FixedText { width, padding } => {
                text_or_bytes(bytes.chunks_exact(*width).map(|text| unpadded(text, *padding)).collect())
            }
            _ => Arc::new(BinaryArray::from_iter_values(bytes.chunks_exact(self.width()))),
        })
    }

    /// An array of fixed-width values as the file has them.
    pub(super) fn stored_array(&self, stored: &[u8]) -> Result<ArrayRef> {
        let mut bytes = MutableBuffer::new(stored.len());
        bytes.extend_from_slice(stored);
        self.to_native(&mut bytes);
        self.array(bytes.into())
    }
}

fn unpadded(text: &[u8], padding: u8) -> &[u8] {
    // NumPy's strings may have zeros inside them, which the library would cut at.
    if padding == NULL_PADDED {
        return &text[..text.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1)];
    }
    fixed_string_content(text, padding).unwrap_or(text)
}

/// Text if every string is UTF-8 and none is a Python pickle. Otherwise the bytes, as they are.
pub(super) fn text_or_bytes(strings: Vec<&[u8]>) -> ArrayRef {
    let is_pickle = |text: &str| text.ends_with('.') && text.contains("p0\n");
    let text = strings.iter().map(|bytes| str::from_utf8(bytes).ok().filter(|text| !is_pickle(text)));
    match text.collect::<Option<Vec<&str>>>() {
        Some(text) => Arc::new(StringArray::from(text)),
        None => Arc::new(BinaryArray::from(strings)),
    }
}
