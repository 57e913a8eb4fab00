//! The statistics of one distribution, and how far each can be trusted.

use mcpramp_model::measure::Distribution;
use serde::{Deserialize, Serialize};

/// A percentile rests on the samples beyond it. With fewer than this, one or two calls decide it.
const SAMPLES_BEYOND: u64 = 10;

/// A statistic of no samples is `None`, never 0.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Stats {
    pub count: u64,
    pub min: Option<f64>,
    pub mean: Option<f64>,
    pub stddev: Option<f64>,
    pub p50: Option<f64>,
    pub p90: Option<f64>,
    pub p95: Option<f64>,
    pub p99: Option<f64>,
    pub p999: Option<f64>,
    pub max: Option<f64>,
    /// Those that fall among timeouts or drops, so that the true value is at least the one given.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub lower_bounds: Vec<Percentile>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Percentile {
    P50 = 500,
    P90 = 900,
    P95 = 950,
    P99 = 990,
    P999 = 999,
    Max = 1000,
}

impl Percentile {
    pub const ALL: [Self; 6] = [Self::P50, Self::P90, Self::P95, Self::P99, Self::P999, Self::Max];

    pub fn label(self) -> String {
        if self == Self::Max { "max".into() } else { format!("p{}", f64::from(self as u16) / 10.0) }
    }

    pub(crate) fn samples_needed(self) -> u64 {
        (SAMPLES_BEYOND * 1000).checked_div(1000 - self as u64).unwrap_or(1)
    }
}

/// To three decimals, which for milliseconds is the precision of the measurement.
pub(crate) fn rounded(value: f64) -> f64 {
    (value * 1000.0).round() / 1000.0
}

impl Stats {
    /// The statistics of the values, each divided by `unit`.
    pub(crate) fn new(distribution: &Distribution, unit: f64) -> Self {
        let (scaled, distribution) = (|value: f64| rounded(value / unit), distribution.opened());
        let at = |percentile: Percentile| distribution.permille(percentile as u16).map(|value| scaled(value as f64));
        Self {
            count: distribution.count(),
            min: distribution.summary().map(|summary| scaled(summary.min as f64)),
            mean: distribution.mean().map(scaled),
            stddev: distribution.standard_deviation().map(scaled),
            p50: at(Percentile::P50),
            p90: at(Percentile::P90),
            p95: at(Percentile::P95),
            p99: at(Percentile::P99),
            p999: at(Percentile::P999),
            max: at(Percentile::Max),
            lower_bounds: Vec::new(),
        }
    }

    pub(crate) fn millis(times: &Distribution) -> Self {
        Self::new(times, 1000.0)
    }

    /// For times that hold `succeeded` successes, the rest being timeouts, and that leave out `dropped` calls.
    pub(crate) fn latency(times: &Distribution, succeeded: u64, dropped: u64) -> Self {
        let all = u128::from(times.count()) + u128::from(dropped);
        let is_beyond_successes =
            |percentile: &Percentile| (all * *percentile as u128).div_ceil(1000) > succeeded.into();
        Self { lower_bounds: Percentile::ALL.into_iter().filter(is_beyond_successes).collect(), ..Self::millis(times) }
    }

    pub fn at(&self, percentile: Percentile) -> Option<f64> {
        match percentile {
            Percentile::P50 => self.p50,
            Percentile::P90 => self.p90,
            Percentile::P95 => self.p95,
            Percentile::P99 => self.p99,
            Percentile::P999 => self.p999,
            Percentile::Max => self.max,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Percentile::*;
    use super::*;

    #[test]
    fn percentiles_among_timeouts_or_drops_are_lower_bounds() {
        let hundred = Distribution::from_iter(1..=100);
        assert_eq!(Stats::latency(&hundred, 100, 0).lower_bounds, []);
        assert_eq!(Stats::latency(&hundred, 99, 0).lower_bounds, [P999, Max]);
        assert_eq!(Stats::latency(&hundred, 100, 6).lower_bounds, [P95, P99, P999, Max]);
    }

    #[test]
    fn higher_percentiles_need_more_samples() {
        assert_eq!(Percentile::ALL.map(Percentile::samples_needed), [20, 100, 200, 1000, 10_000, 1]);
    }
}
