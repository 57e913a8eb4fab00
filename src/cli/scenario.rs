//! What the commands that take a scenario have in common.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::io::{IsTerminal, Write};

use clap::parser::ValueSource;
use clap::{Arg, ArgMatches, Args};
use mcpramp::engine::settings::{Settings, TargetSettings};
use mcpramp::engine::{Error, Prepared, Series};

use super::output::HistoryFlags;
use super::progress::Display;
use super::{note, signals};

/// Asks for a parameter, where there is someone to ask; and only once, however many runs there are.
pub(super) fn ask(name: &str) -> Option<String> {
    thread_local!(static ANSWERS: RefCell<BTreeMap<String, Option<String>>> = RefCell::default());
    ANSWERS.with_borrow_mut(|answers| answers.entry(name.into()).or_insert_with(|| prompt(name)).clone())
}

fn prompt(name: &str) -> Option<String> {
    let mut answer = String::new();
    (std::io::stdin().is_terminal() && std::io::stderr().is_terminal()).then_some(())?;
    write!(std::io::stderr(), "Value for the parameter {name}: ").ok()?;
    std::io::stdin()
        .read_line(&mut answer)
        .ok()
        .filter(|length| *length > 0)
        .map(|_| answer.trim_end_matches(['\r', '\n']).into())
}

/// Lends what several runs in a row share.
pub(super) async fn in_series<T>(
    history: &HistoryFlags,
    conduct: impl AsyncFnOnce(&mut Series<'_>) -> T,
) -> Result<T, Error> {
    let (history, display, mut cancels) = (history.claim()?, Display::new(), signals::cancels()?);
    let outcome = conduct(&mut Series { history, cancels: &mut cancels, observe: &|event| display.show(event) }).await;
    drop(display);
    note("");
    Ok(outcome)
}

/// Notes the order of tools and prompts among each other.
pub(super) fn note_positions(settings: &mut Settings, matches: &ArgMatches) {
    settings.calls.positions =
        ["tools", "prompts"].into_iter().filter_map(|flag| matches.indices_of(flag)).flatten().collect();
}

/// The command that removes what this run may leave behind, if its scenario says how.
pub(super) fn cleanup_command(prepared: &Prepared, matches: &ArgMatches) -> Option<String> {
    let (file, scenario) = (prepared.cleanup_file()?.display().to_string(), &prepared.scenario);
    let mut words = Vec::from(["mcpramp", "cleanup", &file, "--run", &scenario.run_id].map(String::from));
    for (name, value) in scenario.parameters.iter().filter(|(name, _)| prepared.was_given(name)) {
        let value = value.as_str().map_or_else(|| value.to_string(), String::from);
        words.extend(["--set".into(), format!("{name}={value}")]);
    }
    let redactor = scenario.context.secrets.redactor();
    words.extend(typed_target_flags(matches).iter().map(|word| redactor.redact(word).into()));
    Some(shell_words::join(words))
}

/// Without them, a cleanup could go to another server than the run did.
fn typed_target_flags(matches: &ArgMatches) -> Vec<String> {
    let flags = TargetSettings::augment_args(clap::Command::default());
    let was_typed = |flag: &&Arg| matches.value_source(flag.get_id().as_str()) == Some(ValueSource::CommandLine);
    let (mut words, mut command) = (Vec::new(), Vec::new());
    for flag in flags.get_arguments().filter(was_typed) {
        let values = matches.get_raw(flag.get_id().as_str()).into_iter().flatten();
        let values = values.map(|value| value.to_string_lossy().into_owned());
        match flag.get_long() {
            None if flag.is_last_set() => command.extend(["--".into()].into_iter().chain(values)),
            None | Some("set") => {}
            Some(name) if flag.get_action().takes_values() => {
                words.extend(values.flat_map(|value| [format!("--{name}"), value]))
            }
            Some(name) => words.push(format!("--{name}")),
        }
    }
    [words, command].concat()
}
