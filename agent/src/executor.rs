//! Runs one step, for the load and for walks alike.

use std::cell::Cell;
use std::pin::pin;
use std::time::{Duration, Instant};

use futures_util::future::{Either, select};
use mcpramp_client::{CallLog, Client, Fault, Operation, Reply, Session};
use mcpramp_model::measure::ErrorClass;
use mcpramp_model::quantity::{Offset, show_duration};
use mcpramp_model::step::Step;

use crate::clock::Clock;

/// How long after the cutoff an interrupted instance may still take to close its own session.
const CLOSING_GRACE: Duration = Duration::from_millis(200);

pub(crate) struct Executor {
    pub(crate) clock: Clock,
    /// When whatever is still in flight is given up.
    cutoff: Cell<Offset>,
}

/// A step with its request compiled.
pub(crate) struct CompiledStep {
    operation: Operation,
    timeout: Duration,
}

pub(crate) enum Outcome<T = Reply> {
    Succeeded(T),
    Failed(Fault),
    /// The run was cancelled before the step ended.
    Interrupted,
}

impl CompiledStep {
    pub(crate) fn new(step: &Step, client: &Client) -> Self {
        Self { operation: client.operation(&step.action, &step.answers), timeout: step.timeout }
    }
}

impl Executor {
    pub(crate) fn new(clock: Clock) -> Self {
        Self { clock, cutoff: Cell::new(Offset::NEVER) }
    }

    pub(crate) fn cutoff(&self) -> Offset {
        self.cutoff.get()
    }

    pub(crate) fn cut_off_at(&self, instant: Offset) {
        self.cutoff.update(|cutoff| cutoff.min(instant));
        self.clock.reconsider();
    }

    /// Returns the outcome, and when it was settled.
    pub(crate) fn run(
        &self,
        step: &CompiledStep,
        session: &Session,
        input: &[u8],
        due: Offset,
        log: &mut CallLog,
    ) -> impl Future<Output = (Outcome, Offset)> {
        self.attempt(step.timeout, due, move || session.call(&step.operation, input, log), |reply| reply.completed_at)
    }

    /// Opens a session for one instance, within the timeout of its first step.
    pub(crate) async fn open_session(
        &self,
        first: &CompiledStep,
        client: &Client,
        due: Offset,
    ) -> (Outcome<Session>, Offset) {
        self.attempt(first.timeout, due, || client.open_session(), |_| Instant::now()).await
    }

    pub(crate) async fn close_session(&self, session: &Session) {
        select(pin!(session.close()), self.clock.alarm(|| self.cutoff.get() + CLOSING_GRACE)).await;
    }

    /// The future is made here and not passed in, which would have it copied.
    async fn attempt<T, Work: Future<Output = Result<T, Fault>>>(
        &self,
        timeout: Duration,
        due: Offset,
        work: impl FnOnce() -> Work,
        completed_at: impl FnOnce(&T) -> Instant,
    ) -> (Outcome<T>, Offset) {
        let deadline = due + timeout;
        let limit = self.clock.alarm(|| deadline.min(self.cutoff.get()));
        let (ended, outcome) = match select(pin!(work()), limit).await {
            Either::Left((Ok(done), _)) => (self.clock.offset_of(completed_at(&done)), Outcome::Succeeded(done)),
            Either::Left((Err(fault), _)) => (self.clock.now(), Outcome::Failed(fault)),
            Either::Right(_) => (self.clock.now(), Outcome::Interrupted),
        };
        // A reply that comes too late is a timeout, whether the worker noticed the reply or the alarm first.
        if ended >= deadline {
            let message = format!("no reply within {}", show_duration(timeout));
            return (Outcome::Failed(Fault::new(ErrorClass::Timeout, message)), ended);
        }
        (outcome, ended)
    }
}
