//! What a step takes from its reply, and what it expects of it.

use std::borrow::Cow;
use std::cell::OnceCell;
use std::ops::RangeInclusive;

use regex::Regex;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json_path::JsonPath;

use crate::content;
use crate::measure::ErrorClass;
use crate::mistake::Mistake;
use crate::secrets::Secrets;
use crate::step::Step;
use crate::template::{Template, Values};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Expect {
    /// With none, any status of success.
    pub statuses: Vec<RangeInclusive<u16>>,
    pub tool_error: bool,
    pub contains: Option<Template>,
    /// JSONPaths, each with the JSON that it must find.
    pub values: Vec<(String, Template)>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Capture {
    pub name: String,
    pub slot: usize,
    pub source: Source,
    /// Narrows the source to its first group, or to the whole match.
    pub regex: Option<String>,
    pub amount: Amount,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Source {
    JsonPath(String),
    /// In lower case.
    Header(String),
    #[default]
    Text,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Amount {
    /// The first match. Finding nothing, or null, fails the step.
    #[default]
    One,
    /// The same, but finding nothing leaves the variable without a value.
    AtMostOne,
    /// A list of all matches. A single match that is itself a list is taken as that list.
    All,
}

pub fn json_path(text: &str) -> Result<JsonPath, Mistake> {
    JsonPath::parse(text).map_err(|error| {
        let remedy = "Write it like $.items[0].id, and a key with a hyphen or a space like $['my-key'].";
        Mistake::new(format!("`{text}` is not a JSONPath: it goes wrong at character {}", error.position() + 1), remedy)
    })
}

pub fn regex(text: &str) -> Result<Regex, Mistake> {
    Regex::new(text).map_err(|error| {
        let reason = error.to_string().lines().last().unwrap_or_default().replace("error: ", "");
        Mistake::new(format!("`{text}` is not a regular expression: {reason}"), "Mend it. There is no look-around.")
    })
}

/// A reply, as captures and expectations see it.
pub struct Seen<'a> {
    text: Cow<'a, str>,
    json: OnceCell<serde_json::Result<Value>>,
    headers: &'a [(String, String)],
}

impl<'a> Seen<'a> {
    pub fn http(body: &'a [u8], headers: &'a [(String, String)]) -> Self {
        Self { text: String::from_utf8_lossy(body), json: OnceCell::new(), headers }
    }

    /// `$` is the structured content; without that, the first text, parsed if it is JSON; and for a list, the result.
    pub fn mcp(result: &Value) -> Self {
        let first_text =
            content::texts(result).next().map(|text| serde_json::from_str(text).unwrap_or_else(|_| text.into()));
        let root = result.get("structuredContent").filter(|content| !content.is_null()).cloned().or(first_text);
        Self {
            text: content::visible_text(result).into(),
            json: Ok(root.unwrap_or_else(|| result.clone())).into(),
            headers: &[],
        }
    }

    fn parsed(&self) -> &serde_json::Result<Value> {
        self.json.get_or_init(|| serde_json::from_str(self.text.trim_start_matches('\u{feff}')))
    }

    pub fn json(&self) -> Option<&Value> {
        self.parsed().as_ref().ok()
    }

    fn masked(&self, message: &str) -> String {
        let mut secrets = Secrets::default();
        self.json().into_iter().for_each(|json| secrets.add_named_in(json));
        secrets.redactor().redact(message).into()
    }

    /// Its shape and not its content, which may hold a token that the step failed to capture.
    fn outline(&self) -> String {
        match self.parsed() {
            Ok(Value::Object(members)) => {
                format!("the reply has the keys: {}", members.keys().cloned().collect::<Vec<_>>().join(", "))
            }
            Ok(Value::Array(_)) => "the reply is a list".into(),
            Ok(_) => "the reply is not a JSON object".into(),
            Err(error) => format!("the reply cannot be read as JSON ({error})"),
        }
    }
}

/// A step's captures and expectations of content, compiled.
pub struct Checks {
    captures: Vec<(Capture, Option<JsonPath>, Option<Regex>)>,
    values: Vec<(String, JsonPath, Template)>,
    contains: Option<Template>,
}

impl Checks {
    /// `None` if the step does not look at its reply.
    pub fn new(step: &Step) -> Result<Option<Self>, Mistake> {
        let capture = |capture: &Capture| {
            let path = if let Source::JsonPath(path) = &capture.source { Some(json_path(path)?) } else { None };
            Ok((capture.clone(), path, capture.regex.as_deref().map(regex).transpose()?))
        };
        let value = |(path, value): &(String, Template)| Ok((path.clone(), json_path(path)?, value.clone()));
        let checks = Self {
            captures: step.captures.iter().map(capture).collect::<Result<_, Mistake>>()?,
            values: step.expect.values.iter().map(value).collect::<Result<_, Mistake>>()?,
            contains: step.expect.contains.clone(),
        };
        Ok(Some(checks).filter(|checks| checks.captures.len() + checks.values.len() > 0 || checks.contains.is_some()))
    }

    pub fn reads_headers(&self) -> bool {
        self.captures.iter().any(|(capture, ..)| matches!(capture.source, Source::Header(_)))
    }

    /// Keeps whatever can be captured even if the step fails, since an `always` step may need it to tidy up.
    pub fn apply(&self, seen: &Seen<'_>, values: &mut Values<'_>) -> Result<(), (ErrorClass, String)> {
        let mut outcome =
            self.meet_expectations(seen, values).map_err(|unmet| (ErrorClass::Expect, seen.masked(&unmet)));
        for (capture, path, regex) in &self.captures {
            let found = extract(capture, path.as_ref(), regex.as_ref(), seen);
            if found.is_none() && capture.amount != Amount::AtMostOne {
                let sought = match (&capture.source, &capture.regex) {
                    (Source::JsonPath(path), None) => format!("{path}; {}", seen.outline()),
                    (Source::Header(name), None) => format!("the header {name}"),
                    (_, regex) => format!("/{}/", regex.as_deref().unwrap_or_default()),
                };
                outcome =
                    outcome.and(Err((ErrorClass::Capture, format!("`{}` finds nothing at {sought}", capture.name))));
            } else if found.as_deref().is_some_and(has_lost_digits) {
                let reason =
                    format!("`{}` is a number past 64 bits; capture it with a regex to keep its digits", capture.name);
                outcome = outcome.and(Err((ErrorClass::Capture, reason)));
            } else {
                values.set(capture.slot, found.map(|json| json.to_string()));
            }
        }
        outcome
    }

    fn meet_expectations(&self, seen: &Seen<'_>, values: &Values<'_>) -> Result<(), String> {
        let render = |template: &Template| {
            let mut text = Vec::new();
            template
                .render(values, &mut text)
                .map(|()| String::from_utf8_lossy(&text).into_owned())
                .map_err(|gap| gap.to_string())
        };
        for (source, path, wanted) in &self.values {
            let wanted: Value = serde_json::from_str(&render(wanted)?).unwrap_or_default();
            match seen.json().and_then(|json| path.query(json).first()) {
                Some(found)
                    if *found == wanted
                        || found.is_f64() != wanted.is_f64()
                            && found.as_f64().is_some()
                            && found.as_f64() == wanted.as_f64() => {}
                Some(found) => return Err(format!("expected {source} to be {wanted}, but it is {found}")),
                None => {
                    return Err(format!("expected {source} to be {wanted}, but it finds nothing; {}", seen.outline()));
                }
            }
        }
        match self.contains.as_ref().map(render).transpose()? {
            Some(wanted) if !seen.text.contains(&wanted) => Err(format!("expected the reply to contain \"{wanted}\"")),
            _ => Ok(()),
        }
    }
}

/// An integer too long for 64 bits is read as a float, and would then name something else.
fn has_lost_digits(json: &Value) -> bool {
    json.is_f64() && json.as_f64().is_some_and(|number| !(i64::MIN as f64..u64::MAX as f64).contains(&number))
}

fn extract<'a>(
    capture: &Capture,
    path: Option<&JsonPath>,
    regex: Option<&Regex>,
    seen: &'a Seen<'_>,
) -> Option<Cow<'a, Value>> {
    let text = |text: &str| Cow::Owned(Value::from(text));
    let mut found: Vec<_> = match (&capture.source, path) {
        (Source::Header(name), _) => {
            seen.headers.iter().filter(|(known, _)| known == name).map(|(_, value)| text(value)).collect()
        }
        (_, Some(path)) => path.query(seen.json()?).into_iter().map(Cow::Borrowed).collect(),
        _ => vec![text(&seen.text)],
    };
    // A path without wildcards that finds nothing is a mistake, where `$.items[*]` may rightly find none.
    if found.is_empty()
        && !matches!(&capture.source, Source::JsonPath(path) if path.contains(['*', '?', ':']) || path.contains(".."))
    {
        return None;
    }
    if let Some(regex) = regex {
        let most = if capture.amount == Amount::All { usize::MAX } else { 1 };
        let narrow = |value: &Cow<'_, Value>| {
            let whole = value.as_str().map_or_else(|| value.to_string().into(), Cow::Borrowed);
            regex
                .captures_iter(&whole)
                .filter_map(|groups| groups.get(1).or(groups.get(0)))
                .take(most)
                .map(|part| text(part.as_str()))
                .collect::<Vec<_>>()
        };
        found = found.iter().flat_map(narrow).collect();
    }
    found.retain(|value| !value.is_null());
    match (capture.amount, found.as_slice()) {
        (Amount::All, [only]) if only.is_array() => found.pop(),
        (Amount::All, _) => Some(Cow::Owned(found.into_iter().map(Cow::into_owned).collect())),
        _ => found.into_iter().next(),
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use serde_json::json;

    use super::*;
    use crate::step::List;

    fn captured(
        seen: &Seen<'_>,
        source: Source,
        regex: Option<&str>,
        amount: Amount,
    ) -> Result<Option<String>, String> {
        let capture = Capture { name: "v".into(), slot: 0, source, regex: regex.map(String::from), amount };
        let (step, mut values) =
            (Step { captures: vec![capture], ..Step::list(List::Tools, Duration::ZERO) }, Values::default());
        Checks::new(&step).unwrap().unwrap().apply(seen, &mut values).map_err(|(_, message)| message)?;
        Ok(values.get(0).map(String::from))
    }

    fn path(text: &str) -> Source {
        Source::JsonPath(text.into())
    }

    #[test]
    fn captures_find_their_values_or_say_what_there_was() {
        let headers = [("location".into(), "/tickets/42".into())];
        let seen = Seen::http(br#"{"items":[{"id":1},{"id":2}],"none":[],"next":null,"token":"hush"}"#, &headers);
        for (source, regex, amount, expected) in [
            (path("$.items[*].id"), None, Amount::One, Ok(Some("1"))),
            (path("$.items[*].id"), None, Amount::All, Ok(Some("[1,2]"))),
            (path("$.items"), None, Amount::All, Ok(Some(r#"[{"id":1},{"id":2}]"#))),
            (path("$.none[*]"), None, Amount::All, Ok(Some("[]"))),
            (path("$.next"), None, Amount::AtMostOne, Ok(None)),
            (Source::Header("location".into()), Some(r"/(\d+)$"), Amount::One, Ok(Some(r#""42""#))),
            (Source::Text, Some("h.sh"), Amount::One, Ok(Some(r#""hush""#))),
            (
                path("$.next"),
                None,
                Amount::One,
                Err("`v` finds nothing at $.next; the reply has the keys: items, none, next, token"),
            ),
            (
                path("$.itms"),
                None,
                Amount::All,
                Err("`v` finds nothing at $.itms; the reply has the keys: items, none, next, token"),
            ),
        ] {
            assert_eq!(
                captured(&seen, source, regex, amount),
                expected.map(|json| json.map(String::from)).map_err(String::from)
            );
        }
    }

    #[test]
    fn a_body_that_cannot_be_read_is_told_from_one_that_lacks_the_value() {
        let deep = format!(r#"{{"id":1,"a":{}{}}}"#, "[".repeat(200), "]".repeat(200));
        for (body, cause) in [(deep.as_str(), "recursion limit"), (r#"{"id":1,"#, "EOF while parsing")] {
            let message = captured(&Seen::http(body.as_bytes(), &[]), path("$.id"), None, Amount::One).unwrap_err();
            assert!(message.contains(&format!("cannot be read as JSON ({cause}")), "{message}");
        }
    }

    #[test]
    fn the_root_of_a_tools_result_is_its_structured_content_or_its_first_text() {
        let text = |text: &str| json!([{"type": "image"}, {"type": "text", "text": text}]);
        for (result, root) in [
            (json!({"content": text("{}"), "structuredContent": {"a": 1}}), r#"{"a":1}"#),
            (json!({"content": text(r#"{"b": 2}"#)}), r#"{"b":2}"#),
            (json!({"content": text("plain")}), r#""plain""#),
        ] {
            assert_eq!(captured(&Seen::mcp(&result), path("$"), None, Amount::One), Ok(Some(root.into())));
        }
    }
}
