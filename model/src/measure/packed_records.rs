//! Records in an eighth of their size: the form in which they travel, and in which the first thousands rest.

use prost::Message;
use serde::{Deserialize, Serialize};

use super::{Merge, Outcome, Record, RecordedStep};
use crate::trace::TraceId;

const OUTCOMES: [Outcome; 5] =
    [Outcome::Succeeded, Outcome::Partial, Outcome::Failed, Outcome::Dropped, Outcome::Interrupted];

/// In JSON, this is a plain list of records.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(from = "Vec<Record>")]
pub struct PackedRecords {
    /// A run of length-delimited [`PackedRecord`]s, all of which can be read.
    bytes: Vec<u8>,
    count: usize,
}

#[derive(Message)]
struct PackedRecord {
    #[prost(uint64)]
    n: u64,
    #[prost(uint32)]
    workflow: u32,
    #[prost(sint64)]
    due_us: i64,
    #[prost(uint32)]
    outcome: u32,
    #[prost(uint64, optional)]
    latency_us: Option<u64>,
    #[prost(string, optional)]
    trace_id: Option<String>,
    #[prost(message, repeated)]
    steps: Vec<PackedStep>,
}

#[derive(Message)]
struct PackedStep {
    #[prost(uint32)]
    step: u32,
    #[prost(sint64)]
    due_us: i64,
    #[prost(uint64)]
    latency_us: u64,
    #[prost(string, optional)]
    error: Option<String>,
    #[prost(string, optional)]
    message: Option<String>,
}

fn micros_of_seconds(seconds: f64) -> i64 {
    (seconds * 1e6).round() as i64
}

fn pack(record: &Record) -> PackedRecord {
    let of_millis = |ms: f64| (ms * 1e3).round() as u64;
    let step = |step: &RecordedStep| PackedStep {
        step: step.name as u32,
        due_us: micros_of_seconds(step.due_s),
        latency_us: of_millis(step.latency_ms),
        error: step.error.map(|class| class.to_string()),
        message: step.message.as_deref().map(String::from),
    };
    PackedRecord {
        n: record.n,
        workflow: record.workflow as u32,
        due_us: micros_of_seconds(record.due_s),
        outcome: OUTCOMES.iter().position(|outcome| *outcome == record.outcome).unwrap_or_default() as u32,
        latency_us: record.latency_ms.map(of_millis),
        trace_id: record.trace_id.map(String::from),
        steps: record.steps.iter().map(step).collect(),
    }
}

fn unpack_next(bytes: &mut &[u8]) -> Option<Record> {
    let record = PackedRecord::decode_length_delimited(bytes).ok()?;
    let step = |step: PackedStep| {
        Some(RecordedStep {
            name: step.step as usize,
            due_s: step.due_us as f64 / 1e6,
            latency_ms: step.latency_us as f64 / 1e3,
            error: step.error.map(|class| class.parse()).transpose().ok()?,
            message: step.message.map(Into::into),
        })
    };
    Some(Record {
        n: record.n,
        workflow: record.workflow as usize,
        due_s: record.due_us as f64 / 1e6,
        outcome: *OUTCOMES.get(record.outcome as usize)?,
        latency_ms: record.latency_us.map(|micros| micros as f64 / 1e3),
        trace_id: record.trace_id.map(TraceId::try_from).transpose().ok()?,
        steps: record.steps.into_iter().map(step).collect::<Option<_>>()?,
    })
}

impl PackedRecords {
    /// `None` if any of them is unreadable.
    pub fn from_bytes(bytes: Vec<u8>) -> Option<Self> {
        let (mut rest, mut count) = (bytes.as_slice(), 0);
        while !rest.is_empty() {
            count += unpack_next(&mut rest).map(|_| 1)?;
        }
        Some(Self { bytes, count })
    }

    pub fn into_bytes(self) -> Vec<u8> {
        self.bytes
    }

    pub fn push(&mut self, record: &Record) {
        // A vector always has room.
        _ = pack(record).encode_length_delimited(&mut self.bytes);
        self.count += 1;
    }

    pub fn count(&self) -> usize {
        self.count
    }

    pub fn iter(&self) -> impl Iterator<Item = Record> + '_ {
        let mut rest = self.bytes.as_slice();
        (0..self.count).map_while(move |_| unpack_next(&mut rest))
    }

    /// Leaves this many of those that were due first.
    pub(super) fn keep_earliest(&mut self, most: usize) {
        if self.count > most {
            let turn = |record: &Record| (micros_of_seconds(record.due_s), record.n);
            let first_left_out = *Vec::from_iter(self.iter().map(|record| turn(&record))).select_nth_unstable(most).1;
            *self = self.iter().filter(|record| turn(record) < first_left_out).collect();
        }
    }
}

impl Merge for PackedRecords {
    fn merge(&mut self, other: &Self) {
        self.bytes.extend_from_slice(&other.bytes);
        self.count += other.count;
    }
}

impl FromIterator<Record> for PackedRecords {
    fn from_iter<Each: IntoIterator<Item = Record>>(records: Each) -> Self {
        let mut packed = Self::default();
        records.into_iter().for_each(|record| packed.push(&record));
        packed
    }
}

impl From<Vec<Record>> for PackedRecords {
    fn from(records: Vec<Record>) -> Self {
        Self::from_iter(records)
    }
}

impl Serialize for PackedRecords {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.iter())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::measure::ErrorClass;
    use crate::trace::TraceIds;

    fn record(n: u64, due_s: f64, outcome: Outcome) -> Record {
        let (error, message) = (Some(ErrorClass::Http(503)), Some("no".into()));
        let steps = vec![RecordedStep { name: 2, due_s, latency_ms: 7.251, error, message }];
        Record {
            n,
            workflow: 1,
            due_s,
            outcome,
            latency_ms: Some(0.0),
            trace_id: Some(TraceIds::new("run").of(n)),
            steps,
        }
    }

    #[test]
    fn records_come_back_as_they_were_and_broken_ones_are_refused() {
        let records = OUTCOMES.map(|outcome| record(9, 86_399.000_003, outcome));
        let bytes = PackedRecords::from_iter(records.clone()).into_bytes();
        assert_eq!(Vec::from_iter(PackedRecords::from_bytes(bytes.clone()).unwrap().iter()), records);
        assert_eq!(PackedRecords::from_bytes(bytes[..20].into()), None);
    }

    #[test]
    fn the_earliest_are_kept_and_numbers_settle_ties() {
        let due = [(4, 0.2), (3, 0.2), (1, 0.3), (2, 0.1)];
        let mut records = PackedRecords::from_iter(due.map(|(n, due_s)| record(n, due_s, Outcome::Failed)));
        records.keep_earliest(2);
        assert_eq!(Vec::from_iter(records.iter().map(|record| record.n)), [3, 2]);
    }
}
