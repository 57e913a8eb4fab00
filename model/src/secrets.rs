//! Values that must appear in no output, and their removal from what a target says.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::fmt;
use std::sync::LazyLock;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use regex::Regex;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::mistake::folded;
use crate::template::in_json_string;

pub const MASK: &str = "***";

/// Shorter values, such as `1` or `on`, protect nothing, and masking them would garble every message.
const SHORTEST: usize = 4;

/// All but the unreserved characters of RFC 3986.
pub(crate) const URL_COMPONENT: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

/// Whether a key, a flag or a variable of this name is likely to hold a credential.
pub fn names_a_secret(name: &str) -> bool {
    let name = folded(name);
    [
        "token",
        "secret",
        "password",
        "passwd",
        "passphrase",
        "apikey",
        "accesskey",
        "privatekey",
        "credentials",
        "authorization",
    ]
    .iter()
    .any(|ending| name.ends_with(ending))
}

/// The same for a header, or a key of a scenario. These have more such names than a tool's arguments do.
pub fn names_a_credential(name: &str) -> bool {
    names_a_secret(name) || ["auth", "bearer", "cookie", "key"].iter().any(|ending| folded(name).ends_with(ending))
}

/// The values of secret names in a query, a form, JSON or XML, each as it is written and as it is meant. The text is a
/// template, and need not be valid in any of them.
pub(crate) fn named_in_text(text: &str) -> impl Iterator<Item = String> {
    static MEMBERS: LazyLock<[Regex; 3]> = LazyLock::new(|| {
        let json = r#""([^"]+)"\s*:\s*("(?:[^"\\]|\\.)*"|\d+|\$\{[^}]*\})"#;
        let xml = r"<([\w:.-]+)(?:[^<>]*[^<>/])?>(?:<!\[CDATA\[)?([^<]+?)(?:\]\]>)?</";
        let form = r#"(?:^|&)([^=&"<\n]+)=([^&]*)"#;
        [json, xml, form].map(|pattern| Regex::new(pattern).expect("the tests compile it"))
    });
    let members = MEMBERS.iter().flat_map(|kind| kind.captures_iter(text)).map(|member| member.extract().1);
    members.filter(|[name, _]| names_a_secret(name)).flat_map(|[_, value]| {
        let decoded = || percent_decode_str(&value.replace('+', " ")).decode_utf8_lossy().into();
        [value.trim_matches('"').into(), serde_json::from_str(value).unwrap_or_else(|_| decoded())]
    })
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Secrets(BTreeSet<String>);

impl fmt::Debug for Secrets {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} secrets", self.0.len())
    }
}

impl Secrets {
    pub fn add(&mut self, value: &str) {
        if value.trim().len() >= SHORTEST && !["true", "false"].contains(&value.trim()) {
            self.0.insert(value.trim().into());
        }
    }

    /// Takes in the members of a reply whose names say that they are credentials, captured or not.
    pub fn add_named_in(&mut self, json: &Value) {
        match json {
            Value::Array(items) => items.iter().for_each(|item| self.add_named_in(item)),
            Value::Object(members) => members.iter().for_each(|(name, value)| match value {
                Value::String(text) if names_a_secret(name) => self.add(text),
                Value::Array(items) if names_a_secret(name) && items.iter().all(Value::is_string) => {
                    items.iter().filter_map(Value::as_str).for_each(|text| self.add(text))
                }
                _ => self.add_named_in(value),
            }),
            _ => {}
        }
    }

    /// The same for a message that quotes a JSON object, or one on each of its lines.
    pub fn add_quoted_in(&mut self, message: &str) {
        for text in [message].into_iter().chain(message.lines().skip(1)) {
            let quoted =
                text.find('{').and_then(|at| serde_json::Deserializer::from_str(&text[at..]).into_iter().next()?.ok());
            quoted.iter().for_each(|json| self.add_named_in(json));
        }
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn extend(&mut self, other: &Self) {
        self.0.extend(other.0.iter().cloned());
    }

    pub fn redactor(&self) -> Redactor {
        Redactor(self.0.iter().flat_map(|secret| spellings(secret)).collect())
    }
}

/// The ways in which a server may write a value that it echoes.
fn spellings(secret: &str) -> BTreeSet<String> {
    let json = in_json_string(secret);
    let with_code_points = |is_escaped: fn(char) -> bool| -> String {
        let escape = |c: char| c.encode_utf16(&mut [0; 2]).iter().map(|unit| format!("\\u{unit:04x}")).collect();
        json.chars().map(|c| if is_escaped(c) { escape(c) } else { c.to_string() }).collect()
    };
    BTreeSet::from([
        secret.to_owned(),
        in_json_string(&json),
        json.replace('/', "\\/"),
        with_code_points(|c| !c.is_ascii()),
        with_code_points(|c| "<>&".contains(c)),
        utf8_percent_encode(secret, URL_COMPONENT).to_string(),
        url::form_urlencoded::byte_serialize(secret.as_bytes()).collect(),
        secret.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;"),
        json,
    ])
}

/// Masks secrets in text.
#[derive(Clone, Default)]
pub struct Redactor(Vec<String>);

impl Redactor {
    pub fn redact<'a>(&self, text: &'a str) -> Cow<'a, str> {
        // Secrets may overlap, and masking only one of them would leave a part of the other.
        let matches = self.0.iter().flat_map(|spelling| text.match_indices(spelling.as_str()));
        let mut spans: Vec<_> = matches.map(|(start, found)| (start, start + found.len())).collect();
        if spans.is_empty() {
            return text.into();
        }
        spans.sort_unstable();
        let (mut redacted, mut done) = (String::new(), 0);
        for (start, end) in spans {
            if start >= done {
                redacted.extend([&text[done..start], MASK]);
            }
            done = done.max(end);
        }
        (redacted + &text[done..]).into()
    }

    /// A step without a name goes by its URL or its URI. Any other name stays, since gates go by it.
    pub fn redact_name(&self, name: &str) -> String {
        if name.contains(':') { self.redact(name).into() } else { name.into() }
    }

    /// Masks secrets in the values of a document. Its keys and the types of its blocks are structure, and stay.
    pub fn redact_json(&self, json: &Value) -> Value {
        match json {
            Value::String(text) => self.redact(text).into(),
            Value::Array(items) => items.iter().map(|item| self.redact_json(item)).collect(),
            Value::Object(members) => members
                .iter()
                .map(|(key, value)| (key, if key == "type" { value.clone() } else { self.redact_json(value) }))
                .collect(),
            Value::Number(number) if matches!(self.redact(&number.to_string()), Cow::Owned(_)) => MASK.into(),
            other => other.clone(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn redact(secrets: &[&str], text: &str) -> String {
        let mut known = Secrets::default();
        secrets.iter().for_each(|secret| known.add(secret));
        known.redactor().redact(text).into()
    }

    #[test]
    fn a_secret_is_masked_however_it_is_escaped() {
        for echoed in
            ["p\"ä/s s", r#"p\"ä/s s"#, r#"p\"\u00e4/s s"#, r#"p\"ä\/s s"#, "p%22%C3%A4%2Fs%20s", "p%22%C3%A4%2Fs+s"]
        {
            assert_eq!(redact(&["p\"ä/s s"], &format!("bad key {echoed}!")), "bad key ***!");
        }
    }

    #[test]
    fn overlapping_secrets_leave_nothing_behind() {
        assert_eq!(redact(&["abcdef", "defghi", "cdef"], "<abcdefghi>"), "<***>");
    }

    #[test]
    fn other_text_is_untouched() {
        assert_eq!(redact(&["1"], "row 1 is locked"), "row 1 is locked");
    }

    #[test]
    fn named_members_are_found_in_each_kind_of_text() {
        for (text, found) in [
            ("<a><password><![CDATA[hush]]></password><token/>seen</a>", ["hush", "hush"]),
            ("<a>\n <Password type='b'>hush</Password></a>", ["hush", "hush"]),
            (r#"<a><![CDATA[{"password":"hush"}]]></a>"#, ["hush", "hush"]),
            ("a=seen&my token=hush+it%21", ["hush+it%21", "hush it!"]),
            (r#"{"a": "token", "n": ${n}, "token": "hu\"sh"}"#, [r#"hu\"sh"#, r#"hu"sh"#]),
        ] {
            assert_eq!(Vec::from_iter(named_in_text(text)), found);
        }
    }
}
