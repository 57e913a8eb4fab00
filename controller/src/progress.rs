//! How a run is going, once a second.

use std::collections::VecDeque;
use std::time::Duration;

use mcpramp_model::load::{Length, Load, Pass, Users};
use mcpramp_model::measure::{Distribution, Ending, Interval, Merge, Totals};
use mcpramp_model::plan::Plan;
use mcpramp_model::quantity::Offset;

const ROLLING_SECONDS: usize = 5;

#[derive(Clone, Debug, PartialEq)]
pub struct Progress {
    pub phase: Phase,
    /// Of the measured run, from 0 to 1.
    pub fraction_done: f64,
    /// For a number of instances, this is an estimate.
    pub time_left: Option<Duration>,
    pub offered_per_s: u64,
    pub succeeded_per_s: u64,
    /// Since the phase of warm-up or of measuring began.
    pub succeeded: u64,
    pub unsuccessful: u64,
    pub active: u64,
    /// Over the last few seconds.
    pub latency: Distribution,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    Warmup,
    Measuring,
    /// Nothing new is started.
    Draining,
    /// Nothing is in flight, and the target is watched.
    Cooldown,
}

pub(crate) struct Meter<'a> {
    plan: &'a Plan,
    recent_latency: VecDeque<Distribution>,
}

impl<'a> Meter<'a> {
    pub(crate) fn new(plan: &'a Plan) -> Self {
        Self { plan, recent_latency: VecDeque::new() }
    }

    /// `totals` already hold `interval`.
    pub(crate) fn read(&mut self, interval: &Interval, pass: Pass, totals: &Totals) -> Progress {
        let mut latest = interval.measured.instances();
        latest.merge(&interval.warmup.instances());
        self.recent_latency.truncate(ROLLING_SECONDS - 1);
        self.recent_latency.push_front(latest.latency);
        let mut latency = Distribution::default();
        self.recent_latency.iter().for_each(|second| latency.merge(second));

        let is_warmup = pass == Pass::Warmup || interval.second < 0;
        let so_far = if is_warmup { totals.warmup.instances() } else { totals.measured.instances() };
        let now = Offset::from_seconds(interval.second + 1);
        let (fraction_done, time_left) = match (&self.plan.load, self.plan.load.duration()) {
            _ if pass == Pass::Warmup => (0.0, None),
            (_, Some(duration)) => {
                (now.since(Offset::ZERO).div_duration_f64(duration), Some((Offset::ZERO + duration).since(now)))
            }
            (Load::Closed(Users { length: Length::Instances(count), .. }), _) if !is_warmup => {
                let done = so_far.ended() as f64 / *count as f64;
                (done, Duration::try_from_secs_f64(now.since(Offset::ZERO).as_secs_f64() * (1.0 / done - 1.0)).ok())
            }
            _ => (0.0, None),
        };
        let active = interval.activity.samples.last().copied().unwrap_or(0);
        let is_idle = fraction_done >= 1.0 && latest.offered + active == 0;
        let phase = match totals.ending {
            Ending::Completed if is_warmup => Phase::Warmup,
            Ending::Completed if is_idle && !self.plan.watch.cooldown.is_zero() => Phase::Cooldown,
            Ending::Completed if fraction_done <= 1.0 => Phase::Measuring,
            _ => Phase::Draining,
        };
        Progress {
            phase,
            fraction_done: fraction_done.min(1.0),
            time_left,
            offered_per_s: latest.offered,
            succeeded_per_s: latest.succeeded,
            succeeded: so_far.succeeded,
            unsuccessful: so_far.unsuccessful(),
            active,
            latency,
        }
    }
}
