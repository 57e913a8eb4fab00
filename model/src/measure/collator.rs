//! Merges the intervals of several sources, second by second: workers on an agent, and agents on the controller.

use std::collections::VecDeque;

use super::{Interval, Merge};

#[derive(Debug)]
pub struct Collator {
    /// The second that each source owes next; `None` once it has no more.
    owed: Vec<Option<i64>>,
    /// The second that `pending` starts with.
    first: i64,
    pending: VecDeque<Interval>,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("an interval came out of order")]
pub struct OutOfOrder;

impl Collator {
    pub fn new(sources: usize, first_second: i64) -> Self {
        Self { owed: vec![Some(first_second); sources], first: first_second, pending: VecDeque::new() }
    }

    /// Each source must give each second once and in order, so that none is counted twice or left out.
    pub fn add(&mut self, source: usize, interval: Interval) -> Result<(), OutOfOrder> {
        let owed = self.owed.get_mut(source).and_then(Option::as_mut).filter(|owed| **owed == interval.second);
        *owed.ok_or(OutOfOrder)? += 1;
        match self.pending.get_mut((interval.second - self.first) as usize) {
            Some(merged) => merged.merge(&interval),
            None => self.pending.push_back(interval),
        }
        Ok(())
    }

    pub fn retire(&mut self, source: usize) {
        if let Some(owed) = self.owed.get_mut(source) {
            *owed = None;
        }
    }

    /// The earliest second that no source has anything more to add to.
    pub fn pop(&mut self) -> Option<Interval> {
        let complete = self.pending.pop_front_if(|_| self.owed.iter().flatten().all(|owed| *owed > self.first))?;
        self.first += 1;
        Some(complete)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::measure::Activity;

    fn interval(second: i64, samples: &[u64]) -> Interval {
        Interval { second, activity: Activity { samples: samples.into(), worker_peak: 0 }, ..Interval::default() }
    }

    #[test]
    fn a_second_is_complete_when_every_source_has_given_it_or_retired() {
        let mut collator = Collator::new(2, -1);
        collator.add(0, interval(-1, &[5, 0])).unwrap();
        collator.add(0, interval(0, &[1])).unwrap();
        assert_eq!(collator.pop(), None);
        collator.add(1, interval(-1, &[0, 4])).unwrap();
        assert_eq!(collator.pop().unwrap().activity.peak(), 5, "peaks at different instants do not add up");
        assert_eq!(collator.pop(), None);
        collator.retire(1);
        assert_eq!(collator.pop(), Some(interval(0, &[1])));
    }

    #[test]
    fn a_repeated_or_skipped_second_is_refused() {
        let mut collator = Collator::new(1, 0);
        collator.add(0, interval(0, &[])).unwrap();
        assert_eq!([0, 2].map(|second| collator.add(0, interval(second, &[]))), [Err(OutOfOrder), Err(OutOfOrder)]);
    }
}
