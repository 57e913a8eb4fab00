//! Reads a metric from a report, and holds it against a gate. A gate never passes on missing data.

use mcpramp_model::gate::{Gate, Metric, Unit};

use crate::document::{GateResult, Report, Step};
use crate::text::{count, figure, time};
use crate::{Percentile, Stats};

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Reading {
    /// In the metric's unit. `None` if there were no samples.
    pub(crate) value: Option<f64>,
    pub(crate) is_lower_bound: bool,
    /// How many it rests on, if it is of the load.
    pub(crate) samples: Option<u64>,
}

pub(crate) fn percentile_of(metric: Metric) -> Option<Percentile> {
    Percentile::ALL.into_iter().find(|percentile| metric == Metric::Permille(*percentile as u16))
}

pub(crate) fn amount(value: f64, unit: Unit) -> String {
    match unit {
        Unit::Ms => time(value),
        Unit::Share if value > 0.0 && value < 0.000_01 => "<0.001%".into(),
        Unit::Share => format!("{}%", figure(value * 100.0)),
        Unit::PerS => format!("{}/s", figure(value)),
        Unit::Tokens if value.fract() == 0.0 => count(value as u64),
        Unit::Tokens => figure(value),
    }
}

impl Report {
    /// `None` if the run has no such step, or nothing that this metric is about.
    pub(crate) fn reading(&self, step: Option<&str>, metric: Metric) -> Option<Reading> {
        let all = &self.instances;
        let (steps, latency, succeeded, others): (&[Step], &Stats, _, _) = match step {
            None => {
                let unsuccessful = all.scheduled.saturating_sub(all.interrupted).saturating_sub(all.succeeded);
                (&self.steps, &all.latency_ms, all.succeeded, unsuccessful)
            }
            Some(name) => {
                let mut placed = self.steps.iter().zip(self.plan.workflow_of_each_step());
                let (step, workflow) = placed.find(|(step, _)| step.name == name)?;
                // What was dropped or lost never reached the step either.
                let workflow = &self.workflows.get(workflow)?.instances;
                let unsent = workflow.dropped.saturating_add(workflow.lost);
                let others = step.count.saturating_sub(step.ok).saturating_add(unsent);
                (std::slice::from_ref(step), &step.latency_ms, step.ok, others)
            }
        };
        let (ended, elapsed_s) = (succeeded.saturating_add(others), self.run.elapsed_s);
        let timed = |value, is_lower_bound| Reading { value, is_lower_bound, samples: Some(latency.count) };
        let counted = |value| Reading { value, is_lower_bound: false, samples: Some(ended) };
        let exact = |value| Reading { value: Some(value), ..Reading::default() };
        let tokens = || steps.iter().filter_map(|step| Some((step.tokens.mean?, step.ok as f64)));
        Some(match metric {
            Metric::Min => timed(latency.min, succeeded == 0),
            Metric::Mean => timed(latency.mean, !latency.lower_bounds.is_empty()),
            Metric::Permille(_) => {
                let percentile = percentile_of(metric)?;
                timed(latency.at(percentile), latency.lower_bounds.contains(&percentile))
            }
            Metric::ErrorRate => counted((ended > 0).then(|| others as f64 / ended as f64)),
            Metric::Throughput => counted((elapsed_s > 0.0).then(|| succeeded as f64 / elapsed_s)),
            Metric::Tokens | Metric::MaxTokens if steps.iter().all(|step| step.ok == 0) => Reading::default(),
            Metric::Tokens => {
                let results =
                    Some(tokens().map(|(_, results)| results).sum::<f64>()).filter(|results| *results > 0.0)?;
                exact(tokens().map(|(mean, own)| mean * (own / results)).sum())
            }
            Metric::MaxTokens => exact(steps.iter().filter_map(|step| step.tokens.max).reduce(f64::max)?.ceil()),
            Metric::ToolListTokens => exact(self.discovery.as_ref()?.tools_list.tokens as f64),
            Metric::ColdStart => exact(self.discovery.as_ref()?.cold_start_ms),
        })
    }

    pub(crate) fn judge_gate(&self, gate: &Gate) -> GateResult {
        let Reading { value: actual, is_lower_bound, .. } =
            self.reading(gate.step.as_deref(), gate.metric).unwrap_or_default();
        let shown = match actual.map(|actual| amount(actual, gate.metric.unit())) {
            None => "no samples".into(),
            Some(shown) if is_lower_bound => format!("at least {shown}, among timeouts or drops"),
            Some(shown) => shown,
        };
        let ended_the_run = self.run.aborted_by_gate.as_ref() == Some(&gate.expression);
        let passed = !is_lower_bound && !ended_the_run && actual.is_some_and(|actual| gate.allows(actual));
        GateResult { expression: gate.expression.clone(), actual, shown, passed }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Instances;
    use crate::simulation::Simulation;

    fn passes(gate: &str, succeeded: u64, timed_out: u64, interrupted: u64) -> bool {
        let latency_ms = Stats::latency(&(0..succeeded + timed_out).map(|_| 1000).collect(), succeeded, 0);
        let scheduled = succeeded + timed_out + interrupted;
        let instances =
            Instances { scheduled, succeeded, failed: timed_out, interrupted, latency_ms, ..Instances::default() };
        Report { instances, ..Simulation::new("1 1s").run(|_| {}).report() }.judge_gate(&gate.parse().unwrap()).passed
    }

    #[test]
    fn no_samples_and_lower_bounds_never_pass() {
        assert!(passes("p95<1s", 96, 4, 0) && !passes("p99<1s", 96, 4, 0) && !passes("mean<1s", 96, 4, 0));
        assert!(!passes("p50<1s", 0, 0, 5) && !passes("errorRate<1%", 0, 0, 5) && !passes("toolListTokens<9", 5, 0, 0));
        assert!(passes("errorRate<=4%", 96, 4, 50) && !passes("errorRate<4%", 96, 4, 50));
    }

    #[test]
    fn tokens_are_of_one_step_or_of_all_results() {
        let run = Simulation::new("100 1s").with_steps(&["small", "large"]);
        let report = run.run(|call| call.text_bytes = [400, 1200][call.step]).report();
        let actual = |gate: &str| report.judge_gate(&gate.parse().unwrap()).actual;
        assert_eq!(["small.tokens<1", "tokens<1", "maxTokens<1"].map(actual), [100.0, 200.0, 300.0].map(Some));
    }
}
