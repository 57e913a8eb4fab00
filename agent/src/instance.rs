//! One pass through a workflow's steps, and what it adds to the measurements.

use std::time::Duration;

use mcpramp_client::{CallLog, Keep, Session};
use mcpramp_model::content::visible_text;
use mcpramp_model::measure::{ErrorClass, InstanceTally};
use mcpramp_model::mix::Pick;
use mcpramp_model::plan::Plan;
use mcpramp_model::quantity::Offset;
use mcpramp_model::step::{Input, Step};

use crate::executor::Outcome;
use crate::pacer::Pacer;
use crate::sample::StepSample;

#[derive(Clone, Copy)]
pub(crate) struct Instance {
    pub(crate) n: u64,
    pub(crate) pick: Pick,
    pub(crate) due: Offset,
    pub(crate) is_warmup: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Fate {
    Succeeded,
    Failed {
        is_partial: bool,
        timed_out: bool,
    },
    /// Dropped, because the target left no room under a cap.
    CrowdedOut,
    /// Dropped, because its timeout had passed before the worker got to it.
    TooLate,
    Interrupted,
}

#[derive(Clone, Copy)]
pub(crate) struct Ending {
    pub(crate) fate: Fate,
    pub(crate) at: Offset,
    /// Of its steps together.
    pub(crate) latency: Duration,
}

impl Instance {
    pub(crate) async fn run(self, pacer: &Pacer, session: &Session, buffer: &mut Vec<u8>) -> Ending {
        let (worker, executor) = (&pacer.worker, &pacer.executor);
        let mut ending = Ending { fate: Fate::Succeeded, at: self.due, latency: Duration::ZERO };
        let steps = worker.plan.workflows[self.pick.workflow].steps.iter();
        for (step, index) in steps.zip(worker.first_steps[self.pick.workflow]..) {
            let is_sampled = !self.is_warmup && pacer.recorder.borrow_mut().wants_text(index);
            let mut log = CallLog::keeping(if is_sampled { Keep::Result } else { Keep::Nothing });
            let (input, due) = (self.input(step, &worker.plan, buffer), ending.at);
            let (outcome, at) = executor.run(&worker.steps[index], session, input, due, &mut log).await;
            ending = Ending {
                fate: self.record_step(pacer, index, due..at, &outcome, &log),
                at,
                latency: ending.latency + at.since(due),
            };
            if ending.fate != Fate::Succeeded {
                break;
            }
        }
        ending
    }

    /// Setting the session up is timed apart: the first step is due that much later. Returns the session, to be closed.
    pub(crate) async fn run_in_own_session(self, pacer: &Pacer, buffer: &mut Vec<u8>) -> (Ending, Option<Session>) {
        let (worker, executor) = (&pacer.worker, &pacer.executor);
        let (first, started) = (worker.first_steps[self.pick.workflow], executor.clock.now());
        let (outcome, at) = match executor.open_session(&worker.steps[first], &worker.client, self.due).await {
            (Outcome::Succeeded(session), opened) => {
                return (
                    Self { due: self.due + opened.since(started), ..self }.run(pacer, &session, buffer).await,
                    Some(session),
                );
            }
            (Outcome::Failed(fault), at) => {
                (Outcome::Failed(mcpramp_client::Fault::new(fault.class, format!("no session: {}", fault.message))), at)
            }
            (Outcome::Interrupted, at) => (Outcome::Interrupted, at),
        };
        (
            Ending {
                fate: self.record_step(pacer, first, self.due..at, &outcome, &CallLog::default()),
                at,
                latency: at.since(self.due),
            },
            None,
        )
    }

    /// Returns what becomes of the instance if this step is its last.
    fn record_step(
        &self,
        pacer: &Pacer,
        index: usize,
        time: std::ops::Range<Offset>,
        outcome: &Outcome,
        log: &CallLog,
    ) -> Fate {
        let (worker, mut recorder) = (&pacer.worker, pacer.recorder.borrow_mut());
        let is_first = index == worker.first_steps[self.pick.workflow];
        let sample = StepSample {
            index,
            due: time.start,
            ended: time.end,
            log,
            clock: &pacer.executor.clock,
            redactor: &worker.redactor,
        };
        match outcome {
            Outcome::Interrupted => Fate::Interrupted,
            Outcome::Failed(_) if is_first && log.is_queued && log.sent_at.is_none() => Fate::CrowdedOut,
            Outcome::Failed(fault) => {
                sample.record_failure(fault, recorder.tally(time.end, self.is_warmup));
                Fate::Failed { is_partial: !is_first, timed_out: fault.class == ErrorClass::Timeout }
            }
            Outcome::Succeeded(reply) => {
                sample.record_success(reply, recorder.tally(time.end, self.is_warmup));
                reply.result.iter().for_each(|result| recorder.take_text(index, &visible_text(result)));
                Fate::Succeeded
            }
        }
    }

    fn input<'a>(&self, step: &Step, plan: &'a Plan, buffer: &'a mut Vec<u8>) -> &'a [u8] {
        match &step.input {
            Some(Input::Template(template)) => {
                buffer.clear();
                template.render(self.n, buffer);
                buffer
            }
            Some(Input::Row { table, is_shared }) => {
                plan.tables[*table].shuffled(plan.seed, if *is_shared { self.n } else { self.pick.ordinal })
            }
            None => &[],
        }
    }
}

impl Fate {
    pub(crate) fn record(self, latency: Duration, tally: &mut InstanceTally) {
        *match self {
            Self::Succeeded => &mut tally.succeeded,
            Self::Failed { is_partial: true, .. } => &mut tally.partial,
            Self::Failed { is_partial: false, .. } => &mut tally.failed,
            Self::CrowdedOut | Self::TooLate => &mut tally.dropped,
            Self::Interrupted => &mut tally.interrupted,
        } += 1;
        tally.crowded_out += u64::from(self == Self::CrowdedOut);
        if matches!(self, Self::Succeeded | Self::Failed { timed_out: true, .. }) {
            tally.latency.record_time(latency);
        }
    }
}
