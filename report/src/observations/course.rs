//! The stretches of a run that rules look at.

use std::ops::Range;

use super::latency::NOTABLE_MS;
use crate::document::{Point, Report};

/// The stretches of the planned load, in seconds.
pub(super) struct Course {
    /// When the load first reaches its peak, and when it leaves it again.
    pub(super) peak: Range<f64>,
    /// The longest stretch of an even load.
    pub(super) steady: Range<f64>,
}

impl Course {
    pub(super) fn of(report: &Report) -> Self {
        let (plan, mut start) = (&report.plan, 0.0);
        let end = report.load_s();
        if plan.stages.is_empty() {
            let [up, down] = plan.user_ramps_s.unwrap_or_default();
            let steady = up..plan.duration_s.map_or(end, |duration| end.min(duration - down));
            return Self { peak: steady.clone(), steady };
        }
        let mut stretches: Vec<(Range<f64>, [f64; 2])> = Vec::new();
        for stage in &plan.stages {
            let (time, rates) = (start..start + stage.duration_s, [stage.from_per_s, stage.to_per_s]);
            start = time.end;
            match stretches.last_mut() {
                Some((last, before)) if *before == rates && rates[0] == rates[1] => last.end = time.end,
                _ => stretches.push((time, rates)),
            }
        }
        let highest = stretches.iter().flat_map(|(_, rates)| *rates).fold(0.0, f64::max);
        let first_peak = stretches.iter().find(|(_, rates)| rates.contains(&highest));
        let reached = first_peak.map_or(0.0, |(time, [from, _])| if *from == highest { time.start } else { time.end });
        let held = stretches.iter().find(|(time, rates)| time.start == reached && *rates == [highest; 2]);
        let even = stretches.iter().filter(|(_, [from, to])| from == to && *to > 0.0);
        let steady = even
            .map(|(time, _)| time.start..time.end.min(end))
            .max_by(|a, b| (a.end - a.start).total_cmp(&(b.end - b.start)));
        Self { peak: reached..held.map_or(reached, |(time, _)| time.end).min(end), steady: steady.unwrap_or_default() }
    }
}

/// The points that lie wholly in a stretch.
pub(super) fn points(report: &Report, stretch: Range<f64>) -> Vec<&Point> {
    let is_inside = |point: &&Point| {
        point.t_s as f64 >= stretch.start && (point.t_s + report.seconds_per_point) as f64 <= stretch.end
    };
    report.timeline.iter().filter(is_inside).collect()
}

/// Early in a run only the fast instances have ended. So latency says too little until nine in ten have, or until it is
/// plain that all take about as long.
pub(super) fn mature_means(report: &Report, points: &[&Point]) -> Vec<f64> {
    let mut so_far = report.timeline.iter().scan((0, 0), |(offered, ended), point| {
        (*offered, *ended) = (*offered + point.offered, *ended + point.succeeded + point.failed);
        let is_narrow = point.succeeded >= 5 && point.p99_ms <= point.p50_ms.map(|p50| 1.5 * p50);
        Some((point.t_s, is_narrow || *ended * 10 >= *offered * 9))
    });
    let matured_at = so_far.find(|(_, is_mature)| *is_mature).map_or(i64::MAX, |(t_s, _)| t_s);
    points.iter().filter(|point| point.t_s >= matured_at).filter_map(|point| point.mean_ms).collect()
}

/// The lowest mean that held for two points running.
pub(super) fn best_mean(report: &Report, points: &[&Point]) -> Option<f64> {
    mature_means(report, points).windows(2).map(|pair| pair[0].max(pair[1])).reduce(f64::min)
}

/// A point in which no reply came counts as slow.
pub(super) fn is_slower(point: &Point, best: f64, factor: f64) -> bool {
    point.mean_ms.map_or(point.failed == 0, |mean| mean > (factor * best).max(best + 2.0 * NOTABLE_MS))
}

/// The first place from which `is_bad` holds for nearly all the rest, and for more than one.
pub(super) fn onset(points: &[&Point], is_bad: impl Fn(&Point) -> bool) -> Option<usize> {
    (1..points.len().saturating_sub(1)).find(|start| {
        let rest = &points[*start..];
        is_bad(rest[0]) && rest.iter().filter(|point| is_bad(point)).count() * 5 >= rest.len() * 4
    })
}
