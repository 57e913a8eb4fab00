//! `mcpramp run`

use clap::ArgMatches;
use futures_util::StreamExt;
use mcpramp::engine::files::Claims;
use mcpramp::engine::outlets::Outlets;
use mcpramp::engine::settings::Settings;
use mcpramp::engine::{self, Agents, Error};
use mcpramp::model::scenario::Scenario;
use mcpramp::report::Report;
use mcpramp::report::text::printable;

use super::output::{LiveFlags, OutputFlags, Outputs};
use super::progress::Display;
use super::scenario::{advise_cleanup, note_positions, with_opened};
use super::{Exit, conclude, note, signals};

/// clap turns `{n}` into a line break, so a style that changes nothing stands inside it.
const EXAMPLES: &str = "Examples:
  mcpramp run localhost:8000/mcp --tool search --args-file queries.csv --rate 500 --duration 1m
  mcpramp run --tool search --args '{\"q\":\"item-${\x1b[0mn}\"}' -n 200 -c 10 -- npx my-server
  mcpramp run tickets.yaml --set tenant=acme";

/// Run a load test
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(super) struct Run {
    #[command(flatten)]
    settings: Settings,
    #[command(flatten)]
    output: OutputFlags,
    #[command(flatten)]
    live: LiveFlags,
}

impl Run {
    pub(super) async fn execute(mut self, matches: &ArgMatches) -> Result<Exit, Error> {
        note_positions(&mut self.settings, matches);
        with_opened(
            &mut self,
            |run| &mut run.settings.target,
            None,
            async |Self { settings, output, live }, opened| {
                let (scenario, agents) = settings.scenario(opened)?;
                let mut claims = Claims::new(settings.input_paths());
                let (outlets, outputs) = (live.claim(&mut claims).await?, output.claim(&mut claims)?);
                run_and_report(scenario, &agents, &outputs, outlets, |report| {
                    advise_cleanup(report, &settings.target, opened, matches)
                })
                .await
            },
        )
        .await
    }
}

/// `afterword` comes after the report, even if that could not be written.
pub(super) async fn run_and_report(
    scenario: Scenario,
    agents: &Agents,
    outputs: &Outputs,
    mut outlets: Outlets,
    afterword: impl FnOnce(&Report),
) -> Result<Exit, Error> {
    let (display, mut cancels) = (Display::new(), signals::cancels()?);
    let report = engine::run(scenario, agents, &mut outlets, &mut cancels, move |event| display.show(event)).await?;
    note("");
    let mut outcomes = vec![outlets.save(&report).await];
    outcomes.extend(outputs.write(&report));
    afterword(&report);
    let tell = |line: &str| note(&printable(line));
    let flushed = tokio::select! {
        flushed = outlets.flush(&report, tell) => Some(flushed),
        _ = cancels.next() => None,
    };
    let exit = if flushed.is_some() { report.outcome().into() } else { Exit::Cancelled };
    tokio::select! {
        () = outlets.linger(&report, tell), if flushed.is_some() => {}
        _ = cancels.next(), if flushed.is_some() => {}
        else => {}
    }
    outcomes.extend(flushed);
    let exit = conclude(outcomes, exit);
    outputs.end_log(&report);
    Ok(exit)
}
