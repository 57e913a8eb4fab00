//! One step: filling in its request, sending it, and holding the reply against what is expected.

use mcpramp_client::{
    Api, ApiOperation, ApiReply, CallLog, Client, Content, Cookies, Fault, Keep, Operation, Reply, Session,
};
use mcpramp_model::checks::{Checks, Seen};
use mcpramp_model::measure::ErrorClass;
use mcpramp_model::quantity::Offset;
use mcpramp_model::secrets::Secrets;
use mcpramp_model::step::{HttpRequest, Input, Request, Step};
use mcpramp_model::template::{Gap, Values, Variable};
use mcpramp_model::trace::TraceId;
use mcpramp_model::walk::Message;
use serde_json::json;

use crate::executor::{Executor, Outcome};

pub(crate) struct CompiledStep {
    pub(crate) step: Step,
    call: Call,
    checks: Option<Checks>,
}

enum Call {
    Mcp(Operation),
    Http(ApiOperation, HttpRequest),
}

/// What an instance carries from step to step.
pub(crate) struct State<'a> {
    pub(crate) values: Values<'a>,
    pub(crate) cookies: &'a Cookies,
    pub(crate) session: Option<&'a Session>,
    pub(crate) trace_id: Option<TraceId>,
    pub(crate) draft: &'a mut Draft,
}

/// The parts of the latest request that were filled in. The buffers go from instance to instance.
#[derive(Default)]
pub(crate) struct Draft {
    input: Vec<u8>,
    target: Vec<u8>,
    pub(crate) header_values: Vec<Vec<u8>>,
    /// Kept only for a walk's transcript.
    pub(crate) reply: Option<Box<ApiReply>>,
}

impl State<'_> {
    /// The tokens and cookies that this instance has come by.
    pub(crate) fn secrets(&self, tokens: &[Variable]) -> Secrets {
        let mut secrets = self.session.map(Session::secrets).unwrap_or_default();
        self.values.add_secrets(tokens, &mut secrets);
        self.cookies.add_secrets(&mut secrets);
        secrets
    }
}

impl CompiledStep {
    pub(crate) fn new(step: &Step, client: Option<&Client>, apis: &[Option<Api>]) -> Result<Self, Fault> {
        let unfit =
            |reason: &str| Fault::new(ErrorClass::Generator, format!("the step {} cannot run: {reason}", step.name));
        let checks = Checks::new(step).map_err(|mistake| unfit(&mistake.cause))?;
        let call = match &step.request {
            Request::Mcp(action) => {
                Call::Mcp(client.ok_or_else(|| unfit("there is no server"))?.operation(action, &step.answers))
            }
            Request::Http(request) => {
                let api =
                    apis.get(request.origin).and_then(Option::as_ref).ok_or_else(|| unfit("there is no origin"))?;
                Call::Http(api.operation(request, checks.as_ref().is_some_and(Checks::reads_headers))?, request.clone())
            }
        };
        Ok(Self { step: step.clone(), call, checks })
    }

    /// Fills in the state's draft.
    pub(crate) fn draft(&self, state: &mut State<'_>) -> Result<(), Gap> {
        let (Draft { input, target, header_values, .. }, values) = (&mut *state.draft, &state.values);
        input.clear();
        if let Some(template) = self.step.template() {
            template.render(values, input)?;
        }
        if let Call::Http(operation, request) = &self.call {
            target.clear();
            request.target.render(values, target)?;
            header_values.resize_with(header_values.len().max(operation.varying_headers().count()), Vec::new);
            for (template, value) in operation.varying_headers().zip(header_values) {
                value.clear();
                template.render(values, value)?;
            }
        }
        Ok(())
    }

    fn input<'a>(&self, state: &'a State<'_>) -> &'a [u8] {
        if matches!(self.step.input, Some(Input::Row)) { state.values.row } else { &state.draft.input }
    }

    /// The drafted request.
    pub(crate) fn describe(&self, state: &State<'_>) -> Message {
        let body = String::from_utf8_lossy(self.input(state)).into();
        match (&self.call, self.step.action()) {
            (Call::Http(operation, request), _) => {
                let (url, headers) = operation.describe(
                    &String::from_utf8_lossy(&state.draft.target),
                    &state.draft.header_values,
                    state.cookies,
                );
                Message { line: format!("{} {url}", request.method), headers, body }
            }
            (_, action) => {
                let words = action.into_iter().flat_map(|action| std::iter::once(action.method()).chain(action.name()));
                Message { line: words.collect::<Vec<_>>().join(" "), headers: Vec::new(), body }
            }
        }
    }

    /// Sends the drafted request. Returns the outcome, and when it was settled.
    pub(crate) fn send(
        &self,
        index: usize,
        executor: &Executor,
        state: &mut State<'_>,
        due: Offset,
        log: &mut CallLog,
    ) -> impl Future<Output = (Outcome, Offset)> {
        #[inline(always)]
        async move {
            let input = self.input(state);
            match (&self.call, state.session) {
                (Call::Mcp(operation), Some(session)) => {
                    let traced = state.trace_id.map(|id| Box::new(operation.traced(&id.traceparent(index))));
                    let operation = traced.as_deref().unwrap_or(operation);
                    let looks_at_result = self.checks.is_some() || self.step.expect.tool_error;
                    if looks_at_result {
                        log.keep = log.keep.max(Keep::Result);
                    }
                    let (outcome, ended) = executor
                        .attempt(&self.step, due, || session.call(operation, input, log), |reply| reply.completed_at)
                        .await;
                    (if looks_at_result { self.judge_result(outcome, &mut state.values) } else { outcome }, ended)
                }
                (Call::Http(operation, _), _) => {
                    let traced = state.trace_id.map(|id| Box::new(operation.traced(&id.traceparent(index))));
                    let operation = traced.as_deref().unwrap_or(operation);
                    let Draft { target, header_values, .. } = &*state.draft;
                    let (target, is_shown) = (str::from_utf8(target).unwrap_or_default(), log.keep == Keep::Legs);
                    let (outcome, ended) = executor
                        .attempt(
                            &self.step,
                            due,
                            || operation.send(target, header_values, input, state.cookies, log),
                            ApiReply::completed_at,
                        )
                        .await;
                    let judge = |reply| {
                        let judged = self.judge_reply(&reply, &mut state.values);
                        state.draft.reply = is_shown.then(|| Box::new(reply));
                        judged
                    };
                    (outcome.and_then(judge), ended)
                }
                (Call::Mcp(_), None) => {
                    (Outcome::Failed(Fault::new(ErrorClass::Generator, "there is no session")), due)
                }
            }
        }
    }

    fn check(&self, seen: &Seen<'_>, values: &mut Values<'_>) -> Result<(), Fault> {
        self.checks
            .iter()
            .try_for_each(|checks| checks.apply(seen, values))
            .map_err(|(class, message)| Fault::new(class, message))
    }

    fn judge_result(&self, outcome: Outcome, values: &mut Values<'_>) -> Outcome {
        let (outcome, is_error) = match outcome {
            Outcome::Failed(Fault { class, message, data, .. })
                if self.step.expect.tool_error && class.is_answer_of_the_protocol() =>
            {
                let result = data
                    .filter(|_| class == ErrorClass::ToolError)
                    .unwrap_or_else(|| json!({"content": [{"text": message}]}).into());
                let (bytes, content) =
                    (result.to_string().len() as u64, Content { text_bytes: message.len() as u64, media_bytes: 0 });
                (
                    Outcome::Succeeded(Reply {
                        completed_at: std::time::Instant::now(),
                        bytes,
                        content,
                        result: Some(result),
                    }),
                    true,
                )
            }
            outcome => (outcome, false),
        };
        outcome.and_then(|reply| {
            let checked = self.check(&Seen::mcp(reply.result.as_deref().unwrap_or(&json!(null))), values);
            let unmet = (is_error != self.step.expect.tool_error)
                .then(|| Fault::new(ErrorClass::Expect, "expected an error, but the call succeeded"));
            match unmet.or(checked.err()) {
                Some(mut fault) => {
                    fault.data = reply.result;
                    Err(fault)
                }
                None => Ok(reply),
            }
        })
    }

    fn judge_reply(&self, reply: &ApiReply, values: &mut Values<'_>) -> Result<Reply, Fault> {
        let (status, wanted) = (reply.status(), &self.step.expect.statuses);
        let is_success = (200..300).contains(&status);
        let is_expected =
            if wanted.is_empty() { is_success } else { wanted.iter().any(|range| range.contains(&status)) };
        // An unexpected success may still have made something that needs removing. An id in an error is not that.
        let checked = if self.checks.is_some() && (is_expected || is_success) {
            self.check(&Seen::http(reply.body(), reply.headers()), values)
        } else {
            Ok(())
        };
        if is_expected {
            let bytes = reply.body().len() as u64;
            return checked.map(|()| Reply {
                completed_at: reply.completed_at(),
                bytes,
                content: Content::default(),
                result: None,
            });
        }
        let (mut fault, mut secrets) = (reply.fault(), Secrets::default());
        secrets.add_named_in(&serde_json::from_slice(reply.body()).unwrap_or_default());
        if !wanted.is_empty() && fault.class != ErrorClass::RateLimited {
            let show = |range: &std::ops::RangeInclusive<u16>| {
                if range.len() == 1 { range.start().to_string() } else { format!("{}xx", range.start() / 100) }
            };
            (fault.class, fault.message) = (
                ErrorClass::Expect,
                format!(
                    "expected {}, but got {}",
                    wanted.iter().map(show).collect::<Vec<_>>().join(" or "),
                    fault.message
                ),
            );
        }
        Err(fault.masked(&secrets))
    }
}
