//! How far a call got.

use std::time::Instant;

use mcpramp_model::walk::Leg;

/// Belongs to the caller, so that it can still be read after the call's future was dropped.
#[derive(Debug, Default)]
pub struct CallLog {
    /// When the first request was handed to the transport.
    pub sent_at: Option<Instant>,
    /// Whether the call is waiting for its turn under a cap.
    pub is_queued: bool,
    pub round_trips: u32,
    /// Start this as an empty list to have each round trip's result kept.
    pub legs: Option<Vec<Leg>>,
}

impl CallLog {
    pub fn keeping_results() -> Self {
        Self { legs: Some(Vec::new()), ..Self::default() }
    }

    pub(crate) fn note_send(&mut self, now: Instant) {
        self.sent_at.get_or_insert(now);
        self.round_trips += 1;
    }
}
