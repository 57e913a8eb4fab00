//! Rules on whether the target kept up, and where it stopped doing so.

use super::course::{Course, best_mean, is_slower, onset, points};
use super::{Finding, one};
use crate::document::{Level, Point, Report};
use crate::text::{clock, counted, figure, percent, time};

/// What was offered and what succeeded late in the peak, per second, if a backlog had built up by then. A shortfall alone
/// proves none: replies trail a ramp, and failures are no successes.
pub(super) fn fell_behind(report: &Report) -> Option<[f64; 2]> {
    let peak = Some(Course::of(report).peak).filter(|_| report.plan.concurrency.is_none())?;
    let mut late = points(report, (peak.end * 2.0 / 3.0).floor()..peak.end);
    let most = late.iter().map(|point| point.offered).max()?;
    late.retain(|point| point.offered * 5 >= most * 4);
    let (offered, succeeded) =
        late.iter().fold((0.0, 0.0), |(all, good), point| (all + point.offered as f64, good + point.succeeded as f64));
    let has_slowed = best_mean(report, &points(report, 0.0..peak.end))
        .is_some_and(|best| late.last().is_some_and(|last| is_slower(last, best, 2.0)));
    let seconds = (late.len() as i64 * report.seconds_per_point) as f64;
    let is_behind = offered - succeeded > (offered / 50.0).max(2.0)
        && (has_slowed || report.instances.dropped > 0 || has_slowed_throughout(report));
    is_behind.then_some([offered / seconds, succeeded / seconds])
}

/// For a run of too few seconds to show a trend in them: each part of its instances took longer than the one before.
fn has_slowed_throughout(report: &Report) -> bool {
    let windows = if report.load_s() < 4.0 { report.windows(None) } else { Vec::new() };
    let parts: Vec<_> = windows.iter().filter_map(|window| Some((window.point.mean_ms?, &window.point))).collect();
    let [(first_mean, _), .., (_, last)] = parts[..] else { return false };
    parts.len() >= 5 && parts.is_sorted_by_key(|(mean, _)| *mean) && is_slower(last, first_mean, 2.0)
}

pub(super) fn throughput(report: &Report) -> Vec<Finding> {
    one(|| {
        let all = Some(&report.instances).filter(|all| all.succeeded > 0)?;
        let achieved = figure(all.per_s);
        if let Some(users) = report.plan.concurrency {
            let text = format!("Throughput: {} got {achieved}/s.", counted(users, "user"));
            return Some(Level::Info.finding(text).advising("Users wait for replies; to overload it, use --rate."));
        }
        let offered = report.timeline.iter().map(|point| point.offered).sum::<u64>() as f64 / report.load_s();
        let overall = format!("{}/s offered, {achieved}/s achieved", figure(offered));
        let advice = match Course::of(report).peak.start > 0.0 {
            true => "Confirm the most that it sustains with a steady run.",
            false => "Ramp up to this rate with --ramp-up, to find the most that it sustains.",
        };
        Some(match fell_behind(report).map(|rates| rates.map(figure)) {
            Some([offered, succeeded]) => Level::Warning
                .finding(format!("The target fell behind: late in the peak, {succeeded}/s of {offered}/s succeeded; in all, {overall}."))
                .advising(advice),
            None if all.per_s >= 0.95 * offered => Level::Good.finding(format!("Throughput kept up: {overall}.")),
            None if (all.succeeded as f64) < 0.95 * (all.scheduled - all.interrupted) as f64 => {
                Level::Warning.finding(format!("Throughput fell short: {overall}.")).advising("Only successes count; start with the errors.")
            }
            // What a cancel has cut off says nothing of the target.
            None if all.interrupted > 0 => return None,
            None => Level::Info
                .finding(format!("Throughput: {overall}, since the last ones ended {} after the load.", time((report.run.elapsed_s - report.load_s()) * 1000.0)))
                .advising("That weighs less in a longer run."),
        })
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
        let best = best_mean(report, &rising)?;
        let at = onset(&rising, |point| is_slower(point, best, 3.0))?;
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
