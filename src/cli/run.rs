//! `mcpramp run`

use clap::ArgMatches;
use futures_util::stream::LocalBoxStream;
use futures_util::{Stream, StreamExt};
use mcpramp::engine::files::Claims;
use mcpramp::engine::number_after;
use mcpramp::engine::outlets::Outlets;
use mcpramp::engine::reports::make_folder_of_runs;
use mcpramp::engine::settings::Settings;
use mcpramp::engine::{Error, Prepared};
use mcpramp::model::quantity::parse_count_up_to;
use mcpramp::model::rows::RowOrder;
use mcpramp::report::Report;
use mcpramp::report::text::printable;

use super::output::{LiveFlags, OutputFlags, Outputs};
use super::progress::Display;
use super::scenario::{ask, cleanup_command, note_positions};
use super::{Exit, conclude, note, signals};

/// clap turns `{n}` into a line break, so a style that changes nothing stands inside it.
const EXAMPLES: &str = "Examples:
  mcpramp run localhost:8000/mcp --tool search --args-file queries.csv --rate 500 --duration 1m
  mcpramp run --tool search --args '{\"q\":\"item-${\x1b[0mn}\"}' -n 200 -c 10 -- npx my-server
  mcpramp run tickets.yaml --set tenant=acme";

/// Run a load test
#[derive(clap::Args, Clone)]
#[command(after_help = EXAMPLES)]
pub(super) struct Run {
    /// Run this many times, into the folder that --out names, for `compare`
    #[arg(long, value_name = "N", requires = "out", value_parser = |text: &str| parse_count_up_to(text, 1000u16))]
    #[arg(conflicts_with_all = ["html", "csv", "prometheus", "junit", "records", "json_last", "metrics_listen"])]
    repeat: Option<u16>,
    #[command(flatten)]
    settings: Settings,
    #[command(flatten)]
    output: OutputFlags,
    #[command(flatten)]
    live: LiveFlags,
}

/// What one of repeated runs leaves to the next.
#[derive(Default)]
struct SoFar {
    /// Listened for once the user has been asked for any parameters, and then without a gap between runs.
    signals: Option<LocalBoxStream<'static, ()>>,
    was_cancelled: bool,
    /// With unique rows, their order stays, and each run goes on where the one before has ended.
    seed: Option<u64>,
    next_number: u64,
}

impl Run {
    pub(super) async fn execute(mut self, matches: &ArgMatches) -> Result<Exit, Error> {
        note_positions(&mut self.settings, matches);
        let mut so_far = SoFar::default();
        let (Some(times), Some(folder)) = (self.repeat, &self.output.out) else {
            return self.once(matches, &mut so_far).await;
        };
        make_folder_of_runs(folder)?;
        let mut worst = Exit::Passed;
        for number in 1..=times {
            note(&format!("Run {number} of {times}"));
            let mut run = self.clone();
            run.output.out = Some(folder.join(format!("run-{number:03}.json")));
            worst = match run.once(matches, &mut so_far).await? {
                _ if so_far.was_cancelled => return Ok(Exit::Cancelled),
                Exit::Internal => return Ok(Exit::Internal),
                exit => worst.max(exit),
            };
        }
        Ok(worst)
    }

    async fn once(mut self, matches: &ArgMatches, so_far: &mut SoFar) -> Result<Exit, Error> {
        let SoFar { signals, was_cancelled, seed, next_number } = so_far;
        self.settings.seed = self.settings.seed.or(*seed);
        let (mut prepared, mut claims) = (Prepared::new(&self.settings, ask)?, Claims::new([]));
        let (outlets, outputs) = (self.live.claim(&mut claims).await?, self.output.claim(&mut claims)?);
        let listening = signals.take().map_or_else(|| signals::cancels().map(StreamExt::boxed_local), Ok)?;
        let mut cancels = signals.insert(listening).inspect(|()| *was_cancelled = true);
        prepared.scenario.first_number = *next_number;
        let unique_rows =
            prepared.scenario.load.instances().filter(|_| prepared.scenario.row_order == RowOrder::Unique);
        let cleanup = cleanup_command(&prepared, matches);
        let conclude = |report: &Report| {
            if let Some(instances) = unique_rows {
                (*seed, *next_number) = (Some(report.run.seed), number_after(*next_number, instances, report));
            }
            if let Some(command) = cleanup.filter(|_| report.may_have_left_things) {
                note(&format!("\nTo remove what this run left behind:\n  {command}"));
            }
        };
        run_and_report(prepared, &outputs, outlets, &mut cancels, conclude).await
    }
}

/// `afterword` comes after the report, even if that could not be written.
pub(super) async fn run_and_report(
    prepared: Prepared,
    outputs: &Outputs,
    mut outlets: Outlets,
    cancels: &mut (impl Stream<Item = ()> + Unpin),
    afterword: impl FnOnce(&Report),
) -> Result<Exit, Error> {
    let display = Display::new();
    let report = prepared.run(&mut outlets, &mut *cancels, move |event| display.show(event)).await?;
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
