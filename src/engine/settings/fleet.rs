//! Settings that say who generates the load.

use std::path::PathBuf;
use std::time::Duration;

use mcpramp_controller::Roster;
use mcpramp_model::limits;
use mcpramp_model::mistake::Mistake;
use mcpramp_model::quantity::{parse_count_up_to, parse_duration};

use crate::engine::certs::{self, Credentials};
use crate::engine::{Agents, Error};

const DEFAULT_PATIENCE: Duration = Duration::from_secs(120);

#[derive(clap::Args, Clone, Default)]
#[command(next_help_heading = "Fleet")]
pub struct FleetSettings {
    /// An agent that shares the load, or a name with an address for each; repeatable [default: one inside this process]
    #[arg(long = "agent", value_name = "HOST:PORT", value_parser = parse_agent)]
    pub agents: Vec<String>,
    /// Wait until this many agents answer, and go without any that do not
    #[arg(long, value_name = "N", value_parser = parse_agent_count)]
    pub expect_agents: Option<usize>,
    /// How long to wait for them [default: 2m]
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    pub expect_within: Option<Duration>,
    /// The controller's folder from `mcpramp certs`
    #[arg(long, value_name = "DIR")]
    pub fleet_tls: Option<PathBuf>,
    /// Load threads of the agent inside this process [default: one for each CPU]
    #[arg(long, value_name = "N", value_parser = parse_threads, conflicts_with = "agents")]
    pub threads: Option<u32>,
}

pub fn parse_threads(text: &str) -> Result<u32, Mistake> {
    parse_count_up_to(text, limits::THREADS)
}

pub(in crate::engine) fn parse_agent_count(text: &str) -> Result<usize, Mistake> {
    parse_count_up_to(text, limits::AGENTS)
}

pub(in crate::engine) fn parse_agent(text: &str) -> Result<String, Mistake> {
    match text.rsplit_once(':') {
        Some((host, port)) if !host.is_empty() && !host.contains('/') && port.parse::<u16>().is_ok() => Ok(text.into()),
        _ => Err(Mistake::new("that is not a host and a port", "Write it like 127.0.0.1:7070.")),
    }
}

impl FleetSettings {
    pub(in crate::engine) fn agents(&self) -> Result<Agents, Error> {
        if self.expect_within.is_some() && self.expect_agents.is_none() {
            return Err(Error::usage("--expect-within needs --expect-agents", "Say how many to wait for."));
        }
        match self.agents.len() {
            0 if self.expect_agents.is_some() || self.fleet_tls.is_some() => {
                Err(Error::usage("--expect-agents and --fleet-tls are for separate agents", "Name them with --agent."))
            }
            0 => Ok(Agents::Embedded { threads: self.threads }),
            count if count > limits::AGENTS => Err(Error::Usage(Mistake::too_many("agents", limits::AGENTS))),
            _ => Ok(Agents::Separate(Roster {
                names: self.agents.clone(),
                tls: self
                    .fleet_tls
                    .as_ref()
                    .map(|folder| certs::read(folder, Credentials::for_controller))
                    .transpose()?,
                expected: self.expect_agents.map(|count| (count, self.expect_within.unwrap_or(DEFAULT_PATIENCE))),
            })),
        }
    }
}
