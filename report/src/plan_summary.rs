//! The scenario as it ran, without secrets.

use mcpramp_model::load::{Length, Load, Spacing, Warmup};
use mcpramp_model::plan::{Choice, Plan};
use mcpramp_model::scenario::Sessions;
use mcpramp_model::secrets::Redactor;
use mcpramp_model::step::{Input, Step};
use mcpramp_model::target::{Capabilities, Server};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct PlanSummary {
    /// A URL without its credentials, or a command without its arguments.
    pub target: String,
    pub header_names: Vec<String>,
    /// The load in words.
    pub load: String,
    pub stages: Vec<StageSummary>,
    pub arrivals: Option<Spacing>,
    pub concurrency: Option<u64>,
    pub requests: Option<u64>,
    pub duration_s: Option<f64>,
    pub warmup_s: Option<f64>,
    pub max_in_flight: Option<u64>,
    pub connections: Option<u64>,
    pub sessions: Option<Sessions>,
    pub processes: Option<u64>,
    /// What the client offered the server.
    pub capabilities: Capabilities,
    pub workflows: Vec<WorkflowSummary>,
    /// Set if no tool was named.
    pub choice: Option<Choice>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct StageSummary {
    pub duration_s: f64,
    pub from_per_s: f64,
    pub to_per_s: f64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct WorkflowSummary {
    pub name: String,
    pub weight: u64,
    pub steps: Vec<StepSummary>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct StepSummary {
    pub name: String,
    pub method: String,
    /// The name of the tool or the prompt.
    pub callee: Option<String>,
    /// The arguments or the URI as they were written, with their variables.
    pub args: Option<String>,
    /// How many rows the arguments were drawn from.
    pub rows: Option<u64>,
    pub timeout_s: f64,
}

impl PlanSummary {
    pub(crate) fn new(plan: &Plan, redactor: &Redactor) -> Self {
        let workflows = plan.workflows.iter().map(|workflow| WorkflowSummary {
            name: workflow.name.clone(),
            weight: workflow.weight.get(),
            steps: workflow.steps.iter().map(|step| StepSummary::new(step, plan, redactor)).collect(),
        });
        let mut summary = Self {
            target: redactor.redact(&plan.target.server.to_string()).into(),
            load: plan.load.to_string(),
            duration_s: plan.load.duration().map(|duration| duration.as_secs_f64()),
            max_in_flight: plan.caps.max_in_flight,
            connections: plan.caps.connections,
            sessions: plan.caps.sessions,
            processes: plan.caps.processes,
            capabilities: plan.target.capabilities.clone(),
            workflows: workflows.collect(),
            choice: plan.choice.clone(),
            ..Self::default()
        };
        if let Server::Http(server) = &plan.target.server {
            summary.header_names = server.headers.iter().map(|header| header.name.clone()).collect();
        }
        match &plan.load {
            Load::Open(schedule) => {
                summary.stages.extend(schedule.segments.iter().map(|segment| StageSummary {
                    duration_s: segment.duration.as_secs_f64(),
                    from_per_s: segment.from.as_per_second(),
                    to_per_s: segment.to.as_per_second(),
                }));
                summary.arrivals = Some(schedule.spacing);
                summary.warmup_s = Some(schedule.warmup.duration.as_secs_f64());
            }
            Load::Closed(users) => {
                summary.concurrency = Some(users.count);
                if let Length::Instances(count) = users.length {
                    summary.requests = Some(count);
                }
                if let Warmup::Time(duration) = users.warmup {
                    summary.warmup_s = Some(duration.as_secs_f64());
                }
            }
        }
        summary
    }
}

impl StepSummary {
    fn new(step: &Step, plan: &Plan, redactor: &Redactor) -> Self {
        let (args, rows) = match &step.input {
            Some(Input::Template(template)) => (Some(redactor.redact(template.source()).into()), None),
            Some(Input::Row { table, .. }) => (None, Some(plan.tables[*table].count())),
            None => (None, None),
        };
        let (method, callee) = (step.action.method().into(), step.action.name().map(String::from));
        Self { name: step.name.clone(), method, callee, args, rows, timeout_s: step.timeout.as_secs_f64() }
    }
}
