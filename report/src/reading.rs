//! What several renderers and rules read from a report, and opening a saved one.

use mcpramp_model::mistake::Mistake;
use serde::Deserialize;

use crate::document::*;
use crate::text::{count, counted, figure, percent, time};
use crate::{Outcome, Stats};

/// Refuses a report or a journal of a later version. Only `format` is read, since all else may have changed.
pub fn check_format(json: &str) -> Result<(), Mistake> {
    #[derive(Deserialize)]
    struct Stamp {
        format: u64,
    }
    match serde_json::from_str(json) {
        Ok(Stamp { format }) if format > FORMAT.into() => Err(Mistake::new(
            format!("it has format {format}, and this mcpramp reads formats up to {FORMAT}"),
            "Open it with a newer mcpramp.",
        )),
        _ => Ok(()),
    }
}

impl Report {
    pub fn parse(json: &str) -> Result<Self, Mistake> {
        check_format(json)?;
        serde_json::from_str(json).map_err(|error| {
            let what = if error.is_eof() { "it is empty or cut short" } else { "it is not a report of mcpramp" };
            Mistake::new(format!("{what}: {error}"), "Give what `run --json`, `run --out` or `history export` wrote.")
        })
    }

    pub(crate) fn has_workflows(&self) -> bool {
        self.steps.len() > self.workflows.len()
    }

    /// For how long instances were started.
    pub(crate) fn load_s(&self) -> f64 {
        [self.plan.duration_s, self.run.stopped_at_s].into_iter().flatten().fold(self.run.elapsed_s, f64::min)
    }

    /// What the unit of load is called.
    pub(crate) fn unit(&self) -> &'static str {
        if self.has_workflows() { "instance" } else { "call" }
    }

    /// Like `30 of 600 calls (5%)`.
    pub(crate) fn of_all(&self, part: u64) -> String {
        let all = self.instances.scheduled;
        format!("{} of {} ({})", count(part), counted(all, self.unit()), percent(part, all))
    }

    /// The outcome in a word.
    pub fn verdict(&self) -> &'static str {
        match self.outcome() {
            Outcome::Passed if self.gates.is_empty() => "completed",
            Outcome::Passed => "passed",
            Outcome::Failed => "failed",
            Outcome::Invalid if self.run.status == Status::Aborted => "aborted",
            Outcome::Invalid => "invalid",
            Outcome::Cancelled => "cancelled",
        }
    }

    /// What became of the instances, in a line.
    pub(crate) fn summary(&self) -> String {
        let Instances { scheduled, succeeded, per_s, .. } = self.instances;
        if scheduled == 0 {
            return "The run ended before anything was measured".into();
        }
        let (all, share) = (counted(scheduled, self.unit()), percent(succeeded, scheduled));
        let mut summary = format!("{} of {all} succeeded ({share}), {}/s", count(succeeded), figure(per_s));
        if self.run.elapsed_s > 0.0
            && self.plan.duration_s.is_none_or(|duration| (self.run.elapsed_s - duration).abs() > duration / 20.0)
        {
            summary += &format!(" over {}", time(self.run.elapsed_s * 1000.0));
        }
        let others = self.instances.outcomes().into_iter().skip(1).filter(|(_, number)| *number > 0);
        summary.extend(others.map(|(outcome, number)| format!("; {} {outcome}", count(number))));
        summary
    }

    /// Those that do not repeat a reason for the verdict.
    pub(crate) fn further_observations(&self) -> impl Iterator<Item = &Observation> {
        let reasons = || self.validity_problems.iter().chain(&self.failures);
        self.observations
            .iter()
            .filter(move |observation| !reasons().any(|reason| reason.starts_with(&observation.text)))
    }

    /// Each step, with its part of the time that all steps took.
    pub(crate) fn time_shares(&self) -> impl Iterator<Item = (&Step, f64)> {
        let sum = |stats: &Stats| stats.mean.unwrap_or(0.0) * stats.count as f64;
        let time = move |step: &Step| sum(&step.latency_ms) + sum(&step.failure_latency_ms);
        let all: f64 = self.steps.iter().map(time).sum();
        self.steps.iter().map(move |step| (step, if all > 0.0 { time(step) / all } else { 0.0 }))
    }

    /// 100% is one core.
    pub(crate) fn cpu_used(&self, agent: &Agent) -> String {
        let seconds = agent.reported_until_s.unwrap_or(self.run.elapsed_s);
        let cores = agent.cpu_s.filter(|_| seconds > 0.0).map(|cpu_s| cpu_s / seconds);
        cores.map_or_else(|| "-".into(), |cores| format!("{:.0}%", cores * 100.0))
    }

    pub(crate) fn slowest(&self, wanted: impl Fn(&NamedRecord) -> bool, most: usize) -> Vec<&NamedRecord> {
        let mut records: Vec<_> =
            self.records.iter().filter(|record| record.latency_ms.is_some() && wanted(record)).collect();
        records.sort_by(|a, b| a.slowest_first(b));
        records.truncate(most);
        records
    }
}

impl Instances {
    pub(crate) fn outcomes(&self) -> [(&'static str, u64); 6] {
        let Self { succeeded, partial, failed, dropped, interrupted, lost, .. } = *self;
        [
            ("succeeded", succeeded),
            ("partial", partial),
            ("failed", failed),
            ("dropped", dropped),
            ("interrupted", interrupted),
            ("lost", lost),
        ]
    }
}

impl Status {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Completed => "completed",
            Self::Cancelled => "cancelled",
            Self::Aborted => "aborted",
        }
    }
}

impl AgentStatus {
    pub(crate) fn as_str(self) -> &'static str {
        if self == Self::Lost { "lost" } else { "finished" }
    }
}

impl Level {
    pub(crate) fn title(self) -> &'static str {
        match self {
            Self::Excellent => "Excellent",
            Self::Good => "Good",
            Self::Info => "Note",
            Self::Warning => "Warning",
        }
    }
}
