//! Rules on how things changed over the run.

use std::ops::Range;

use super::latency::NOTABLE_MS;
use super::{Finding, median, one};
use crate::document::{Level, Point, Report};
use crate::text::{clock, count, counted, figure, percent, size, time};

/// A trend is judged on the medians of this many equal parts.
const PARTS: usize = 5;
const NOTABLE_BYTES: f64 = 2e6;

/// The stretches of the planned load, in seconds.
struct Course {
    /// When the load first reaches its peak, and when it leaves it again.
    peak: Range<f64>,
    /// The longest stretch of an even load.
    steady: Range<f64>,
}

impl Course {
    fn of(report: &Report) -> Self {
        let (plan, mut start) = (&report.plan, 0.0);
        let end = plan.duration_s.unwrap_or(f64::MAX).min(report.run.elapsed_s);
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
fn points(report: &Report, stretch: Range<f64>) -> Vec<&Point> {
    let is_inside = |point: &&Point| {
        point.t_s as f64 >= stretch.start && (point.t_s + report.seconds_per_point) as f64 <= stretch.end
    };
    report.timeline.iter().filter(is_inside).collect()
}

/// Early in a run only the fast instances have ended, so latency says too little until nine in ten have.
fn mature_means(report: &Report, points: &[&Point]) -> Vec<f64> {
    let mut so_far = report.timeline.iter().scan((0, 0), |(offered, ended), point| {
        (*offered, *ended) = (*offered + point.offered, *ended + point.succeeded + point.failed);
        Some((point.t_s, *ended * 10 >= *offered * 9))
    });
    let matured_at = so_far.find(|(_, is_mature)| *is_mature).map_or(i64::MAX, |(t_s, _)| t_s);
    points.iter().filter(|point| point.t_s >= matured_at).filter_map(|point| point.mean_ms).collect()
}

/// What was offered and what succeeded late in the peak, per second, if the target had fallen behind by then.
pub(super) fn fell_behind(report: &Report) -> Option<[f64; 2]> {
    let peak = Course::of(report).peak;
    let late = points(report, (peak.end * 2.0 / 3.0).floor()..peak.end);
    let [offered, succeeded] = [|point: &&Point| point.offered, |point: &&Point| point.succeeded]
        .map(|of| late.iter().map(of).sum::<u64>() as f64);
    // What is in flight differs by chance from the start of a stretch to its end.
    let chance = 3.0 * (late.iter().map(|point| point.active).max()? as f64).sqrt();
    let seconds = (late.len() as i64 * report.seconds_per_point) as f64;
    (offered - succeeded > chance.max(offered / 20.0)).then_some([offered / seconds, succeeded / seconds])
}

pub(super) fn throughput(report: &Report) -> Vec<Finding> {
    one(|| {
        let (all, achieved) = (&report.instances, figure(report.instances.per_s));
        if all.succeeded == 0 {
            return None;
        }
        if let Some(users) = report.plan.concurrency {
            let text = format!("Throughput: {} got {achieved}/s.", counted(users, "user"));
            return Some(Level::Info.finding(text).advising("Users wait for replies; to overload it, use --rate."));
        }
        let offered = all.scheduled as f64 / report.plan.duration_s?.min(report.run.elapsed_s);
        let overall = format!("{}/s offered, {achieved}/s achieved", figure(offered));
        let advice = "Ramp up to this rate with --ramp-up, to find the most that it sustains.";
        Some(match fell_behind(report).map(|rates| rates.map(figure)) {
            Some([offered, succeeded]) => Level::Warning
                .finding(format!(
                    "Throughput fell short: {overall}; at the end of the peak, {offered}/s against {succeeded}/s."
                ))
                .advising(if Course::of(report).peak.start > 0.0 {
                    "Confirm the most that it sustains with a steady run."
                } else {
                    advice
                }),
            None if all.per_s >= 0.95 * offered => Level::Good.finding(format!("Throughput kept up: {overall}.")),
            None if (all.succeeded as f64) < 0.95 * (all.scheduled - all.interrupted) as f64 => Level::Warning
                .finding(format!("Throughput fell short: {overall}."))
                .advising("Only successes count; start with the errors."),
            None => Level::Info
                .finding(format!("Throughput: {overall}, since the last ones ended well after the load."))
                .advising("Run for longer."),
        })
    })
}

/// The first place from which `is_bad` holds for nearly all the rest, and for more than one.
fn onset(points: &[&Point], is_bad: impl Fn(&Point) -> bool) -> Option<usize> {
    (1..points.len().saturating_sub(1)).find(|start| {
        let rest = &points[*start..];
        is_bad(rest[0]) && rest.iter().filter(|point| is_bad(point)).count() * 5 >= rest.len() * 4
    })
}

pub(super) fn knee(report: &Report) -> Vec<Finding> {
    let peak = Course::of(report).peak;
    let rising: Vec<_> =
        points(report, 0.0..peak.end).into_iter().filter(|point| point.succeeded + point.failed > 0).collect();
    let load = |point: &Point| match report.plan.concurrency {
        Some(_) => counted(point.active, "user"),
        None => format!("{}/s", figure(point.offered as f64 / report.seconds_per_point as f64)),
    };
    // A knee shows only when the instances of that moment end, which may be a little after the ramp.
    let where_it_is = |at: usize| {
        let (good, bad) = (rising[at - 1], rising[at]);
        let is_on_ramp = peak.start > 0.0 && (good.t_s as f64) < peak.start;
        is_on_ramp.then(|| format!("between {} and {}, at {}", load(good), load(bad), clock(bad.t_s as f64)))
    };
    let latency = || {
        let best = mature_means(report, &rising).windows(2).map(|pair| pair[0].max(pair[1])).reduce(f64::min)?;
        let at =
            onset(&rising, |point| point.mean_ms.is_none_or(|mean| mean > (3.0 * best).max(best + 2.0 * NOTABLE_MS)))?;
        // It is beyond doubt only a while after it began.
        let at = 1 + rising[..at].iter().rposition(|point| point.mean_ms.is_some_and(|mean| mean <= 1.5 * best))?;
        let worst = rising[at..]
            .iter()
            .filter_map(|point| point.mean_ms)
            .reduce(f64::max)
            .filter(|worst| *worst > 3.0 * best)?;
        Some(format!("Latency took off {}: the mean went from {} to {}.", where_it_is(at)?, time(best), time(worst)))
    };
    let errors = || {
        let counts = |points: &[&Point]| {
            points.iter().fold((0, 0), |(bad, all), point| (bad + point.failed, all + point.failed + point.succeeded))
        };
        let at = onset(&rising, |point| point.failed * 20 >= point.failed + point.succeeded)?;
        let ((before, of_before), (after, of_after)) = (counts(&rising[..at]), counts(&rising[at..]));
        // Had they failed as often before, it would have shown.
        let expected = of_before as f64 * after as f64 / of_after as f64;
        let (shares, place) = ([percent(before, of_before), percent(after, of_after)], where_it_is(at)?);
        (expected >= 5.0 * (before + 1) as f64)
            .then(|| format!("Errors took off {place}: from {} before to {} after.", shares[0], shares[1]))
    };
    let advice = "Confirm the lower figure with a steady run, and see what was full on the server then.";
    latency().into_iter().chain(errors()).map(|text| Level::Warning.finding(text).advising(advice)).collect()
}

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
        // A backlog also makes latency climb, and has its own finding.
        let steady = Some(Course::of(report).steady)
            .filter(|_| report.plan.concurrency.is_some() || fell_behind(report).is_none())?;
        let [first, last] = steady_rise(&mature_means(report, &points(report, steady.clone())))?;
        let text = format!(
            "Latency drifts upward at a steady load: the mean went from {} to {} between {} and {}.",
            time(first),
            time(last),
            clock(steady.start),
            clock(steady.end)
        );
        let advice = "Look for state that grows with each call, such as a table, a list or sessions.";
        (last >= 1.5 * first && last - first >= 1.0).then(|| Level::Warning.finding(text).advising(advice))
    })
}

pub(super) fn memory(report: &Report) -> Vec<Finding> {
    one(|| {
        let (steady, bytes) =
            (Course::of(report).steady, |point: &Point| point.target_memory_bytes.map(|bytes| bytes as f64));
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
