//! Which of a step's results a tokenizer gets: a sample, and each that is larger than all before it.

use mcpramp_client::Keep;

/// Bounds what sampling costs a worker: at most 50 results a second, and fewer if they are large.
const BYTES_PER_SECOND: i64 = 250_000;
const COST_OF_A_TEXT: i64 = 5_000;
/// A result may grow with every call. Past this many, one must be larger by a hundredth to be taken.
const LARGEST_PER_SECOND: u32 = 50;

pub(crate) struct TextQuota {
    bytes_left: i64,
    largest_bytes: u32,
    largest_taken: u32,
}

impl TextQuota {
    pub(crate) const SAMPLED: Keep = Keep::Sample { least_bytes: 0 };

    pub(crate) fn new() -> Self {
        Self { bytes_left: BYTES_PER_SECOND, largest_bytes: 0, largest_taken: 0 }
    }

    pub(crate) fn begin_second(&mut self) {
        self.bytes_left = BYTES_PER_SECOND + self.bytes_left.min(0);
        self.largest_taken = 0;
    }

    /// For the call that is about to be made.
    pub(crate) fn keep(&mut self) -> Keep {
        if self.bytes_left <= 0 {
            return Keep::Sample { least_bytes: self.next_largest() };
        }
        self.bytes_left -= COST_OF_A_TEXT;
        Self::SAMPLED
    }

    pub(crate) fn spend(&mut self, bytes: usize) {
        self.bytes_left -= bytes as i64;
    }

    fn next_largest(&self) -> u32 {
        let margin = if self.largest_taken < LARGEST_PER_SECOND { 0 } else { self.largest_bytes / 100 };
        self.largest_bytes.saturating_add(1 + margin)
    }

    /// Returns whether this is now the largest.
    pub(crate) fn note_size(&mut self, bytes: u64) -> bool {
        let is_largest = bytes >= self.next_largest().into();
        if is_largest {
            (self.largest_bytes, self.largest_taken) = (bytes.try_into().unwrap_or(u32::MAX), self.largest_taken + 1);
        }
        is_largest
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn of_a_result_that_keeps_growing_few_are_taken_and_the_last_is_near_the_largest() {
        let mut quota = TextQuota::new();
        let taken: Vec<_> = (100_000..200_000).filter(|bytes| quota.note_size(*bytes)).collect();
        assert!(taken.len() < 150 && taken[taken.len() - 1] >= 198_000, "{taken:?}");
        quota.begin_second();
        assert!(quota.note_size(taken[taken.len() - 1] + 1));
    }
}
