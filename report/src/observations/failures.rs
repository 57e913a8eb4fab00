//! Rules on how much failed, and in what pattern.

use std::collections::BTreeMap;

use mcpramp_model::measure::ErrorClass;

use super::{Finding, one};
use crate::document::{ErrorGroup, Level, Point, Report};
use crate::text::{clipped, clock, count, counted, figure, percent};

/// Fewer failures than this have no pattern.
const LEAST_FAILURES: u64 = 5;
/// The part of all failures that makes "most".
const MOST: f64 = 0.8;
/// Failures are clustered if most of them lie among no more than this part of all instances.
const CLUSTER_PART: f64 = 0.3;

/// A cancel says nothing of the target.
fn judged(report: &Report) -> u64 {
    report.instances.scheduled - report.instances.interrupted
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
                "Look for what the server waits on, or raise --timeout if it is meant to be slow."
            }
            Ok(ErrorClass::Connect) => "Check whether the server restarted, or limits its connections.",
            Ok(ErrorClass::Http(401 | 403)) => "Check the credentials, and whether they expire during the run.",
            _ => "That is one cause; look for it in the server's log.",
        };
        let text = format!(
            "Failures are systematic: {} of {} are like \"{}\" ({}).",
            count(same),
            count(all),
            clipped(&group.message, 100),
            group.class
        );
        (same as f64 >= MOST * all as f64).then(|| pattern(report, text).advising(advice))
    })
}

pub(super) fn clustered(report: &Report) -> Vec<Finding> {
    one(|| {
        let sum = |points: &[Point], of: fn(&Point) -> u64| points.iter().map(of).sum::<u64>();
        let (failed, ended) = (|point: &Point| point.failed, |point: &Point| point.failed + point.succeeded);
        let points = report.timeline.as_slice();
        let all = Some(sum(points, failed)).filter(|all| *all >= 2 * LEAST_FAILURES)?;
        let stretches = (0..points.len()).filter(|start| points[*start].failed > 0).filter_map(|start| {
            let mut so_far = points[start..].iter().scan(0, |so_far, point| {
                *so_far += point.failed;
                Some(*so_far)
            });
            Some(&points[start..=start + so_far.position(|so_far| so_far as f64 >= MOST * all as f64)?])
        });
        let cluster = stretches.min_by_key(|stretch| sum(stretch, ended))?;
        let (start, end) = (cluster.first()?.t_s, cluster.last()?.t_s + report.seconds_per_point);
        let text = format!(
            "Failures are clustered in time: {} of {} came between {} and {}.",
            count(sum(cluster, failed)),
            count(all),
            clock(start as f64),
            clock(end as f64)
        );
        let advice = match points.iter().filter(|point| point.t_s >= end).all(|point| point.failed > 0) {
            true => "It did not recover; look for what had filled up or ended by then.",
            false => "Look for a restart, a pause or a limit reached at that time.",
        };
        let is_cluster =
            report.instances.succeeded > 0 && sum(cluster, ended) as f64 <= CLUSTER_PART * sum(points, ended) as f64;
        is_cluster.then(|| pattern(report, text).advising(advice))
    })
}

pub(super) fn scattered(report: &Report) -> Vec<Finding> {
    one(|| {
        let all = failure_count(report).filter(|_| systematic(report).is_empty() && clustered(report).is_empty())?;
        let largest = commonest(report).map_or(0, |(_, same)| same);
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
    let calls = report.steps.iter().map(|step| step.count).sum();
    let text = format!(
        "Rate limiting: {} ({}) got status 429, while {}/s succeeded.",
        counted(refused, "call"),
        percent(refused, calls),
        figure(report.instances.per_s)
    );
    let advice = "To measure the server and not its limiter, raise the limit for this client.";
    one(|| (refused > 0).then(|| Level::Warning.finding(text).advising(advice)))
}
