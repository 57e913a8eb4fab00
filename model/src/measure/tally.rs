//! Counts and distributions for the instances and steps of one plan.

use serde::{Deserialize, Serialize};

use super::{ClassCounts, Distribution, ErrorGroups, LargestText, Merge, NamedTimes, TextSample, merge_fields};
use crate::limits;
use crate::quantity::Offset;

/// How many series a plan has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Shape {
    pub workflows: usize,
    pub steps: usize,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Tally {
    /// In the order of the plan's workflows.
    pub workflows: Vec<InstanceTally>,
    /// In the order of their steps.
    pub steps: Vec<StepTally>,
    pub lag: Distribution,
    pub errors: ErrorGroups,
    pub last_completion: Option<Offset>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct InstanceTally {
    /// Came due. Each ends under exactly one of the next five.
    pub offered: u64,
    pub succeeded: u64,
    pub partial: u64,
    pub failed: u64,
    pub dropped: u64,
    pub interrupted: u64,
    /// Of the dropped, those for which the target left no room under a cap. The rest were too late to start.
    pub crowded_out: u64,
    /// Of the offered, those that were due after a cancel that their agent heard of late.
    pub overshot: u64,
    /// Of the instances that succeeded or timed out.
    pub latency: Distribution,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct StepTally {
    pub ok: u64,
    pub errors: ClassCounts,
    /// Not run, after a failure or a cancel; or an `always` step that lacked a variable or was cut off.
    pub skipped: u64,
    pub round_trips: u64,
    /// From when the step was due. Successes and timeouts.
    pub latency: Distribution,
    /// From when it was sent. Successes and timeouts.
    pub service: Distribution,
    /// From when it was due. All other failures.
    pub failure_latency: Distribution,
    pub response_bytes: Distribution,
    /// The part of each result that a model would read.
    pub text_bytes: Distribution,
    /// Images, audio and other binary content, of the results that have any.
    pub media_bytes: Distribution,
    /// Only if a tokenizer is to count them.
    #[serde(skip)]
    pub texts: TextSample,
    #[serde(skip)]
    pub largest_text: LargestText,
    /// Of successes over HTTP: from the send to the first byte of the response, and from there to its last.
    pub wait: Distribution,
    pub transfer: Distribution,
    /// From when it was sent, of the successes that reported progress.
    pub first_progress: Distribution,
    /// The round trips of the calls that took several.
    pub legs: NamedTimes,
    pub server_timing: NamedTimes,
}

merge_fields!(Tally { workflows, steps, lag, errors; max: last_completion });
merge_fields!(InstanceTally {
    offered,
    succeeded,
    partial,
    failed,
    dropped,
    interrupted,
    crowded_out,
    overshot,
    latency
});
merge_fields!(StepTally {
    ok,
    errors,
    skipped,
    round_trips,
    latency,
    service,
    failure_latency,
    response_bytes,
    text_bytes,
    media_bytes,
    texts,
    largest_text,
    wait,
    transfer,
    first_progress,
    legs,
    server_timing
});

impl Tally {
    pub fn new(shape: Shape) -> Self {
        let workflows = vec![InstanceTally::default(); shape.workflows];
        Self { workflows, steps: vec![StepTally::default(); shape.steps], ..Self::default() }
    }

    pub(super) fn shape(&self) -> Shape {
        Shape { workflows: self.workflows.len(), steps: self.steps.len() }
    }

    pub(super) fn fits(&self, shape: Shape) -> bool {
        let instances =
            self.workflows.iter().flat_map(|workflow| [workflow.offered, workflow.ended(), workflow.overshot]);
        let steps = self.steps.iter().flat_map(|step| [step.ok, step.skipped, step.errors.total()]);
        instances
            .chain(steps)
            .chain(self.errors.iter().map(|group| group.count))
            .all(|count| count <= limits::INSTANCES)
            && self.workflows.len() <= shape.workflows
            && self.steps.len() <= shape.steps
            && self.errors.iter().all(|group| group.step < shape.steps)
    }

    /// All workflows together.
    pub fn instances(&self) -> InstanceTally {
        let mut all = InstanceTally::default();
        self.workflows.iter().for_each(|workflow| all.merge(workflow));
        all
    }
}

impl InstanceTally {
    /// Failed, wholly or in part, or dropped.
    pub fn unsuccessful(&self) -> u64 {
        self.partial.saturating_add(self.failed).saturating_add(self.dropped)
    }

    pub fn ended(&self) -> u64 {
        self.succeeded.saturating_add(self.unsuccessful()).saturating_add(self.interrupted)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::measure::{ErrorClass, ErrorGroup, Failure};

    /// A step, its latency, and the JSON-RPC code that it failed with.
    type Sample = (usize, u64, Option<i64>);

    fn tally(samples: &[Sample]) -> Tally {
        let mut tally = Tally {
            steps: vec![StepTally::default(); 3],
            workflows: vec![InstanceTally::default()],
            ..Tally::default()
        };
        for &(step, latency, code) in samples {
            tally.workflows[0].offered += 1;
            tally.lag.record(latency / 7);
            tally.last_completion = tally.last_completion.max(Some(Offset(latency as i64)));
            if let Some(class) = code.map(ErrorClass::JsonRpc) {
                tally.steps[step].errors.add(class, 1);
                tally.errors.add(ErrorGroup {
                    step,
                    example: Failure { class, message: format!("row {latency}") },
                    count: 1,
                });
            } else {
                tally.steps[step].ok += 1;
                tally.steps[step].latency.record(latency);
            }
        }
        tally
    }

    proptest! {
        #![proptest_config(crate::seeded(48))]

        #[test]
        fn merge_order_does_not_matter(
            parts in prop::collection::vec(prop::collection::vec((0..3usize, 0..50_000_000u64, prop::option::of(0..90i64)), 0..120), 1..8),
            picks: [(prop::sample::Index, prop::sample::Index); 8],
        ) {
            let mut tallies: Vec<_> = parts.iter().map(|samples| tally(samples)).collect();
            for (from, into) in picks.iter().take(parts.len() - 1) {
                let taken = tallies.swap_remove(from.index(tallies.len()));
                into.get_mut(&mut tallies).merge(&taken);
            }
            prop_assert_eq!(&tallies[0], &tally(&parts.concat()));
        }
    }
}
