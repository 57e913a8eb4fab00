//! JSON-RPC messages from a server, read and classed. No I/O.

use std::time::Instant;

use mcpramp_model::measure::ErrorClass;
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::outline::Outline;
use crate::fault::Fault;

/// A result that is not an error.
#[derive(Debug)]
pub(super) struct Answer {
    pub(super) received_at: Instant,
    /// Of the whole message.
    pub(super) bytes: u64,
    pub(super) text_bytes: Option<u64>,
    pub(super) next_cursor: Option<String>,
    /// Only if it was asked for.
    pub(super) result: Option<Box<Value>>,
}

#[derive(Deserialize)]
#[serde(expecting = "a JSON-RPC message")]
pub(super) struct Message<'a> {
    #[serde(skip)]
    text: &'a str,
    #[serde(borrow)]
    jsonrpc: Option<&'a RawValue>,
    #[serde(borrow)]
    id: Option<&'a RawValue>,
    method: Option<String>,
    #[serde(borrow)]
    result: Option<Outline<'a>>,
    error: Option<Box<RpcError>>,
}

#[derive(Deserialize)]
#[serde(expecting = "an error with a code")]
struct RpcError {
    code: i64,
    #[serde(default)]
    message: String,
    data: Option<Box<Value>>,
}

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Kind {
    Request,
    Notification,
    Response,
}

/// Passes on the message in `bytes`; or each of them if it is a batch, which 2025-03-26 allows.
pub(super) fn read<'a>(bytes: &'a [u8], mut each: impl FnMut(Message<'a>)) -> Result<(), Fault> {
    let text = str::from_utf8(bytes).map_err(|_| Fault::protocol("the reply is not UTF-8"))?.trim_ascii_start();
    let unreadable = |error| Fault::protocol(format!("the reply is not valid ({error}): {text}"));
    let mut one = |text: &'a str| serde_json::from_str(text).map(|message| each(Message { text, ..message }));
    if text.starts_with('[') {
        let batch: Vec<&RawValue> = serde_json::from_str(text).map_err(unreadable)?;
        return batch.into_iter().try_for_each(|message| one(message.get())).map_err(unreadable);
    }
    one(text).map_err(unreadable)
}

/// The id of a response that [`read`] refused for what is in its result.
pub(super) fn id_of_unreadable(bytes: &[u8]) -> Option<u64> {
    #[derive(Deserialize)]
    struct Envelope {
        id: u64,
        method: Option<serde::de::IgnoredAny>,
    }
    let envelope = serde_json::from_str::<Envelope>(&String::from_utf8_lossy(bytes)).ok()?;
    envelope.method.is_none().then_some(envelope.id)
}

impl Message<'_> {
    pub(super) fn kind(&self) -> Kind {
        // A server's requests have ids of their own, which may equal ours, so the method decides.
        match (&self.method, self.id) {
            (Some(_), Some(_)) => Kind::Request,
            (Some(_), None) => Kind::Notification,
            (None, _) => Kind::Response,
        }
    }

    /// Whether this has the marks of JSON-RPC, and is not just any JSON such as a log line.
    pub(super) fn is_json_rpc(&self) -> bool {
        self.jsonrpc.is_some_and(|version| version.get() == "\"2.0\"")
    }

    /// The id as it was written: `7` is not `"7"`.
    pub(super) fn id(&self) -> &str {
        self.id.map_or("null", RawValue::get)
    }

    pub(super) fn error(&mut self) -> Option<Fault> {
        let RpcError { code, message, data } = *self.error.take()?;
        Some(Fault { data, ..Fault::new(ErrorClass::JsonRpc(code), message) })
    }

    /// Reads this as the response to the request with the id `asked`.
    pub(super) fn into_answer(mut self, asked: u64, keeps_result: bool, received_at: Instant) -> Result<Answer, Fault> {
        // An error may lack the id, or have one of the server's invention.
        if let Some(fault) = self.error() {
            return Err(fault);
        }
        let (true, Some(outline)) = (self.is_json_rpc(), self.result.take()) else {
            return Err(Fault::protocol(format!("the reply is not a JSON-RPC response: {}", self.text)));
        };
        if self.id().parse() != Ok(asked) {
            return Err(Fault::protocol(format!("the response has the id {}, but the request had {asked}", self.id())));
        }
        if outline.is_error == Some(true) {
            return Err(Fault::new(ErrorClass::ToolError, self.tool_error_text()));
        }
        let result = keeps_result.then(|| self.result_tree().map(Box::new)).transpose()?;
        let text_bytes = outline.text_bytes();
        Ok(Answer { received_at, bytes: self.text.len() as u64, text_bytes, next_cursor: outline.next_cursor, result })
    }

    fn result_tree(&self) -> Result<Value, Fault> {
        let mut message: Value = serde_json::from_str(self.text)
            .map_err(|error| Fault::protocol(format!("the result cannot be read: {error}")))?;
        Ok(message.get_mut("result").map(Value::take).unwrap_or_default())
    }

    fn tool_error_text(&self) -> String {
        let Ok(result) = self.result_tree() else { return self.text.into() };
        let texts: Vec<_> =
            result["content"].as_array().into_iter().flatten().filter_map(|block| block["text"].as_str()).collect();
        if texts.is_empty() { result.to_string() } else { texts.join(" ") }
    }

    /// Our response to this request from the server.
    pub(super) fn response(&self) -> String {
        let (member, value) = match self.method.as_deref() {
            Some("ping") => ("result", json!({})),
            _ => ("error", json!({"code": -32601, "message": "Method not found"})),
        };
        format!(r#"{{"jsonrpc":"2.0","id":{},"{member}":{value}}}"#, self.id())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn answer(members: &str) -> Result<Answer, Fault> {
        let (text, mut answer) = (format!(r#"{{"jsonrpc":"2.0",{members}}}"#), None);
        read(text.as_bytes(), |message| answer = Some(message.into_answer(7, false, Instant::now())))?;
        answer.unwrap()
    }

    #[test]
    fn only_what_a_model_reads_is_counted_as_text() {
        for (result, text_bytes) in [
            (r#"{"content":[{"type":"text","text":"a\"\u00e9"},{"type":"image","data":"AAAA"}]}"#, Some(4)),
            (r#"{"content":[{"type":"text","text":"abc"}],"structuredContent":{"result":"abc"}}"#, Some(3)),
            (r#"{"content":[],"structuredContent":{"a":1}}"#, Some(7)),
            (
                r#"{"content":[{"type":"resource","resource":{"uri":"a:b","text":"cut \ud83d"}}],"isError":null}"#,
                Some(6),
            ),
            (
                r#"{"structuredContent":{"isError":true,"error":{"code":1}},"content":[{"text":"\"isError\":true"}]}"#,
                Some(14),
            ),
            (r#"{"content":[]}"#, Some(0)),
            ("{}", None),
        ] {
            assert_eq!(answer(&format!(r#""id":7,"result":{result}"#)).unwrap().text_bytes, text_bytes, "{result}");
        }
    }

    #[test]
    fn failures_are_told_apart() {
        for (members, class) in [
            (r#""id":7,"result":{"content":[{"type":"text","text":"no"}],"isError":true}"#, ErrorClass::ToolError),
            (r#""id":7,"error":{"code":0,"message":"no"}"#, ErrorClass::JsonRpc(0)),
            (r#""id":null,"error":{"code":-32700,"message":"no"}"#, ErrorClass::JsonRpc(-32700)),
            (r#""id":8,"result":{"content":[]}"#, ErrorClass::Protocol),
            (r#""id":"7","result":{"content":[]}"#, ErrorClass::Protocol),
            (r#""id":7,"result":{"content":[],"resultType":"novel"}"#, ErrorClass::Protocol),
            (r#""id":7,"result":{"content":"text"}"#, ErrorClass::Protocol),
            (r#""id":7"#, ErrorClass::Protocol),
        ] {
            assert_eq!(answer(members).unwrap_err().class, class, "{members}");
        }
    }

    #[test]
    fn a_batch_gives_each_of_its_messages() {
        let mut kinds = Vec::new();
        let batch = br#" [{"method":"a"},{"id":7,"method":"ping"},{"id":7,"result":{}}]"#;
        read(batch, |message| kinds.push(message.kind())).unwrap();
        assert_eq!(kinds, [Kind::Notification, Kind::Request, Kind::Response]);
    }
}
