//! The open model: one schedule of arrivals for the whole fleet.

use std::fmt;
use std::ops::Range;
use std::str::FromStr;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::curve::{Curve, Segment};
use super::share::Share;
use crate::limits;
use crate::mistake::Mistake;
use crate::quantity::{Offset, Rate, show_duration};
use crate::random::{Purpose, Seed};

/// A Poisson arrival lies anywhere in its block of this many counts.
const POISSON_BLOCK: u64 = 4096;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Schedule {
    pub warmup: Segment,
    pub segments: Vec<Segment>,
    pub spacing: Spacing,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Spacing {
    #[default]
    Even,
    Poisson,
}

impl FromStr for Spacing {
    type Err = Mistake;

    fn from_str(text: &str) -> Result<Self, Mistake> {
        match text.to_lowercase().as_str() {
            "even" => Ok(Self::Even),
            "poisson" => Ok(Self::Poisson),
            _ => Err(Mistake::new(format!("`{text}` is not a spacing of arrivals"), "Use even or poisson.")),
        }
    }
}

impl Schedule {
    pub fn duration(&self) -> Duration {
        self.segments.iter().fold(Duration::ZERO, |sum, segment| sum.saturating_add(segment.duration))
    }

    pub fn peak(&self) -> Rate {
        self.segments.iter().map(|segment| segment.from.max(segment.to)).max().unwrap_or_default()
    }

    pub fn timetable(&self, seed: Seed) -> Timetable {
        let warmup = Phase::new(0, Offset::ZERO - self.warmup.duration, &[self.warmup]);
        let measured = Phase::new(warmup.numbers.end, Offset::ZERO, &self.segments);
        Timetable { warmup, measured, spacing: self.spacing, seed: seed.for_purpose(Purpose::Spacing) }
    }

    pub(super) fn check(&self) -> Result<(), Mistake> {
        if self.segments.len() > limits::STAGES {
            return Err(Mistake::too_many("stages", limits::STAGES));
        }
        if self.duration().max(self.warmup.duration) > limits::DURATION {
            return Err(Mistake::new("the run or its warm-up is too long", "The limit is 30 days."));
        }
        if self.peak().max(self.warmup.from).max(self.warmup.to) > Rate::MAX {
            return Err(Mistake::new("the rate is too high", format!("The limit is {}.", Rate::MAX)));
        }
        if self.timetable(Seed(0)).measured().is_empty() {
            return Err(Mistake::new("this schedule has no arrivals", "Give it a rate and a duration above zero."));
        }
        Ok(())
    }
}

impl fmt::Display for Schedule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (peak, duration) = (self.peak(), show_duration(self.duration()));
        let mut plateau = self.segments.as_slice();
        let (mut up, mut down) = (Duration::ZERO, Duration::ZERO);
        if let [first @ Segment { from: Rate::ZERO, .. }, rest @ ..] = plateau
            && first.to == peak
        {
            (up, plateau) = (first.duration, rest);
        }
        if let [rest @ .., last @ Segment { to: Rate::ZERO, .. }] = plateau
            && last.from == peak
        {
            (down, plateau) = (last.duration, rest);
        }
        if plateau.iter().all(|segment| segment.from == peak && segment.to == peak) {
            write!(f, "{peak} for {duration}")?;
            super::write_ramps(f, up, down)?;
        } else {
            write!(f, "{} stages of up to {peak} over {duration}", self.segments.len())?;
        }
        match self.spacing {
            Spacing::Even => Ok(()),
            Spacing::Poisson => write!(f, ", Poisson arrivals"),
        }
    }
}

/// When instance `n` is due to start.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Arrival {
    pub due: Offset,
    pub n: u64,
}

/// The due time of every arrival, as a function of the schedule and the seed alone.
#[derive(Clone, Debug)]
pub struct Timetable {
    warmup: Phase,
    measured: Phase,
    spacing: Spacing,
    seed: Seed,
}

#[derive(Clone, Debug)]
struct Phase {
    numbers: Range<u64>,
    curve: Curve,
}

impl Phase {
    fn new(first: u64, start: Offset, segments: &[Segment]) -> Self {
        let curve = Curve::new(start, segments);
        Self { numbers: first..first + curve.arrivals(), curve }
    }
}

impl Timetable {
    /// The numbers of the instances that follow the warm-up.
    pub fn measured(&self) -> Range<u64> {
        self.measured.numbers.clone()
    }

    fn phase_of(&self, n: u64) -> &Phase {
        if n < self.measured.numbers.start { &self.warmup } else { &self.measured }
    }

    /// The arrivals that may come in any order with `n`. Blocks themselves come in order.
    fn block_of(&self, n: u64) -> Range<u64> {
        match self.spacing {
            Spacing::Even => n..n + 1,
            Spacing::Poisson => {
                let numbers = &self.phase_of(n).numbers;
                let start = n - (n - numbers.start) % POISSON_BLOCK;
                start..numbers.end.min(start + POISSON_BLOCK)
            }
        }
    }

    pub fn due(&self, n: u64) -> Offset {
        let Phase { numbers, curve } = self.phase_of(n);
        // Arrival 0 stays in front, because it is reported as the first call.
        if self.spacing == Spacing::Even || n == 0 {
            return curve.time_of((n - numbers.start) as f64);
        }
        let start = (self.block_of(n).start - numbers.start) as f64;
        let width = (curve.integral() - start).min(POISSON_BLOCK as f64);
        curve.time_of(start + width * self.seed.fraction(n))
    }

    /// The arrivals of one share that are due from an offset on, earliest first.
    pub fn arrivals<'a>(&'a self, share: &'a Share, from: Offset) -> impl Iterator<Item = Arrival> + 'a {
        let start = self.block_at(if from < Offset::ZERO { &self.warmup } else { &self.measured }, from).start;
        let mut numbers = share.numbers_from(start).take_while(|n| *n < self.measured.numbers.end).peekable();
        let mut latest_first = Vec::new();
        std::iter::from_fn(move || {
            if latest_first.is_empty() {
                let block = self.block_of(*numbers.peek()?);
                while let Some(n) = numbers.next_if(|n| *n < block.end) {
                    latest_first.push(Arrival { due: self.due(n), n });
                }
                latest_first.sort_unstable_by(|a, b| b.cmp(a));
            }
            latest_first.pop()
        })
        .skip_while(move |arrival| arrival.due < from)
    }

    /// The block that `instant` cuts, or else the first.
    fn block_at(&self, Phase { numbers, curve }: &Phase, instant: Offset) -> Range<u64> {
        let (mut low, mut high) = (numbers.start, numbers.end);
        while high - low > 1 {
            let middle = low + (high - low) / 2;
            if curve.time_of((middle - numbers.start) as f64) < instant {
                low = middle;
            } else {
                high = middle;
            }
        }
        self.block_of(low)
    }

    /// The measured arrivals that are due before `instant`: whole blocks, and some of the block that it cuts.
    pub(crate) fn due_before(&self, instant: Offset) -> (Range<u64>, impl Iterator<Item = u64> + '_) {
        let cut = self.block_at(&self.measured, instant);
        (self.measured.numbers.start..cut.start, cut.filter(move |n| self.due(*n) < instant))
    }

    /// How many measured arrivals are due before `instant`.
    pub fn count_before(&self, instant: Offset) -> u64 {
        let (whole, rest) = self.due_before(instant);
        whole.end - whole.start + rest.count() as u64
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn segment(seconds: u64, from: &str, to: &str) -> Segment {
        Segment { duration: Duration::from_secs(seconds), from: from.parse().unwrap(), to: to.parse().unwrap() }
    }

    fn timetable(segments: &[Segment], spacing: Spacing) -> Timetable {
        Schedule { warmup: Segment::default(), segments: segments.to_vec(), spacing }.timetable(Seed(1))
    }

    fn everything(timetable: &Timetable) -> Vec<Arrival> {
        timetable.arrivals(&Share::new(vec![0], 1).unwrap(), Offset::EVER).collect()
    }

    #[test]
    fn totals_are_exact() {
        for (seconds, rate, total) in
            [(60, "50", 3000), (100, "1.1", 110), (30, "0.1", 3), (31, "0.1", 4), (180, "1/m", 3)]
        {
            assert_eq!(timetable(&[segment(seconds, rate, rate)], Spacing::Even).measured(), 0..total);
        }
    }

    #[test]
    fn a_ramp_follows_its_integral() {
        let ramp = timetable(&[segment(10, "0", "100"), segment(10, "100", "0")], Spacing::Even);
        let seconds = [0, 5, 125, 500, 875, 995].map(|n| ramp.due(n));
        assert_eq!(seconds, [0, 1, 5, 10, 15, 19].map(Offset::from_seconds));
    }

    #[test]
    fn nothing_arrives_while_the_rate_is_zero() {
        let gaps = [segment(5, "0", "0"), segment(2, "1", "1"), segment(5, "0", "0"), segment(1, "1", "1")];
        let due: Vec<_> = everything(&timetable(&gaps, Spacing::Even)).iter().map(|arrival| arrival.due).collect();
        assert_eq!(due, [5, 6, 12].map(Offset::from_seconds));
    }

    #[test]
    fn poisson_gaps_are_exponential() {
        let arrivals = everything(&timetable(&[segment(50, "1000", "1000")], Spacing::Poisson));
        let gaps: Vec<_> = arrivals.windows(2).map(|pair| pair[1].due.since(pair[0].due)).collect();
        for millis in [0.1f64, 1.0, 3.0] {
            let longer = gaps.iter().filter(|gap| gap.as_secs_f64() * 1e3 > millis).count();
            let share = longer as f64 / gaps.len() as f64;
            assert!((share - (-millis).exp()).abs() < 0.01, "{share} of the gaps exceed {millis} ms");
        }
    }

    fn schedules() -> impl Strategy<Value = Schedule> {
        let rate = || prop_oneof![Just(0), 1..30u32, 1..20_000u32].prop_map(|tenths| f64::from(tenths) / 10.0);
        let segment = move || {
            (1..3000u64, rate(), rate()).prop_map(|(millis, from, to)| Segment {
                duration: Duration::from_millis(millis),
                from: from.to_string().parse().unwrap(),
                to: to.to_string().parse().unwrap(),
            })
        };
        let spacing = prop_oneof![Just(Spacing::Even), Just(Spacing::Poisson)];
        (segment(), prop::collection::vec(segment(), 1..5), spacing)
            .prop_map(|(warmup, segments, spacing)| Schedule { warmup, segments, spacing })
            .prop_filter("needs arrivals", |schedule| schedule.check().is_ok())
    }

    proptest! {
        #![proptest_config(crate::seeded(96))]

        #[test]
        fn shares_add_up_to_the_schedule(
            schedule in schedules(), seed: u64, owners in prop::collection::vec(0..7usize, 1..30),
        ) {
            let timetable = schedule.timetable(Seed(seed));
            let mut union = Vec::new();
            for worker in 0..7 {
                let places = (0..).zip(&owners).filter(|(_, owner)| **owner == worker).map(|(place, _)| place);
                let Some(share) = Share::new(places.collect(), owners.len() as u32) else { continue };
                let arrivals: Vec<_> = timetable.arrivals(&share, Offset::EVER).collect();
                prop_assert!(arrivals.is_sorted_by_key(|arrival| arrival.due));
                union.extend(arrivals);
            }
            union.sort_by_key(|arrival| arrival.n);
            let whole: Vec<_> = (0..timetable.measured().end).map(|n| Arrival { due: timetable.due(n), n }).collect();
            prop_assert_eq!(union, whole);
        }

        #[test]
        fn each_arrival_lies_inside_its_phase(schedule in schedules(), seed: u64) {
            let timetable = schedule.timetable(Seed(seed));
            for Arrival { due, n } in everything(&timetable) {
                let phase = match timetable.measured().contains(&n) {
                    true => Offset::ZERO..Offset::ZERO + schedule.duration(),
                    false => Offset::ZERO - schedule.warmup.duration..Offset::ZERO,
                };
                prop_assert!(phase.contains(&due));
            }
        }

        #[test]
        fn a_share_can_be_taken_up_at_any_instant(schedule in schedules(), seed: u64, millis in -3100..13_000i64) {
            let (timetable, share) = (schedule.timetable(Seed(seed)), Share::new(vec![1, 5], 7).unwrap());
            let from = Offset(millis * 1_000_000);
            let rest = timetable.arrivals(&share, Offset::EVER).filter(|arrival| arrival.due >= from);
            prop_assert!(timetable.arrivals(&share, from).eq(rest));
        }

        #[test]
        fn counting_agrees_with_listing(schedule in schedules(), seed: u64, millis in -100..13_000i64) {
            let (timetable, instant) = (schedule.timetable(Seed(seed)), Offset(millis * 1_000_000));
            let listed = timetable.measured().filter(|n| timetable.due(*n) < instant).count();
            prop_assert_eq!(timetable.count_before(instant), listed as u64);
        }
    }
}
