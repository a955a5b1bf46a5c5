//! Matrices that are computed from other matrices, with no copy until their values are read.

mod cast;
mod combine;

pub use cast::cast_exactly;
