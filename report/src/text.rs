//! Numbers and foreign text, as a terminal shows them.

use std::collections::BTreeMap;
use std::time::Duration;

use mcpramp_model::choice::Choice;
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use crate::{Percentile, Stats};

pub(crate) const FEW_SAMPLES: char = '*';
pub(crate) const LOWER_BOUND: char = '≥';

/// With commas between the thousands.
pub fn count(number: u64) -> String {
    match number {
        ..1000 => number.to_string(),
        _ => format!("{},{:03}", count(number / 1000), number % 1000),
    }
}

pub fn counted(number: u64, noun: &str) -> String {
    format!("{} {noun}{}", count(number), if number == 1 { "" } else { "s" })
}

/// To three significant digits, or to the unit if there are more before the point.
pub fn figure(value: f64) -> String {
    match value {
        0.0 => "0".into(),
        ..0.9995 => format!("{value:.3}"),
        ..9.995 => format!("{value:.2}"),
        ..99.95 => format!("{value:.1}"),
        _ => count(value.round() as u64),
    }
}

pub fn time(millis: f64) -> String {
    match millis {
        ..1.0 => format!("{:.0}µs", millis * 1000.0),
        ..999.5 => format!("{}ms", figure(millis)),
        _ => format!("{}s", figure(millis / 1000.0)),
    }
}

/// An instant of the run, to the second.
pub(crate) fn clock(seconds: f64) -> String {
    let whole = Duration::from_secs(seconds.round().min(u32::MAX.into()) as u64);
    mcpramp_model::quantity::show_duration(whole)
}

pub fn optional_time(millis: Option<f64>) -> String {
    millis.map_or_else(|| "-".into(), time)
}

/// A percentile, marked with what is wrong with it.
pub(crate) fn marked_time(stats: &Stats, percentile: Percentile) -> String {
    let Some(millis) = stats.at(percentile) else { return "-".into() };
    let bound = stats.lower_bounds.contains(&percentile).then_some(LOWER_BOUND);
    let doubt = (stats.count < percentile.samples_needed()).then_some(FEW_SAMPLES);
    bound.into_iter().chain(time(millis).chars()).chain(doubt).collect()
}

pub fn size(bytes: f64) -> String {
    match bytes {
        ..999.5 => format!("{bytes:.0}B"),
        ..999_500.0 => format!("{}kB", figure(bytes / 1e3)),
        ..999_500_000.0 => format!("{}MB", figure(bytes / 1e6)),
        _ => format!("{}GB", figure(bytes / 1e9)),
    }
}

/// Says 0% and 100% only when they are exact.
pub fn percent(part: u64, whole: u64) -> String {
    let share = 100.0 * part as f64 / whole.max(1) as f64;
    match share {
        _ if part == 0 => "0%".into(),
        _ if part == whole => "100%".into(),
        ..0.005 => "<0.01%".into(),
        99.995.. => ">99.99%".into(),
        _ => format!("{}%", (share * 100.0).round() / 100.0),
    }
}

/// Spells out the characters that a terminal would act on, that reorder what follows them, or that XML forbids.
pub fn printable(text: &str) -> String {
    let acts = |c: char| {
        c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{fffe}' | '\u{ffff}')
    };
    text.chars().map(|c| if acts(c) { c.escape_default().to_string() } else { c.to_string() }).collect()
}

/// Printable, but with its line breaks and tabs.
pub(crate) fn printable_lines(text: &str) -> String {
    text.lines()
        .map(|line| line.split('\t').map(printable).collect::<Vec<_>>().join("\t"))
        .collect::<Vec<_>>()
        .join("\n")
}

/// Printable, and at most `width` columns wide.
pub fn clipped(text: &str, width: usize) -> String {
    let (text, mut used) = (printable(text), 0);
    if text.width() <= width {
        return text;
    }
    let fits = |c: &char| {
        used += c.width().unwrap_or(0);
        used < width
    };
    text.chars().take_while(fits).chain(['…']).collect()
}

/// The first few items, and how many more there are.
pub fn some_of(items: impl ExactSizeIterator<Item = String>, shown: usize) -> String {
    let more = items.len().saturating_sub(shown);
    items.take(shown).chain((more > 0).then(|| format!("and {more} more"))).collect::<Vec<_>>().join(", ")
}

/// Says which tools were chosen and which were skipped, where the user named none.
pub fn choice(choice: &Choice) -> (String, Option<String>) {
    let chosen = match choice.chosen.len() {
        0 => "tools/list, since no read-only tool can be called from its schema alone".into(),
        _ => some_of(choice.chosen.iter().map(|name| clipped(name, 40)), 12),
    };
    let mut by_reason = BTreeMap::<_, Vec<_>>::new();
    choice.skipped.iter().for_each(|tool| by_reason.entry(&tool.reason).or_default().push(clipped(&tool.name, 40)));
    let mut groups: Vec<_> = by_reason.into_iter().collect();
    groups.sort_by_key(|(_, names)| std::cmp::Reverse(names.len()));
    let skipped = groups
        .into_iter()
        .map(|(reason, names)| format!("{} ({})", some_of(names.into_iter(), 8), clipped(reason, 60)));
    (chosen, (skipped.len() > 0).then(|| some_of(skipped, 6)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_keep_three_digits() {
        assert_eq!(
            [0.042, 1.0, 12.345, 999.4, 999.6, 30_000.0].map(time),
            ["42µs", "1.00ms", "12.3ms", "999ms", "1.00s", "30.0s"]
        );
        assert_eq!([0, 999, 1_002_030].map(count), ["0", "999", "1,002,030"]);
    }

    #[test]
    fn one_failure_in_a_million_is_not_rounded_away() {
        assert_eq!(
            [0, 1, 830_000, 999_999, 1_000_000].map(|part| percent(part, 1_000_000)),
            ["0%", "<0.01%", "83%", ">99.99%", "100%"]
        );
    }

    #[test]
    fn foreign_text_cannot_drive_the_terminal_or_break_a_column() {
        assert_eq!(printable("a\x1b[2J\u{202e}\nb"), r"a\u{1b}[2J\u{202e}\nb");
        assert_eq!(clipped("日本語のツール", 8), "日本語…");
    }
}
