//! Steps that an agent runs once, outside any load, and the record of them.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::measure::Failure;
use crate::secrets::Secrets;
use crate::step::Step;
use crate::target::{Target, Verdict};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Walk {
    pub target: Target,
    pub secrets: Secrets,
    /// For the opening exchange. Each step has its own.
    pub timeout: Duration,
    pub steps: Vec<Step>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Transcript {
    pub opening: Opening,
    pub steps: Vec<StepRecord>,
}

/// The exchange that a conversation with the server starts with: `server/discover` or `initialize`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Opening {
    pub verdict: Verdict,
    /// From the spawn or the connect to the first answer.
    pub cold_start: Duration,
    pub leg: Leg,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct StepRecord {
    pub name: String,
    pub legs: Vec<Leg>,
    pub failure: Option<Failure>,
}

/// One round trip that gave a result.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Leg {
    pub method: String,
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
