//! Single instances, step by step. Only a bounded number of them is kept.

use serde::{Deserialize, Serialize};

use super::{ErrorClass, Merge, PackedRecords, Shape};
use crate::trace::TraceId;

pub const FIRST_RECORDS: usize = 10_000;
pub const SLOWEST_RECORDS: usize = 20;

/// How many of the first instances get a record: fewer, if very long workflows would make the report huge.
pub fn first_records(steps_of_workflows: impl Iterator<Item = usize>) -> usize {
    FIRST_RECORDS.min(crate::limits::RECORDED_STEPS / steps_of_workflows.fold(1, usize::max))
}

/// Workflows and steps are named by their place in the plan, until a record is shown.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Record<Name = usize> {
    pub n: u64,
    pub workflow: Name,
    pub due_s: f64,
    pub outcome: Outcome,
    /// Of its steps together. `None` if it was dropped or interrupted.
    pub latency_ms: Option<f64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub trace_id: Option<TraceId>,
    /// Those that ended, in success or in an error.
    pub steps: Vec<RecordedStep<Name>>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RecordedStep<Name = usize> {
    pub name: Name,
    pub due_s: f64,
    pub latency_ms: f64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<ErrorClass>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub message: Option<Box<str>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Outcome {
    Succeeded,
    Partial,
    Failed,
    Dropped,
    Interrupted,
}

impl Outcome {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Succeeded => "succeeded",
            Self::Partial => "partial",
            Self::Failed => "failed",
            Self::Dropped => "dropped",
            Self::Interrupted => "interrupted",
        }
    }
}

impl Record {
    pub fn named<Name>(&self, workflow: impl Fn(usize) -> Name, step: impl Fn(usize) -> Name) -> Record<Name> {
        let Self { n, due_s, outcome, latency_ms, trace_id, .. } = *self;
        let steps = self.steps.iter().map(|&RecordedStep { name, due_s, latency_ms, error, ref message }| {
            RecordedStep { name: step(name), due_s, latency_ms, error, message: message.clone() }
        });
        Record { n, workflow: workflow(self.workflow), due_s, outcome, latency_ms, trace_id, steps: steps.collect() }
    }

    /// The report has messages once, in groups, so that their number cannot grow it.
    pub fn without_messages(&self) -> Self {
        let mut record = self.clone();
        record.steps.iter_mut().for_each(|step| step.message = None);
        record
    }
}

impl<Name> Record<Name> {
    /// When its last step ended.
    pub fn end_s(&self) -> f64 {
        self.steps.last().map_or(self.due_s, |step| step.due_s + step.latency_ms / 1000.0)
    }

    pub fn slowest_first(&self, other: &Self) -> std::cmp::Ordering {
        let latency = |record: &Self| record.latency_ms.unwrap_or(0.0);
        latency(other).total_cmp(&latency(self)).then(self.n.cmp(&other.n))
    }
}

/// Of measured instances only. One may be in several of the lists.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Records {
    pub first: PackedRecords,
    pub slowest: Vec<Record>,
    pub traced: Vec<Record>,
}

fn keep_slowest(records: &mut Vec<Record>) {
    records.sort_by(Record::slowest_first);
    records.truncate(SLOWEST_RECORDS);
}

impl Records {
    fn each(&self) -> impl Iterator<Item = Record> + '_ {
        self.first.iter().chain(self.slowest.iter().chain(&self.traced).cloned())
    }

    pub(super) fn fit(&self, shape: Shape) -> bool {
        let fits = |record: Record| {
            record.workflow < shape.workflows && record.steps.iter().all(|step| step.name < shape.steps)
        };
        self.each().all(fits)
    }

    /// Returns the latency that another must pass to be among the slowest, once there are enough of them.
    pub fn add_slow(&mut self, record: Record) -> Option<f64> {
        self.slowest.insert(self.slowest.partition_point(|other| other.slowest_first(&record).is_lt()), record);
        self.slowest.truncate(SLOWEST_RECORDS);
        self.slowest.get(SLOWEST_RECORDS - 1)?.latency_ms
    }

    /// Down to what a report has: this many of the first, the slowest, and the slowest of those that were traced.
    pub(super) fn trim(&mut self, first: usize) {
        self.first.keep_earliest(first);
        keep_slowest(&mut self.traced);
    }

    /// Each once, by number.
    pub fn all<Name>(&self, named: impl Fn(Record) -> Record<Name>) -> Vec<Record<Name>> {
        let mut all = Vec::with_capacity(self.first.count() + 2 * SLOWEST_RECORDS);
        all.extend(self.each().map(named));
        all.sort_unstable_by_key(|record| record.n);
        all.dedup_by_key(|record| record.n);
        all
    }
}

impl Merge for Records {
    fn merge(&mut self, other: &Self) {
        self.first.merge(&other.first);
        self.traced.extend_from_slice(&other.traced);
        if !other.slowest.is_empty() {
            self.slowest.extend_from_slice(&other.slowest);
            keep_slowest(&mut self.slowest);
        }
    }
}
