//! `mcpramp certs`

use std::path::PathBuf;
use std::time::Duration;

use mcpramp::engine::{Error, certs};
use mcpramp::model::quantity::parse_count_up_to;

use super::{Exit, note};

/// Make the certificates by which a controller and its agents know each other
#[derive(clap::Args)]
#[command(after_help = "Example:\n  mcpramp certs certs")]
pub(super) struct Certs {
    /// Gets the folders agent and controller, each with ca.crt, tls.crt and tls.key
    #[arg(value_name = "DIR")]
    folder: PathBuf,
    /// How long they are valid
    #[arg(long, value_name = "N", default_value_t = 365, value_parser = |text: &str| parse_count_up_to(text, 3650u16))]
    days: u16,
}

impl Certs {
    pub(super) fn execute(self) -> Result<Exit, Error> {
        certs::make(&self.folder, Duration::from_secs(u64::from(self.days) * 24 * 3600))?;
        let [agent, controller] = ["agent", "controller"]
            .map(|role| shell_words::quote(&self.folder.join(role).to_string_lossy()).into_owned());
        note(&format!("Copy {agent} to each machine, and start an agent there:"));
        note(&format!("  mcpramp agent --listen 0.0.0.0:7070 --fleet-tls {agent}"));
        note(&format!("Keep {controller} to yourself, since it directs them all:"));
        note(&format!("  mcpramp run URL --agent HOST:7070 --fleet-tls {controller}"));
        Ok(Exit::Passed)
    }
}
