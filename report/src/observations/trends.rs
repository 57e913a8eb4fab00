//! Rules on what changed while the load did not.

use super::capacity::fell_behind;
use super::course::{Course, best_mean, is_slower, mature_means, onset, points};
use super::{Finding, median, one};
use crate::document::{Level, Point, Report};
use crate::text::{clock, count, size, time};

/// A trend is judged on the medians of this many equal parts.
const PARTS: usize = 5;
const NOTABLE_BYTES: f64 = 2e6;

/// Where a series began and ended, if it rose in each of its parts and to the last: not in one jump, and not to a level.
fn steady_rise(values: &[f64]) -> Option<[f64; 2]> {
    let part =
        |index: usize| median(values[index * values.len() / PARTS..(index + 1) * values.len() / PARTS].iter().copied());
    let medians: Vec<_> = (0..PARTS).map(part).collect::<Option<_>>()?;
    let (rise, gains) = (medians[PARTS - 1] - medians[0], || medians.windows(2).map(|pair| pair[1] - pair[0]));
    let is_steady = gains().all(|gain| gain > 0.0 && gain < 0.6 * rise) && gains().next_back()? >= rise / 8.0;
    is_steady.then_some([medians[0], medians[PARTS - 1]])
}

pub(super) fn drift(report: &Report) -> Vec<Finding> {
    one(|| {
        let steady = Course::of(report).steady;
        let [first, last] = steady_rise(&mature_means(report, &points(report, steady.clone())))?;
        let text = format!(
            "Latency drifts upward at a steady load: the mean went from {} to {} between {} and {}.",
            time(first),
            time(last),
            clock(steady.start),
            clock(steady.end)
        );
        let advice = match fell_behind(report) {
            Some(_) => "A backlog does that; if a lower rate does too, look for state that grows with each call.",
            None => "Look for state that grows with each call, such as a table, a list or sessions.",
        };
        (last >= 1.5 * first && last - first >= 1.0).then(|| Level::Warning.finding(text).advising(advice))
    })
}

pub(super) fn jump(report: &Report) -> Vec<Finding> {
    one(|| {
        let steady = points(report, Course::of(report).steady);
        let best = best_mean(report, &steady).filter(|_| drift(report).is_empty())?;
        let at = onset(&steady, |point| is_slower(point, best, 3.0)).filter(|at| steady.len() - at >= 3)?;
        let before = median(mature_means(report, &steady[..at]))?;
        let after = match median(steady[at..].iter().filter_map(|point| point.mean_ms)) {
            Some(after) if after < 3.0 * before => return None,
            after => after.map_or_else(|| "no reply at all".into(), time),
        };
        let text = format!(
            "Latency jumped at {}, at a steady load, and stayed up: from a mean of {} to {after}.",
            clock(steady[at].t_s as f64),
            time(before)
        );
        Some(Level::Warning.finding(text).advising("Look for what filled up, expired or was deployed then."))
    })
}

pub(super) fn memory(report: &Report) -> Vec<Finding> {
    one(|| {
        let (steady, bytes) =
            (Course::of(report).steady, |point: &Point| point.target_memory_bytes.map(|bytes| bytes as f64));
        let is_steady = points(report, steady.clone()).len() >= PARTS;
        let steady = if is_steady { steady } else { 0.0..report.load_s() };
        let under_load: Vec<_> = points(report, steady).into_iter().filter(|point| bytes(point).is_some()).collect();
        let [first, last] = steady_rise(&under_load.iter().filter_map(|point| bytes(point)).collect::<Vec<_>>())?;
        let (from, to) = (under_load.first()?, under_load.last()?);
        let (start, end) = (bytes(from)?, bytes(to)?);
        let (calls, seconds) =
            (under_load[1..].iter().map(|point| point.succeeded + point.failed).sum::<u64>(), to.t_s - from.t_s);
        if last - first < NOTABLE_BYTES.max(first / 20.0) || end <= start {
            return None;
        }
        let text = format!(
            "The target's memory keeps growing: from {} to {} in {}, over {} {}s",
            size(start),
            size(end),
            clock(seconds as f64),
            count(calls),
            report.unit()
        );
        let after_load = report
            .timeline
            .iter()
            .filter(|point| report.plan.cooldown_s > 0.0 && point.t_s as f64 >= report.run.elapsed_s.floor());
        match after_load.filter_map(bytes).next_back() {
            None => Some(
                Level::Info
                    .finding(format!("{text}."))
                    .advising("Add --cooldown 30s, to see whether it gives that back."),
            ),
            Some(rested) if rested < (start + end) / 2.0 => None,
            Some(rested) if !is_steady => Some(
                Level::Info
                    .finding(format!("{text}, and it was still {} after the cooldown.", size(rested)))
                    .advising("The load rose too; repeat at a steady rate, to tell a leak from that."),
            ),
            Some(rested) => Some(
                Level::Warning
                    .finding(format!("{text}, and it was still {} after the cooldown.", size(rested)))
                    .advising(
                        "That is a leak, or a cache that is not yet full; compare heap profiles from a longer run.",
                    ),
            ),
        }
    })
}
