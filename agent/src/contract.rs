//! The agent's side of a run's coordination: its lease, its assignment, and what the controller has yet to acknowledge.
//!
//! It has neither sockets nor a clock.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Instant, SystemTime};

use mcpramp_model::assignment::{Assignment, Update};
use mcpramp_model::load::Pass;
use mcpramp_model::quantity::Offset;
use mcpramp_proto::{Dispatch, Notice, Pong, Receipt, Renewal, Stop, wire};

pub struct Contract {
    /// What this agent's clock counts from.
    epoch: Instant,
    serial: u64,
    terms: Option<Terms>,
    assignment: Arc<Assignment>,
    acknowledged: u64,
    unacknowledged: VecDeque<wire::Notice>,
}

/// What the latest renewal said.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Terms {
    pub pass: Pass,
    pub origin: Instant,
    pub lease_end: Offset,
    pub stop: Option<Stop>,
}

impl Terms {
    pub fn hold_at(&self, now: Instant) -> bool {
        Offset::of(now, self.origin) < self.lease_end
    }
}

impl Contract {
    pub fn new(epoch: Instant) -> Self {
        Self {
            epoch,
            serial: 0,
            terms: None,
            assignment: Arc::default(),
            acknowledged: 0,
            unacknowledged: VecDeque::new(),
        }
    }

    /// `None` until the load has been started.
    pub fn terms(&self) -> Option<Terms> {
        self.terms
    }

    pub fn assignment(&self) -> &Arc<Assignment> {
        &self.assignment
    }

    pub fn pong(&self, now: Instant, wall_clock: SystemTime) -> Notice {
        Notice::Pong(Pong { clock: now - self.epoch, wall_clock, renewal: self.serial })
    }

    /// Returns whether the renewal was taken. None is once the lease has lapsed, since the places may be another's by then.
    pub fn renew(&mut self, renewal: Renewal, now: Instant) -> bool {
        let Renewal { serial, pass, origin, lease_end, acknowledged, stop } = renewal;
        while self.acknowledged < acknowledged && self.unacknowledged.pop_front().is_some() {
            self.acknowledged += 1;
        }
        let is_taken = serial > self.serial && self.terms.is_none_or(|terms| terms.hold_at(now));
        if is_taken {
            (self.serial, self.terms) = (serial, Some(Terms { pass, origin: self.epoch + origin, lease_end, stop }));
        }
        is_taken
    }

    /// An update that is refused changes nothing.
    pub fn assign(&mut self, update: &Update) -> Receipt {
        let hash = self.assignment.updated(update).map(|updated| {
            self.assignment = updated.into();
            self.assignment.hash
        });
        Receipt { version: update.version, hash }
    }

    /// Numbers a dispatch, and keeps a copy until it is acknowledged.
    pub fn post(&mut self, dispatch: Dispatch) -> wire::Notice {
        let notice =
            wire::Notice::from(Notice::Dispatch(self.acknowledged + self.unacknowledged.len() as u64, dispatch));
        self.unacknowledged.push_back(notice.clone());
        notice
    }

    /// What a new stream begins with.
    pub fn unacknowledged(&self) -> impl ExactSizeIterator<Item = wire::Notice> {
        self.unacknowledged.iter().cloned()
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    fn renewal(serial: u64, lease_end_s: i64, acknowledged: u64) -> Renewal {
        let lease_end = Offset::from_seconds(lease_end_s);
        Renewal { serial, pass: Pass::Main, origin: Duration::ZERO, lease_end, acknowledged, stop: None }
    }

    #[test]
    fn a_late_renewal_extends_nothing_and_none_revives_a_lease() {
        let epoch = Instant::now();
        let (mut contract, at) = (Contract::new(epoch), |seconds| epoch + Duration::from_secs(seconds));
        assert!(contract.renew(renewal(1, 5, 0), at(0)) && contract.renew(renewal(3, 6, 0), at(4)));
        assert!(!contract.renew(renewal(2, 9, 0), at(5)), "it was overtaken");
        assert!(!contract.renew(renewal(4, 11, 0), at(6)) && !contract.terms().unwrap().hold_at(at(6)));
    }

    #[test]
    fn a_dispatch_is_kept_until_it_is_acknowledged() {
        let mut contract = Contract::new(Instant::now());
        let posted = [(); 3].map(|()| contract.post(Dispatch::Warmed));
        contract.renew(renewal(1, 5, 2), contract.epoch);
        assert_eq!(contract.unacknowledged().collect::<Vec<_>>(), posted[2..]);
        assert!(matches!(contract.post(Dispatch::Warmed).try_into(), Ok(Notice::Dispatch(3, _))));
    }
}
