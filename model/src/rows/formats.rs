//! Rows out of JSON Lines, a JSON array, or CSV.

use csv::{ReaderBuilder, StringRecord};
use serde::de::IgnoredAny;
use serde_json::value::RawValue;

use super::Rows;
use crate::mistake::{Mistake, json_complaint};

const JSON_REMEDY: &str = r#"Put one JSON object on each line, like {"query": "tea"}, or all of them in one array."#;

impl Rows {
    /// The format follows from the name's ending, or else from the first character. Blank rows are skipped.
    pub fn parse(text: &str, file: &str) -> Result<Self, Mistake> {
        let (mut rows, ending) =
            (Self { file: file.into(), ..Self::default() }, file.rsplit('.').next().unwrap_or_default().to_lowercase());
        rows.lines.reserve(text.len() + 1);
        match (ending.as_str(), text.trim_start().chars().next()) {
            ("csv" | "tsv", _) => rows.read_csv(text)?,
            (_, Some('[')) => rows.read_json_array(text)?,
            ("json" | "jsonl" | "ndjson", _) | (_, Some('{')) => rows.read_json_lines(text)?,
            _ => rows.read_csv(text)?,
        }
        if rows.ends.is_empty() {
            return Err(Mistake::new(
                "there are no rows",
                if rows.is_untyped { "Put some below the header." } else { JSON_REMEDY },
            ));
        }
        Ok(rows)
    }

    fn push_json(&mut self, line_number: u32, json: &str) -> Result<(), Mistake> {
        if !json.starts_with('{') {
            return Err(Mistake::new(format!("line {line_number} is not a JSON object"), JSON_REMEDY));
        }
        // Valid JSON has line ends only as white space, and a row must stay on one line.
        self.push(line_number, |line| {
            line.extend(json.bytes().map(|byte| if matches!(byte, b'\r' | b'\n') { b' ' } else { byte }))
        });
        Ok(())
    }

    fn read_json_lines(&mut self, text: &str) -> Result<(), Mistake> {
        for (number, line) in (1..).zip(text.lines()).filter(|(_, line)| !line.trim().is_empty()) {
            let row = line.trim();
            if let Err(error) = serde_json::from_str::<IgnoredAny>(row) {
                let column = line[..line.len() - line.trim_start().len()].chars().count() + error.column();
                return Err(Mistake::new(
                    format!("line {number}, column {column}: {}", json_complaint(&error)),
                    JSON_REMEDY,
                ));
            }
            self.push_json(number, row)?;
        }
        Ok(())
    }

    fn read_json_array(&mut self, text: &str) -> Result<(), Mistake> {
        let items: Vec<&RawValue> = serde_json::from_str(text).map_err(|error| {
            Mistake::new(
                format!("line {}, column {}: {}", error.line(), error.column(), json_complaint(&error)),
                JSON_REMEDY,
            )
        })?;
        let mut lines = LineCounter::new(text);
        items.into_iter().try_for_each(|item| {
            self.push_json(lines.at(item.get().as_ptr().addr() - text.as_ptr().addr()), item.get())
        })
    }

    fn read_csv(&mut self, text: &str) -> Result<(), Mistake> {
        self.is_untyped = true;
        let records = |delimiter| {
            ReaderBuilder::new().has_headers(false).flexible(true).delimiter(delimiter).from_reader(text.as_bytes())
        };
        let is_filled = |record: &StringRecord| record.iter().any(|cell| !cell.trim().is_empty());
        let header_width =
            |delimiter: &u8| records(*delimiter).into_records().flatten().find(is_filled).map(|header| header.len());
        // The last of equals wins, so a single column is split at commas.
        let mut reader = records([b'\t', b';', b','].into_iter().max_by_key(header_width).unwrap_or(b','));
        let (mut record, mut lines, mut header) =
            (StringRecord::new(), LineCounter::new(text), None::<(u32, Vec<String>)>);
        while reader.read_record(&mut record).map_err(|error| Mistake::new(error.to_string(), "Save it as CSV."))? {
            // The reader's own position is that of any blank lines before the record.
            let rest = text[record.position().map_or(0, |position| position.byte() as usize)..]
                .trim_start_matches(['\r', '\n']);
            let number = lines.at(text.len() - rest.len());
            if reader.position().byte() as usize == text.len()
                && rest.matches('"').count() % 2 == 1
                && rest.trim_end().contains('\n')
            {
                return Err(Mistake::new(
                    format!("line {number} opens a quote that is never closed"),
                    r#"Close it. Inside quotes, write a quote as ""."#,
                ));
            }
            match &header {
                _ if !is_filled(&record) => {}
                None => header = Some((number, keys(&record)?)),
                Some((header_number, keys)) => {
                    if record.len() < keys.len() || record.iter().skip(keys.len()).any(|cell| !cell.trim().is_empty()) {
                        return Err(Mistake::new(
                            format!(
                                "line {number} has {} cells, but the header on line {header_number} has {}",
                                record.len(),
                                keys.len()
                            ),
                            "Remove any title above the header, and put quotes around a cell that holds the separator.",
                        ));
                    }
                    self.push(number, |line| {
                        for (key, cell) in keys.iter().zip(&record) {
                            line.extend_from_slice(key.as_bytes());
                            _ = serde_json::to_writer(&mut *line, cell);
                        }
                        line.push(b'}');
                    });
                }
            }
        }
        Ok(())
    }
}

/// What stands before each cell in a row's JSON. Spreadsheets add empty columns at the end, which are left out.
fn keys(header: &StringRecord) -> Result<Vec<String>, Mistake> {
    let mut names: Vec<_> = header.iter().map(str::trim).collect();
    while names.pop_if(|name| name.is_empty()).is_some() {}
    let mut seen = std::collections::HashSet::new();
    if let Some(name) = names.iter().find(|name| !seen.insert(**name)) {
        return Err(Mistake::new(
            format!("the header names `{name}` twice"),
            "Give each column a name of its own on the first line.",
        ));
    }
    Ok(names
        .iter()
        .enumerate()
        .map(|(index, name)| format!("{}{}:", if index == 0 { '{' } else { ',' }, serde_json::Value::from(*name)))
        .collect())
}

/// Gives the line of each of a rising series of offsets.
struct LineCounter<'a> {
    text: &'a [u8],
    offset: usize,
    line: u32,
}

impl<'a> LineCounter<'a> {
    fn new(text: &'a str) -> Self {
        Self { text: text.as_bytes(), offset: 0, line: 1 }
    }

    fn at(&mut self, offset: usize) -> u32 {
        self.line += memchr::memchr_iter(b'\n', &self.text[self.offset..offset]).count() as u32;
        self.offset = offset;
        self.line
    }
}
