//! Rows out of CSV, as spreadsheets save it and as people type it.

use std::borrow::Cow;

use csv::{Reader, ReaderBuilder, StringRecord};

use super::Rows;
use super::formats::LineCounter;
use crate::limits;
use crate::mistake::Mistake;

const MOST_TITLE_LINES: usize = 20;

/// How a file's table is laid out.
struct Layout {
    separator: u8,
    /// How many filled records stand above the header.
    titles: usize,
}

fn reader(text: &str, separator: u8) -> Reader<&[u8]> {
    ReaderBuilder::new().has_headers(false).flexible(true).delimiter(separator).from_reader(text.as_bytes())
}

fn filled_cells(record: &StringRecord) -> usize {
    record.iter().filter(|cell| !cell.trim().is_empty()).count()
}

impl Layout {
    /// A lone cell at the top is a title if a wider table follows. A bare word could as well name the only column, so
    /// it takes a space, empty cells or a blank line to be one.
    fn of(text: &str) -> Self {
        let is_set_apart = text.trim_start().lines().nth(1).is_some_and(|line| line.trim().is_empty());
        let candidate = |separator| {
            let filled = reader(text, separator).into_records().flatten().filter(|record| filled_cells(record) > 0);
            let top: Vec<_> = filled.take(MOST_TITLE_LINES + 2).collect();
            let is_title =
                |first: &StringRecord| is_set_apart || first.len() > 1 || first[0].trim().contains([' ', '=', '#']);
            let header =
                top.iter().position(|record| filled_cells(record) > 1).filter(|at| *at == 0 || is_title(&top[0]));
            let confirmed = header.filter(|at| top.get(at + 1).is_some_and(|row| row.len() == top[*at].len()));
            let titles = confirmed.unwrap_or(0);
            ((confirmed.is_some(), top.get(titles).map(StringRecord::len)), Self { separator, titles })
        };
        // The last of equals wins, so a single column is split at commas.
        let best = [b'\t', b';', b','].map(candidate).into_iter().max_by_key(|(fit, _)| *fit);
        best.map_or(Self { separator: b',', titles: 0 }, |(_, layout)| layout)
    }
}

struct Header {
    line_number: u32,
    /// What stands before each cell in a row's JSON.
    keys: Vec<String>,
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
    /// Spreadsheets add empty columns at the end, which are left out.
    fn new(record: &StringRecord, line_number: u32) -> Result<Self, Mistake> {
        let mut names: Vec<_> = record.iter().map(unspaced).collect();
        while names.pop_if(|name| name.is_empty()).is_some() {}
        let mut seen = std::collections::HashSet::new();
        if let Some(name) = names.iter().find(|name| !seen.insert(*name)) {
            let remedy = format!("Give each column a name of its own on line {line_number}.");
            return Err(Mistake::new(format!("the header names `{name}` twice"), remedy));
        }
        let key = |(index, name): (usize, &Cow<'_, str>)| {
            format!("{}{}:", if index == 0 { '{' } else { ',' }, serde_json::Value::from(name.as_ref()))
        };
        Ok(Self { line_number, keys: names.iter().enumerate().map(key).collect(), is_spaced: is_spaced(record) })
    }

    /// Every row repeats the names, so a small file can stand for a huge table.
    fn check_size(&self, text: &str) -> Result<(), Mistake> {
        let per_row: usize = self.keys.iter().map(|key| key.len() + r#""""#.len()).sum();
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
        let (width, Self { line_number, keys, .. }) = (record.len(), self);
        if width < keys.len() || record.iter().skip(keys.len()).any(|cell| !cell.trim().is_empty()) {
            return Err(Mistake::new(
                format!("line {number} has {width} cells, but the header on line {line_number} has {}", keys.len()),
                "Remove any title above the header. A cell that holds the separator needs quotes, with no space before them.",
            ));
        }
        Ok(())
    }

    fn write_json(&self, record: &StringRecord, line: &mut Vec<u8>) {
        let is_spaced = self.is_spaced && is_spaced(record);
        for (key, cell) in self.keys.iter().zip(record) {
            line.extend_from_slice(key.as_bytes());
            // A vector always has room.
            _ = serde_json::to_writer(&mut *line, &if is_spaced { unspaced(cell) } else { cell.into() });
        }
        line.push(b'}');
    }
}

impl Rows {
    pub(super) fn read_csv(&mut self, text: &str) -> Result<(), Mistake> {
        self.is_untyped = true;
        let Layout { separator, mut titles } = Layout::of(text);
        let (mut reader, mut record, mut lines) =
            (reader(text, separator), StringRecord::new(), LineCounter::new(text));
        let mut header = None::<Header>;
        while reader.read_record(&mut record).map_err(|error| Mistake::new(error.to_string(), "Save it as CSV."))? {
            // The reader's own position is that of any blank lines before the record.
            let start = record.position().map_or(0, |position| position.byte() as usize);
            let rest = text[start..].trim_start_matches(['\r', '\n']);
            let (number, is_last) =
                (lines.at(text.len() - rest.len()), reader.position().byte() as usize == text.len());
            if is_last && rest.matches('"').count() % 2 == 1 && rest.trim_end().contains('\n') {
                return Err(Mistake::new(
                    format!("line {number} opens a quote that is never closed"),
                    r#"Close it. Inside quotes, write a quote as ""."#,
                ));
            }
            match &header {
                _ if filled_cells(&record) == 0 => {}
                None if titles > 0 => titles -= 1,
                None => header.insert(Header::new(&record, number)?).check_size(text)?,
                Some(header) => {
                    header.check_width(&record, number)?;
                    self.push(number, |line| header.write_json(&record, line));
                }
            }
        }
        Ok(())
    }
}
