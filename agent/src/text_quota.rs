//! Which of a step's results a tokenizer gets: a sample, and each that is larger than all before it.

use mcpramp_client::Keep;

/// Bounds what sampling costs a worker: at most 50 results a second, and fewer if they are large.
const BYTES_PER_SECOND: i64 = 250_000;
const COST_OF_A_TEXT: i64 = 5_000;

#[derive(Clone)]
pub(crate) struct TextQuota {
    bytes_left: i64,
    largest_bytes: u32,
}

impl TextQuota {
    pub(crate) const SAMPLED: Keep = Keep::Sample { least_bytes: 0 };

    pub(crate) fn new() -> Self {
        Self { bytes_left: BYTES_PER_SECOND, largest_bytes: 0 }
    }

    pub(crate) fn begin_second(&mut self) {
        self.bytes_left = BYTES_PER_SECOND + self.bytes_left.min(0);
    }

    /// For the call that is about to be made.
    pub(crate) fn keep(&mut self) -> Keep {
        if self.bytes_left <= 0 {
            return Keep::Sample { least_bytes: self.largest_bytes.saturating_add(1) };
        }
        self.bytes_left -= COST_OF_A_TEXT;
        Self::SAMPLED
    }

    pub(crate) fn spend(&mut self, bytes: usize) {
        self.bytes_left -= bytes as i64;
    }

    /// Returns whether no result so far was as large.
    pub(crate) fn note_size(&mut self, bytes: u64) -> bool {
        let before = self.largest_bytes;
        self.largest_bytes = before.max(bytes.try_into().unwrap_or(u32::MAX));
        self.largest_bytes > before
    }
}
