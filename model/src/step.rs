//! One logical call.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::answers::Answers;
use crate::template::Template;
use crate::tool::HeaderParam;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Step {
    pub name: String,
    pub action: Action,
    /// `None` for a list.
    pub input: Option<Input>,
    pub answers: Answers,
    /// Runs from when the step was due, and covers all its round trips.
    pub timeout: Duration,
}

/// What is asked of an MCP server.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Action {
    /// The input is the arguments.
    Tool {
        name: String,
        header_params: Vec<HeaderParam>,
        /// Under 2025-11-25, a tool may insist on being called as a task.
        requires_task: bool,
    },
    /// The input is the URI, as a JSON string.
    Resource,
    /// The input is the arguments.
    Prompt { name: String },
    /// Every page of a list.
    List(List),
}

/// The JSON that differs from call to call.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Input {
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
    Resources,
    ResourceTemplates,
    Prompts,
}

impl List {
    pub const ALL: [Self; 4] = [Self::Tools, Self::Resources, Self::ResourceTemplates, Self::Prompts];

    pub fn method(self) -> &'static str {
        match self {
            Self::Tools => "tools/list",
            Self::Resources => "resources/list",
            Self::ResourceTemplates => "resources/templates/list",
            Self::Prompts => "prompts/list",
        }
    }

    /// The member of a page that holds the items.
    pub fn member(self) -> &'static str {
        match self {
            Self::Tools => "tools",
            Self::Resources => "resources",
            Self::ResourceTemplates => "resourceTemplates",
            Self::Prompts => "prompts",
        }
    }

    /// What a server declares if it has this list.
    pub fn capability(self) -> &'static str {
        if self == Self::ResourceTemplates { Self::Resources.member() } else { self.member() }
    }
}

impl Action {
    /// A tool about which nothing but its name is known.
    pub fn tool(name: &str) -> Self {
        Self::Tool { name: name.into(), header_params: Vec::new(), requires_task: false }
    }

    pub fn method(&self) -> &'static str {
        match self {
            Self::Tool { .. } => "tools/call",
            Self::Resource => "resources/read",
            Self::Prompt { .. } => "prompts/get",
            Self::List(list) => list.method(),
        }
    }

    /// Of the tool or the prompt.
    pub fn name(&self) -> Option<&str> {
        match self {
            Self::Tool { name, .. } | Self::Prompt { name } => Some(name),
            Self::Resource | Self::List(_) => None,
        }
    }
}

impl Step {
    /// A step that is named after what it calls.
    pub fn new(action: Action, input: Option<Input>, timeout: Duration) -> Self {
        let name = action.name().unwrap_or(action.method()).into();
        Self { name, action, input, answers: Answers::default(), timeout }
    }

    pub fn list(list: List, timeout: Duration) -> Self {
        Self::new(Action::List(list), None, timeout)
    }
}
