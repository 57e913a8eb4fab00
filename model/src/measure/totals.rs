//! All that a run measured, merged over its agents and its intervals.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Distribution, Effort, InstanceTally, Interval, Merge, Records, Shape, Tally, Timeline, TransportTally};
use crate::load::Pass;
use crate::quantity::Offset;

/// Journals hold this and [`Second`] as JSON, so a field may be added to what is in them, but none may change.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Totals {
    #[serde(skip)]
    pub ending: Ending,
    pub booked_seconds: u64,
    /// The end of the last second that has been booked.
    pub booked_until: Offset,
    pub warmup: Tally,
    pub measured: Tally,
    pub transport: TransportTally,
    pub first_call: Option<Duration>,
    pub peak_active: u64,
    pub workflow_peak_active: Vec<u64>,
    pub timeline: Timeline,
    pub records: Records,
    /// How many of the first instances have a record.
    pub first_records: usize,
    pub agents: Vec<AgentTotals>,
}

/// An interval to which no agent has anything more to add.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Second {
    pub pass: Pass,
    pub interval: Interval,
    /// How many measured instances ended on each agent.
    pub ended: Vec<u64>,
}

/// How a run ended. The schedule of one that was cut short ends at the given instant.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Ending {
    #[default]
    Completed,
    Cancelled(Offset),
    Aborted(Offset, Abort),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Abort {
    NoAgentLeft,
    ControllerEnded,
    /// The gate at this place in the plan could no longer hold.
    Gate(usize),
}

/// A journal has only whole seconds of the whole fleet, and so none of an agent's own measurements.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct AgentTotals {
    pub name: String,
    pub host: Host,
    pub workers: usize,
    /// Why the agent was given up, if it was.
    pub loss: Option<String>,
    /// The end of the last second of the measured run that it reported.
    pub reported_until: Option<Offset>,
    /// From when others had its arrivals.
    pub handed_over_at: Option<Offset>,
    pub reconnections: u64,
    pub clock: ClockOffset,
    /// How many connections it had room for.
    pub sockets: u64,
    pub ended: u64,
    /// Steps that failed for want of descriptors, ports or memory.
    pub starved: u64,
    #[serde(skip)]
    pub instances: InstanceTally,
    #[serde(skip)]
    pub lag: Distribution,
    #[serde(skip)]
    pub effort: Option<Effort>,
    pub intervals: u64,
    /// Those in which a worker had no time to spare.
    pub saturated_intervals: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Host {
    pub version: String,
    pub os: String,
    pub cpus: u32,
}

/// How far an agent's wall clock was ahead of the controller's. Nothing depends on it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ClockOffset {
    pub ahead_ms: f64,
    /// This is also how far its start may have been from the agreed instant.
    pub uncertainty_ms: f64,
}

impl Totals {
    pub fn new(shape: Shape, first_records: usize, agents: Vec<AgentTotals>) -> Self {
        let (warmup, measured, workflow_peak_active) = (Tally::new(shape), Tally::new(shape), vec![0; shape.workflows]);
        Self { warmup, measured, workflow_peak_active, first_records, agents, ..Self::default() }
    }

    pub fn has_shape(&self, shape: Shape) -> bool {
        [&self.warmup, &self.measured].iter().all(|tally| tally.shape() == shape && tally.fits(shape))
            && self.workflow_peak_active.len() == shape.workflows
            && self.records.fit(shape)
    }

    /// The interval must fit the shape of these totals.
    pub fn book(&mut self, Second { pass, interval, ended }: &Second) {
        self.booked_seconds.merge(&1);
        self.warmup.merge(&interval.warmup);
        self.measured.merge(&interval.measured);
        self.transport.merge(&interval.transport);
        self.records.merge(&interval.records);
        self.records.trim(self.first_records);
        self.first_call = self.first_call.or(interval.first_call);
        self.agents.iter_mut().zip(ended).for_each(|(agent, ended)| agent.ended.merge(ended));
        if *pass == Pass::Main && interval.second >= 0 {
            self.booked_until = Offset::from_seconds(interval.second.saturating_add(1));
            self.peak_active = self.peak_active.max(interval.activity.peak());
            for (peak, activity) in self.workflow_peak_active.iter_mut().zip(&interval.workflow_activity) {
                *peak = activity.peak().max(*peak);
            }
            self.timeline.add(interval);
        }
    }
}

impl Ending {
    pub fn stopped_at(self) -> Option<Offset> {
        match self {
            Self::Completed => None,
            Self::Cancelled(instant) | Self::Aborted(instant, _) => Some(instant),
        }
    }
}
