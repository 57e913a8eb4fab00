//! What the client offers to do. Each offer may change the server's work, so reports record them.

use std::collections::BTreeSet;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::mistake::Mistake;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Capability {
    Elicitation,
    Sampling,
    Roots,
    Tasks,
    /// Each tool call carries a progress token.
    Progress,
}

/// All of them by default, since a tool that needs one fails without it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Capabilities(BTreeSet<Capability>);

impl Default for Capabilities {
    fn default() -> Self {
        use Capability::*;
        Self([Elicitation, Sampling, Roots, Tasks, Progress].into())
    }
}

impl Capabilities {
    pub fn has(&self, capability: Capability) -> bool {
        self.0.contains(&capability)
    }
}

impl FromStr for Capabilities {
    type Err = Mistake;

    fn from_str(list: &str) -> Result<Self, Mistake> {
        let capability = |name: &str| {
            serde_json::from_value(name.to_lowercase().into()).map_err(|_| {
                let remedy = "Write none, or a list out of: elicitation,sampling,roots,tasks,progress.";
                Mistake::new(format!("`{name}` is not a capability"), remedy)
            })
        };
        list.split(',')
            .map(str::trim)
            .filter(|name| *name != "none")
            .map(capability)
            .collect::<Result<_, _>>()
            .map(Self)
    }
}
