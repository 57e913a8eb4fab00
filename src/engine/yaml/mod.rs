//! Scenario and assertions files as YAML: reading one, and pointing at the line that a mistake is on.

mod complaints;
mod masking;
mod scalars;
mod shapes;

use std::path::{Path, PathBuf};

use mcpramp_model::limits;
use mcpramp_model::mistake::{Mistake, Position};
use mcpramp_model::secrets::Redactor;
use mcpramp_model::template::Text;
use mcpramp_report::text::printable;
use serde::de::DeserializeOwned;

use super::{Error, files};
pub(super) use shapes::{Form, Json, Pairs, Placed, Scalar, Texts};

pub(super) struct YamlFile<Keys> {
    pub(super) path: PathBuf,
    text: String,
    spellings: scalars::Spellings,
    pub(super) keys: Keys,
}

impl<Keys: DeserializeOwned> YamlFile<Keys> {
    pub(super) fn read(path: &Path) -> Result<Self, Error> {
        let text = files::read_text(path)?;
        // It would read as a scenario that leaves all to the defaults.
        if text.lines().map(str::trim).all(|line| line.is_empty() || line.starts_with('#') || line == "---") {
            return Err(Error::Input(Mistake::new("it is empty", "Check that it was saved.").at(path.display())));
        }
        let options = serde_saphyr::options! {
            strict_booleans: true,
            reject_unsupported_tags: true,
            leading_zero_numbers_as_strings: true,
            budget: serde_saphyr::budget! {
                max_depth: limits::DEPTH,
                max_nodes: limits::VALUES,
                max_aliases: limits::ALIASES,
                max_merge_keys: limits::ALIASES,
                max_total_scalar_bytes: limits::EXPANDED_BYTES,
                // One anchor may rightly give every step its headers.
                enforce_alias_anchor_ratio: false,
            },
        };
        let refuse = |mistake| blame(mistake, path, &text, &Redactor::default());
        let keys = serde_saphyr::from_str_with_options(&text, options)
            .map_err(|error| refuse(complaints::mistake(&error, &text)))?;
        Ok(Self { path: path.into(), spellings: scalars::scan(&text).map_err(refuse)?, text, keys })
    }

    /// For a place that takes only text, where YAML may have made 1.1 of `1.10`.
    pub(super) fn as_spelt(&self, text: Text) -> Text {
        let spelling = text.position.and_then(|position| self.spellings.get(&position));
        Text { value: spelling.cloned().unwrap_or(text.value), ..text }
    }

    /// Paths in the file are relative to it.
    pub(super) fn beside(&self, relative: impl AsRef<Path>) -> PathBuf {
        self.path.parent().unwrap_or(Path::new("")).join(relative)
    }

    /// Names this file, and shows the mistake's line if it has one.
    pub(super) fn blame(&self, mistake: Mistake) -> Error {
        blame(mistake, &self.path, &self.text, &Redactor::default())
    }

    /// Shows the line of a mistake that is in this file. Any other error stays as it is.
    pub(super) fn locate(&self, error: Error, redactor: &Redactor) -> Error {
        match error {
            Error::Usage(mistake) | Error::Input(mistake) if mistake.position.is_some() => {
                blame(mistake, &self.path, &self.text, redactor)
            }
            other => other,
        }
    }
}

fn blame(mistake: Mistake, path: &Path, text: &str, redactor: &Redactor) -> Error {
    const SHOWN_AROUND: usize = 70;
    let Some(Position { line, column }) = mistake.position else { return Error::Input(mistake.at(path.display())) };
    let source = masking::line_without_secrets(text, line as usize - 1);
    let before = String::from_iter(source.chars().take(column.saturating_sub(1) as usize));
    // A secret may reach across the column, and would not be known by its halves.
    let [before, whole] = [&before, &source].map(|part| printable(&redactor.redact(part)));
    let shared = before.chars().zip(whole.chars()).take_while(|(a, b)| a == b).map(|(letter, _)| letter.len_utf8());
    let (before, after) = whole.split_at(shared.sum());
    let before: String = before.chars().skip(before.chars().count().saturating_sub(SHOWN_AROUND)).collect();
    let (after, margin) = (after.chars().take(SHOWN_AROUND).collect::<String>(), " ".repeat(line.to_string().len()));
    let excerpt = format!("  {line} | {before}{after}\n  {margin} | {}^", " ".repeat(before.chars().count()));
    Error::Scenario { mistake: mistake.at(format_args!("{}:{line}:{column}", path.display())), excerpt }
}

#[cfg(test)]
mod tests {
    use mcpramp_model::secrets::Secrets;

    use super::*;

    #[test]
    fn a_secret_under_the_caret_is_masked_whole() {
        let mut secrets = Secrets::default();
        secrets.add("hush, hush");
        let mistake = Mistake::new("no", "Mend it.").pointing_at(Some(Position { line: 1, column: 11 }));
        let Error::Scenario { excerpt, .. } = blame(mistake, Path::new("a"), "a: [hush, hush]", &secrets.redactor())
        else {
            panic!("it has a position")
        };
        assert_eq!(excerpt, "  1 | a: [***]\n    |     ^");
    }
}
