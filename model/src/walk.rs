//! Steps that an agent runs once, outside any load, and the record of them.

use std::borrow::Cow;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::measure::{Failure, TransportTally};
use crate::secrets::Secrets;
use crate::step::{List, Step};
use crate::target::{Target, Verdict};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Walk {
    pub target: Target,
    /// From an earlier walk. Without it, this one finds out how to speak to the server.
    pub verdict: Option<Verdict>,
    pub secrets: Secrets,
    /// For each opening exchange. Each step has its own.
    pub timeout: Duration,
    pub steps: Vec<Step>,
    /// How many more times to go through the opening exchange afterwards, each from cold.
    pub reopenings: u32,
}

impl Walk {
    pub fn new(target: &Target, secrets: &Secrets, timeout: Duration, steps: Vec<Step>) -> Self {
        Self { target: target.clone(), verdict: None, secrets: secrets.clone(), timeout, steps, reopenings: 0 }
    }

    pub fn through_lists(target: &Target, secrets: &Secrets, timeout: Duration, lists: &[List]) -> Self {
        Self::new(target, secrets, timeout, lists.iter().map(|list| Step::list(*list, timeout)).collect())
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Transcript {
    pub opening: Opening,
    pub steps: Vec<StepRecord>,
    pub reopenings: Vec<Opening>,
    pub transport: TransportTally,
}

/// The exchange that a conversation with the server starts with: `server/discover` or `initialize`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Opening {
    pub verdict: Verdict,
    /// From the spawn or the connect to the first answer.
    pub cold_start: Duration,
    pub leg: Leg,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct StepRecord {
    pub name: String,
    pub latency: Duration,
    pub legs: Vec<Leg>,
    /// Even if it has `isError`. Null for any other failure, and for a list, whose pages are in the legs.
    pub result: Value,
    pub failure: Option<Failure>,
}

/// One round trip that gave a result.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Leg {
    pub method: Cow<'static, str>,
    pub latency: Duration,
    pub bytes: u64,
    pub result: Value,
}

impl Opening {
    /// The server's `name` or `version`, wherever its revision puts them.
    pub fn server_info(&self, key: &str) -> Option<&str> {
        let result = &self.leg.result;
        result["_meta"]["io.modelcontextprotocol/serverInfo"][key].as_str().or(result["serverInfo"][key].as_str())
    }
}
