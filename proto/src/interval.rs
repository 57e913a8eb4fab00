//! Measurements to and from the wire.

use std::collections::HashMap;
use std::time::Duration;

use mcpramp_model::measure::{
    Activity, ClassCounts, Distribution, Effort, ErrorClass, ErrorGroup, ErrorGroups, Failure, InstanceTally, Interval,
    LargestText, Merge, NamedTimes, Packed, PackedRecords, Records, StepTally, Summary, Tally, TextSample,
    TransportTally, Usage, micros,
};
use mcpramp_model::quantity::Offset;

use crate::{Malformed, wire};

/// Far above any count of one interval, and low enough that no sum of them overflows.
const LARGEST_COUNT: u64 = 1 << 40;

/// A type of the model with a counterpart in `fleet.proto`.
pub(crate) trait Wired: Sized {
    type Wire;

    fn to_wire(&self) -> Self::Wire;
    fn from_wire(wire: Self::Wire) -> Result<Self, Malformed>;
}

/// For a struct whose fields have the same names on both sides. Both literals are complete, so neither side can gain
/// a field that the other lacks.
macro_rules! wire_fields {
    ($name:ident { $($field:ident),* }) => {
        impl Wired for $name {
            type Wire = wire::$name;

            fn to_wire(&self) -> Self::Wire {
                wire::$name { $($field: self.$field.to_wire()),* }
            }

            fn from_wire(wire: Self::Wire) -> Result<Self, Malformed> {
                Ok(Self { $($field: Wired::from_wire(wire.$field)?),* })
            }
        }
    };
}

wire_fields!(Effort { cpu_us, throttled_us });
wire_fields!(Activity { samples, worker_peak });
wire_fields!(InstanceTally {
    offered,
    succeeded,
    partial,
    failed,
    dropped,
    interrupted,
    crowded_out,
    overshot,
    latency
});
wire_fields!(StepTally {
    ok,
    errors,
    skipped,
    round_trips,
    latency,
    service,
    failure_latency,
    response_bytes,
    text_bytes,
    media_bytes,
    texts,
    largest_text,
    wait,
    transfer,
    first_progress,
    legs,
    server_timing
});
wire_fields!(TransportTally {
    dns,
    connect,
    tls,
    local_connections,
    requests,
    cold_requests,
    resent_requests,
    resumed_streams,
    sessions_opened,
    stray_responses,
    session_setup,
    sessions_closed,
    sessions_lost,
    server_requests,
    skipped_lines,
    tokens_fetched,
    token_failures
});

impl Wired for Interval {
    type Wire = wire::Interval;

    fn to_wire(&self) -> Self::Wire {
        wire::Interval {
            second: self.second,
            warmup: Some(self.warmup.to_wire()),
            measured: Some(self.measured.to_wire()),
            transport: Some(self.transport.to_wire()),
            activity: Some(self.activity.to_wire()),
            workflow_activity: self.workflow_activity.to_wire(),
            first_call_us: self.first_call.map(micros),
            busy_percent: self.busy_percent,
            records: Some(self.records.to_wire()),
            generator: Some(self.generator.to_wire()),
            target: Some(wire::Usage { memory_bytes: self.target.memory_bytes, millicores: self.target.millicores }),
        }
    }

    fn from_wire(wire: Self::Wire) -> Result<Self, Malformed> {
        let wire::Usage { memory_bytes, millicores } = wire.target.unwrap_or_default();
        Ok(Self {
            second: wire.second,
            warmup: Wired::from_wire(wire.warmup.unwrap_or_default())?,
            measured: Wired::from_wire(wire.measured.unwrap_or_default())?,
            transport: Wired::from_wire(wire.transport.unwrap_or_default())?,
            activity: Wired::from_wire(wire.activity.unwrap_or_default())?,
            workflow_activity: Wired::from_wire(wire.workflow_activity)?,
            first_call: wire.first_call_us.map(Duration::from_micros),
            busy_percent: wire.busy_percent,
            records: Wired::from_wire(wire.records.unwrap_or_default())?,
            generator: Wired::from_wire(wire.generator.unwrap_or_default())?,
            target: Usage { memory_bytes, millicores },
        })
    }
}

impl Wired for Records {
    type Wire = wire::Records;

    fn to_wire(&self) -> Self::Wire {
        let [slowest, traced] =
            [&self.slowest, &self.traced].map(|records| PackedRecords::from(records.clone()).into_bytes());
        wire::Records { first: self.first.clone().into_bytes(), slowest, traced }
    }

    fn from_wire(wire::Records { first, slowest, traced }: Self::Wire) -> Result<Self, Malformed> {
        let [first, slowest, traced] = [first, slowest, traced]
            .map(|bytes| PackedRecords::from_bytes(bytes).ok_or_else(|| Malformed::new("a record is unreadable")));
        Ok(Self { first: first?, slowest: slowest?.iter().collect(), traced: traced?.iter().collect() })
    }
}

impl Wired for Tally {
    type Wire = wire::Tally;

    fn to_wire(&self) -> Self::Wire {
        wire::Tally {
            workflows: self.workflows.to_wire(),
            steps: self.steps.to_wire(),
            lag: self.lag.to_wire(),
            errors: self.errors.to_wire(),
            last_completion_ns: self.last_completion.map(|offset| offset.0),
        }
    }

    fn from_wire(wire: Self::Wire) -> Result<Self, Malformed> {
        Ok(Self {
            workflows: Wired::from_wire(wire.workflows)?,
            steps: Wired::from_wire(wire.steps)?,
            lag: Wired::from_wire(wire.lag)?,
            errors: Wired::from_wire(wire.errors)?,
            last_completion: wire.last_completion_ns.map(Offset),
        })
    }
}

impl Wired for u64 {
    type Wire = Self;

    fn to_wire(&self) -> Self {
        *self
    }

    fn from_wire(count: Self) -> Result<Self, Malformed> {
        (count <= LARGEST_COUNT).then_some(count).ok_or_else(|| Malformed::new("an impossible count"))
    }
}

impl<T: Wired> Wired for Vec<T> {
    type Wire = Vec<T::Wire>;

    fn to_wire(&self) -> Self::Wire {
        self.iter().map(T::to_wire).collect()
    }

    fn from_wire(wire: Self::Wire) -> Result<Self, Malformed> {
        wire.into_iter().map(T::from_wire).collect()
    }
}

impl Wired for Distribution {
    type Wire = Option<wire::Distribution>;

    fn to_wire(&self) -> Self::Wire {
        let (buckets, Summary { min, max, sum }) = self.packed()?.into_owned().into_parts();
        Some(wire::Distribution { buckets, min, max, sum_low: sum as u64, sum_high: (sum >> 64) as u64 })
    }

    fn from_wire(wire: Self::Wire) -> Result<Self, Malformed> {
        let Some(wire::Distribution { buckets, min, max, sum_low, sum_high }) = wire else {
            return Ok(Self::default());
        };
        let sum = u128::from(sum_high) << 64 | u128::from(sum_low);
        Packed::new(buckets, Summary { min, max, sum }).map(|packed| Some(packed).into()).map_err(Malformed::new)
    }
}

impl Wired for NamedTimes {
    type Wire = HashMap<String, wire::Distribution>;

    fn to_wire(&self) -> Self::Wire {
        self.iter().filter_map(|(name, times)| Some((name.into(), times.to_wire()?))).collect()
    }

    fn from_wire(wire: Self::Wire) -> Result<Self, Malformed> {
        let mut named = Self::default();
        for (name, times) in wire {
            let times = Distribution::from_wire(Some(times))?;
            named.update(&name, |known| known.merge(&times));
        }
        Ok(named)
    }
}

impl Wired for TextSample {
    type Wire = Vec<String>;

    fn to_wire(&self) -> Self::Wire {
        self.texts().to_vec()
    }

    fn from_wire(texts: Self::Wire) -> Result<Self, Malformed> {
        let mut sample = Self::default();
        texts.iter().for_each(|text| sample.offer(text));
        Ok(sample)
    }
}

impl Wired for LargestText {
    type Wire = String;

    fn to_wire(&self) -> Self::Wire {
        self.0.clone()
    }

    fn from_wire(text: Self::Wire) -> Result<Self, Malformed> {
        Ok(Self(text))
    }
}

fn class_from_wire(class: &str) -> Result<ErrorClass, Malformed> {
    class.parse().map_err(|()| Malformed::new("an unknown class of error"))
}

impl Wired for ClassCounts {
    type Wire = HashMap<String, u64>;

    fn to_wire(&self) -> Self::Wire {
        self.iter().map(|(class, count)| (class.to_string(), count)).collect()
    }

    fn from_wire(wire: Self::Wire) -> Result<Self, Malformed> {
        let mut counts = Self::default();
        for (class, count) in wire {
            counts.add(class_from_wire(&class)?, u64::from_wire(count)?);
        }
        Ok(counts)
    }
}

impl Wired for ErrorGroups {
    type Wire = Vec<wire::ErrorGroup>;

    fn to_wire(&self) -> Self::Wire {
        let to_wire = |ErrorGroup { step, example, count }: &ErrorGroup| wire::ErrorGroup {
            step: *step as u32,
            class: example.class.to_string(),
            message: example.message.clone(),
            count: *count,
        };
        self.iter().map(to_wire).collect()
    }

    fn from_wire(wire: Self::Wire) -> Result<Self, Malformed> {
        let mut groups = Self::default();
        for wire::ErrorGroup { step, class, message, count } in wire {
            let example = Failure { class: class_from_wire(&class)?, message };
            groups.add(ErrorGroup { step: step as usize, example, count: u64::from_wire(count)? });
        }
        Ok(groups)
    }
}

#[cfg(test)]
mod tests {
    use prost::Message;

    use super::*;

    fn interval() -> Interval {
        let mut step =
            StepTally { ok: 3, round_trips: 5, latency: [7, 90_000, 12].into_iter().collect(), ..Default::default() };
        let example = Failure { class: ErrorClass::JsonRpc(-32603), message: "broken".into() };
        step.errors.add(example.class, 2);
        let mut measured = Tally { steps: vec![step], last_completion: Some(Offset(-5)), ..Default::default() };
        measured.workflows.push(InstanceTally { offered: 6, succeeded: 3, failed: 2, ..Default::default() });
        measured.errors.add(ErrorGroup { step: 0, example, count: 2 });
        let activity = Activity { samples: vec![1, 0, 4], worker_peak: 3 };
        Interval { second: -2, measured, activity, first_call: Some(Duration::from_millis(3)), ..Default::default() }
    }

    #[test]
    fn an_interval_survives_the_wire() {
        let received = wire::Interval::decode(interval().to_wire().encode_to_vec().as_slice()).unwrap();
        assert_eq!(Interval::from_wire(received).unwrap(), interval());
    }

    #[test]
    fn a_histogram_that_claims_a_huge_size_is_refused() {
        let mut wire = interval().to_wire();
        wire.measured.as_mut().unwrap().steps[0].latency.as_mut().unwrap().buckets.splice(4..4, [0xff; 8]);
        assert_eq!(
            Interval::from_wire(wire).unwrap_err().to_string(),
            "a message was malformed: a histogram is corrupt"
        );
    }
}
