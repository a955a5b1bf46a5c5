//! Narrow stored forms that give back the original type and the original bits.

mod distinct;
mod form;
mod packed;
mod survey;

pub(crate) use distinct::Distinct;
pub(crate) use form::Form;
pub use packed::Packed;
pub(crate) use packed::{divisor, expand, expands, unscale};
