//! Any sources to any destination.

use std::cell::RefCell;
use std::path::Path;
use std::sync::Arc;

use arrow_array::{ArrayRef, Float64Array};
use arrow_schema::DataType;
use arrowmatrix::{Error, Format, Matrix, Output, Result};

use crate::open::{extension, open_matrix};
use crate::{ConvertOptions, Periods, expand_patterns, long, omx};

enum Destination {
    Matrix(Format),
    Omx,
    Long(long::Kind),
}

impl Destination {
    fn of(path: &Path, options: &ConvertOptions) -> Result<Self> {
        if let Some(format) = options.format {
            return Ok(Self::Matrix(format));
        }
        Ok(match extension(path).as_str() {
            "fmx" => Self::Matrix(Format::Feather),
            "pmx" => Self::Matrix(Format::Parquet),
            "omx" => Self::Omx,
            "parquet" => Self::Long(long::Kind::Parquet),
            "csv" => Self::Long(long::Kind::Csv),
            _ => {
                let cause =
                    "the extension picks the format: .fmx, .pmx, .omx, or .parquet or .csv for a long table";
                return Err(Error::invalid(cause).within(path.display()));
            }
        })
    }
}

/// Refuses, before any long work, a destination that exists or has no known extension.
pub fn check_destination(path: &Path, options: &ConvertOptions) -> Result<()> {
    Destination::of(path, options)?;
    Output::check_free(path, options.write.overwrite)
}

/// Converts files, given as paths or globs, into one file whose extension picks the format.
///
/// Returns a sentence for each thing that could not be carried over.
pub fn convert(
    sources: &[impl AsRef<Path>],
    destination: impl AsRef<Path>,
    options: &ConvertOptions,
) -> Result<Vec<String>> {
    let destination = destination.as_ref();
    check_destination(destination, options)?;
    let writes_long = matches!(Destination::of(destination, options)?, Destination::Long(_));

    let seen = RefCell::new(Vec::new());
    let keep = |name: &str| {
        seen.borrow_mut().push(name.to_owned());
        options.keeps(name) || (writes_long && options.long.filter.tests(name))
    };
    let (mut parts, mut long_paths) = (Vec::new(), Vec::new());
    for path in expand_patterns(sources)? {
        match open_matrix(&path, &keep)? {
            Some(matrix) => parts.push((path.display().to_string(), matrix)),
            None => long_paths.push(path),
        }
    }
    options.long.check_used(!long_paths.is_empty(), writes_long)?;
    if let Some(first) = long_paths.first() {
        let scratch = std::path::absolute(destination)?.with_file_name("");
        let matrix = long::read(&long_paths, &keep, &options.long, &scratch, &options.write.progress)?;
        parts.push((first.display().to_string(), matrix));
    }
    options.check_choice(&seen.borrow())?;
    save_chosen(&Matrix::combine(parts)?, destination, options)
}

/// Does to a matrix that is open what [`convert`] does to files.
pub fn convert_matrix(
    matrix: &Matrix,
    destination: impl AsRef<Path>,
    options: &ConvertOptions,
) -> Result<Vec<String>> {
    let destination = destination.as_ref();
    options.long.check_used(false, matches!(Destination::of(destination, options)?, Destination::Long(_)))?;
    options.check_choice(&matrix.names().map(str::to_owned).collect::<Vec<_>>())?;
    let needed = matrix.names().filter(|name| options.keeps(name) || options.long.filter.tests(name));
    save_chosen(&matrix.select(&needed.collect::<Vec<_>>())?, destination, options)
}

/// Tables that are there only for a filter's sake are reshaped with the others, and not written.
fn save_chosen(matrix: &Matrix, destination: &Path, options: &ConvertOptions) -> Result<Vec<String>> {
    let unwritten: Vec<String> =
        matrix.names().filter(|name| !options.keeps(name)).map(str::to_owned).collect();
    let mut options = options.clone();
    options.names.iter_mut().for_each(|names| names.extend_from_slice(&unwritten));
    options.long.unwritten = unwritten;
    options.long.rename(&options.rename);
    save(&reshape_chosen(matrix, &options)?, destination, &options)
}

/// The view of `matrix` that a conversion with these options writes.
pub fn reshape(matrix: &Matrix, options: &ConvertOptions) -> Result<Matrix> {
    options.check_choice(&matrix.names().map(str::to_owned).collect::<Vec<_>>())?;
    reshape_chosen(
        &matrix.select(&matrix.names().filter(|name| options.keeps(name)).collect::<Vec<_>>())?,
        options,
    )
}

fn reshape_chosen(matrix: &Matrix, options: &ConvertOptions) -> Result<Matrix> {
    let mut matrix = options.names.as_ref().map_or_else(
        || Ok(matrix.clone()),
        |names| matrix.select(&names.iter().filter(|name| matrix.contains(name)).collect::<Vec<_>>()),
    )?;
    matrix = matrix.renamed(&options.rename)?;
    if let Some(first) = options.zones_from {
        matrix = matrix.with_zones_from(first)?;
    }
    if let Some(zones) = &options.subset {
        let labels: Vec<&str> = zones.iter().map(|zone| zone.trim()).collect();
        let position = |text: &&str| {
            text.parse::<i64>().map_err(|_| {
                Error::invalid(format_args!("{text:?} is not a position; name its lookup with --by"))
            })
        };
        matrix = match options.by.as_deref() {
            Some(by) => matrix.subset(labels, Some(by))?,
            None => matrix.subset(labels.iter().map(position).collect::<Result<Vec<_>>>()?, None)?,
        };
    }
    let fill = options.period_fill.map(|fill| Arc::new(Float64Array::from(vec![fill])) as ArrayRef);
    let mut dtype = options.dtype.clone();
    match &options.periods {
        None => {}
        Some(Periods::Stack(periods)) => matrix = matrix.stack_periods(periods, fill.as_ref())?,
        Some(Periods::Flatten) => matrix = matrix.flatten_periods()?,
        Some(Periods::ActivitySim(periods)) => {
            matrix = if matrix.shape().len() > 2 { matrix.flatten_periods()? } else { matrix }
                .order_periods(periods)?;
            dtype.get_or_insert(DataType::Float32);
        }
    }
    dtype.map_or(Ok(matrix.clone()), |dtype| matrix.cast(&dtype))
}

/// Writes `matrix` as it is, in the format that the extension picks. Of `options`, only `write`
/// and `long` apply: [`reshape`] applies the rest.
///
/// Returns a sentence for each thing that could not be carried over.
pub fn save(matrix: &Matrix, destination: impl AsRef<Path>, options: &ConvertOptions) -> Result<Vec<String>> {
    let path = destination.as_ref();
    check_destination(path, options)?;
    matrix.check_before_copying(&options.write.progress)?;
    let left_out = match Destination::of(path, options)? {
        Destination::Matrix(format) => matrix.write(path, format, &options.write).map(|()| Vec::new())?,
        Destination::Omx => omx::write(matrix, path, &options.write)?,
        Destination::Long(kind) => long::write(matrix, path, kind, &options.long, &options.write)?,
    };
    Ok([matrix.origin.left_out.clone(), left_out].concat())
}
