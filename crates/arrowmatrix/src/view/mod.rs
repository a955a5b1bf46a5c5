//! Matrices that are computed from other matrices, with no copy until their values are read.

mod cast;
mod combine;
mod edit;
mod flatten;
mod periods;
mod subset;

pub use cast::cast_exactly;
pub(crate) use periods::lacks_period;
