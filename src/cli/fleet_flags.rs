//! Flags that say who generates the load.

use clap::builder::RangedI64ValueParser;
use mcpramp::engine::Agents;
use mcpramp::model::limits;
use mcpramp::model::mistake::Mistake;

#[derive(clap::Args)]
#[command(next_help_heading = "Fleet")]
pub(super) struct FleetFlags {
    /// An agent that shares the load; repeatable [default: one inside this process]
    #[arg(long = "agent", value_name = "HOST:PORT", value_parser = agent_address)]
    agents: Vec<String>,
    /// Load threads of the agent inside this process [default: one for each CPU]
    #[arg(long, value_name = "N", value_parser = threads_parser(), conflicts_with = "agents")]
    threads: Option<u32>,
}

pub(super) fn threads_parser() -> RangedI64ValueParser<u32> {
    clap::value_parser!(u32).range(1..=i64::from(limits::THREADS))
}

fn agent_address(text: &str) -> Result<String, Mistake> {
    match text.rsplit_once(':') {
        Some((host, port)) if !host.is_empty() && !host.contains('/') && port.parse::<u16>().is_ok() => Ok(text.into()),
        _ => Err(Mistake::new("that is not a host and a port", "Write it like 127.0.0.1:7070.")),
    }
}

impl FleetFlags {
    pub(super) fn agents(self) -> Agents {
        if self.agents.is_empty() { Agents::Embedded { threads: self.threads } } else { Agents::Separate(self.agents) }
    }
}
