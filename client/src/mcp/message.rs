//! JSON-RPC messages from a server, read and classed. No I/O.

use std::borrow::Cow;
use std::time::Instant;

use jiter::Jiter;
use mcpramp_model::answers::Answers;
use mcpramp_model::measure::ErrorClass;
use mcpramp_model::{content, limits};
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::json::{Flaw, each_item, mend_surrogates, optional, raw};
use super::outline::{Content, Outline, ResultType};
use crate::call_log::{Keep, TransportLog};
use crate::fault::Fault;

/// A result that is not an error.
#[derive(Debug)]
pub(super) struct Answer {
    pub(super) received_at: Instant,
    /// Of the whole message.
    pub(super) bytes: u64,
    pub(super) result_type: ResultType,
    pub(super) content: Option<Content>,
    pub(super) next_cursor: Option<String>,
    pub(super) first_progress_at: Option<Instant>,
    /// Only if it was asked for, or is needed for the next round.
    pub(super) result: Option<Box<Value>>,
}

impl Answer {
    pub(super) fn is_last(&self) -> bool {
        self.result_type == ResultType::Complete && self.next_cursor.is_none()
    }
}

#[derive(Default)]
pub(super) struct Message<'a> {
    /// This, the id and the parameters are as they were written.
    text: &'a [u8],
    is_json_rpc: bool,
    id: Option<&'a [u8]>,
    method: Option<String>,
    params: Option<&'a [u8]>,
    result: Option<Outline>,
    error: Option<Box<Fault>>,
}

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Kind {
    Request,
    Notification,
    Response,
}

/// Passes on the message in `bytes`; or each of them if it is a batch, which 2025-03-26 allows.
pub(super) fn read(bytes: &[u8], mut each: impl FnMut(Message<'_>)) -> Result<(), Fault> {
    let text = simdutf8::basic::from_utf8(bytes).map_err(|_| Fault::protocol("the reply is not UTF-8"))?;
    read_text(text.trim_ascii_start(), &mut each)
}

fn read_text(text: &str, each: &mut dyn FnMut(Message<'_>)) -> Result<(), Fault> {
    let read = if text.starts_with('[') {
        read_batch(text.as_bytes(), each)
    } else {
        Message::read(text.as_bytes()).map(&mut *each)
    };
    read.or_else(|flaw| match mend_surrogates(text) {
        Some(mended) => read_text(&mended, each),
        None => Err(Fault::protocol(format!("the reply is not valid ({flaw}): {text}"))),
    })
}

#[cold]
fn read_batch(text: &[u8], each: &mut dyn FnMut(Message<'_>)) -> Result<(), Flaw> {
    let (mut json, mut batch) = (Jiter::new(text), Vec::new());
    each_item(&mut json, |json| raw(json).map(|message| batch.push(message)))?;
    json.finish()?;
    batch.into_iter().try_for_each(|message| Message::read(message).map(&mut *each))
}

#[cold]
fn read_error(json: &mut Jiter<'_>) -> Result<Box<Fault>, Flaw> {
    #[derive(Deserialize)]
    #[serde(expecting = "an error with a code")]
    struct RpcError {
        code: i64,
        message: Option<Box<RawValue>>,
        data: Option<Box<RawValue>>,
    }
    let RpcError { code, message, data } = serde_json::from_slice(raw(json)?)?;
    let [message, data] = [message, data].map(|json| serde_json::from_str::<Value>(json?.get()).ok());
    let message = message.as_ref().and_then(Value::as_str).unwrap_or_default();
    Ok(Box::new(Fault { data: data.map(Box::new), ..Fault::new(ErrorClass::JsonRpc(code), message) }))
}

/// The id of a response of which only the two ends were kept. Servers write it before the result, or after it.
pub(super) fn id_of_oversized(head: &[u8], tail: &[u8]) -> Option<u64> {
    let (head, tail) = (String::from_utf8_lossy(head), String::from_utf8_lossy(tail));
    let before_result = head.split("\"result\"").next()?.split_once("\"id\"");
    let (_, rest) = before_result.or_else(|| tail.rsplit_once('}')?.0.rsplit('}').next()?.split_once("\"id\""))?;
    rest.trim_start_matches([':', ' ']).split(|c: char| !c.is_ascii_digit()).next()?.parse().ok()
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

/// The outcome that a poll of a finished task holds, read as if it were a response of its own.
pub(super) fn answer_in_task(mut state: Value, poll: Answer, keep: Keep) -> Result<Answer, Fault> {
    let response = json!({"jsonrpc": "2.0", "id": 0, "result": state["result"].take(), "error": state["error"].take()});
    let mut outcome = Err(Fault::protocol("a finished task has no outcome"));
    read(response.to_string().as_bytes(), |message| outcome = message.into_answer(0, keep, poll.received_at))?;
    outcome
}

impl<'a> Message<'a> {
    fn read(text: &'a [u8]) -> Result<Self, Flaw> {
        let json = &mut Jiter::new(text);
        let (mut message, mut member) = (Self { text, ..Self::default() }, json.next_object()?);
        while let Some(name) = member {
            match name {
                "jsonrpc" => message.is_json_rpc = raw(json)? == br#""2.0""#,
                "id" => message.id = optional(json, raw)?,
                "method" => message.method = optional(json, |json| json.next_str().map(String::from))?,
                "params" => message.params = optional(json, raw)?,
                "result" => message.result = optional(json, Outline::read)?,
                "error" => message.error = optional(json, read_error)?,
                _ => json.next_skip()?,
            }
            member = json.next_key()?;
        }
        json.finish()?;
        Ok(message)
    }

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
        self.is_json_rpc
    }

    /// The id as it was written: `7` is not `"7"`.
    pub(super) fn id(&self) -> &str {
        self.id.and_then(|id| str::from_utf8(id).ok()).unwrap_or("null")
    }

    pub(super) fn error(&mut self) -> Option<Fault> {
        self.error.take().map(|fault| *fault)
    }

    /// Reads this as the response to the request with the id `asked`.
    pub(super) fn into_answer(mut self, asked: u64, keep: Keep, received_at: Instant) -> Result<Answer, Fault> {
        // An error may lack the id, or have one of the server's invention.
        if let Some(fault) = self.error() {
            return Err(fault);
        }
        let (true, Some(outline)) = (self.is_json_rpc(), self.result.take()) else {
            return Err(Fault::protocol(format!("the reply is not a JSON-RPC response: {}", self.text())));
        };
        if self.id().parse() != Ok(asked) {
            return Err(Fault::protocol(format!("the response has the id {}, but the request had {asked}", self.id())));
        }
        if outline.is_error {
            return Err(self.tool_error(keep));
        }
        let (result_type, content, bytes) = (outline.result_type(), outline.content(), self.text.len() as u64);
        let result = match (result_type, keep) {
            (ResultType::Complete, Keep::Nothing) => None,
            (ResultType::Complete, Keep::Sample { least_bytes }) => {
                content.filter(|content| content.text_bytes >= least_bytes.into()).and_then(|_| self.result_tree().ok())
            }
            _ => Some(self.result_tree()?),
        };
        let result = result.map(Box::new);
        Ok(Answer {
            received_at,
            bytes,
            result_type,
            content,
            next_cursor: outline.next_cursor,
            first_progress_at: None,
            result,
        })
    }

    fn text(&self) -> Cow<'_, str> {
        String::from_utf8_lossy(self.text)
    }

    fn result_tree(&self) -> Result<Value, Fault> {
        // The text is known to be JSON, and these are the two things that a tree refuses.
        let unfit = || {
            let depth = limits::TREE_DEPTH;
            Fault::protocol(format!(
                "the result cannot be examined: it has over {depth} levels, or a number past 1e308"
            ))
        };
        let result = serde_json::from_slice::<Value>(self.text).map_err(|_| unfit())?["result"].take();
        if depth(&result) > limits::TREE_DEPTH { Err(unfit()) } else { Ok(result) }
    }

    #[cold]
    fn tool_error(&self, keep: Keep) -> Fault {
        let Ok(result) = self.result_tree() else { return Fault::new(ErrorClass::ToolError, self.text()) };
        let texts: Vec<_> = content::texts(&result).collect();
        let message = if texts.is_empty() { result.to_string() } else { texts.join(" ") };
        Fault { data: (keep >= Keep::Result).then(|| Box::new(result)), ..Fault::new(ErrorClass::ToolError, message) }
    }

    fn params(&self) -> Value {
        self.params.and_then(|params| serde_json::from_slice(params).ok()).unwrap_or_default()
    }

    /// Our progress tokens are the ids of their requests.
    pub(super) fn progress_token(&self) -> Option<u64> {
        self.method
            .as_deref()
            .filter(|method| *method == "notifications/progress")
            .and_then(|_| self.params()["progressToken"].as_u64())
    }

    /// Our response to this request from the server.
    pub(super) fn response(&self, answers: &Answers, log: &TransportLog) -> String {
        const RELATED_TASK: &str = "io.modelcontextprotocol/related-task";
        log.note(|tally| tally.server_requests += 1);
        let params = self.params();
        let (member, mut value) = match answers.respond(None, self.method.as_deref().unwrap_or_default(), &params) {
            Some(result) => ("result", result),
            None => ("error", json!({"code": -32601, "message": "Method not found"})),
        };
        if let Some(task) = params["_meta"].get(RELATED_TASK).filter(|_| member == "result") {
            value["_meta"][RELATED_TASK] = task.clone();
        }
        format!(r#"{{"jsonrpc":"2.0","id":{},"{member}":{value}}}"#, self.id())
    }
}

/// How many lists and objects lie within one another.
fn depth(json: &Value) -> usize {
    let inner = match json {
        Value::Array(items) => items.iter().map(depth).max(),
        Value::Object(members) => members.values().map(depth).max(),
        _ => return 0,
    };
    1 + inner.unwrap_or(0)
}

/// What the last message holds, if it is a success for the request with the id 7.
#[cfg(feature = "fuzzing")]
pub(crate) fn success(bytes: &[u8]) -> Option<(Content, Option<Box<Value>>)> {
    let mut answer = None;
    read(bytes, |message| answer = message.into_answer(7, Keep::Sample { least_bytes: 0 }, Instant::now()).ok())
        .ok()?;
    answer.and_then(|answer| Some((answer.content?, answer.result)))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn answer(members: &str) -> Result<Answer, Fault> {
        let (text, mut answer) = (format!(r#"{{"jsonrpc":"2.0",{members}}}"#), None);
        read(text.as_bytes(), |message| answer = Some(message.into_answer(7, Keep::Nothing, Instant::now())))?;
        answer.unwrap()
    }

    #[test]
    fn a_success_that_only_looks_like_a_failure_is_a_success() {
        let decoy =
            r#"{"structuredContent":{"isError":true,"error":{"code":1}},"content":[{"text":"\"isError\":true"}]}"#;
        assert!(answer(&format!(r#""id":7,"result":{decoy}"#)).unwrap().is_last());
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
            (r#""id":7,"result":{"content":[],"isError":false,"isError":true}"#, ErrorClass::ToolError),
        ] {
            assert_eq!(answer(members).unwrap_err().class, class, "{members}");
        }
    }

    proptest::proptest! {
        #![proptest_config(crate::testing::seeded(2000))]

        #[test]
        fn no_reply_is_read_as_a_success_unless_it_is_json_with_our_id(
            pieces in proptest::collection::vec(proptest::sample::select(PIECES), 0..14), id in 6..9u8,
        ) {
            let members = format!(r#""id":{id},"result":{{{}}}"#, pieces.concat());
            let is_sound = id == 7 && serde_json::from_str::<serde::de::IgnoredAny>(&format!("{{{members}}}")).is_ok();
            proptest::prop_assert!(answer(&members).is_err() || is_sound);
        }
    }

    const PIECES: &[&str] = &[
        r#""content":[{"text":""#,
        r#""}]"#,
        r#""resultType":"task""#,
        r#""isError":true"#,
        r#""task":"#,
        r#""nextCursor":"#,
        r"\u00e9",
        r"\ud83d",
        r"\u",
        r"\",
        "é",
        ",",
        "[",
        "]",
        "{",
        "}",
        "\"",
        "null",
        "1e999",
    ];

    #[test]
    fn half_a_surrogate_pair_is_no_obstacle() {
        let texts = r#"[{"text":"\ud83d\ude00 \\ud83d \ud83d"},{"text":"\ude00é"}]"#;
        let (text, mut answers) = (format!(r#"{{"jsonrpc":"2.0","id":7,"result":{{"content":{texts}}}}}"#), Vec::new());
        for text in [format!(r#"[{{"method":"a"}},{text}]"#), text.clone()] {
            read(text.as_bytes(), |message| {
                answers.push(message.into_answer(7, Keep::Sample { least_bytes: 0 }, Instant::now()).ok())
            })
            .unwrap();
        }
        let [None, Some(_), Some(answer_alone)] = &answers[..] else { panic!("{answers:?}") };
        let mended = json!({"content": [{"text": "😀 \\ud83d \u{fffd}"}, {"text": "\u{fffd}é"}]});
        assert_eq!(answer_alone.result.as_deref(), Some(&mended));
        assert_eq!((answer_alone.bytes, answer_alone.content.unwrap().text_bytes), (text.len() as u64, 20));
        let embedded =
            r#"{"content":[{"type":"resource","resource":{"uri":"a:b","text":"cut \ud83d"}}],"isError":null}"#;
        let content = answer(&format!(r#""id":7,"result":{embedded}"#)).unwrap().content;
        assert_eq!(content, Some(Content { text_bytes: "cut \u{fffd}".len() as u64, media_bytes: 0 }));
        assert_eq!(
            answer(r#""id":7,"error":{"code":1,"message":"cut \ud83d"}"#).unwrap_err().class,
            ErrorClass::JsonRpc(1)
        );
    }

    #[test]
    fn a_member_of_a_result_may_go_up_to_the_limits() {
        let number = |digits| format!(r#""id":7,"result":{{"structuredContent":[{}]}}"#, "9".repeat(digits));
        assert_eq!([0, 1].map(|over| answer(&number(limits::RESULT_DIGITS + over)).is_ok()), [true, false]);
        let nested =
            |depth| format!(r#""id":7,"result":{{"structuredContent":{}1{}}}"#, "[".repeat(depth), "]".repeat(depth));
        assert!(answer(&nested(limits::RESULT_DEPTH)).is_ok());
        assert_eq!(answer(&nested(limits::RESULT_DEPTH + 1)).unwrap_err().class, ErrorClass::Protocol);
        let resources = format!(r#""id":7,"result":{{"content":[{}]}}"#, r#"{"resource":"#.repeat(100_000));
        assert_eq!(answer(&resources).unwrap_err().class, ErrorClass::Protocol);
    }

    #[test]
    fn an_oversized_response_is_known_by_the_id_at_either_end() {
        assert_eq!(id_of_oversized(br#"{"jsonrpc":"2.0","id": 7,"result":{"id":1"#, br#""id":2}}"#), Some(7));
        assert_eq!(id_of_oversized(br#"{"result":{"id":1"#, br#""id":2},"jsonrpc":"2.0","id":7}"#), Some(7));
        assert_eq!(id_of_oversized(b"xxx", br#""id":2}}"#), None);
    }

    #[test]
    fn a_batch_gives_each_of_its_messages() {
        let mut kinds = Vec::new();
        let batch = br#" [{"method":"a"},{"id":7,"method":"ping"},{"id":7,"result":{}}]"#;
        read(batch, |message| kinds.push(message.kind())).unwrap();
        assert_eq!(kinds, [Kind::Notification, Kind::Request, Kind::Response]);
    }
}
