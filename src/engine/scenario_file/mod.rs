//! Scenario files: reading one, and pointing at the line that a mistake is on.

mod fill;
mod http_step;
mod keys;
pub(super) mod parameters;
mod steps;
pub(super) mod yaml;

use std::path::{Path, PathBuf};

use mcpramp_model::limits;
use mcpramp_model::mistake::{Mistake, Position, suggest};
use mcpramp_model::secrets::{Redactor, names_a_secret};
use mcpramp_report::text::printable;
use serde::de::DeserializeOwned;
use serde_saphyr::{Error as YamlError, UserMessageFormatter};

use super::{Error, files};

pub struct ScenarioFile {
    path: PathBuf,
    text: String,
    keys: keys::Keys,
}

/// The JSON Schema of a scenario file.
pub fn schema() -> serde_json::Value {
    schemars::schema_for!(keys::Keys).to_value()
}

/// Returns its text too, for pointing at a line.
pub(super) fn read_yaml<Keys: DeserializeOwned>(path: &Path) -> Result<(String, Keys), Error> {
    let text = files::read_limited(path, limits::SCENARIO_BYTES)?;
    let options = serde_saphyr::options! { strict_booleans: true, leading_zero_numbers_as_strings: true };
    match serde_saphyr::from_str_with_options(&text, options) {
        Ok(keys) => Ok((text, keys)),
        Err(error) => Err(locate(mistake_in(error.without_snippet()), path, &text, &Redactor::default())),
    }
}

impl ScenarioFile {
    pub(super) fn read(path: &Path) -> Result<Self, Error> {
        read_yaml(path).map(|(text, keys)| Self { path: path.into(), text, keys })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn has_cleanup(&self) -> bool {
        self.keys.cleanup.is_some()
    }

    /// Paths in the file are relative to it.
    fn beside(&self, relative: impl AsRef<Path>) -> PathBuf {
        self.path.parent().unwrap_or(Path::new("")).join(relative)
    }

    /// Shows the line of a mistake that is in this file. Any other error stays as it is.
    pub(super) fn locate(&self, error: Error, redactor: &Redactor) -> Error {
        match error {
            Error::Usage(mistake) | Error::Input(mistake) if mistake.position.is_some() => {
                locate(mistake, &self.path, &self.text, redactor)
            }
            other => other,
        }
    }
}

fn mistake_in(error: &YamlError) -> Mistake {
    let mistake = match error {
        YamlError::SerdeUnknownField { field, expected, .. }
            if field == "rate" && expected.contains(&"arrival_rate") =>
        {
            Mistake::new("`rate` is not a key here", "Did you mean `arrival_rate`?")
        }
        YamlError::SerdeUnknownField { expected, .. } if expected.is_empty() => {
            Mistake::new("a map cannot stand here", "Give one value, or a list.")
        }
        YamlError::SerdeUnknownField { field, expected, .. } => {
            Mistake::new(format!("`{field}` is not a key here"), suggest(field, expected))
        }
        YamlError::SerdeMissingField { field, .. } => Mistake::new(format!("the key `{field}` is missing"), "Add it."),
        other => {
            let said = other.render_with_formatter(&UserMessageFormatter);
            let remedy =
                "Check the indentation, and put quotes around a value that holds ${...}, a bracket or a colon.";
            Mistake::new(said.split(" at line ").next().unwrap_or_default(), remedy)
        }
    };
    mistake.pointing_at(error.location().and_then(yaml::position))
}

/// A mistake may come to light before the secrets on its line are known. Columns stay where they are.
fn without_written_secrets(line: &str) -> String {
    let mask = |member: &str| match member.split_once(':') {
        Some((key, value)) if names_a_secret(key.trim_matches([' ', '"', '\'', '-'])) && !value.contains('$') => {
            format!("{key}:{}", value.replace(|c: char| !" \"',{}[]".contains(c), "*"))
        }
        _ => member.into(),
    };
    line.split_inclusive([',', '{']).map(mask).collect()
}

pub(super) fn locate(mistake: Mistake, path: &Path, text: &str, redactor: &Redactor) -> Error {
    const SHOWN_AROUND: usize = 70;
    let Some(Position { line, column }) = mistake.position else { return Error::Input(mistake.at(path.display())) };
    let source = without_written_secrets(text.lines().nth(line as usize - 1).unwrap_or_default());
    let (before, after) = source
        .split_at(source.char_indices().nth(column.saturating_sub(1) as usize).map_or(source.len(), |(at, _)| at));
    let [before, after] = [before, after].map(|part| printable(&redactor.redact(part)));
    let before: String = before.chars().skip(before.chars().count().saturating_sub(SHOWN_AROUND)).collect();
    let (after, margin) = (after.chars().take(SHOWN_AROUND).collect::<String>(), " ".repeat(line.to_string().len()));
    let excerpt = format!("  {line} | {before}{after}\n  {margin} | {}^", " ".repeat(before.chars().count()));
    Error::Scenario { mistake: mistake.at(format_args!("{}:{line}:{column}", path.display())), excerpt }
}
