//! `mcpramp try`

use clap::ArgMatches;
use mcpramp::engine::settings::Settings;
use mcpramp::engine::{self, Error};

use super::output::print_as;
use super::progress::Display;
use super::scenario::{note_positions, with_opened};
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
        with_opened(
            &mut self,
            |flags| &mut flags.settings.target,
            None,
            async |Self { workflow, json, settings }, opened| {
                let ((scenario, agents), display) = (settings.scenario(opened)?, Display::new());
                let trial =
                    engine::try_once(scenario, workflow.as_deref(), &agents, signals::cancels()?, move |event| {
                        display.show(event)
                    })
                    .await?;
                print_as(&trial, *json)?;
                Ok(if trial.ok { Exit::Passed } else { Exit::Failed })
            },
        )
        .await
    }
}
