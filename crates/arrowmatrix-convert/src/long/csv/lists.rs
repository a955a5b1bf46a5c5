//! Small text files that go with a matrix: lists of zones, and zones with their districts.

use std::path::Path;

use arrow_array::ArrayRef;
use arrowmatrix::{Error, Result};
use foldhash::HashMap;

use super::field;
use super::layout::{Head, Line};
use super::records::{Cutter, Records, at_line, open_text};
use crate::long::labels::{self, MAX_LABELS, plain_integer};

/// The most bytes of a list, which is held in memory.
const LONGEST_LIST: u64 = 64 << 20;

/// The words that head a column of zones whose labels are text too.
const HEADINGS: [&str; 12] =
    ["zone", "zones", "taz", "maz", "tap", "id", "no", "name", "label", "code", "origin", "period"];

/// Every line but the blank ones and the comments, from the first of the table's width on.
fn table(path: &Path, least_width: usize) -> Result<Vec<Line>> {
    if path.metadata()?.len() > LONGEST_LIST {
        return Err(Error::invalid("a list of zones is limited to 64 MiB"));
    }
    let head = Head::read(path, 1)?;
    let start =
        if least_width > 1 || head.width(1) > Some(1) { head.lines[head.table_start()?].number } else { 1 };
    let (mut cutter, mut lines) = (Cutter::new(open_text(path)?, head.dialect, 1), Vec::new());
    while let Some(block) = cutter.next(1 << 20)? {
        let mut records = Records::new(&block.bytes, head.dialect, block.first_line);
        while records.next()? {
            let line = Line::current(&records);
            let wanted = |line: &Line| line.number >= start || field::is_number(&line.fields[0]);
            lines.extend(
                Some(line).filter(|line| !line.fields.is_empty() && !line.is_comment() && wanted(line)),
            );
        }
    }
    if lines.is_empty() { Err(Error::invalid("the file lists no zones")) } else { Ok(lines) }
}

/// The column of zones, and the line of its first zone.
fn first_zone(lines: &[Line]) -> (usize, usize) {
    let column = lines[0].fields.iter().position(|text| !text.is_empty()).unwrap_or(0);
    let is_number = |line: &Line| line.fields.get(column).is_some_and(|text| field::is_number(text));
    let is_heading = |line: &Line| {
        let text = line.fields.get(column).map(|text| text.to_lowercase()).unwrap_or_default();
        text.split(['_', ' ']).all(|word| HEADINGS.contains(&word))
    };
    let start = match lines.iter().position(is_number) {
        Some(first) if lines[first..].iter().all(is_number) => first,
        _ => lines.iter().take(10).position(is_heading).map_or(0, |heading| heading + 1),
    };
    (column, start)
}

fn label(line: &Line, column: usize) -> Result<String> {
    let text = line.fields.get(column).map_or("", String::as_str);
    let label = field::label(text, None).map_err(|cause| cause.split("; name").next().unwrap_or(cause));
    let label = label
        .map_err(|cause| cause.replace("give the decimal mark with --decimal", "write it without a mark"));
    label
        .map(|label| label.to_string())
        .map_err(|cause| at_line(line.number, format_args!("{text:?} {cause}")))
}

/// Refuses a note or a total below numbered zones, and a header that comes again.
fn check_zones(lines: &[Line], column: usize) -> Result<()> {
    let text = |line: &Line| line.fields.get(column).cloned().unwrap_or_default();
    if lines.iter().filter(|line| field::is_number(&text(line))).count() * 2 <= lines.len() {
        return Ok(());
    }
    let is_stray = |text: &str| {
        !field::is_number(text)
            && (field::is_no_zone(text) || text.contains([' ', ':']) || !text.contains(char::is_alphanumeric))
    };
    lines.iter().find(|line| is_stray(&text(line))).map_or(Ok(()), |line| {
        Err(at_line(line.number, format_args!("{:?} is not a zone; remove the line", text(line))))
    })
}

/// The labels in a text file: one on each line, all on one line, or a table's first column. Titles
/// and a header are passed over.
pub fn read_labels(path: &Path) -> Result<Vec<String>> {
    let read = || {
        let lines = table(path, 1)?;
        let (column, start) = first_zone(&lines);
        let places: Vec<(&Line, usize)> = match &lines[..] {
            [line] => (column..line.fields.len()).map(|column| (line, column)).collect(),
            _ => lines[start..].iter().map(|line| (line, column)).collect(),
        };
        check_zones(&lines[start..], column)?;
        let width = lines.iter().skip(start.saturating_sub(1)).take(2).map(|line| line.fields.len()).max();
        let (mut labels, mut seen) = (Vec::new(), HashMap::default());
        for (line, column) in places {
            if Some(line.fields.len()) > width {
                return Err(at_line(
                    line.number,
                    "it has more fields than the lines above; put one zone on each line",
                ));
            }
            let label = label(line, column)?;
            if let Some(first) = seen.insert(label.clone(), line.number) {
                return Err(at_line(
                    line.number,
                    format_args!("zone {label} is a duplicate of line {first}"),
                ));
            }
            labels.push(label);
        }
        Ok(labels)
    };
    read().map_err(|e: Error| e.within(path.display()))
}

/// The labels that an argument gives: a [file of them](read_labels), or a list like `1-20,25,EXT`.
pub fn parse_labels(text: &str) -> Result<Vec<String>> {
    let path = Path::new(text);
    if path.is_file() || crate::long::is_text(&crate::open::extension(path)) {
        return read_labels(path);
    }
    let mut labels = Vec::new();
    for part in text.split(',').map(str::trim) {
        let ends = part
            .split_once('-')
            .and_then(|(first, last)| Some((plain_integer(first)?, plain_integer(last)?)));
        match ends {
            Some((first, last))
                if first <= last
                    && last.abs_diff(first) < (MAX_LABELS.saturating_sub(labels.len())) as u64 =>
            {
                labels.extend((first..=last).map(|label| label.to_string()));
            }
            None if !part.is_empty() => labels.push(part.to_owned()),
            _ => {
                return Err(Error::invalid(format_args!(
                    "{part:?} is not a label, or an ascending range of at most {MAX_LABELS}"
                )));
            }
        }
    }
    Ok(labels)
}

/// Zones, and the district of each.
#[derive(Clone, Debug)]
pub struct Mapping {
    /// What the file calls its districts.
    pub name: String,
    /// The zones' labels.
    pub zones: ArrayRef,
    /// The districts' labels.
    pub districts: ArrayRef,
}

/// Reads zones from a table's first column, and districts from the column named `by`, which may
/// go unsaid if there is only one other.
pub fn read_mapping(path: &Path, by: Option<&str>) -> Result<Mapping> {
    let read = || {
        let lines = table(path, 2)?;
        let (zone, start) = first_zone(&lines);
        let header = &lines[start.saturating_sub(1)].fields;
        let others = || header.iter().skip(zone + 1).map(String::as_str);
        let district = match by {
            Some(name) if start > 0 => {
                zone + 1
                    + others()
                        .position(|other| other == name)
                        .ok_or_else(|| Error::unknown("column", name, others()))?
            }
            _ if others().count() == 1 => zone + 1,
            _ => {
                return Err(Error::invalid(
                    "a mapping has two columns, zones and districts; if it has more, name the districts' with --by",
                ));
            }
        };
        check_zones(&lines[start..], zone)?;
        if let Some(line) = lines[start..].iter().find(|line| line.fields.len() > header.len()) {
            return Err(at_line(
                line.number,
                format_args!("the row has {} fields, not {}", line.fields.len(), header.len()),
            ));
        }
        let column = |column: usize| {
            let labels = lines[start..].iter().map(|line| label(line, column)).collect::<Result<Vec<_>>>()?;
            Ok::<_, Error>(labels::lookup("", &labels, &[]).values().clone())
        };
        let name = if start > 0 { &header[district] } else { by.unwrap_or("district") };
        Ok(Mapping { name: name.to_owned(), zones: column(zone)?, districts: column(district)? })
    };
    read().map_err(|e: Error| e.within(path.display()))
}
