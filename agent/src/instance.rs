//! One pass through a workflow's steps, and what it adds to the measurements.

use mcpramp_client::{CallLog, Session};
use mcpramp_model::measure::{ErrorClass, ErrorGroup, Failure, InstanceTally, Tally};
use mcpramp_model::mix::Pick;
use mcpramp_model::plan::Plan;
use mcpramp_model::quantity::Offset;
use mcpramp_model::secrets::Redactor;
use mcpramp_model::step::{Action, Arguments, Step};

use crate::executor::Outcome;
use crate::pacer::Pacer;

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

impl Instance {
    /// Runs an instance that the recorder has been told of. Returns its fate, and when that was settled.
    pub(crate) async fn run(self, pacer: &Pacer, session: &Session, buffer: &mut Vec<u8>) -> (Fate, Offset) {
        let (worker, executor) = (&pacer.worker, &pacer.executor);
        let (mut fate, mut due) = (Fate::Succeeded, self.due);
        let steps = worker.plan.workflows[self.pick.workflow].steps.iter();
        for (position, (step, index)) in steps.zip(worker.first_steps[self.pick.workflow]..).enumerate() {
            let (input, mut log) = (self.input(step, &worker.plan, buffer), CallLog::default());
            let (outcome, ended) = executor.run(&worker.steps[index], session, input, due, &mut log).await;
            fate = match &outcome {
                Outcome::Succeeded(_) => Fate::Succeeded,
                Outcome::Interrupted => Fate::Interrupted,
                Outcome::Failed(_) if position == 0 && log.is_queued && log.sent_at.is_none() => Fate::CrowdedOut,
                Outcome::Failed(fault) => {
                    Fate::Failed { is_partial: position > 0, timed_out: fault.class == ErrorClass::Timeout }
                }
            };
            if matches!(fate, Fate::Succeeded | Fate::Failed { .. }) {
                let sent = log.sent_at.map(|instant| executor.clock.offset_of(instant));
                let sample = StepSample { index, due, sent, ended, round_trips: log.round_trips, outcome };
                sample.record(pacer.recorder.borrow_mut().tally(ended, self.is_warmup), &worker.redactor);
            }
            due = ended;
            if fate != Fate::Succeeded {
                break;
            }
        }
        (fate, due)
    }

    fn input<'a>(&self, step: &Step, plan: &'a Plan, buffer: &'a mut Vec<u8>) -> &'a [u8] {
        match &step.action {
            Action::Tool { arguments: Arguments::Template(template), .. } => {
                buffer.clear();
                template.render(self.n, buffer);
                buffer
            }
            Action::Tool { arguments: Arguments::Row { table, is_shared }, .. } => {
                plan.tables[*table].shuffled(plan.seed, if *is_shared { self.n } else { self.pick.ordinal })
            }
            Action::List(_) => &[],
        }
    }
}

impl Fate {
    pub(crate) fn record(self, latency: std::time::Duration, tally: &mut InstanceTally) {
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

struct StepSample {
    index: usize,
    due: Offset,
    sent: Option<Offset>,
    ended: Offset,
    round_trips: u32,
    outcome: Outcome,
}

impl StepSample {
    fn record(self, tally: &mut Tally, redactor: &Redactor) {
        let (step, latency) = (&mut tally.steps[self.index], self.ended.since(self.due));
        step.round_trips += u64::from(self.round_trips);
        match self.outcome {
            Outcome::Succeeded(reply) => {
                step.ok += 1;
                step.response_bytes.record(reply.bytes);
                step.text_bytes.record(reply.text_bytes);
            }
            Outcome::Failed(fault) => {
                step.errors.add(fault.class, 1);
                let example = Failure::new(fault.class, &fault.message, redactor);
                tally.errors.add(ErrorGroup { step: self.index, example, count: 1 });
                // Failures are usually fast, and would make an ailing server look good.
                if fault.class != ErrorClass::Timeout {
                    return step.failure_latency.record_time(latency);
                }
            }
            Outcome::Interrupted => return,
        }
        step.latency.record_time(latency);
        if let Some(sent) = self.sent {
            step.service.record_time(self.ended.since(sent));
        }
    }
}
