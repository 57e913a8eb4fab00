//! Which names a template may use at the point where it stands.

use std::collections::BTreeMap;

use serde_json::Value;

use super::{Escape, Template, Text, Variable};
use crate::limits;
use crate::mistake::{Mistake, suggest};
use crate::random::{Purpose, Seed};
use crate::secrets::{self, Secrets, names_a_secret};

const BUILT_IN: [&str; 3] = ["n", "run", "uuid"];
const NAMESPACES: [&str; 2] = ["env", "row"];

pub struct Scope {
    run_id: String,
    environment: BTreeMap<String, String>,
    /// Gives each `${int(..)}` a seed of its own.
    draws: Seed,
    /// `None` until it has been asked for.
    parameters: BTreeMap<String, Option<Value>>,
    ask: fn(&str) -> Option<String>,
    asked_for: Vec<String>,
    /// How much constants have stood for so far. Parameters that each repeat the one before would fill any memory.
    expanded_bytes: usize,
    /// The columns that there are, where a row is at hand.
    pub columns: Option<Vec<String>>,
    columns_in_use: Vec<String>,
    /// Every capture's name, by slot.
    slots: Vec<String>,
    /// The slots that an earlier step has filled.
    pub captured: Vec<usize>,
    /// The slots that stay the same when their name is captured again.
    pub pinned: Vec<usize>,
    /// What is known to be secret before the run.
    pub secrets: Secrets,
    /// The variables whose values will be secret, because they feed a header.
    pub tokens: Vec<Variable>,
}

pub(super) enum Part {
    Literal(String),
    Variable { name: String, variable: Variable, is_number: bool },
}

impl Part {
    fn literal(&self) -> Option<&str> {
        if let Self::Literal(text) = self { Some(text) } else { None }
    }
}

fn without_scheme(credentials: &str) -> &str {
    let is_scheme = |word: &str| ["bearer", "basic", "token"].iter().any(|scheme| word.eq_ignore_ascii_case(scheme));
    credentials.split_once(' ').filter(|(word, _)| is_scheme(word)).map_or(credentials, |(_, rest)| rest)
}

fn check_name(name: &str) -> Result<(), Mistake> {
    if BUILT_IN.contains(&name) || NAMESPACES.contains(&name) {
        return Err(Mistake::new(format!("the name `{name}` is built in"), "Choose another."));
    }
    if name.is_empty() || !name.chars().all(|c| c.is_alphanumeric() || "_-".contains(c)) {
        return Err(Mistake::new(format!("`{name}` cannot name a variable"), "Use letters, digits, _ and -."));
    }
    Ok(())
}

impl Scope {
    pub fn new(run_id: &str, seed: Seed, environment: BTreeMap<String, String>) -> Self {
        Self {
            run_id: run_id.into(),
            environment,
            draws: seed.for_purpose(Purpose::Values),
            parameters: BTreeMap::new(),
            ask: |_| None,
            asked_for: Vec::new(),
            expanded_bytes: 0,
            columns: None,
            columns_in_use: Vec::new(),
            slots: Vec::new(),
            captured: Vec::new(),
            pinned: Vec::new(),
            secrets: Secrets::default(),
            tokens: Vec::new(),
        }
    }

    pub fn reseed(&mut self, seed: Seed) {
        self.draws = seed.for_purpose(Purpose::Values);
    }

    /// `ask` is called for a parameter without a value, when it is first used.
    pub fn asking(self, ask: fn(&str) -> Option<String>) -> Self {
        Self { ask, ..self }
    }

    pub fn was_asked_for(&self, name: &str) -> bool {
        self.asked_for.iter().any(|asked| asked == name)
    }

    pub fn define_parameter(&mut self, name: &str, value: Option<Value>) -> Result<(), Mistake> {
        check_name(name)?;
        value.iter().filter_map(Value::as_str).filter(|_| names_a_secret(name)).for_each(|text| self.secrets.add(text));
        self.parameters.insert(name.into(), value);
        Ok(())
    }

    /// Those that have a value, with secrets masked.
    pub fn parameters(&self) -> BTreeMap<String, Value> {
        let redactor = self.secrets.redactor();
        self.parameters
            .iter()
            .filter_map(|(name, value)| Some((name.clone(), redactor.redact_json(value.as_ref()?))))
            .collect()
    }

    /// Lets later templates use this name. Returns its slot.
    pub fn capture(&mut self, name: &str) -> Result<usize, Mistake> {
        check_name(name)?;
        if self.parameters.contains_key(name) {
            return Err(Mistake::new(format!("`{name}` is already a parameter"), "Give the capture another name."));
        }
        let mut slot = position_in(&mut self.slots, name);
        // If this capture fails, an `always` step must not take the older value for it, and delete the wrong thing.
        if self.captured.contains(&slot) && !self.pinned.contains(&slot) {
            slot = self.slots.len();
            self.slots.push(name.into());
        }
        if slot >= limits::CAPTURES {
            return Err(Mistake::too_many("captures", limits::CAPTURES));
        }
        self.captured.push(slot);
        if names_a_secret(name) {
            self.tokens.push(Variable::Slot { slot, pointer: String::new() });
        }
        Ok(slot)
    }

    pub fn columns_in_use(&self) -> &[String] {
        &self.columns_in_use
    }

    pub fn environment_variable(&mut self, name: &str) -> Result<String, Mistake> {
        let value = self.environment.get(name).ok_or_else(|| {
            Mistake::new(format!("the environment variable {name} is not set"), format!("Set it: export {name}=..."))
        })?;
        self.secrets.add(value);
        Ok(value.clone())
    }

    /// Fills in a text that is settled before the run, such as a server's URL.
    pub fn expand(&mut self, text: &Text) -> Result<String, Mistake> {
        Template::text(text, Escape::None, self)?.constant().map_err(|mistake| text.blame(mistake))
    }

    /// Without a draw of its own for any `${int(..)}`, since the text is compiled as well.
    fn parts_of(&mut self, text: &Text) -> Vec<Part> {
        let draws = self.draws;
        let parts = self.split(text).unwrap_or_default();
        self.draws = draws;
        parts
    }

    /// Also takes the fixed text of something like `key-${n}` to be secret.
    pub fn keep_credential(&mut self, text: &Text) {
        let are_literals = |a: &Part, b: &Part| a.literal().is_some() && b.literal().is_some();
        for stretch in self.parts_of(text).chunk_by(are_literals) {
            self.secrets.add(without_scheme(&stretch.iter().filter_map(Part::literal).collect::<String>()));
        }
        self.keep_secret(text);
    }

    /// Takes whatever a text stands for to be secret, be that known now or only in the run.
    pub fn keep_secret(&mut self, text: &Text) {
        let parts = self.parts_of(text);
        if parts.iter().all(|part| part.literal().is_some()) {
            self.secrets.add(&text.value);
        }
        for part in parts {
            match part {
                Part::Variable { name, variable: Variable::Constant(json), .. } if name != "run" => {
                    self.secrets.add(&super::plain_text(&json))
                }
                Part::Variable { variable: token @ (Variable::Column(_) | Variable::Slot { .. }), .. }
                    if !self.tokens.contains(&token) =>
                {
                    self.tokens.push(token)
                }
                _ => {}
            }
        }
    }

    /// A password or a key is secret wherever it comes from.
    pub fn note_member(&mut self, key: &str, value: &Text) {
        if names_a_secret(key) {
            self.keep_credential(value);
        }
    }

    /// The same for the password and the query of a URL, as it was written.
    pub(super) fn note_url(&mut self, url: &str) {
        let (address, query) = url.split_once('?').unwrap_or((url, ""));
        let login = address.split('/').nth(2).and_then(|authority| authority.rsplit_once('@')?.0.split_once(':'));
        login.into_iter().for_each(|(_, password)| self.keep_credential(&password.into()));
        // Most URLs have no query, and need no patterns compiled.
        if !query.is_empty() {
            self.note_members_in(query);
        }
    }

    /// The same for the members of a text that is a query, a form, JSON or XML.
    pub fn note_members_in(&mut self, text: &str) {
        secrets::named_in_text(text).for_each(|value| self.keep_credential(&value.as_str().into()));
    }

    pub(super) fn split(&mut self, source: &Text) -> Result<Vec<Part>, Mistake> {
        self.split_text(&source.value).map_err(|mistake| source.blame(mistake))
    }

    fn split_text(&mut self, mut text: &str) -> Result<Vec<Part>, Mistake> {
        let mut parts = Vec::new();
        while !text.is_empty() {
            let (part, rest) = if let Some(rest) = text.strip_prefix("$${") {
                (Part::Literal("${".into()), rest)
            } else if let Some(rest) = text.strip_prefix("${") {
                let unclosed = || Mistake::new("a ${ is never closed", "Add the }, or write $${ for plain text.");
                let (name, rest) = rest.split_once('}').ok_or_else(unclosed)?;
                (self.part(name.trim())?, rest)
            } else if let Some((name, rest)) = text.strip_prefix("$env.").and_then(split_name) {
                (self.part(&format!("env.{name}"))?, rest)
            } else {
                let end = text.match_indices('$').map(|(at, _)| at).find(|at| *at > 0).unwrap_or(text.len());
                (Part::Literal(text[..end].into()), &text[end..])
            };
            parts.push(part);
            text = rest;
        }
        Ok(parts)
    }

    fn part(&mut self, name: &str) -> Result<Part, Mistake> {
        let inner = argument_of("number", name);
        let variable = self.resolve(inner.unwrap_or(name).trim())?;
        if let Variable::Constant(json) = &variable {
            self.expanded_bytes += json.len();
        }
        if self.expanded_bytes > limits::EXPANDED_BYTES {
            let cause = format!("parameters stand for over the limit of {} MiB", limits::EXPANDED_BYTES >> 20);
            return Err(Mistake::new(cause, "Put large values into a data file."));
        }
        Ok(Part::Variable { name: name.into(), variable, is_number: inner.is_some() })
    }

    fn resolve(&mut self, name: &str) -> Result<Variable, Mistake> {
        let constant = |text: &str| Variable::Constant(Value::from(text).to_string());
        if let Some(bounds) = argument_of("int", name) {
            let (low, high) = bounds
                .split_once(',')
                .and_then(|(low, high)| Some((low.trim().parse().ok()?, high.trim().parse().ok()?)))
                .filter(|(low, high)| low <= high)
                .ok_or_else(|| Mistake::new(format!("${{{name}}} has no range"), "Write it like ${int(1,100)}."))?;
            self.draws = self.draws.derive(0);
            return Ok(Variable::Int { low, high, seed: self.draws.derive(1) });
        }
        let (head, members) = name.split_once(['.', '[']).map_or((name, None), |(head, members)| (head, Some(members)));
        let pointer = members
            .map(|members| format!("/{}", members.replace(['.', '['], "/").replace(']', "")))
            .unwrap_or_default();
        let slot = self.captured.iter().copied().rfind(|slot| self.slots[*slot] == head);
        match (head, members, slot) {
            ("env", Some(name), _) => Ok(constant(&self.environment_variable(name)?)),
            ("row", Some(column), _) => self.column(column),
            ("run", None, _) => Ok(constant(&self.run_id)),
            ("n", None, _) => Ok(Variable::Number),
            ("uuid", None, _) => Ok(Variable::Uuid { run: Seed::of_text(&self.run_id) }),
            (_, _, Some(slot)) => Ok(Variable::Slot { slot, pointer }),
            _ => match self.parameter(head)?.and_then(|value| value.pointer(&pointer)) {
                Some(value) => Ok(Variable::Constant(value.to_string())),
                None => Err(self.unknown(name)),
            },
        }
    }

    fn parameter(&mut self, name: &str) -> Result<Option<&Value>, Mistake> {
        if self.parameters.get(name) == Some(&None) {
            let unset = || {
                Mistake::new(
                    format!("the parameter `{name}` has no value"),
                    format!("Give it one: --set {name}=VALUE."),
                )
            };
            let answer = (self.ask)(name).ok_or_else(unset)?;
            self.define_parameter(name, Some(answer.into()))?;
            self.asked_for.push(name.into());
        }
        Ok(self.parameters.get(name).and_then(Option::as_ref))
    }

    fn column(&mut self, name: &str) -> Result<Variable, Mistake> {
        let no_row = || {
            Mistake::new(
                format!("there is no row here for ${{row.{name}}}"),
                "Rows come from `data`, and only a workflow's steps have one.",
            )
        };
        let known: Vec<_> = self.columns.as_ref().ok_or_else(no_row)?.iter().map(String::as_str).collect();
        let column = crate::rows::find_name(name, &known)
            .ok_or_else(|| Mistake::new(format!("the data has no column `{name}`"), suggest(name, &known)))?;
        let variable = Variable::Column(position_in(&mut self.columns_in_use, column));
        if names_a_secret(column) && !self.tokens.contains(&variable) {
            self.tokens.push(variable.clone());
        }
        Ok(variable)
    }

    fn unknown(&self, name: &str) -> Mistake {
        let captured = self.captured.iter().map(|slot| self.slots[*slot].as_str());
        let known: Vec<_> = captured
            .chain(self.parameters.keys().map(String::as_str))
            .chain(BUILT_IN)
            .chain(["int(1,100)", "env.NAME"])
            .collect();
        Mistake::new(
            format!("${{{name}}} is not a variable here: no earlier step captures it, and it is no parameter"),
            format!("{} For plain text, write $${{.", suggest(name, &known)),
        )
    }
}

/// Adds the name if it is new.
fn position_in(names: &mut Vec<String>, name: &str) -> usize {
    names.iter().position(|known| known == name).unwrap_or_else(|| {
        names.push(name.into());
        names.len() - 1
    })
}

fn argument_of<'a>(function: &str, call: &'a str) -> Option<&'a str> {
    call.strip_prefix(function)?.strip_prefix('(')?.strip_suffix(')')
}

/// Splits off the name of an environment variable.
fn split_name(text: &str) -> Option<(&str, &str)> {
    let end = text.find(|c: char| !c.is_ascii_alphanumeric() && c != '_').unwrap_or(text.len());
    (end > 0).then(|| text.split_at(end))
}
