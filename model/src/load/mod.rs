//! How much load there is, and when each instance starts.

mod curve;
mod options;
mod schedule;
mod share;
mod users;

use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};

pub use curve::Segment;
pub use options::{DEFAULT_RATE, LoadOptions, Stage, Warmup};
pub use schedule::{Arrival, Schedule, Spacing, Timetable};
pub use share::Share;
pub use users::{Length, Shift, Users};

use crate::mistake::Mistake;
use crate::mix::Mix;
use crate::quantity::Offset;
use crate::random::Seed;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Load {
    /// Instances start on a schedule, however the target does.
    Open(Schedule),
    /// Each user starts an instance when its last one has ended.
    Closed(Users),
}

/// A stretch of a run that the whole fleet starts together and finishes before the next.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Pass {
    /// A warm-up of a number of instances in the closed model, whose end no clock can tell.
    Warmup,
    /// The measured run, with any warm-up whose length is known.
    Main,
}

impl Load {
    pub fn first_pass(&self) -> Pass {
        match self {
            Self::Closed(users) if users.counted_warmup() > 0 => Pass::Warmup,
            _ => Pass::Main,
        }
    }

    /// How long before its origin a pass begins.
    pub fn lead(&self, pass: Pass) -> Duration {
        match (self, pass) {
            (_, Pass::Warmup) => Duration::ZERO,
            (Self::Open(schedule), Pass::Main) => schedule.warmup.duration,
            (Self::Closed(users), Pass::Main) => users.timed_warmup(),
        }
    }

    /// The second that the first interval of a pass covers.
    pub fn first_second(&self, pass: Pass) -> i64 {
        (Offset::ZERO - self.lead(pass)).second()
    }

    /// The measured duration, unless the run is a number of instances.
    pub fn duration(&self) -> Option<Duration> {
        match self {
            Self::Open(schedule) => Some(schedule.duration()),
            Self::Closed(Users { length: Length::Timed { duration, .. }, .. }) => Some(*duration),
            Self::Closed(_) => None,
        }
    }

    /// With the warm-up, unless only the run itself can tell.
    pub fn instances(&self) -> Option<u64> {
        match self {
            Self::Open(schedule) => Some(schedule.timetable(Seed(0)).measured().end),
            Self::Closed(users) => users.measured().map(|numbers| numbers.end),
        }
    }

    /// How many measured instances each workflow is owed by the instant at which the run was stopped, if it was.
    /// `None` where only the run itself can tell.
    pub fn scheduled(&self, seed: Seed, mix: &Mix, stopped_at: Option<Offset>) -> Option<Vec<u64>> {
        match self {
            Self::Open(schedule) => {
                let timetable = schedule.timetable(seed);
                let (whole, rest) = timetable.due_before(stopped_at.unwrap_or(Offset::NEVER));
                let mut counts = mix.count(whole);
                rest.for_each(|n| counts[mix.pick(n).workflow] += 1);
                Some(counts)
            }
            Self::Closed(users) => users.measured().filter(|_| stopped_at.is_none()).map(|numbers| mix.count(numbers)),
        }
    }

    pub fn check(&self) -> Result<(), Mistake> {
        match self {
            Self::Open(schedule) => schedule.check(),
            Self::Closed(users) => users.check(),
        }
    }
}

impl fmt::Display for Load {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Open(schedule) => schedule.fmt(f),
            Self::Closed(users) => users.fmt(f),
        }
    }
}

/// Writes `, ramping up for 10s` and the like after the description of a load.
fn write_ramps(f: &mut fmt::Formatter<'_>, up: Duration, down: Duration) -> fmt::Result {
    use crate::quantity::show_duration as show;
    match (up.is_zero(), down.is_zero()) {
        (true, true) => Ok(()),
        (false, true) => write!(f, ", ramping up for {}", show(up)),
        (true, false) => write!(f, ", ramping down for {}", show(down)),
        (false, false) => write!(f, ", ramping up for {} and down for {}", show(up), show(down)),
    }
}
