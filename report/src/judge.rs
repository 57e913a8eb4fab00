//! Whose numbers these are, the target's or the generator's; and whether the target held.

use std::time::Duration;

use mcpramp_model::load::Load;
use mcpramp_model::measure::{AgentTotals, Distribution, Ending, ErrorClass, Merge, Totals, micros};
use mcpramp_model::plan::Plan;
use mcpramp_model::walk::Transcript;

use crate::document::{Instances, Level, Observation};
use crate::text::{count, counted, percent, time, unit};

const TOLERATED_LAG: Duration = Duration::from_millis(20);
/// So many arrivals may go wrong on the generator's side, however short the run.
const TOLERATED_ARRIVALS: u64 = 10;
const INTERVALS_TO_JUDGE_SATURATION: u64 = 3;

#[derive(Debug, Default)]
pub(crate) struct Judgement {
    pub(crate) validity_problems: Vec<String>,
    pub(crate) failures: Vec<String>,
    pub(crate) observations: Vec<Observation>,
}

pub(crate) fn judge(plan: &Plan, totals: &Totals, instances: &Instances) -> Judgement {
    let (mut judgement, is_closed) = (Judgement::default(), matches!(plan.load, Load::Closed(_)));
    let is_over_one_percent = |part: u64| u128::from(part) * 100 > instances.scheduled.into();
    let of_all = |part| {
        format!(
            "{} of {} ({})",
            count(part),
            counted(instances.scheduled, unit(plan.steps().count(), plan.workflows.len())),
            percent(part, instances.scheduled)
        )
    };

    let is_aborted = matches!(totals.ending, Ending::Aborted(_));
    let shortfalls = shortfalls(totals, instances);
    let affected = shortfalls.iter().map(|(part, _)| part).sum();
    let is_too_much = affected > TOLERATED_ARRIVALS && is_over_one_percent(affected);
    if is_aborted {
        judgement.validity_problems.push("The run was aborted, because no agent was left.".into());
    }
    if instances.lost > 0 && totals.agents.iter().all(|agent| agent.loss.is_none()) {
        judgement
            .validity_problems
            .push("Every agent finished, yet calls are missing. This is a bug in mcpramp; please report it.".into());
    }
    for agent in &totals.agents {
        if let Some(reason) = &agent.loss {
            let text =
                format!("Agent {} was lost: {reason}. Check its log and the network, and run again.", agent.name);
            judgement
                .blame_generator(is_aborted || is_closed || is_over_one_percent(instances.lost) && is_too_much, text);
        }
        if is_closed && is_saturated(agent) {
            let text =
                format!("Agent {} had a worker over 90% busy, so it set the pace. Add threads or agents.", agent.name);
            judgement.blame_generator(true, text);
        }
    }
    for (part, what_happened) in shortfalls.into_iter().filter(|(part, _)| *part > 0) {
        judgement.blame_generator(is_too_much, format!("{} {what_happened}", of_all(part)));
    }

    let crowded_out = totals.measured.instances().crowded_out;
    if crowded_out > 0 {
        let text = format!(
            "{} were never sent, because the target kept the cap on calls in flight or on connections full. \
             Lower the rate, or raise --max-in-flight or --connections.",
            of_all(crowded_out)
        );
        if is_over_one_percent(crowded_out) {
            judgement.failures.push(text);
        } else {
            judgement.warn("cap", text);
        }
    }
    if instances.succeeded == 0 && (instances.scheduled > instances.interrupted || totals.ending == Ending::Completed) {
        judgement.failures.push("Nothing succeeded.".into());
    }
    plan.warnings.iter().for_each(|warning| judgement.warn("preflight", warning.clone()));
    if let lines @ 1.. = totals.transport.skipped_lines {
        judgement.warn(
            "stdout",
            format!(
                "The server wrote {} to stdout that were not JSON-RPC. Send its logs to stderr.",
                counted(lines, "line")
            ),
        );
    }
    if let strays @ 1.. = totals.transport.stray_responses {
        judgement.warn(
            "protocol",
            format!(
                "{} had an id that no request had. The calls that they were meant for may count as timeouts.",
                counted(strays, "response")
            ),
        );
    }
    if let failures @ 1.. = totals.transport.token_failures {
        judgement.warn(
            "auth",
            format!(
                "The issuer refused or missed {} of a token, which may be the cause of any 401.",
                counted(failures, "renewal")
            ),
        );
    }
    judgement
}

impl Judgement {
    /// Returns whether anything is: an `always` step that did not succeed or may not have, or the teardown.
    pub(crate) fn note_what_is_undone(
        &mut self,
        plan: &Plan,
        totals: &Totals,
        teardown: &Result<Transcript, String>,
    ) -> bool {
        let tallies = [&totals.warmup, &totals.measured].into_iter().flat_map(|tally| plan.steps().zip(&tally.steps));
        let undone: u64 =
            tallies.filter(|(step, _)| step.always).map(|(_, tally)| tally.skipped + tally.errors.total()).sum();
        let is_unknown = plan.steps().any(|step| step.always) && totals.agents.iter().any(|agent| agent.loss.is_some());
        if undone > 0 {
            self.warn(
                "cleanup",
                format!(
                    "{} failed or could not run, so the target may still hold what they were to remove.",
                    counted(undone, "`always` step")
                ),
            );
        }
        let unfinished = match teardown {
            Ok(walked) => walked.failure().map(|(step, failure)| format!("its step {step} failed: {failure}")),
            Err(reason) => Some(reason.clone()),
        };
        unfinished.iter().for_each(|reason| self.warn("cleanup", format!("The teardown was not completed: {reason}.")));
        undone > 0 || is_unknown || unfinished.is_some()
    }

    fn blame_generator(&mut self, invalidates: bool, text: String) {
        if invalidates { self.validity_problems.push(text) } else { self.warn("generator", text) }
    }

    fn warn(&mut self, rule: &str, text: String) {
        self.observations.push(Observation { level: Level::Warning, rule: rule.into(), text });
    }
}

fn is_saturated(agent: &AgentTotals) -> bool {
    agent.intervals >= INTERVALS_TO_JUDGE_SATURATION && 2 * agent.saturated_intervals > agent.intervals
}

/// The ways in which the generator let arrivals down, and how many in each.
fn shortfalls(totals: &Totals, instances: &Instances) -> [(u64, String); 3] {
    let (measured, mut service) = (&totals.measured, Distribution::default());
    measured.steps.iter().for_each(|step| service.merge(&step.service));
    let tolerated_lag = micros(TOLERATED_LAG).max(service.permille(500).unwrap_or(0) / 10);
    let too_late = instances.dropped.saturating_sub(measured.instances().crowded_out);
    let starved = measured.steps.iter().map(|step| step.errors.of(ErrorClass::Generator)).sum();
    let lagged = format!(
        "started late, by over {} or past their timeout, because the generator fell behind. \
         Give it idle cores, add agents, or lower the rate.",
        time(tolerated_lag as f64 / 1000.0)
    );
    [
        (instances.lost, "were never reported by their agent.".into()),
        (
            starved,
            "failed because the generator ran out of descriptors, ports or memory. Raise its limits, or add agents."
                .into(),
        ),
        (measured.lag.count_above(tolerated_lag).max(too_late), lagged),
    ]
}

#[cfg(test)]
mod tests {
    use mcpramp_model::load::LoadOptions;
    use mcpramp_model::measure::Tally;
    use mcpramp_model::quantity::Offset;

    use super::*;

    /// How many validity problems, failures and warnings a run of 2,000 good calls has after `change`.
    fn judged(concurrency: Option<u64>, change: impl FnOnce(&mut Totals, &mut Instances)) -> [usize; 3] {
        let plan = Plan::sample(&LoadOptions { concurrency, ..Default::default() }).unwrap();
        let mut totals =
            Totals { measured: Tally::new(&plan), agents: vec![AgentTotals::default()], ..Default::default() };
        let mut instances = Instances { scheduled: 2000, succeeded: 2000, ..Default::default() };
        change(&mut totals, &mut instances);
        let Judgement { validity_problems, failures, observations } = judge(&plan, &totals, &instances);
        [validity_problems.len(), failures.len(), observations.len()]
    }

    fn lagging(calls: usize, scheduled: u64, service_us: u64) -> [usize; 3] {
        judged(None, |totals, instances| {
            totals.measured.lag = std::iter::repeat_n(50_000, calls).collect();
            totals.measured.steps[0].service.record(service_us);
            instances.scheduled = scheduled;
        })
    }

    #[test]
    fn lag_invalidates_only_past_every_threshold() {
        assert_eq!(lagging(21, 2000, 1000), [1, 0, 0]);
        assert_eq!(lagging(20, 2000, 1000), [0, 0, 1], "1% is tolerated");
        assert_eq!(lagging(10, 100, 1000), [0, 0, 1], "so are ten");
        assert_eq!(lagging(500, 2000, 600_000), [0, 0, 0], "and lag that is small beside the service time");
    }

    #[test]
    fn a_shortage_of_descriptors_is_the_generators_and_a_full_cap_the_targets() {
        assert_eq!(judged(None, |totals, _| totals.measured.steps[0].errors.add(ErrorClass::Generator, 21)), [1, 0, 0]);
        for (dropped, judgement) in [(21, [0, 1, 0]), (20, [0, 0, 1])] {
            let crowd = |totals: &mut Totals, instances: &mut Instances| {
                (totals.measured.workflows[0].crowded_out, instances.dropped) = (dropped, dropped);
            };
            assert_eq!(judged(None, crowd), judgement);
        }
    }

    #[test]
    fn the_closed_model_cannot_do_without_an_agent_or_its_spare_time() {
        let lose = |totals: &mut Totals, _: &mut Instances| totals.agents[0].loss = Some("it hung up".into());
        assert_eq!((judged(Some(4), lose), judged(None, lose)), ([1, 0, 0], [0, 0, 1]));
        for (saturated, intervals, problems) in [(2, 3, 1), (2, 2, 0), (2, 4, 0)] {
            let busy = |totals: &mut Totals, _: &mut Instances| {
                (totals.agents[0].saturated_intervals, totals.agents[0].intervals) = (saturated, intervals);
            };
            assert_eq!((judged(Some(4), busy)[0], judged(None, busy)[0]), (problems, 0));
        }
    }

    #[test]
    fn an_aborted_run_is_invalid_and_one_without_a_success_has_failed() {
        assert_eq!(judged(None, |totals, _| totals.ending = Ending::Aborted(Offset::ZERO)), [1, 0, 0]);
        assert_eq!(judged(None, |_, instances| instances.succeeded = 0), [0, 1, 0]);
    }
}
