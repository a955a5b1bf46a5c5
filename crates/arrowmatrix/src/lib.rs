//! Zone-to-zone matrices ("skims") in memory-mapped Feather or compressed Parquet.
//!
//! A [`Matrix`] holds tables of one shape. It opens at once, whatever its size, and
//! [`Matrix::get_rc`] gathers any cells of a table. [`Matrix::locate`] works out [`Cells`] once,
//! from positions or zone labels, for use with many tables.
//!
//! ```no_run
//! let skims = arrowmatrix::Matrix::open("skims.fmx")?;
//! let (origins, destinations) = (vec![0, 12, 7], vec![3, 3, 20]);
//! let minutes: Vec<f64> = skims.get_rc("SOV_TIME__AM", (&origins, &destinations))?;
//! # Ok::<(), arrowmatrix::Error>(())
//! ```
//!
//! `unsafe` is denied except in the few modules that allow it by name, each with its argument.

mod attrs;
mod axes;
pub mod cache;
mod compact;
pub mod diff;
mod error;
mod feather;
mod file;
mod gather;
mod labels;
pub mod limits;
mod lookup;
mod matrix;
mod memory;
mod metadata;
mod paging;
mod parquet;
mod process;
mod progress;
mod seal;
mod shape;
mod source;
#[doc(hidden)]
pub mod spill;
pub mod summary;
mod table;
pub mod threads;
pub mod types;
mod verify;
mod view;
mod write;

#[cfg(doctest)]
#[doc = include_str!("../../../docs/rust.md")]
struct Manual;

pub use {arrow_array, arrow_schema};

pub use attrs::{Attr, Attrs};
pub use axes::Axes;
pub use compact::Packed;
pub use error::{Error, ErrorKind, Result, guard};
pub use file::{Format, open_head};
pub use gather::{AsIndex, Cells, Index, Indexes, Locate, Request, fill_nulls};
pub use lookup::Lookup;
pub use matrix::{Matrix, Origin};
pub use metadata::FORMAT_VERSION;
pub use progress::Progress;
pub use shape::Shape;
pub use source::{Blocks, Source, Storage};
pub use table::Table;
pub use types::Value;
pub use verify::Verified;
pub use view::cast_exactly;
pub use write::{Codec, Output, Spool, WriteOptions};
