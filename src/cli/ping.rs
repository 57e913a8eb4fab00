//! `mcpramp ping`

use mcpramp::engine::Error;

use super::output::print_as;
use super::target_flags::TargetFlags;
use super::{Exit, signals};

const MOST_PINGS: i64 = 10_000;

/// Time a server's opening exchange, each time on a new connection or process
#[derive(clap::Args)]
#[command(after_help = "Example:\n  mcpramp ping http://127.0.0.1:8000/mcp -n 20")]
pub(super) struct Ping {
    /// How many times, one after another
    #[arg(short = 'n', long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u32).range(1..=MOST_PINGS))]
    requests: u32,
    /// Print one line of JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    target: TargetFlags,
}

impl Ping {
    pub(super) async fn execute(self) -> Result<Exit, Error> {
        let (visit, ()) = self.target.visit(|_| Ok(()))?;
        print_as(&visit.ping(self.requests, signals::cancels()?).await?, self.json)?;
        Ok(Exit::Passed)
    }
}
