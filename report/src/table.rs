//! Columns and paragraphs for a terminal.

use std::fmt;

use unicode_width::UnicodeWidthStr;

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
}

/// A column without any cell is left out.
impl fmt::Display for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let width = |column: usize| self.rows.iter().filter_map(|row| row.get(column)).map(|cell| cell.width()).max();
        let widths: Vec<_> = (0..self.aligns.len()).filter_map(width).collect();
        let is_filled = |(column, _): &(usize, String)| {
            self.rows[1..].iter().any(|row| row.get(*column).is_some_and(|cell| !cell.is_empty()))
        };
        for row in &self.rows {
            let pad = |((cell, align), width): ((&String, &Align), &usize)| {
                let padding = " ".repeat(width - cell.width());
                if *align == Align::Left { format!("{cell}{padding}") } else { format!("{padding}{cell}") }
            };
            writeln!(
                f,
                "{}",
                row.iter()
                    .zip(&self.aligns)
                    .zip(&widths)
                    .map(pad)
                    .enumerate()
                    .filter(is_filled)
                    .map(|(_, cell)| cell)
                    .collect::<Vec<_>>()
                    .join("  ")
                    .trim_end()
            )?;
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
