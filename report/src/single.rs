//! The outcomes of the commands that send no load: one call, and pings.

use std::fmt::{self, Display, Formatter};

use mcpramp_model::content;
use mcpramp_model::measure::micros;
use mcpramp_model::tokens::TokenMethod;
use mcpramp_model::walk::{Opening, StepRecord, Transcript};
use serde::Serialize;
use serde_json::Value;

use crate::contact::Server;
use crate::table::Align::{Left, Right};
use crate::table::{Table, write_labelled};
use crate::text::{self, count, counted, marked_time, optional_time, printable, printable_lines, size, time};
use crate::{Percentile, Stats, tokens};
use mcpramp_model::measure::millis;

#[derive(Clone, Debug, Serialize)]
pub struct Call {
    pub server: Server,
    pub name: String,
    pub ok: bool,
    pub error: Option<CallError>,
    pub latency_ms: f64,
    /// The round trips that gave a result or went on to another.
    pub legs: Vec<CallLeg>,
    pub text_bytes: u64,
    pub tokens: u64,
    pub token_method: String,
    /// As the server gave it, secrets aside. For a JSON-RPC error, its `data`.
    pub result: Value,
}

#[derive(Clone, Debug, Serialize)]
pub struct CallError {
    pub class: String,
    pub message: String,
}

#[derive(Clone, Debug, Serialize)]
pub struct CallLeg {
    pub method: String,
    pub latency_ms: f64,
    pub bytes: u64,
}

impl Call {
    /// Sizes are those of the result as it came, before any secret in it is masked.
    pub fn new(transcript: &Transcript, method: TokenMethod) -> Option<Self> {
        let (StepRecord { name, latency, legs, result, failure, .. }, redactor) =
            (transcript.steps.first()?.clone(), transcript.secrets.redactor());
        let (text, result) = (content::visible_text(&result), redactor.redact_json(&result));
        Some(Self {
            server: Server::new(transcript.openings.first()?, &redactor),
            name,
            ok: failure.is_none(),
            error: failure.map(|failure| CallError { class: failure.class.to_string(), message: failure.message }),
            latency_ms: millis(latency),
            legs: legs
                .iter()
                .map(|leg| CallLeg {
                    method: leg.method.to_string(),
                    latency_ms: millis(leg.latency),
                    bytes: leg.bytes,
                })
                .collect(),
            text_bytes: text.len() as u64,
            tokens: tokens::in_text(method, &text),
            token_method: method.to_string(),
            result,
        })
    }

    /// One line on how the call went.
    pub fn summary(&self) -> String {
        let legs = self.legs.iter().map(|leg| format!("{} {}", leg.method, time(leg.latency_ms)));
        let legs = if legs.len() > 1 { format!(" ({})", text::some_of(legs, 6)) } else { String::new() };
        let took = format!("in {}{legs}", time(self.latency_ms));
        printable(&match &self.error {
            Some(CallError { class, message }) => format!("{} failed {took} with {class}: {message}", self.name),
            None => {
                let (text, tokens) = (size(self.text_bytes as f64), counted(self.tokens, "token"));
                format!("{} succeeded {took}: {text} of text, ~{tokens} ({})", self.name, self.token_method)
            }
        })
    }
}

/// The content of the result.
impl Display for Call {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        for block in content::blocks(&self.result) {
            let kind = block["mimeType"].as_str().or(block["type"].as_str()).unwrap_or("content");
            let shown = match (block["text"].as_str(), block["data"].as_str().or(block["blob"].as_str())) {
                (Some(text), _) => text.trim_end_matches('\n').to_owned(),
                (_, Some(base64)) => format!("[{kind}, {}]", size(content::decoded_size(base64.len()) as f64)),
                _ => format!("[{kind}, {}]", block["uri"].as_str().unwrap_or("no text")),
            };
            writeln!(f, "{}", printable_lines(&shown))?;
        }
        match self.result.get("structuredContent").filter(|_| content::texts(&self.result).next().is_none()) {
            Some(structured) => writeln!(f, "{}", printable_lines(&format!("{structured:#}"))),
            None => Ok(()),
        }
    }
}

#[derive(Clone, Debug, Serialize)]
pub struct Pings {
    pub server: Server,
    /// `server/discover`, or `initialize` for a legacy server.
    pub method: String,
    /// From the spawn or the connect to the first answer.
    pub cold_start_ms: Stats,
    /// Of the opening request alone. Over stdio, that waits for the process to start.
    pub latency_ms: Stats,
}

impl Pings {
    pub fn new(transcript: &Transcript) -> Option<Self> {
        let (first, all) = (transcript.openings.first()?, transcript.openings.iter());
        // The first may have come after a probe, which did that waiting for it.
        let latency =
            |opening: &Opening| if opening.verdict.http.is_some() { opening.leg.latency } else { opening.cold_start };
        Some(Self {
            server: Server::new(first, &transcript.secrets.redactor()),
            method: first.leg.method.to_string(),
            cold_start_ms: Stats::millis(&all.clone().map(|opening| micros(opening.cold_start)).collect()),
            latency_ms: Stats::millis(&all.map(|opening| micros(latency(opening))).collect()),
        })
    }
}

impl Display for Pings {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let Self { server, method, cold_start_ms, latency_ms } = self;
        write_labelled(f, "Server", &server.to_string())?;
        if latency_ms.count == 1 {
            let [cold_start, latency] = [cold_start_ms.max, latency_ms.max].map(optional_time);
            return write_labelled(
                f,
                "Cold start",
                &format!("{cold_start} from {} to first answer; {method} took {latency}", server.first_move()),
            );
        }
        let percentiles = [Percentile::P50, Percentile::P90, Percentile::P99, Percentile::Max];
        let titles = ["Samples".into(), "min".into()].into_iter().chain(percentiles.map(Percentile::label));
        let mut table = Table::new(std::iter::once((String::new(), Left)).chain(titles.map(|title| (title, Right))));
        for (name, stats) in
            [(format!("{} to first answer", server.first_move()), cold_start_ms), (method.clone(), latency_ms)]
        {
            table.push(
                [name, count(stats.count), optional_time(stats.min)]
                    .into_iter()
                    .chain(percentiles.map(|at| marked_time(stats, at))),
            );
        }
        table.write_apart(f)?;
        f.write_str(if table.has(text::FEW_SAMPLES) { "\n* too few samples\n" } else { "" })
    }
}
