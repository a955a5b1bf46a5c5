//! Finding the delimiter and the header from a file's first lines.

use std::cmp::Reverse;
use std::io::Read;
use std::path::Path;

use arrowmatrix::{Error, Result};

use super::field;
use super::records::{Dialect, Records, at_line, open_text};

const HEAD_BYTES: usize = 1 << 16;
const LONGEST_HEAD: usize = 32 << 20;
const SAMPLE_LINES: usize = 100;

/// A record that has something in it, less its empty last fields.
pub(super) struct Line {
    pub number: usize,
    pub start: usize,
    pub end: usize,
    pub fields: Vec<String>,
}

impl Line {
    pub fn current(records: &Records) -> Self {
        let fields = (0..records.filled()).map(|field| records.field(field).into_owned()).collect();
        Self { number: records.line(), start: records.start, end: records.position, fields }
    }

    pub fn numbers(&self) -> usize {
        self.fields.iter().filter(|text| field::is_number(text)).count()
    }

    /// A spreadsheet's error, such as `#N/A`, starts like a comment but stands for a value.
    pub fn is_comment(&self) -> bool {
        let first = &self.fields[0];
        first.starts_with('#') && (first.contains(' ') || !field::is_no_zone(first))
    }
}

/// The start of a file.
pub(super) struct Head {
    pub dialect: Dialect,
    pub lines: Vec<Line>,
    bytes: Vec<u8>,
}

impl Head {
    /// The first records from the line `from` on.
    pub fn read(path: &Path, from: usize) -> Result<Self> {
        let (mut text, mut bytes) = (open_text(path)?, Vec::new());
        let newline = loop {
            let size = bytes.len().max(HEAD_BYTES);
            let ended = text.by_ref().take(size as u64).read_to_end(&mut bytes)? < size;
            let newline = if bytes.contains(&b'\n') { b'\n' } else { b'\r' };
            let lines = memchr::memchr_iter(newline, &bytes).count();
            if ended {
                bytes.push(newline);
            }
            if ended || lines > from.saturating_add(SAMPLE_LINES / 5) || bytes.len() >= LONGEST_HEAD {
                break newline;
            }
        };
        if bytes.starts_with(b"PK\x03\x04")
            || bytes.starts_with(b"\x1f\x8b")
            || bytes.iter().take(64).any(|&byte| byte == 0)
        {
            return Err(Error::invalid("this is not UTF-8 text; unpack it, or save it as CSV in UTF-8"));
        }
        let sample = |delimiter| {
            let (dialect, mut lines) = (Dialect { delimiter, newline }, Vec::new());
            let mut records = Records::new(&bytes, dialect, 1);
            while lines.len() < SAMPLE_LINES && records.next().unwrap_or(false) {
                lines.extend(
                    Some(Line::current(&records))
                        .filter(|line| line.number >= from && !line.fields.is_empty()),
                );
            }
            (dialect, lines)
        };
        // The right delimiter sets the most numbers free. Of equals the last wins, since a comma
        // is the likeliest to be part of a field.
        let score = |(_, lines): &(Dialect, Vec<Line>)| {
            let split = lines.iter().filter(|line| line.fields.len() > 1).count();
            let left: usize = lines.iter().flat_map(|line| &line.fields).map(String::len).sum();
            (
                lines.iter().map(Line::numbers).sum::<usize>(),
                split,
                Reverse(if split == 0 { left } else { 0 }),
            )
        };
        let best = b",|;\t".map(sample).into_iter().max_by_key(score).filter(|(_, lines)| !lines.is_empty());
        let (dialect, lines) = best.ok_or_else(|| match from {
            1 if bytes.contains(&b'"') => Error::invalid("its first quote is never closed"),
            1 => Error::invalid("the file has only blank lines"),
            _ => Error::invalid(format_args!("the file ends before line {from}")),
        })?;
        Ok(Self { dialect, lines, bytes })
    }

    /// The number of fields that most rows have, not counting those that have fewer than `least`.
    pub fn width(&self, least: usize) -> Option<usize> {
        let widths = || self.lines.iter().filter(|line| !line.is_comment()).map(|line| line.fields.len());
        widths()
            .filter(|&width| width >= least)
            .max_by_key(|&width| (widths().filter(|&w| w == width).count(), width))
    }

    /// Where the table starts: titles are narrower than its rows.
    pub fn table_start(&self) -> Result<usize> {
        let width = self.width(2).ok_or_else(|| {
            at_line(
                self.lines[0].number,
                "found no columns; separate them with commas, semicolons, tabs or bars",
            )
        })?;
        let start =
            self.lines.iter().position(|line| line.fields.len() >= width && !line.is_comment()).unwrap_or(0);
        let (across, down) = (self.lines[start].fields.iter().skip(1), &self.lines[start + 1..]);
        if width > 2 && down.len() > 1 && across.zip(down).all(|(label, line)| *label == line.fields[0]) {
            return Err(at_line(
                self.lines[start].number,
                "the header repeats the first column, so this is a square matrix and not a long table; save it \
                 with a row for each origin and destination, or pass it to `amx.write`",
            ));
        }
        Ok(start)
    }

    pub fn line_at(&self, position: usize) -> usize {
        1 + memchr::memchr_iter(self.dialect.newline, &self.bytes[..position]).count()
    }
}
