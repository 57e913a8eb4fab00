//! What a seed decides: the plan, and what goes wrong when.

use std::ops::Range;
use std::time::Duration;

use fastrand::Rng;
use mcpramp_model::load::{LoadOptions, Spacing, Warmup};
use mcpramp_model::mistake::Mistake;
use mcpramp_model::plan::Plan;
use mcpramp_model::quantity::Rate;

pub(super) const DURATION: Duration = Duration::from_secs(24);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Fault {
    /// Nothing gets through, and nobody is told.
    Partition,
    /// The stream breaks with all that is on it, and no other can be made.
    Reset,
    Freeze,
    Crash,
}

#[derive(Debug, Default)]
pub(super) struct Faults(Vec<(Fault, Range<Duration>)>);

pub(super) struct Script {
    pub(super) plan: Plan,
    pub(super) agents: Vec<Faults>,
    pub(super) controller: Faults,
    pub(super) cancel_at: Option<Duration>,
    /// No fault lasts over two seconds or comes soon after another, so none may lose anything.
    pub(super) is_mild: bool,
}

fn up_to(rng: &mut Rng, most: Duration) -> Duration {
    most.mul_f64(rng.f64())
}

impl Faults {
    pub(super) fn has(&self, wanted: Fault, time: Duration) -> bool {
        self.0.iter().any(|(fault, during)| *fault == wanted && during.contains(&time))
    }

    fn mild(rng: &mut Rng) -> Self {
        let fault = |start: u64| {
            let start = Duration::from_secs(start) + up_to(rng, Duration::from_secs(3));
            (
                [Fault::Partition, Fault::Reset, Fault::Freeze][rng.usize(..3)],
                start..start + up_to(rng, Duration::from_secs(2)),
            )
        };
        Self([0, 8, 16, 24].map(fault).into())
    }

    fn harsh(rng: &mut Rng, kinds: &[Fault], most: usize) -> Self {
        let faults = (0..rng.usize(..=most)).map(|_| {
            let (fault, start) = (kinds[rng.usize(..kinds.len())], up_to(rng, DURATION + Duration::from_secs(4)));
            (
                fault,
                start..if fault == Fault::Crash { Duration::MAX } else { start + up_to(rng, Duration::from_secs(9)) },
            )
        });
        Self(faults.collect())
    }
}

impl Script {
    pub(super) fn draw(rng: &mut Rng) -> Result<Self, Mistake> {
        let (count, is_mild) = (rng.usize(1..=5), rng.u8(..4) == 0);
        let load = match rng.u8(..5) {
            0 => LoadOptions {
                concurrency: Some(4),
                requests: Some(400),
                warmup: Some(Warmup::Instances(rng.u64(..80))),
                ..Default::default()
            },
            _ => LoadOptions {
                rate: Some(Rate::per_second(rng.u64(5..250))),
                duration: Some(DURATION),
                ramp_up: rng.bool().then_some(DURATION / 3),
                arrivals: rng.bool().then_some(Spacing::Poisson),
                warmup: Some(Warmup::Time(Duration::from_secs(rng.u64(..8)))),
                ..Default::default()
            },
        };
        let kinds = [Fault::Partition, Fault::Reset, Fault::Freeze, Fault::Crash];
        Ok(Self {
            plan: Plan::sample(&load)?,
            agents: (0..count)
                .map(|_| if is_mild { Faults::mild(rng) } else { Faults::harsh(rng, &kinds, 2) })
                .collect(),
            controller: if is_mild || rng.u8(..4) > 0 {
                Faults::default()
            } else {
                Faults::harsh(rng, &[Fault::Freeze], 2)
            },
            cancel_at: (!is_mild && rng.u8(..6) == 0).then(|| up_to(rng, DURATION)),
            is_mild,
        })
    }
}
