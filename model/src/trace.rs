//! W3C trace context for a sample of the instances. Ids follow from the run's id and the instance's number.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::random::Seed;

/// Which instances are traced: this share of them, but no more than so many a second over the whole fleet.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Sampling {
    pub share: f64,
    pub most_per_s: f64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct TraceId(pub u128);

/// Gives the trace ids of one run.
#[derive(Clone, Copy)]
pub struct TraceIds([Seed; 2]);

impl TraceIds {
    pub fn new(run_id: &str) -> Self {
        Self([1, 2].map(|half| Seed::of_text(run_id).derive(half)))
    }

    /// No id is all zeros, which would be invalid.
    pub fn of(self, n: u64) -> TraceId {
        let [high, low] = self.0.map(|seed| u128::from(seed.bits(n)));
        TraceId((high << 64 | low).max(1))
    }
}

impl TraceId {
    pub fn is_within(self, share: f64) -> bool {
        Seed(self.0 as u64).fraction(0) < share
    }

    /// Of the step with this place in the plan, or of the whole instance.
    pub fn span(self, step: Option<usize>) -> u64 {
        Seed(self.0 as u64).bits(step.map_or(1, |step| step as u64 + 2)).max(1)
    }

    pub fn traceparent(self, step: usize) -> String {
        format!("00-{self}-{:016x}-01", self.span(Some(step)))
    }
}

impl fmt::Display for TraceId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:032x}", self.0)
    }
}

impl From<TraceId> for String {
    fn from(id: TraceId) -> Self {
        id.to_string()
    }
}

impl TryFrom<String> for TraceId {
    type Error = std::num::ParseIntError;

    fn try_from(hex: String) -> Result<Self, Self::Error> {
        u128::from_str_radix(&hex, 16).map(Self)
    }
}
