//! Delimited text, in and out.

mod block;
mod field;
mod layout;
mod lists;
mod read;
mod records;
mod write;

pub use lists::{Mapping, parse_labels, read_labels, read_mapping};
pub(super) use read::TextFile;
pub(super) use write::write;

/// A spreadsheet takes text that starts with one of these for a formula, unless an apostrophe
/// comes first.
const FORMULA_STARTS: [char; 6] = ['=', '+', '-', '@', '\t', '\r'];
