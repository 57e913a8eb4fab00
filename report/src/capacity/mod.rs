//! The highest rate at which the gates hold: its trials, and what follows from them.

mod backlog;
mod search;

use std::fmt::{self, Display, Formatter};

use mcpramp_model::gate::{Metric, Unit};
use serde::Serialize;

use crate::gates::amount;
use crate::table::Align::{Left, Right};
use crate::table::{Table, write_labelled};
use crate::text::{clipped, figure, marked_time, printable};
use crate::{Percentile, Report, Stats};
pub use search::Search;

#[derive(Clone, Debug, Default, Serialize)]
pub struct Capacity {
    pub name: String,
    pub target: String,
    pub gates: Vec<String>,
    /// The highest rate that held, below any that failed.
    pub sustained_per_s: Option<f64>,
    /// The lowest rate that the target failed.
    pub failed_per_s: Option<f64>,
    /// `None` if the search was broken off.
    pub limited_by: Option<Limit>,
    /// Whether the sustained rate held twice.
    pub confirmed: bool,
    pub trials: Vec<RateTrial>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Limit {
    Target,
    Generator,
    MaxRate,
}

#[derive(Clone, Debug, Serialize)]
pub struct RateTrial {
    /// Its id.
    pub run: String,
    pub rate_per_s: f64,
    pub achieved_per_s: f64,
    pub error_rate: Option<f64>,
    pub latency_ms: Stats,
    pub verdict: Verdict,
    pub reasons: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    Held,
    Failed,
    /// The run was invalid, and says nothing of the target.
    Generator,
}

impl RateTrial {
    pub fn new(rate_per_s: f64, report: &Report) -> Self {
        let gates =
            report.gates.iter().filter(|gate| !gate.passed).map(|gate| format!("{}: {}", gate.expression, gate.shown));
        let faults: Vec<_> = gates.chain(backlog::growth(report)).chain(report.failures.iter().cloned()).collect();
        let (verdict, reasons) = match (report.valid, faults.is_empty()) {
            (false, _) => (Verdict::Generator, report.validity_problems.clone()),
            (true, true) => (Verdict::Held, faults),
            (true, false) => (Verdict::Failed, faults),
        };
        Self {
            run: report.run.id.clone(),
            rate_per_s,
            achieved_per_s: report.instances.per_s,
            error_rate: report.reading(None, Metric::ErrorRate).and_then(|reading| reading.value),
            latency_ms: report.instances.latency_ms.clone(),
            verdict,
            reasons,
        }
    }

    pub(crate) const TITLES: [&str; 6] = ["Offered", "Achieved", "Errors", "p50", "p95", "p99"];

    pub(crate) fn figures(&self) -> Vec<String> {
        let rates = [self.rate_per_s, self.achieved_per_s].map(|rate| amount(rate, Unit::PerS));
        let times = [Percentile::P50, Percentile::P95, Percentile::P99].map(|at| marked_time(&self.latency_ms, at));
        rates
            .into_iter()
            .chain([self.error_rate.map_or_else(|| "-".into(), |share| amount(share, Unit::Share))])
            .chain(times)
            .collect()
    }
}

/// Its verdict, and the first reason.
impl Display for RateTrial {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let verdict = match self.verdict {
            Verdict::Held => "held",
            Verdict::Failed => "failed",
            Verdict::Generator => "generator",
        };
        write!(
            f,
            "{verdict}{}",
            self.reasons.first().map(|reason| format!(": {}", printable(reason))).unwrap_or_default()
        )
    }
}

impl Capacity {
    pub(crate) fn headline(&self) -> String {
        match (self.sustained_per_s.map(figure), self.limited_by) {
            (Some(rate), Some(Limit::Target)) => format!("The target sustains {rate}/s"),
            (Some(rate), _) => format!("The target sustains at least {rate}/s"),
            (None, Some(Limit::Target)) => "No rate held".into(),
            (None, _) => "No rate was found".into(),
        }
    }

    pub(crate) fn explanation(&self) -> String {
        let failed = self.failed_per_s.map(|rate| format!("It failed at {}/s.", figure(rate)));
        let limit = match self.limited_by {
            Some(Limit::Target) => None,
            Some(Limit::Generator) => {
                Some("The generator was the limit, twice over. Give it idle cores, or add agents.")
            }
            Some(Limit::MaxRate) => Some("That is --max-rate; raise it to find the target's limit."),
            None => Some("The search was broken off."),
        };
        let doubt =
            (self.sustained_per_s.is_some() && !self.confirmed).then_some("No second trial confirmed the rate.");
        failed.into_iter().chain([limit, doubt].into_iter().flatten().map(String::from)).collect::<Vec<_>>().join(" ")
    }

    pub(crate) fn conditions(&self) -> String {
        printable(&self.gates.iter().map(String::as_str).chain(["no growing backlog"]).collect::<Vec<_>>().join(", "))
    }
}

impl Display for Capacity {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write_labelled(f, "Capacity", &format!("{}. {}", self.headline(), self.explanation()))?;
        write_labelled(f, "Of", &printable(&format!("{} on {}", self.name, self.target)))?;
        write_labelled(f, "Gates", &self.conditions())?;
        let figures = ["Trial"].into_iter().chain(RateTrial::TITLES).map(|title| (title, Right));
        let mut table = Table::new(figures.chain([("Verdict", Left)]));
        for (trial, number) in self.trials.iter().zip(1..) {
            table
                .push([number.to_string()].into_iter().chain(trial.figures()).chain([clipped(&trial.to_string(), 80)]));
        }
        table.write_apart(f)?;
        writeln!(f, "\n* too few samples   ≥ among timeouts or drops")
    }
}
