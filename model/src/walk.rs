//! Steps that an agent runs once, outside any load, and the record of them.

use std::borrow::Cow;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::context::Context;
use crate::limits;
use crate::measure::{Failure, TransportTally};
use crate::secrets::Secrets;
use crate::step::{List, Step};
use crate::target::Verdict;

/// Think times are skipped, and `${n}` is 0.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Walk {
    pub context: Context,
    pub steps: Vec<Step>,
    pub row: String,
    pub sequel: Option<Sequel>,
    /// If one of its servers cannot be reached, the steps for the others are still run.
    pub is_teardown: bool,
}

/// What a walk goes on to after its steps.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Sequel {
    /// The opening exchange this many more times, each from cold.
    Reopen(u32),
    Sweep(Box<Sweep>),
}

/// Removes what a run left behind. The walk's last step lists it, and is repeated for each page.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Sweep {
    /// Only an item that contains this is touched.
    pub run_id: String,
    pub items_slot: usize,
    pub next_slot: usize,
    pub item_slot: usize,
    pub remove: Step,
    pub is_dry_run: bool,
}

impl Walk {
    /// Leaves out the MCP server if no step is for it.
    pub fn new(context: &Context, steps: Vec<Step>, sequel: Option<Sequel>) -> Self {
        let mut walk = Self { context: context.clone(), steps, row: String::new(), sequel, is_teardown: false };
        if !matches!(walk.sequel, Some(Sequel::Reopen(_))) && walk.all_steps().all(|step| step.action().is_none()) {
            (walk.context.target, walk.context.verdict) = (None, None);
        }
        walk
    }

    /// Each list is tried, whatever became of those before it.
    pub fn through_lists(context: &Context, lists: &[List]) -> Self {
        Self::new(
            context,
            lists.iter().map(|list| Step { always: true, ..Step::list(*list, context.setup_timeout()) }).collect(),
            None,
        )
    }

    pub fn all_steps(&self) -> impl Iterator<Item = &Step> {
        self.steps.iter().chain(if let Some(Sequel::Sweep(sweep)) = &self.sequel { Some(&sweep.remove) } else { None })
    }

    /// The longest that it can take, if each opening and closing takes `margin` beyond its timeout.
    pub fn longest(&self, margin: Duration) -> Duration {
        let openings = match self.sequel {
            None => 1,
            Some(Sequel::Reopen(count)) => count.saturating_add(1),
            Some(Sequel::Sweep(_)) => return limits::DURATION,
        };
        let opening = (self.context.setup_timeout() + margin)
            .saturating_mul(openings.saturating_add(self.context.origins.len() as u32));
        self.steps.iter().fold(opening, |sum, step| sum.saturating_add(step.timeout)).min(limits::DURATION)
    }
}

/// Only the messages of failures are masked. Whatever else is shown of this has to be, with its `secrets`.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Transcript {
    /// One for each time that the MCP server was opened.
    pub openings: Vec<Opening>,
    pub steps: Vec<StepRecord>,
    /// As JSON by slot, with what the walk was given.
    pub captured: Vec<Option<String>>,
    /// With those that it came by on the way.
    pub secrets: Secrets,
    pub swept: Swept,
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
    /// Why it did not run, if it did not.
    pub skipped: Option<String>,
    pub request: Message,
    /// Of an HTTP step.
    pub reply: Option<Message>,
    /// Of an MCP step, even if it has `isError`. Null for any other failure.
    pub result: Value,
    pub latency: Duration,
    pub legs: Vec<Leg>,
    pub captures: Vec<(String, Value)>,
    pub failure: Option<Failure>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Message {
    /// A method and what it is for, or a status.
    pub line: String,
    pub headers: Vec<(String, String)>,
    pub body: String,
}

/// One round trip that gave a result.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Leg {
    pub method: Cow<'static, str>,
    pub latency: Duration,
    pub bytes: u64,
    pub result: Value,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Swept {
    /// Listed, but not the run's.
    pub others: u64,
    /// The run's items, each named by the request that removes it, and with why that failed if it did.
    pub items: Vec<(String, Option<Failure>)>,
    /// Why the listing broke off, if it did.
    pub failure: Option<Failure>,
}

impl Transcript {
    /// The first step that failed, and how.
    pub fn failure(&self) -> Option<(&str, &Failure)> {
        self.steps.iter().find_map(|step| Some((step.name.as_str(), step.failure.as_ref()?)))
    }
}

impl Opening {
    /// The server's `name` or `version`, wherever its revision puts them.
    pub fn server_info(&self, key: &str) -> Option<&str> {
        let result = &self.leg.result;
        result["_meta"]["io.modelcontextprotocol/serverInfo"][key].as_str().or(result["serverInfo"][key].as_str())
    }
}
