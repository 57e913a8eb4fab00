//! Tells when a gate would fail even if all that is still to come went perfectly.

use mcpramp_model::gate::{Gate, Metric};
use mcpramp_model::limits;
use mcpramp_model::measure::{Distribution, StepTally, Totals};
use mcpramp_model::quantity::Offset;
use mcpramp_model::tokens::TokenMethod;

use crate::Prologue;

pub struct Watchdog<'a> {
    prologue: &'a Prologue,
    /// The most instances that each workflow can come to.
    owed: Vec<u64>,
}

/// What has been measured so far of that which a gate is about.
struct Subject<'a> {
    owed: u64,
    succeeded: u64,
    unsuccessful: u64,
    dropped: u64,
    latency: Distribution,
    steps: &'a [StepTally],
}

impl<'a> Watchdog<'a> {
    pub fn new(prologue: &'a Prologue) -> Self {
        let owed = prologue.load.scheduled(prologue.seed(), &prologue.mix(), None);
        Self { prologue, owed: owed.unwrap_or_else(|| vec![limits::INSTANCES; prologue.plan.workflows.len()]) }
    }

    /// The place of the first gate that is beyond recovery, as long as there is load left to spare the target.
    pub fn hopeless_gate(&self, totals: &Totals) -> Option<usize> {
        let has_time_left = self.prologue.load.duration().is_none_or(|end| totals.booked_until < Offset::ZERO + end);
        if !has_time_left || totals.measured.instances().offered >= self.owed.iter().sum() {
            return None;
        }
        self.prologue.gates.iter().position(|gate| self.is_hopeless(gate, &self.subject(gate, totals)))
    }

    fn subject<'t>(&self, gate: &Gate, Totals { measured, .. }: &'t Totals) -> Subject<'t> {
        let plan = &self.prologue.plan;
        let mut steps = plan.steps().zip(plan.workflow_of_each_step()).zip(&measured.steps);
        match steps.find(|((step, _), _)| gate.step.as_ref() == Some(&step.name)) {
            Some(((_, workflow), step)) => {
                let (owed, dropped) = (self.owed[workflow], measured.workflows[workflow].dropped);
                let (unsuccessful, steps) = (step.errors.total() + dropped, std::slice::from_ref(step));
                Subject { owed, succeeded: step.ok, unsuccessful, dropped, latency: step.latency.clone(), steps }
            }
            None => {
                let (all, owed, steps) = (measured.instances(), self.owed.iter().sum(), &measured.steps);
                let (succeeded, unsuccessful, dropped) = (all.succeeded, all.unsuccessful(), all.dropped);
                Subject { owed, succeeded, unsuccessful, dropped, latency: all.latency, steps }
            }
        }
    }

    fn is_hopeless(&self, gate: &Gate, subject: &Subject<'_>) -> bool {
        let Subject { owed, succeeded, unsuccessful, dropped, ref latency, steps } = *subject;
        let (prologue, unanswered) = (self.prologue, (latency.count() + dropped).saturating_sub(succeeded));
        let texts = steps.iter().filter_map(|step| step.text_bytes.summary());
        // A tokenizer counts only at the end.
        let tokens = |bytes: f64| match prologue.token_method {
            TokenMethod::Estimate { bytes_per_token } => Some(bytes / bytes_per_token),
            TokenMethod::Count(_) => None,
        };
        let at_best = match gate.metric {
            Metric::Min => None,
            Metric::Mean if unanswered > 0 => return true,
            Metric::Mean => latency.summary().map(|summary| summary.sum as f64 / 1000.0 / owed as f64),
            Metric::Permille(permille) => {
                let room = owed - (u128::from(owed) * u128::from(permille)).div_ceil(1000) as u64;
                return unanswered.max(latency.count_above((gate.limit * 1000.0).ceil() as u64)) > room;
            }
            Metric::ErrorRate => (unsuccessful > 0).then(|| unsuccessful as f64 / owed as f64),
            Metric::Throughput => prologue
                .load
                .duration()
                .map(|duration| owed.saturating_sub(unsuccessful) as f64 / duration.as_secs_f64()),
            Metric::Tokens => {
                tokens(texts.map(|summary| summary.sum as f64).sum::<f64>() / owed.max(1) as f64 / steps.len() as f64)
            }
            Metric::MaxTokens => texts.map(|summary| summary.max).max().and_then(|bytes| tokens(bytes as f64)),
            Metric::ToolListTokens => prologue.discovery.as_ref().map(|found| found.tools_list.tokens as f64),
            Metric::ColdStart => prologue.discovery.as_ref().map(|found| found.cold_start_ms),
        };
        at_best.is_some_and(|value| !gate.allows(value))
    }
}

#[cfg(test)]
mod tests {
    use mcpramp_model::measure::ErrorClass;

    use super::*;
    use crate::simulation::Simulation;

    /// Of a run of 1,000 calls, the first 200 are known. So many of them were slow and large, and as many failed.
    fn is_hopeless(gate: &str, bad: u64) -> bool {
        let so_far = Simulation::new("100 2s").with_steps(&["a"]).run(|call| match call.n / bad.max(1) {
            0 if bad > 0 => (call.service_ms, call.text_bytes) = (500.0, 40_000),
            1 if bad > 0 => call.failure = Some((ErrorClass::ToolError, "no".into())),
            _ => {}
        });
        let mut whole = Simulation::new("100 10s").with_steps(&["a"]);
        whole.plan.gates = vec![gate.parse().unwrap()];
        Watchdog::new(&whole.prologue()).hopeless_gate(&so_far.totals).is_some()
    }

    #[test]
    fn a_run_goes_on_for_as_long_as_its_gate_could_still_hold() {
        for (gate, tolerated) in [
            ("p95<100ms", 50),
            ("a.p99<100ms", 10),
            ("max<100ms", 0),
            ("mean<20ms", 37),
            ("errorRate<=1%", 10),
            ("a.errorRate<1%", 9),
            ("throughput>=98", 20),
            ("maxTokens<1000", 0),
            ("tokens<200", 18),
        ] {
            assert!(!is_hopeless(gate, tolerated) && is_hopeless(gate, tolerated + 1), "{gate}");
        }
    }
}
