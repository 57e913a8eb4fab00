//! What a user asks for, before anything is known about the server.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::load::Load;
use crate::mistake::Mistake;
use crate::mix::Weight;
use crate::random::Seed;
use crate::rows::Rows;
use crate::secrets::Secrets;
use crate::step::{Arguments, List};
use crate::target::{Server, Target};

pub const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30);
const LEAST_SETUP_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Clone, Debug)]
pub struct Scenario {
    pub run_id: String,
    pub name: Option<String>,
    pub seed: Seed,
    pub target: Target,
    pub secrets: Secrets,
    pub load: Load,
    pub caps: Caps,
    pub timeout: Duration,
    pub calls: Calls,
    /// The data that [`Arguments::Row`] refers to.
    pub tables: Vec<Rows>,
}

#[derive(Clone, Debug)]
pub enum Calls {
    /// Whichever tools are safe and possible to call.
    ReadOnlyTools,
    Tools(Vec<ToolCall>),
    List(List),
}

#[derive(Clone, Debug)]
pub struct ToolCall {
    pub name: String,
    pub weight: Weight,
    /// Left out, they come from the tool's schema.
    pub arguments: Option<Arguments>,
}

/// Limits on the whole fleet.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Caps {
    pub max_in_flight: Option<u64>,
    pub connections: Option<u64>,
    pub sessions: Option<u64>,
}

impl Scenario {
    /// For what comes before the load. A timeout that suits a call would often not let a server start.
    pub fn setup_timeout(&self) -> Duration {
        self.timeout.max(LEAST_SETUP_TIMEOUT)
    }

    /// Finds what can be found without asking the server.
    pub fn check(&self) -> Result<(), Mistake> {
        let Caps { max_in_flight, connections, sessions } = self.caps;
        if self.timeout.is_zero() {
            return Err(Mistake::new("a timeout of zero lets no call through", "Give --timeout a time, like 30s."));
        }
        if [max_in_flight, connections, sessions].contains(&Some(0)) {
            return Err(Mistake::new("a cap of zero lets no call through", "Give it a value of 1 or more."));
        }
        if max_in_flight.is_some() && matches!(self.load, Load::Closed(_)) {
            let remedy = "With users, each has one call in flight; leave it out.";
            return Err(Mistake::new("--max-in-flight contradicts --concurrency and --requests", remedy));
        }
        if connections.or(sessions).is_some() && matches!(self.target.server, Server::Stdio(_)) {
            let remedy = "A stdio server has one pipe; cap its calls with --max-in-flight.";
            return Err(Mistake::new("--connections and --sessions are for HTTP servers", remedy));
        }
        Ok(())
    }
}
