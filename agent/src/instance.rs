//! One pass through a workflow's steps, under load.

use std::time::{Duration, Instant};

use mcpramp_client::{CallLog, Client, Cookies, Keep, Session};
use mcpramp_model::measure::{ErrorClass, Failure, InstanceTally};
use mcpramp_model::mix::Pick;
use mcpramp_model::quantity::Offset;
use mcpramp_model::template::Values;

use crate::executor::Outcome;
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
}

impl Instance {
    pub(crate) async fn run(self, pacer: &Pacer, session: Option<&Session>, draft: &mut Draft) -> Ending {
        let (worker, cookies) = (&pacer.worker, Cookies::default());
        let row = worker.row_sources[self.pick.workflow]
            .map_or(&[][..], |source| source.row(&worker.plan, self.n, self.pick));
        let values = Values { n: self.n, row, shared: &worker.plan.context.captured, own: Vec::new() };
        let (steps, mut state) =
            (worker.step_ranges[self.pick.workflow].clone(), State { values, cookies: &cookies, session, draft });
        worker.program.run(steps, &pacer.executor, &mut state, self.due, &mut Sampler::new(pacer, self.is_warmup)).await
    }

    /// Setting the session up is timed apart: the first step is due that much later. Returns the session, to be closed.
    pub(crate) async fn run_in_own_session(
        self,
        pacer: &Pacer,
        client: &Client,
        draft: &mut Draft,
    ) -> (Ending, Option<Session>) {
        let (worker, executor) = (&pacer.worker, &pacer.executor);
        let (mut steps, started) = (worker.step_ranges[self.pick.workflow].clone(), executor.clock.now());
        let first = &worker.program.steps[steps.start].step;
        let (outcome, at) = executor.attempt(first, self.due, || client.open_session(), |_| Instant::now()).await;
        let mut sampler = Sampler::new(pacer, self.is_warmup);
        let fate = match outcome {
            Outcome::Succeeded(session) => {
                return (
                    Self { due: self.due + at.since(started), ..self }.run(pacer, Some(&session), draft).await,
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
