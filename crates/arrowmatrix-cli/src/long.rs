//! The options of `amx convert` for long tables.

use std::num::NonZero;

use arrowmatrix::{Error, Result};
use arrowmatrix_convert::long::{Condition, Filter, Options, TextOptions, parse_labels};

/// Flattened into the arguments of `amx convert`.
#[derive(clap::Args)]
pub struct Args {
    /// The columns that hold labels, one for each dimension [default: the first two]
    #[arg(long, value_name = "COLUMN,...", value_delimiter = ',')]
    index: Vec<String>,
    /// The zones, in order: a file, or a list like 1-20,25 [default: the labels, sorted]
    #[arg(long, value_name = "ZONES")]
    zones: Option<String>,
    /// The labels of one index column, in order, as in period=AM,MD,PM; may be repeated
    #[arg(long, value_name = "COLUMN=LABELS")]
    order: Vec<String>,
    /// The first two index columns hold different things, such as zones and stations
    #[arg(long, conflicts_with = "zones")]
    rectangular: bool,
    /// The value of cells that have no row: a number, or nan [default: 0, or nan after a filter]
    #[arg(long, value_name = "VALUE", allow_hyphen_values = true)]
    fill: Option<f64>,
    /// Add up the rows of one cell, which are otherwise an error
    #[arg(long)]
    sum_duplicates: bool,
    /// The decimal mark of a text file, "." or "," [default: what its numbers show]
    #[arg(long, value_name = "MARK")]
    decimal: Option<char>,
    /// The line of a text file that names its columns [default: the first as wide as its rows]
    #[arg(long, value_name = "N")]
    header_line: Option<NonZero<usize>>,
    /// The names of the columns, for a text file that has no header
    #[arg(long, value_name = "NAME,...", value_delimiter = ',')]
    columns: Vec<String>,
    /// The rows to hold in memory; more go through temporary files beside DEST [default: 192]
    #[arg(long, value_name = "MB")]
    memory: Option<NonZero<usize>>,
    /// Keep only the rows that pass, as in "TIME<=30"; may be repeated
    #[arg(long = "where", value_name = "CONDITION")]
    conditions: Vec<Condition>,
    /// Keep only the rows from these zones: a file, or a list like 1-20,25
    #[arg(long, value_name = "ZONES")]
    origins: Option<String>,
    /// Keep only the rows to these zones
    #[arg(long, value_name = "ZONES")]
    destinations: Option<String>,
    /// Write no row whose values are all zero
    #[arg(long)]
    skip_zeros: bool,
    /// The lookup whose labels are written [default: the first index, or else 1, 2, 3, ...]
    #[arg(long, value_name = "LOOKUP")]
    label_with: Option<String>,
}

impl Args {
    /// What the arguments ask for.
    pub fn options(self) -> Result<Options> {
        let labels = |text: Option<String>| text.as_deref().map(parse_labels).transpose();
        let order = |text: &String| match text.split_once('=') {
            Some((column, labels)) => Ok((column.to_owned(), parse_labels(labels)?)),
            None => Err(Error::invalid(format_args!("write --order {text} as COLUMN=LABEL,LABEL,..."))),
        };
        let (origins, destinations) = (labels(self.origins)?, labels(self.destinations)?);
        let header_line = self.header_line.map(NonZero::get);
        Ok(Options {
            index: self.index,
            zones: labels(self.zones)?,
            order: self.order.iter().map(order).collect::<Result<_>>()?,
            rectangular: self.rectangular,
            fill: self.fill,
            sum_duplicates: self.sum_duplicates,
            memory: self.memory.map(|megabytes| megabytes.get().saturating_mul(1 << 20)),
            text: TextOptions { decimal: self.decimal, header_line, columns: self.columns },
            filter: Filter { conditions: self.conditions, origins, destinations },
            skip_zeros: self.skip_zeros,
            label_with: self.label_with,
            ..Options::default()
        })
    }
}
