//! One pass through a workflow's steps, under load.

use std::time::{Duration, Instant};

use mcpramp_client::{CallLog, Client, Cookies, Keep, Session};
use mcpramp_model::measure::{self, ErrorClass, Failure, InstanceTally, RecordedStep};
use mcpramp_model::mix::Pick;
use mcpramp_model::quantity::Offset;
use mcpramp_model::template::Values;

use crate::executor::Outcome;
use crate::keeper::Marks;
use crate::pacer::Pacer;
use crate::sample::Sampler;
use crate::sequence::{Ended, Ending, Fate, Witness};
use crate::step::{Draft, State};

#[derive(Clone, Copy)]
pub(crate) struct Instance {
    pub(crate) n: u64,
    pub(crate) pick: Pick,
    pub(crate) due: Offset,
    pub(crate) is_warmup: bool,
    pub(crate) marks: Marks,
}

/// The buffers that go from instance to instance.
#[derive(Default)]
pub(crate) struct Scratch {
    draft: Draft,
    pub(crate) steps: Vec<RecordedStep>,
}

impl Instance {
    pub(crate) fn run(
        self,
        pacer: &Pacer,
        session: Option<&Session>,
        scratch: &mut Scratch,
    ) -> impl Future<Output = Ending> {
        #[inline(always)]
        async move {
            let (worker, cookies) = (&pacer.worker, Cookies::default());
            let row = worker.row_sources[self.pick.workflow]
                .map_or(&[][..], |source| source.row(&worker.plan, self.n, self.pick));
            let n = worker.plan.first_number + self.n;
            let values = Values { n, row, shared: &worker.plan.context.captured, own: Vec::new() };
            let (Scratch { draft, steps }, trace_id) =
                (scratch, pacer.recorder.borrow().keeper.trace_id(self.n, self.marks));
            let mut state = State { values, cookies: &cookies, session, trace_id, draft };
            let (range, mut sampler) =
                (worker.step_ranges[self.pick.workflow].clone(), Sampler::new(pacer, self.is_warmup, steps));
            worker.program.run(range, &pacer.executor, &mut state, self.due, &mut sampler).await
        }
    }

    /// Setting the session up is timed apart: the first step is due that much later. Returns the session, to be closed.
    pub(crate) async fn run_in_own_session(
        self,
        pacer: &Pacer,
        client: &Client,
        scratch: &mut Scratch,
    ) -> (Ending, Option<Session>) {
        let (worker, executor) = (&pacer.worker, &pacer.executor);
        let (mut steps, started) = (worker.step_ranges[self.pick.workflow].clone(), executor.clock.now());
        let first = &worker.program.steps[steps.start].step;
        let (outcome, at) = executor.attempt(first, self.due, || client.open_session(), |_| Instant::now()).await;
        let mut sampler = Sampler::new(pacer, self.is_warmup, &mut scratch.steps);
        let fate = match outcome {
            Outcome::Succeeded(session) => {
                return (
                    Self { due: self.due + at.since(started), ..self }.run(pacer, Some(&session), scratch).await,
                    Some(session),
                );
            }
            Outcome::Failed(fault) => {
                let failure =
                    Failure::new(fault.class, &format!("no session: {}", fault.message), &worker.program.redactor);
                let (index, log) = (steps.next().unwrap_or_default(), &mut CallLog::keeping(Keep::Nothing));
                sampler.record(Ended { index, time: self.due..at, log, outcome: Err((failure, None)) });
                Fate::Failed { is_partial: false, timed_out: fault.class == ErrorClass::Timeout, was_sent: false }
            }
            Outcome::Interrupted => Fate::Interrupted,
        };
        steps.for_each(|index| sampler.skipped(index, &""));
        (Ending { fate, at, latency: at.since(self.due) }, None)
    }
}

impl Fate {
    pub(crate) fn outcome(self) -> measure::Outcome {
        match self {
            Self::Succeeded => measure::Outcome::Succeeded,
            Self::Failed { is_partial: true, .. } => measure::Outcome::Partial,
            Self::Failed { is_partial: false, .. } => measure::Outcome::Failed,
            Self::CrowdedOut | Self::TooLate => measure::Outcome::Dropped,
            Self::Interrupted => measure::Outcome::Interrupted,
        }
    }

    pub(crate) fn record(self, latency: Duration, tally: &mut InstanceTally) {
        *match self.outcome() {
            measure::Outcome::Succeeded => &mut tally.succeeded,
            measure::Outcome::Partial => &mut tally.partial,
            measure::Outcome::Failed => &mut tally.failed,
            measure::Outcome::Dropped => &mut tally.dropped,
            measure::Outcome::Interrupted => &mut tally.interrupted,
        } += 1;
        tally.crowded_out += u64::from(self == Self::CrowdedOut);
        if matches!(self, Self::Succeeded | Self::Failed { timed_out: true, .. }) {
            tally.latency.record_time(latency);
        }
    }
}
