//! Rules on how much failed, and in what pattern.

use std::collections::BTreeMap;

use mcpramp_model::measure::ErrorClass;

use super::course::points;
use super::{Finding, median, one};
use crate::document::{ErrorGroup, Level, Point, Report};
use crate::text::{clipped, clock, count, counted, figure, percent, some_of};

/// Fewer failures than this have no pattern.
const LEAST_FAILURES: u64 = 5;
/// The part of all failures that makes "most".
const MOST: f64 = 0.8;
/// Failures that come in more bursts than this are scattered.
const MOST_CLUSTERS: usize = 3;

/// Neither a cancel nor a lost agent says anything of the target.
fn judged(report: &Report) -> u64 {
    report.instances.scheduled - report.instances.interrupted - report.instances.lost
}

fn grade(report: &Report) -> Level {
    match (u128::from(report.instances.succeeded) * 100, u128::from(judged(report))) {
        (good, all) if good >= all * 99 => Level::Excellent,
        (good, all) if good > all * 95 => Level::Good,
        _ => Level::Warning,
    }
}

fn pattern(report: &Report, text: String) -> Finding {
    Level::warning_if(grade(report) == Level::Warning).finding(text)
}

pub(super) fn reliability(report: &Report) -> Vec<Finding> {
    let (succeeded, all) = (report.instances.succeeded, judged(report));
    let finding = grade(report).finding(format!(
        "Reliability: {} of {} succeeded.",
        percent(succeeded, all),
        counted(all, report.unit())
    ));
    match finding.level {
        _ if all == 0 => Vec::new(),
        Level::Excellent => vec![finding],
        _ if report.errors.is_empty() => vec![finding],
        _ if succeeded == 0 => vec![finding.advising("See one in full with `mcpramp try`, before any more load.")],
        _ => vec![finding.advising("See whether a lighter load fails too.")],
    }
}

fn failure_count(report: &Report) -> Option<u64> {
    Some(report.errors.iter().map(|group| group.count).sum()).filter(|failures| *failures >= LEAST_FAILURES)
}

/// The commonest message, in whichever steps, and how often it came.
fn commonest(report: &Report) -> Option<(&ErrorGroup, u64)> {
    let mut counts = BTreeMap::new();
    for group in report.errors.iter().filter(|group| group.class != ErrorClass::Other.to_string()) {
        counts.entry((&group.class, &group.message)).or_insert((group, 0)).1 += group.count;
    }
    counts.into_values().max_by_key(|(_, count)| *count)
}

pub(super) fn systematic(report: &Report) -> Vec<Finding> {
    one(|| {
        let (all, (group, same)) = (failure_count(report)?, commonest(report)?);
        let advice = match group.class.parse() {
            Ok(ErrorClass::Timeout) => {
                "See what the server waits on. If it is meant to be slow, raise --timeout or the step's own."
            }
            // It has a rule of its own.
            Ok(ErrorClass::RateLimited) => return None,
            Ok(ErrorClass::Connect) => "Check whether the server restarted, or limits its connections.",
            Ok(ErrorClass::Http(401 | 403)) => "Check the credentials, and whether they expire during the run.",
            _ => "That is one cause; look for it in the server's log.",
        };
        let text = format!(
            "Failures are systematic: {} of {} are like \"{}\" ({}).",
            count(same),
            count(all),
            clipped(&group.message, 100),
            if report.steps.len() > 1 {
                format!("{} in `{}`", group.class, clipped(&group.step, 40))
            } else {
                group.class.clone()
            }
        );
        (same as f64 >= MOST * all as f64).then(|| pattern(report, text).advising(advice))
    })
}

pub(super) fn broken_step(report: &Report) -> Vec<Finding> {
    let explained = commonest(report).filter(|_| !systematic(report).is_empty()).map(|(group, _)| &group.step);
    let broken = report
        .steps
        .iter()
        .filter(|step| step.ok == 0 && step.count >= LEAST_FAILURES && Some(&step.name) != explained);
    let broken: Vec<_> =
        broken.map(|step| format!("`{}` in {}", clipped(&step.name, 40), counted(step.count, "call"))).collect();
    one(|| {
        let is_alone = !broken.is_empty() && report.steps.iter().any(|step| step.ok > 0);
        let text = is_alone.then(|| format!("A step never succeeded: {}.", some_of(broken.into_iter(), 3)))?;
        Some(Level::Warning.finding(text).advising("See it in full with `mcpramp try`."))
    })
}

pub(super) fn clustered(report: &Report) -> Vec<Finding> {
    one(|| {
        let share = |point: &Point| point.failed as f64 / (point.failed + point.succeeded) as f64;
        let points: Vec<_> = report.timeline.iter().filter(|point| point.failed + point.succeeded > 0).collect();
        let all =
            Some(points.iter().map(|point| point.failed).sum::<u64>()).filter(|all| *all >= 2 * LEAST_FAILURES)?;
        // The share of failures that the typical failure had around it.
        let typical = points.iter().map(|point| share(point) * point.failed as f64).sum::<f64>() / all as f64;
        let is_bad = |point: &&Point| share(point) >= typical / 4.0;
        let clusters: Vec<_> =
            points.chunk_by(|a, b| is_bad(a) == is_bad(b)).filter(|stretch| is_bad(&stretch[0])).collect();
        let inside: u64 = clusters.iter().copied().flatten().map(|point| point.failed).sum();
        let expected_outside = typical
            * points.iter().filter(|point| !is_bad(point)).map(|point| point.failed + point.succeeded).sum::<u64>()
                as f64;
        if clusters.len() > MOST_CLUSTERS || expected_outside < 10.0 * (all - inside + 1) as f64 {
            return None;
        }
        let span = |cluster: &&[&Point]| {
            let [start, end] = [cluster[0].t_s, cluster[cluster.len() - 1].t_s + report.seconds_per_point]
                .map(|t_s| clock(t_s as f64));
            format!("between {start} and {end}")
        };
        let spans: Vec<_> = clusters.iter().map(span).collect();
        let text = format!(
            "Failures are clustered in time: {} of {} came {}.",
            count(inside),
            count(all),
            spans.join(", and ")
        );
        Some(pattern(report, text).advising(match points.last().is_some_and(is_bad) {
            true => "It did not recover; look for what had filled up or ended by then.",
            false => "Look for a restart, a pause or a limit reached at that time.",
        }))
    })
}

pub(super) fn scattered(report: &Report) -> Vec<Finding> {
    one(|| {
        let all =
            failure_count(report).filter(|_| [broken_step, clustered].iter().all(|rule| rule(report).is_empty()))?;
        let largest =
            Some(commonest(report).map_or(0, |(_, same)| same)).filter(|same| (*same as f64) < MOST * all as f64)?;
        let text = format!(
            "Failures are scattered over the run and over {}; the commonest is {} of {}.",
            counted(report.errors.len() as u64, "message"),
            percent(largest, all),
            count(all)
        );
        Some(
            pattern(report, text)
                .advising("Look for what they share, such as a database or a pool; --records has each one."),
        )
    })
}

pub(super) fn rate_limiting(report: &Report) -> Vec<Finding> {
    let class = ErrorClass::RateLimited.to_string();
    let refused: u64 = report.steps.iter().filter_map(|step| step.errors.get(&class)).sum();
    let under_load = points(report, 0.0..report.load_s()).into_iter();
    let while_failing = under_load
        .filter(|point| point.failed > 0)
        .map(|point| point.succeeded as f64 / report.seconds_per_point as f64);
    let calls = report.steps.iter().map(|step| step.count).sum();
    let text = format!(
        "Rate limiting: {} ({}) got status 429, while {}/s succeeded.",
        counted(refused, "call"),
        percent(refused, calls),
        figure(median(while_failing).unwrap_or(report.instances.per_s))
    );
    let advice = "To measure the server and not its limiter, raise the limit for this client.";
    one(|| (refused > 0).then(|| Level::Warning.finding(text).advising(advice)))
}
