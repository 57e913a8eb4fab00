//! JSON with variables in it, compiled once into literal text and holes.

use std::collections::BTreeMap;
use std::io::Write;

use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};

use crate::mistake::{Mistake, json_complaint, suggest};
use crate::random::{Purpose, Seed};
use crate::secrets::Secrets;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Template {
    /// As its author wrote it, so without the values of environment variables.
    source: String,
    pieces: Vec<Piece>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
enum Piece {
    Text(String),
    Hole(Variable),
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
enum Variable {
    Number,
    Uuid { run: Seed },
    Int { low: i64, high: i64, seed: Seed },
}

/// What becomes of a string that is just one variable.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Typing {
    /// It has the JSON type of the variable's value.
    OfValues,
    /// It stays a string, as a prompt's arguments must.
    Strings,
}

/// What is the same for every instance of a run, and so is filled in when a template is compiled.
#[derive(Clone, Debug)]
pub struct Scope {
    run_id: String,
    environment: BTreeMap<String, String>,
    /// Gives each `${int(..)}` a seed of its own.
    draws: Seed,
    /// The values that were taken from the environment.
    pub secrets: Secrets,
}

impl Scope {
    pub fn new(run_id: &str, seed: Seed, environment: BTreeMap<String, String>) -> Self {
        Self {
            run_id: run_id.into(),
            environment,
            draws: seed.for_purpose(Purpose::Values),
            secrets: Secrets::default(),
        }
    }

    pub fn environment_variable(&mut self, name: &str) -> Result<String, Mistake> {
        let value = self.environment.get(name).ok_or_else(|| {
            Mistake::new(format!("the environment variable {name} is not set"), format!("Set it: export {name}=..."))
        })?;
        self.secrets.add(value);
        Ok(value.clone())
    }

    /// Fills in a text that is settled before the run, such as a header.
    pub fn expand(&mut self, text: &str) -> Result<String, Mistake> {
        let constant = |piece| match piece {
            Piece::Text(text) => Ok(text),
            Piece::Hole(_) => Err(not_constant()),
        };
        self.split(text)?.into_iter().map(constant).collect()
    }

    fn resolve(&mut self, name: &str) -> Result<Piece, Mistake> {
        if let Some(name) = name.strip_prefix("env.") {
            return self.environment_variable(name).map(Piece::Text);
        }
        if let Some(bounds) = name.strip_prefix("int(").and_then(|rest| rest.strip_suffix(')')) {
            let (low, high) = bounds
                .split_once(',')
                .and_then(|(low, high)| Some((low.trim().parse().ok()?, high.trim().parse().ok()?)))
                .filter(|(low, high)| low <= high)
                .ok_or_else(|| Mistake::new(format!("${{{name}}} has no range"), "Write it like ${int(1,100)}."))?;
            self.draws = self.draws.derive(0);
            return Ok(Piece::Hole(Variable::Int { low, high, seed: self.draws.derive(1) }));
        }
        match name {
            "run" => Ok(Piece::Text(self.run_id.clone())),
            "n" => Ok(Piece::Hole(Variable::Number)),
            "uuid" => Ok(Piece::Hole(Variable::Uuid { run: Seed::of_text(&self.run_id) })),
            _ => {
                let known = suggest(name, &["n", "run", "uuid", "int(1,100)", "env.NAME"]);
                Err(Mistake::new(
                    format!("${{{name}}} is not a variable"),
                    format!("{known} For plain text, write $${{."),
                ))
            }
        }
    }

    fn split(&mut self, mut text: &str) -> Result<Vec<Piece>, Mistake> {
        let mut pieces = Vec::new();
        while !text.is_empty() {
            let (piece, rest) = if let Some(rest) = text.strip_prefix("$${") {
                (Piece::Text("${".into()), rest)
            } else if let Some(rest) = text.strip_prefix("${") {
                let unclosed = || Mistake::new("a ${ is never closed", "Add the }, or write $${ for plain text.");
                let (name, rest) = rest.split_once('}').ok_or_else(unclosed)?;
                (self.resolve(name.trim())?, rest)
            } else if let Some((name, rest)) = text.strip_prefix("$env.").and_then(split_name) {
                (Piece::Text(self.environment_variable(name)?), rest)
            } else {
                let end = text.match_indices('$').map(|(at, _)| at).find(|at| *at > 0).unwrap_or(text.len());
                (Piece::Text(text[..end].into()), &text[end..])
            };
            pieces.push(piece);
            text = rest;
        }
        Ok(pieces)
    }
}

fn not_constant() -> Mistake {
    Mistake::new("only ${run} and ${env.NAME} can stand here", "Move it into the arguments.")
}

/// Splits off the name of an environment variable.
fn split_name(text: &str) -> Option<(&str, &str)> {
    let end = text.find(|c: char| !c.is_ascii_alphanumeric() && c != '_').unwrap_or(text.len());
    (end > 0).then(|| text.split_at(end))
}

impl Template {
    /// JSON that is sent as it is.
    pub fn literal(json: &serde_json::Value) -> Self {
        Self { source: json.to_string(), pieces: vec![Piece::Text(json.to_string())] }
    }

    /// Compiles a text into a JSON string.
    pub fn json_string(source: &str, scope: &mut Scope) -> Result<Self, Mistake> {
        let mut template = Self { source: source.into(), pieces: Vec::new() };
        template.push_string(scope.split(source)?, Typing::Strings);
        Ok(template)
    }

    /// Compiles a JSON object onto one line. It goes by the text, so that no number loses a digit.
    pub fn json_object(source: &str, typing: Typing, scope: &mut Scope) -> Result<Self, Mistake> {
        const REMEDY: &str = r#"Write a JSON object, with variables inside its strings, like '{"q":"item-${n}"}'."#;
        let not_json = |error: serde_json::Error| {
            Mistake::new(
                format!("line {}, column {}: {}", error.line(), error.column(), json_complaint(&error)),
                REMEDY,
            )
        };
        serde_json::from_str::<IgnoredAny>(source).map_err(not_json)?;
        let mut rest = source.trim();
        if !rest.starts_with('{') {
            return Err(Mistake::new("the arguments are not a JSON object", REMEDY));
        }
        let mut template = Self { source: rest.into(), pieces: Vec::new() };
        while let Some(quote) = rest.find('"') {
            rest[..quote].split_whitespace().for_each(|text| template.push_text(text));
            let mut strings = serde_json::Deserializer::from_str(&rest[quote..]).into_iter::<String>();
            let string = strings.next().transpose().map_err(not_json)?.unwrap_or_default();
            rest = &rest[quote + strings.byte_offset()..];
            let is_key = rest.trim_start().starts_with(':');
            template.push_string(scope.split(&string)?, if is_key { Typing::Strings } else { typing });
        }
        rest.split_whitespace().for_each(|text| template.push_text(text));
        Ok(template)
    }

    fn push_text(&mut self, text: &str) {
        match self.pieces.last_mut() {
            Some(Piece::Text(last)) => last.push_str(text),
            _ => self.pieces.push(Piece::Text(text.into())),
        }
    }

    fn push_string(&mut self, pieces: Vec<Piece>, typing: Typing) {
        let is_number = matches!(pieces[..], [Piece::Hole(Variable::Number | Variable::Int { .. })]);
        let quote = if is_number && typing == Typing::OfValues { "" } else { "\"" };
        self.push_text(quote);
        for piece in pieces {
            match piece {
                Piece::Text(text) => {
                    let quoted = serde_json::Value::String(text).to_string();
                    self.push_text(&quoted[1..quoted.len() - 1]);
                }
                hole => self.pieces.push(hole),
            }
        }
        self.push_text(quote);
    }

    /// The JSON of a template that is the same for every instance.
    pub fn constant(&self) -> Result<serde_json::Value, Mistake> {
        match self.pieces.as_slice() {
            [Piece::Text(json)] => {
                serde_json::from_str(json).map_err(|error| Mistake::new(json_complaint(&error), "Simplify it."))
            }
            _ => Err(not_constant()),
        }
    }

    pub fn source(&self) -> &str {
        &self.source
    }

    /// Appends the text for instance `n`.
    pub fn render(&self, n: u64, out: &mut Vec<u8>) {
        for piece in &self.pieces {
            match *piece {
                Piece::Text(ref text) => out.extend_from_slice(text.as_bytes()),
                Piece::Hole(Variable::Number) => out.extend_from_slice(itoa::Buffer::new().format(n).as_bytes()),
                Piece::Hole(Variable::Int { low, high, seed }) => {
                    let value = low.wrapping_add_unsigned(seed.below(n, u128::from(high.abs_diff(low)) + 1));
                    out.extend_from_slice(itoa::Buffer::new().format(value).as_bytes());
                }
                Piece::Hole(Variable::Uuid { run }) => write_uuid(run.bits(n), run.derive(u64::MAX).bits(n), out),
            }
        }
    }
}

/// Writes a version 4 UUID (RFC 9562, section 5.4) from these random bits.
fn write_uuid(high: u64, low: u64, out: &mut Vec<u8>) {
    let (time, middle, version) = (high >> 32, high >> 16 & 0xffff, high & 0x0fff | 0x4000);
    let (variant, node) = (low >> 48 & 0x3fff | 0x8000, low & 0xffff_ffff_ffff);
    _ = write!(out, "{time:08x}-{middle:04x}-{version:04x}-{variant:04x}-{node:012x}");
}

#[cfg(test)]
mod tests {
    use super::*;

    fn scope(run_id: &str) -> Scope {
        Scope::new(run_id, Seed(1), [("KEY".into(), "a \"b\"\n${n}".into())].into())
    }

    fn render(source: &str, run_id: &str, n: u64) -> String {
        let mut out = Vec::new();
        Template::json_object(source, Typing::OfValues, &mut scope(run_id)).unwrap().render(n, &mut out);
        String::from_utf8(out).unwrap()
    }

    #[test]
    fn variables_are_filled_in_and_all_else_is_kept() {
        for (source, rendered) in [
            (r#"{"q": "item-${n}", "r": "${run}"}"#, r#"{"q":"item-7","r":"abc"}"#),
            (r#"{"${n}": ["${n}", " ${n}"]}"#, r#"{"7":[7," 7"]}"#),
            (r#"{"a": "$${n} costs $5 $", "é": "é$"}"#, r#"{"a":"${n} costs $5 $","é":"é$"}"#),
            (r#"{"a": "$env.KEY!", "b": "${env.KEY}"}"#, r#"{"a":"a \"b\"\n${n}!","b":"a \"b\"\n${n}"}"#),
            ("{\r\n \"big\": 123456789012345678901234567890.10\n}", r#"{"big":123456789012345678901234567890.10}"#),
        ] {
            assert_eq!(render(source, "abc", 7), rendered);
        }
    }

    #[test]
    fn random_integers_cover_their_range_and_no_more() {
        let drawn: std::collections::BTreeSet<_> =
            (0..200).map(|n| render(r#"{"a":"${int(-1, 1)}"}"#, "abc", n)).collect();
        assert_eq!(Vec::from_iter(drawn), [r#"{"a":-1}"#, r#"{"a":0}"#, r#"{"a":1}"#]);
    }

    #[test]
    fn a_uuid_differs_between_instances_and_between_runs() {
        let uuid = |run_id, n| render(r#"{"id":"${uuid}"}"#, run_id, n);
        assert_eq!(uuid("abc", 0).len(), r#"{"id":""}"#.len() + 36);
        assert_ne!(uuid("abc", 0), uuid("abc", 1));
        assert_ne!(uuid("abc", 0), uuid("abd", 0));
    }

    #[test]
    fn mistakes_name_their_cause() {
        let cause = |source| Template::json_object(source, Typing::OfValues, &mut scope("abc")).unwrap_err().cause;
        assert_eq!(cause("{"), "line 1, column 1: EOF while parsing an object");
        assert_eq!(cause("[]"), "the arguments are not a JSON object");
        assert_eq!(cause(r#"{"a":"${m}"}"#), "${m} is not a variable");
        assert_eq!(cause(r#"{"a":"${n"}"#), "a ${ is never closed");
        assert_eq!(cause(r#"{"a":"$env.GONE"}"#), "the environment variable GONE is not set");
    }
}
