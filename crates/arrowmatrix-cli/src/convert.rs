//! `amx convert`.

use std::path::PathBuf;

use arrowmatrix::arrow_schema::DataType;
use arrowmatrix::{Codec, Error, Progress, Result, WriteOptions, types};
use arrowmatrix_convert::long::parse_labels;
use arrowmatrix_convert::{ConvertOptions, Periods};

use crate::{Outcome, long};

const EXAMPLES: &str = "\
Examples:
  amx convert skims.omx skims.fmx                  to run a model from
  amx convert skims.omx skims.pmx --compact        to keep or to send
  amx convert skims.fmx skims.omx                  back again
  amx convert highway.omx transit.omx all.fmx      several files as one
  amx convert skims.omx am.fmx --only \"*__AM\" --dtype float32
  amx convert skims.omx asim.fmx --activitysim EA,AM,MD,PM,EV";

/// Convert matrices or long tables to another format
///
/// The extension of DEST picks the format: .fmx (Feather, the fastest to read), .pmx (Parquet, the
/// smallest), .omx, or .parquet or .csv for a long table. DEST appears only once it is whole.
#[derive(clap::Args)]
#[command(override_usage = "amx convert [OPTIONS] SOURCE... DEST", after_help = EXAMPLES)]
#[group(skip)]
pub struct Args {
    /// Each SOURCE, a file or a glob of any readable format, and then DEST
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Replace DEST if it exists
    #[arg(long)]
    overwrite: bool,
    #[command(flatten)]
    tables: Tables,
    #[command(flatten)]
    layout: Layout,
    #[command(flatten)]
    storage: Storage,
    #[command(flatten, next_help_heading = "Long tables")]
    long: long::Args,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Tables")]
struct Tables {
    /// Keep only the tables that match; may be repeated
    #[arg(long, value_name = "GLOB")]
    only: Vec<String>,
    /// Leave out the tables that match; may be repeated
    #[arg(long, value_name = "GLOB")]
    exclude: Vec<String>,
    /// Rename a table; may be repeated
    #[arg(long, value_name = "OLD=NEW", value_parser = old_and_new)]
    rename: Vec<(String, String)>,
    /// Store numbers as this type, such as float32; an overflow or a lost fraction is an error
    #[arg(long, value_name = "TYPE", value_parser = types::parse)]
    dtype: Option<DataType>,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Zones and periods")]
struct Layout {
    /// Add the lookup "zone", counting from N, to a file that has no zone numbers
    #[arg(long, value_name = "N", allow_negative_numbers = true)]
    zones_from: Option<i64>,
    /// Keep only these zones, in order: a file, or a list like 0-19,25; positions unless --by is given
    #[arg(long, value_name = "ZONES")]
    subset: Option<String>,
    /// The lookup whose labels --subset gives
    #[arg(long, value_name = "LOOKUP", requires = "subset")]
    by: Option<String>,
    /// Store NAME__PERIOD tables as NAME, with these periods as a third dimension
    #[arg(long, value_name = "PERIOD,...", value_delimiter = ',', group = "periods")]
    stack_periods: Option<Vec<String>>,
    /// With --stack-periods, the value for a period that a table lacks
    #[arg(long, value_name = "VALUE", requires = "stack_periods", allow_negative_numbers = true)]
    period_fill: Option<f64>,
    /// Store each position of the last dimension as a NAME__PERIOD table
    #[arg(long, group = "periods")]
    flatten_periods: bool,
    /// Store float32 with each skim's periods side by side, for sharrow to use in place
    #[arg(long, value_name = "PERIOD,...", value_delimiter = ',', group = "periods")]
    activitysim: Option<Vec<String>>,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Storage")]
struct Storage {
    /// Store each table in the narrowest form that holds it exactly
    #[arg(long)]
    compact: bool,
    /// none, zstd, lz4, snappy or gzip [default: none for Feather, zstd for Parquet, gzip for OMX]
    #[arg(long)]
    codec: Option<Codec>,
    /// The codec's level: 1 to 22 for zstd, 0 to 9 for gzip
    #[arg(long, value_name = "N", allow_negative_numbers = true)]
    level: Option<i32>,
    /// The cells in a Parquet page, the least that a lookup of one cell decodes
    #[arg(long, value_name = "N")]
    page_cells: Option<usize>,
    /// The cells in a Parquet row group or a Feather record batch
    #[arg(long, value_name = "N")]
    batch_cells: Option<usize>,
}

fn old_and_new(text: &str) -> Result<(String, String)> {
    let names = text.split_once('=').filter(|(old, new)| !old.is_empty() && !new.is_empty());
    names.map(|(old, new)| (old.into(), new.into())).ok_or_else(|| Error::invalid("write it as OLD=NEW"))
}

impl Args {
    pub fn run(self, out: &mut Outcome, progress: &Progress) -> Result<()> {
        let Some((destination, sources @ [_, ..])) = self.files.split_last() else {
            return Err(Error::invalid("name the file to write too: amx convert SOURCE... DEST"));
        };
        let Tables { only, exclude, rename, dtype } = self.tables;
        let Layout { zones_from, subset, by, stack_periods, period_fill, flatten_periods, activitysim } =
            self.layout;
        let Storage { compact, codec, level, page_cells, batch_cells } = self.storage;
        let periods = (stack_periods.map(Periods::Stack))
            .or(activitysim.map(Periods::ActivitySim))
            .or(flatten_periods.then_some(Periods::Flatten));
        let (overwrite, progress) = (self.overwrite, progress.clone());
        let options = ConvertOptions {
            only,
            exclude,
            rename,
            dtype,
            zones_from,
            subset: subset.as_deref().map(parse_labels).transpose()?,
            by,
            periods,
            period_fill,
            long: self.long.options()?,
            write: WriteOptions { overwrite, compact, codec, level, page_cells, batch_cells, progress },
            ..ConvertOptions::default()
        };
        out.warnings = arrowmatrix_convert::convert(sources, destination, &options)?;
        Ok(())
    }
}
