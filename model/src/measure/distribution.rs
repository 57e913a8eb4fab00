//! An HdrHistogram with its exact minimum, maximum and sum beside it.

use std::time::Duration;

use hdrhistogram::Histogram;
use hdrhistogram::serialization::{Deserializer, Serializer, V2Serializer};

use serde::{Deserialize, Serialize};

use super::Merge;

const SIGNIFICANT_DIGITS: u8 = 3;
/// About 50 days in microseconds. Bounds the memory of one histogram at some 270 kB.
const HIGHEST: u64 = 1 << 42;
/// Far above any real count, and low enough that sums of counts do not overflow.
const MOST_SAMPLES: u64 = 1 << 52;

/// Times are held in microseconds, sizes in bytes.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(into = "Encoded", try_from = "Encoded")]
pub struct Distribution(Option<Box<Samples>>);

#[derive(Clone, Debug, PartialEq)]
struct Samples {
    histogram: Histogram<u64>,
    summary: Summary,
}

/// What buckets only approximate.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Summary {
    pub min: u64,
    pub max: u64,
    pub sum: u128,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("a histogram is corrupt")]
pub struct CorruptHistogram;

/// A time in the unit of a [`Distribution`], to the nearest.
pub fn micros(time: Duration) -> u64 {
    time.as_secs().saturating_mul(1_000_000).saturating_add(((time.subsec_nanos() + 500) / 1000).into())
}

impl Distribution {
    fn samples(&mut self) -> &mut Samples {
        self.0.get_or_insert_with(|| {
            let histogram = Histogram::new(SIGNIFICANT_DIGITS).expect("three digits are within the library's range");
            Box::new(Samples { histogram, summary: Summary { min: u64::MAX, max: 0, sum: 0 } })
        })
    }

    pub fn record(&mut self, value: u64) {
        let (value, Samples { histogram, summary }) = (value.min(HIGHEST), self.samples());
        // The histogram grows to fit, so this cannot fail.
        _ = histogram.record(value);
        *summary =
            Summary { min: summary.min.min(value), max: summary.max.max(value), sum: summary.sum + u128::from(value) };
    }

    pub fn record_time(&mut self, time: Duration) {
        self.record(micros(time));
    }

    pub fn count(&self) -> u64 {
        self.0.as_ref().map_or(0, |samples| samples.histogram.len())
    }

    pub fn summary(&self) -> Option<Summary> {
        self.0.as_ref().map(|samples| samples.summary)
    }

    pub fn mean(&self) -> Option<f64> {
        self.summary().map(|summary| summary.sum as f64 / self.count() as f64)
    }

    pub fn standard_deviation(&self) -> Option<f64> {
        let Samples { histogram, summary } = self.0.as_deref()?;
        Some(if summary.min == summary.max { 0.0 } else { histogram.stdev() })
    }

    /// The smallest value that at least this many thousandths of the samples do not exceed.
    pub fn permille(&self, permille: u16) -> Option<u64> {
        let Samples { histogram, summary } = self.0.as_deref()?;
        // In floating point, 0.95 x 20 is a little over 19 and would be rounded up to the wrong sample.
        let rank = (u128::from(histogram.len()) * u128::from(permille)).div_ceil(1000);
        let quantile = (rank as f64 - 0.5).max(0.0) / histogram.len() as f64;
        Some(histogram.value_at_quantile(quantile).clamp(summary.min, summary.max))
    }

    pub fn count_above(&self, value: u64) -> u64 {
        match self.0.as_deref() {
            Some(Samples { histogram, summary }) if summary.max > value => {
                histogram.count_between(histogram.next_non_equivalent(value), summary.max)
            }
            _ => 0,
        }
    }

    /// The buckets in HdrHistogram's V2 encoding, and the summary. `None` if there are no samples.
    pub fn encode(&self) -> Option<(Vec<u8>, Summary)> {
        let (Samples { histogram, summary }, mut bytes) = (self.0.as_deref()?, Vec::new());
        V2Serializer::new().serialize(histogram, &mut bytes).ok()?;
        Some((bytes, *summary))
    }

    pub fn decode(mut bytes: &[u8], summary: Summary) -> Result<Self, CorruptHistogram> {
        // The library allocates whatever the header claims, so the header is checked first.
        let field = |at: usize, length: usize| {
            bytes.get(at..at + length).map(|field| field.iter().fold(0, |value, byte| value << 8 | u64::from(*byte)))
        };
        let (cookie, payload, digits, lowest, highest) =
            (field(0, 4), field(4, 4), field(12, 4), field(16, 8), field(24, 8));
        let header_is_ours = cookie == Some(0x1c84_9313)
            && payload.map(|payload| payload + 40) == Some(bytes.len() as u64)
            && (digits, lowest) == (Some(SIGNIFICANT_DIGITS.into()), Some(1))
            && highest.is_some_and(|highest| highest <= 2 * HIGHEST);
        if !header_is_ours || summary.min > summary.max || summary.max > HIGHEST {
            return Err(CorruptHistogram);
        }
        let mut histogram: Histogram<u64> =
            Deserializer::new().deserialize(&mut bytes).map_err(|_| CorruptHistogram)?;
        let count = u128::from(histogram.len());
        let agrees_with_summary = (1..=MOST_SAMPLES).contains(&histogram.len())
            && histogram.equivalent(histogram.min(), summary.min)
            && histogram.equivalent(histogram.max(), summary.max)
            && (count * u128::from(summary.min)..=count * u128::from(summary.max)).contains(&summary.sum);
        histogram.auto(true);
        agrees_with_summary.then(|| Self(Some(Box::new(Samples { histogram, summary })))).ok_or(CorruptHistogram)
    }
}

impl Merge for Distribution {
    fn merge(&mut self, other: &Self) {
        let Some(theirs) = other.0.as_deref() else { return };
        let Samples { histogram, summary } = self.samples();
        // Both have the same precision, and ours grows to fit.
        _ = histogram.add(&theirs.histogram);
        *summary = Summary {
            min: summary.min.min(theirs.summary.min),
            max: summary.max.max(theirs.summary.max),
            sum: summary.sum.saturating_add(theirs.summary.sum),
        };
    }
}

type Encoded = Option<(Vec<u8>, Summary)>;

impl From<Distribution> for Encoded {
    fn from(distribution: Distribution) -> Self {
        distribution.encode()
    }
}

impl TryFrom<Encoded> for Distribution {
    type Error = CorruptHistogram;

    fn try_from(encoded: Encoded) -> Result<Self, CorruptHistogram> {
        encoded.map_or(Ok(Self::default()), |(bytes, summary)| Self::decode(&bytes, summary))
    }
}

impl FromIterator<u64> for Distribution {
    fn from_iter<Values: IntoIterator<Item = u64>>(values: Values) -> Self {
        let mut distribution = Self::default();
        values.into_iter().for_each(|value| distribution.record(value));
        distribution
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn values() -> impl Strategy<Value = Vec<u64>> {
        prop::collection::vec(prop_oneof![0..3000u64, 0..100_000_000u64, Just(u64::MAX)], 1..200)
    }

    proptest! {
        #![proptest_config(crate::seeded(64))]

        #[test]
        fn a_percentile_is_the_nearest_rank_to_three_digits(mut values in values(), permille in 1..=1000u16) {
            let found = Distribution::from_iter(values.iter().copied()).permille(permille).unwrap();
            values.sort_unstable();
            let exact = values[(values.len() * usize::from(permille)).div_ceil(1000) - 1].min(HIGHEST);
            prop_assert!(found >= exact && found - exact <= exact / 1000, "{found} is not {exact}");
        }

        #[test]
        fn encoding_loses_nothing(values in values()) {
            let distribution = Distribution::from_iter(values);
            let (bytes, summary) = distribution.encode().unwrap();
            prop_assert_eq!(Distribution::decode(&bytes, summary), Ok(distribution));
        }

        #[test]
        fn a_damaged_encoding_is_refused_or_is_usable(values in values(), at: prop::sample::Index, byte: u8) {
            let (mut bytes, summary) = Distribution::from_iter(values).encode().unwrap();
            prop_assert_eq!(Distribution::decode(&bytes[..at.index(bytes.len())], summary), Err(CorruptHistogram));
            *at.get_mut(&mut bytes) = byte;
            if let Ok(decoded) = Distribution::decode(&bytes, summary) {
                prop_assert!((summary.min..=summary.max).contains(&decoded.permille(500).unwrap()));
            }
        }
    }

    #[test]
    fn no_samples_have_no_statistics() {
        let empty = Distribution::default();
        assert_eq!((empty.count(), empty.mean(), empty.permille(500), empty.summary()), (0, None, None, None));
    }

    #[test]
    fn counting_above_a_value_leaves_that_value_out() {
        assert_eq!(Distribution::from_iter([5, 20_000, 20_100, 90_000]).count_above(20_000), 2);
    }
}
