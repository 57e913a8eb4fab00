//! Steps run once, outside any load.

use std::time::{Duration, Instant};

use mcpramp_client::{Client, Cookies, Fault, Keep, Options, Session};
use mcpramp_model::answers::Answers;
use mcpramp_model::context::Context;
use mcpramp_model::measure::ErrorClass;
use mcpramp_model::mistake::Mistake;
use mcpramp_model::quantity::Offset;
use mcpramp_model::secrets::Secrets;
use mcpramp_model::step::Action;
use mcpramp_model::target::Target;
use mcpramp_model::template::Values;
use mcpramp_model::walk::{Message, Opening, Sequel, StepRecord, Transcript, Walk};
use tokio_util::sync::CancellationToken;

use crate::clock::Clock;
use crate::executor::Executor;
use crate::sequence::{Ended, Fate, Program, Witness};
use crate::step::{CompiledStep, Draft, State};
use crate::{advice, sweep};

/// For closing the session of a walk that was given up.
const HASTY_CLOSE_LIMIT: Duration = Duration::from_millis(500);

#[derive(Clone, Default)]
pub(crate) struct Signals {
    /// The step under way may end, and `always` steps still run.
    pub(crate) called_off: CancellationToken,
    pub(crate) given_up: CancellationToken,
}

/// `None` if the walk was given up.
pub(crate) async fn take(walk: Walk, Signals { called_off, given_up }: Signals) -> Result<Option<Transcript>, Mistake> {
    let options =
        Options { answers: Answers::pooled(walk.all_steps().map(|step| &step.answers)), ..Options::default() };
    let transcript = given_up.run_until_cancelled(run_what_can_be_reached(&walk, &options, &called_off)).await;
    _ = tokio::time::timeout(HASTY_CLOSE_LIMIT, options.settle()).await;
    Ok(transcript.transpose()?.map(|transcript| Transcript { transport: options.log.take(), ..transcript }))
}

/// A teardown that cannot reach one of its servers has sent nothing, and must still tidy the others.
async fn run_what_can_be_reached(
    walk: &Walk,
    options: &Options,
    called_off: &CancellationToken,
) -> Result<Transcript, Mistake> {
    let together = open_and_run(walk, options, called_off).await;
    if together.is_ok() || !walk.is_teardown || walk.steps.len() < 2 {
        return together;
    }
    let mut context = walk.context.clone();
    for step in &walk.steps {
        let alone = Walk { row: walk.row.clone(), ..Walk::new(&context, vec![step.clone()], None) };
        if let Ok(transcript) = open_and_run(&alone, options, called_off).await {
            context.captured = transcript.captured;
        }
    }
    together
}

async fn open_and_run(walk: &Walk, options: &Options, called_off: &CancellationToken) -> Result<Transcript, Mistake> {
    let context = &walk.context;
    let Some(target) = &context.target else { return run(walk, None, options, called_off).await };
    let explain = |mut fault: Fault| {
        let aside = options.latest_aside.take();
        if fault.class == ErrorClass::Timeout && !aside.is_empty() {
            fault.message += &format!("; it last said: {aside}");
        }
        advice::on_fault(&fault, target, &context.secrets.redactor())
    };
    let (session, opening) =
        advice::within(context.setup_timeout(), open(target, context, options.clone())).await.map_err(explain)?;
    let transcript = run(walk, Some(&session), options, called_off).await;
    session.close().await;
    let mut openings = vec![opening];
    let reopenings = if let Some(Sequel::Reopen(count)) = walk.sequel { count } else { 0 };
    for _ in 0..reopenings {
        let reopened =
            advice::within(context.setup_timeout(), session.client().open_from_cold(&openings[0].verdict)).await;
        let (session, opening) = reopened.map_err(explain)?;
        session.close().await;
        openings.push(opening);
    }
    Ok(Transcript { openings, ..transcript? })
}

async fn open(target: &Target, context: &Context, options: Options) -> Result<(Session, Opening), Fault> {
    match &context.verdict {
        Some(verdict) => Client::new(target, verdict, options).await?.open_from_cold(verdict).await,
        None => Client::discover(target, options).await,
    }
}

async fn run(
    walk: &Walk,
    session: Option<&Session>,
    options: &Options,
    called_off: &CancellationToken,
) -> Result<Transcript, Mistake> {
    let steps: Vec<_> = walk.all_steps().collect();
    let program = Program::open(steps.into_iter(), &walk.context, session.map(Session::client), options, 1).await?;
    let executor = Executor::new(
        Clock::new(Instant::now()).map_err(|error| advice::on_own_failure("cannot make a timer", &error))?,
        Offset::NEVER,
    );
    let values = Values { n: 0, row: walk.row.as_bytes(), shared: &walk.context.captured, own: Vec::new() };
    let (cookies, mut draft, mut scribe) =
        (Cookies::default(), Draft::default(), Scribe { called_off: called_off.clone(), ..Scribe::new(&program) });
    let mut state = State { values, cookies: &cookies, session, trace_id: None, draft: &mut draft };
    let ending = program.run(0..walk.steps.len(), &executor, &mut state, executor.clock.now(), &mut scribe).await;
    let swept = match (&walk.sequel, scribe.records.last()) {
        (Some(Sequel::Sweep(order)), Some(first_page)) if ending.fate == Fate::Succeeded => {
            sweep::sweep(order, first_page, &program, &executor, &mut state).await
        }
        _ => Default::default(),
    };
    scribe.secrets.extend(&walk.context.secrets);
    Ok(Transcript {
        steps: scribe.records,
        captured: state.values.captured(),
        secrets: scribe.secrets,
        swept,
        ..Transcript::default()
    })
}

/// Writes the transcript.
pub(crate) struct Scribe<'a> {
    program: &'a Program,
    request: Message,
    pub(crate) records: Vec<StepRecord>,
    secrets: Secrets,
    called_off: CancellationToken,
}

impl<'a> Scribe<'a> {
    pub(crate) fn new(program: &'a Program) -> Self {
        Self {
            program,
            request: Message::default(),
            records: Vec::new(),
            secrets: Secrets::default(),
            called_off: CancellationToken::new(),
        }
    }
}

impl Witness for Scribe<'_> {
    fn is_called_off(&self) -> bool {
        self.called_off.is_cancelled()
    }

    fn sending(&mut self, _: usize, step: &CompiledStep, state: &State<'_>) -> Keep {
        self.request = step.describe(state);
        Keep::Legs
    }

    fn ended(&mut self, Ended { index, time, log, outcome }: Ended<'_>, state: &mut State<'_>) {
        let step = &self.program.steps[index].step;
        let (result, failure) =
            outcome.map_or_else(|(failure, data)| (data, Some(failure)), |reply| (reply.result, None));
        let reply = state.draft.reply.take().map(|reply| Message {
            line: reply.status().to_string(),
            headers: reply.headers().into(),
            body: String::from_utf8_lossy(reply.body()).into(),
        });
        let captured = |slot: usize| serde_json::from_str(state.values.own.get(slot)?.as_deref()?).ok();
        let record = StepRecord {
            name: self.program.redactor.redact_name(&step.name),
            skipped: None,
            request: std::mem::take(&mut self.request),
            result: *result.unwrap_or_default(),
            latency: time.end.since(time.start),
            legs: std::mem::take(&mut log.legs),
            captures: step
                .captures
                .iter()
                .filter_map(|capture| Some((capture.name.clone(), captured(capture.slot)?)))
                .collect(),
            reply,
            failure,
        };
        self.secrets.extend(&state.secrets(&self.program.tokens));
        // A token that the step failed to capture is a token all the same.
        let texts =
            record.reply.iter().map(|reply| reply.body.as_str()).chain(mcpramp_model::content::texts(&record.result));
        texts.filter_map(|text| serde_json::from_str(text).ok()).for_each(|json| self.secrets.add_named_in(&json));
        if !matches!(step.action(), Some(Action::List(_))) {
            self.secrets.add_named_in(&record.result);
        }
        self.records.push(record);
    }

    fn skipped(&mut self, index: usize, reason: &dyn std::fmt::Display) {
        let name = self.program.redactor.redact_name(&self.program.steps[index].step.name);
        self.records.push(StepRecord { name, skipped: Some(reason.to_string()), ..StepRecord::default() });
    }
}
