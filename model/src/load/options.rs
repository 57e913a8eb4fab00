//! The load as a user asks for it, and the rules that turn that into a [`Load`].

use std::str::FromStr;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Length, Load, Schedule, Segment, Spacing, Users};
use crate::mistake::Mistake;
use crate::quantity::{Rate, parse_count, parse_duration, parse_millionths, show_duration};

pub const DEFAULT_RATE: Rate = Rate::per_second(10);
const DEFAULT_DURATION: Duration = Duration::from_secs(10);
pub(super) const DEFAULT_WARMUP_LIMIT: Duration = Duration::from_secs(10);

#[derive(Clone, Debug, Default)]
pub struct LoadOptions {
    pub rate: Option<Rate>,
    pub stages: Vec<Stage>,
    pub arrivals: Option<Spacing>,
    pub concurrency: Option<u64>,
    pub requests: Option<u64>,
    pub duration: Option<Duration>,
    pub ramp: Option<Duration>,
    pub ramp_up: Option<Duration>,
    pub ramp_down: Option<Duration>,
    pub warmup: Option<Warmup>,
}

/// A straight line from the rate before it to `rate`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stage {
    pub duration: Duration,
    pub rate: Rate,
}

impl FromStr for Stage {
    type Err = Mistake;

    fn from_str(text: &str) -> Result<Self, Mistake> {
        let (duration, rate) = text
            .split_once(':')
            .ok_or_else(|| Mistake::new(format!("`{text}` is not a stage"), "Write DURATION:RATE, like 30s:200."))?;
        Ok(Self { duration: parse_duration(duration)?, rate: rate.parse()? })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Warmup {
    Time(Duration),
    Instances(u64),
}

impl FromStr for Warmup {
    type Err = Mistake;

    fn from_str(text: &str) -> Result<Self, Mistake> {
        match parse_millionths(text) {
            Some(_) => parse_count(text).map(Self::Instances),
            None => parse_duration(text).map(Self::Time),
        }
    }
}

impl LoadOptions {
    pub fn resolve(&self) -> Result<Load, Mistake> {
        self.refuse_contradictions()?;
        let load = match (self.concurrency, self.requests) {
            (None, None) => Load::Open(self.schedule()?),
            _ => Load::Closed(self.users()?),
        };
        load.check()?;
        Ok(load)
    }

    /// These options, with what `file` adds. Whatever in the file would contradict them gives way, except that a time
    /// alone does not replace stages: there would be no rate left.
    pub fn over(self, mut file: Self) -> Self {
        let (is_open, is_closed) =
            (self.rate.is_some() || !self.stages.is_empty(), self.concurrency.or(self.requests).is_some());
        if is_open {
            (file.concurrency, file.requests) = (None, None);
        }
        if is_open || is_closed {
            (file.rate, file.stages, file.arrivals) = (None, Vec::new(), file.arrivals.filter(|_| is_open));
        }
        if self.requests.is_some() || !self.stages.is_empty() {
            (file.duration, file.ramp, file.ramp_up, file.ramp_down) = (None, None, None, None);
        }
        if self.duration.is_some() && file.requests.take().is_some() {
            file.concurrency.get_or_insert(1);
        }
        let end = |ours: Option<Duration>, theirs: Option<Duration>| {
            ours.or(theirs.or(file.ramp).filter(|_| self.ramp.is_none()))
        };
        Self {
            ramp_up: end(self.ramp_up, file.ramp_up),
            ramp_down: end(self.ramp_down, file.ramp_down),
            rate: self.rate.or(file.rate),
            stages: if self.stages.is_empty() { file.stages } else { self.stages },
            arrivals: self.arrivals.or(file.arrivals),
            concurrency: self.concurrency.or(file.concurrency),
            requests: self.requests.or(file.requests),
            duration: self.duration.or(file.duration),
            ramp: self.ramp,
            warmup: self.warmup.or(file.warmup),
        }
    }

    fn refuse_contradictions(&self) -> Result<(), Mistake> {
        let rate = self.rate.map(|_| "--rate");
        let stage = self.stages.first().map(|_| "--stage");
        let requests = self.requests.map(|_| "--requests");
        let duration = self.duration.map(|_| "--duration");
        let ramp = self.ramp.map(|_| "--ramp");
        let one_ramp = self.ramp_up.map(|_| "--ramp-up").or(self.ramp_down.map(|_| "--ramp-down"));
        let open = rate.or(stage).or(self.arrivals.map(|_| "--arrivals"));
        let closed = self.concurrency.map(|_| "--concurrency").or(requests);
        let pairs = [
            (open, closed, "Either set a rate at which calls start, or a number of users who wait for each reply."),
            (requests, duration, "End the run either after a number of calls or after a time."),
            (requests, ramp.or(one_ramp), "A ramp needs --duration in place of --requests."),
            (stage, rate.or(duration).or(ramp).or(one_ramp), "Stages give the whole shape; add one for each part."),
            (ramp, one_ramp, "--ramp sets both ends; use --ramp-up and --ramp-down to set them apart."),
        ];
        pairs.into_iter().try_for_each(|pair| match pair {
            (Some(one), Some(other), remedy) => Err(Mistake::new(format!("{one} contradicts {other}"), remedy)),
            _ => Ok(()),
        })
    }

    /// The duration, and the ramps at its two ends.
    fn times(&self) -> Result<[Duration; 3], Mistake> {
        let duration = self.duration.unwrap_or(DEFAULT_DURATION);
        let [up, down] = [self.ramp_up, self.ramp_down].map(|ramp| ramp.or(self.ramp).unwrap_or_default());
        let ramps = up.saturating_add(down);
        if ramps > duration {
            let (ramps, duration) = (show_duration(ramps), show_duration(duration));
            return Err(Mistake::new(
                format!("the ramps take {ramps} of a run of {duration}"),
                format!("Ramps lie inside the duration: shorten them, or set --duration to at least {ramps}."),
            ));
        }
        Ok([duration, up, down])
    }

    fn schedule(&self) -> Result<Schedule, Mistake> {
        let mut segments = Vec::new();
        if self.stages.is_empty() {
            let (rate, [duration, up, down]) = (self.rate.unwrap_or(DEFAULT_RATE), self.times()?);
            segments.push(Segment { duration: up, from: Rate::ZERO, to: rate });
            segments.push(Segment::steady(rate, duration - up - down));
            segments.push(Segment { duration: down, from: rate, to: Rate::ZERO });
        }
        for stage in &self.stages {
            let from = segments.last().map_or(Rate::ZERO, |segment| segment.to);
            segments.push(Segment { duration: stage.duration, from, to: stage.rate });
        }
        segments.retain(|segment| !segment.duration.is_zero());

        let mut schedule =
            Schedule { warmup: Segment::default(), segments, spacing: self.arrivals.unwrap_or_default() };
        let opening = schedule.segments.first().map_or(Rate::ZERO, |segment| segment.from);
        let rate = opening.max(schedule.peak().tenth());
        let duration = match self.warmup {
            None => default_warmup(schedule.duration()),
            Some(Warmup::Time(duration)) => duration,
            Some(Warmup::Instances(count)) => {
                let nanos = (u128::from(count) * Rate::TICK_NANOS_PER_ARRIVAL).checked_div(rate.ticks()).unwrap_or(0);
                Duration::from_nanos(nanos.try_into().unwrap_or(u64::MAX))
            }
        };
        schedule.warmup = Segment::steady(rate, duration);
        Ok(schedule)
    }

    fn users(&self) -> Result<Users, Mistake> {
        let (length, default) = match self.requests {
            Some(count) => (Length::Instances(count), Warmup::Instances(count / 10)),
            None => {
                let [duration, ramp_up, ramp_down] = self.times()?;
                (Length::Timed { duration, ramp_up, ramp_down }, Warmup::Time(default_warmup(duration)))
            }
        };
        let (count, warmup) = (self.concurrency.unwrap_or(1), self.warmup.unwrap_or(default));
        Ok(Users { count, length, warmup, warmup_is_default: self.warmup.is_none() })
    }
}

fn default_warmup(duration: Duration) -> Duration {
    (duration / 10).min(DEFAULT_WARMUP_LIMIT)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::random::Seed;

    fn seconds(count: u64) -> Option<Duration> {
        Some(Duration::from_secs(count))
    }

    fn measured(options: LoadOptions) -> std::ops::Range<u64> {
        let Ok(Load::Open(schedule)) = options.resolve() else { panic!("{options:?} is not an open load") };
        schedule.timetable(Seed(0)).measured()
    }

    #[test]
    fn the_default_is_ten_a_second_for_ten_seconds_after_one_of_warm_up() {
        assert_eq!(measured(LoadOptions::default()), 10..110);
    }

    #[test]
    fn a_ramp_warms_up_at_a_tenth_of_its_peak() {
        let (rate, warmup) = ("500".parse().ok(), "5s".parse().ok());
        let options = LoadOptions { rate, duration: seconds(60), ramp: seconds(10), warmup, ..Default::default() };
        assert_eq!(options.resolve().unwrap().to_string(), "500/s for 1m, ramping up for 10s and down for 10s");
        assert_eq!(measured(options), 250..25_250);
    }

    #[test]
    fn a_counted_warm_up_has_that_many_arrivals_at_any_rate() {
        for rate in ["0.1", "3", "7/m", "12345.678"] {
            let options = LoadOptions { rate: rate.parse().ok(), warmup: "5".parse().ok(), ..Default::default() };
            assert_eq!(measured(options).start, 5, "{rate}");
        }
    }

    #[test]
    fn stages_join_up_and_an_instant_one_is_a_step() {
        let stages = ["10s:100", "0s:300", "10s:300"].map(|stage| stage.parse().unwrap()).to_vec();
        assert_eq!(measured(LoadOptions { stages, warmup: "0".parse().ok(), ..Default::default() }), 0..3500);
    }

    #[test]
    fn flags_replace_whatever_they_contradict_in_a_file() {
        let none = LoadOptions::default;
        let ramped = || LoadOptions { rate: "20".parse().ok(), duration: seconds(60), ramp: seconds(5), ..none() };
        let staged = || LoadOptions { stages: vec!["1m:200".parse().unwrap()], ..none() };
        for (flags, file, load) in [
            (LoadOptions { ramp_up: seconds(9), ..none() }, ramped(), "20/s for 1m, ramping up for 9s and down for 5s"),
            (LoadOptions { concurrency: Some(3), ramp: seconds(0), ..none() }, ramped(), "3 users for 1m"),
            (LoadOptions { requests: Some(7), ..none() }, ramped(), "1 user, 7 in all"),
            (LoadOptions { rate: "5".parse().ok(), duration: seconds(1), ..none() }, staged(), "5/s for 1s"),
            (
                LoadOptions { duration: seconds(2), ..none() },
                LoadOptions { requests: Some(7), ..none() },
                "1 user for 2s",
            ),
        ] {
            assert_eq!(flags.over(file).resolve().unwrap().to_string(), load);
        }
        assert!(LoadOptions { duration: seconds(1), ..none() }.over(staged()).resolve().is_err());
    }

    #[test]
    fn contradictions_and_empty_runs_are_refused() {
        let cause = |options: LoadOptions| options.resolve().unwrap_err().cause;
        let none = LoadOptions::default;
        assert_eq!(
            cause(LoadOptions { requests: Some(5), duration: seconds(1), ..none() }),
            "--requests contradicts --duration"
        );
        assert_eq!(
            cause(LoadOptions { rate: Some(DEFAULT_RATE), concurrency: Some(2), ..none() }),
            "--rate contradicts --concurrency"
        );
        assert_eq!(cause(LoadOptions { ramp: seconds(6), ..none() }), "the ramps take 12s of a run of 10s");
        assert_eq!(cause(LoadOptions { rate: Some(Rate::ZERO), ..none() }), "this schedule has no arrivals");
        assert_eq!(cause(LoadOptions { concurrency: Some(0), ..none() }), "a run cannot have 0 users");
    }
}
