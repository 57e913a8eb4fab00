//! Finds a CSV file's separator, and its header below any titles.

use csv::{Reader, ReaderBuilder, StringRecord};

const MOST_TITLE_LINES: usize = 20;

/// How a file's table is laid out.
pub(super) struct Layout {
    pub(super) separator: u8,
    /// How many filled records stand above the header.
    pub(super) titles: usize,
}

pub(super) fn reader(text: &str, separator: u8) -> Reader<&[u8]> {
    ReaderBuilder::new().has_headers(false).flexible(true).delimiter(separator).from_reader(text.as_bytes())
}

fn filled_cells(record: &StringRecord) -> usize {
    record.iter().filter(|cell| !cell.trim().is_empty()).count()
}

/// Up to its last filled cell.
pub(super) fn width(record: &StringRecord) -> usize {
    record.len() - record.iter().rev().take_while(|cell| cell.trim().is_empty()).count()
}

/// A filled record at the top of a file.
struct Top {
    record: StringRecord,
    follows_a_gap: bool,
}

fn top(text: &str, separator: u8) -> Vec<Top> {
    let (mut records, mut top, mut follows_a_gap) =
        (reader(text, separator).into_records().flatten(), Vec::new(), false);
    while let Some(record) = records.next().filter(|_| top.len() < MOST_TITLE_LINES + 2) {
        // The reader's position is that of any blank lines before the record. After CRLF, it is on the line feed.
        let (before, rest) = text.split_at(record.position().map_or(0, |position| position.byte() as usize));
        let rest = if before.ends_with('\r') { rest.strip_prefix('\n').unwrap_or(rest) } else { rest };
        follows_a_gap |= rest.starts_with(['\r', '\n']);
        if width(&record) == 0 {
            follows_a_gap = true;
        } else {
            top.push(Top { record, follows_a_gap: std::mem::take(&mut follows_a_gap) });
        }
    }
    top
}

fn begins_with_digit(cell: &str) -> bool {
    cell.trim().starts_with(|first: char| first.is_ascii_digit())
}

/// A lone cell at the top is a title if a wider table follows. A bare word could as well name the only column, so it
/// takes a space, empty cells or a gap to be one. And it does name the only column if that stands beside an index.
fn header_below_lone_cells(top: &[Top]) -> Option<usize> {
    let at = top.iter().position(|line| filled_cells(&line.record) > 1)?;
    let (first, header) = (&top[0].record, &top[at].record);
    let is_title = || top[1].follows_a_gap || first.len() > 1 || first[0].trim().contains([' ', '=', '#']);
    let is_beside_index =
        width(first) == width(header) && (begins_with_digit(&header[0]) || !first.as_slice().trim().contains(' '));
    (at == 0 || is_title() && !is_beside_index).then_some(at)
}

/// Titles may have several cells if a gap and then a wider row of names follow. But with another line they may begin
/// a table, unless they are labels like `Date:`.
fn header_below_a_gap(top: &[Top]) -> Option<usize> {
    let at = (1..top.len()).find(|at| top[*at].follows_a_gap)?;
    let (titles, header) = (top[..at].iter().map(|line| &line.record), &top[at].record);
    let of_several = titles.clone().filter(|title| filled_cells(title) > 1);
    let are_titles =
        of_several.clone().count() > 0 && (at == 1 || of_several.clone().all(|title| title[0].trim().ends_with(':')));
    let is_header = titles.clone().all(|title| width(title) < width(header)) && !header.iter().any(begins_with_digit);
    (are_titles && is_header).then_some(at)
}

impl Layout {
    pub(super) fn of(text: &str) -> Self {
        let candidate = |separator| {
            let top = top(text, separator);
            let is_confirmed =
                |at: &usize| top.get(at + 1).is_some_and(|row| row.record.len() == top[*at].record.len());
            let header =
                [header_below_a_gap(&top), header_below_lone_cells(&top)].into_iter().flatten().find(is_confirmed);
            let titles = header.unwrap_or(0);
            ((header.is_some(), top.get(titles).map(|line| line.record.len())), Self { separator, titles })
        };
        // The last of equals wins, so a single column is split at commas.
        let best = [b'\t', b';', b','].map(candidate).into_iter().max_by_key(|(fit, _)| *fit);
        best.map_or(Self { separator: b',', titles: 0 }, |(_, layout)| layout)
    }
}
