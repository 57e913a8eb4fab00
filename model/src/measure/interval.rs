//! What one worker, or one agent, measured in one second.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Records, Shape, Tally, TransportTally, merge_fields};

pub const SAMPLES_PER_SECOND: usize = 10;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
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
    pub records: Records,
    pub generator: Effort,
    pub target: Usage,
}

/// What generating the load cost an agent's whole process.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Effort {
    pub cpu_us: u64,
    /// How long its CPU quota kept it from running.
    pub throttled_us: u64,
}

/// What the target uses. Each is `None` where it could not be read.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Usage {
    pub memory_bytes: Option<u64>,
    /// Since the reading before.
    pub millicores: Option<u64>,
}

/// How many instances were in flight.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Activity {
    /// At instants that the whole fleet has in common, so these add up.
    pub samples: Vec<u64>,
    /// The most on any one worker. Peaks do not add up, but this is all there is of a run that ends between samples.
    pub worker_peak: u64,
}

merge_fields!(Interval { warmup, measured, transport, activity, workflow_activity, records, generator, target; max: second, first_call, busy_percent });
merge_fields!(Effort { cpu_us, throttled_us });
merge_fields!(Usage { memory_bytes, millicores });
merge_fields!(Activity { samples; max: worker_peak });

impl Interval {
    pub fn new(shape: Shape, second: i64) -> Self {
        let workflow_activity = vec![Activity::default(); shape.workflows];
        Self { second, warmup: Tally::new(shape), measured: Tally::new(shape), workflow_activity, ..Self::default() }
    }

    /// Whether this could have been measured on a plan of this shape.
    pub fn fits(&self, shape: Shape) -> bool {
        self.warmup.fits(shape)
            && self.measured.fits(shape)
            && self.records.fit(shape)
            && self.workflow_activity.len() <= shape.workflows
            && self.workflow_activity.iter().chain([&self.activity]).all(|activity| {
                activity.samples.len() <= SAMPLES_PER_SECOND && activity.peak() <= crate::limits::INSTANCES
            })
    }
}

impl Activity {
    /// False for the interval in which a pass ends.
    pub fn covers_a_whole_second(&self) -> bool {
        self.samples.len() == SAMPLES_PER_SECOND
    }

    pub fn peak(&self) -> u64 {
        self.samples.iter().copied().fold(self.worker_peak, u64::max)
    }
}
