//! `mcpramp demo`

use mcpramp::engine::files::Claims;
use mcpramp::engine::{Error, Prepared};

use super::output::{LiveFlags, OutputFlags};
use super::run::run_and_report;
use super::{Exit, note, signals};
use crate::demo::{AgentProcess, settings};

/// Run a short ramped test with two agent processes against a built-in MCP server
#[derive(clap::Args)]
#[command(after_help = "Example:\n  mcpramp demo --html demo.html")]
pub(super) struct Demo {
    #[command(flatten)]
    output: OutputFlags,
    #[command(flatten)]
    live: LiveFlags,
}

impl Demo {
    pub(super) async fn execute(mut self) -> Result<Exit, Error> {
        let url =
            mcpramp::demo_server::start().map_err(|error| Error::system("cannot start the demo's server", error))?;
        let mut processes = Vec::new();
        for _ in 0..2 {
            processes.push(AgentProcess::start().await.map_err(|error| Error::system("cannot start an agent", error))?);
        }
        let addresses: Vec<_> = processes.iter().map(|agent| agent.address.clone()).collect();
        let (prepared, mut claims) = (Prepared::new(&settings(&url, &addresses), |_| None)?, Claims::new([]));
        let usual_page = || std::env::temp_dir().join(format!("mcpramp-demo-{}.html", prepared.scenario.run_id));
        let page = self.output.html.get_or_insert_with(usual_page).clone();
        let (outlets, outputs) = (self.live.claim(&mut claims).await?, self.output.claim(&mut claims)?);
        note(&format!("Started a help-desk MCP server at {url}, and agents at {}", addresses.join(" and ")));
        let show_page = |_: &_| {
            if page.exists() {
                note(&format!("\nThe report with charts is at {}", page.display()));
            }
        };
        let exit = run_and_report(prepared, &outputs, outlets, &mut signals::cancels()?, show_page).await;
        for process in processes {
            process.end().await;
        }
        note("\nNext, test a server of your own: mcpramp run URL, or mcpramp run -- COMMAND");
        exit
    }
}
