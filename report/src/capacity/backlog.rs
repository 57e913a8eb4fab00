//! A target that falls behind can keep every gate for the length of a trial. Its latency gives it away.

use crate::Report;
use crate::text::time;
use crate::windows::Window;

/// In milliseconds a second, which is a target that gets 2% more than it can do.
const LEAST_SLOPE: f64 = 20.0;
const LEAST_GROWTH_MS: f64 = 5.0;

/// One false alarm could halve the answer.
const STANDARD_ERRORS: f64 = 4.0;

/// Of the windows' mean latencies. A call's median would jump between the quick and the slow calls of a mix.
struct Level {
    at_s: f64,
    lowest_ms: f64,
    typical_ms: f64,
    samples: f64,
}

impl Level {
    fn of(windows: &[&Window]) -> Option<Self> {
        let mut means: Vec<_> = windows.iter().filter_map(|window| window.point.mean_ms).collect();
        means.sort_by(f64::total_cmp);
        Some(Self {
            at_s: windows.iter().map(|window| window.start_s).sum::<f64>() / windows.len() as f64,
            lowest_ms: *means.first()?,
            typical_ms: means[(means.len() - 1) / 2],
            samples: windows.iter().map(|window| window.point.succeeded as f64).sum::<f64>().max(1.0),
        })
    }
}

/// Says so if latency rose from the middle third of the load to the last, and stayed up.
pub(super) fn growth(report: &Report) -> Option<String> {
    let windows = report.windows(None);
    let windows: Vec<_> = windows.iter().filter(|window| window.point.mean_ms.is_some()).collect();
    let mut thirds = windows.rchunks((windows.len() / 3).max(1));
    let (last, middle) = (Level::of(thirds.next()?)?, Level::of(thirds.next()?)?);
    let standard_error_ms = report.instances.latency_ms.stddev? * (1.0 / last.samples + 1.0 / middle.samples).sqrt();
    let least_ms =
        (LEAST_SLOPE * (last.at_s - middle.at_s)).max(LEAST_GROWTH_MS).max(STANDARD_ERRORS * standard_error_ms);
    (last.typical_ms - middle.typical_ms > least_ms && last.lowest_ms > middle.typical_ms)
        .then(|| format!("a backlog, from {} to {}", time(middle.typical_ms), time(last.typical_ms)))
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
            let mix = Simulation::new(load)
                .run(|call| call.service_ms = if Seed(seed).fraction(call.n) < 0.45 { 1.0 } else { 200.0 });
            assert_eq!([growth(&run.report()), growth(&mix.report())], [None, None], "{seed}");
        }
        let paused = Simulation::new("50 9s")
            .run(|call| call.wait_ms = if call.t < 7.0 { 0.0 } else { (7.9 - call.t).max(0.0) * 1000.0 });
        assert_eq!(growth(&paused.report()), None);
    }
}
