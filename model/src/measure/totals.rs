//! All that a run measured, merged over its agents and its intervals.

use std::time::Duration;

use super::{Distribution, InstanceTally, Tally, Timeline, TransportTally};
use crate::quantity::Offset;

#[derive(Clone, Debug, Default)]
pub struct Totals {
    pub ending: Ending,
    pub warmup: Tally,
    pub measured: Tally,
    pub transport: TransportTally,
    pub first_call: Option<Duration>,
    pub peak_active: u64,
    pub workflow_peak_active: Vec<u64>,
    pub timeline: Timeline,
    pub agents: Vec<AgentTotals>,
}

/// How a run ended. The schedule of one that was cut short ends at the given instant.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Ending {
    #[default]
    Completed,
    Cancelled(Offset),
    /// No agent was left.
    Aborted(Offset),
}

#[derive(Clone, Debug, Default)]
pub struct AgentTotals {
    pub name: String,
    pub host: Host,
    pub workers: usize,
    /// Why the agent was given up, if it was.
    pub loss: Option<String>,
    pub instances: InstanceTally,
    pub lag: Distribution,
    pub intervals: u64,
    /// Those in which a worker had no time to spare.
    pub saturated_intervals: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Host {
    pub version: String,
    pub os: String,
    pub cpus: u32,
}

impl Ending {
    pub fn stopped_at(self) -> Option<Offset> {
        match self {
            Self::Completed => None,
            Self::Cancelled(instant) | Self::Aborted(instant) => Some(instant),
        }
    }
}
