//! Columns and paragraphs for a terminal, and the same columns in Markdown.
//!
//! A document that is formatted with a width, as in `{report:60}`, keeps within that many columns.

use std::fmt;

use unicode_width::UnicodeWidthStr;

use crate::markdown::escaped;

const LONGEST_LINE: usize = 100;
const GAP: &str = "  ";

/// How wide a line of text may be.
pub(crate) fn line_width(f: &fmt::Formatter<'_>) -> usize {
    f.width().map_or(LONGEST_LINE, |width| width.min(LONGEST_LINE))
}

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

impl Table {
    /// After a blank line.
    pub(crate) fn write_apart(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f)?;
        self.write(f)
    }

    /// The columns that do not fit go on below, beside the first one again.
    pub(crate) fn write(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let width = |column| self.rows.iter().map(|row| cell(row, column).width()).max().unwrap_or(0);
        let mut columns = self.filled_columns().into_iter().map(|column| (column, width(column)));
        let Some(first) = columns.next() else { return Ok(()) };
        let (mut block, mut used) = (vec![first], first.1);
        for column @ (_, width) in columns {
            if block.len() > 1 && f.width().is_some_and(|room| used + GAP.len() + width > room) {
                self.write_block(f, &block)?;
                writeln!(f)?;
                (block, used) = (vec![first], first.1);
            }
            block.push(column);
            used += GAP.len() + width;
        }
        self.write_block(f, &block)
    }

    /// Each column comes with its width.
    fn write_block(&self, f: &mut fmt::Formatter<'_>, columns: &[(usize, usize)]) -> fmt::Result {
        for row in &self.rows {
            let pad = |&(column, width): &(usize, usize)| {
                let (cell, padding) = (cell(row, column), " ".repeat(width - cell(row, column).width()));
                if self.aligns[column] == Align::Left { format!("{cell}{padding}") } else { format!("{padding}{cell}") }
            };
            writeln!(f, "{}", columns.iter().map(pad).collect::<Vec<_>>().join(GAP).trim_end())?;
        }
        Ok(())
    }
}

/// Writes a label and its text, which wraps and keeps clear of the labels.
pub(crate) fn write_labelled(f: &mut fmt::Formatter<'_>, label: &str, text: &str) -> fmt::Result {
    const INDENT: &str = "            ";
    write_wrapped(f, text, [&format!("{label:11} "), INDENT])
}

/// Text that wraps at the width it is formatted with.
pub struct Paragraph<'a>(pub &'a str);

impl fmt::Display for Paragraph<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write_paragraph(f, self.0)
    }
}

pub(crate) fn write_paragraph(f: &mut fmt::Formatter<'_>, text: &str) -> fmt::Result {
    write_wrapped(f, text, ["", ""])
}

/// A long word stays whole, since it may be a name or a URL to copy.
fn write_wrapped(f: &mut fmt::Formatter<'_>, text: &str, [first, later]: [&str; 2]) -> fmt::Result {
    let options = textwrap::Options::new(line_width(f)).initial_indent(first).subsequent_indent(later);
    let options = options.break_words(false).word_splitter(textwrap::WordSplitter::NoHyphenation);
    writeln!(f, "{}", textwrap::fill(text, options))
}
