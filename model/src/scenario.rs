//! What a user asks for, before anything is known about the server.

use std::str::FromStr;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::answers::Answers;
use crate::load::Load;
use crate::mistake::Mistake;
use crate::mix::Weight;
use crate::quantity::parse_count;
use crate::random::Seed;
use crate::rows::Rows;
use crate::secrets::Secrets;
use crate::step::Step;
use crate::target::{Server, Target};
use crate::tokens::TokenMethod;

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
    /// With none, whichever tools are safe and possible to call.
    pub steps: Vec<(Weight, Step)>,
    /// For those tools.
    pub answers: Answers,
    /// The data that steps take rows from.
    pub tables: Vec<Rows>,
    pub token_method: TokenMethod,
    /// Whether a sample of the arguments must fit the tools' schemas.
    pub validates: bool,
}

/// Limits on the whole fleet, except where one says otherwise.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Caps {
    pub max_in_flight: Option<u64>,
    pub connections: Option<u64>,
    pub sessions: Option<Sessions>,
    /// Of a stdio server, on each agent.
    pub processes: Option<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Sessions {
    PerInstance,
    /// Opened before the load.
    #[serde(untagged)]
    Pool(u64),
}

impl FromStr for Sessions {
    type Err = Mistake;

    fn from_str(text: &str) -> Result<Self, Mistake> {
        match text {
            "per-instance" => Ok(Self::PerInstance),
            _ => parse_count(text)
                .map(Self::Pool)
                .map_err(|mistake| Mistake::new(mistake.cause, "Give a number, or per-instance.")),
        }
    }
}

impl Caps {
    pub fn pooled_sessions(&self) -> Option<u64> {
        if let Some(Sessions::Pool(count)) = self.sessions { Some(count) } else { None }
    }
}

/// For what comes before the load. A timeout that suits a call would often not let a server start.
pub fn setup_timeout(call_timeout: Duration) -> Duration {
    call_timeout.max(LEAST_SETUP_TIMEOUT)
}

impl Scenario {
    /// Calls the server's read-only tools, with every default.
    pub fn new(run_id: String, seed: Seed, target: Target, load: Load) -> Self {
        Self {
            run_id,
            name: None,
            seed,
            target,
            secrets: Secrets::default(),
            load,
            caps: Caps::default(),
            timeout: DEFAULT_TIMEOUT,
            steps: Vec::new(),
            answers: Answers::default(),
            tables: Vec::new(),
            token_method: TokenMethod::default(),
            validates: true,
        }
    }

    /// Finds what can be found without asking the server.
    pub fn check(&self) -> Result<(), Mistake> {
        let Caps { max_in_flight, connections, sessions, processes } = self.caps;
        let is_stdio = matches!(self.target.server, Server::Stdio(_));
        let (cause, remedy) = if self.timeout.is_zero() {
            ("a timeout of zero lets no call through", "Give --timeout a time, like 30s.")
        } else if [max_in_flight, connections, self.caps.pooled_sessions(), processes].contains(&Some(0)) {
            ("a cap of zero lets no call through", "Give it a value of 1 or more.")
        } else if max_in_flight.is_some() && matches!(self.load, Load::Closed(_)) {
            (
                "--max-in-flight contradicts --concurrency and --requests",
                "With users, each has one call in flight; leave it out.",
            )
        } else if is_stdio && (connections.is_some() || sessions.is_some()) {
            (
                "--connections and --sessions are for HTTP servers",
                "For a stdio server, use --processes and --max-in-flight.",
            )
        } else if !is_stdio && processes.is_some() {
            ("--processes is for stdio servers", "For an HTTP server, use --sessions and --connections.")
        } else {
            return Ok(());
        };
        Err(Mistake::new(cause, remedy))
    }
}
