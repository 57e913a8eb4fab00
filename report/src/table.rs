//! Columns and paragraphs for a terminal, and the same columns in Markdown.

use std::fmt;

use unicode_width::UnicodeWidthStr;

use crate::markdown::escaped;

pub(crate) const WIDTH: usize = 100;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Align {
    Left,
    Right,
}

pub(crate) struct Table {
    aligns: Vec<Align>,
    rows: Vec<Vec<String>>,
}

impl Table {
    pub(crate) fn new(columns: impl IntoIterator<Item = (impl Into<String>, Align)>) -> Self {
        let (header, aligns) = columns.into_iter().map(|(title, align)| (title.into(), align)).unzip();
        Self { aligns, rows: vec![header] }
    }

    pub(crate) fn push(&mut self, cells: impl IntoIterator<Item = String>) {
        self.rows.push(cells.into_iter().collect());
    }

    pub(crate) fn has(&self, mark: char) -> bool {
        self.rows.iter().flat_map(|row| row.iter().skip(1)).any(|cell| cell.contains(mark))
    }

    /// A column without any cell is left out.
    fn filled_columns(&self) -> Vec<usize> {
        let is_filled = |column: &usize| self.rows[1..].iter().any(|row| !cell(row, *column).is_empty());
        (0..self.aligns.len()).filter(is_filled).collect()
    }

    /// The titles and then the rows, each cell with whether it is aligned left.
    pub(crate) fn cells(&self) -> Vec<Vec<(&str, bool)>> {
        let columns = self.filled_columns();
        self.rows
            .iter()
            .map(|row| columns.iter().map(|&column| (cell(row, column), self.aligns[column] == Align::Left)).collect())
            .collect()
    }

    pub(crate) fn to_markdown(&self) -> String {
        let columns = self.filled_columns();
        let line = |text: &dyn Fn(usize) -> String| {
            format!("| {} |\n", columns.iter().map(|column| text(*column)).collect::<Vec<_>>().join(" | "))
        };
        let mut lines: Vec<_> = self.rows.iter().map(|row| line(&|column| escaped(cell(row, column)))).collect();
        lines.insert(1, line(&|column| if self.aligns[column] == Align::Left { "---" } else { "--:" }.into()));
        lines.concat()
    }
}

fn cell(row: &[String], column: usize) -> &str {
    row.get(column).map_or("", String::as_str)
}

impl fmt::Display for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let width = |column| self.rows.iter().map(|row| cell(row, column).width()).max().unwrap_or(0);
        let columns: Vec<_> = self.filled_columns().into_iter().map(|column| (column, width(column))).collect();
        for row in &self.rows {
            let pad = |&(column, width): &(usize, usize)| {
                let (cell, padding) = (cell(row, column), " ".repeat(width - cell(row, column).width()));
                if self.aligns[column] == Align::Left { format!("{cell}{padding}") } else { format!("{padding}{cell}") }
            };
            writeln!(f, "{}", columns.iter().map(pad).collect::<Vec<_>>().join("  ").trim_end())?;
        }
        Ok(())
    }
}

/// Writes a label and its text, which wraps and keeps clear of the labels.
pub(crate) fn write_labelled(f: &mut fmt::Formatter<'_>, label: &str, text: &str) -> fmt::Result {
    const INDENT: usize = 11;
    let mut line = format!("{label:INDENT$}");
    for word in text.split(' ') {
        if line.width() > INDENT && line.width() + 1 + word.width() > WIDTH {
            writeln!(f, "{}", std::mem::replace(&mut line, " ".repeat(INDENT)))?;
        }
        line.extend([" ", word]);
    }
    writeln!(f, "{line}")
}
