//! `mcpramp agent`

use std::io::Write;
use std::path::PathBuf;
use std::time::Duration;

use futures_util::StreamExt;
use mcpramp::engine::Error;
use mcpramp::engine::certs::{self, Credentials};
use mcpramp::engine::settings::parse_threads;
use mcpramp::model::mistake::Mistake;
use mcpramp::model::quantity::{parse_duration, show_duration};

use super::listen::listen;
use super::{Exit, signals};

/// Wait for a controller, and generate its share of the load
#[derive(clap::Args)]
#[command(after_help = "Example:\n  mcpramp agent --listen 0.0.0.0:7070 --fleet-tls certs/agent")]
pub(super) struct Agent {
    /// Where to listen; anywhere but loopback needs --fleet-tls, and port 0 picks a free one
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:7070")]
    listen: String,
    /// Load threads [default: one for each CPU that its quota allows]
    #[arg(long, value_name = "N", value_parser = parse_threads)]
    threads: Option<u32>,
    /// Exit after one run
    #[arg(long)]
    once: bool,
    /// Give up if no controller has come within this time
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    wait: Option<Duration>,
    /// The agent's folder from `mcpramp certs`; only that set's controller is then obeyed
    #[arg(long, value_name = "DIR")]
    fleet_tls: Option<PathBuf>,
    /// Start the stdio servers that a controller names, which lets it run any program here
    #[arg(long, requires = "fleet_tls")]
    allow_spawn: bool,
}

impl Agent {
    pub(super) async fn execute(self) -> Result<Exit, Error> {
        let tls = self.fleet_tls.as_ref().map(|folder| certs::read(folder, Credentials::for_agent)).transpose()?;
        let unguarded = Mistake::new(
            "without mutual TLS an agent listens on loopback only, since whoever reaches it can flood any host",
            "Make certificates with `mcpramp certs DIR`, and add --fleet-tls DIR/agent.",
        );
        let (listener, address) = listen(&self.listen, tls.is_none().then_some(unguarded)).await?;
        let (agent, mut cancels) = (
            mcpramp_agent::Agent::new(self.threads).exit_after_a_run(self.once).allow_spawn(self.allow_spawn),
            signals::cancels()?,
        );
        _ = writeln!(std::io::stdout(), "listening on {address}");
        let handle = agent.clone();
        tokio::spawn(async move {
            cancels.next().await;
            handle.shut_down().await;
        });
        let neglect = async {
            match self.wait {
                Some(limit) if tokio::time::timeout(limit, agent.first_controller()).await.is_err() => limit,
                _ => std::future::pending().await,
            }
        };
        tokio::select! {
            served = agent.clone().listen(listener, tls) => served.map(|()| Exit::Passed).map_err(|error| Error::system("cannot serve", error)),
            limit = neglect => {
                let cause = format!("no controller came within {}", show_duration(limit));
                Err(Error::Unreachable(Mistake::new(cause, "Check the controller's log, or raise --wait.")))
            }
        }
    }
}
