//! Narrow stored forms that give back the original type and the original bits.

mod form;
mod packed;

pub(crate) use form::Form;
pub use packed::Packed;
pub(crate) use packed::{expand, expands};
