//! What happened on the way, beside a call's outcome.

use std::cell::RefCell;
use std::rc::Rc;
use std::time::{Duration, Instant};

use mcpramp_model::measure::TransportTally;
use mcpramp_model::walk::Leg;

/// Belongs to the caller, so that it can still be read after the call's future was dropped.
#[derive(Debug, Default)]
pub struct CallLog {
    pub keep: Keep,
    /// When the first request was handed to the transport.
    pub sent_at: Option<Instant>,
    pub(crate) last_sent_at: Option<Instant>,
    /// Whether the call is waiting for its turn under a cap.
    pub is_queued: bool,
    pub(crate) had_to_connect: bool,
    pub round_trips: u32,
    /// The results are null unless [`Keep::Legs`] asks for them. Otherwise, a call of one round trip has no legs.
    pub legs: Vec<Leg>,
    /// Summed over the HTTP round trips that succeeded.
    pub phases: Option<Phases>,
    pub first_progress_at: Option<Instant>,
    /// From the server's `Server-Timing` headers.
    pub server_timing: Vec<(String, Duration)>,
}

/// How much of what the server said is built into a tree.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Keep {
    #[default]
    Nothing,
    /// A result with at least so many bytes of text, if a tree can hold it: being sampled changes no outcome.
    Sample { least_bytes: u32 },
    /// The call fails if no tree can hold its result.
    Result,
    /// The result of each round trip too.
    Legs,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Phases {
    /// From the send to the first byte of the response.
    pub wait: Duration,
    /// From there to its last.
    pub transfer: Duration,
}

impl CallLog {
    pub fn keeping(keep: Keep) -> Self {
        Self { keep, ..Self::default() }
    }

    pub(crate) fn note_send(&mut self, now: Instant) {
        self.sent_at.get_or_insert(now);
        self.last_sent_at = Some(now);
        self.round_trips += 1;
    }

    pub(crate) fn note_response(&mut self, began_at: Instant, received_at: Instant) {
        let phases = self.phases.get_or_insert_default();
        phases.wait += began_at - self.last_sent_at.unwrap_or(began_at);
        phases.transfer += received_at - began_at;
    }
}

/// Counts for all the connections and sessions of one thread. Clones are handles on the same counts.
#[derive(Clone, Debug, Default)]
pub struct TransportLog(Rc<RefCell<TransportTally>>);

impl TransportLog {
    pub(crate) fn note(&self, change: impl FnOnce(&mut TransportTally)) {
        change(&mut self.0.borrow_mut());
    }

    /// What has been counted since this was last called.
    pub fn take(&self) -> TransportTally {
        self.0.take()
    }
}
