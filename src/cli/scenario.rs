//! What the commands that take a scenario have in common.

use std::io::{IsTerminal, Write};

use clap::ArgMatches;
use mcpramp::engine::settings::{Opened, Settings, TargetSettings};
use mcpramp::engine::{Error, new_run_id};
use mcpramp::report::Report;

use super::{Exit, note};

/// Asks for a parameter, where there is someone to ask.
fn ask(name: &str) -> Option<String> {
    let mut answer = String::new();
    (std::io::stdin().is_terminal() && std::io::stderr().is_terminal()).then_some(())?;
    write!(std::io::stderr(), "Value for the parameter {name}: ").ok()?;
    std::io::stdin()
        .read_line(&mut answer)
        .ok()
        .filter(|length| *length > 0)
        .map(|_| answer.trim_end_matches(['\r', '\n']).into())
}

/// Reads any scenario file, and lends it to `act`. A mistake in it is shown with its line, whenever that comes to light.
pub(super) async fn with_opened<Flags>(
    flags: &mut Flags,
    target: impl Fn(&mut Flags) -> &mut TargetSettings,
    run_id: Option<String>,
    act: impl AsyncFnOnce(&mut Flags, &mut Opened) -> Result<Exit, Error>,
) -> Result<Exit, Error> {
    let mut opened = target(flags).open(run_id.map_or_else(new_run_id, Ok)?, ask)?;
    act(flags, &mut opened).await.map_err(|error| opened.locate(error))
}

/// Notes the order of tools and prompts among each other.
pub(super) fn note_positions(settings: &mut Settings, matches: &ArgMatches) {
    settings.calls.positions =
        ["tools", "prompts"].into_iter().filter_map(|flag| matches.indices_of(flag)).flatten().collect();
}

/// Says how to remove what a run may have left behind.
pub(super) fn advise_cleanup(report: &Report, target: &TargetSettings, opened: &Opened) {
    let Some(file) = opened.file.as_ref().filter(|file| file.has_cleanup() && report.may_have_left_things) else {
        return;
    };
    let mut words = vec![
        "mcpramp".into(),
        "cleanup".into(),
        file.path().display().to_string(),
        "--run".into(),
        report.run.id.clone(),
    ];
    let is_as_declared =
        |name: &String| target.set.iter().all(|(given, _)| given != name) && !opened.scope.was_asked_for(name);
    for (name, value) in report.plan.parameters.iter().filter(|(name, _)| !is_as_declared(name)) {
        words.extend([
            "--set".into(),
            format!("{name}={}", value.as_str().map_or_else(|| value.to_string(), String::from)),
        ]);
    }
    // Only a flag has no position.
    for (flag, url) in [("--url", &target.url), ("--base-url", &target.base_url)] {
        let typed = url.iter().filter(|url| url.position.is_none());
        words.extend(typed.flat_map(|url| [flag.into(), opened.scope.secrets.redactor().redact(&url.value).into()]));
    }
    note(&format!("\nTo remove what this run left behind:\n  {}", shell_words::join(words)));
}
