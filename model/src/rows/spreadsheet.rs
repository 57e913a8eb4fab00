//! Rows out of CSV, as spreadsheets save it and as people type it.

use std::borrow::Cow;

use csv::StringRecord;

use super::Rows;
use super::formats::LineCounter;
use super::layout::{self, Layout, reader};
use crate::limits;
use crate::mistake::Mistake;

/// The reader would let a quote that was meant as text swallow characters, or whole rows.
fn check_quotes(record: &str, separator: u8, line_number: u32) -> Result<(), Mistake> {
    #[derive(Clone, Copy)]
    enum Within {
        Start,
        Bare,
        Quotes,
        Closed,
    }
    let next = |within, byte| match (within, byte) {
        (Within::Quotes, b'"') => Some(Within::Closed),
        (Within::Quotes, _) | (Within::Start | Within::Closed, b'"') => Some(Within::Quotes),
        _ if byte == separator => Some(Within::Start),
        (Within::Closed, _) => byte.is_ascii_whitespace().then_some(Within::Closed),
        _ => Some(Within::Bare),
    };
    let cause = match record.bytes().try_fold(Within::Start, next) {
        Some(Within::Quotes) => "opens a quote that is never closed",
        None => "begins a cell with a quote, and goes on after the next one",
        Some(_) => return Ok(()),
    };
    let remedy = r#"Put quotes around the whole cell, and write each quote in it as ""."#;
    Err(Mistake::new(format!("line {line_number} {cause}"), remedy))
}

/// Where cells are separated by semicolons, a dot may as well group thousands.
fn is_ambiguous_number(cell: &str) -> bool {
    cell.trim().trim_start_matches('-').split_once('.').is_some_and(|(whole, rest)| {
        let is_grouped = (1..=3).contains(&whole.len()) && !whole.starts_with('0') && rest.len() == 3;
        is_grouped && whole.bytes().chain(rest.bytes()).all(|byte| byte.is_ascii_digit())
    })
}

struct Header {
    line_number: u32,
    width: usize,
    /// For each column that has a name: its place, and what stands before its cell in a row's JSON.
    keys: Vec<(usize, String)>,
    is_spaced: bool,
}

/// Whether it was typed with a space after each separator.
fn is_spaced(record: &StringRecord) -> bool {
    record.len() > 1 && record.iter().skip(1).all(|cell| cell.is_empty() || cell.starts_with(' '))
}

/// The reader takes quotes for text if a space stands before them.
fn unspaced(cell: &str) -> Cow<'_, str> {
    let quoted = cell.trim().strip_prefix('"').and_then(|rest| rest.strip_suffix('"'));
    quoted.map_or(cell.trim().into(), |inner| inner.replace(r#""""#, "\"").into())
}

impl Header {
    /// A column without a name is left out. Exports have one for the row's number, and empty ones at the end.
    fn new(record: &StringRecord, line_number: u32) -> Result<Self, Mistake> {
        let names: Vec<_> = record.iter().map(unspaced).enumerate().filter(|(_, name)| !name.is_empty()).collect();
        let mut seen = std::collections::HashSet::new();
        if let Some((_, name)) = names.iter().find(|(_, name)| !seen.insert(name)) {
            let remedy = format!("Give each column a name of its own on line {line_number}.");
            return Err(Mistake::new(format!("the header names `{name}` twice"), remedy));
        }
        let keys = names.iter().enumerate().map(|(index, (place, name))| {
            (*place, format!("{}{}:", if index == 0 { "" } else { "," }, serde_json::Value::from(name.as_ref())))
        });
        let width = names.last().map_or(0, |(place, _)| place + 1);
        Ok(Self { line_number, width, keys: keys.collect(), is_spaced: is_spaced(record) })
    }

    /// Every row repeats the names, so a small file can stand for a huge table.
    fn check_size(&self, text: &str) -> Result<(), Mistake> {
        let per_row: usize = self.keys.iter().map(|(_, key)| key.len() + r#""""#.len()).sum();
        let rows = memchr::memchr_iter(b'\n', text.as_bytes())
            .count()
            .max(memchr::memchr_iter(b'\r', text.as_bytes()).count());
        if (text.len() + rows * per_row) as u64 > limits::TABLE_BYTES {
            let cause =
                format!("with their columns' names, its rows are over the limit of {} MiB", limits::TABLE_BYTES >> 20);
            return Err(Mistake::new(cause, "Use fewer rows, or shorter names."));
        }
        Ok(())
    }

    fn check_width(&self, record: &StringRecord, number: u32) -> Result<(), Mistake> {
        let (cells, Self { line_number, width, .. }) = (record.len(), self);
        let remedy = if cells < *width {
            "Fill the row with separators, or remove it if it is a note or a total."
        } else if layout::width(record) > *width {
            "Name each column, and remove any title above the header. A cell that holds the separator needs quotes, with no space before them."
        } else {
            return Ok(());
        };
        let plural = if cells == 1 { "" } else { "s" };
        let cause =
            format!("line {number} has {cells} cell{plural}, but the header on line {line_number} names {width}");
        Err(Mistake::new(cause, remedy))
    }

    fn cells<'a>(&self, record: &'a StringRecord) -> impl Iterator<Item = Cow<'a, str>> {
        let is_spaced = self.is_spaced && is_spaced(record);
        self.keys
            .iter()
            .map(move |(place, _)| if is_spaced { unspaced(&record[*place]) } else { record[*place].into() })
    }

    fn write_json(&self, record: &StringRecord, line: &mut Vec<u8>) {
        line.push(b'{');
        for ((_, key), cell) in self.keys.iter().zip(self.cells(record)) {
            line.extend_from_slice(key.as_bytes());
            // A vector always has room.
            _ = serde_json::to_writer(&mut *line, &cell);
        }
        line.push(b'}');
    }
}

impl Rows {
    /// Keeps the first of each column. The cells are those of the row that is pushed next.
    fn note_ambiguous_numbers<'a>(&mut self, cells: impl Iterator<Item = Cow<'a, str>>) {
        for (column, cell) in cells.enumerate().filter(|(_, cell)| is_ambiguous_number(cell)) {
            self.ambiguous_numbers.entry(column).or_insert_with(|| (self.ends.len(), cell.into()));
        }
    }

    pub(super) fn read_csv(&mut self, text: &str) -> Result<(), Mistake> {
        self.is_untyped = true;
        let Layout { separator, mut titles } = Layout::of(text);
        let (mut reader, mut record, mut lines) =
            (reader(text, separator), StringRecord::new(), LineCounter::new(text));
        let mut header = None::<Header>;
        while reader.read_record(&mut record).map_err(|error| Mistake::new(error.to_string(), "Save it as CSV."))? {
            // The reader's own position is that of any blank lines before the record.
            let start = record.position().map_or(0, |position| position.byte() as usize);
            let end = reader.position().byte() as usize;
            let written = text[start..end].trim_start_matches(['\r', '\n']);
            let number = lines.at(end - written.len());
            check_quotes(written, separator, number)?;
            match &header {
                _ if layout::width(&record) == 0 => {}
                None if titles > 0 => titles -= 1,
                None => header.insert(Header::new(&record, number)?).check_size(text)?,
                Some(header) => {
                    header.check_width(&record, number)?;
                    if separator == b';' {
                        self.note_ambiguous_numbers(header.cells(&record));
                    }
                    self.push(number, |line| header.write_json(&record, line));
                }
            }
        }
        Ok(())
    }
}
