//! Which tools are called when the user names none.

use serde::{Deserialize, Serialize};

use crate::discovery::Discovery;
use crate::limits;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Choice {
    pub chosen: Vec<String>,
    pub skipped: Vec<SkippedTool>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SkippedTool {
    pub name: String,
    pub reason: String,
}

impl Choice {
    pub(crate) fn new(discovery: &Discovery) -> Self {
        let mut choice = Self::default();
        for tool in &discovery.tools {
            let obstacle = if !tool.is_read_only() {
                Some("not marked read-only".into())
            } else if choice.chosen.len() == limits::STEPS {
                Some("too many tools".into())
            } else {
                let missing = tool.sample_arguments().err().map(|missing| format!("needs `{missing}`"));
                missing.or_else(|| discovery.header_params(tool).err())
            };
            match obstacle {
                None => choice.chosen.push(tool.name.clone()),
                Some(reason) => choice.skipped.push(SkippedTool { name: tool.name.clone(), reason }),
            }
        }
        choice
    }
}
