//! One logical call.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::template::Template;
use crate::tool::HeaderParam;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Step {
    pub name: String,
    pub action: Action,
    /// Runs from when the step was due, and covers all its round trips.
    pub timeout: Duration,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Action {
    Tool {
        name: String,
        arguments: Arguments,
        header_params: Vec<HeaderParam>,
    },
    /// Every page of a list.
    List(List),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Arguments {
    Template(Template),
    /// A row of one of the plan's tables.
    Row {
        table: usize,
        /// Whether all workflows draw on the table, or only this step's.
        is_shared: bool,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum List {
    Tools,
}

impl List {
    pub fn method(self) -> &'static str {
        match self {
            Self::Tools => "tools/list",
        }
    }
}

impl Step {
    pub fn list(list: List, timeout: Duration) -> Self {
        Self { name: list.method().into(), action: Action::List(list), timeout }
    }
}
