//! Holds a run against its gates. A gate never passes on missing data.

use mcpramp_model::gate::{Gate, Metric};

use crate::document::{GateResult, Instances, Step};
use crate::text::{figure, time};
use crate::{Percentile, Stats};

pub(crate) fn judge(gate: &Gate, instances: &Instances, steps: &[(&Step, &Instances)], elapsed_s: f64) -> GateResult {
    let unsuccessful = |all: &Instances| all.scheduled - all.interrupted - all.succeeded;
    let (latency, succeeded, others) = match steps.iter().find(|(step, _)| gate.step.as_ref() == Some(&step.name)) {
        // What was dropped or lost never reached the step either.
        Some((step, workflow)) => (&step.latency_ms, step.ok, step.count - step.ok + workflow.dropped + workflow.lost),
        None => (&instances.latency_ms, instances.succeeded, unsuccessful(instances)),
    };
    let (actual, is_lower_bound) = match gate.metric {
        Metric::Min => (latency.min, succeeded == 0),
        Metric::Mean => (latency.mean, !latency.lower_bounds.is_empty()),
        Metric::Permille(permille) => at(latency, permille),
        Metric::ErrorRate => ((succeeded + others > 0).then(|| others as f64 / (succeeded + others) as f64), false),
        Metric::Throughput => ((elapsed_s > 0.0).then(|| succeeded as f64 / elapsed_s), false),
    };
    let shown = match (actual, gate.metric) {
        (None, _) => "no samples".into(),
        (Some(share), Metric::ErrorRate) => format!("{}%", figure(share * 100.0)),
        (Some(rate), Metric::Throughput) => format!("{}/s", figure(rate)),
        (Some(millis), _) if is_lower_bound => format!("at least {}, among timeouts or drops", time(millis)),
        (Some(millis), _) => time(millis),
    };
    let passed = !is_lower_bound && actual.is_some_and(|actual| gate.allows(actual));
    GateResult { expression: gate.expression.clone(), actual, shown, passed }
}

fn at(stats: &Stats, permille: u16) -> (Option<f64>, bool) {
    let percentile = Percentile::ALL.into_iter().find(|percentile| *percentile as u16 == permille);
    percentile.map_or((None, false), |percentile| (stats.at(percentile), stats.lower_bounds.contains(&percentile)))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn passes(gate: &str, succeeded: u64, timed_out: u64, interrupted: u64) -> bool {
        let latency_ms = Stats::latency(&(0..succeeded + timed_out).map(|_| 1000).collect(), succeeded, 0);
        let scheduled = succeeded + timed_out + interrupted;
        let instances =
            Instances { scheduled, succeeded, failed: timed_out, interrupted, latency_ms, ..Instances::default() };
        judge(&gate.parse().unwrap(), &instances, &[], 1.0).passed
    }

    #[test]
    fn no_samples_and_lower_bounds_never_pass() {
        assert!(passes("p95<1s", 96, 4, 0) && !passes("p99<1s", 96, 4, 0) && !passes("mean<1s", 96, 4, 0));
        assert!(!passes("p50<1s", 0, 0, 5) && !passes("errorRate<1%", 0, 0, 5));
        assert!(passes("errorRate<=4%", 96, 4, 50) && !passes("errorRate<4%", 96, 4, 50));
    }
}
