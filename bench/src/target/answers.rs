//! What the target answers, and what it notes of the calls.

use std::io::{self, Write};
use std::time::{Instant, SystemTime};

use serde::{Deserialize, Serialize};
use serde_json::json;
use serde_json::value::RawValue;

use super::Target;

const TIMED_ARRIVALS: usize = 20_000;
const PAGE: usize = 100;
/// The run that the objects at /api/left belong to.
const LEFT_BY: &str = "0123456789abcdef";

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub(crate) struct Truth {
    /// Tool calls, and requests to the ticket API.
    pub(crate) calls: u64,
    pub(crate) first_call: Option<SystemTime>,
    pub(crate) last_call: Option<SystemTime>,
    /// Of the first calls, in microseconds from the target's start.
    pub(crate) arrivals_us: Vec<f64>,
}

pub(super) struct Answers {
    target: Target,
    /// As a JSON string. It has lines and quotes, as the results of real tools do.
    text: Option<String>,
    started: Instant,
    truth: Truth,
}

#[derive(Deserialize)]
struct Message<'a> {
    #[serde(borrow)]
    id: Option<&'a RawValue>,
    method: &'a str,
    #[serde(borrow)]
    params: Option<Params<'a>>,
}

#[derive(Deserialize)]
struct Params<'a> {
    #[serde(borrow)]
    arguments: Option<&'a RawValue>,
}

impl Answers {
    pub(super) fn new(target: Target) -> Self {
        let line = "Ticket 4711, \"The printer jams\": new rollers were ordered, and the ticket waits for them.\n";
        let text = target.bytes.map(|bytes| json!(line.repeat(bytes / line.len())).to_string());
        Self { target, text, started: Instant::now(), truth: Truth::default() }
    }

    fn note_call(&mut self) {
        let (truth, now) = (&mut self.truth, SystemTime::now());
        (truth.calls, truth.first_call, truth.last_call) = (truth.calls + 1, truth.first_call.or(Some(now)), Some(now));
        if truth.arrivals_us.len() < TIMED_ARRIVALS {
            truth.arrivals_us.push(self.started.elapsed().as_secs_f64() * 1e6);
        }
    }

    /// Returns whether it was a call.
    pub(super) fn mcp(&mut self, request: &[u8], reply: &mut Vec<u8>) -> io::Result<bool> {
        let Message { id: Some(id), method, params } = serde_json::from_slice(request)? else { return Ok(false) };
        write!(reply, r#"{{"jsonrpc":"2.0","id":{id},"#)?;
        let tool = |index| {
            let name = if index == 0 { "echo".into() } else { format!("tool_{index}") };
            let schema = json!({"type": "object", "properties": {"q": {"type": "string", "description": format!("Words for {name}.")}}});
            json!({"name": name, "description": "Says its arguments again.", "inputSchema": schema})
        };
        let result = match (method, self.target.legacy) {
            ("tools/call", _) => {
                self.note_call();
                reply.extend(br#""result":{"resultType":"complete","content":[{"type":"text","text":"#);
                match &self.text {
                    Some(text) => reply.extend(text.as_bytes()),
                    None => serde_json::to_writer(
                        &mut *reply,
                        params.and_then(|params| params.arguments).map_or("", RawValue::get),
                    )?,
                }
                reply.extend(br#"}],"isError":false}}"#);
                return Ok(true);
            }
            ("tools/list", _) => {
                json!({"resultType": "complete", "tools": Vec::from_iter((0..self.target.tools).map(tool))})
            }
            ("server/discover", false) => {
                json!({"resultType": "complete", "supportedVersions": ["2026-07-28"], "capabilities": {"tools": {}}})
            }
            ("initialize", true) => {
                json!({"protocolVersion": "2025-11-25", "capabilities": {"tools": {}}, "serverInfo": {"name": "bench", "version": "1"}})
            }
            _ => return write!(reply, r#""error":{{"code":-32601,"message":"Method not found"}}}}"#).map(|()| false),
        };
        write!(reply, r#""result":{result}}}"#).map(|()| false)
    }

    /// Returns the status, and whether it was a tool call.
    pub(super) fn http(
        &mut self,
        method: &str,
        path: &str,
        request: &[u8],
        reply: &mut Vec<u8>,
    ) -> io::Result<(u16, bool)> {
        if path.starts_with("/api/") {
            self.note_call();
        }
        let id = self.truth.calls;
        match (method, path) {
            ("POST", "/mcp") => {
                return self.mcp(request, reply).map(|is_call| (if reply.is_empty() { 202 } else { 200 }, is_call));
            }
            ("GET", "/mcp") => return Ok((405, false)),
            (_, "/truth") => serde_json::to_writer(reply, &self.truth)?,
            (_, "/api/auth/token") => write!(reply, r#"{{"access_token":"token-{id}"}}"#)?,
            _ if let Some(after) = path.strip_prefix("/api/left?after=") => {
                let first = after.parse().unwrap_or(0);
                let ids = first..self.target.left.min(first + PAGE);
                let next = (ids.end < self.target.left).then(|| ids.end.to_string());
                let items = Vec::from_iter(ids.map(|id| json!({"id": id, "title": format!("bench {LEFT_BY}-{id}")})));
                serde_json::to_writer(reply, &json!({"items": items, "next": next}))?
            }
            _ if path.starts_with("/api/") => {
                write!(reply, r#"{{"id":{id},"title":"The printer jams","status":"open"}}"#)?
            }
            // The end of a session, or an export of telemetry.
            _ => {}
        }
        Ok((200, false))
    }
}
