//! A scenario after checking: complete, and ready to send to agents.

use std::num::NonZeroU64;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::discovery::Discovery;
use crate::limits;
use crate::load::Load;
use crate::mistake::Mistake;
use crate::mix::{self, Mix, Weight};
use crate::quantity::Offset;
use crate::random::Seed;
use crate::rows::Rows;
use crate::scenario::{Caps, Scenario, setup_timeout};
use crate::secrets::Secrets;
use crate::step::{Action, Input, List, Step};
use crate::target::{Target, Verdict};
use crate::tokens::TokenMethod;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Plan {
    pub run_id: String,
    pub name: String,
    pub seed: Seed,
    pub target: Target,
    pub verdict: Verdict,
    pub secrets: Secrets,
    pub load: Load,
    pub caps: Caps,
    /// For each connection and session that is opened before the load.
    pub setup_timeout: Duration,
    pub workflows: Vec<Workflow>,
    /// Set if the user named no tool.
    pub choice: Option<Choice>,
    pub token_method: TokenMethod,
    /// What looked wrong before the load, but is no reason to refuse it.
    pub warnings: Vec<String>,
    /// These travel beside the rest, in chunks.
    #[serde(skip)]
    pub tables: Arc<[Rows]>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Workflow {
    pub name: String,
    pub weight: NonZeroU64,
    pub steps: Vec<Step>,
}

/// Which tools are called when the user names none.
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

impl Plan {
    pub fn new(scenario: Scenario, discovery: &Discovery) -> Result<Self, Mistake> {
        let Scenario {
            run_id,
            name,
            seed,
            target,
            secrets,
            load,
            caps,
            timeout,
            mut steps,
            answers,
            tables,
            token_method,
            ..
        } = scenario;
        let choice = steps.is_empty().then(|| choose(discovery));
        for name in choice.iter().flat_map(|choice| &choice.chosen) {
            steps.push((
                Weight::default(),
                Step { answers: answers.clone(), ..Step::new(Action::tool(name), None, timeout) },
            ));
        }
        if steps.is_empty() {
            steps.push((Weight::default(), Step::list(List::Tools, timeout)));
        }
        steps.iter_mut().try_for_each(|(_, step)| discovery.complete(step, &target))?;
        let (weights, mut steps): (Vec<_>, Vec<_>) = steps.into_iter().unzip();
        number_namesakes(&mut steps);
        let name = name.unwrap_or_else(|| match steps.as_slice() {
            [only] => only.name.clone(),
            all => format!("a mix of {}", all.len()),
        });
        let workflow = |(weight, step): (_, Step)| Workflow { name: step.name.clone(), weight, steps: vec![step] };
        let workflows = mix::reduce(&weights)?.into_iter().zip(steps).map(workflow).collect();
        let (verdict, setup_timeout) = (discovery.opening.verdict.clone(), setup_timeout(timeout));
        let plan = Self {
            run_id,
            name,
            seed,
            target,
            verdict,
            secrets,
            load,
            caps,
            setup_timeout,
            workflows,
            choice,
            token_method,
            warnings: Vec::new(),
            tables: tables.into(),
        };
        plan.check()?;
        Ok(plan)
    }

    /// Holds for every plan made here. An agent asks again, since it relies on this and has the plan from a peer.
    pub fn check(&self) -> Result<(), Mistake> {
        self.load.check()?;
        mix::check_total(self.workflows.iter().map(|workflow| workflow.weight))?;
        if !(1..=limits::STEPS).contains(&self.steps().count()) {
            return Err(Mistake::new("there are no steps, or too many", format!("The limit is {}.", limits::STEPS)));
        }
        let lacks_its_table =
            |step: &Step| matches!(step.input, Some(Input::Row { table, .. }) if table >= self.tables.len());
        if self.steps().any(lacks_its_table) {
            return Err(Mistake::new("a step refers to data that the plan lacks", "Give it a data file."));
        }
        Ok(())
    }

    /// The steps of all workflows, in the order in which measurements hold them.
    pub fn steps(&self) -> impl Iterator<Item = &Step> {
        self.workflows.iter().flat_map(|workflow| &workflow.steps)
    }

    /// The longest that one instance can take.
    pub fn longest_instance(&self) -> Duration {
        let length = |workflow: &Workflow| {
            workflow.steps.iter().fold(Duration::ZERO, |sum, step| sum.saturating_add(step.timeout))
        };
        self.workflows.iter().map(length).max().unwrap_or_default()
    }

    pub fn mix(&self) -> Mix {
        Mix::new(self.workflows.iter().map(|workflow| workflow.weight), self.seed)
    }

    /// How many measured instances each workflow is owed by the instant at which the run was stopped, if it was.
    /// `None` where only the run itself can tell.
    pub fn scheduled(&self, stopped_at: Option<Offset>) -> Option<Vec<u64>> {
        let mix = self.mix();
        match &self.load {
            Load::Open(schedule) => {
                let timetable = schedule.timetable(self.seed);
                let (whole, rest) = timetable.due_before(stopped_at.unwrap_or(Offset::NEVER));
                let mut counts = mix.count(whole);
                rest.for_each(|n| counts[mix.pick(n).workflow] += 1);
                Some(counts)
            }
            Load::Closed(users) => users.measured().filter(|_| stopped_at.is_none()).map(|numbers| mix.count(numbers)),
        }
    }
}

fn choose(discovery: &Discovery) -> Choice {
    let mut choice = Choice::default();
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

/// A tool may be named twice with different arguments, and series are keyed by name.
fn number_namesakes(steps: &mut [Step]) {
    let mut uses = std::collections::HashMap::new();
    for step in steps {
        let count = uses.entry(step.name.clone()).and_modify(|count| *count += 1).or_insert(1);
        if *count > 1 {
            step.name = format!("{}#{count}", step.name);
        }
    }
}

/// A plan for tests in this crate and beyond: one workflow that lists the tools of a server on loopback.
#[cfg(any(test, feature = "samples"))]
impl Plan {
    pub fn sample(load: &crate::load::LoadOptions) -> Result<Self, Mistake> {
        use crate::target::{HttpServer, HttpVerdict, HttpVersion, Revision, parse_url};
        let server =
            HttpServer::new(parse_url("localhost/mcp")?, Vec::new(), Default::default(), &mut Secrets::default())?;
        let http = HttpVerdict { url: server.url.clone(), version: HttpVersion::One, is_old_sse: false, grant: None };
        let steps = vec![Step::list(List::Tools, crate::scenario::DEFAULT_TIMEOUT)];
        Ok(Self {
            run_id: "0123456789abcdef".into(),
            name: "sample".into(),
            seed: Seed(1),
            target: Target::new(server.into()),
            verdict: Verdict { revision: Revision::NEWEST, http: Some(http) },
            secrets: Secrets::default(),
            load: load.resolve()?,
            caps: Caps::default(),
            setup_timeout: crate::scenario::DEFAULT_TIMEOUT,
            workflows: vec![Workflow { name: "list".into(), weight: NonZeroU64::MIN, steps }],
            choice: None,
            token_method: TokenMethod::default(),
            warnings: Vec::new(),
            tables: Arc::default(),
        })
    }
}
