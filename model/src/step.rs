//! One logical call.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::answers::Answers;
use crate::checks::{Capture, Expect};
use crate::mistake::{Mistake, Position};
use crate::quantity::parse_duration;
use crate::random::{Purpose, Seed};
use crate::template::{Template, Variable};
use crate::tool::HeaderParam;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Step {
    pub name: String,
    pub request: Request,
    /// A tool's or a prompt's arguments, a resource's URI as a JSON string, or an HTTP request's body.
    pub input: Option<Input>,
    pub answers: Answers,
    /// Runs from when the step was due, and covers all its round trips.
    pub timeout: Duration,
    pub expect: Expect,
    pub captures: Vec<Capture>,
    /// Passes after the step has succeeded.
    pub think: Option<Think>,
    /// Whether it runs even after a failure or a cancel.
    pub always: bool,
    #[serde(skip)]
    pub position: Option<Position>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Request {
    Mcp(Action),
    Http(HttpRequest),
}

/// What is asked of an MCP server.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Action {
    Tool {
        name: String,
        header_params: Vec<HeaderParam>,
        /// Under 2025-11-25, a tool may insist on being called as a task.
        requires_task: bool,
    },
    Resource,
    Prompt {
        name: String,
    },
    /// Every page of a list.
    List(List),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct HttpRequest {
    pub method: String,
    /// Among the context's origins.
    pub origin: usize,
    /// The path and the query.
    pub target: Template,
    /// Whether the target begins with a captured link, which has to be resolved within the origin.
    pub is_link: bool,
    /// With names in lower case.
    pub headers: Vec<(String, Template)>,
}

/// What differs from call to call.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Input {
    Template(Template),
    /// The instance's row, whole.
    Row,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum List {
    Tools,
    Resources,
    ResourceTemplates,
    Prompts,
}

/// A pause that is uniform between two bounds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Think {
    pub shortest: Duration,
    pub longest: Duration,
}

impl std::str::FromStr for Think {
    type Err = Mistake;

    fn from_str(text: &str) -> Result<Self, Mistake> {
        let (low, high) = text.split_once("..").or(text.split_once('-')).unwrap_or((text, text));
        let (shortest, longest) = (parse_duration(low)?, parse_duration(high)?);
        (shortest <= longest)
            .then_some(Self { shortest, longest })
            .ok_or_else(|| Mistake::new(format!("`{text}` ends before it begins"), "Write it like 1s..3s."))
    }
}

impl Think {
    pub fn draw(self, seed: Seed, step: usize, n: u64) -> Duration {
        self.shortest
            + self
                .longest
                .saturating_sub(self.shortest)
                .mul_f64(seed.for_purpose(Purpose::Think).derive(step as u64).fraction(n))
    }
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

/// Reads `tools`, `listTools` or `tools/list`, and so on.
impl std::str::FromStr for List {
    type Err = Mistake;

    fn from_str(text: &str) -> Result<Self, Mistake> {
        let word = text.trim_start_matches("list").replace('_', "");
        Self::ALL
            .into_iter()
            .find(|list| list.method() == text || list.member().eq_ignore_ascii_case(&word))
            .ok_or_else(|| {
                Mistake::new(
                    format!("`{text}` is not a list"),
                    "Choose from: listTools, listResources, listResourceTemplates, listPrompts.",
                )
            })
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

impl From<Action> for Request {
    fn from(action: Action) -> Self {
        Self::Mcp(action)
    }
}

impl Step {
    /// A step that is named after what it calls.
    pub fn new(request: impl Into<Request>, input: Option<Input>, timeout: Duration) -> Self {
        let request = request.into();
        let name = match (&request, &input) {
            (Request::Mcp(Action::Resource), Some(Input::Template(uri))) => uri.source().into(),
            (Request::Mcp(action), _) => action.name().unwrap_or(action.method()).into(),
            (Request::Http(http), _) => {
                format!("{} {}", http.method, http.target.source().split('?').next().unwrap_or_default())
            }
        };
        let (answers, expect) = (Answers::default(), Expect::default());
        Self {
            name,
            request,
            input,
            answers,
            timeout,
            expect,
            captures: Vec::new(),
            think: None,
            always: false,
            position: None,
        }
    }

    pub fn list(list: List, timeout: Duration) -> Self {
        Self::new(Action::List(list), None, timeout)
    }

    pub fn uses_columns(&self) -> bool {
        self.variables().any(|variable| matches!(variable, Variable::Column(_)))
    }

    /// `None` for an HTTP step.
    pub fn action(&self) -> Option<&Action> {
        if let Request::Mcp(action) = &self.request { Some(action) } else { None }
    }

    pub fn template(&self) -> Option<&Template> {
        if let Some(Input::Template(template)) = &self.input { Some(template) } else { None }
    }

    /// Those of its request, and of what it expects.
    pub fn variables(&self) -> impl Iterator<Item = &Variable> {
        let http = if let Request::Http(http) = &self.request { Some(http) } else { None };
        let of_http = http
            .into_iter()
            .flat_map(|http| std::iter::once(&http.target).chain(http.headers.iter().map(|(_, value)| value)));
        let expected = self.expect.values.iter().map(|(_, value)| value).chain(&self.expect.contains);
        of_http.chain(self.template()).chain(expected).flat_map(Template::variables)
    }

    /// The longest that it and its think time can take.
    pub fn longest(&self) -> Duration {
        self.timeout.saturating_add(self.think.map_or(Duration::ZERO, |think| think.longest))
    }
}
