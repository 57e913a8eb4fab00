//! One instance, walked and shown in full, with its secrets masked.

use std::fmt::{self, Display, Formatter};

use mcpramp_model::secrets::{Redactor, Secrets, names_a_secret};
use mcpramp_model::walk::{Message, StepRecord, Transcript};
use serde::Serialize;
use serde_json::Value;

use crate::single::CallError;
use crate::text::{clipped, printable, time};
use mcpramp_model::measure::millis;

const LONGEST_BODY_LINE: usize = 2000;
const MOST_BODY_LINES: usize = 30;

#[derive(Clone, Debug, Serialize)]
pub struct Trial {
    /// What `${run}` stood for.
    pub run_id: String,
    pub workflow: String,
    /// Whether it ran to its end, and no step failed.
    pub ok: bool,
    pub cancelled: bool,
    pub setup: Vec<TrialStep>,
    pub steps: Vec<TrialStep>,
    pub teardown: Vec<TrialStep>,
}

#[derive(Clone, Debug, Serialize)]
pub struct TrialStep {
    pub name: String,
    /// Why it did not run, if it did not.
    pub skipped: Option<String>,
    pub request: Option<Message>,
    pub reply: Option<Message>,
    pub latency_ms: Option<f64>,
    pub captures: serde_json::Map<String, Value>,
    pub error: Option<CallError>,
}

impl Trial {
    /// A value that only a later step showed to be a token is masked in the earlier ones too.
    pub fn new(run_id: &str, workflow: &str, [setup, instance, teardown]: [&Transcript; 3]) -> Self {
        let mut secrets = Secrets::default();
        [setup, instance, teardown].iter().for_each(|transcript| secrets.extend(&transcript.secrets));
        let redactor = secrets.redactor();
        let steps =
            |transcript: &Transcript| transcript.steps.iter().map(|record| TrialStep::new(record, &redactor)).collect();
        let ok = [setup, instance, teardown].iter().all(|transcript| transcript.failure().is_none());
        Self {
            run_id: run_id.into(),
            workflow: workflow.into(),
            ok,
            cancelled: false,
            setup: steps(setup),
            steps: steps(instance),
            teardown: steps(teardown),
        }
    }
}

impl TrialStep {
    fn new(record: &StepRecord, redactor: &Redactor) -> Self {
        let header = |(name, value): &(String, String)| {
            let is_credential = names_a_secret(name) || name.ends_with("cookie");
            (
                name.clone(),
                if is_credential { mcpramp_model::secrets::MASK.into() } else { redactor.redact(value).into() },
            )
        };
        let masked = |Message { line, headers, body }: &Message| Message {
            line: redactor.redact(line).into(),
            headers: headers.iter().map(header).collect(),
            body: redactor.redact(body).into(),
        };
        let result = (!record.result.is_null()).then(|| Message {
            line: "result".into(),
            headers: Vec::new(),
            body: redactor.redact_json(&record.result).to_string(),
        });
        Self {
            name: record.name.clone(),
            skipped: record.skipped.clone(),
            request: (!record.request.line.is_empty()).then(|| masked(&record.request)),
            reply: record.reply.as_ref().map(masked).or(result),
            latency_ms: record.skipped.is_none().then(|| millis(record.latency)),
            captures: record.captures.iter().map(|(name, value)| (name.clone(), redactor.redact_json(value))).collect(),
            error: record.failure.as_ref().map(|failure| CallError {
                class: failure.class.to_string(),
                message: redactor.redact(&failure.message).into(),
            }),
        }
    }
}

impl Display for TrialStep {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let outcome = match (&self.skipped, &self.error) {
            (Some(reason), _) => format!("skipped: {reason}"),
            (_, error) => format!(
                "{} in {}",
                if error.is_some() { "FAILED" } else { "ok" },
                time(self.latency_ms.unwrap_or_default())
            ),
        };
        writeln!(f, "{}", printable(&format!("{}: {outcome}", self.name)))?;
        for (mark, Message { line, headers, body }) in [('>', &self.request), ('<', &self.reply)]
            .into_iter()
            .filter_map(|(mark, message)| Some((mark, message.as_ref()?)))
        {
            let head =
                std::iter::once(line.clone()).chain(headers.iter().map(|(name, value)| format!("{name}: {value}")));
            let more = body
                .lines()
                .count()
                .checked_sub(MOST_BODY_LINES + 1)
                .map(|more| format!("… and {} more lines, which --json has", more + 1));
            for line in head.chain(body.lines().take(MOST_BODY_LINES).map(String::from)).chain(more) {
                writeln!(f, "  {mark} {}", clipped(&line, LONGEST_BODY_LINE))?;
            }
        }
        self.captures.iter().try_for_each(|(name, value)| {
            writeln!(f, "  = {}", clipped(&format!("{name}: {value}"), LONGEST_BODY_LINE))
        })?;
        self.error
            .iter()
            .try_for_each(|CallError { class, message }| writeln!(f, "  ! {class}: {}", printable(message)))
    }
}

impl Display for Trial {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        for (section, steps) in [("setup ", &self.setup), ("", &self.steps), ("teardown ", &self.teardown)] {
            steps.iter().try_for_each(|step| writeln!(f, "{section}{step}"))?;
        }
        let outcome = match self {
            Self { cancelled: true, .. } => "was cancelled",
            Self { ok: true, .. } => "succeeded",
            _ => "failed",
        };
        writeln!(
            f,
            "One instance of {} {outcome}, without its think times. Run id {}.",
            printable(&self.workflow),
            self.run_id
        )
    }
}
