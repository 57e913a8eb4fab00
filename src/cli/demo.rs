//! `mcpramp demo`

use mcpramp::engine::{Agents, Error};

use super::output::OutputFlags;
use super::run::run_and_report;
use super::{Exit, note};
use crate::demo::{AgentProcess, scenario, server};

/// Run a short ramped test with two agent processes against a built-in MCP server
#[derive(clap::Args)]
#[command(after_help = "Example:\n  mcpramp demo --out demo.json")]
pub(super) struct Demo {
    #[command(flatten)]
    output: OutputFlags,
}

impl Demo {
    pub(super) async fn execute(self) -> Result<Exit, Error> {
        let outputs = self.output.claim(&[])?;
        let url = server::start().map_err(|error| Error::system("cannot start the demo's server", error))?;
        let mut processes = Vec::new();
        for _ in 0..2 {
            processes.push(AgentProcess::start().await.map_err(|error| Error::system("cannot start an agent", error))?);
        }
        let addresses: Vec<_> = processes.iter().map(|agent| agent.address.clone()).collect();
        note(&format!("Started a help-desk MCP server at {url}, and agents at {}", addresses.join(" and ")));
        let exit = run_and_report(scenario(&url)?, &Agents::Separate(addresses), &outputs, |_| {}).await;
        for process in processes {
            process.end().await;
        }
        note("\nNext, test a server of your own: mcpramp run URL, or mcpramp run -- COMMAND");
        exit
    }
}
