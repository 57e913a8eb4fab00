//! Data rows: JSON objects, kept as the text that they were written in.

use serde::de::IgnoredAny;

use crate::mistake::{Mistake, json_complaint};
use crate::random::{Purpose, Seed};

/// At least one row. Each is a JSON object on one line.
#[derive(Clone, Debug)]
pub struct Rows {
    lines: Vec<u8>,
    /// Where the line feed after each row is.
    ends: Vec<usize>,
    /// The file, and the line of each row in it. These stay with the controller.
    origin: (String, Vec<u32>),
}

impl Rows {
    /// Reads JSON Lines. Blank lines are skipped.
    pub fn from_json_lines(text: &str, file: &str) -> Result<Self, Mistake> {
        const REMEDY: &str = r#"Put one JSON object on each line, like {"query": "tea"}."#;
        let (mut lines, mut numbers) = (Vec::with_capacity(text.len() + 1), Vec::new());
        for (number, line) in (1..).zip(text.lines()).filter(|(_, line)| !line.trim().is_empty()) {
            let row = line.trim();
            if let Err(error) = serde_json::from_str::<IgnoredAny>(row) {
                let column = line[..line.len() - line.trim_start().len()].chars().count() + error.column();
                return Err(Mistake::new(
                    format!("line {number}, column {column}: {}", json_complaint(&error)),
                    REMEDY,
                ));
            }
            if !row.starts_with('{') {
                return Err(Mistake::new(format!("line {number} is not a JSON object"), REMEDY));
            }
            // Outside strings a carriage return is only white space, but some stdio servers end a line at one.
            lines.extend(row.bytes().map(|byte| if byte == b'\r' { b' ' } else { byte }));
            lines.push(b'\n');
            numbers.push(number);
        }
        let rows = Self::from_bytes(lines).ok_or_else(|| Mistake::new("there are no rows", REMEDY))?;
        Ok(Self { origin: (file.into(), numbers), ..rows })
    }

    /// The inverse of [`Rows::as_bytes`].
    pub fn from_bytes(lines: Vec<u8>) -> Option<Self> {
        let ends: Vec<_> = memchr::memchr_iter(b'\n', &lines).collect();
        (!ends.is_empty()).then_some(Self { lines, ends, origin: Default::default() })
    }

    pub fn as_bytes(&self) -> &[u8] {
        &self.lines
    }

    pub fn count(&self) -> u64 {
        self.ends.len() as u64
    }

    /// Where a row was written, for a message about it.
    pub fn place(&self, index: usize) -> String {
        let (file, numbers) = &self.origin;
        numbers.get(index).map_or_else(|| format!("row {}", index + 1), |line| format!("{file}: line {line}"))
    }

    pub fn get(&self, index: usize) -> &[u8] {
        let start = index.checked_sub(1).map_or(0, |before| self.ends[before] + 1);
        &self.lines[start..self.ends[index]]
    }

    /// The row for use number `position`. Each row is used once before any is used again.
    pub fn shuffled(&self, seed: Seed, position: u64) -> &[u8] {
        self.get(seed.for_purpose(Purpose::Rows).shuffled(position, self.count()) as usize)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn blank_lines_and_line_ends_make_no_difference() {
        let rows = Rows::from_json_lines("\r\n{\"a\": 1}\r\n  \r\n {\"b\": \"${n}\"} ", "f").unwrap();
        assert_eq!([rows.get(0), rows.get(1)], [br#"{"a": 1}"#.as_slice(), br#"{"b": "${n}"}"#]);
        assert_eq!((rows.count(), rows.place(1).as_str()), (2, "f: line 4"));
    }

    #[test]
    fn a_bad_line_is_named_by_its_number_in_the_file() {
        let cause = |text| Rows::from_json_lines(text, "f").unwrap_err().cause;
        assert_eq!(cause("{}\n\n{\"q\": }\n"), "line 3, column 7: expected value");
        assert_eq!(cause("{}\n[1]\n"), "line 2 is not a JSON object");
        assert_eq!(cause("\n"), "there are no rows");
    }
}
