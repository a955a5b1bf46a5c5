//! The choices of reading and writing a long table.

use arrowmatrix::{Error, Result};

use super::Filter;

/// How to read or write a long table.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Options {
    /// The columns that hold labels, one for each dimension. By default they are the first two.
    pub index: Vec<String>,
    /// The zones of the first two dimensions, in order. By default they are the labels, sorted.
    pub zones: Option<Vec<String>>,
    /// The labels of other index columns, in order, by the column's name.
    pub order: Vec<(String, Vec<String>)>,
    /// The first two index columns hold different things, and do not pool their labels.
    pub rectangular: bool,
    /// The value of cells that have no row, where NaN means missing. By default it is 0, or
    /// missing if rows were filtered out.
    pub fill: Option<f64>,
    /// Add up the rows of one cell, which are otherwise an error.
    pub sum_duplicates: bool,
    /// The most bytes of rows to hold in memory. More than that go through temporary files.
    pub memory: Option<usize>,
    /// How delimited text is laid out.
    pub text: TextOptions,
    /// The rows to keep, in reading and in writing.
    pub filter: Filter,
    /// Write no row whose values are all zero.
    pub skip_zeros: bool,
    /// The lookup whose labels are written. By default it is each dimension's first index.
    pub label_with: Option<String>,
    /// Tables that the filter tests, but that are not written.
    pub unwritten: Vec<String>,
}

/// What to say of a text file that does not speak for itself.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct TextOptions {
    /// The decimal mark, `.` or `,`.
    pub decimal: Option<char>,
    /// The line that has the columns' names, counted from 1.
    pub header_line: Option<usize>,
    /// The columns' names, for a file that has no header.
    pub columns: Vec<String>,
}

impl Options {
    /// Follows tables from their old names to their new.
    pub(crate) fn rename(&mut self, names: &[(String, String)]) {
        let tested = self.filter.conditions.iter_mut().map(|condition| &mut condition.table);
        for name in tested.chain(&mut self.unwritten) {
            if let Some((_, new)) = names.iter().find(|(old, _)| old == name) {
                name.clone_from(new);
            }
        }
    }

    /// Refuses choices that would do nothing in a conversion that does, or does not, read and
    /// write long tables.
    pub(crate) fn check_used(&self, reads: bool, writes: bool) -> Result<()> {
        let (source, destination, either) = ("source", "destination", "source or destination");
        let choices = [
            ("--index", !self.index.is_empty(), source),
            ("--zones", self.zones.is_some(), source),
            ("--order", !self.order.is_empty(), source),
            ("--rectangular", self.rectangular, source),
            ("--fill", self.fill.is_some(), source),
            ("--sum-duplicates", self.sum_duplicates, source),
            ("--memory", self.memory.is_some(), source),
            ("--decimal", self.text.decimal.is_some(), source),
            ("--header-line", self.text.header_line.is_some(), source),
            ("--columns", !self.text.columns.is_empty(), source),
            ("--where", !self.filter.conditions.is_empty(), either),
            ("--origins", self.filter.origins.is_some(), either),
            ("--destinations", self.filter.destinations.is_some(), either),
            ("--skip-zeros", self.skip_zeros, destination),
            ("--label-with", self.label_with.is_some(), destination),
        ];
        let met = |side: &str| (reads && side != destination) || (writes && side != source);
        match choices.iter().find(|(_, given, side)| *given && !met(side)) {
            Some((name, _, side)) => Err(Error::invalid(format_args!(
                "{name} needs a long table (.csv or .parquet) as the {side}"
            ))),
            None => Ok(()),
        }
    }
}
