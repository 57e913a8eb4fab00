//! Records to and from the wire. A run's first second has thousands, so they are converted one at a time.

use mcpramp_model::measure::{Outcome, Record, RecordedStep, Records};
use prost::Message;

use crate::interval::class_from_wire;
use crate::{Malformed, wire};

/// In the order of `wire::Outcome`.
const OUTCOMES: [Outcome; 5] =
    [Outcome::Succeeded, Outcome::Partial, Outcome::Failed, Outcome::Dropped, Outcome::Interrupted];

fn encode(records: &[Record]) -> Vec<u8> {
    let step = |step: &RecordedStep| wire::RecordedStep {
        step: step.name as u32,
        due_s: step.due_s,
        latency_ms: step.latency_ms,
        error: step.error.map(|class| class.to_string()),
        message: step.message.as_deref().map(String::from),
    };
    let record = |record: &Record| wire::Record {
        n: record.n,
        workflow: record.workflow as u32,
        due_s: record.due_s,
        outcome: OUTCOMES.iter().position(|outcome| *outcome == record.outcome).unwrap_or_default() as i32,
        latency_ms: record.latency_ms,
        trace_id: record.trace_id.map(String::from),
        steps: record.steps.iter().map(step).collect(),
    };
    records.iter().flat_map(|each| record(each).encode_length_delimited_to_vec()).collect()
}

/// JSON has no other numbers, and a record must be saved as that.
fn finite(number: f64) -> Result<f64, Malformed> {
    if number.is_finite() { Ok(number) } else { Err(Malformed::new("a record's time is not a number")) }
}

fn decode(mut bytes: &[u8]) -> Result<Vec<Record>, Malformed> {
    let (mut records, malformed) = (Vec::new(), || Malformed::new("a record is unreadable"));
    while !bytes.is_empty() {
        let record = wire::Record::decode_length_delimited(&mut bytes).map_err(|_| malformed())?;
        let mut steps = Vec::with_capacity(record.steps.len());
        for step in record.steps {
            steps.push(RecordedStep {
                name: step.step as usize,
                due_s: finite(step.due_s)?,
                latency_ms: finite(step.latency_ms)?,
                error: step.error.as_deref().map(class_from_wire).transpose()?,
                message: step.message.map(Into::into),
            });
        }
        records.push(Record {
            n: record.n,
            workflow: record.workflow as usize,
            due_s: finite(record.due_s)?,
            outcome: *OUTCOMES.get(record.outcome as usize).ok_or_else(malformed)?,
            latency_ms: record.latency_ms.map(finite).transpose()?,
            trace_id: record.trace_id.map(TryInto::try_into).transpose().map_err(|_| malformed())?,
            steps,
        });
    }
    Ok(records)
}

pub(crate) fn to_wire(Records { first, slowest, traced }: &Records) -> wire::Records {
    wire::Records { first: encode(first), slowest: encode(slowest), traced: encode(traced) }
}

pub(crate) fn from_wire(wire::Records { first, slowest, traced }: &wire::Records) -> Result<Records, Malformed> {
    Ok(Records { first: decode(first)?, slowest: decode(slowest)?, traced: decode(traced)? })
}

#[cfg(test)]
mod tests {
    use mcpramp_model::measure::ErrorClass;
    use mcpramp_model::trace::TraceIds;

    use super::*;

    #[test]
    fn records_come_back_as_they_were_and_broken_ones_are_refused() {
        let step = RecordedStep {
            name: 2,
            due_s: 0.5,
            latency_ms: 7.25,
            error: Some(ErrorClass::Http(503)),
            message: Some("no".into()),
        };
        let trace_id = Some(TraceIds::new("run").of(9));
        let record = |outcome| Record {
            n: 9,
            workflow: 1,
            due_s: 0.5,
            outcome,
            latency_ms: Some(0.0),
            trace_id,
            steps: vec![step.clone()],
        };
        let records = OUTCOMES.map(record);
        assert_eq!(decode(&encode(&records)).unwrap(), records);
        assert!(decode(&encode(&records)[..20]).is_err());
        assert!(decode(&encode(&[Record { due_s: f64::NAN, ..record(Outcome::Failed) }])).is_err());
    }
}
