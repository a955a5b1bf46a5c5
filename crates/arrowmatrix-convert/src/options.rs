//! The choices of a conversion.

use arrow_schema::DataType;
use arrowmatrix::{Error, Format, Result, WriteOptions};
use glob::Pattern;

use crate::long;

/// What to keep and what to change on the way. The default keeps everything as it is.
#[derive(Clone, Debug, Default)]
pub struct ConvertOptions {
    /// Exactly these tables, in this order.
    pub names: Option<Vec<String>>,
    /// Only the tables that match one of these names or globs.
    pub only: Vec<String>,
    /// None of the tables that match one of these names or globs.
    pub exclude: Vec<String>,
    /// Old and new names of tables.
    pub rename: Vec<(String, String)>,
    /// The type of every table of numbers. Floats may be rounded; nothing else may change.
    pub dtype: Option<DataType>,
    /// Adds a lookup, `zone`, that counts from this number, to a matrix that has no index.
    pub zones_from: Option<i64>,
    /// Only these zones, in this order: labels of the lookup `by`, or else positions.
    pub subset: Option<Vec<String>>,
    /// The lookup whose labels `subset` holds.
    pub by: Option<String>,
    /// How to lay out `NAME__PERIOD` tables.
    pub periods: Option<Periods>,
    /// The value to store for a period that a table lacks, when periods are stacked.
    pub period_fill: Option<f64>,
    /// How to read or write a long table.
    pub long: long::Options,
    /// Write this format, whatever the extension.
    pub format: Option<Format>,
    /// How to write the file.
    pub write: WriteOptions,
}

/// A layout of time periods.
#[derive(Clone, Debug)]
pub enum Periods {
    /// Store `NAME__PERIOD` tables as `NAME`, with these periods as a third dimension.
    Stack(Vec<String>),
    /// Store each position of the last dimension as a `NAME__PERIOD` table.
    Flatten,
    /// Store float32, with each skim's periods side by side in this order, so that sharrow can
    /// use them in place.
    ActivitySim(Vec<String>),
}

/// A name with brackets in it matches itself, though as a glob it would not.
pub(crate) fn matches(pattern: &str, name: &str) -> bool {
    pattern == name || Pattern::new(pattern).is_ok_and(|glob| glob.matches(name))
}

impl ConvertOptions {
    /// Whether `names`, `only` and `exclude` let a table through.
    pub(crate) fn keeps(&self, name: &str) -> bool {
        let any = |patterns: &[String]| patterns.iter().any(|pattern| matches(pattern, name));
        self.names.as_ref().is_none_or(|names| names.iter().any(|wanted| wanted == name))
            && (self.only.is_empty() || any(&self.only))
            && !any(&self.exclude)
    }

    /// A mistyped name must not quietly leave a table out, or in.
    pub(crate) fn check_choice(&self, available: &[String]) -> Result<()> {
        let unknown =
            |name: &String| Err(Error::unknown("table", name, available.iter().map(String::as_str)));
        if let Some(name) = self.names.iter().flatten().find(|name| !available.contains(name)) {
            return unknown(name);
        }
        let mut patterns = self.only.iter().chain(&self.exclude);
        patterns.find(|pattern| !available.iter().any(|name| matches(pattern, name))).map_or(Ok(()), unknown)
    }
}
