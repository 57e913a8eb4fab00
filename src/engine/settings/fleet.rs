//! Settings that say who generates the load.

use crate::engine::Agents;
use mcpramp_model::limits;
use mcpramp_model::mistake::Mistake;

#[derive(clap::Args, Default)]
#[command(next_help_heading = "Fleet")]
pub struct FleetSettings {
    /// An agent that shares the load; repeatable [default: one inside this process]
    #[arg(long = "agent", value_name = "HOST:PORT", value_parser = parse_agent)]
    pub agents: Vec<String>,
    /// Load threads of the agent inside this process [default: one for each CPU]
    #[arg(long, value_name = "N", value_parser = parse_threads, conflicts_with = "agents")]
    pub threads: Option<u32>,
}

pub fn parse_threads(text: &str) -> Result<u32, Mistake> {
    let refusal =
        || Mistake::new(format!("`{text}` is not a number of threads"), format!("Use 1 to {}.", limits::THREADS));
    text.parse().ok().filter(|threads| (1..=limits::THREADS).contains(threads)).ok_or_else(refusal)
}

pub(in crate::engine) fn parse_agent(text: &str) -> Result<String, Mistake> {
    match text.rsplit_once(':') {
        Some((host, port)) if !host.is_empty() && !host.contains('/') && port.parse::<u16>().is_ok() => Ok(text.into()),
        _ => Err(Mistake::new("that is not a host and a port", "Write it like 127.0.0.1:7070.")),
    }
}

impl FleetSettings {
    pub fn agents(&self) -> Agents {
        if self.agents.is_empty() {
            Agents::Embedded { threads: self.threads }
        } else {
            Agents::Separate(self.agents.clone())
        }
    }
}
