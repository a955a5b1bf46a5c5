//! Value types: their NumPy-style names, and fixed-width arrays as bytes.

use std::sync::Arc;

use arrow_array::{
    Array, ArrayRef, ArrowPrimitiveType, PrimitiveArray, downcast_primitive, downcast_primitive_array,
};
use arrow_buffer::{ArrowNativeType, Buffer, NullBuffer};
use arrow_schema::DataType;

use crate::{Error, Result};

const NUMBERS: [(&str, DataType); 11] = [
    ("float64", DataType::Float64),
    ("float32", DataType::Float32),
    ("float16", DataType::Float16),
    ("int64", DataType::Int64),
    ("int32", DataType::Int32),
    ("int16", DataType::Int16),
    ("int8", DataType::Int8),
    ("uint64", DataType::UInt64),
    ("uint32", DataType::UInt32),
    ("uint16", DataType::UInt16),
    ("uint8", DataType::UInt8),
];

/// A Rust number type that a table can hold.
pub trait Value: ArrowNativeType + bytemuck::Pod {
    /// Its Arrow type.
    type Arrow: ArrowPrimitiveType<Native = Self>;
}

macro_rules! values {
    ($($native:ty => $arrow:ident),*) => {
        $(impl Value for $native {
            type Arrow = arrow_array::types::$arrow;
        })*
    };
}

values!(f64 => Float64Type, f32 => Float32Type, half::f16 => Float16Type);
values!(i64 => Int64Type, i32 => Int32Type, i16 => Int16Type, i8 => Int8Type);
values!(u64 => UInt64Type, u32 => UInt32Type, u16 => UInt16Type, u8 => UInt8Type);

/// Whether it is an integer or a float type.
pub fn is_number(data_type: &DataType) -> bool {
    data_type.is_integer() || data_type.is_floating()
}

/// The name that users know: `float32`, `bool`, `text`, `bytes`, or else Arrow's own.
pub fn name(data_type: &DataType) -> String {
    match (NUMBERS.iter().find(|(_, number)| number == data_type), data_type) {
        (Some((name, _)), _) => (*name).into(),
        (_, DataType::Boolean) => "bool".into(),
        (_, DataType::Utf8) => "text".into(),
        (_, DataType::Binary) => "bytes".into(),
        (_, other) => other.to_string(),
    }
}

/// The number type of a NumPy-style name, such as `float32`.
pub fn parse(name: &str) -> Result<DataType> {
    let found = NUMBERS.iter().find(|(number, _)| number.eq_ignore_ascii_case(name));
    found.map(|(_, data_type)| data_type.clone()).ok_or_else(|| {
        let names = NUMBERS.map(|(name, _)| name).join(", ");
        Error::invalid(format_args!("{name:?} is not a number type; use one of {names}"))
    })
}

/// The values of a fixed-width array, shared and not copied. Other arrays give `None`.
pub fn value_bytes(array: &dyn Array) -> Option<Buffer> {
    downcast_primitive_array!(array => Some(array.values().inner().clone()), _ => None)
}

/// A fixed-width array over `bytes`, which are copied only if they are not aligned.
pub fn from_bytes(data_type: &DataType, bytes: Buffer, nulls: Option<NullBuffer>) -> Result<ArrayRef> {
    fn typed<T: ArrowPrimitiveType>(
        data_type: &DataType,
        bytes: Buffer,
        nulls: Option<NullBuffer>,
    ) -> Result<ArrayRef> {
        if !bytes.len().is_multiple_of(size_of::<T::Native>()) {
            return Err(Error::invalid(format_args!("{} bytes are not {data_type} values", bytes.len())));
        }
        let bytes = if bytes.as_ptr().cast::<T::Native>().is_aligned() {
            bytes
        } else {
            Buffer::from_slice_ref(&*bytes)
        };
        Ok(Arc::new(PrimitiveArray::<T>::try_new(bytes.into(), nulls)?.with_data_type(data_type.clone())))
    }
    macro_rules! of {
        ($type:ty) => {
            typed::<$type>(data_type, bytes, nulls)
        };
    }
    downcast_primitive! {
        data_type => (of),
        _ => Err(Error::wrong_type(format_args!("{data_type} values have no fixed width"))),
    }
}

/// The arrays end to end. One array is returned as it is.
pub fn concat(data_type: &DataType, parts: &[ArrayRef]) -> Result<ArrayRef> {
    match parts {
        [] => Ok(arrow_array::new_empty_array(data_type)),
        [one] => Ok(one.clone()),
        _ => Ok(arrow_select::concat::concat(&parts.iter().map(AsRef::as_ref).collect::<Vec<_>>())?),
    }
}
