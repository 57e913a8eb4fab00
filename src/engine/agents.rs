//! Who generates the load.

use mcpramp_agent::Agent;
use mcpramp_controller::{Fleet, Member, Roster};

use super::Error;

/// Enough for the lease of an agent that was given up to lapse.
const LAST_CALL: std::time::Duration = mcpramp_proto::LEASE;

#[derive(Clone, Debug)]
pub(super) enum Agents {
    /// One agent in this process. It opens no port.
    Embedded {
        threads: Option<u32>,
    },
    Separate(Roster),
}

/// Agents that have yet to be greeted.
#[derive(Clone, Copy)]
pub(super) enum Recruiting<'a> {
    Embedded(&'a Agent),
    Separate(&'a Roster),
}

impl Agents {
    /// When this returns, an embedded agent has no thread or child process left.
    pub(super) async fn with<T>(&self, conduct: impl AsyncFnOnce(Recruiting<'_>) -> T) -> T {
        match self {
            Self::Separate(roster) => conduct(Recruiting::Separate(roster)).await,
            Self::Embedded { threads } => {
                let agent = Agent::new(*threads);
                let outcome = conduct(Recruiting::Embedded(&agent)).await;
                agent.shut_down().await;
                outcome
            }
        }
    }
}

impl Recruiting<'_> {
    /// For a teardown, which any agent can walk, even one that was lost during the load.
    pub(super) async fn ensure_one(self, fleet: &mut Fleet, run_id: &str) -> Result<(), Error> {
        if !fleet.keep_responsive().await {
            *fleet = match self {
                Self::Separate(roster) => {
                    Recruiting::Separate(&Roster { expected: Some((1, LAST_CALL)), ..roster.clone() })
                        .greet(run_id)
                        .await
                }
                embedded => embedded.greet(run_id).await,
            }?;
        }
        Ok(())
    }

    pub(super) async fn greet(self, run_id: &str) -> Result<Fleet, Error> {
        let members = match self {
            Self::Embedded(agent) => Member::embedded(agent.embed(), run_id).await.map(|member| vec![member]),
            Self::Separate(roster) => {
                // A thousand agents are more than the usual limit allows.
                mcpramp_platform::claim_sockets();
                roster.muster(run_id).await
            }
        };
        members.map(Fleet::new).map_err(Error::Unreachable)
    }
}
