//! What agents measure. Everything here merges, and its size does not grow with the number of calls.

mod collator;
mod distribution;
mod failure;
mod interval;
mod packed;
mod packed_records;
mod record;
mod sample;
mod tally;
mod timeline;
mod totals;
mod transport;

pub use collator::{Collator, OutOfOrder};
pub use distribution::{CorruptHistogram, Distribution, Summary, micros, millis, seconds};
pub use failure::{ClassCounts, ErrorClass, ErrorGroup, ErrorGroups, Failure};
pub use interval::{Activity, Effort, Interval, SAMPLES_PER_SECOND, Usage};
pub use packed::Packed;
pub use packed_records::PackedRecords;
pub use record::{FIRST_RECORDS, Outcome, Record, RecordedStep, Records, SLOWEST_RECORDS, first_records};
pub use sample::{LargestText, TextSample};
pub use tally::{InstanceTally, Shape, StepTally, Tally};
pub use timeline::{Point, Timeline};
pub use totals::{Abort, AgentTotals, ClockOffset, Ending, Host, Second, Totals};
pub use transport::{NamedTimes, TransportTally};

/// Adds what was measured elsewhere, or at another time.
pub trait Merge {
    fn merge(&mut self, other: &Self);
}

impl Merge for u64 {
    fn merge(&mut self, other: &Self) {
        *self = self.saturating_add(*other);
    }
}

impl Merge for Option<u64> {
    fn merge(&mut self, other: &Self) {
        other.iter().for_each(|theirs| self.get_or_insert(0).merge(theirs));
    }
}

/// Merges by position.
impl<T: Merge + Default> Merge for Vec<T> {
    fn merge(&mut self, other: &Self) {
        self.resize_with(self.len().max(other.len()), T::default);
        self.iter_mut().zip(other).for_each(|(ours, theirs)| ours.merge(theirs));
    }
}

/// Merges a struct field by field. The pattern has no `..`, so a new field cannot be forgotten.
macro_rules! merge_fields {
    ($name:ident { $($summed:ident),* $(; max: $($greatest:ident),*)? }) => {
        impl $crate::measure::Merge for $name {
            fn merge(&mut self, other: &Self) {
                let Self { $($summed,)* $($($greatest,)*)? } = other;
                $(self.$summed.merge($summed);)*
                $($(self.$greatest = self.$greatest.max(*$greatest);)*)?
            }
        }
    };
}
use merge_fields;
