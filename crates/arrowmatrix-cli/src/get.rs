//! `amx get`.

use std::io::Write;
use std::path::PathBuf;

use arrowmatrix::{Error, Index, Locate, Result};

use crate::Outcome;
use crate::info::show;
use crate::terminal::printable;

const EXAMPLES: &str = "\
Examples:
  amx get skims.fmx DIST 0 12
  amx get skims.omx DIST 101 113 --by zone
  amx get periods.fmx SOV_TIME 101 113 AM --by zone";

/// Print one cell of a table
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// A Feather, Parquet or OMX file
    file: PathBuf,
    /// The table's name
    table: String,
    /// One for each dimension: a position counted from 0, or a label
    #[arg(required = true, value_name = "INDEX", allow_negative_numbers = true)]
    indexes: Vec<String>,
    /// Take the indexes as labels of this lookup, on each dimension that has it
    #[arg(long, value_name = "LOOKUP")]
    by: Option<String>,
}

impl Args {
    pub fn run(self, out: &mut Outcome) -> Result<()> {
        let matrix = arrowmatrix_convert::open(&self.file)?;
        let (table, axes) = (matrix.table(&self.table)?, matrix.axes());
        let labelled = self.by.as_ref().map(|by| axes.lookup(by)).transpose()?.map_or(&[][..], |by| &by.dims);
        let words: Vec<[&str; 1]> = self.indexes.iter().map(|word| [word.as_str()]).collect();
        let numbers: Vec<Option<[i64; 1]>> =
            words.iter().map(|[word]| word.parse().ok().map(|n| [n])).collect();
        let index = |dim: usize| match &numbers[dim] {
            Some(position) if !labelled.contains(&dim) => Ok(Index::I64(position)),
            None if !labelled.contains(&dim) && axes.index_of(dim).is_none() => Err(Error::invalid(
                format_args!("{:?} is not a position, and dimension {dim} has no labels", words[dim][0]),
            )),
            _ => Ok(Index::Text(&words[dim])),
        };
        let indexes = (0..words.len()).map(index).collect::<Result<Vec<_>>>()?;
        let cells =
            matrix.locate_with(&indexes[..], &self.by.as_deref().map_or_else(Locate::default, Locate::by))?;
        let values = matrix.gather(&[table], &cells)?;
        Ok(writeln!(out.text, "{}", printable(&show(&values[0], 0)?))?)
    }
}
