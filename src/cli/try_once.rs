//! `mcpramp try`

use clap::ArgMatches;
use mcpramp::engine::settings::Settings;
use mcpramp::engine::{Error, Prepared};

use super::output::print_as;
use super::progress::Display;
use super::scenario::{ask, note_positions};
use super::{Exit, signals};

/// Walk one instance, and show each request, reply and capture
#[derive(clap::Args)]
#[command(after_help = "It takes the flags of `run`, and sends no load.\n\nExample:\n  mcpramp try tickets.yaml")]
pub(super) struct Try {
    /// The workflow to walk [default: the first]
    #[arg(long, value_name = "NAME")]
    workflow: Option<String>,
    /// Print one line of JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    settings: Settings,
}

impl Try {
    pub(super) async fn execute(mut self, matches: &ArgMatches) -> Result<Exit, Error> {
        note_positions(&mut self.settings, matches);
        let (prepared, display) = (Prepared::new(&self.settings, ask)?, Display::new());
        let trial =
            prepared.try_once(self.workflow.as_deref(), signals::cancels()?, move |event| display.show(event)).await?;
        print_as(&trial, self.json)?;
        Ok(match (trial.cancelled, trial.ok) {
            (true, _) => Exit::Cancelled,
            (_, true) => Exit::Passed,
            _ => Exit::Failed,
        })
    }
}
