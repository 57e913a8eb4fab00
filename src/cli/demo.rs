//! `mcpramp demo`

use mcpramp::engine::files::Claims;
use mcpramp::engine::{Agents, Error, Roster, new_run_id};

use super::output::{LiveFlags, OutputFlags};
use super::run::run_and_report;
use super::{Exit, note, signals};
use crate::demo::{AgentProcess, scenario};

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
        let (run_id, mut claims) = (new_run_id()?, Claims::new([]));
        let page = self
            .output
            .html
            .get_or_insert_with(|| std::env::temp_dir().join(format!("mcpramp-demo-{run_id}.html")))
            .clone();
        let (outlets, outputs) = (self.live.claim(&mut claims).await?, self.output.claim(&mut claims)?);
        let url =
            mcpramp::demo_server::start().map_err(|error| Error::system("cannot start the demo's server", error))?;
        let mut processes = Vec::new();
        for _ in 0..2 {
            processes.push(AgentProcess::start().await.map_err(|error| Error::system("cannot start an agent", error))?);
        }
        let addresses: Vec<_> = processes.iter().map(|agent| agent.address.clone()).collect();
        note(&format!("Started a help-desk MCP server at {url}, and agents at {}", addresses.join(" and ")));
        let show_page = |_: &_| {
            if page.exists() {
                note(&format!("\nThe report with charts is at {}", page.display()));
            }
        };
        let exit = run_and_report(
            scenario(&url, run_id)?,
            &Agents::Separate(Roster { names: addresses, ..Roster::default() }),
            &outputs,
            outlets,
            &mut signals::cancels()?,
            show_page,
        )
        .await;
        for process in processes {
            process.end().await;
        }
        note("\nNext, test a server of your own: mcpramp run URL, or mcpramp run -- COMMAND");
        exit
    }
}
