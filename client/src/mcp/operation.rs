//! A request, compiled once into all that stays the same from call to call.

use base64::prelude::{BASE64_STANDARD, Engine};
use http::{HeaderName, HeaderValue};
use mcpramp_model::answers::Answers;
use mcpramp_model::step::Action;
use mcpramp_model::target::Capability;
use serde_json::{Value, json};

use super::dialect::Dialect;
use crate::call_log::Keep;
use crate::http::{Headers, Lane};

const MCP_NAME: HeaderName = HeaderName::from_static("mcp-name");
/// How long a legacy server is asked to keep a task. Each result is fetched as soon as it is there.
const TASK_TTL_MS: u64 = 600_000;

/// What to ask of a server. Each call supplies only the input that its [`Action`] describes.
#[derive(Clone, Debug)]
pub struct Operation {
    pub(super) method: &'static str,
    pub(super) role: Role,
    pub(super) answers: Answers,
    /// From the end of the id to the input.
    before_input: String,
    /// From the input to the end of the members of `params`, or to the progress token if there is one.
    after_input: String,
    has_progress_token: bool,
    pub(super) headers: Headers,
    /// Headers that repeat a part of the input, each with the keys that lead to that part.
    input_headers: Vec<(HeaderName, Vec<String>)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Role {
    Call,
    /// Goes on for as long as there is a next page.
    List,
    /// Opens a conversation, and is never cancelled.
    Opening,
    /// Is about a task, and its result is always needed.
    Task,
}

/// One request on its way out.
pub(super) struct Outgoing<'a> {
    pub(super) id: u64,
    pub(super) operation: &'a Operation,
    pub(super) input: &'a [u8],
    /// Members that this round adds to `params`, each with a comma before it.
    pub(super) additions: &'a str,
    pub(super) keep: Keep,
}

impl Operation {
    pub(super) fn new(action: &Action, dialect: &Dialect, answers: &Answers) -> Self {
        let (role, members) = match action {
            Action::Tool { name, requires_task: true, .. } => {
                (Role::Call, format!(r#""name":{},"task":{{"ttl":{TASK_TTL_MS}}},"arguments":"#, json!(name)))
            }
            Action::Tool { name, .. } | Action::Prompt { name } => {
                (Role::Call, format!(r#""name":{},"arguments":"#, json!(name)))
            }
            Action::Resource => (Role::Call, r#""uri":"#.into()),
            Action::List(_) => (Role::List, String::new()),
        };
        let mut operation = Self::compile(action.method(), role, members, action.name(), dialect);
        operation.answers = answers.clone();
        operation.input_headers = match action {
            _ if !dialect.revision.is_modern() => Vec::new(),
            Action::Tool { header_params, .. } => {
                let compiled = header_params
                    .iter()
                    .map(|param| Some((format!("mcp-param-{}", param.name).parse().ok()?, param.path.clone())));
                compiled.flatten().collect()
            }
            Action::Resource => vec![(MCP_NAME, Vec::new())],
            _ => Vec::new(),
        };
        operation
    }

    pub(super) fn discover(dialect: &Dialect) -> Self {
        Self::compile("server/discover", Role::Opening, String::new(), None, dialect)
    }

    pub(super) fn initialize(dialect: &Dialect) -> Self {
        let (revision, capabilities, info) =
            (dialect.revision, dialect.declared_capabilities(), Dialect::client_info());
        let members = format!(r#""protocolVersion":"{revision}","capabilities":{capabilities},"clientInfo":{info}"#);
        Self::compile("initialize", Role::Opening, members, None, dialect)
    }

    pub(super) fn on_task(method: &'static str, id: &str, dialect: &Dialect, answers: &Answers) -> Self {
        Self {
            answers: answers.clone(),
            ..Self::compile(method, Role::Task, format!(r#""taskId":{}"#, json!(id)), Some(id), dialect)
        }
    }

    fn compile(method: &'static str, role: Role, members: String, name: Option<&str>, dialect: &Dialect) -> Self {
        let (mut meta, mut headers) = (Vec::new(), Headers::default());
        if dialect.revision.is_modern() {
            meta.push(format!(r#""io.modelcontextprotocol/protocolVersion":"{}""#, dialect.revision));
            meta.push(format!(r#""io.modelcontextprotocol/clientCapabilities":{}"#, dialect.declared_capabilities()));
            meta.push(format!(r#""io.modelcontextprotocol/clientInfo":{}"#, Dialect::client_info()));
            headers.push(HeaderName::from_static("mcp-method"), HeaderValue::from_static(method));
            name.into_iter().for_each(|name| headers.push(MCP_NAME, header_value(name)));
        }
        let has_progress_token = method == "tools/call" && dialect.capabilities.has(Capability::Progress);
        meta.extend(has_progress_token.then(|| r#""progressToken":"#.into()));
        let (comma, end) = (if members.is_empty() { "" } else { "," }, if has_progress_token { "" } else { "}" });
        let after_input =
            if meta.is_empty() { String::new() } else { format!(r#"{comma}"_meta":{{{}{end}"#, meta.join(",")) };
        let before_input = format!(r#","method":"{method}","params":{{{members}"#);
        Self {
            method,
            role,
            answers: Answers::default(),
            before_input,
            after_input,
            has_progress_token,
            headers,
            input_headers: Vec::new(),
        }
    }

    /// The same request as part of a trace, which it names in `_meta` and in a header.
    pub fn traced(&self, traceparent: &str) -> Self {
        let (mut traced, member) = (self.clone(), format!(r#""traceparent":{}"#, json!(traceparent)));
        traced.after_input = match self.after_input.split_once('{') {
            Some((meta, members)) => format!("{meta}{{{member},{members}"),
            None => format!(r#"{}"_meta":{{{member}}}"#, if self.before_input.ends_with('{') { "" } else { "," }),
        };
        traced.headers.trace(traceparent);
        traced
    }

    pub(super) fn is_list(&self) -> bool {
        self.role == Role::List
    }
}

impl Outgoing<'_> {
    /// The message, in the pieces that it is written from.
    pub(super) fn parts<'a>(&'a self, digits: &'a mut itoa::Buffer) -> [&'a [u8]; 9] {
        let Operation { before_input, after_input, has_progress_token, .. } = self.operation;
        let has_no_members = after_input.is_empty() && before_input.ends_with('{');
        let additions = if has_no_members { self.additions.trim_start_matches(',') } else { self.additions };
        let id = digits.format(self.id);
        let (token, meta_end) = if *has_progress_token { (id, "}") } else { ("", "") };
        let [start, id, before, after, token, meta_end, additions] =
            [r#"{"jsonrpc":"2.0","id":"#, id, before_input, after_input, token, meta_end, additions].map(str::as_bytes);
        [start, id, before, self.input, after, token, meta_end, additions, b"}}"]
    }

    pub(super) fn lane(&self) -> Lane {
        if self.operation.role == Role::Opening { Lane::Upkeep } else { Lane::Load { keeps_headers: false } }
    }

    /// The headers that repeat this call's input, if any do.
    pub(super) fn input_headers(&self) -> Option<Headers> {
        if self.operation.input_headers.is_empty() {
            return None;
        }
        let arguments: Value = serde_json::from_slice(self.input).unwrap_or_default();
        let header =
            |(name, path): &(HeaderName, Vec<String>)| match path.iter().fold(&arguments, |value, key| &value[key]) {
                Value::Null => None,
                Value::String(text) => Some((name.clone(), header_value(text))),
                other => Some((name.clone(), header_value(&other.to_string()))),
            };
        Some(self.operation.input_headers.iter().filter_map(header).collect())
    }
}

/// Text as `Mcp-Name` and `Mcp-Param-*` carry it: in Base64 if a header would not keep it as it is.
fn header_value(text: &str) -> HeaderValue {
    let looks_wrapped = text.starts_with("=?base64?") && text.ends_with("?=");
    let is_plain = text.bytes().all(|byte| (b' '..=b'~').contains(&byte)) && text.trim() == text && !looks_wrapped;
    let text = if is_plain { text.to_owned() } else { format!("=?base64?{}?=", BASE64_STANDARD.encode(text)) };
    HeaderValue::try_from(text).expect("both forms are printable ASCII")
}

#[cfg(test)]
mod tests {
    use mcpramp_model::step::List;
    use mcpramp_model::target::Revision;
    use mcpramp_model::tool::HeaderParam;

    use super::*;

    fn operation(action: Action, revision: Revision) -> Operation {
        Operation::new(&action, &Dialect::sample(revision), &Answers::default())
    }

    fn outgoing<'a>(operation: &'a Operation, input: &'a str, additions: &'a str) -> Outgoing<'a> {
        Outgoing { id: 7, operation, input: input.as_bytes(), additions, keep: Keep::Nothing }
    }

    #[test]
    fn every_combination_of_members_is_valid_json() {
        for revision in Revision::ALL {
            let task = Action::Tool { name: "a\"b".into(), header_params: Vec::new(), requires_task: true };
            for (action, input) in [
                (task, "{}"),
                (Action::Prompt { name: "p".into() }, "{}"),
                (Action::Resource, r#""a:b""#),
                (Action::List(List::Tools), ""),
            ] {
                let plain = &operation(action, revision);
                let variants = [(plain, None), (&plain.traced("00-1-2-01"), Some("00-1-2-01"))];
                for ((operation, parent), additions) in
                    variants.into_iter().flat_map(|each| [(each, ""), (each, r#","cursor":"""#)])
                {
                    let bytes = outgoing(operation, input, additions).parts(&mut itoa::Buffer::new()).concat();
                    let request: Value = serde_json::from_slice(&bytes).unwrap();
                    assert_eq!(request["params"]["_meta"]["traceparent"].as_str(), parent);
                    assert_eq!(request["params"]["cursor"].is_string(), !additions.is_empty());
                    assert_eq!(
                        request["params"]["_meta"]["io.modelcontextprotocol/clientInfo"].is_object(),
                        revision.is_modern()
                    );
                    assert_eq!(request["params"]["_meta"]["progressToken"] == 7, operation.method == "tools/call");
                }
            }
        }
    }

    #[test]
    fn headers_follow_the_arguments() {
        let params =
            ["a", "b", "c", "d", "e", "f"].map(|name| HeaderParam { name: name.into(), path: vec![name.into()] });
        let operation = operation(
            Action::Tool { name: "t".into(), header_params: params.into(), requires_task: false },
            Revision::NEWEST,
        );
        let headers =
            outgoing(&operation, r#"{"a":"größe","b":" eu ","c":7,"d":null,"e":"x y"}"#, "").input_headers().unwrap();
        let lines: Vec<_> = str::from_utf8(headers.lines()).unwrap().lines().collect();
        assert_eq!(
            lines,
            [
                "mcp-param-a: =?base64?Z3LDtsOfZQ==?=",
                "mcp-param-b: =?base64?IGV1IA==?=",
                "mcp-param-c: 7",
                "mcp-param-e: x y"
            ]
        );
    }
}
