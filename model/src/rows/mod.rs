//! Data rows, kept as text: one to a line.

mod formats;
mod layout;
mod spreadsheet;

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::mistake::{Mistake, folded};
use crate::random::{Purpose, Seed};
use crate::template::{Members, as_scalar, plain_text};

/// Between the cells of a row that holds only the columns in use. JSON cannot have it raw inside a string.
const CELL_SEPARATOR: u8 = 0x1f;

/// At least one row. Each is a JSON object, or after [`Rows::with_only`] a run of JSON cells.
#[derive(Clone, Debug, Default)]
pub struct Rows {
    lines: Vec<u8>,
    /// Where the line feed after each row is.
    ends: Vec<usize>,
    /// The file, and the line of each row in it. These stay with the controller.
    file: String,
    line_numbers: Vec<u32>,
    /// Whether every cell is a string only because the format has no types.
    is_untyped: bool,
    /// By column, the first row whose cell would be another number in another country, and that cell.
    ambiguous_numbers: BTreeMap<usize, (usize, String)>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum RowOrder {
    /// Each row once before any is used again.
    #[default]
    Shuffled,
    Sequential,
    /// Shuffled, and a plan that would use a row twice is refused.
    Unique,
}

impl FromStr for RowOrder {
    type Err = Mistake;

    fn from_str(text: &str) -> Result<Self, Mistake> {
        serde_json::from_value(text.to_lowercase().into()).map_err(|_| {
            Mistake::new(format!("`{text}` is not an order of rows"), "Use shuffled, sequential or unique.")
        })
    }
}

/// The name itself; or else the only one that differs from it just in case or in spaces, hyphens and underscores.
pub(crate) fn find_name<'a>(name: &str, known: &[&'a str]) -> Option<&'a str> {
    let mut alike = known.iter().filter(|other| folded(other) == folded(name));
    known.iter().find(|other| **other == name).or_else(|| alike.next().filter(|_| alike.next().is_none())).copied()
}

pub(crate) fn cell(row: &[u8], column: usize) -> Option<&str> {
    str::from_utf8(row.split(|byte| *byte == CELL_SEPARATOR).nth(column)?).ok()
}

impl Rows {
    fn push(&mut self, line_number: u32, write: impl FnOnce(&mut Vec<u8>)) {
        write(&mut self.lines);
        self.ends.push(self.lines.len());
        self.lines.push(b'\n');
        self.line_numbers.push(line_number);
    }

    /// The inverse of [`Rows::as_bytes`].
    pub fn from_bytes(lines: Vec<u8>) -> Option<Self> {
        let ends: Vec<_> = memchr::memchr_iter(b'\n', &lines).collect();
        (!ends.is_empty()).then_some(Self { lines, ends, ..Self::default() })
    }

    pub fn as_bytes(&self) -> &[u8] {
        &self.lines
    }

    pub fn count(&self) -> u64 {
        self.ends.len() as u64
    }

    pub fn file(&self) -> &str {
        &self.file
    }

    /// Where a row was written, for a message about it.
    pub fn place(&self, index: usize) -> String {
        format!("{}: line {}", self.file, self.line_numbers.get(index).unwrap_or(&0))
    }

    pub fn get(&self, index: usize) -> &[u8] {
        let start = index.checked_sub(1).map_or(0, |before| self.ends[before] + 1);
        &self.lines[start..self.ends[index]]
    }

    /// The row for use number `position`.
    pub fn draw(&self, order: RowOrder, seed: Seed, position: u64) -> &[u8] {
        self.get(match order {
            RowOrder::Sequential => position % self.count(),
            RowOrder::Shuffled | RowOrder::Unique => seed.for_purpose(Purpose::Rows).shuffled(position, self.count()),
        } as usize)
    }

    fn members(&self, index: usize) -> Members<'_> {
        serde_json::from_slice(self.get(index)).unwrap_or_default()
    }

    /// Those of the first row.
    pub fn columns(&self) -> Vec<String> {
        self.members(0).0.into_iter().map(|(name, _)| name.into()).collect()
    }

    /// Cuts the rows down to these columns, so that a worker finds a cell without parsing, and agents get no more.
    pub fn with_only(&self, columns: &[String]) -> Result<Self, Mistake> {
        let mut cut = Self { file: self.file.clone(), ..Self::default() };
        let headers = self.columns();
        for (old, first) in &self.ambiguous_numbers {
            cut.ambiguous_numbers
                .extend(columns.iter().position(|name| *name == headers[*old]).map(|new| (new, first.clone())));
        }
        let mut cells = Vec::new();
        for (index, line_number) in self.line_numbers.iter().enumerate() {
            let Members(members) = self.members(index);
            cells.clear();
            for column in columns {
                let missing = || {
                    Mistake::new(
                        format!("{} has no `{column}`", self.place(index)),
                        "Give every row each column that the scenario uses.",
                    )
                };
                cells.push(members.iter().rfind(|(name, _)| name == column).ok_or_else(missing)?.1.get().as_bytes());
            }
            cut.push(*line_number, |line| line.extend(cells.join(&CELL_SEPARATOR)));
        }
        Ok(cut)
    }

    /// Refuses a cell that could be read as two numbers: in this column, or else in any that was fitted to be one.
    pub(crate) fn check_numbers(&self, column: Option<usize>) -> Result<(), Mistake> {
        let is_number = |known: &usize| column.map_or(!self.is_untyped, |column| column == *known);
        let Some((_, (row, cell))) = self.ambiguous_numbers.iter().find(|(known, _)| is_number(known)) else {
            return Ok(());
        };
        let cause = format!("in a file with semicolons, the dot of {cell} may mark decimals or thousands");
        Err(Mistake::new(cause, "Write thousands without it, or save the file with commas.").at(self.place(*row)))
    }

    /// CSV rows as a tool's arguments: headers become the schema's names, and a cell gets another type than string
    /// only where the schema asks for one. An empty one is then left out. `None` if there is nothing to change.
    pub fn fitted(&self, properties: &[&str], wants_string: impl Fn(&str) -> bool) -> Option<Self> {
        let headers = self.columns();
        let known: Vec<_> = headers.iter().map(String::as_str).collect();
        let columns: Vec<_> = headers
            .iter()
            .map(|header| {
                find_name(header, properties).filter(|name| find_name(name, &known) == Some(header)).unwrap_or(header)
            })
            .map(|name| (Value::from(name).to_string(), wants_string(name), name))
            .collect();
        if !self.is_untyped
            || columns.iter().zip(&headers).all(|((_, is_string, name), header)| *is_string && name == header)
        {
            return None;
        }
        let mut fitted =
            Self { file: self.file.clone(), ambiguous_numbers: self.ambiguous_numbers.clone(), ..Self::default() };
        fitted.ambiguous_numbers.retain(|column, _| !columns[*column].1);
        for (index, line_number) in self.line_numbers.iter().enumerate() {
            let member = |((key, is_string, _), (_, cell)): (&(String, bool, _), (_, &serde_json::value::RawValue))| {
                let text = plain_text(cell.get());
                let typed = || {
                    as_scalar(&text).or_else(|| {
                        serde_json::from_str(&text)
                            .ok()
                            .filter(|json: &Value| json.is_array() || json.is_object())
                            .map(|json| json.to_string())
                    })
                };
                let json = if *is_string { cell.get().into() } else { typed().map_or(cell.get().into(), Cow::Owned) };
                (*is_string || !text.trim().is_empty()).then(|| format!("{key}:{json}"))
            };
            let members: Vec<_> = columns.iter().zip(self.members(index).0).filter_map(member).collect();
            fitted.push(*line_number, |line| line.extend(format!("{{{}}}", members.join(",")).bytes()));
        }
        Some(fitted)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn texts(rows: &Rows) -> Vec<&str> {
        str::from_utf8(rows.as_bytes()).unwrap().lines().collect()
    }

    #[test]
    fn every_format_gives_the_same_cells() {
        for (file, text) in [
            ("a.jsonl", "\r\n{\"id\": \"007\", \"q\": \"say \\\"a\\\", é\"}\r\n  \r\n {\"q\":\"b\\nc\",\"id\":\"\"} "),
            (
                "a.json",
                "[\n {\"id\": \"007\",\n  \"q\": \"say \\\"a\\\", é\"},\n {\"id\": \"\", \"q\": \"b\\nc\"}\n]\n",
            ),
            ("a.csv", "id,q\r\n007,\"say \"\"a\"\", é\"\r\n\r\n,\r\n,\"b\nc\"\r\n"),
            ("a.csv", " id ; q ;\n007;\"say \"\"a\"\", é\";\n;\"b\nc\";"),
            ("-", "id\tq\n007\t\"say \"\"a\"\", é\"\n\t\"b\nc\"\n"),
        ] {
            let rows = Rows::parse(text, file).unwrap().with_only(&["q".into(), "id".into()]).unwrap();
            assert_eq!(texts(&rows), ["\"say \\\"a\\\", é\"\x1f\"007\"", "\"b\\nc\"\x1f\"\""], "{text}");
            assert_eq!(cell(rows.get(0), 1), Some("\"007\""));
        }
    }

    #[test]
    fn a_bad_line_is_named_by_its_number_in_the_file() {
        for (file, text, cause) in [
            ("a.jsonl", "{}\n\n{\"q\": }\n", "line 3, column 7: expected value"),
            ("a.jsonl", "{}\n[1]\n", "line 2 is not a JSON object"),
            ("a.jsonl", "\n", "there are no rows"),
            ("a.jsonl", "{}\n{\"q\": 1\n{}\n", "the row from line 2 on: line 3, column 1: expected `,` or `}`"),
            ("a.csv", "name\nDoe, Jo\nRoe, Al\n", "line 2 has 2 cells, but the header on line 1 names 1"),
            ("a.csv", "A title\na,b\n1,2\n3\n", "line 4 has 1 cell, but the header on line 2 names 2"),
            ("a.json", "[{},\n\n 5]", "line 3 is not a JSON object"),
            ("a.json", "[{},\n {]", "line 2, column 3: key must be a string"),
            ("a.csv", "a,b\n1,2\n\n1,2,3\n", "line 4 has 3 cells, but the header on line 1 names 2"),
            ("a.csv", "q\n\"a\nb\n\"c d\"\n", "line 2 begins a cell with a quote, and goes on after the next one"),
            ("a.tsv", "q\tn\n\"a b\" c\t1\n", "line 2 begins a cell with a quote, and goes on after the next one"),
            ("a.csv", "a,b\n\n1,2,3\n4,5,6\n", "line 3 has 3 cells, but the header on line 1 names 2"),
            ("a.csv", "a,b\r\nx,y,z\r\nx,y,z\r\n", "line 2 has 3 cells, but the header on line 1 names 2"),
            ("a.csv", "q\ntea\n\nhi, all\nbye, all\n", "line 4 has 2 cells, but the header on line 1 names 1"),
            ("a.csv", "a,b\nx,y\n\nx,y,z\nx,y,z\n", "line 4 has 3 cells, but the header on line 1 names 2"),
            ("a.csv", "a,a\n1,2\n", "the header names `a` twice"),
            ("a.csv", "a,b\n1,\"2\n3,4\n", "line 2 opens a quote that is never closed"),
        ] {
            assert_eq!(Rows::parse(text, file).unwrap_err().cause, cause);
        }
        let rows = Rows::parse("{\"a\":1}\n\n{\"b\":1}", "f").unwrap();
        assert_eq!(rows.with_only(&["a".into()]).unwrap_err().cause, "f: line 3 has no `a`");
    }

    #[test]
    fn a_cell_changes_its_type_only_where_the_schema_asks() {
        let rows = Rows::parse("Code,Max Hits,tags\n007,007,\"[1]\"\n1,,x\n", "a.csv").unwrap();
        let fitted = rows.fitted(&["code", "max_hits", "tags"], |name| name == "code").unwrap();
        assert_eq!(texts(&fitted), [r#"{"code":"007","max_hits":7,"tags":[1]}"#, r#"{"code":"1","tags":"x"}"#]);
    }

    #[test]
    fn titles_and_spaces_around_a_table_change_nothing() {
        for text in [
            "Queries of March\nq,id\ntea,007\n",
            "Queries\n\nq,id\ntea,007\n",
            "Queries,,\n,,\nq,id,\ntea,007,\n",
            "Queries, as of March\n\nq;id\ntea;007\n",
            "# exported\n#\nq\tid\ntea\t007\n",
            "sep=;\r\nq;id\r\ntea;007\r\n",
            "Queries, as of March\r\n\r\nq,n,id\r\ntea,1,007\r\n",
            "Report:;Queries;\nDate:;2027-01-04;\n;;\nq;n;id\ntea;1;007\n",
            ",Our queries\nq,id\ntea,007\n",
            ",q,id\n\na,tea,007\n",
            "q, id\ntea, 007\n",
            ",q,,id\n0,tea,,007\n",
            "\"q\", \"id\"\n\"tea\", \"007\"\n",
            "q   , id\ntea , 007 \n",
            "{\n  \"q\": \"tea\",\n  \"id\": \"007\"\n}\n",
        ] {
            let rows = Rows::parse(text, "-").unwrap().with_only(&["q".into(), "id".into()]).unwrap();
            assert_eq!(texts(&rows), ["\"tea\"\x1f\"007\""], "{text}");
        }
    }

    #[test]
    fn what_only_looks_like_a_title_or_like_spacing_is_kept() {
        for (text, first) in [
            ("sql\na; b\nc; d\n", r#"{"sql":"a; b"}"#),
            ("My query\n\ntea\nmilk\n", r#"{"My query":"tea"}"#),
            ("a,b\n5\" nail,say \"x\"\n", r#"{"a":"5\" nail","b":"say \"x\""}"#),
            ("q,tags\ntea,a\n\nmilk,a;b;c\ncoffee,d;e;f\n", r#"{"q":"tea","tags":"a"}"#),
            ("sql\nselect 1\n\nselect a; select b\nselect c; select d\n", r#"{"sql":"select 1"}"#),
            (",q\na,tea\nb,milk\n", r#"{"q":"tea"}"#),
            (",q\n0,tea\n1,milk\n", r#"{"q":"tea"}"#),
            ("a,b\n x, y\n", r#"{"a":" x","b":" y"}"#),
            ("a, b\n x ,y\n", r#"{"a":" x ","b":"y"}"#),
        ] {
            assert_eq!(texts(&Rows::parse(text, "a.csv").unwrap())[0], first);
        }
    }

    #[test]
    fn of_two_headers_that_fit_one_argument_the_exact_one_is_it() {
        let fitted = Rows::parse("q,Q\n1,2\n", "a.csv").unwrap().fitted(&["q"], |name| name != "q").unwrap();
        assert_eq!(texts(&fitted), [r#"{"q":1,"Q":"2"}"#]);
    }
}
