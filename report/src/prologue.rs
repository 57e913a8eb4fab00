//! What is known of a run when its load starts. With the totals, this is all that a report is made from.

use std::time::SystemTime;

use mcpramp_model::discovery;
use mcpramp_model::gate::Gate;
use mcpramp_model::load::Load;
use mcpramp_model::measure::{Merge, Shape, TransportTally, millis};
use mcpramp_model::mistake::Mistake;
use mcpramp_model::mix::{self, Mix};
use mcpramp_model::plan::Plan;
use mcpramp_model::random::Seed;
use mcpramp_model::tokens::TokenMethod;
use mcpramp_model::walk::{StepRecord, Transcript};
use serde::{Deserialize, Serialize};

use crate::{Discovery, PlanSummary, Run, Server, Status, WalkedStep};

/// It holds no secret. A journal begins with it, so a field may be added to what is in it, but none may change.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Prologue {
    /// As it stands if the run never ends.
    pub run: Run,
    pub plan: PlanSummary,
    pub has_teardown: bool,
    pub(crate) load: Load,
    pub(crate) gates: Vec<Gate>,
    pub(crate) token_method: TokenMethod,
    pub(crate) server: Option<Server>,
    pub(crate) discovery: Option<Discovery>,
    pub(crate) setup: Vec<WalkedStep>,
    /// Of discovery and the setup.
    pub(crate) transport: TransportTally,
}

impl Prologue {
    pub fn new(plan: &Plan, found: Option<&discovery::Discovery>, setup: &Transcript) -> Self {
        let (redactor, mut transport) = (plan.context.secrets.redactor(), setup.transport.clone());
        found.iter().for_each(|found| transport.merge(&found.transport));
        Self {
            run: Run {
                id: plan.run_id.clone(),
                name: redactor.redact(&plan.name).into(),
                status: Status::Aborted,
                abort_reason: None,
                aborted_by_gate: None,
                seed: plan.seed.0,
                started_at: String::new(),
                elapsed_s: 0.0,
                stopped_at_s: None,
                version: env!("CARGO_PKG_VERSION").into(),
            },
            plan: PlanSummary::new(plan, &redactor),
            has_teardown: !plan.teardown.is_empty(),
            load: plan.load.clone(),
            gates: plan.gates.clone(),
            token_method: plan.token_method,
            server: found.map(|found| Server::new(&found.opening, &redactor)),
            discovery: found.map(|found| Discovery::new(found, plan.token_method, &redactor)),
            setup: walked(setup),
            transport,
        }
    }

    pub fn starting_at(mut self, time: SystemTime) -> Self {
        self.run.started_at = humantime::format_rfc3339_millis(time.max(SystemTime::UNIX_EPOCH)).to_string();
        self
    }

    /// For one that was read from a file.
    pub fn check(&self) -> Result<(), Mistake> {
        self.load.check()?;
        mix::check_total(self.plan.workflows.iter().map(|workflow| workflow.weight))?;
        self.plan.workflows.first().map(drop).ok_or_else(|| Mistake::new("it has no workflow", ""))
    }

    pub fn shape(&self) -> Shape {
        Shape { workflows: self.plan.workflows.len(), steps: self.plan.steps().count() }
    }

    pub(crate) fn seed(&self) -> Seed {
        Seed(self.run.seed)
    }

    pub(crate) fn mix(&self) -> Mix {
        Mix::new(self.plan.workflows.iter().map(|workflow| workflow.weight), self.seed())
    }
}

pub(crate) fn walked(transcript: &Transcript) -> Vec<WalkedStep> {
    let step = |record: &StepRecord| WalkedStep {
        name: record.name.clone(),
        latency_ms: record.skipped.is_none().then(|| millis(record.latency)),
        error: record.failure.as_ref().map(|failure| transcript.secrets.redactor().redact(&failure.to_string()).into()),
    };
    transcript.steps.iter().map(step).collect()
}
