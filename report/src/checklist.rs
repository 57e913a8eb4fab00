//! What was expected and what was found, line by line: the result of `check`, and what JUnit is told of any command.

use std::fmt::{self, Display, Formatter};

use askama::Template;
use serde::Serialize;

use crate::table::Align::Left;
use crate::table::{Table, line_width};
use crate::text::{clipped, printable};
use crate::{GateResult, Outcome, Report, Status};

const CELL_WIDTH: usize = 60;

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Check {
    pub name: String,
    pub expected: String,
    pub actual: String,
    pub status: CheckStatus,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum CheckStatus {
    Passed,
    Failed,
    Skipped,
    /// It could not be judged.
    Invalid,
}

#[derive(Clone, Debug, Serialize)]
pub struct Checklist {
    pub name: String,
    pub passed: usize,
    pub failed: usize,
    pub skipped: usize,
    pub invalid: usize,
    pub checks: Vec<Check>,
}

impl CheckStatus {
    pub fn of(holds: bool) -> Self {
        if holds { Self::Passed } else { Self::Failed }
    }

    pub(crate) fn label(self) -> &'static str {
        match self {
            Self::Passed => "passed",
            Self::Failed => "FAILED",
            Self::Skipped => "skipped",
            Self::Invalid => "INVALID",
        }
    }
}

impl Check {
    pub fn new(
        name: impl Into<String>,
        expected: impl Into<String>,
        actual: impl Into<String>,
        status: CheckStatus,
    ) -> Self {
        Self { name: name.into(), expected: expected.into(), actual: actual.into(), status }
    }
}

impl Checklist {
    pub fn new(name: &str, checks: Vec<Check>) -> Self {
        let [passed, failed, skipped, invalid] =
            [CheckStatus::Passed, CheckStatus::Failed, CheckStatus::Skipped, CheckStatus::Invalid]
                .map(|status| checks.iter().filter(|check| check.status == status).count());
        Self { name: name.into(), passed, failed, skipped, invalid, checks }
    }

    pub fn outcome(&self) -> Outcome {
        match self {
            Self { invalid: 1.., .. } => Outcome::Invalid,
            Self { failed: 1.., .. } => Outcome::Failed,
            _ => Outcome::Passed,
        }
    }

    pub(crate) fn table(&self, width: usize) -> Table {
        let mut table = Table::new(["Check", "Expected", "Actual", "Status"].map(|title| (title, Left)));
        for Check { name, expected, actual, status } in &self.checks {
            table.push(
                [name, expected, actual].map(|cell| clipped(cell, width)).into_iter().chain([status.label().into()]),
            );
        }
        table
    }

    fn tally(&self) -> String {
        let Self { passed, failed, skipped, invalid, .. } = self;
        let invalid = if *invalid > 0 { format!(", {invalid} invalid") } else { String::new() };
        format!("{passed} passed, {failed} failed, {skipped} skipped{invalid}")
    }

    pub fn to_junit(&self) -> String {
        Junit { list: self }.to_string()
    }

    pub fn to_markdown(&self) -> String {
        format!("### mcpramp check: {}\n\n{}", self.tally(), self.table(usize::MAX).to_markdown())
    }
}

#[derive(Template)]
#[template(path = "junit.xml")]
struct Junit<'a> {
    list: &'a Checklist,
}

impl Display for Checklist {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let width = CELL_WIDTH.min(line_width(f) * 3 / 5);
        self.table(width).write(f)?;
        writeln!(f)?;
        let mut cut = self.checks.iter().filter(|check| clipped(&check.actual, width) != printable(&check.actual));
        cut.try_for_each(|check| writeln!(f, "{}\n", printable(&format!("{}: {}", check.name, check.actual))))?;
        writeln!(f, "{}", self.tally())
    }
}

impl Report {
    /// One for the run itself, and then one for each gate. The gates of an invalid run say nothing of the target.
    pub fn checklist(&self) -> Checklist {
        let is_judged = self.valid && self.run.status != Status::Cancelled;
        let reasons = self.validity_problems.iter().chain(&self.failures).cloned();
        let cancelled = (self.run.status == Status::Cancelled).then(|| "It was cancelled.".into());
        let status = |holds| if is_judged { CheckStatus::of(holds) } else { CheckStatus::Invalid };
        let actual: Vec<_> = cancelled.into_iter().chain(reasons).chain([self.summary()]).collect();
        let commonest = self.errors.iter().max_by_key(|group| group.count);
        let commonest = commonest.map(|group| format!("; most often {}: {}", group.class, group.message));
        let run = Check::new(
            "run",
            "a valid run",
            actual.join(" ") + &commonest.unwrap_or_default(),
            status(self.failures.is_empty()),
        );
        let gates = self.gates.iter().map(|GateResult { expression, shown, passed, .. }| {
            Check::new(
                expression.rsplit_once(['<', '>']).map_or("", |(subject, _)| subject.trim()),
                expression,
                shown,
                status(*passed),
            )
        });
        Checklist::new(&self.run.name, [run].into_iter().chain(gates).collect())
    }
}
