//! `mcpramp capacity`

use std::path::PathBuf;
use std::time::Duration;

use clap::ArgMatches;
use mcpramp::engine::files::Claims;
use mcpramp::engine::settings::Settings;
use mcpramp::engine::{CapacitySearch, Error};
use mcpramp::model::quantity::{Rate, parse_duration};
use mcpramp::report::{self, Limit};

use super::output::{Format, HistoryFlags, Outputs, stdout_if};
use super::scenario::{ask, in_series, note_positions};
use super::{Exit, conclude};

const OTHER_SHAPES: [&str; 6] = ["ramp", "ramp_up", "ramp_down", "stages", "concurrency", "requests"];

/// Find the highest rate at which the gates hold
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  mcpramp capacity localhost:8000/mcp --tool search --rate 100 --fail-on 'p99<250ms'"
)]
#[command(mut_args(|arg| match arg.get_id().as_str() {
    "rate" => arg.help("The rate of the first trial [default: 10/s]"),
    "duration" => arg.help("The length of each trial [default: 10s]"),
    id if OTHER_SHAPES.contains(&id) => arg.hide(true),
    _ => arg,
}))]
pub(super) struct Capacity {
    /// Try no rate above this [default: 64 times the first]
    #[arg(long, value_name = "RATE")]
    max_rate: Option<Rate>,
    /// How long the target may take to recover from a trial
    #[arg(long, value_name = "TIME", value_parser = parse_duration, default_value = "2m")]
    recover_within: Duration,
    #[command(flatten)]
    settings: Settings,
    /// Print the result as one line of JSON; all else goes to stderr
    #[arg(long, help_heading = "Output")]
    json: bool,
    /// Write it as JSON
    #[arg(long, value_name = "FILE", help_heading = "Output")]
    out: Option<PathBuf>,
    /// Write it as one page, with the trials as a curve
    #[arg(long, value_name = "FILE", help_heading = "Output")]
    html: Option<PathBuf>,
    #[command(flatten)]
    history: HistoryFlags,
}

impl Capacity {
    pub(super) async fn execute(mut self, matches: &ArgMatches) -> Result<Exit, Error> {
        note_positions(&mut self.settings, matches);
        let page = Format::Text(report::Capacity::to_html);
        let wanted = [(self.out, Format::Json), (self.html, page), (stdout_if(self.json), Format::Json)];
        let search = CapacitySearch::new(self.settings, self.max_rate, self.recover_within, ask)?;
        let outputs = Outputs::claim(wanted, &mut Claims::new([]))?;
        let (capacity, ending) = in_series(&self.history, async |series| search.run(series).await).await?;
        let exit = match (capacity.sustained_per_s, capacity.limited_by) {
            (Some(_), Some(_)) => Exit::Passed,
            (None, Some(Limit::Target)) => Exit::Failed,
            _ => Exit::Invalid,
        };
        let mut outcomes = if capacity.trials.is_empty() { Vec::new() } else { outputs.write(&capacity) };
        outcomes.insert(0, ending);
        Ok(conclude(outcomes, exit))
    }
}
