//! `mcpramp ping`

use mcpramp::engine::settings::TargetSettings;
use mcpramp::engine::{Error, Visit};
use mcpramp::model::quantity::parse_count_up_to;

use super::output::print_as;
use super::scenario::ask;
use super::{Exit, signals};

const MOST_PINGS: u32 = 10_000;

/// Time a server's opening exchange, each time on a new connection or process
#[derive(clap::Args)]
#[command(after_help = "Example:\n  mcpramp ping http://127.0.0.1:8000/mcp -n 20")]
pub(super) struct Ping {
    /// How many times, one after another
    #[arg(short = 'n', long, value_name = "N", default_value_t = 1, value_parser = |text: &str| parse_count_up_to(text, MOST_PINGS))]
    requests: u32,
    /// Print one line of JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    target: TargetSettings,
}

impl Ping {
    pub(super) async fn execute(self) -> Result<Exit, Error> {
        let pings = Visit::open(&self.target, ask)?.ping(self.requests, signals::cancels()?).await?;
        print_as(&pings, self.json).map(|()| Exit::Passed)
    }
}
