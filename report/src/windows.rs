//! A run, or one of its steps, in equal stretches: for how much it varies over time, and whether a backlog grows.

use mcpramp_model::gate::Metric;
use mcpramp_model::measure::{Distribution, Outcome, first_records};

use crate::{Point, Report, Stats};

const FROM_RECORDS: usize = 9;
const FEWEST_SAMPLES: usize = 2 * FROM_RECORDS;

pub(crate) struct Window {
    pub(crate) start_s: f64,
    length_s: f64,
    pub(crate) point: Point,
}

impl Window {
    pub(crate) fn value(&self, metric: Metric) -> Option<f64> {
        let Point { succeeded, failed, mean_ms, p50_ms, p95_ms, p99_ms, .. } = self.point;
        let (succeeded, failed) = (succeeded as f64, failed as f64);
        let value = match metric {
            Metric::Mean => mean_ms,
            Metric::Permille(500) => p50_ms,
            Metric::Permille(950) => p95_ms,
            Metric::Permille(990) => p99_ms,
            Metric::ErrorRate => Some(failed / (succeeded + failed)),
            Metric::Throughput => Some(succeeded / self.length_s),
            _ => None,
        };
        value.filter(|value| value.is_finite())
    }
}

impl Report {
    /// The timeline has neither steps nor parts of a second. The records have both, but only of the first instances.
    pub(crate) fn windows(&self, step: Option<&str>) -> Vec<Window> {
        let (step, length_s) = (step.filter(|_| self.steps.len() > 1), self.seconds_per_point as f64);
        let under_load =
            self.timeline.iter().filter(|point| point.t_s >= 0 && point.t_s as f64 + length_s <= self.load_s());
        let seconds: Vec<_> =
            under_load.map(|point| Window { start_s: point.t_s as f64, length_s, point: point.clone() }).collect();
        let has_all_records = self.records.len() as u64 >= self.instances.scheduled;
        if step.is_none() && !has_all_records && seconds.len() >= 2 { seconds } else { self.windows_of_records(step) }
    }

    fn windows_of_records(&self, step: Option<&str>) -> Vec<Window> {
        // Those after the first were kept for being slow.
        let first = self.records.iter().take(first_records(self.plan.workflows.iter().map(|each| each.steps.len())));
        let mut samples: Vec<_> = first
            .filter_map(|record| match step {
                None => Some((record.due_s, record.latency_ms.filter(|_| record.outcome == Outcome::Succeeded))),
                Some(name) => {
                    let step = record.steps.iter().find(|step| *step.name == *name)?;
                    Some((step.due_s, step.error.is_none().then_some(step.latency_ms)))
                }
            })
            .collect();
        if samples.len() < FEWEST_SAMPLES {
            return Vec::new();
        }
        samples.sort_by(|(a, _), (b, _)| a.total_cmp(b));
        let size = samples.len() / FROM_RECORDS;
        let window = |(index, own): (usize, &[(f64, Option<f64>)])| {
            let times: Distribution = own.iter().filter_map(|(_, millis)| Some(((*millis)? * 1000.0) as u64)).collect();
            let Stats { count: succeeded, mean: mean_ms, p50: p50_ms, p95: p95_ms, p99: p99_ms, .. } =
                Stats::millis(&times);
            let point = Point {
                succeeded,
                failed: size as u64 - succeeded,
                mean_ms,
                p50_ms,
                p95_ms,
                p99_ms,
                ..Point::default()
            };
            let length_s = samples.get((index + 1) * size).map_or(f64::NAN, |(next_s, _)| next_s - own[0].0);
            Window { start_s: own[0].0, length_s, point }
        };
        samples.chunks_exact(size).enumerate().map(window).collect()
    }
}
