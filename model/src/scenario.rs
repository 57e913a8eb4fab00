//! What a user asks for, before anything is known about the server.

use std::collections::BTreeMap;
use std::str::FromStr;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::answers::Answers;
use crate::context::Context;
use crate::gate::Gate;
use crate::limits;
use crate::load::Load;
use crate::mistake::Mistake;
use crate::mix::Weight;
use crate::quantity::parse_count;
use crate::random::Seed;
use crate::rows::{RowOrder, Rows};
use crate::step::{Request, Step};
use crate::target::HttpServer;
use crate::tokens::TokenMethod;
use crate::trace::Sampling;

pub const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Clone, Debug)]
pub struct Scenario {
    pub run_id: String,
    pub name: Option<String>,
    pub seed: Seed,
    pub context: Context,
    pub load: Load,
    pub caps: Caps,
    pub watch: Watch,
    /// Where the target says how much memory and CPU it uses.
    pub target_metrics: Option<HttpServer>,
    /// With none, whichever tools are safe and possible to call.
    pub workflows: Vec<Workflow<Weight>>,
    /// For those tools.
    pub answers: Answers,
    /// Walked once before the load, and once after it.
    pub setup: Vec<Step>,
    pub teardown: Vec<Step>,
    pub tables: Vec<Rows>,
    pub row_order: RowOrder,
    /// For the report, so with secrets masked.
    pub parameters: BTreeMap<String, serde_json::Value>,
    pub gates: Vec<Gate>,
    /// Whether to stop once a gate is beyond recovery.
    pub aborts_on_fail: bool,
    /// Where `${n}` and the rows begin. It is a multiple of the size of the mix's deck.
    pub first_number: u64,
    pub token_method: TokenMethod,
    /// Whether a sample of the arguments must fit the tools' schemas.
    pub validates: bool,
}

/// A plan's weights are the smallest whole numbers in the proportions of its scenario's.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Workflow<W> {
    pub name: String,
    pub weight: W,
    pub steps: Vec<Step>,
    /// Each instance draws one row from it.
    pub table: Option<usize>,
}

impl Workflow<Weight> {
    pub fn of_one(step: Step, weight: Weight) -> Self {
        Self { name: step.name.clone(), weight, steps: vec![step], table: None }
    }
}

/// What agents observe besides their tallies.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Watch {
    /// How long the target is watched after the last instance has ended.
    pub cooldown: Duration,
    /// Whether they send a record of every instance.
    pub streams_records: bool,
    pub traces: Option<Sampling>,
}

/// Limits on the whole fleet, except where one says otherwise.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Caps {
    pub max_in_flight: Option<u64>,
    /// To each origin.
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
            "per-instance" | "per_instance" => Ok(Self::PerInstance),
            _ => parse_count(text)
                .map(Self::Pool)
                .map_err(|mistake| Mistake::new(mistake.cause, "Give a number, or per-instance.")),
        }
    }
}

impl Caps {
    pub(crate) fn pooled_sessions(&self) -> Option<u64> {
        if let Some(Sessions::Pool(count)) = self.sessions { Some(count) } else { None }
    }
}

impl Scenario {
    /// Calls the server's read-only tools, with every default.
    pub fn new(run_id: String, seed: Seed, context: Context, load: Load) -> Self {
        Self {
            run_id,
            name: None,
            seed,
            context,
            load,
            caps: Caps::default(),
            watch: Watch::default(),
            target_metrics: None,
            workflows: Vec::new(),
            answers: Answers::default(),
            setup: Vec::new(),
            teardown: Vec::new(),
            tables: Vec::new(),
            row_order: RowOrder::default(),
            parameters: BTreeMap::new(),
            gates: Vec::new(),
            aborts_on_fail: false,
            first_number: 0,
            token_method: TokenMethod::default(),
            validates: true,
        }
    }

    pub fn steps(&self) -> impl Iterator<Item = &Step> {
        self.setup.iter().chain(self.workflows.iter().flat_map(|workflow| &workflow.steps)).chain(&self.teardown)
    }

    /// Finds what can be found without asking the server.
    pub fn check(&self) -> Result<(), Mistake> {
        if self.steps().count() > limits::STEPS {
            return Err(Mistake::too_many("steps", limits::STEPS));
        }
        self.context.check(self.steps())?;
        if self.aborts_on_fail && self.gates.is_empty() {
            return Err(Mistake::new("--abort-on-fail has no gate to watch", "Add one with --fail-on."));
        }
        if let Some(gate) =
            self.gates.iter().find(|gate| gate.metric.is_of_discovery() && self.context.target.is_none())
        {
            let cause = format!("the gate {} needs an MCP server", gate.expression);
            return Err(Mistake::new(cause, "Leave it out of a scenario of HTTP steps.").pointing_at(gate.position));
        }
        let Caps { max_in_flight, connections, sessions, processes } = self.caps;
        let is_stdio = self.context.is_stdio();
        let (cause, remedy) = if self.context.target.is_none() && self.workflows.is_empty() {
            (
                "there is no server to test, and no step",
                "Give a URL, a command after `--`, or a scenario file with steps.",
            )
        } else if [max_in_flight, connections, self.caps.pooled_sessions(), processes].contains(&Some(0)) {
            ("a cap of zero lets no call through", "Give it a value of 1 or more.")
        } else if self.caps.pooled_sessions() > Some(limits::SESSIONS) || processes > Some(limits::PROCESSES) {
            ("there are too many sessions or processes", "The limits are 100,000 sessions and 1,024 processes.")
        } else if max_in_flight.is_some() && matches!(self.load, Load::Closed(_)) {
            (
                "--max-in-flight contradicts --concurrency and --requests",
                "With users, each has one call in flight; leave it out.",
            )
        } else if is_stdio && (connections.is_some() && self.context.origins.is_empty() || sessions.is_some()) {
            (
                "--connections and --sessions are for HTTP servers",
                "For a stdio server, use --processes and --max-in-flight.",
            )
        } else if !is_stdio && processes.is_some() {
            ("--processes is for stdio servers", "For an HTTP server, use --sessions and --connections.")
        } else if self.watch.traces.is_some() && self.sends_header("traceparent") {
            ("a traceparent header contradicts the traces of --otlp", "Leave it out, or set OTEL_TRACES_EXPORTER=none.")
        } else {
            return Ok(());
        };
        Err(Mistake::new(cause, remedy))
    }

    fn sends_header(&self, name: &str) -> bool {
        let in_step = |step: &Step| matches!(&step.request, Request::Http(http) if http.headers.iter().any(|(own, _)| own == name));
        self.steps().any(in_step)
            || self.context.http_servers().flat_map(|server| &server.headers).any(|header| header.name == name)
    }
}
