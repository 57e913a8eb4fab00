//! The first exchange with a server, and finding its era from the answer.

use std::pin::pin;
use std::time::{Duration, Instant};

use mcpramp_model::measure::ErrorClass;
use mcpramp_model::target::Revision;
use mcpramp_model::walk::Leg;
use serde_json::Value;

use super::client::Client;
use super::dialect::Dialect;
use super::link::Link;
use super::operation::Operation;
use crate::call_log::{CallLog, Keep};
use crate::fault::Fault;

/// How long a stdio server may stay silent before it is also asked in the legacy way.
const PATIENCE: Duration = Duration::from_secs(2);

const HEADER_MISMATCH: ErrorClass = ErrorClass::JsonRpc(-32020);
const MISSING_CAPABILITY: ErrorClass = ErrorClass::JsonRpc(-32021);
const UNSUPPORTED_VERSION: ErrorClass = ErrorClass::JsonRpc(-32022);

/// A server's answer to `server/discover` or to `initialize`.
#[derive(Debug)]
pub(super) struct Greeting {
    pub(super) revision: Revision,
    pub(super) leg: Leg,
    pub(super) answered_at: Instant,
}

pub(super) struct Opened {
    pub(super) link: Link,
    pub(super) greeting: Greeting,
    /// When the cold start ended.
    pub(super) ready_at: Instant,
}

/// What the answer to `server/discover` says.
#[derive(Debug)]
enum Era {
    Modern(Greeting),
    /// With the revision to offer.
    Legacy(Revision),
}

pub(super) async fn open_legacy(client: &Client, pinned: Option<Revision>) -> Result<Opened, Fault> {
    let (offer, started) = (pinned.unwrap_or(Revision::NEWEST_LEGACY), Instant::now());
    let link = client.new_link(offer).await?;
    let greeting = initialize(&link, &client.dialect.at(offer), pinned).await?;
    client.note_opened(&link, greeting.revision, started);
    Ok(Opened { link, ready_at: greeting.answered_at, greeting })
}

pub(super) async fn open(client: &Client, pinned: Option<Revision>) -> Result<Opened, Fault> {
    if pinned.is_some_and(|pinned| !pinned.is_modern()) {
        return open_legacy(client, pinned).await;
    }
    let (is_stdio, first_started) = (client.is_stdio(), Instant::now());
    let mut started = first_started;
    let mut link = client.new_link(Revision::NEWEST).await?;
    let (answer, is_spoilt) = match probe(&link, &client.dialect, is_stdio && pinned.is_none()).await {
        Probed::Answer { answer, is_spoilt } => (answer, is_spoilt),
        Probed::Initialized(greeting) => {
            client.note_opened(&link, greeting.revision, started);
            return Ok(Opened { link, ready_at: greeting.answered_at, greeting });
        }
    };
    let (first_answer_at, era) = (Instant::now(), judge(answer, is_stdio)?);
    let revision = match era {
        Era::Modern(_) => Revision::NEWEST,
        Era::Legacy(_) if pinned.is_some() => {
            return Err(Fault::protocol(format!("the server does not speak {}", Revision::NEWEST)));
        }
        Era::Legacy(offer) => offer,
    };
    let needs_new_link = is_spoilt || link.is_lost() || !is_stdio && !revision.is_modern();
    if needs_new_link {
        client.note_opened(&link, Revision::NEWEST, started);
        link.close().await;
        started = Instant::now();
        link = client.new_link(revision).await?;
    }
    let greeting = match era {
        Era::Modern(greeting) if !needs_new_link => greeting,
        Era::Modern(_) => discover(&link, &client.dialect).await?,
        Era::Legacy(offer) => initialize(&link, &client.dialect.at(offer), None).await?,
    };
    client.note_opened(&link, greeting.revision, started);
    // A server may refuse the probe at once, and be slow to initialize. But starting over is our doing, and not its own.
    Ok(Opened { link, ready_at: first_answer_at.max(first_started + (greeting.answered_at - started)), greeting })
}

enum Probed {
    /// A process that was asked in both ways is spoilt: it may have settled on either era.
    Answer {
        answer: Result<Greeting, Fault>,
        is_spoilt: bool,
    },
    Initialized(Greeting),
}

/// Silence may come from a legacy server or from a slow start. Asking both ways and taking the first answer tells
/// them apart, since a server reads its input in order.
async fn probe(link: &Link, dialect: &Dialect, may_stay_silent: bool) -> Probed {
    let (mut discovery, legacy) = (pin!(discover(link, dialect)), dialect.at(Revision::NEWEST_LEGACY));
    tokio::select! {
        answer = &mut discovery => return Probed::Answer { answer, is_spoilt: false },
        () = tokio::time::sleep(PATIENCE), if may_stay_silent => {}
    }
    tokio::select! {
        biased;
        answer = &mut discovery => Probed::Answer { answer, is_spoilt: true },
        Ok(greeting) = initialize(link, &legacy, None) => Probed::Initialized(greeting),
    }
}

/// Only a modern server has these codes.
pub(super) fn is_modern_refusal(fault: &Fault) -> bool {
    matches!(fault.class, HEADER_MISMATCH | MISSING_CAPABILITY | UNSUPPORTED_VERSION)
}

fn newest_shared(versions: &Value) -> Result<Revision, Fault> {
    let known = versions.as_array().into_iter().flatten().filter_map(|version| version.as_str()?.parse().ok());
    known.max().ok_or_else(|| Fault::protocol(format!("the server speaks only these revisions of MCP: {versions}")))
}

fn versions_in(fault: &Fault) -> &Value {
    fault.data.as_deref().map_or(&Value::Null, |data| &data["supported"])
}

fn judge(answer: Result<Greeting, Fault>, is_stdio: bool) -> Result<Era, Fault> {
    let fault = match answer {
        Ok(greeting) if greeting.leg.result["supportedVersions"].is_array() => {
            let revision = newest_shared(&greeting.leg.result["supportedVersions"])?;
            return Ok(if revision.is_modern() { Era::Modern(greeting) } else { Era::Legacy(revision) });
        }
        Ok(_) => return Ok(Era::Legacy(Revision::NEWEST_LEGACY)),
        Err(fault) => fault,
    };
    match (fault.class, fault.status()) {
        (UNSUPPORTED_VERSION, _) => match newest_shared(versions_in(&fault))? {
            revision if revision.is_modern() => Err(fault),
            revision => Ok(Era::Legacy(revision)),
        },
        (HEADER_MISMATCH | MISSING_CAPABILITY | ErrorClass::Generator, _) => Err(fault),
        // These say nothing about the era.
        (_, Some(300..=399 | 401 | 403 | 413 | 421 | 429 | 501..)) => Err(fault),
        (ErrorClass::Connect, _) if !is_stdio => Err(fault),
        _ => Ok(Era::Legacy(Revision::NEWEST_LEGACY)),
    }
}

async fn ask(link: &Link, operation: &Operation, revision: Revision) -> Result<Greeting, Fault> {
    let mut log = CallLog::keeping(Keep::Legs);
    let answered_at = link.exchange(operation, b"", "", &mut log).await?.received_at;
    Ok(Greeting {
        revision,
        leg: log.legs.pop().ok_or_else(|| Fault::protocol("the server gave no result"))?,
        answered_at,
    })
}

pub(super) async fn discover(link: &Link, dialect: &Dialect) -> Result<Greeting, Fault> {
    let operation = Operation::discover(&dialect.at(Revision::NEWEST));
    match ask(link, &operation, Revision::NEWEST).await {
        // A server in the middle of a deployment may refuse the very version that it lists.
        Err(fault)
            if fault.class == UNSUPPORTED_VERSION && newest_shared(versions_in(&fault)) == Ok(Revision::NEWEST) =>
        {
            ask(link, &operation, Revision::NEWEST).await
        }
        answer => answer,
    }
}

/// The legacy handshake. The server may answer with another revision than the dialect's, unless one is required.
pub(super) async fn initialize(link: &Link, dialect: &Dialect, required: Option<Revision>) -> Result<Greeting, Fault> {
    let greeting = ask(link, &Operation::initialize(dialect), dialect.revision).await?;
    let answered = &greeting.leg.result["protocolVersion"];
    let revision = answered.as_str().and_then(|version| version.parse::<Revision>().ok());
    match revision.filter(|revision| !revision.is_modern() && required.is_none_or(|required| required == *revision)) {
        Some(revision) => link.establish(revision).await.map(|()| Greeting { revision, ..greeting }),
        None => {
            link.close().await;
            Err(Fault::protocol(format!(
                "the server answered an offer of revision {} with {answered}",
                dialect.revision
            )))
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn era(answer: Result<Value, Fault>, is_stdio: bool) -> Option<Revision> {
        let leg = |result| Leg { method: "".into(), latency: Duration::ZERO, bytes: 0, result };
        let leg = |result| Greeting { revision: Revision::NEWEST, leg: leg(result), answered_at: Instant::now() };
        match judge(answer.map(leg), is_stdio).ok()? {
            Era::Modern(_) => Some(Revision::NEWEST),
            Era::Legacy(offer) => Some(offer),
        }
    }

    fn refusal(class: ErrorClass, status: Option<u16>, data: Value) -> Result<Value, Fault> {
        let head = status.map(|status| Box::new(crate::http::Head::new(status, false)));
        Err(Fault { head, data: Some(Box::new(data)), ..Fault::new(class, "no") })
    }

    #[test]
    fn each_answer_to_the_probe_has_its_conclusion() {
        let (modern, legacy) = (Some(Revision::NEWEST), Some(Revision::NEWEST_LEGACY));
        for (answer, conclusion) in [
            (Ok(json!({"supportedVersions": ["2025-06-18", "2026-07-28", "2099-01-01"]})), modern),
            (Ok(json!({"supportedVersions": ["2099-01-01"]})), None),
            (Ok(json!({})), legacy),
            (refusal(UNSUPPORTED_VERSION, Some(400), json!({"supported": ["2025-06-18"]})), Some(Revision::Jun2025)),
            (refusal(HEADER_MISMATCH, Some(400), json!(null)), None),
            (refusal(ErrorClass::JsonRpc(-32000), Some(400), json!(null)), legacy),
            (refusal(ErrorClass::JsonRpc(-32601), Some(404), json!(null)), legacy),
            (refusal(ErrorClass::Http(401), Some(401), json!(null)), None),
            (refusal(ErrorClass::Http(503), Some(503), json!(null)), None),
            (refusal(ErrorClass::Connect, None, json!(null)), None),
        ] {
            assert_eq!(era(answer.clone(), false), conclusion, "{answer:?}");
        }
        assert_eq!(era(refusal(ErrorClass::Connect, None, json!(null)), true), legacy, "the probe may have crashed it");
    }
}
