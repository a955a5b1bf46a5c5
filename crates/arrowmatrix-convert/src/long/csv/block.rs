//! From a block of text to a chunk of columns.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use arrow_array::builder::StringBuilder;
use arrow_array::{ArrayRef, Float64Array, Int64Array};
use arrow_buffer::{Buffer, NullBufferBuilder};
use arrowmatrix::Result;

use super::field::{self, Clue, Label, Number};
use super::records::{Block, Dialect, Records, at_line};
use crate::long::input::{Chunk, Scan};
use crate::long::values::fits_float;

pub(super) struct Place {
    pub line: usize,
    pub text: String,
}

/// What can only be judged with the whole file in view. Columns are given by position.
#[derive(Default)]
pub(super) struct Notes {
    /// The decimal mark of the first number that shows it.
    pub decimal: Option<char>,
    /// The first label that cannot be read until the mark is known.
    pub unread_label: Option<Place>,
    doubts: BTreeMap<char, Place>,
    /// Each column's first whole number that no float holds.
    large: BTreeMap<usize, Place>,
    floats: BTreeSet<usize>,
}

impl Notes {
    /// The first number in which this mark was taken for the decimal mark on no evidence.
    pub fn doubt(&self, mark: char) -> Option<&Place> {
        self.doubts.get(&mark)
    }

    pub fn add(&mut self, later: Self) {
        for (mark, place) in later.doubts {
            self.doubts.entry(mark).or_insert(place);
        }
        for (column, place) in later.large {
            self.large.entry(column).or_insert(place);
        }
        self.floats.extend(later.floats);
    }

    pub fn check_large_integers(&self, names: &[String]) -> Result<()> {
        self.large.iter().find(|(column, _)| self.floats.contains(column)).map_or(
            Ok(()),
            |(&column, place)| {
                let (name, text) = (&names[column], &place.text);
                Err(at_line(
                    place.line,
                    format_args!("column {name:?} has decimals, and no float holds {text} exactly"),
                ))
            },
        )
    }
}

pub(super) struct Parsed {
    pub chunk: Chunk,
    pub notes: Notes,
}

#[derive(Clone, Copy, PartialEq)]
enum Role {
    Label,
    Value,
    Unread,
    /// It has no name, so anything in it would be lost.
    Blank,
}

/// A column as it grows: whole numbers until the first decimal or, for labels, the first text.
struct Column {
    role: Role,
    /// The bits of `i64` or, once `floats` is set, of `f64`.
    numbers: Vec<i64>,
    floats: bool,
    missing: Vec<usize>,
    texts: Option<StringBuilder>,
}

impl Column {
    #[inline(always)]
    fn push(&mut self, number: Number) {
        let float = match number {
            Number::Whole(whole) if !self.floats => return self.numbers.push(whole),
            Number::Whole(whole) => whole as f64,
            Number::Float(float) => float,
            Number::Missing => {
                self.missing.push(self.numbers.len());
                return self.numbers.push(0);
            }
        };
        if !self.floats {
            self.numbers.iter_mut().for_each(|bits| *bits = (*bits as f64).to_bits() as i64);
            self.floats = true;
        }
        self.numbers.push(float.to_bits() as i64);
    }

    fn push_numbered(&mut self, label: i64) {
        match &mut self.texts {
            None => self.numbers.push(label),
            Some(texts) => texts.append_value(itoa::Buffer::new().format(label)),
        }
    }

    fn push_text(&mut self, label: &str) {
        let texts = self.texts.get_or_insert_with(StringBuilder::new);
        self.numbers.drain(..).for_each(|number| texts.append_value(itoa::Buffer::new().format(number)));
        texts.append_value(label);
    }

    fn finish(mut self) -> ArrayRef {
        if let Some(mut texts) = self.texts {
            return Arc::new(texts.finish());
        }
        self.numbers.shrink_to_fit();
        if self.floats {
            self.missing.iter().for_each(|&row| self.numbers[row] = f64::NAN.to_bits() as i64);
            return Arc::new(Float64Array::new(Buffer::from_vec(self.numbers).into(), None));
        }
        let mut nulls = NullBufferBuilder::new_with_len(self.numbers.len());
        self.missing.iter().for_each(|&row| nulls.set_bit(row, false));
        Arc::new(Int64Array::new(self.numbers.into(), nulls.finish()))
    }
}

/// How to parse the blocks of one scan.
pub(super) struct Columns<'a> {
    names: &'a [String],
    numbered: &'a [bool],
    dialect: Dialect,
    roles: Vec<Role>,
    wanted: Vec<usize>,
}

impl<'a> Columns<'a> {
    pub fn new(names: &'a [String], numbered: &'a [bool], dialect: Dialect, scan: &Scan) -> Self {
        // pandas and R number the rows in a first column with no name.
        let role =
            |(at, name): (usize, &String)| if name.is_empty() && at > 0 { Role::Blank } else { Role::Unread };
        let mut roles: Vec<Role> = names.iter().enumerate().map(role).collect();
        scan.values.iter().for_each(|&column| roles[column] = Role::Value);
        scan.index.iter().for_each(|&column| roles[column] = Role::Label);
        Self { names, numbered, dialect, roles, wanted: scan.columns() }
    }

    pub fn parse(&self, block: &Block, decimal: Option<char>) -> Result<Parsed> {
        let column = |&role: &Role| {
            let rows = block.lines.min(block.bytes.len() / self.roles.len());
            let numbers =
                Vec::with_capacity(if matches!(role, Role::Label | Role::Value) { rows } else { 0 });
            Column { role, numbers, floats: false, missing: Vec::new(), texts: None }
        };
        let mut columns: Vec<Column> = self.roles.iter().map(column).collect();
        let (mut records, mut notes) =
            (Records::new(&block.bytes, self.dialect, block.first_line), Notes::default());
        let mark = decimal.map(|mark| mark as u8).filter(|&mark| mark != self.dialect.delimiter);
        let mut rows = 0;
        loop {
            while let Some(len) = self.bare_row(&block.bytes[records.position..], mark, &mut columns) {
                records.position += len;
                rows += 1;
            }
            columns.iter_mut().for_each(|column| column.numbers.truncate(rows));
            if !records.next()? {
                break;
            }
            if self.is_row(&records)? {
                self.any_row(&records, decimal, &mut columns, &mut notes)?;
                rows += 1;
            }
        }
        notes.floats.extend((0..columns.len()).filter(|&at| columns[at].floats));
        let columns: Vec<ArrayRef> = columns.into_iter().map(Column::finish).collect();
        Ok(Parsed { chunk: self.wanted.iter().map(|&at| columns[at].clone()).collect(), notes })
    }

    /// Takes a line of nothing but bare numbers, and returns its length. That is several times
    /// faster than splitting it first. Any other line is left, part pushed, for the CSV parser.
    #[inline(always)]
    fn bare_row(&self, bytes: &[u8], mark: Option<u8>, columns: &mut [Column]) -> Option<usize> {
        let delimiter = self.dialect.delimiter;
        let (mut at, mut end) = (usize::from(*bytes.first()? == b'\n'), delimiter);
        for column in columns {
            let rest = bytes.get(at..).filter(|_| end == delimiter)?;
            at += match column.role {
                Role::Value => {
                    let (number, len) = field::bare(rest, mark)?;
                    column.push(number);
                    len
                }
                Role::Label => match field::bare(rest, None)? {
                    (Number::Whole(label), len) if column.texts.is_none() && (len == 1 || rest[0] > b'0') => {
                        column.numbers.push(label);
                        len
                    }
                    _ => return None,
                },
                Role::Unread if rest.first() != Some(&b'"') => {
                    memchr::memchr3(delimiter, b'\n', b'\r', rest)?
                }
                Role::Unread | Role::Blank => return None,
            };
            end = *bytes.get(at)?;
            at += 1;
        }
        matches!(end, b'\n' | b'\r').then_some(at)
    }

    /// Whether a record is a row, and not a line with nothing in it or a comment.
    fn is_row(&self, records: &Records) -> Result<bool> {
        let (filled, width) = (records.filled(), self.roles.len());
        if filled == 0 || (records.raw(0).starts_with(b"#") && filled < width) {
            return Ok(false);
        }
        let fields = if filled > width { filled } else { records.fields().min(width) };
        if fields == width {
            return Ok(true);
        }
        let plural = if fields == 1 { "" } else { "s" };
        Err(records.error(format_args!("the row has {fields} field{plural}, but the header has {width}")))
    }

    fn any_row(
        &self,
        records: &Records,
        decimal: Option<char>,
        columns: &mut [Column],
        notes: &mut Notes,
    ) -> Result<()> {
        for (at, column) in columns.iter_mut().enumerate() {
            let raw = records.raw(at).trim_ascii();
            if column.role == Role::Value
                && let Some((number, len)) = field::bare(raw, decimal.map(|mark| mark as u8))
                && len == raw.len()
            {
                column.push(number);
                continue;
            }
            if column.role == Role::Unread {
                continue;
            }
            let (name, text) = (&self.names[at], records.field(at));
            let refuse = |cause: &str| {
                let shown: String = text.chars().take(40).collect();
                let hint = match column.role {
                    _ if text == **name => "; the header is repeated here",
                    Role::Value if !self.numbered[at] => {
                        "; name the column in --index, leave it out with --exclude, or give --header-line"
                    }
                    _ => "",
                };
                records.error(format_args!("{shown:?} in column {name:?} {cause}{hint}"))
            };
            let place = || Place { line: records.line(), text: text.to_string() };
            match column.role {
                Role::Value => {
                    let (number, clue) = field::number(&text, decimal).map_err(refuse)?;
                    match clue {
                        Clue::Decimal(mark) => _ = notes.decimal.get_or_insert(mark),
                        Clue::Doubt(mark) => _ = notes.doubts.entry(mark).or_insert_with(place),
                        Clue::None => {}
                    }
                    if matches!(number, Number::Whole(whole) if !fits_float(whole)) {
                        notes.large.entry(at).or_insert_with(place);
                    }
                    column.push(number);
                }
                Role::Label => {
                    let usual = (self.dialect.delimiter == b',' && !text.contains(',')).then_some('.');
                    match field::label(&text, decimal.or(usual)).map_err(refuse)? {
                        Label::Whole(label) => column.push_numbered(label),
                        Label::Text(label) if self.numbered[at] && field::is_no_zone(&label) => {
                            return Err(refuse("is not a zone; remove the row"));
                        }
                        Label::Text(label) => column.push_text(&label),
                        Label::Doubt => {
                            notes.unread_label.get_or_insert_with(place);
                            column.push_numbered(0);
                        }
                        Label::Fraction => {
                            return Err(refuse(
                                "is not a whole number, so it cannot be a label; name the index columns with --index",
                            ));
                        }
                    }
                }
                Role::Blank if !text.is_empty() => {
                    return Err(records
                        .error(format_args!("column {} has a value, but no name in the header", at + 1)));
                }
                Role::Blank | Role::Unread => {}
            }
        }
        Ok(())
    }
}
