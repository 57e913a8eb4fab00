//! Runs one step, for the load and for walks alike.

use std::cell::Cell;
use std::pin::pin;
use std::time::Duration;

use futures_util::future::{Either, select};
use mcpramp_client::{CallLog, Fault, Operation, Reply, Session};
use mcpramp_model::measure::ErrorClass;
use mcpramp_model::quantity::{Offset, show_duration};
use mcpramp_model::step::{Action, Step};
use mcpramp_model::target::Revision;

use crate::clock::Clock;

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

pub(crate) enum Outcome {
    Succeeded(Reply),
    Failed(Fault),
    /// The run was cancelled before the step ended.
    Interrupted,
}

impl CompiledStep {
    pub(crate) fn new(step: &Step, revision: Revision) -> Self {
        let operation = match &step.action {
            Action::Tool { name, header_params, .. } => Operation::call_tool(name, header_params, revision),
            Action::List(list) => Operation::list(*list, revision),
        };
        Self { operation, timeout: step.timeout }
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
    pub(crate) async fn run(
        &self,
        step: &CompiledStep,
        session: &Session,
        input: &[u8],
        due: Offset,
        log: &mut CallLog,
    ) -> (Outcome, Offset) {
        let deadline = due + step.timeout;
        let limit = self.clock.alarm(|| deadline.min(self.cutoff.get()));
        let (outcome, ended) = match select(pin!(session.call(&step.operation, input, log)), limit).await {
            Either::Left((Ok(reply), _)) => (Outcome::Succeeded(reply), self.clock.offset_of(reply.completed_at)),
            Either::Left((Err(fault), _)) => (Outcome::Failed(fault), self.clock.now()),
            Either::Right(_) => (Outcome::Interrupted, self.clock.now()),
        };
        // A reply that comes too late is a timeout, whether the worker noticed the reply or the alarm first.
        if ended >= deadline {
            let message = format!("no reply within {}", show_duration(step.timeout));
            return (Outcome::Failed(Fault::new(ErrorClass::Timeout, message)), ended);
        }
        (outcome, ended)
    }
}
