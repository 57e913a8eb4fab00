//! A target that falls behind can keep every gate for the length of a trial. Its latency gives it away.

use crate::Report;
use crate::text::time;
use crate::windows::Window;

/// In milliseconds a second, which is a target that gets 2% more than it can do.
const LEAST_SLOPE: f64 = 20.0;
const LEAST_GROWTH_MS: f64 = 5.0;

struct Level {
    at_s: f64,
    lowest_ms: f64,
    median_ms: f64,
    samples: f64,
}

impl Level {
    fn of(windows: &[&Window]) -> Option<Self> {
        let mut sorted = windows.to_vec();
        sorted.sort_by(|a, b| a.point.p50_ms.unwrap_or(0.0).total_cmp(&b.point.p50_ms.unwrap_or(0.0)));
        let middle = &sorted.get(sorted.len().checked_sub(1)? / 2)?.point;
        Some(Self {
            at_s: windows.iter().map(|window| window.start_s).sum::<f64>() / windows.len() as f64,
            lowest_ms: sorted[0].point.p50_ms?,
            median_ms: middle.p50_ms?,
            samples: windows.iter().map(|window| window.point.succeeded as f64).sum::<f64>().max(1.0),
        })
    }
}

/// Says so if the median latency rose from the middle third of the load to the last, and stayed up.
pub(super) fn growth(report: &Report) -> Option<String> {
    let windows = report.windows(None);
    let windows: Vec<_> = windows.iter().filter(|window| window.point.p50_ms.is_some()).collect();
    let mut thirds = windows.rchunks((windows.len() / 3).max(1));
    let (last, middle) = (Level::of(thirds.next()?)?, Level::of(thirds.next()?)?);
    let (latency, seconds) = (&report.instances.latency_ms, last.at_s - middle.at_s);
    // About four standard errors of the difference, if latency is exponential. One false alarm could halve the answer.
    let by_chance_ms = 2.0 * (latency.p95? - latency.p50?) * (1.0 / last.samples + 1.0 / middle.samples).sqrt();
    let least_ms = (LEAST_SLOPE * seconds).max(LEAST_GROWTH_MS).max(by_chance_ms);
    (last.median_ms - middle.median_ms > least_ms && last.lowest_ms > middle.median_ms)
        .then(|| format!("a backlog, with p50 from {} to {}", time(middle.median_ms), time(last.median_ms)))
}

#[cfg(test)]
mod tests {
    use mcpramp_model::random::Seed;

    use super::*;
    use crate::simulation::Simulation;

    /// For a target that serves 500 a second, one after another.
    fn grows(load: &str, has_records: bool) -> bool {
        let mut free_at_s = 0.0f64;
        let run = Simulation::new(load).run(|call| {
            (call.wait_ms, call.service_ms) = ((free_at_s - call.t).max(0.0) * 1000.0, 2.0);
            free_at_s = free_at_s.max(call.t) + 0.002;
        });
        let mut report = run.report();
        report.records.retain(|_| has_records);
        growth(&report).is_some()
    }

    #[test]
    fn a_few_percent_too_much_show_in_a_short_trial_and_in_a_long_one() {
        for (duration, has_records) in [("1s", true), ("2s", false), ("4s", false)] {
            assert_eq!(
                [495, 520, 1000].map(|rate| grows(&format!("{rate} {duration}"), has_records)),
                [false, true, true],
                "{duration}"
            );
        }
    }

    #[test]
    fn slow_and_scattered_calls_are_no_backlog_and_nor_is_a_pause() {
        for (seed, load) in (0..60).zip(["10 10s", "50 2s", "20 5s"].into_iter().cycle()) {
            let run =
                Simulation::new(load).run(|call| call.service_ms = -500.0 * (1.0 - Seed(seed).fraction(call.n)).ln());
            assert_eq!(growth(&run.report()), None, "{seed}");
        }
        let paused = Simulation::new("50 9s")
            .run(|call| call.wait_ms = if call.t < 7.0 { 0.0 } else { (7.9 - call.t).max(0.0) * 1000.0 });
        assert_eq!(growth(&paused.report()), None);
    }
}
