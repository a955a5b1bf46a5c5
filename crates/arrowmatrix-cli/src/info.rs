//! `amx info`.

use std::io::Write;
use std::path::PathBuf;

use arrow_cast::display::{ArrayFormatter, FormatOptions};
use arrowmatrix::arrow_array::cast::AsArray;
use arrowmatrix::arrow_array::{Array, ArrayRef};
use arrowmatrix::{Attr, Attrs, Lookup, Matrix, Progress, Result, Storage, threads, types};
use indicatif::DecimalBytes;
use serde_json::{Value, json};

use crate::Outcome;
use crate::terminal::printable;

/// Show a file's shape, lookups, attributes and tables
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  amx info skims.fmx\n  amx info skims.omx --json")]
pub struct Args {
    /// A Feather, Parquet or OMX file
    file: PathBuf,
    /// Print JSON, with the attributes of tables and lookups too
    #[arg(long)]
    json: bool,
}

impl Args {
    pub fn run(self, out: &mut Outcome, progress: &Progress) -> Result<()> {
        let matrix = arrowmatrix_convert::open(&self.file)?;
        let tables = matrix.tables();
        progress.expect(tables.len() as u64);
        let storage = threads::map(tables.len(), |n| progress.advance(1).and_then(|()| tables[n].storage()))?;
        let info = Info { bytes: self.file.metadata()?.len(), matrix: &matrix, storage };
        if self.json {
            return Ok(writeln!(out.text, "{:#}", info.json()?)?);
        }
        out.warnings.clone_from(&matrix.origin.left_out);
        info.print(&mut out.text)
    }
}

struct Info<'a> {
    matrix: &'a Matrix,
    bytes: u64,
    storage: Vec<Option<Storage>>,
}

impl Info<'_> {
    fn dims_of(&self, lookup: &Lookup) -> Vec<&str> {
        lookup.dims.iter().map(|&dim| self.matrix.axes().dims()[dim].as_str()).collect()
    }

    fn json(&self) -> Result<Value> {
        let (matrix, origin) = (self.matrix, &self.matrix.origin);
        let lookups = matrix.axes().lookups().iter().map(|lookup| {
            Ok(json!({
                "name": lookup.name,
                "type": types::name(lookup.values().data_type()),
                "length": lookup.values().len(),
                "dims": self.dims_of(lookup),
                "is_index": lookup.is_index(),
                "attrs": attrs_json(&lookup.attrs)?,
            }))
        });
        let tables = matrix.tables().iter().zip(&self.storage).map(|(table, storage)| {
            Ok(json!({
                "name": table.name(),
                "type": types::name(table.data_type()),
                "encoding": storage.as_ref().map(|storage| &storage.encoding),
                "bytes": storage.as_ref().map(|storage| storage.bytes),
                "attrs": attrs_json(&table.attrs()?)?,
            }))
        });
        Ok(json!({
            "format": origin.format,
            "format_version": origin.format_version,
            "omx_version": origin.omx_version,
            "bytes": self.bytes,
            "shape": **matrix.shape(),
            "dims": matrix.axes().dims(),
            "attrs": attrs_json(matrix.attrs())?,
            "lookups": lookups.collect::<Result<Vec<_>>>()?,
            "tables": tables.collect::<Result<Vec<_>>>()?,
            "left_out": origin.left_out,
        }))
    }

    fn print(&self, out: &mut Vec<u8>) -> Result<()> {
        let matrix = self.matrix;
        let summary = [
            ["format".into(), matrix.origin.format.into()],
            ["size".into(), DecimalBytes(self.bytes).to_string()],
            ["shape".into(), format!("{}: {}", matrix.shape(), matrix.axes().dims().join(", "))],
            ["tables".into(), matrix.tables().len().to_string()],
        ];
        columns(out, &summary)?;
        let attrs = matrix.attrs().iter().map(|(name, attr)| Ok([name.clone(), preview(attr.values())?]));
        section(out, ["ATTRIBUTE", "VALUE"], attrs)?;
        let lookups = matrix.axes().lookups().iter().map(|lookup| {
            let dims = if lookup.dims.is_empty() { "none".into() } else { self.dims_of(lookup).join(", ") };
            Ok([
                lookup.name.clone(),
                types::name(lookup.values().data_type()),
                dims,
                preview(lookup.values())?,
            ])
        });
        section(out, ["LOOKUP", "TYPE", "DIMENSIONS", "VALUES"], lookups)?;
        let tables = matrix.tables().iter().zip(&self.storage).map(|(table, storage)| {
            let stored = storage.as_ref().map(|s| (s.encoding.clone(), DecimalBytes(s.bytes).to_string()));
            let (encoding, size) = stored.unwrap_or_default();
            Ok([table.name().to_owned(), types::name(table.data_type()), encoding, size])
        });
        section(out, ["TABLE", "TYPE", "ENCODING", "SIZE"], tables)
    }
}

fn section<const N: usize>(
    out: &mut Vec<u8>,
    heading: [&str; N],
    rows: impl Iterator<Item = Result<[String; N]>>,
) -> Result<()> {
    let rows: Vec<_> = std::iter::once(Ok(heading.map(str::to_owned))).chain(rows).collect::<Result<_>>()?;
    if rows.len() > 1 {
        writeln!(out)?;
        columns(out, &rows)?;
    }
    Ok(())
}

pub fn columns<const N: usize>(out: &mut Vec<u8>, rows: &[[String; N]]) -> Result<()> {
    /// One very long name must not widen every row.
    const WIDEST: usize = 60;
    let rows: Vec<[String; N]> = rows.iter().map(|row| row.each_ref().map(|text| printable(text))).collect();
    let widths: [usize; N] =
        std::array::from_fn(|n| rows.iter().map(|row| row[n].chars().count()).max().unwrap_or(0).min(WIDEST));
    for row in &rows {
        let line: String = row.iter().zip(widths).map(|(text, width)| format!("{text:width$}  ")).collect();
        writeln!(out, "{}", line.trim_end())?;
    }
    Ok(())
}

/// A value as text. Bytes are escaped, not decoded.
pub fn show(values: &ArrayRef, at: usize) -> Result<String> {
    Ok(match values.as_binary_opt::<i32>().filter(|bytes| bytes.is_valid(at)) {
        Some(bytes) => bytes.value(at).escape_ascii().to_string(),
        None => ArrayFormatter::try_new(values, &FormatOptions::new().with_null("null"))?
            .value(at)
            .try_to_string()?,
    })
}

fn preview(values: &ArrayRef) -> Result<String> {
    let shown = |at| show(values, at).map(|text| format!("{text:.80}"));
    Ok(match values.len() {
        len @ 0..=5 => (0..len).map(shown).collect::<Result<Vec<_>>>()?.join(", "),
        len => format!("{}, {}, {}, ..., {}", shown(0)?, shown(1)?, shown(2)?, shown(len - 1)?),
    })
}

fn attrs_json(attrs: &Attrs) -> Result<Value> {
    attrs.iter().map(|(name, attr)| Ok((name, attr_json(attr)?))).collect()
}

/// Arrays are flat. JSON has no NaN or infinity, so those are text.
fn attr_json(attr: &Attr) -> Result<Value> {
    let values = attr.values();
    let is_text = values.as_string_opt::<i32>().is_some() || values.as_binary_opt::<i32>().is_some();
    let each = (0..values.len()).map(|at| {
        let text = show(values, at)?;
        Ok(text.parse().ok().filter(|_| !is_text).unwrap_or(Value::String(text)))
    });
    let mut each = each.collect::<Result<Vec<_>>>()?;
    Ok(if attr.shape().is_empty() { each.pop().unwrap_or_default() } else { each.into() })
}
