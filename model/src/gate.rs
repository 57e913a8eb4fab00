//! A limit that a run must keep, or the change from one run to another: `[STEP.]METRIC OP VALUE`.

use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::mistake::{Mistake, Position, suggest};
use crate::quantity::{Rate, parse_count, parse_duration, parse_millionths};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Gate {
    pub expression: String,
    pub step: Option<String>,
    pub metric: Metric,
    /// In the metric's unit.
    pub limit: f64,
    /// Whether a value that equals the limit passes.
    pub allows_limit: bool,
    #[serde(skip)]
    pub position: Option<Position>,
}

/// A gate whose limit is a change from a baseline.
#[derive(Clone, Debug, PartialEq)]
pub struct ChangeGate {
    pub gate: Gate,
    /// Whether the limit is a share of the baseline.
    pub is_relative: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Metric {
    Min,
    Mean,
    /// Of latency, in thousandths; 1000 is the maximum.
    Permille(u16),
    ErrorRate,
    Throughput,
    /// Of a result, on average.
    Tokens,
    MaxTokens,
    ToolListTokens,
    ColdStart,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Unit {
    Ms,
    /// From 0 to 1.
    Share,
    PerS,
    Tokens,
}

impl Metric {
    pub const ALL: [(&str, Self); 14] = [
        ("min", Self::Min),
        ("mean", Self::Mean),
        ("p50", Self::Permille(500)),
        ("p90", Self::Permille(900)),
        ("p95", Self::Permille(950)),
        ("p99", Self::Permille(990)),
        ("p999", Self::Permille(999)),
        ("max", Self::Permille(1000)),
        ("errorRate", Self::ErrorRate),
        ("throughput", Self::Throughput),
        ("tokens", Self::Tokens),
        ("maxTokens", Self::MaxTokens),
        ("toolListTokens", Self::ToolListTokens),
        ("coldStart", Self::ColdStart),
    ];

    pub fn name(self) -> &'static str {
        Self::ALL.into_iter().find(|(_, metric)| *metric == self).map_or("latency", |(name, _)| name)
    }

    pub fn unit(self) -> Unit {
        match self {
            Self::Min | Self::Mean | Self::Permille(_) | Self::ColdStart => Unit::Ms,
            Self::ErrorRate => Unit::Share,
            Self::Throughput => Unit::PerS,
            Self::Tokens | Self::MaxTokens | Self::ToolListTokens => Unit::Tokens,
        }
    }

    pub fn higher_is_better(self) -> bool {
        self == Self::Throughput
    }

    /// Whether it comes from the first contact with an MCP server, and not from the load.
    pub fn is_of_discovery(self) -> bool {
        matches!(self, Self::ToolListTokens | Self::ColdStart)
    }
}

fn parse_percent(number: &str) -> Option<f64> {
    parse_millionths(number).map(|millionths| millionths as f64 / 1e8)
}

/// A bare 1 is far more likely 1% without its sign than a gate that nothing can fail.
fn parse_fraction(number: &str) -> Option<f64> {
    parse_millionths(number).map(|millionths| millionths as f64 / 1e6).filter(|share| *share < 1.0)
}

impl Unit {
    fn parse(self, value: &str) -> Result<f64, Mistake> {
        Ok(match self {
            Self::Ms => parse_duration(value)?.as_nanos() as f64 / 1e6,
            Self::PerS => value.parse::<Rate>()?.as_per_second(),
            Self::Tokens => parse_count(value)? as f64,
            Self::Share => value
                .strip_suffix('%')
                .map_or_else(|| parse_fraction(value), parse_percent)
                .filter(|share| *share <= 1.0)
                .ok_or_else(|| Mistake::new(format!("`{value}` is not a share"), "Write it like 0.01 or 1%."))?,
        })
    }
}

/// The most errors that pass without a word.
pub const USUAL_ERROR_RATE: f64 = 0.01;

impl Gate {
    /// The gate on errors to add to these, if they have none. Errors are quick, so a gate on latency alone would hold
    /// against a server that fails nearly every call.
    pub fn on_errors_beside(gates: &[Self]) -> Option<Self> {
        let has_own = gates.iter().any(|gate| gate.metric == Metric::ErrorRate && gate.step.is_none());
        format!("errorRate<={}%", 100.0 * USUAL_ERROR_RATE).parse().ok().filter(|_| !has_own)
    }

    /// All but the limit, and the text of that.
    fn split<'a>(text: &'a str, examples: &str) -> Result<(Self, &'a str), Mistake> {
        let no_gate =
            || Mistake::new(format!("`{text}` is not a gate"), format!("Write it in quotes, like {examples}."));
        let (subject, condition) = text.split_at(text.rfind(['<', '>']).ok_or_else(no_gate)?);
        let (step, name) =
            subject.trim().rsplit_once('.').map_or((None, subject.trim()), |(step, name)| (Some(step.into()), name));
        let (_, metric) = Metric::ALL.into_iter().find(|(known, _)| *known == name).ok_or_else(|| {
            Mistake::new(format!("`{name}` is not a metric"), suggest(name, &Metric::ALL.map(|(known, _)| known)))
        })?;
        if metric.is_of_discovery() && step.is_some() {
            return Err(Mistake::new(format!("{name} is not of a step"), "Leave the step out."));
        }
        // `p95<200ms` says what passes and `p95>200ms` what fails, so the equals sign counts the other way there.
        let says_what_passes = condition.starts_with('>') == metric.higher_is_better();
        let allows_limit = condition[1..].starts_with('=') == says_what_passes;
        let gate = Self { expression: text.into(), step, metric, limit: 0.0, allows_limit, position: None };
        Ok((gate, condition[1..].trim_start_matches('=').trim()))
    }

    /// Like `search.p95`.
    pub fn subject(&self) -> String {
        self.step.iter().map(String::as_str).chain([self.metric.name()]).collect::<Vec<_>>().join(".")
    }

    pub fn allows(&self, actual: f64) -> bool {
        if actual == self.limit { self.allows_limit } else { (actual > self.limit) == self.metric.higher_is_better() }
    }
}

impl FromStr for Gate {
    type Err = Mistake;

    fn from_str(text: &str) -> Result<Self, Mistake> {
        let (gate, value) = Self::split(text, "'p95<200ms', 'search.p99<1s' or 'errorRate<1%'")?;
        if value.starts_with(['+', '-']) {
            return Err(Mistake::new(
                format!("`{value}` is a change, and one run has nothing to change from"),
                "Give a limit without a sign, or use `mcpramp compare`.",
            ));
        }
        Ok(Self { limit: gate.metric.unit().parse(value)?, ..gate })
    }
}

impl FromStr for ChangeGate {
    type Err = Mistake;

    fn from_str(text: &str) -> Result<Self, Mistake> {
        let (gate, value) = Gate::split(text, "'p95>+10%', 'errorRate>+1pp' or 'throughput<-5%'")?;
        let (unit, (worse, sign)) =
            (gate.metric.unit(), if gate.metric.higher_is_better() { ('-', -1.0) } else { ('+', 1.0) });
        let not_a_change = || {
            let absolute = match unit {
                Unit::Ms => "20ms",
                Unit::Share => "1pp",
                Unit::PerS => "50/s",
                Unit::Tokens => "100",
            };
            Mistake::new(
                format!("`{value}` does not say how much worse {} may get", gate.metric.name()),
                format!("Write it like {worse}10% or {worse}{absolute}. A fixed limit is for `mcpramp run`."),
            )
        };
        // Without its sign, 200ms or an error rate of 1% would read as a fixed limit.
        let is_plain = value.ends_with("pp") || value.ends_with('%') && unit != Unit::Share;
        let size = value.strip_prefix(worse).or(is_plain.then_some(value)).ok_or_else(not_a_change)?;
        let limit = match (size.strip_suffix('%'), unit) {
            (Some(percent), _) => parse_percent(percent),
            (None, Unit::Share) => size.strip_suffix("pp").or((size == "0").then_some(size)).and_then(parse_percent),
            (None, _) => unit.parse(size).ok(),
        };
        let limit = sign * limit.ok_or_else(not_a_change)?;
        Ok(Self { is_relative: size.ends_with('%'), gate: Gate { limit, ..gate } })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_value_is_the_limit_whichever_way_the_sign_points() {
        for (text, passing, failing) in [
            ("p95<200ms", 199.9, 200.0),
            ("a.b.p95 > 0.2s", 200.0, 200.1),
            ("errorRate<=0", 0.0, 0.001),
            ("errorRate>0", 0.0, 0.001),
            ("errorRate>=1%", 0.009, 0.01),
            ("throughput>=500", 500.0, 499.0),
            ("throughput<600/m", 10.0, 9.0),
            ("toolListTokens<=2,000", 2000.0, 2001.0),
        ] {
            let gate: Gate = text.parse().unwrap();
            assert!(gate.allows(passing) && !gate.allows(failing), "{text}");
        }
        assert_eq!("a.b.p95<1s".parse::<Gate>().unwrap().step.as_deref(), Some("a.b"));
    }

    #[test]
    fn units_must_suit_the_metric() {
        let wrong =
            "p95 p96<1s p95<20pp p95<200 p95>+10% errorRate<5 errorRate<1s throughput>1ms tokens<1s a.coldStart<1s";
        wrong.split(' ').for_each(|text| assert!(text.parse::<Gate>().is_err(), "{text}"));
        let wrong = "p95>+20pp p95>200ms p95>+20 p95>-10% errorRate>1% errorRate>+1 errorRate>+1ms throughput<+5%";
        wrong.split(' ').for_each(|text| assert!(text.parse::<ChangeGate>().is_err(), "{text}"));
    }

    #[test]
    fn a_change_is_limited_on_its_worse_side() {
        for (text, is_relative, passing, failing) in [
            ("p95>+10%", true, 0.1, 0.11),
            ("p95<10%", true, -0.5, 0.1),
            ("p95>+20ms", false, 20.0, 21.0),
            ("errorRate>+1pp", false, 0.01, 0.011),
            ("throughput<-5%", true, -0.05, -0.06),
            ("toolListTokens>+0", false, 0.0, 1.0),
        ] {
            let change: ChangeGate = text.parse().unwrap();
            assert!(
                change.is_relative == is_relative && change.gate.allows(passing) && !change.gate.allows(failing),
                "{text}"
            );
        }
    }
}
