//! Rules on the latency of the run as a whole.

use super::capacity::fell_behind;
use super::{Finding, one};
use crate::document::{Level, Report, Step};
use crate::text::{clipped, counted, time};
use crate::{Percentile, Stats};

/// Below this, p95 is the maximum.
pub(super) const LEAST_SAMPLES: u64 = 20;
/// A smaller difference is of no use to anyone, whatever its ratio.
pub(super) const NOTABLE_MS: f64 = 5.0;

fn name(step: &Step) -> String {
    format!("`{}`", clipped(&step.name, 40))
}

/// The step for which `score` is highest, of those that have enough samples.
fn worst<T>(report: &Report, score: impl Fn(&Step) -> Option<(f64, T)>) -> Option<(&Step, f64, T)> {
    let scored = report.steps.iter().filter(|step| step.latency_ms.count >= LEAST_SAMPLES);
    scored.filter_map(|step| score(step).map(|(score, more)| (step, score, more))).max_by(|a, b| a.1.total_cmp(&b.1))
}

/// By step, since a mix of fast and slow steps is uneven by design.
pub(super) fn variance(report: &Report) -> Vec<Finding> {
    one(|| {
        let (step, score, evidence) = worst(report, |step| {
            let Stats { p50, p95, p99, mean, count, .. } = Some(step).filter(|step| step.ok > 0)?.latency_ms;
            let (p50, p95, p99, mean) = (p50?.max(0.001), p95?, p99?, mean?.max(0.001));
            let evidence = format!("p95 {} against a mean of {}", time(p95), time(mean));
            // A tail of under 5% pulls the mean up, and leaves p95 alone.
            let has_long_tail =
                count >= 100 && p99 >= 10.0 * p50 && p99 - p50 >= 10.0 * NOTABLE_MS && p95 <= 3.0 * mean;
            Some(match p95 / mean {
                _ if has_long_tail => {
                    (p99 / p50 / 3.0, format!("p99 {} against a median of {}, with {evidence}", time(p99), time(p50)))
                }
                ratio if p95 - mean < NOTABLE_MS => (ratio.min(1.0), evidence),
                ratio => (ratio, evidence),
            })
        })?;
        let evidence =
            if report.steps.len() > 1 { format!("{evidence}, at worst, in {}", name(step)) } else { evidence };
        // Timeouts cut the tail off, and a growing backlog is even in its own way.
        let is_overloaded = step.latency_ms.lower_bounds.contains(&Percentile::P95) || fell_behind(report).is_some();
        Some(match score {
            ..=3.0 if is_overloaded => return None,
            ..=3.0 => Level::Good.finding(format!("Latency is even: {evidence}.")),
            _ => Level::warning_if(score > 5.0)
                .finding(format!("Latency is uneven: {evidence}."))
                .advising("See whether the slowest share a moment or an argument; --otlp traces them into the server."),
        })
    })
}

pub(super) fn dominant_step(report: &Report) -> Vec<Finding> {
    one(|| {
        let (step, share) = report.time_shares().max_by(|a, b| a.1.total_cmp(&b.1))?;
        let of_calls = step.count as f64 / report.steps.iter().map(|step| step.count).sum::<u64>() as f64;
        let text = format!(
            "{} takes {:.0}% of the time, with {:.0}% of the calls.",
            name(step),
            share * 100.0,
            of_calls * 100.0
        );
        (step.ok > 0 && share >= 0.6 && share >= 1.5 * of_calls)
            .then(|| Level::Info.finding(text).advising("Tune it first."))
    })
}

pub(super) fn queueing(report: &Report) -> Vec<Finding> {
    one(|| {
        let (step, waited, (latency, service)) = worst(report, |step| {
            let (latency, service) = (step.latency_ms.p95?, step.service_ms.p95?);
            (latency >= 2.0 * service).then_some((latency - service, (latency, service)))
        })?;
        let text = format!(
            "Calls queue before they are sent: p95 of {} is {} from when they were due, but {} from the send.",
            name(step),
            time(latency),
            time(service)
        );
        let advice = match report.plan.connections {
            Some(_) => "They wait for a connection: raise --connections, unless real clients have that few.",
            None => "They wait for a new connection or a free stream: check the server's backlog, TLS and limits.",
        };
        let is_not_lag = waited >= NOTABLE_MS.max(2.0 * report.lag_ms.p95?);
        is_not_lag.then(|| Level::Warning.finding(text).advising(advice))
    })
}

pub(super) fn samples(report: &Report) -> Vec<Finding> {
    one(|| {
        let needed = Percentile::P95.samples_needed();
        let step = report.steps.iter().filter(|step| step.ok > 0).min_by_key(|step| step.latency_ms.count)?;
        let text = format!("{} has {}; p95 needs {needed}.", name(step), counted(step.latency_ms.count, "sample"));
        (step.latency_ms.count < needed).then(|| Level::Info.finding(text).advising("Run for longer."))
    })
}
