//! Puts a limit on whatever a step waits for: its timeout, and the end of the run.

use std::cell::Cell;
use std::pin::pin;
use std::time::{Duration, Instant};

use futures_util::future::{Either, select};
use mcpramp_client::{Fault, Reply, Session};
use mcpramp_model::measure::ErrorClass;
use mcpramp_model::quantity::{Offset, show_duration};
use mcpramp_model::step::Step;
use mcpramp_proto::Stop;

use crate::clock::Clock;

/// How long after all else an interrupted instance may still take to close its own session.
const CLOSING_GRACE: Duration = Duration::from_millis(200);

pub(crate) struct Executor {
    pub(crate) clock: Clock,
    /// When whatever is still in flight is given up; and when `always` steps are too.
    cutoff: Cell<Offset>,
    final_cutoff: Cell<Offset>,
    /// Each worker sees to this itself, since after a freeze it may run before the thread that hears the controller.
    lease_end: Cell<Offset>,
}

pub(crate) enum Outcome<T = Reply> {
    Succeeded(T),
    Failed(Fault),
    /// The run was cancelled before the step ended.
    Interrupted,
}

impl<T> Outcome<T> {
    pub(crate) fn and_then<U>(self, judge: impl FnOnce(T) -> Result<U, Fault>) -> Outcome<U> {
        match self {
            Self::Succeeded(done) => judge(done).map_or_else(Outcome::Failed, Outcome::Succeeded),
            Self::Failed(fault) => Outcome::Failed(fault),
            Self::Interrupted => Outcome::Interrupted,
        }
    }
}

impl Executor {
    pub(crate) fn new(clock: Clock, lease_end: Offset) -> Self {
        Self {
            clock,
            cutoff: Cell::new(Offset::NEVER),
            final_cutoff: Cell::new(Offset::NEVER),
            lease_end: Cell::new(lease_end),
        }
    }

    pub(crate) fn lease_end(&self) -> Offset {
        self.lease_end.get()
    }

    pub(crate) fn has_lease_at(&self, now: Offset) -> bool {
        now < self.lease_end()
    }

    /// A lease that has lapsed stays so.
    pub(crate) fn renew(&self, lease_end: Offset) {
        if self.has_lease_at(self.clock.now()) {
            self.lease_end.update(|earlier| earlier.max(lease_end));
        }
    }

    /// When a step is given up. `always` steps get a while longer.
    pub(crate) fn cutoff(&self, always: bool) -> Offset {
        match always {
            true => self.final_cutoff.get().min(self.lease_end() + Stop::ORPHANED.tidying),
            false => self.cutoff.get().min(self.lease_end()),
        }
    }

    pub(crate) fn stop(&self, stop: Stop) {
        let cutoff = self.clock.now().max(stop.at) + stop.grace;
        self.cutoff.update(|earlier| earlier.min(cutoff));
        self.final_cutoff.update(|earlier| earlier.min(cutoff + stop.tidying));
        self.clock.reconsider();
    }

    /// Returns false, as soon as that is known, if the run ends before the instant.
    pub(crate) async fn think_until(&self, instant: Offset) -> bool {
        let is_in_time = || instant < self.cutoff.get();
        self.clock.alarm(|| if is_in_time() { instant.min(self.lease_end()) } else { Offset::EVER }).await;
        is_in_time() && self.has_lease_at(self.clock.now())
    }

    pub(crate) async fn close_session(&self, session: &Session) {
        select(pin!(session.close()), self.clock.alarm(|| self.cutoff(true) + CLOSING_GRACE)).await;
    }

    /// Returns the outcome, and when it was settled. The future is made here, since passing it in would copy it.
    pub(crate) async fn attempt<T, Work: Future<Output = Result<T, Fault>>>(
        &self,
        step: &Step,
        due: Offset,
        work: impl FnOnce() -> Work,
        completed_at: impl FnOnce(&T) -> Instant,
    ) -> (Outcome<T>, Offset) {
        let deadline = due + step.timeout;
        let limit = self.clock.alarm(|| deadline.min(self.cutoff(step.always)));
        let (ended, outcome) = match select(pin!(work()), limit).await {
            Either::Left((Ok(done), _)) => (self.clock.offset_of(completed_at(&done)), Outcome::Succeeded(done)),
            Either::Left((Err(fault), _)) => (self.clock.now(), Outcome::Failed(fault)),
            Either::Right(_) => (self.clock.now(), Outcome::Interrupted),
        };
        // A reply that comes too late is a timeout, whether the worker noticed the reply or the alarm first.
        if ended >= deadline {
            let message = format!("no reply within {}", show_duration(step.timeout));
            return (Outcome::Failed(Fault::new(ErrorClass::Timeout, message)), ended);
        }
        (outcome, ended)
    }
}
