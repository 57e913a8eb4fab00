//! Runs steps in order. This is the one executor of steps, for the load and for walks alike.

use std::ops::Range;
use std::time::Duration;

use mcpramp_client::{Api, CallLog, Client, Fault, Keep, Options};
use mcpramp_model::context::Context;
use mcpramp_model::measure::{ErrorClass, Failure};
use mcpramp_model::mistake::Mistake;
use mcpramp_model::quantity::Offset;
use mcpramp_model::random::Seed;
use mcpramp_model::secrets::Redactor;
use mcpramp_model::step::{Request, Step};
use mcpramp_model::target::show_url;
use mcpramp_model::template::Variable;

use crate::advice;
use crate::executor::{Executor, Outcome};
use crate::step::{CompiledStep, State};

/// Steps that are ready to run on this thread.
pub(crate) struct Program {
    pub(crate) steps: Vec<CompiledStep>,
    pub(crate) redactor: Redactor,
    pub(crate) tokens: Vec<Variable>,
    /// Without a seed for them, think times are skipped.
    pub(crate) think_seed: Option<Seed>,
}

/// Is told what becomes of each step.
pub(crate) trait Witness {
    /// Whether only `always` steps may still begin.
    fn is_called_off(&self) -> bool {
        false
    }

    /// The request has been drafted. Returns how much of the reply to keep.
    fn sending(&mut self, index: usize, step: &CompiledStep, state: &State<'_>) -> Keep;
    fn ended(&mut self, ended: Ended<'_>, state: &mut State<'_>);
    fn skipped(&mut self, index: usize, reason: &dyn std::fmt::Display);
}

pub(crate) struct Ended<'a> {
    pub(crate) index: usize,
    pub(crate) time: Range<Offset>,
    pub(crate) log: &'a mut CallLog,
    pub(crate) outcome: Result<mcpramp_client::Reply, (Failure, Option<Box<serde_json::Value>>)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Fate {
    Succeeded,
    Failed {
        is_partial: bool,
        timed_out: bool,
        was_sent: bool,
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
    /// Of its steps together, so without think times.
    pub(crate) latency: Duration,
}

impl Program {
    /// Connects to the origins that the steps use, with room for this many calls at once.
    pub(crate) async fn open<'a>(
        steps: impl Iterator<Item = &'a Step> + Clone,
        context: &Context,
        client: Option<&Client>,
        options: &Options,
        calls: usize,
    ) -> Result<Self, Mistake> {
        let (redactor, mut apis) = (context.secrets.redactor(), Vec::new());
        for (index, origin) in context.origins.iter().enumerate() {
            let is_used =
                steps.clone().any(|step| matches!(&step.request, Request::Http(http) if http.origin == index));
            let open = async {
                let api = Api::new(origin, options).await?;
                api.connect(calls).await.map(|()| api)
            };
            let opened = if is_used { Some(advice::within(context.setup_timeout(), open).await) } else { None };
            apis.push(
                opened
                    .transpose()
                    .map_err(|fault| advice::on_origin_fault(&fault, &show_url(&origin.url), &redactor))?,
            );
        }
        let steps = steps.map(|step| CompiledStep::new(step, client, &apis)).collect::<Result<_, Fault>>();
        let steps = steps.map_err(|fault| Mistake::between_versions(fault.message))?;
        Ok(Self { steps, redactor, tokens: context.tokens.clone(), think_seed: None })
    }

    /// The pause after a step that has succeeded.
    pub(crate) fn think_time(&self, index: usize, n: u64) -> Option<Duration> {
        Some(self.steps[index].step.think?.draw(self.think_seed?, index, n))
    }

    /// After a failure or a cancel, only `always` steps run.
    pub(crate) async fn run(
        &self,
        range: Range<usize>,
        executor: &Executor,
        state: &mut State<'_>,
        mut due: Offset,
        witness: &mut impl Witness,
    ) -> Ending {
        let (mut ending, mut any_succeeded) =
            (Ending { fate: Fate::Succeeded, at: due, latency: Duration::ZERO }, false);
        for index in range.clone() {
            let (compiled, step) = (&self.steps[index], &self.steps[index].step);
            if ending.fate != Fate::Succeeded && !step.always {
                witness.skipped(index, &"an earlier step did not succeed");
                continue;
            }
            if witness.is_called_off() && !step.always {
                witness.skipped(index, &"it was cancelled");
                ending.fate = Fate::Interrupted;
                continue;
            }
            let mut log = CallLog::default();
            let (outcome, at) = match compiled.draft(state) {
                _ if due >= executor.cutoff(step.always) => (Outcome::Interrupted, due),
                Ok(()) => {
                    log.keep = witness.sending(index, compiled, state);
                    compiled.send(index, executor, state, due, &mut log).await
                }
                Err(gap) if ending.fate != Fate::Succeeded => {
                    witness.skipped(index, &gap);
                    continue;
                }
                Err(gap) => (Outcome::Failed(Fault::new(ErrorClass::Capture, gap.to_string())), due),
            };
            (ending.at, ending.latency) = (at, ending.latency + at.since(due));
            let time = std::mem::replace(&mut due, at)..at;
            let fate = match outcome {
                Outcome::Succeeded(reply) => {
                    any_succeeded = true;
                    witness.ended(Ended { index, time, log: &mut log, outcome: Ok(reply) }, state);
                    Fate::Succeeded
                }
                Outcome::Failed(_) if index == range.start && log.is_queued && log.sent_at.is_none() => {
                    return Ending { fate: Fate::CrowdedOut, ..ending };
                }
                Outcome::Failed(fault) => {
                    let mut secrets = state.secrets(&self.tokens);
                    secrets.add_quoted_in(&fault.message);
                    let Fault { class, message, data, .. } = fault.masked(&secrets);
                    let fate = Fate::Failed {
                        is_partial: false,
                        timed_out: class == ErrorClass::Timeout,
                        was_sent: log.sent_at.is_some(),
                    };
                    witness.ended(
                        Ended {
                            index,
                            time,
                            log: &mut log,
                            outcome: Err((Failure::new(class, &message, &self.redactor), data)),
                        },
                        state,
                    );
                    fate
                }
                Outcome::Interrupted => {
                    witness.skipped(index, &"the run was cancelled");
                    Fate::Interrupted
                }
            };
            if ending.fate == Fate::Succeeded {
                ending.fate = fate;
            }
            if let (Fate::Succeeded, Some(pause), true) =
                (ending.fate, self.think_time(index, state.values.n), index + 1 < range.end)
            {
                due = at + pause;
                if !executor.think_until(due).await {
                    (ending.fate, due) = (Fate::Interrupted, executor.clock.now());
                    ending.at = due;
                }
            }
        }
        if let Fate::Failed { is_partial, .. } = &mut ending.fate {
            *is_partial = any_succeeded;
        }
        ending
    }
}
