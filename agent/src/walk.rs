//! Steps run once, outside any load.

use std::time::Instant;

use mcpramp_client::{CallLog, Client, Fault, Keep, Options, Session};
use mcpramp_model::answers::Answers;
use mcpramp_model::measure::Failure;
use mcpramp_model::mistake::Mistake;
use mcpramp_model::secrets::Secrets;
use mcpramp_model::step::{Action, Input, Step};
use mcpramp_model::walk::{Opening, StepRecord, Transcript, Walk};

use crate::advice;
use crate::clock::Clock;
use crate::executor::{CompiledStep, Executor, Outcome};

pub(crate) async fn take(walk: Walk) -> Result<Transcript, Mistake> {
    let explain = |fault| advice::on_fault(&fault, &walk.target, &walk.secrets.redactor());
    let clock = Clock::new(Instant::now()).map_err(|error| advice::on_own_failure("cannot make a timer", &error))?;
    let options =
        Options { answers: Answers::pooled(walk.steps.iter().map(|step| &step.answers)), ..Options::default() };
    let (executor, log) = (Executor::new(clock), options.log.clone());
    let (session, opening) = advice::within(walk.timeout, open(&walk, options)).await.map_err(explain)?;
    let mut steps = Vec::new();
    for step in &walk.steps {
        steps.push(record(step, &session, &executor, walk.secrets.clone()).await);
    }
    session.close().await;
    let mut reopenings = Vec::new();
    for _ in 0..walk.reopenings {
        let (session, again) =
            advice::within(walk.timeout, session.client().open_from_cold(&opening.verdict)).await.map_err(explain)?;
        session.close().await;
        reopenings.push(again);
    }
    Ok(Transcript { opening, steps, reopenings, transport: log.take() })
}

async fn open(walk: &Walk, options: Options) -> Result<(Session, Opening), Fault> {
    match &walk.verdict {
        Some(verdict) => Client::new(&walk.target, verdict, options).await?.open_from_cold(verdict).await,
        None => Client::discover(&walk.target, options).await,
    }
}

async fn record(step: &Step, session: &Session, executor: &Executor, mut secrets: Secrets) -> StepRecord {
    let (mut log, mut input) = (CallLog::keeping(Keep::Legs), Vec::new());
    if let Some(Input::Template(template)) = &step.input {
        template.render(0, &mut input);
    }
    let due = executor.clock.now();
    let (outcome, ended) =
        executor.run(&CompiledStep::new(step, session.client()), session, &input, due, &mut log).await;
    secrets.extend(&session.secrets());
    let redactor = secrets.redactor();
    let (result, failure) = match outcome {
        Outcome::Succeeded(reply) => (reply.result, None),
        Outcome::Failed(fault) => (fault.data, Some(Failure::new(fault.class, &fault.message, &redactor))),
        Outcome::Interrupted => (None, None),
    };
    // A list's definitions are needed as they are. Any other result is only there to be shown.
    let result = result.filter(|_| !matches!(step.action, Action::List(_))).map(|result| redactor.redact_json(&result));
    StepRecord {
        name: step.name.clone(),
        latency: ended.since(due),
        legs: log.legs,
        result: result.unwrap_or_default(),
        failure,
    }
}
