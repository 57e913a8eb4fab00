//! The scenario as it ran, without secrets.

use std::num::NonZeroU64;

use mcpramp_model::choice::Choice;
use mcpramp_model::load::{Length, Load, Spacing, Warmup};
use mcpramp_model::plan::Plan;
use mcpramp_model::rows::RowOrder;
use mcpramp_model::scenario::Sessions;
use mcpramp_model::secrets::Redactor;
use mcpramp_model::step::{Request, Step};
use mcpramp_model::target::{Capabilities, Server};
use mcpramp_model::trace::Sampling;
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
    /// How long users take to join, and to leave.
    pub user_ramps_s: Option<[f64; 2]>,
    pub warmup_s: Option<f64>,
    pub cooldown_s: f64,
    pub traces: Option<Sampling>,
    pub max_in_flight: Option<u64>,
    pub connections: Option<u64>,
    pub sessions: Option<Sessions>,
    pub processes: Option<u64>,
    /// What the client offered the server.
    pub capabilities: Option<Capabilities>,
    pub row_order: RowOrder,
    pub parameters: std::collections::BTreeMap<String, serde_json::Value>,
    pub workflows: Vec<WorkflowSummary>,
    /// Set if no tool was named.
    pub choice: Option<Choice>,
    /// What looked wrong before the load.
    pub warnings: Vec<String>,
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
    pub weight: NonZeroU64,
    /// How many rows its instances drew from.
    pub rows: Option<u64>,
    pub steps: Vec<StepSummary>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct StepSummary {
    pub name: String,
    pub method: String,
    /// The name of the tool or the prompt.
    pub callee: Option<String>,
    /// The arguments, the URI or the body as they were written, with their variables.
    pub args: Option<String>,
    /// The path of an HTTP step, likewise.
    pub path: Option<String>,
    /// The shortest and the longest.
    pub think_s: Option<[f64; 2]>,
    pub always: bool,
    pub timeout_s: f64,
}

impl PlanSummary {
    pub(crate) fn new(plan: &Plan, redactor: &Redactor) -> Self {
        let workflows = plan.workflows.iter().map(|workflow| WorkflowSummary {
            name: workflow.name.clone(),
            weight: workflow.weight,
            rows: workflow.table.map(|table| plan.tables[table].count()),
            steps: workflow.steps.iter().map(|step| StepSummary::new(step, redactor)).collect(),
        });
        let mut summary = Self {
            target: plan.context.subject(),
            load: plan.load.to_string(),
            duration_s: plan.load.duration().map(|duration| duration.as_secs_f64()),
            max_in_flight: plan.caps.max_in_flight,
            connections: plan.caps.connections,
            sessions: plan.caps.sessions,
            processes: plan.caps.processes,
            capabilities: plan.context.target.as_ref().map(|target| target.capabilities.clone()),
            row_order: plan.row_order,
            parameters: plan.parameters.clone(),
            workflows: workflows.collect(),
            choice: plan.choice.clone(),
            warnings: plan.warnings.clone(),
            cooldown_s: plan.watch.cooldown.as_secs_f64(),
            traces: plan.watch.traces,
            ..Self::default()
        };
        if let Some(Server::Http(server)) = plan.context.target.as_ref().map(|target| &target.server) {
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
                match users.length {
                    Length::Instances(count) => summary.requests = Some(count),
                    Length::Timed { ramp_up, ramp_down, .. } => {
                        summary.user_ramps_s = Some([ramp_up, ramp_down].map(|ramp| ramp.as_secs_f64()))
                    }
                }
                if let Warmup::Time(duration) = users.warmup {
                    summary.warmup_s = Some(duration.as_secs_f64());
                }
            }
        }
        summary
    }

    /// The steps of all workflows, in the order in which measurements hold them.
    pub fn steps(&self) -> impl Iterator<Item = &StepSummary> {
        self.workflows.iter().flat_map(|workflow| &workflow.steps)
    }

    /// The place of each step's workflow.
    pub(crate) fn workflow_of_each_step(&self) -> impl Iterator<Item = usize> {
        self.workflows.iter().enumerate().flat_map(|(index, workflow)| workflow.steps.iter().map(move |_| index))
    }
}

impl StepSummary {
    fn new(step: &Step, redactor: &Redactor) -> Self {
        let (method, callee, path) = match &step.request {
            Request::Mcp(action) => (action.method().into(), action.name().map(String::from), None),
            Request::Http(http) => (http.method.clone(), None, Some(redactor.redact(http.target.source()).into())),
        };
        Self {
            name: step.name.clone(),
            method,
            callee,
            args: step.template().map(|template| redactor.redact(template.source()).into()),
            path,
            think_s: step.think.map(|think| [think.shortest, think.longest].map(|time| time.as_secs_f64())),
            always: step.always,
            timeout_s: step.timeout.as_secs_f64(),
        }
    }
}
