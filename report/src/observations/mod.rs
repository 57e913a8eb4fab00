//! What a run's numbers say, by one table of plain rules over its report.

mod capacity;
mod course;
mod failures;
mod fleet;
mod latency;
mod server;
#[cfg(test)]
mod tests;
mod trends;

use crate::document::{Level, Observation, Report};
use crate::judge::Flaw;

type Rule = fn(&Report) -> Vec<Finding>;

/// Which runs a rule speaks of.
#[derive(Clone, Copy, PartialEq)]
enum Runs {
    All,
    /// In any other, the rule would lay the generator's delays at the target's door.
    Valid,
}

const RULES: [(&str, Runs, Rule); 27] = [
    ("reliability", Runs::All, failures::reliability),
    ("throughput", Runs::Valid, capacity::throughput),
    ("variance", Runs::Valid, latency::variance),
    ("knee", Runs::Valid, capacity::knee),
    ("drift", Runs::Valid, trends::drift),
    ("jump", Runs::Valid, trends::jump),
    ("memory", Runs::All, trends::memory),
    ("broken_step", Runs::All, failures::broken_step),
    ("systematic_failures", Runs::All, failures::systematic),
    ("clustered_failures", Runs::All, failures::clustered),
    ("scattered_failures", Runs::All, failures::scattered),
    ("rate_limiting", Runs::All, failures::rate_limiting),
    ("cap", Runs::All, fleet::cap),
    ("dominant_step", Runs::Valid, latency::dominant_step),
    ("queueing", Runs::Valid, latency::queueing),
    ("odd_agent", Runs::All, fleet::odd_agent),
    ("tokens", Runs::All, server::tokens),
    ("samples", Runs::All, latency::samples),
    ("generator", Runs::All, fleet::generator),
    ("throttled", Runs::All, fleet::throttled),
    ("sockets", Runs::All, fleet::sockets),
    ("reconnections", Runs::All, fleet::reconnections),
    ("shared_machine", Runs::All, fleet::shared_machine),
    ("preflight", Runs::All, server::preflight),
    ("protocol", Runs::All, server::protocol),
    ("auth", Runs::All, server::auth),
    ("cleanup", Runs::All, server::cleanup),
];

struct Finding {
    level: Level,
    text: String,
    advice: Option<String>,
}

impl Level {
    fn finding(self, text: String) -> Finding {
        Finding { level: self, text, advice: None }
    }

    fn warning_if(is_grave: bool) -> Self {
        if is_grave { Self::Warning } else { Self::Info }
    }
}

impl Finding {
    fn advising(self, advice: impl Into<String>) -> Self {
        Self { advice: Some(advice.into()), ..self }
    }
}

impl From<Flaw> for Finding {
    fn from(flaw: Flaw) -> Self {
        Level::Warning.finding(flaw.text).advising(flaw.remedy)
    }
}

/// For a rule with at most one thing to say, which `?` may cut short.
fn one(find: impl FnOnce() -> Option<Finding>) -> Vec<Finding> {
    find().into_iter().collect()
}

fn median(values: impl IntoIterator<Item = f64>) -> Option<f64> {
    let mut values: Vec<_> = values.into_iter().collect();
    values.sort_by(f64::total_cmp);
    Some((values.get(values.len() / 2)? + values[(values.len() - 1) / 2]) / 2.0)
}

/// Warnings come first; otherwise the order is the table's.
pub(crate) fn observe(report: &Report) -> Vec<Observation> {
    let rules = RULES.iter().filter(|(_, runs, _)| report.valid || *runs == Runs::All);
    let observe = |(rule, _, find): &(&'static str, Runs, Rule)| {
        let rule = *rule;
        find(report).into_iter().map(move |Finding { level, text, advice }| Observation {
            level,
            rule: rule.into(),
            text,
            advice,
        })
    };
    let mut observations: Vec<_> = rules.flat_map(observe).collect();
    // Latency that is evenly bad deserves no praise.
    if observations
        .iter()
        .any(|observation| ["knee", "drift", "jump", "queueing", "odd_agent"].contains(&observation.rule.as_str()))
    {
        observations.retain(|observation| (observation.rule.as_str(), observation.level) != ("variance", Level::Good));
    }
    observations.sort_by_key(|observation| observation.level != Level::Warning);
    observations
}
