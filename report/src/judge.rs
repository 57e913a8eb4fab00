//! Whose numbers these are, the target's or the generator's; and whether the target held.

use crate::document::{Agent, AgentStatus, Report, Run, Shortfalls, Status};
use crate::text::time;

/// So many arrivals may go wrong on the generator's side, however short the run.
const TOLERATED_ARRIVALS: u64 = 10;

/// What a run comes to. Each wins over those before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    Passed,
    Failed,
    Invalid,
    Cancelled,
}

/// Something that went wrong. One that is not decisive is only a warning.
pub(crate) struct Flaw {
    pub(crate) is_decisive: bool,
    pub(crate) text: String,
    pub(crate) remedy: &'static str,
}

fn what_is_missing(agent: &Agent) -> String {
    let [from, to] = [agent.reported_until_s, agent.handed_over_at_s]
        .map(|offset| offset.map(|seconds| time(seconds.max(0.0) * 1000.0)));
    let from = from.filter(|_| agent.reported_until_s > Some(0.0)).unwrap_or_else(|| "the start".into());
    match to {
        Some(_) if agent.handed_over_at_s <= Some(0.0) => "The others took over during the warm-up.".into(),
        Some(to) => format!("Its share is missing from {from} to {to}, when the others took over."),
        None => format!("Its share is missing from {from} on; it may have sent load until its lease ended."),
    }
}

impl Report {
    pub fn outcome(&self) -> Outcome {
        match self {
            Self { run: Run { status: Status::Cancelled, .. }, .. } => Outcome::Cancelled,
            Self { valid: false, .. } => Outcome::Invalid,
            Self { failures, gates, .. } if !failures.is_empty() || gates.iter().any(|gate| !gate.passed) => {
                Outcome::Failed
            }
            _ => Outcome::Passed,
        }
    }

    pub(crate) fn judge(&mut self) {
        let decisive = |flaw: Flaw| flaw.is_decisive.then(|| format!("{} {}", flaw.text, flaw.remedy));
        let aborted = self.run.abort_reason.as_ref().map(|reason| format!("The run was aborted, because {reason}."));
        let (as_failure, as_problem) =
            if self.run.aborted_by_gate.is_some() { (aborted, None) } else { (None, aborted) };
        self.validity_problems =
            as_problem.into_iter().chain(self.generator_flaws().into_iter().filter_map(decisive)).collect();
        self.valid = self.validity_problems.is_empty();
        self.failures = as_failure.into_iter().chain(self.full_cap().and_then(decisive)).collect();
        let had_its_chance =
            self.instances.scheduled > self.instances.interrupted || self.run.status == Status::Completed;
        if self.instances.succeeded == 0 && had_its_chance && self.run.status != Status::Aborted {
            self.failures.push("Nothing succeeded.".into());
        }
    }

    fn is_over_one_percent(&self, part: u64) -> bool {
        u128::from(part) * 100 > self.instances.scheduled.into()
    }

    pub(crate) fn generator_flaws(&self) -> Vec<Flaw> {
        let (Shortfalls { late, late_after_ms, starved, .. }, lost) = (self.shortfalls.clone(), self.instances.lost);
        let was_stopped = self.run.status == Status::Cancelled || self.run.aborted_by_gate.is_some();
        let cut_off = if was_stopped { 0 } else { self.instances.interrupted };
        let (is_closed, affected) = (self.plan.concurrency.is_some(), late + starved + lost + cut_off);
        let is_too_much = affected > TOLERATED_ARRIVALS && self.is_over_one_percent(affected);
        let mut flaws = Vec::new();
        let mut add = |is_decisive, text, remedy| flaws.push(Flaw { is_decisive, text, remedy });
        if lost > 0 && self.agents.iter().all(|agent| agent.status == AgentStatus::Finished) {
            add(
                true,
                "Every agent finished, yet calls are missing.".into(),
                "This is a bug in mcpramp; please report it.",
            );
        }
        for agent in &self.agents {
            if let Some(reason) = &agent.loss {
                add(
                    self.run.status == Status::Aborted && !was_stopped
                        || is_closed
                        || is_too_much && self.is_over_one_percent(lost + cut_off),
                    format!("Agent {} was lost: {reason}. {}", agent.name, what_is_missing(agent)),
                    "Check its log and the network, and run again.",
                );
            }
            if is_closed && agent.saturated {
                let text = format!("Agent {} had a worker over 90% busy, so it set the pace.", agent.name);
                add(true, text, "Add threads or agents.");
            }
        }
        let lagged = format!(
            "started late, by over {} or past their timeout, because the generator fell behind",
            time(late_after_ms)
        );
        for (part, what_happened, remedy) in [
            (lost, "were never reported by their agent", "The target may have seen some of them."),
            (cut_off, "were cut off in flight when their agent stopped", "They are missing from the latency."),
            (
                starved,
                "failed because the generator ran out of descriptors, ports or memory",
                "Raise its limits, or add agents.",
            ),
            (late, &lagged, "Give it idle cores, add agents, or lower the rate."),
        ] {
            if part > 0 {
                add(is_too_much, format!("{} {what_happened}.", self.of_all(part)), remedy);
            }
        }
        flaws
    }

    pub(crate) fn full_cap(&self) -> Option<Flaw> {
        let dropped = self.shortfalls.crowded_out;
        (dropped > 0).then(|| Flaw {
            is_decisive: self.is_over_one_percent(dropped),
            text: format!(
                "{} were never sent, because the target kept the cap on calls in flight or on connections full.",
                self.of_all(dropped)
            ),
            remedy: "Lower the rate, or raise --max-in-flight or --connections.",
        })
    }
}

#[cfg(test)]
mod tests {
    use mcpramp_model::measure::{Abort, Ending, ErrorClass, Totals};
    use mcpramp_model::quantity::Offset;

    use crate::simulation::Simulation;

    /// How many validity problems, failures and warnings of theirs a run of good calls has after `change`.
    fn judged(load: &str, change: impl FnOnce(&mut Totals)) -> [usize; 3] {
        let mut run = Simulation::new(load).run(|_| {});
        change(&mut run.totals);
        let report = run.report();
        let lesser = report.generator_flaws().into_iter().chain(report.full_cap()).filter(|flaw| !flaw.is_decisive);
        [report.validity_problems.len(), report.failures.len(), lesser.count()]
    }

    fn lagging(calls: usize, load: &str, service_us: u64) -> [usize; 3] {
        judged(load, |totals| {
            totals.measured.lag = std::iter::repeat_n(50_000, calls).collect();
            totals.measured.steps[0].service = [service_us].into_iter().collect();
        })
    }

    #[test]
    fn lag_invalidates_only_past_every_threshold() {
        assert_eq!(lagging(21, "200 10s", 1000), [1, 0, 0]);
        assert_eq!(lagging(20, "200 10s", 1000), [0, 0, 1], "1% is tolerated");
        assert_eq!(lagging(10, "10 10s", 1000), [0, 0, 1], "so are ten");
        assert_eq!(lagging(500, "200 10s", 600_000), [0, 0, 0], "and lag that is small beside the service time");
    }

    #[test]
    fn a_shortage_of_descriptors_is_the_generators_and_a_full_cap_the_targets() {
        assert_eq!(
            judged("200 10s", |totals| totals.measured.steps[0].errors.add(ErrorClass::Generator, 21)),
            [1, 0, 0]
        );
        for (dropped, judgement) in [(21, [0, 1, 0]), (20, [0, 0, 1])] {
            let crowd = |totals: &mut Totals| {
                let all = &mut totals.measured.workflows[0];
                (all.crowded_out, all.dropped, all.succeeded) = (dropped, dropped, all.succeeded - dropped);
            };
            assert_eq!(judged("200 10s", crowd), judgement);
        }
    }

    #[test]
    fn the_closed_model_cannot_do_without_an_agent_or_its_spare_time() {
        let lose = |totals: &mut Totals| totals.agents[0].loss = Some("it hung up".into());
        assert_eq!((judged("4users 10s", lose), judged("200 10s", lose)), ([1, 0, 0], [0, 0, 1]));
        for (saturated, intervals, problems) in [(2, 3, 1), (2, 2, 0), (2, 4, 0)] {
            let busy = |totals: &mut Totals| {
                (totals.agents[0].saturated_intervals, totals.agents[0].intervals) = (saturated, intervals);
            };
            assert_eq!((judged("4users 10s", busy)[0], judged("200 10s", busy)[0]), (problems, 0));
        }
    }

    #[test]
    fn calls_that_an_agents_shutdown_cut_off_make_a_run_invalid_and_a_late_cancel_hides_no_loss() {
        let mut run = Simulation::new("200 10s").run(|_| {});
        run.totals.agents[0].loss = Some("it was told to shut down".into());
        (run.totals.measured.workflows[0].succeeded, run.totals.measured.workflows[0].interrupted) = (1900, 100);
        assert!(!run.report().valid);
        (run.totals.ending, run.totals.measured.workflows[0].overshot) =
            (Ending::Cancelled(Offset::from_seconds(9)), 230);
        assert_eq!((run.report().instances.scheduled, run.report().instances.lost), (2030, 30));
    }

    #[test]
    fn an_aborted_run_is_invalid_and_one_without_a_success_has_failed() {
        assert_eq!(
            judged("200 10s", |totals| totals.ending = Ending::Aborted(Offset::ZERO, Abort::NoAgentLeft)),
            [1, 0, 0]
        );
        let fail = |totals: &mut Totals| {
            (totals.measured.workflows[0].succeeded, totals.measured.workflows[0].failed) = (0, 2000)
        };
        assert_eq!(judged("200 10s", fail), [0, 1, 0]);
    }
}
