//! `mcpramp run`

use clap::ArgMatches;
use mcpramp::engine::settings::Settings;
use mcpramp::engine::{self, Agents, Error};
use mcpramp::model::scenario::Scenario;
use mcpramp::report::Report;

use super::output::{OutputFlags, Outputs};
use super::progress::Display;
use super::scenario::{advise_cleanup, note_positions, with_opened};
use super::{Exit, note, signals};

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
    /// Keep no copy of the run beyond the outputs named here
    #[arg(long, hide = true)]
    no_history: bool,
}

impl Run {
    pub(super) async fn execute(mut self, matches: &ArgMatches) -> Result<Exit, Error> {
        note_positions(&mut self.settings, matches);
        with_opened(
            &mut self,
            |run| &mut run.settings.target,
            None,
            async |Self { settings, output, .. }, opened| {
                let (scenario, agents) = settings.scenario(opened)?;
                let outputs = output.claim(&settings.input_paths().collect::<Vec<_>>())?;
                run_and_report(scenario, &agents, &outputs, |report| {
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
    afterword: impl FnOnce(&Report),
) -> Result<Exit, Error> {
    let display = Display::new();
    let report = engine::run(scenario, agents, signals::cancels()?, move |event| display.show(event)).await?;
    note("");
    let written = outputs.write(&report);
    afterword(&report);
    written.map(|()| report.outcome().into())
}
