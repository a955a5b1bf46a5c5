//! Scanning delimited text, a round of blocks at a time on all threads.

use std::io::{self, Read};
use std::path::{Path, PathBuf};

use arrowmatrix::{Error, Result, threads};

use super::block::{Columns, Notes, Parsed, Place};
use super::field::{self, other_mark};
use super::layout::{Head, Line};
use super::records::{Block, Cutter, Dialect, at_line, open_text};
use crate::long::TextOptions;
use crate::long::input::{Input, Scan, Sink};

/// The text in memory at a time, whatever the number of threads.
const ROUND_BYTES: usize = 12 << 20;

/// The first block is short, as it is parsed again once it has shown the decimal mark.
const FIRST_BLOCK_BYTES: usize = 16 << 10;

pub(in crate::long) struct TextFile {
    path: PathBuf,
    dialect: Dialect,
    decimal: Option<char>,
    columns: Vec<String>,
    /// Which fields of the first row are numbers.
    numbered: Vec<bool>,
    /// The bytes and the lines before the first row.
    skipped: (usize, usize),
}

impl TextFile {
    pub fn open(path: &Path, options: &TextOptions) -> Result<Self> {
        if let Some(mark) = options.decimal.filter(|mark| !matches!(mark, '.' | ',')) {
            return Err(Error::invalid(format_args!("the decimal mark is '.' or ',', not {mark:?}")));
        }
        let head = Head::read(path, options.header_line.unwrap_or(1))?;
        let mut at = if options.header_line.is_some() { 0 } else { head.table_start()? };
        let named = !options.columns.is_empty();
        let has_header = options.header_line.is_some() || !named || head.lines[at].numbers() == 0;
        if let Some(row) = head.lines[..at]
            .iter()
            .position(|line| line.numbers() >= 2 && line.numbers() == line.fields.len())
        {
            // A row whose last values are missing must not be passed over as a title.
            at = row;
        }
        let first = &head.lines[at];
        if options.header_line.is_none() && !named {
            check_header(&head.lines, at)?;
        }
        let name = |text: &String| match field::text(text) {
            Ok(name) => {
                Ok(name.split(['\r', '\n']).filter(|part| !part.is_empty()).collect::<Vec<_>>().join(" "))
            }
            Err(cause) => Err(at_line(first.number, format_args!("{text:?} {cause}"))),
        };
        let columns = if named {
            options.columns.clone()
        } else {
            first.fields.iter().map(name).collect::<Result<_>>()?
        };
        let row = head.lines.get(at + usize::from(has_header)).map_or(&[][..], |row| &row.fields);
        let numbered =
            (0..columns.len()).map(|at| row.get(at).is_some_and(|text| field::is_number(text))).collect();
        let start = if has_header { first.end } else { first.start };
        let (path, skipped) = (path.to_owned(), (start, head.line_at(start)));
        Ok(Self { path, dialect: head.dialect, decimal: options.decimal, columns, numbered, skipped })
    }

    /// Settles the decimal mark if these blocks show it, and checks what was read without it.
    fn settle(&self, parsed: &[Parsed], before: &Notes) -> Result<Option<char>> {
        let Some(mark) = parsed.iter().find_map(|block| block.notes.decimal) else { return Ok(None) };
        before.doubt(other_mark(mark)).map_or(Ok(Some(mark)), |place| Err(ambiguous(place)))
    }

    fn check_notes(&self, notes: &Notes, decimal: Option<char>) -> Result<()> {
        // Between commas, a point is a decimal point unless something shows otherwise.
        let doubt = notes.doubt(',').or(notes.doubt('.').filter(|_| self.dialect.delimiter != b','));
        if let Some(place) = doubt.filter(|_| decimal.is_none()) {
            return Err(ambiguous(place));
        }
        notes.check_large_integers(&self.columns)
    }
}

fn ambiguous(place: &Place) -> Error {
    let cause = format_args!(
        "{:?} is ambiguous: its mark may be the decimal mark, or may separate thousands; give the decimal \
         mark with --decimal (decimal=)",
        place.text
    );
    at_line(place.line, cause)
}

/// Refuses a row of data in the header's place. Names may be numbers, such as years, as long as
/// the header's first differs in kind from the labels below it.
fn check_header(lines: &[Line], at: usize) -> Result<()> {
    let header = &lines[at];
    let starts_with_number = |line: &Line| {
        let first = header.fields.iter().position(|name| !name.is_empty());
        first.and_then(|first| line.fields.get(first)).is_some_and(|text| field::is_number(text))
    };
    if header.numbers() == 0
        || (!starts_with_number(header) && lines.get(at + 1).is_some_and(starts_with_number))
    {
        return Ok(());
    }
    let above = at.checked_sub(1).map(|above| &lines[above]).filter(|above| above.fields.len() > 1);
    Err(match above.filter(|above| above.fields.len() < header.fields.len()) {
        Some(above) => at_line(
            header.number,
            format_args!(
                "the row has {} fields, but the header on line {} has {}",
                header.fields.len(),
                above.number,
                above.fields.len()
            ),
        ),
        None => at_line(
            header.number,
            "there are numbers where a long table has its header; name the columns with --columns \
             (columns=), or give the header's line with --header-line (header_line=)",
        ),
    })
}

impl Input for TextFile {
    fn name(&self) -> String {
        self.path.display().to_string()
    }

    fn format(&self) -> &'static str {
        "csv"
    }

    fn is_text(&self) -> bool {
        true
    }

    fn columns(&self) -> &[String] {
        &self.columns
    }

    fn scan(&self, scan: &Scan, sink: Sink) -> Result<()> {
        let mut text = open_text(&self.path)?;
        io::copy(&mut text.by_ref().take(self.skipped.0 as u64), &mut io::sink())?;
        scan.progress.expect(self.path.metadata()?.len().saturating_sub(self.skipped.0 as u64));
        let mut cutter = Cutter::new(text, self.dialect, self.skipped.1);
        let columns = Columns::new(&self.columns, &self.numbered, self.dialect, scan);
        // A block has some hundreds of rows, however wide they are.
        let block_bytes = (self.columns.len() << 12).clamp(1 << 19, 2 << 20);
        let (mut decimal, mut notes, mut round) = (self.decimal, Notes::default(), (1, FIRST_BLOCK_BYTES));
        loop {
            // A thread reads its block as it takes the task, while the others parse.
            let mut slots: Vec<Option<(Option<Block>, Parsed)>> = (0..round.0).map(|_| None).collect();
            threads::for_each(slots.iter_mut().map(|slot| (slot, cutter.next(round.1))), |(slot, block)| {
                if let Some(block) = block? {
                    let parsed = columns.parse(&block, decimal)?;
                    scan.progress.advance(block.bytes.len() as u64)?;
                    *slot = Some((Some(block).filter(|_| decimal.is_none()), parsed));
                }
                Ok(())
            })?;
            let (blocks, mut parsed): (Vec<_>, Vec<_>) = slots.into_iter().flatten().unzip();
            if parsed.is_empty() {
                return self.check_notes(&notes, decimal);
            }
            let blocks: Vec<Block> = blocks.into_iter().flatten().collect();
            if decimal.is_none()
                && let Some(mark) = self.settle(&parsed, &notes)?
            {
                decimal = Some(mark);
                parsed = threads::map(blocks.len(), |at| columns.parse(&blocks[at], decimal))?;
            }
            drop(blocks);
            if let Some(place) = parsed.iter().find_map(|block| block.notes.unread_label.as_ref()) {
                return Err(ambiguous(place));
            }
            let chunk = |block: Parsed| {
                notes.add(block.notes);
                block.chunk
            };
            sink(parsed.into_iter().map(chunk).filter(|chunk| !chunk[0].is_empty()).collect())?;
            round = (ROUND_BYTES / block_bytes, block_bytes);
        }
    }
}
