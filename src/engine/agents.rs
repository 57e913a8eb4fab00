//! Who generates the load.

use mcpramp_agent::Agent;
use mcpramp_controller::Address;

#[derive(Clone, Debug)]
pub enum Agents {
    /// One agent in this process. It opens no port.
    Embedded { threads: Option<u32> },
    /// Each is `HOST:PORT`.
    Separate(Vec<String>),
}

impl Agents {
    /// Lends the addresses to `conduct`. When this returns, an embedded agent has no thread or child process left.
    pub(super) async fn with<T>(&self, conduct: impl AsyncFnOnce(Vec<Address>) -> T) -> T {
        match self {
            Self::Separate(names) => conduct(names.iter().cloned().map(Address::Remote).collect()).await,
            Self::Embedded { threads } => {
                let agent = Agent::new(*threads);
                let outcome = conduct(vec![Address::Embedded(agent.embed())]).await;
                agent.shut_down().await;
                outcome
            }
        }
    }
}
