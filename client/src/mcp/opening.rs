//! The first exchange with a server, and finding its era from the answer.

use std::pin::pin;
use std::time::{Duration, Instant};

use mcpramp_model::measure::ErrorClass;
use mcpramp_model::target::{Revision, Transport};
use mcpramp_model::walk::Leg;
use serde_json::Value;

use super::client::Client;
use super::link::Link;
use super::operation::Operation;
use crate::call_log::CallLog;
use crate::fault::Fault;

/// How long a stdio server may stay silent before it is also asked in the legacy way.
const PATIENCE: Duration = Duration::from_secs(2);

const HEADER_MISMATCH: ErrorClass = ErrorClass::JsonRpc(-32020);
const MISSING_CAPABILITY: ErrorClass = ErrorClass::JsonRpc(-32021);
const UNSUPPORTED_VERSION: ErrorClass = ErrorClass::JsonRpc(-32022);

pub(super) struct Opened {
    pub(super) link: Link,
    pub(super) revision: Revision,
    pub(super) leg: Leg,
    pub(super) first_answer_at: Instant,
}

/// What the answer to `server/discover` says.
#[derive(Debug)]
enum Era {
    Modern(Leg),
    /// With the revision to offer.
    Legacy(Revision),
}

pub(super) async fn open(client: &Client, pinned: Option<Revision>) -> Result<Opened, Fault> {
    let is_stdio = client.transport() == Transport::Stdio;
    let mut link = client.new_link(pinned.unwrap_or(Revision::NEWEST))?;
    if let Some(pinned) = pinned.filter(|pinned| !pinned.is_modern()) {
        let (revision, leg) = initialize(&link, pinned, Some(pinned)).await?;
        return Ok(Opened { link, revision, leg, first_answer_at: Instant::now() });
    }

    let (answer, is_spoilt) = match probe(&link, is_stdio && pinned.is_none()).await {
        Probed::Answer { answer, is_spoilt } => (answer, is_spoilt),
        Probed::Initialized(revision, leg) => {
            return Ok(Opened { link, revision, leg, first_answer_at: Instant::now() });
        }
    };
    let first_answer_at = Instant::now();
    let (revision, leg) = match judge(answer, is_stdio)? {
        Era::Modern(leg) => {
            if is_spoilt {
                link.close().await;
                link = client.open_link().await?;
            }
            (Revision::NEWEST, leg)
        }
        Era::Legacy(_) if pinned.is_some() => {
            return Err(Fault::protocol(format!("the server does not speak {}", Revision::NEWEST)));
        }
        Era::Legacy(offer) => {
            if is_spoilt || !is_stdio || link.is_lost() {
                link.close().await;
                link = client.new_link(offer)?;
            }
            initialize(&link, offer, None).await?
        }
    };
    Ok(Opened { link, revision, leg, first_answer_at })
}

enum Probed {
    /// A process that was asked in both ways is spoilt: it may have settled on either era.
    Answer {
        answer: Result<Leg, Fault>,
        is_spoilt: bool,
    },
    Initialized(Revision, Leg),
}

/// Silence may come from a legacy server or from a slow start. Asking both ways and taking the first answer tells
/// them apart, since a server reads its input in order.
async fn probe(link: &Link, may_stay_silent: bool) -> Probed {
    let mut discovery = pin!(discover(link));
    tokio::select! {
        answer = &mut discovery => return Probed::Answer { answer, is_spoilt: false },
        () = tokio::time::sleep(PATIENCE), if may_stay_silent => {}
    }
    tokio::select! {
        biased;
        answer = &mut discovery => Probed::Answer { answer, is_spoilt: true },
        Ok((revision, leg)) = initialize(link, Revision::NEWEST_LEGACY, None) => Probed::Initialized(revision, leg),
    }
}

fn newest_shared(versions: &Value) -> Result<Revision, Fault> {
    let known = versions.as_array().into_iter().flatten().filter_map(|version| version.as_str()?.parse().ok());
    known.max().ok_or_else(|| Fault::protocol(format!("the server speaks only these revisions of MCP: {versions}")))
}

fn versions_in(fault: &Fault) -> &Value {
    fault.data.as_deref().map_or(&Value::Null, |data| &data["supported"])
}

fn judge(answer: Result<Leg, Fault>, is_stdio: bool) -> Result<Era, Fault> {
    let fault = match answer {
        Ok(leg) if leg.result["supportedVersions"].is_array() => {
            let revision = newest_shared(&leg.result["supportedVersions"])?;
            return Ok(if revision.is_modern() { Era::Modern(leg) } else { Era::Legacy(revision) });
        }
        Ok(_) => return Ok(Era::Legacy(Revision::NEWEST_LEGACY)),
        Err(fault) => fault,
    };
    match (fault.class, fault.status) {
        (UNSUPPORTED_VERSION, _) => match newest_shared(versions_in(&fault))? {
            revision if revision.is_modern() => Err(fault),
            revision => Ok(Era::Legacy(revision)),
        },
        (HEADER_MISMATCH | MISSING_CAPABILITY | ErrorClass::Generator, _) => Err(fault),
        // These say nothing about the era.
        (_, Some(300..=399 | 401 | 403 | 429 | 501..)) => Err(fault),
        (ErrorClass::Connect, _) if !is_stdio => Err(fault),
        _ => Ok(Era::Legacy(Revision::NEWEST_LEGACY)),
    }
}

async fn ask(link: &Link, operation: &Operation) -> Result<Leg, Fault> {
    let mut log = CallLog::keeping_results();
    link.exchange(operation, b"", "", &mut log).await?;
    log.legs.and_then(|mut legs| legs.pop()).ok_or_else(|| Fault::protocol("the server gave no result"))
}

pub(super) async fn discover(link: &Link) -> Result<Leg, Fault> {
    let operation = Operation::discover(Revision::NEWEST);
    match ask(link, &operation).await {
        // A server in the middle of a deployment may refuse the very version that it lists.
        Err(fault)
            if fault.class == UNSUPPORTED_VERSION && newest_shared(versions_in(&fault)) == Ok(Revision::NEWEST) =>
        {
            ask(link, &operation).await
        }
        answer => answer,
    }
}

/// The legacy handshake. The server may answer with another revision than the offer, unless one is required.
pub(super) async fn initialize(
    link: &Link,
    offer: Revision,
    required: Option<Revision>,
) -> Result<(Revision, Leg), Fault> {
    let leg = ask(link, &Operation::initialize(offer)).await?;
    let answered = &leg.result["protocolVersion"];
    let revision = answered.as_str().and_then(|version| version.parse::<Revision>().ok());
    match revision.filter(|revision| !revision.is_modern() && required.is_none_or(|required| required == *revision)) {
        Some(revision) => link.establish(revision).await.map(|()| (revision, leg)),
        None => {
            link.close().await;
            Err(Fault::protocol(format!("the server answered an offer of revision {offer} with {answered}")))
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn era(answer: Result<Value, Fault>, is_stdio: bool) -> Option<Revision> {
        let leg = |result| Leg { method: String::new(), latency: Duration::ZERO, bytes: 0, result };
        match judge(answer.map(leg), is_stdio).ok()? {
            Era::Modern(_) => Some(Revision::NEWEST),
            Era::Legacy(offer) => Some(offer),
        }
    }

    fn refusal(class: ErrorClass, status: Option<u16>, data: Value) -> Result<Value, Fault> {
        Err(Fault { status, data: Some(Box::new(data)), ..Fault::new(class, "no") })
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
