//! The form as a command line. It is read by the parser of `run`, so the line that the page shows does the same.

use std::collections::BTreeMap;
use std::error::Error as _;
use std::time::Duration;

use clap::Parser;
use mcpramp::engine::settings::Settings;
use mcpramp::engine::{Error, Prepared};
use mcpramp::model::mistake::Mistake;
use mcpramp::model::quantity::{parse_duration, show_duration};
use mcpramp::model::secrets::Redactor;
use mcpramp::report::text::printable;
use serde::{Deserialize, Serialize};

use super::Folder;

const USUAL_RAMP: Duration = Duration::from_secs(60);

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Form {
    source: Source,
    scenario: String,
    server: String,
    url: String,
    header: String,
    tool: String,
    args: String,
    parameters: BTreeMap<String, String>,
    model: Model,
    amount: String,
    duration: String,
    ramped: bool,
    ramp: String,
    agents: String,
}

#[derive(Default, Deserialize, PartialEq)]
#[serde(rename_all = "lowercase")]
enum Source {
    Scenario,
    Server,
    #[default]
    Url,
}

#[derive(Default, Deserialize, PartialEq)]
#[serde(rename_all = "lowercase")]
enum Model {
    #[default]
    Scenario,
    Rate,
    Users,
}

/// Where on the page a mistake is shown.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
enum Field {
    Target,
    Header,
    Tool,
    Args,
    Parameters,
    Amount,
    Duration,
    Ramp,
    Agents,
    General,
}

#[derive(Clone, Debug, Default, Serialize)]
pub(super) struct Mistakes(BTreeMap<Field, String>);

pub(super) struct Command {
    pub(super) settings: Settings,
    words: Vec<String>,
}

#[derive(Parser)]
#[command(no_binary_name = true)]
struct Flags {
    #[command(flatten)]
    settings: Settings,
}

impl Mistakes {
    fn add(&mut self, field: Field, mistake: impl ToString) {
        self.0.entry(field).or_insert_with(|| printable(&mistake.to_string()));
    }
}

/// The engine knows nothing of fields, so its words decide. A scenario's line is left out, as it may hold a secret.
impl From<Error> for Mistakes {
    fn from(error: Error) -> Self {
        const CLUES: [(&str, Field); 11] = [
            ("--args", Field::Args),
            ("parameter", Field::Parameters),
            ("agent", Field::Agents),
            ("ramps", Field::Ramp),
            ("header", Field::Header),
            ("argument", Field::Args),
            ("schema", Field::Args),
            ("tool", Field::Tool),
            ("duration", Field::Duration),
            ("arrivals", Field::Amount),
            ("users", Field::Amount),
        ];
        let among = |clues: &[(&str, Field)], mistake: &Mistake| {
            clues.iter().find(|(clue, _)| mistake.cause.contains(clue)).map_or(Field::Target, |(_, field)| *field)
        };
        let field = match &error {
            Error::Usage(mistake) => among(&CLUES, mistake),
            Error::Input(mistake) | Error::Scenario { mistake, .. } => among(&CLUES[1..2], mistake),
            Error::Unreachable(mistake) => among(&CLUES[2..3], mistake),
            Error::Internal(_) | Error::Cancelled => Field::General,
        };
        let mut mistakes = Self::default();
        mistakes.add(field, error);
        mistakes
    }
}

/// Flags and their values, and what is wrong with them.
#[derive(Default)]
struct Words {
    flags: Vec<(&'static str, String)>,
    mistakes: Mistakes,
}

/// With the value attached, whatever was typed cannot become a flag or a command.
fn attached((flag, value): &(&str, String)) -> String {
    format!("--{flag}={value}")
}

impl Words {
    fn push(&mut self, field: Field, flag: &'static str, value: impl Into<String>) {
        let word = (flag, value.into());
        if let Err(error) = Flags::try_parse_from([attached(&word)]) {
            self.mistakes.add(field, error.source().map_or_else(|| error.kind().to_string(), ToString::to_string));
        }
        self.flags.push(word);
    }

    fn push_if_given(&mut self, field: Field, flag: &'static str, value: &str) {
        if !value.trim().is_empty() {
            self.push(field, flag, value.trim());
        }
    }
}

impl Form {
    pub(super) fn parse(json: &str) -> Result<Self, Error> {
        serde_json::from_str(json).map_err(|error| {
            Error::Internal(Mistake::new(format!("that is not the form: {error}"), "Reload the page."))
        })
    }

    pub(super) fn scenario(&self) -> Option<&str> {
        (self.source == Source::Scenario).then_some(&self.scenario)
    }

    pub(super) fn only_server(self) -> Self {
        Self {
            source: self.source,
            scenario: self.scenario,
            server: self.server,
            url: self.url,
            header: self.header,
            ..Self::default()
        }
    }

    fn add_target(&self, folder: &Folder, words: &mut Words) {
        match self.source {
            Source::Scenario if !folder.has_scenario(&self.scenario) => {
                words.mistakes.add(Field::Target, "Choose a scenario from the working folder.");
            }
            Source::Scenario => {
                let known = folder.parameters(self.scenario());
                for (name, value) in self.parameters.iter().filter(|(_, value)| !value.is_empty()) {
                    if !known.iter().any(|known| known.name == *name && !known.reaches_this_machine) {
                        let cause =
                            format!("the parameter `{name}` is unknown, or is part of a command or a file's name");
                        words.mistakes.add(Field::Parameters, Mistake::new(cause, "Give it a value in the scenario."));
                    }
                    words.push(Field::Parameters, "set", format!("{name}={value}"));
                }
            }
            Source::Server => words.push(Field::Target, "server", &self.server),
            Source::Url if self.url.trim().is_empty() => {
                words.mistakes.add(Field::Target, "Type the URL of an MCP server.")
            }
            Source::Url => {
                words.push(Field::Target, "url", self.url.trim());
                words.push_if_given(Field::Header, "header", &self.header);
            }
        }
        if let Some(config) = folder.config.as_ref().filter(|_| self.source != Source::Url) {
            words.push(Field::Target, "config", config.display().to_string());
        }
        if self.source != Source::Scenario && !self.tool.is_empty() {
            words.push(Field::Tool, "tool", &self.tool);
            if self.args.trim().starts_with('@') {
                words
                    .mistakes
                    .add(Field::Args, "The page reads no file for arguments. Write them here, or use a scenario.");
            }
            words.push_if_given(Field::Args, "args", &self.args);
        }
    }

    fn add_load(&self, words: &mut Words) {
        if self.model == Model::Scenario {
            return;
        }
        words.push(Field::Amount, if self.model == Model::Rate { "rate" } else { "concurrency" }, self.amount.trim());
        words.push(Field::Duration, "duration", self.duration.trim());
        if parse_duration(&self.duration).is_ok_and(|duration| duration.is_zero()) {
            words.mistakes.add(Field::Duration, "A test takes some time. Write it like 30s.");
        }
        let usual = || show_duration(USUAL_RAMP.min(parse_duration(&self.duration).unwrap_or_default() / 4));
        match self.ramp.trim() {
            // A scenario may have ramps of its own.
            _ if !self.ramped => self.scenario().iter().for_each(|_| words.push(Field::Ramp, "ramp", "0s")),
            "" => words.push(Field::Ramp, "ramp", usual()),
            ramp => words.push(Field::Ramp, "ramp", ramp),
        }
    }

    pub(super) fn command(&self, folder: &Folder) -> Result<Command, Mistakes> {
        let mut words = Words::default();
        self.add_target(folder, &mut words);
        self.add_load(&mut words);
        self.agents.split([',', ' ', '\n']).for_each(|agent| words.push_if_given(Field::Agents, "agent", agent));
        if let Some(tls) = folder.fleet_tls.as_ref().filter(|_| !self.agents.trim().is_empty()) {
            words.push(Field::Agents, "fleet-tls", tls.display().to_string());
        }
        let Words { flags, mut mistakes } = words;
        let file = self.scenario().map(|path| if path.starts_with('-') { format!("./{path}") } else { path.into() });
        match Flags::try_parse_from(file.iter().cloned().chain(flags.iter().map(attached))) {
            _ if !mistakes.0.is_empty() => Err(mistakes),
            Ok(Flags { settings }) => {
                let parameters = folder.parameters(self.scenario());
                let is_secret = |name: &str| parameters.iter().any(|known| known.name == name && known.is_secret);
                let typed = flags.into_iter().flat_map(|word| match (word.0, word.1.split_once('=')) {
                    ("set", Some((name, _))) if is_secret(name) => vec!["--set".into(), format!("{name}=***")],
                    _ if word.1.starts_with('-') => vec![attached(&word)],
                    (flag, _) => vec![format!("--{flag}"), word.1],
                });
                Ok(Command { settings, words: file.into_iter().chain(typed).collect() })
            }
            Err(error) => {
                mistakes.add(Field::General, error.kind());
                Err(mistakes)
            }
        }
    }
}

impl Command {
    /// It gets pasted elsewhere, so it is masked like any output.
    pub(super) fn line(&self, redactor: &Redactor) -> String {
        format!("mcpramp run {}", shell_words::join(self.words.iter().map(|word| redactor.redact(word))))
    }

    pub(super) fn prepare(&self) -> Result<Prepared, Error> {
        Prepared::new(&self.settings, |_| None)
    }
}
