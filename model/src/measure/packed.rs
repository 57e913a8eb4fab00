//! A histogram as only the buckets that are in use: the form in which one travels and rests.

use base64::prelude::{BASE64_STANDARD, Engine};
use hdrhistogram::Histogram;
use integer_encoding::VarInt;
use serde::{Deserialize, Serialize};

use super::distribution::{CorruptHistogram, HIGHEST, Summary};

/// Far above any real count, and low enough that sums of counts do not overflow.
const MOST_SAMPLES: u64 = 1 << 52;

/// It has samples, and they agree with its summary.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(into = "(String, Summary)", try_from = "(String, Summary)")]
pub struct Packed {
    /// From the lowest, two varints each: how far its highest value lies above that of the one before, and its count.
    buckets: Box<[u8]>,
    count: u64,
    summary: Summary,
}

/// Values up to 2,047 have a bucket each, and from there on each doubling has 1,024.
fn top_of_bucket(value: u64) -> u64 {
    value | ((1 << ((value | 2047).ilog2() - 10)) - 1)
}

/// Takes the next gap and count.
fn next_bucket(bytes: &mut &[u8]) -> Option<(u64, u64)> {
    let mut next =
        || u64::decode_var(bytes).inspect(|(_, length)| *bytes = &bytes[*length..]).map(|(number, _)| number);
    Some((next()?, next()?))
}

impl Packed {
    pub fn new(buckets: Vec<u8>, summary: Summary) -> Result<Self, CorruptHistogram> {
        let (Summary { min, max, sum }, mut rest) = (summary, buckets.as_slice());
        let mut add_up = || {
            let (mut top, mut count) =
                next_bucket(&mut rest).filter(|(top, count)| *top == top_of_bucket(min) && *count > 0)?;
            while !rest.is_empty() {
                let (gap, more) = next_bucket(&mut rest).filter(|(gap, more)| *gap > 0 && *more > 0)?;
                (top, count) = (top.checked_add(gap)?, count.checked_add(more)?);
            }
            (top == top_of_bucket(max) && max <= HIGHEST && count <= MOST_SAMPLES).then_some(count)
        };
        let count = add_up().filter(|count| {
            (u128::from(*count) * u128::from(min)..=u128::from(*count) * u128::from(max)).contains(&sum)
        });
        Ok(Self { count: count.ok_or(CorruptHistogram)?, buckets: buckets.into(), summary })
    }

    pub(super) fn of(histogram: &Histogram<u64>, summary: Summary) -> Self {
        let (mut buckets, mut before, mut digits) = (Vec::new(), 0, [0; 10]);
        for bucket in histogram.iter_recorded() {
            let top = bucket.value_iterated_to();
            for number in [top - std::mem::replace(&mut before, top), bucket.count_at_value()] {
                let length = number.encode_var(&mut digits);
                buckets.extend_from_slice(&digits[..length]);
            }
        }
        Self { buckets: buckets.into(), count: histogram.len(), summary }
    }

    pub fn into_parts(self) -> (Vec<u8>, Summary) {
        (self.buckets.into(), self.summary)
    }

    pub(super) fn count(&self) -> u64 {
        self.count
    }

    pub(super) fn summary(&self) -> Summary {
        self.summary
    }

    pub(super) fn add_to(&self, histogram: &mut Histogram<u64>) {
        // The histogram grows to fit, so recording cannot fail. This makes it grow only once.
        _ = histogram.record_n(self.summary.max, 0);
        let (mut rest, mut top) = (&*self.buckets, 0);
        while let Some((gap, count)) = next_bucket(&mut rest) {
            top += gap;
            _ = histogram.record_n(top, count);
        }
    }
}

impl From<Packed> for (String, Summary) {
    fn from(packed: Packed) -> Self {
        (BASE64_STANDARD.encode(packed.buckets), packed.summary)
    }
}

impl TryFrom<(String, Summary)> for Packed {
    type Error = CorruptHistogram;

    fn try_from((buckets, summary): (String, Summary)) -> Result<Self, CorruptHistogram> {
        Self::new(BASE64_STANDARD.decode(buckets).map_err(|_| CorruptHistogram)?, summary)
    }
}
