//! What one worker, or one agent, measured in one second.

use std::time::Duration;

use super::{Tally, TransportTally, merge_fields};
use crate::plan::Plan;

pub const SAMPLES_PER_SECOND: usize = 10;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Interval {
    /// Counted from the origin of the pass, so negative in a timed warm-up.
    pub second: i64,
    pub warmup: Tally,
    pub measured: Tally,
    pub transport: TransportTally,
    /// Of all instances.
    pub activity: Activity,
    /// Of each workflow's instances.
    pub workflow_activity: Vec<Activity>,
    /// The latency of instance 0, if it ended in this interval.
    pub first_call: Option<Duration>,
    /// The share of the time that the busiest worker spent on a CPU.
    pub busy_percent: u32,
}

/// How many instances were in flight.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Activity {
    /// At instants that the whole fleet has in common, so these add up.
    pub samples: Vec<u64>,
    /// The most on any one worker. Peaks do not add up, but this is all there is of a run that ends between samples.
    pub worker_peak: u64,
}

merge_fields!(Interval { warmup, measured, transport, activity, workflow_activity; max: second, first_call, busy_percent });
merge_fields!(Activity { samples; max: worker_peak });

impl Interval {
    pub fn new(plan: &Plan, second: i64) -> Self {
        let workflow_activity = vec![Activity::default(); plan.workflows.len()];
        Self { second, warmup: Tally::new(plan), measured: Tally::new(plan), workflow_activity, ..Self::default() }
    }

    /// Whether this could have been measured on `plan`.
    pub fn fits(&self, plan: &Plan) -> bool {
        self.warmup.fits(plan)
            && self.measured.fits(plan)
            && self.workflow_activity.len() <= plan.workflows.len()
            && self
                .workflow_activity
                .iter()
                .chain([&self.activity])
                .all(|activity| activity.samples.len() <= SAMPLES_PER_SECOND)
    }
}

impl Activity {
    pub fn peak(&self) -> u64 {
        self.samples.iter().copied().fold(self.worker_peak, u64::max)
    }
}
