//! One agent's lease, and the reading of its clock that the lease is given in.

use std::time::{Duration, Instant};

use mcpramp_model::load::Pass;
use mcpramp_model::quantity::Offset;
use mcpramp_proto::{LEASE, Pong, Renewal, Stop};

/// Just under a second, so that the coordinator's tick does not stretch it.
const RENEWAL_PERIOD: Duration = Duration::from_millis(950);
/// Beyond a round trip. A stream that takes longer to answer is taken for broken, and another is tried beside it.
const ANSWER_LIMIT: Duration = Duration::from_secs(1);
/// Two clocks part by less than one part in this many.
const DRIFT: u32 = 2000;

/// One moment on the agent's clock and on ours. Both are monotonic, so no wall clock can move them.
#[derive(Clone, Copy, Debug)]
pub struct ClockReading {
    ours: Instant,
    theirs: Duration,
    /// The two differ by at most half of this.
    pub round_trip: Duration,
}

impl ClockReading {
    pub fn new(asked_at: Instant, theirs: Duration, answered_at: Instant) -> Self {
        let round_trip = answered_at - asked_at;
        Self { ours: asked_at + round_trip / 2, theirs, round_trip }
    }

    /// An old reading gives way to a slower one once drift may have made it the less certain.
    pub fn refresh(&mut self, newer: Self) {
        if newer.round_trip <= self.round_trip + 2 * (newer.ours - self.ours) / DRIFT {
            *self = newer;
        }
    }

    fn to_theirs(self, instant: Instant) -> Duration {
        self.theirs + (instant - self.ours)
    }
}

pub(crate) struct Lease {
    clock: ClockReading,
    pass: Pass,
    /// On the agent's clock, and fixed for the pass.
    origin: Duration,
    /// Of the last renewal that was sent, whether or not it arrived: on the agent's schedule, and on our clock.
    end: Offset,
    ends_at: Instant,
    serial: u64,
    sent_at: Instant,
    state: State,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum State {
    Answered,
    Unanswered,
    Redialling,
}

impl Lease {
    pub(crate) fn new(clock: ClockReading, now: Instant) -> Self {
        let (origin, end, ends_at) = (Duration::ZERO, Offset::EVER, now + LEASE);
        Self { clock, pass: Pass::Main, origin, end, ends_at, serial: 0, sent_at: now, state: State::Answered }
    }

    pub(crate) fn begin(&mut self, pass: Pass, origin: Instant) {
        (self.pass, self.origin, self.end) = (pass, self.clock.to_theirs(origin), Offset::EVER);
    }

    /// The agent starts nothing that is due from here on.
    pub(crate) fn end(&self) -> Offset {
        self.end
    }

    pub(crate) fn has_lapsed_by(&self, instant: Instant) -> bool {
        instant >= self.ends_at
    }

    pub(crate) fn is_due(&self, now: Instant) -> bool {
        self.state == State::Answered && now >= self.sent_at + RENEWAL_PERIOD
    }

    /// It is extended only if the last one was answered, so that a silent agent's places come free.
    pub(crate) fn renewal(&mut self, acknowledged: u64, stop: Option<Stop>, now: Instant) -> Renewal {
        if self.state == State::Answered {
            (self.ends_at, self.state) = (now + LEASE, State::Unanswered);
        }
        self.end = self.end.max(Offset::ZERO + self.clock.to_theirs(self.ends_at) - self.origin);
        (self.serial, self.sent_at) = (self.serial + 1, now);
        Renewal { serial: self.serial, pass: self.pass, origin: self.origin, lease_end: self.end, acknowledged, stop }
    }

    pub(crate) fn handle_pong(&mut self, pong: Pong, now: Instant) {
        if pong.renewal == self.serial {
            self.clock.refresh(ClockReading::new(self.sent_at, pong.clock, now));
            self.state = State::Answered;
        }
    }

    /// Taking up a new stream is an answer too.
    pub(crate) fn handle_reconnection(&mut self) {
        self.state = State::Answered;
    }

    /// True once for each silence.
    pub(crate) fn take_need_to_redial(&mut self, now: Instant) -> bool {
        let is_overdue = self.state == State::Unanswered && now >= self.sent_at + self.clock.round_trip + ANSWER_LIMIT;
        if is_overdue {
            self.state = State::Redialling;
        }
        is_overdue
    }
}

#[cfg(test)]
mod tests {
    use std::time::SystemTime;

    use super::*;

    #[test]
    fn a_lease_keeps_its_length_on_a_clock_that_drifts_for_a_day() {
        let (start, trip) = (Instant::now(), Duration::from_millis(2));
        let theirs = |instant: Instant| Duration::from_secs(777) + (instant - start).mul_f64(1.0002);
        let mut lease = Lease::new(ClockReading::new(start, theirs(start), start), start);
        lease.begin(Pass::Main, start);
        for now in (0..86_400).map(|second| start + Duration::from_secs(second)) {
            let renewal = lease.renewal(0, None, now);
            let left = renewal.lease_end.since(Offset::ZERO + (theirs(now) - renewal.origin));
            assert!(left.abs_diff(LEASE) <= trip, "{left:?}");
            lease.handle_pong(
                Pong { clock: theirs(now + trip / 2), wall_clock: SystemTime::UNIX_EPOCH, renewal: renewal.serial },
                now + trip,
            );
        }
    }
}
