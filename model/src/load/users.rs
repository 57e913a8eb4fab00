//! The closed model: users that each run one instance after another.

use std::fmt;
use std::ops::Range;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::Pass;
use super::options::{DEFAULT_WARMUP_LIMIT, Warmup};
use crate::limits;
use crate::mistake::Mistake;
use crate::quantity::{Offset, show_duration};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Users {
    pub count: u64,
    pub length: Length,
    pub warmup: Warmup,
    /// A counted warm-up that nobody asked for gives way after a while.
    pub warmup_is_default: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Length {
    Instances(u64),
    Timed { duration: Duration, ramp_up: Duration, ramp_down: Duration },
}

/// A stretch in which one user runs instances, until either limit is reached.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Shift {
    pub window: Range<Offset>,
    pub instances: u64,
    pub is_warmup: bool,
}

impl Users {
    pub(super) fn counted_warmup(&self) -> u64 {
        match self.warmup {
            Warmup::Instances(count) => count,
            Warmup::Time(_) => 0,
        }
    }

    pub(super) fn timed_warmup(&self) -> Duration {
        match self.warmup {
            Warmup::Instances(_) => Duration::ZERO,
            Warmup::Time(duration) => duration,
        }
    }

    /// The numbers of the measured instances, where they are known beforehand.
    pub(crate) fn measured(&self) -> Option<Range<u64>> {
        match self.length {
            Length::Instances(count) if self.timed_warmup().is_zero() => {
                Some(self.counted_warmup()..self.counted_warmup() + count)
            }
            _ => None,
        }
    }

    /// How many of the numbers below `end` are this user's.
    fn owned_below(&self, user: u64, end: u64) -> u64 {
        end.saturating_sub(user).div_ceil(self.count)
    }

    /// The numbers of the instances that `user` runs in a pass, in order.
    pub fn numbers(&self, user: u64, pass: Pass) -> impl Iterator<Item = u64> + use<> {
        let earlier = if pass == Pass::Main { self.owned_below(user, self.counted_warmup()) } else { 0 };
        (user + earlier * self.count..).step_by(self.count as usize)
    }

    pub fn shifts(&self, user: u64, pass: Pass) -> Vec<Shift> {
        let warmed = self.owned_below(user, self.counted_warmup());
        if pass == Pass::Warmup {
            let end = if self.warmup_is_default { Offset::ZERO + DEFAULT_WARMUP_LIMIT } else { Offset::NEVER };
            return vec![Shift { window: Offset::ZERO..end, instances: warmed, is_warmup: true }];
        }
        let (window, instances, warming_users) = match self.length {
            Length::Instances(count) => (
                Offset::ZERO..Offset::NEVER,
                self.owned_below(user, self.counted_warmup() + count) - warmed,
                self.count,
            ),
            Length::Timed { duration, ramp_up, ramp_down } => {
                // max(1, count x elapsed / ramp) users are active, so user 0 is there from the start.
                let rank = if user == 0 { 0 } else { u128::from(user) + 1 };
                let delay =
                    |ramp: Duration| Duration::from_nanos((ramp.as_nanos() * rank / u128::from(self.count)) as u64);
                let warming_users = if ramp_up.is_zero() { self.count } else { (self.count / 10).max(1) };
                (Offset::ZERO + delay(ramp_up)..Offset::ZERO + duration - delay(ramp_down), u64::MAX, warming_users)
            }
        };
        let warmup =
            Shift { window: Offset::ZERO - self.timed_warmup()..Offset::ZERO, instances: u64::MAX, is_warmup: true };
        let shifts =
            (user < warming_users).then_some(warmup).into_iter().chain([Shift { window, instances, is_warmup: false }]);
        shifts.filter(|shift| !shift.window.is_empty()).collect()
    }

    pub(super) fn check(&self) -> Result<(), Mistake> {
        if !(1..=limits::USERS).contains(&self.count) {
            let remedy = format!("Give --concurrency a number from 1 to {}.", limits::USERS);
            return Err(Mistake::new(format!("a run cannot have {} users", self.count), remedy));
        }
        let length_is_sound = match self.length {
            Length::Instances(count) => (1..=limits::INSTANCES).contains(&count),
            Length::Timed { duration, ramp_up, ramp_down } => {
                !duration.is_zero() && duration.max(ramp_up).max(ramp_down) <= limits::DURATION
            }
        };
        if !length_is_sound || self.counted_warmup() > limits::INSTANCES || self.timed_warmup() > limits::DURATION {
            return Err(Mistake::new(
                "this run has no calls in it, or too many",
                "Give -n or --duration a value above zero.",
            ));
        }
        Ok(())
    }
}

impl fmt::Display for Users {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} user{}", self.count, if self.count == 1 { "" } else { "s" })?;
        match self.length {
            Length::Instances(count) => write!(f, ", {count} in all"),
            Length::Timed { duration, ramp_up, ramp_down } => {
                write!(f, " for {}", show_duration(duration))?;
                super::write_ramps(f, ramp_up, ramp_down)
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded(128))]

        #[test]
        fn users_run_every_number_once(count in 1..40u64, warmup in 0..100u64, measured in 1..300u64) {
            let (length, warmup_is_default) = (Length::Instances(measured), false);
            let users = Users { count, length, warmup: Warmup::Instances(warmup), warmup_is_default };
            for (pass, expected) in [(Pass::Warmup, 0..warmup), (Pass::Main, warmup..warmup + measured)] {
                let run = |user| users.numbers(user, pass).take(users.shifts(user, pass)[0].instances as usize);
                let mut numbers: Vec<_> = (0..count).flat_map(run).collect();
                numbers.sort_unstable();
                prop_assert_eq!(numbers, expected.collect::<Vec<_>>());
            }
        }
    }

    #[test]
    fn a_ramp_adds_and_removes_users_in_proportion() {
        let [duration, ramp_up, ramp_down] = [60, 20, 10].map(Duration::from_secs);
        let length = Length::Timed { duration, ramp_up, ramp_down };
        let users = Users { count: 40, length, warmup: Warmup::Time(Duration::from_secs(2)), warmup_is_default: false };
        let active = |millis: i64| {
            let shifts = (0..40).flat_map(|user| users.shifts(user, Pass::Main));
            shifts.filter(|shift| shift.window.contains(&Offset(millis * 1_000_000))).count()
        };
        assert_eq!([-1000, 0, 5000, 10_000, 30_000, 54_999, 59_999, 60_000].map(active), [4, 1, 10, 20, 40, 20, 1, 0]);
    }
}
