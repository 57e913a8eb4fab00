//! Why steps failed, counted under a bounded set of keys.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use super::Merge;
use crate::limits;
use crate::secrets::Redactor;

const MOST_CLASSES: usize = 48;
const MOST_GROUPS: usize = 200;
/// Leaves room for an overflow group for each step.
const TRIM_AT: usize = 2 * MOST_GROUPS + limits::STEPS;
const LONGEST_MESSAGE: usize = 300;
const OVERFLOW_MESSAGE: &str = "(other messages)";

/// The order matters: when there are too many classes, the last ones become [`ErrorClass::Other`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(try_from = "String")]
pub enum ErrorClass {
    Other,
    /// A result with `isError`.
    ToolError,
    RateLimited,
    Timeout,
    /// The connection or the process could not be had, or ended before the reply.
    Connect,
    /// The reply broke the rules of HTTP, JSON-RPC or MCP.
    Protocol,
    TooLarge,
    SessionLost,
    /// A capture found nothing, or gave a value that a later request cannot use.
    Capture,
    Expect,
    /// This machine ran out of descriptors, ports or memory.
    Generator,
    Http(u16),
    JsonRpc(i64),
}

const NAMED_CLASSES: [(ErrorClass, &str); 11] = [
    (ErrorClass::Other, "other"),
    (ErrorClass::ToolError, "tool_error"),
    (ErrorClass::RateLimited, "rate_limited"),
    (ErrorClass::Timeout, "timeout"),
    (ErrorClass::Connect, "connect"),
    (ErrorClass::Protocol, "protocol"),
    (ErrorClass::TooLarge, "too_large"),
    (ErrorClass::SessionLost, "session_lost"),
    (ErrorClass::Capture, "capture"),
    (ErrorClass::Expect, "expect"),
    (ErrorClass::Generator, "generator"),
];

impl fmt::Display for ErrorClass {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Http(status) => write!(f, "http:{status}"),
            Self::JsonRpc(code) => write!(f, "jsonrpc:{code}"),
            _ => NAMED_CLASSES.iter().filter(|(class, _)| class == self).try_for_each(|(_, name)| f.write_str(name)),
        }
    }
}

impl FromStr for ErrorClass {
    type Err = ();

    fn from_str(text: &str) -> Result<Self, ()> {
        match text.split_once(':') {
            Some(("http", status)) => status.parse().map(Self::Http).map_err(drop),
            Some(("jsonrpc", code)) => code.parse().map(Self::JsonRpc).map_err(drop),
            _ => NAMED_CLASSES.iter().find(|(_, name)| *name == text).map(|(class, _)| *class).ok_or(()),
        }
    }
}

impl TryFrom<String> for ErrorClass {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse().map_err(|()| "an unknown class of error")
    }
}

impl Serialize for ErrorClass {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

/// A failure that is fit to keep: its message is short, on one line, and free of secrets.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[error("{message} ({class})")]
pub struct Failure {
    pub class: ErrorClass,
    pub message: String,
}

impl Failure {
    pub fn new(class: ErrorClass, message: &str, redactor: &Redactor) -> Self {
        // Redaction comes first: once a secret is cut in two, it can no longer be found.
        Self { class, message: shorten(&redactor.redact(message)) }
    }
}

impl ErrorClass {
    /// Whether the server understood the request and said no.
    pub fn is_answer_of_the_protocol(self) -> bool {
        matches!(self, Self::ToolError | Self::JsonRpc(_))
    }
}

fn shorten(message: &str) -> String {
    let mut spaced = message.split_whitespace().flat_map(|word| std::iter::once(' ').chain(word.chars())).skip(1);
    let mut short: String = spaced.by_ref().take(LONGEST_MESSAGE).collect();
    short.extend(spaced.next().map(|_| '…'));
    short
}

/// Keeps the lowest classes, so that what overflows does not depend on the order of merging.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ClassCounts(BTreeMap<ErrorClass, u64>);

impl ClassCounts {
    pub fn add(&mut self, class: ErrorClass, count: u64) {
        self.0.entry(class).or_default().merge(&count);
        if self.0.len() > MOST_CLASSES
            && let Some((_, overflow)) = self.0.pop_last()
        {
            self.add(ErrorClass::Other, overflow);
        }
    }

    pub fn of(&self, class: ErrorClass) -> u64 {
        self.0.get(&class).copied().unwrap_or(0)
    }

    pub fn total(&self) -> u64 {
        self.0.values().fold(0, |total, count| total.saturating_add(*count))
    }

    pub fn iter(&self) -> impl Iterator<Item = (ErrorClass, u64)> + '_ {
        self.0.iter().map(|(class, count)| (*class, *count))
    }
}

impl Merge for ClassCounts {
    fn merge(&mut self, other: &Self) {
        other.iter().for_each(|(class, count)| self.add(class, count));
    }
}

/// Failures of one step and class whose messages differ only in numbers or ids.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ErrorGroup {
    pub step: usize,
    /// One that really happened.
    pub example: Failure,
    pub count: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "Vec<ErrorGroup>", into = "Vec<ErrorGroup>")]
pub struct ErrorGroups(BTreeMap<(usize, ErrorClass, String), ErrorGroup>);

impl ErrorGroups {
    pub fn add(&mut self, group: ErrorGroup) {
        self.insert(group);
        // Trimming in batches lets a message that comes late gather a count before it is judged.
        if self.0.len() > TRIM_AT {
            self.trim();
        }
    }

    /// Leaves the largest groups, and one for the rest of each step.
    pub fn trim(&mut self) {
        for (rank, mut group) in std::mem::take(self).largest_first().into_iter().enumerate() {
            if rank >= MOST_GROUPS {
                group.example = Failure { class: ErrorClass::Other, message: OVERFLOW_MESSAGE.into() };
            }
            self.insert(group);
        }
    }

    fn insert(&mut self, group: ErrorGroup) {
        let key = (group.step, group.example.class, without_ids(&group.example.message));
        let Some(known) = self.0.get_mut(&key) else {
            self.0.insert(key, group);
            return;
        };
        known.count.merge(&group.count);
        // Any rule would do that gives the same example in every order of merging.
        if group.example.message < known.example.message {
            known.example = group.example;
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = &ErrorGroup> {
        self.0.values()
    }

    pub fn largest_first(&self) -> Vec<ErrorGroup> {
        let mut groups: Vec<_> = self.iter().cloned().collect();
        groups.sort_by_key(|group| std::cmp::Reverse(group.count));
        groups
    }
}

impl From<Vec<ErrorGroup>> for ErrorGroups {
    fn from(list: Vec<ErrorGroup>) -> Self {
        let mut groups = Self::default();
        list.into_iter().for_each(|group| groups.add(group));
        groups
    }
}

impl From<ErrorGroups> for Vec<ErrorGroup> {
    fn from(groups: ErrorGroups) -> Self {
        groups.0.into_values().collect()
    }
}

impl Merge for ErrorGroups {
    fn merge(&mut self, other: &Self) {
        other.iter().for_each(|group| self.add(group.clone()));
    }
}

/// The message with `#` for each word that has a digit in it. Hyphens and dots join, so a UUID or 1.5 is one word.
fn without_ids(message: &str) -> String {
    let is_in_word = |c: char| c.is_alphanumeric() || "-_.".contains(c);
    let mut pattern = String::with_capacity(message.len());
    for piece in message.split_inclusive(|c| !is_in_word(c)) {
        let word = piece.trim_end_matches(|c| !is_in_word(c));
        pattern.extend([if word.contains(|c: char| c.is_ascii_digit()) { "#" } else { word }, &piece[word.len()..]]);
    }
    pattern
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::secrets::Secrets;

    fn group(message: &str) -> ErrorGroup {
        ErrorGroup { step: 0, example: Failure { class: ErrorClass::ToolError, message: message.into() }, count: 1 }
    }

    #[test]
    fn classes_read_back_what_they_show() {
        let numbered = [ErrorClass::Http(503), ErrorClass::JsonRpc(-32603), ErrorClass::JsonRpc(0)];
        for class in NAMED_CLASSES.map(|(class, _)| class).into_iter().chain(numbered) {
            assert_eq!(class.to_string().parse(), Ok(class));
        }
    }

    #[test]
    fn a_secret_is_masked_before_the_message_is_cut() {
        let mut secrets = Secrets::default();
        secrets.add("hush-hush-hush");
        let padding = "x".repeat(LONGEST_MESSAGE - 5);
        let failure =
            Failure::new(ErrorClass::ToolError, &format!("{padding}hush-hush-hush\n and more"), &secrets.redactor());
        assert_eq!(failure.message, format!("{padding}*** a…"));
    }

    #[test]
    fn messages_that_differ_by_an_id_are_one_group() {
        let mut groups = ErrorGroups::default();
        for message in ["row 71 is locked", "row 9f-aaaa-b2 is locked", "disk is full"] {
            groups.add(group(message));
        }
        assert_eq!(
            groups.largest_first(),
            [ErrorGroup { count: 2, ..group("row 71 is locked") }, group("disk is full")]
        );
    }

    #[test]
    fn endless_variety_stays_bounded_and_loses_no_count() {
        let (mut groups, mut classes) = (ErrorGroups::default(), ClassCounts::default());
        for index in 0..20_000i64 {
            let letters: String = index.to_string().bytes().map(|digit| char::from(digit - b'0' + b'a')).collect();
            groups.add(group(if index % 10 == 9 { "frequent" } else { &letters }));
            classes.add(ErrorClass::JsonRpc(index), 1);
        }
        assert!(groups.iter().count() <= TRIM_AT && classes.iter().count() <= MOST_CLASSES);
        assert_eq!((groups.iter().map(|group| group.count).sum::<u64>(), classes.total()), (20_000, 20_000));
        assert_eq!(groups.largest_first()[1], ErrorGroup { count: 2000, ..group("frequent") });
    }
}
