//! An HdrHistogram with its exact minimum, maximum and sum beside it.

use std::borrow::Cow;
use std::time::Duration;

use hdrhistogram::Histogram;
use hdrhistogram::serialization::{Deserializer, Serializer, V2Serializer};
use serde::{Deserialize, Serialize};

use super::{Merge, Packed};
use crate::quantity::Offset;

const SIGNIFICANT_DIGITS: u8 = 3;
/// About 50 days in microseconds. Bounds the memory of one histogram at some 270 kB.
pub(super) const HIGHEST: u64 = 1 << 42;

/// Times are held in microseconds, sizes in bytes.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(from = "Option<Packed>")]
pub struct Distribution(Option<Box<Samples>>);

#[derive(Clone, Debug)]
enum Samples {
    /// Quick to add to, but tens of kilobytes however few the samples.
    Open(Histogram<u64>, Summary),
    /// Costs only as much to keep, to send and to merge as it has buckets in use.
    Packed(Packed),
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

/// A time as records and reports give it.
pub fn millis(time: Duration) -> f64 {
    micros(time) as f64 / 1000.0
}

/// An offset as records give it: to the microsecond.
pub fn seconds(offset: Offset) -> f64 {
    (offset.0 / 1000) as f64 / 1e6
}

fn empty_histogram() -> Histogram<u64> {
    Histogram::new(SIGNIFICANT_DIGITS).expect("three digits are within the library's range")
}

impl Samples {
    fn histogram(&self) -> Cow<'_, Histogram<u64>> {
        match self {
            Self::Open(histogram, _) => Cow::Borrowed(histogram),
            Self::Packed(packed) => {
                let mut histogram = empty_histogram();
                packed.add_to(&mut histogram);
                Cow::Owned(histogram)
            }
        }
    }
}

impl Distribution {
    #[inline]
    fn open(&mut self) -> (&mut Histogram<u64>, &mut Summary) {
        if !matches!(self.0.as_deref(), Some(Samples::Open(..))) {
            self.unpack();
        }
        match self.0.as_deref_mut() {
            Some(Samples::Open(histogram, summary)) => (histogram, summary),
            _ => unreachable!("it has just been unpacked"),
        }
    }

    #[cold]
    fn unpack(&mut self) {
        let histogram = self.0.as_ref().map_or_else(empty_histogram, |samples| samples.histogram().into_owned());
        let summary = self.summary().unwrap_or(Summary { min: u64::MAX, max: 0, sum: 0 });
        self.0 = Some(Box::new(Samples::Open(histogram, summary)));
    }

    /// The form in which many statistics are quick to take.
    pub fn opened(&self) -> Self {
        Self(self.contents().map(|(histogram, summary)| Box::new(Samples::Open(histogram.into_owned(), summary))))
    }

    /// For one that is kept for long, and seldom added to.
    pub fn pack(&mut self) {
        self.0 = self.packed().map(|packed| Box::new(Samples::Packed(packed.into_owned())));
    }

    /// `None` if there are no samples.
    pub fn packed(&self) -> Option<Cow<'_, Packed>> {
        self.0.as_deref().map(|samples| match samples {
            Samples::Open(histogram, summary) => Cow::Owned(Packed::of(histogram, *summary)),
            Samples::Packed(packed) => Cow::Borrowed(packed),
        })
    }

    pub fn record(&mut self, value: u64) {
        let (value, (histogram, summary)) = (value.min(HIGHEST), self.open());
        // The histogram grows to fit, so this cannot fail.
        _ = histogram.record(value);
        summary.merge(&Summary { min: value, max: value, sum: value.into() });
    }

    pub fn record_time(&mut self, time: Duration) {
        self.record(micros(time));
    }

    pub fn count(&self) -> u64 {
        self.0.as_deref().map_or(0, |samples| match samples {
            Samples::Open(histogram, _) => histogram.len(),
            Samples::Packed(packed) => packed.count(),
        })
    }

    pub fn summary(&self) -> Option<Summary> {
        self.0.as_deref().map(|samples| match samples {
            Samples::Open(_, summary) => *summary,
            Samples::Packed(packed) => packed.summary(),
        })
    }

    fn contents(&self) -> Option<(Cow<'_, Histogram<u64>>, Summary)> {
        Some((self.0.as_ref()?.histogram(), self.summary()?))
    }

    pub fn mean(&self) -> Option<f64> {
        self.summary().map(|summary| summary.sum as f64 / self.count() as f64)
    }

    pub fn standard_deviation(&self) -> Option<f64> {
        let (histogram, summary) = self.contents()?;
        Some(if summary.min == summary.max { 0.0 } else { histogram.stdev() })
    }

    /// The smallest value that at least this many thousandths of the samples do not exceed.
    pub fn permille(&self, permille: u16) -> Option<u64> {
        // In floating point, 0.95 x 20 is a little over 19 and would be rounded up to the wrong sample.
        self.at_rank((u128::from(self.count()) * u128::from(permille)).div_ceil(1000) as u64)
    }

    /// The sample that has this place, from 1, when all are sorted.
    pub fn at_rank(&self, rank: u64) -> Option<u64> {
        let (histogram, summary) = self.contents()?;
        let quantile = (rank as f64 - 0.5).max(0.0) / histogram.len() as f64;
        Some(histogram.value_at_quantile(quantile).clamp(summary.min, summary.max))
    }

    pub fn count_above(&self, value: u64) -> u64 {
        match self.contents() {
            Some((histogram, summary)) if summary.max > value => {
                histogram.count_between(histogram.next_non_equivalent(value), summary.max)
            }
            _ => 0,
        }
    }

    /// The buckets in HdrHistogram's V2 encoding, and the summary. `None` if there are no samples.
    pub fn encode(&self) -> Option<(Vec<u8>, Summary)> {
        let ((histogram, summary), mut bytes) = (self.contents()?, Vec::new());
        V2Serializer::new().serialize(&histogram, &mut bytes).ok()?;
        Some((bytes, summary))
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
        if !header_is_ours {
            return Err(CorruptHistogram);
        }
        let histogram = Deserializer::new().deserialize(&mut bytes).map_err(|_| CorruptHistogram)?;
        let (buckets, summary) = Packed::of(&histogram, summary).into_parts();
        Ok(Self::from(Some(Packed::new(buckets, summary)?)).opened())
    }
}

impl Merge for Summary {
    fn merge(&mut self, other: &Self) {
        *self = Self {
            min: self.min.min(other.min),
            max: self.max.max(other.max),
            sum: self.sum.saturating_add(other.sum),
        };
    }
}

impl Merge for Distribution {
    fn merge(&mut self, other: &Self) {
        let (Some(theirs), Some(their_summary)) = (other.0.as_deref(), other.summary()) else { return };
        if self.0.is_none() {
            return self.clone_from(other);
        }
        let (histogram, summary) = self.open();
        match theirs {
            // Both have the same precision, and ours grows to fit.
            Samples::Open(theirs, _) => _ = histogram.add(theirs),
            Samples::Packed(theirs) => theirs.add_to(histogram),
        }
        summary.merge(&their_summary);
    }
}

impl PartialEq for Distribution {
    fn eq(&self, other: &Self) -> bool {
        self.packed() == other.packed()
    }
}

impl Serialize for Distribution {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.packed().serialize(serializer)
    }
}

impl From<Option<Packed>> for Distribution {
    fn from(packed: Option<Packed>) -> Self {
        Self(packed.map(|packed| Box::new(Samples::Packed(packed))))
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
        fn packing_changes_no_sum(first in values(), second in values()) {
            let packed = |values: &[u64]| {
                let json = serde_json::to_string(&Distribution::from_iter(values.iter().copied())).unwrap();
                serde_json::from_str::<Distribution>(&json).unwrap()
            };
            let mut sum = packed(&first);
            sum.merge(&packed(&second));
            prop_assert_eq!(sum, first.into_iter().chain(second).collect());
        }

        #[test]
        fn damaged_buckets_are_refused_or_are_usable(values in values(), at: prop::sample::Index, byte: u8) {
            let (mut bytes, summary) = Distribution::from_iter(values).packed().unwrap().into_owned().into_parts();
            prop_assert_eq!(Packed::new(bytes[..at.index(bytes.len())].into(), summary), Err(CorruptHistogram));
            *at.get_mut(&mut bytes) = byte;
            if let Ok(packed) = Packed::new(bytes, summary) {
                prop_assert!((summary.min..=summary.max).contains(&Distribution::from(Some(packed)).permille(500).unwrap()));
            }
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
