//! A request, compiled once into all that stays the same from call to call.

use base64::prelude::{BASE64_STANDARD, Engine};
use http::{HeaderName, HeaderValue};
use mcpramp_model::step::List;
use mcpramp_model::target::Revision;
use mcpramp_model::tool::HeaderParam;
use serde_json::{Map, Value, json};

use crate::http::{Headers, Lane};

/// What to ask of a server. Each call supplies only the input: for a tool, its arguments as a JSON object.
#[derive(Clone, Debug)]
pub struct Operation {
    pub(super) method: &'static str,
    pub(super) role: Role,
    /// From the end of the id to the input.
    before_input: String,
    /// From the input to the end of the members of `params`.
    after_input: String,
    pub(super) headers: Headers,
    header_params: Vec<(HeaderName, Vec<String>)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Role {
    Call,
    /// Goes on for as long as there is a next page.
    List,
    /// Opens a conversation, and is never cancelled.
    Opening,
}

/// One request on its way out.
pub(super) struct Outgoing<'a> {
    pub(super) id: u64,
    pub(super) operation: &'a Operation,
    pub(super) input: &'a [u8],
    /// Members that this round adds to `params`, each with a comma before it.
    pub(super) additions: &'a str,
    pub(super) keeps_result: bool,
}

fn client_info() -> Value {
    json!({"name": crate::NAME, "version": crate::VERSION})
}

impl Operation {
    pub fn call_tool(name: &str, header_params: &[HeaderParam], revision: Revision) -> Self {
        let mut operation =
            Self::new("tools/call", Role::Call, format!(r#""name":{},"arguments":"#, json!(name)), revision);
        if revision.is_modern() {
            operation.headers.push(HeaderName::from_static("mcp-name"), header_value(name));
            let compile =
                |param: &HeaderParam| Some((format!("mcp-param-{}", param.name).parse().ok()?, param.path.clone()));
            operation.header_params = header_params.iter().filter_map(compile).collect();
        }
        operation
    }

    pub fn list(list: List, revision: Revision) -> Self {
        Self::new(list.method(), Role::List, String::new(), revision)
    }

    pub(super) fn discover(revision: Revision) -> Self {
        Self::new("server/discover", Role::Opening, String::new(), revision)
    }

    pub(super) fn initialize(revision: Revision) -> Self {
        let members = format!(r#""protocolVersion":"{revision}","capabilities":{{}},"clientInfo":{}"#, client_info());
        Self::new("initialize", Role::Opening, members, revision)
    }

    fn new(method: &'static str, role: Role, members: String, revision: Revision) -> Self {
        let (mut meta, mut headers) = (Map::new(), Headers::default());
        if revision.is_modern() {
            meta.insert("io.modelcontextprotocol/protocolVersion".into(), revision.as_str().into());
            meta.insert("io.modelcontextprotocol/clientCapabilities".into(), json!({}));
            meta.insert("io.modelcontextprotocol/clientInfo".into(), client_info());
            headers.push(HeaderName::from_static("mcp-method"), HeaderValue::from_static(method));
        }
        let comma = if members.is_empty() { "" } else { "," };
        let after_input =
            if meta.is_empty() { String::new() } else { format!(r#"{comma}"_meta":{}"#, Value::Object(meta)) };
        let before_input = format!(r#","method":"{method}","params":{{{members}"#);
        Self { method, role, before_input, after_input, headers, header_params: Vec::new() }
    }
}

impl Outgoing<'_> {
    /// The message, in the pieces that it is written from.
    pub(super) fn parts<'a>(&'a self, digits: &'a mut itoa::Buffer) -> [&'a [u8]; 7] {
        let Operation { before_input, after_input, .. } = self.operation;
        let has_no_members = after_input.is_empty() && before_input.ends_with('{');
        let additions = if has_no_members { self.additions.trim_start_matches(',') } else { self.additions };
        let id = digits.format(self.id).as_bytes();
        [
            br#"{"jsonrpc":"2.0","id":"#,
            id,
            before_input.as_bytes(),
            self.input,
            after_input.as_bytes(),
            additions.as_bytes(),
            b"}}",
        ]
    }

    pub(super) fn lane(&self) -> Lane {
        if self.operation.role == Role::Opening { Lane::Upkeep } else { Lane::Load }
    }

    /// The headers that repeat this call's arguments.
    pub(super) fn input_headers(&self) -> Headers {
        if self.operation.header_params.is_empty() {
            return Headers::default();
        }
        let arguments: Value = serde_json::from_slice(self.input).unwrap_or_default();
        let header =
            |(name, path): &(HeaderName, Vec<String>)| match path.iter().fold(&arguments, |value, key| &value[key]) {
                Value::Null => None,
                Value::String(text) => Some((name.clone(), header_value(text))),
                other => Some((name.clone(), header_value(&other.to_string()))),
            };
        self.operation.header_params.iter().filter_map(header).collect()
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
    use super::*;

    fn outgoing<'a>(operation: &'a Operation, input: &'a str, additions: &'a str) -> Outgoing<'a> {
        Outgoing { id: 7, operation, input: input.as_bytes(), additions, keeps_result: false }
    }

    #[test]
    fn every_combination_of_members_is_valid_json() {
        for revision in Revision::ALL {
            let (tool, list) = (Operation::call_tool("a\"b", &[], revision), Operation::list(List::Tools, revision));
            for (operation, input) in [(&tool, "{}"), (&list, "")] {
                for additions in ["", r#","cursor":"""#] {
                    let bytes = outgoing(operation, input, additions).parts(&mut itoa::Buffer::new()).concat();
                    let request: Value = serde_json::from_slice(&bytes).unwrap();
                    assert_eq!(request["params"]["cursor"].is_string(), !additions.is_empty());
                    assert_eq!(request["params"]["_meta"].is_object(), revision.is_modern());
                }
            }
        }
    }

    #[test]
    fn headers_follow_the_arguments() {
        let params =
            ["a", "b", "c", "d", "e", "f"].map(|name| HeaderParam { name: name.into(), path: vec![name.into()] });
        let operation = Operation::call_tool("t", &params, Revision::NEWEST);
        let headers = outgoing(&operation, r#"{"a":"größe","b":" eu ","c":7,"d":null,"e":"x y"}"#, "").input_headers();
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
