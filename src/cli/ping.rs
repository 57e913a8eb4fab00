//! `mcpramp ping`

use mcpramp::engine::settings::TargetSettings;
use mcpramp::engine::{Error, Visit};

use super::output::print_as;
use super::scenario::with_opened;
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
    target: TargetSettings,
}

impl Ping {
    pub(super) async fn execute(mut self) -> Result<Exit, Error> {
        with_opened(
            &mut self,
            |flags| &mut flags.target,
            None,
            async |flags, opened| {
                let (visit, ()) = Visit::new(&flags.target, &mut opened.scope, |_| Ok(()))?;
                print_as(&visit.ping(flags.requests, signals::cancels()?).await?, flags.json).map(|()| Exit::Passed)
            },
        )
        .await
    }
}
