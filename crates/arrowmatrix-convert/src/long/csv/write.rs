//! Writing rows as CSV.

use std::io::Write;

use arrow_array::cast::AsArray;
use arrow_array::types::{Float32Type, Float64Type, Int32Type, Int64Type};
use arrow_array::{Array, ArrayRef};
use arrow_cast::display::{ArrayFormatter, FormatOptions};
use arrow_schema::DataType;
use arrowmatrix::{Error, Output, Result, WriteOptions, threads};

use super::FORMULA_STARTS;
use crate::long::rows::Rows;

/// The fields that a thread formats at a time.
const PIECE_FIELDS: usize = 1 << 16;

/// The values that are read at a time. Tables are decoded in longer runs than they are formatted.
const ROUND_FIELDS: usize = 4 << 20;

type Format<'a> = Box<dyn Fn(usize, &mut Vec<u8>) + 'a>;

pub(in crate::long) fn write(
    rows: &Rows,
    output: &mut Output,
    options: &WriteOptions,
) -> Result<Vec<String>> {
    let WriteOptions { compact, codec, level, page_cells, batch_cells, .. } = *options;
    if compact || codec.is_some() || level.is_some() || page_cells.or(batch_cells).is_some() {
        return Err(Error::invalid(
            "a CSV file has no codec, pages or compact form; leave those options out",
        ));
    }
    let (fields, mut header) = (rows.schema.fields(), Vec::new());
    for field in fields {
        push_text(field.name(), &mut header);
        header.push(b',');
    }
    end_line(&mut header);
    output.write_all(&header)?;
    let piece = PIECE_FIELDS.div_ceil(fields.len());
    for cells in rows.ranges((ROUND_FIELDS / fields.len()).max(1 << 12)) {
        options.progress.advance((cells.len() * rows.tables().len().max(1)) as u64)?;
        let choice = rows.choose(cells)?;
        let count = choice.rows();
        let columns = if count == 0 { continue } else { rows.columns(&choice)? };
        let format = |task: usize| {
            let formats = columns.iter().map(formatter).collect::<Result<Vec<_>>>()?;
            let mut text = Vec::with_capacity(8 * PIECE_FIELDS);
            for row in task * piece..count.min((task + 1) * piece) {
                for format in &formats {
                    format(row, &mut text);
                    text.push(b',');
                }
                end_line(&mut text);
            }
            Ok(text)
        };
        threads::in_order(count.div_ceil(piece), format, |_, text| Ok(output.write_all(&text)?))?;
    }
    left_out(rows)
}

fn end_line(text: &mut Vec<u8>) {
    text.pop();
    text.push(b'\n');
}

fn left_out(rows: &Rows) -> Result<Vec<String>> {
    let is_written = |name: &str| rows.grid.labels.iter().any(|labels| labels.name == name);
    let lookups = rows.matrix.axes().lookups().iter().filter(|lookup| !is_written(&lookup.name));
    let mut notes: Vec<String> = lookups
        .map(|lookup| format!("the lookup {:?} is left out, as CSV has no place for it", lookup.name))
        .collect();
    let mut has_attrs = !rows.matrix.attrs().is_empty();
    for table in rows.tables() {
        has_attrs |= !table.attrs()?.is_empty();
    }
    notes.extend(has_attrs.then(|| "the attributes are left out, as CSV has no place for them".to_owned()));
    Ok(notes)
}

/// Floats are written with the fewest digits that read back as the same bits. Nulls are empty.
fn formatter(column: &ArrayRef) -> Result<Format<'_>> {
    macro_rules! digits {
        ($arrow:ty, $buffer:ty) => {{
            let values = column.as_primitive::<$arrow>().values();
            Box::new(move |row, text| text.extend_from_slice(<$buffer>::new().format(values[row]).as_bytes()))
        }};
    }
    let format: Format = match column.data_type() {
        DataType::Float64 => digits!(Float64Type, ryu::Buffer),
        DataType::Float32 => digits!(Float32Type, ryu::Buffer),
        DataType::Int64 => digits!(Int64Type, itoa::Buffer),
        DataType::Int32 => digits!(Int32Type, itoa::Buffer),
        other => {
            let any = ArrayFormatter::try_new(column, &const { FormatOptions::new() })?;
            let is_number =
                other.is_numeric() || matches!(other, DataType::Dictionary(_, plain) if plain.is_numeric());
            Box::new(move |row, text| match any.value(row).to_string() {
                number if is_number => text.extend_from_slice(number.as_bytes()),
                other => push_text(&other, text),
            })
        }
    };
    Ok(match column.logical_nulls() {
        None => format,
        Some(nulls) => Box::new(move |row, text| {
            if nulls.is_valid(row) {
                format(row, text);
            }
        }),
    })
}

/// Text that a spreadsheet would run as a formula gets an apostrophe first, which our reader drops.
fn push_text(value: &str, text: &mut Vec<u8>) {
    let is_formula = value.trim_start_matches(['\'', ' ']).starts_with(FORMULA_STARTS);
    let is_plain =
        value.starts_with(char::is_alphabetic) && value.chars().all(|c| c.is_alphanumeric() || c == '_');
    if is_plain {
        text.extend_from_slice(value.as_bytes());
    } else {
        let guard = if is_formula { "'" } else { "" };
        text.extend_from_slice(format!("\"{guard}{}\"", value.replace('"', "\"\"")).as_bytes());
    }
}
