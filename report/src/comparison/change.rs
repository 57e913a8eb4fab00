//! The change in one metric, and how much of it may be noise.

use mcpramp_model::gate::{Metric, Unit};
use serde::Serialize;
use statrs::distribution::{ContinuousCDF, StudentsT};

use super::caveats::RUNS_WANTED;
use crate::Report;
use crate::gates::amount;
use crate::text::figure;

const CONFIDENCE: f64 = 0.95;

#[derive(Clone, Debug, Serialize)]
pub struct Change {
    /// Current less baseline, in the row's unit.
    pub delta: f64,
    /// As a share of the baseline, unless that is zero.
    pub change: Option<f64>,
    /// Of `delta`, from the variation between runs. One run a side has none.
    pub interval: Option<[f64; 2]>,
    pub within_noise: bool,
    #[serde(skip)]
    baseline: f64,
}

pub(super) fn mean(values: &[f64]) -> Option<f64> {
    // From the first value, so that equal values have exactly that mean, and no variance.
    let first = values.first()?;
    Some(first + values.iter().map(|value| value - first).sum::<f64>() / values.len() as f64)
}

fn variance(values: &[f64]) -> Option<f64> {
    let mean = mean(values).filter(|_| values.len() > 1)?;
    Some(values.iter().map(|value| (value - mean).powi(2)).sum::<f64>() / (values.len() - 1) as f64)
}

/// Two standard deviations over time, of the least steady run.
pub(super) fn own_variation<'a>(runs: impl Iterator<Item = &'a Report>, step: Option<&str>, metric: Metric) -> f64 {
    let of_run =
        |run: &Report| variance(&Vec::from_iter(run.windows(step).iter().filter_map(|window| window.value(metric))));
    2.0 * runs.filter_map(of_run).fold(0.0, f64::max).sqrt()
}

/// Half of Welch's interval. A side of one run is taken to vary as the other does.
fn margin(before: &[f64], after: &[f64]) -> Option<f64> {
    let [m, n] = [before, after].map(|values| values.len() as f64);
    let (squared_error, freedom) = match (variance(before), variance(after)) {
        (Some(a), Some(b)) => {
            let (a, b) = (a / m, b / n);
            (a + b, (a + b).powi(2) / (a * a / (m - 1.0) + b * b / (n - 1.0)))
        }
        (a, b) => (a.or(b)? * (1.0 / m + 1.0 / n), m + n - 2.0),
    };
    // Without any variance there are no degrees of freedom either, and no margin.
    let quantile = StudentsT::new(0.0, 1.0, freedom).map_or(0.0, |t| t.inverse_cdf(0.5 + CONFIDENCE / 2.0));
    Some(quantile * squared_error.sqrt())
}

/// With five runs a side, the extreme pairs of runs bound the change with 99% confidence, whatever the distribution.
/// So one very slow run cannot widen the interval until it excuses four that are slow as well.
fn interval(before: &[f64], after: &[f64], delta: f64) -> Option<[f64; 2]> {
    let margin = margin(before, after)?;
    if before.len().min(after.len()) < RUNS_WANTED {
        return Some([delta - margin, delta + margin]);
    }
    let pairs = || after.iter().flat_map(|after| before.iter().map(move |before| after - before));
    Some([pairs().reduce(f64::min)?.max(delta - margin), pairs().reduce(f64::max)?.min(delta + margin)])
}

/// To nine places, so that a change of exactly the limit is not pushed over it by binary fractions.
fn tidy(value: f64) -> f64 {
    (value * 1e9).round() / 1e9
}

fn signed(value: f64, size: impl Fn(f64) -> String) -> String {
    if value == 0.0 { "0".into() } else { format!("{}{}", if value < 0.0 { '-' } else { '+' }, size(value.abs())) }
}

impl Change {
    /// From the values of each side's runs. `own_variation` is asked only where there is no interval.
    pub(super) fn between(before: &[f64], after: &[f64], own_variation: impl FnOnce() -> f64) -> Option<Self> {
        let baseline = mean(before)?;
        let delta = mean(after)? - baseline;
        let interval = interval(before, after, delta).map(|ends| ends.map(tidy));
        Some(Self {
            delta: tidy(delta),
            change: (baseline > 0.0).then(|| tidy(delta / baseline)),
            interval,
            within_noise: interval
                .map_or_else(|| delta.abs() <= own_variation(), |[low, high]| low <= 0.0 && 0.0 <= high),
            baseline,
        })
    }

    pub(super) fn measured(&self, is_relative: bool) -> f64 {
        match self.change {
            Some(change) if is_relative => change,
            None if is_relative && self.delta != 0.0 => f64::INFINITY,
            _ => self.delta,
        }
    }

    /// A difference from the baseline: as a share of it if that is asked for and there is one, and else in the unit.
    pub(super) fn show(&self, delta: f64, unit: Unit, is_relative: bool) -> String {
        match unit {
            _ if is_relative && self.baseline > 0.0 => {
                signed(delta, |size| format!("{:.1}%", 100.0 * size / self.baseline))
            }
            Unit::Share => signed(delta, |size| format!("{}pp", figure(100.0 * size))),
            _ => signed(delta, |size| amount(size, unit)),
        }
    }

    pub(super) fn show_interval(&self, unit: Unit, is_relative: bool) -> Option<String> {
        Some(self.interval?.map(|end| self.show(end, unit, is_relative)).join(" to "))
    }

    pub(super) fn shown(&self, unit: Unit, is_relative: bool) -> String {
        let interval = self.show_interval(unit, is_relative).map(|interval| format!(" ({interval})"));
        self.show(self.delta, unit, is_relative) + &interval.unwrap_or_default()
    }
}
