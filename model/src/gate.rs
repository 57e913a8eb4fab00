//! A limit that a run must keep: `[STEP.]METRIC OP VALUE`.

use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::mistake::{Mistake, Position, suggest};
use crate::quantity::{Rate, parse_duration, parse_millionths};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Gate {
    pub expression: String,
    pub step: Option<String>,
    pub metric: Metric,
    /// In milliseconds, as a share of 1, or per second.
    pub limit: f64,
    /// Whether a value that equals the limit passes.
    pub allows_limit: bool,
    #[serde(skip)]
    pub position: Option<Position>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Metric {
    Min,
    Mean,
    /// Of latency, in thousandths; 1000 is the maximum.
    Permille(u16),
    ErrorRate,
    Throughput,
}

const METRICS: [(&str, Metric); 10] = [
    ("min", Metric::Min),
    ("mean", Metric::Mean),
    ("p50", Metric::Permille(500)),
    ("p90", Metric::Permille(900)),
    ("p95", Metric::Permille(950)),
    ("p99", Metric::Permille(990)),
    ("p999", Metric::Permille(999)),
    ("max", Metric::Permille(1000)),
    ("errorRate", Metric::ErrorRate),
    ("throughput", Metric::Throughput),
];

impl FromStr for Gate {
    type Err = Mistake;

    fn from_str(text: &str) -> Result<Self, Mistake> {
        let no_gate = || {
            Mistake::new(format!("`{text}` is not a gate"), "Write it like p95<200ms, search.p99<1s or errorRate<1%.")
        };
        let (subject, condition) = text.split_at(text.rfind(['<', '>']).ok_or_else(no_gate)?);
        let (step, name) =
            subject.trim().rsplit_once('.').map_or((None, subject.trim()), |(step, name)| (Some(step.into()), name));
        let (_, metric) = METRICS.into_iter().find(|(known, _)| *known == name).ok_or_else(|| {
            Mistake::new(format!("`{name}` is not a metric"), suggest(name, &METRICS.map(|(known, _)| known)))
        })?;
        let value = condition[1..].trim_start_matches('=').trim();
        let limit = match (metric, value.strip_suffix('%')) {
            (Metric::Throughput, _) => value.parse::<Rate>()?.as_per_second(),
            (Metric::ErrorRate, percent) => parse_millionths(percent.unwrap_or(value))
                .map(|millionths| millionths as f64 / if percent.is_some() { 1e8 } else { 1e6 })
                .filter(|share| *share <= 1.0)
                .ok_or_else(|| Mistake::new(format!("`{value}` is not a share"), "Write it like 0.01 or 1%."))?,
            _ => parse_duration(value)?.as_nanos() as f64 / 1e6,
        };
        // `p95<200ms` says what passes and `p95>200ms` what fails, so the equals sign counts the other way there.
        let says_what_passes = condition.starts_with('>') == (metric == Metric::Throughput);
        let allows_limit = condition[1..].starts_with('=') == says_what_passes;
        Ok(Self { expression: text.into(), step, metric, limit, allows_limit, position: None })
    }
}

impl Gate {
    pub fn allows(&self, actual: f64) -> bool {
        if actual == self.limit {
            self.allows_limit
        } else {
            (actual > self.limit) == (self.metric == Metric::Throughput)
        }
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
        ] {
            let gate: Gate = text.parse().unwrap();
            assert!(gate.allows(passing) && !gate.allows(failing), "{text}");
        }
        assert_eq!("a.b.p95<1s".parse::<Gate>().unwrap().step.as_deref(), Some("a.b"));
    }

    #[test]
    fn units_must_suit_the_metric() {
        for text in
            ["p95", "p96<1s", "p95<20pp", "p95<200", "p95>+10%", "errorRate<5", "errorRate<1s", "throughput>1ms"]
        {
            assert!(text.parse::<Gate>().is_err(), "{text}");
        }
    }
}
