//! Tells the formats of a data file apart, and reads the two that are JSON.

use serde_json::value::RawValue;

use super::Rows;
use crate::mistake::Mistake;

const JSON_REMEDY: &str = r#"Put one JSON object on each line, like {"query": "tea"}, or all of them in one array."#;

fn not_json(error: &serde_json::Error) -> Mistake {
    Mistake::not_json(error, JSON_REMEDY)
}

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

    /// An object may also take several lines, as `jq` writes it.
    fn read_json_lines(&mut self, text: &str) -> Result<(), Mistake> {
        let (mut rows, mut lines) =
            (serde_json::Deserializer::from_str(text).into_iter::<&RawValue>(), LineCounter::new(text));
        loop {
            let number = lines.at(text.len() - text[rows.byte_offset()..].trim_start().len());
            match rows.next() {
                Some(Ok(row)) => self.push_json(number, row.get())?,
                Some(Err(error)) if error.line() == number as usize => return Err(not_json(&error)),
                Some(Err(error)) => return Err(not_json(&error).at(format!("the row from line {number} on"))),
                None => return Ok(()),
            }
        }
    }

    fn read_json_array(&mut self, text: &str) -> Result<(), Mistake> {
        let items: Vec<&RawValue> = serde_json::from_str(text).map_err(|error| not_json(&error))?;
        let mut lines = LineCounter::new(text);
        items.into_iter().try_for_each(|item| {
            self.push_json(lines.at(item.get().as_ptr().addr() - text.as_ptr().addr()), item.get())
        })
    }
}

/// Gives the line of each of a rising series of offsets.
pub(super) struct LineCounter<'a> {
    text: &'a [u8],
    offset: usize,
    line: u32,
}

impl<'a> LineCounter<'a> {
    pub(super) fn new(text: &'a str) -> Self {
        Self { text: text.as_bytes(), offset: 0, line: 1 }
    }

    pub(super) fn at(&mut self, offset: usize) -> u32 {
        self.line += memchr::memchr_iter(b'\n', &self.text[self.offset..offset]).count() as u32;
        self.offset = offset;
        self.line
    }
}
