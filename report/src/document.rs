//! The report, field for field as its JSON has it. Figures leave out the warm-up, which has its own entry.

use std::collections::BTreeMap;

use mcpramp_model::measure::Record;
use serde::{Deserialize, Serialize};

use crate::{Discovery, PlanSummary, Server, Stats};

/// Of reports and of journals. Within one format, a field may be added, with a default; none may change or go.
pub const FORMAT: u32 = 1;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Report {
    pub format: u32,
    pub run: Run,
    pub plan: PlanSummary,
    /// Like `discovery`, this is `None` where all steps are plain HTTP.
    pub server: Option<Server>,
    /// False if the numbers describe the generator and not the target.
    pub valid: bool,
    pub validity_problems: Vec<String>,
    /// Why the target failed the run, if it did.
    pub failures: Vec<String>,
    /// How every figure named `tokens` was arrived at.
    pub token_method: String,
    pub discovery: Option<Discovery>,
    pub setup: Vec<WalkedStep>,
    pub teardown: Vec<WalkedStep>,
    /// Whether an `always` step or the teardown was left undone.
    pub may_have_left_things: bool,
    pub undone: Undone,
    pub warmup: Warmup,
    pub instances: Instances,
    pub workflows: Vec<Workflow>,
    pub steps: Vec<Step>,
    pub lag_ms: Stats,
    pub shortfalls: Shortfalls,
    pub connections: Connections,
    pub sessions: Sessions,
    pub auth: Auth,
    pub errors: Vec<ErrorGroup>,
    pub agents: Vec<Agent>,
    pub seconds_per_point: i64,
    pub timeline: Vec<Point>,
    pub observations: Vec<Observation>,
    pub gates: Vec<GateResult>,
    /// Of the first instances, the slowest, and the slowest of those that were traced; by number.
    pub records: Vec<NamedRecord>,
    pub histograms: Histograms,
    /// What was cut so that the report would fit into a log line.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub left_out: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Run {
    pub id: String,
    pub name: String,
    pub status: Status,
    pub abort_reason: Option<String>,
    /// The gate that could no longer hold, if that is the reason. Such a run has failed, and is not invalid.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub aborted_by_gate: Option<String>,
    pub seed: u64,
    /// RFC 3339, in UTC.
    pub started_at: String,
    /// The measured duration, or the time to the last reply if that is longer.
    pub elapsed_s: f64,
    /// Where the schedule of a run that was cut short ends. This is negative in the warm-up.
    pub stopped_at_s: Option<f64>,
    pub version: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    Completed,
    Cancelled,
    Aborted,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Undone {
    /// Those that failed or could not run, in the warm-up too.
    pub always_steps: u64,
    /// Why the teardown was not completed.
    pub teardown: Option<String>,
}

/// Instances that did not go out as planned.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Shortfalls {
    /// Those that the generator started over `late_after_ms` late, or dropped as too late.
    pub late: u64,
    pub late_after_ms: f64,
    /// Those that failed because the generator ran out of descriptors, ports or memory.
    pub starved: u64,
    /// Those that were dropped because the target kept a cap full.
    pub crowded_out: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Warmup {
    /// Arrival 0, which also counts wherever it falls.
    pub first_call_ms: Option<f64>,
    pub scheduled: u64,
    pub succeeded: u64,
    pub latency_ms: Stats,
}

/// `scheduled` is the sum of the six counts after it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Instances {
    pub scheduled: u64,
    pub succeeded: u64,
    pub partial: u64,
    pub failed: u64,
    pub dropped: u64,
    pub interrupted: u64,
    pub lost: u64,
    /// Successes over `run.elapsed_s`.
    pub per_s: f64,
    pub peak_active: u64,
    pub latency_ms: Stats,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Workflow {
    pub name: String,
    #[serde(flatten)]
    pub instances: Instances,
    /// An estimate for one whole instance: the results of its MCP steps, and the tools' definitions for each of them.
    pub tokens_per_task: Option<u64>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct WalkedStep {
    pub name: String,
    /// `None` if it was skipped.
    pub latency_ms: Option<f64>,
    pub error: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct GateResult {
    pub expression: String,
    /// In milliseconds, as a share of 1, per second, or in tokens.
    pub actual: Option<f64>,
    /// The same in words.
    pub shown: String,
    pub passed: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Step {
    pub name: String,
    pub workflow: String,
    /// Those that ended, in success or in an error.
    pub count: u64,
    pub ok: u64,
    pub errors: BTreeMap<String, u64>,
    /// Not run, after a failure or a cancel; or an `always` step that lacked a variable or was cut off.
    pub skipped: u64,
    /// Of all the time that its workflow's steps took, from 0 to 1.
    pub time_share: Option<f64>,
    pub round_trips: u64,
    pub latency_ms: Stats,
    pub service_ms: Stats,
    pub failure_latency_ms: Stats,
    pub response_bytes: Stats,
    /// The part of each result that a model is given.
    pub text_bytes: Stats,
    pub tokens: Stats,
    /// Images, audio and other binary content, of the results that have any.
    pub media_bytes: Stats,
    /// Over HTTP: from the send to the first byte of the response, and from there to its last.
    pub wait_ms: Stats,
    pub transfer_ms: Stats,
    /// From the send, of the successes that reported progress.
    pub first_progress_ms: Stats,
    /// The round trips of the calls that took several.
    pub legs: Vec<NamedTime>,
    pub server_timing: Vec<NamedTime>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct NamedTime {
    pub name: String,
    pub ms: Stats,
}

/// Like `sessions` and `auth`, this counts from the first contact on, so with discovery and the warm-up.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Connections {
    pub opened: u64,
    /// Those whose other end was on the agent's own machine.
    pub local: u64,
    /// Those that got a reply.
    pub requests: u64,
    /// Those that did not have to wait for a connection to be made.
    pub reused: u64,
    /// Those that an HTTP/2 server turned away unread, and that went out again.
    pub resent: u64,
    pub resumed_streams: u64,
    pub dns_ms: Stats,
    pub connect_ms: Stats,
    pub tls_ms: Stats,
}

/// Legacy sessions, or the processes of a stdio server.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Sessions {
    pub opened: u64,
    pub closed: u64,
    pub lost: u64,
    pub setup_ms: Stats,
    pub server_requests: u64,
    /// Lines on stdout that were not JSON-RPC.
    pub skipped_lines: u64,
    /// Responses with an id that no request had.
    pub stray_responses: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Auth {
    pub tokens_fetched: u64,
    pub failed_renewals: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ErrorGroup {
    pub step: String,
    pub class: String,
    pub message: String,
    pub count: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Agent {
    pub name: String,
    pub status: AgentStatus,
    /// Why it was given up.
    pub loss: Option<String>,
    /// Of one that was lost: the end of the last second that it reported, and from when others had its arrivals.
    pub reported_until_s: Option<f64>,
    pub handed_over_at_s: Option<f64>,
    pub reconnections: u64,
    /// How far its wall clock was ahead of the controller's. Nothing depends on it.
    pub clock_offset_ms: f64,
    /// This is also how far its start may have been from the agreed instant.
    pub clock_uncertainty_ms: f64,
    /// How many connections it had descriptors and ports for, and how many steps failed for want of either.
    pub sockets: u64,
    pub starved: u64,
    pub instances: u64,
    /// Partial, failed or dropped.
    pub unsuccessful: Option<u64>,
    /// Whether a worker had no time to spare for most of the run.
    pub saturated: bool,
    /// Of its whole process.
    pub cpu_s: Option<f64>,
    /// How long a CPU quota kept it from running.
    pub throttled_s: Option<f64>,
    pub workers: u64,
    pub cpus: u32,
    pub os: String,
    pub lag_ms: Stats,
    pub latency_ms: Stats,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum AgentStatus {
    Finished,
    Lost,
}

/// Covers the time from `t_s` to the next point. Offers count when they are due, and outcomes when they are complete.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Point {
    pub t_s: i64,
    pub offered: u64,
    pub succeeded: u64,
    /// Partial, failed or dropped.
    pub failed: u64,
    pub active: u64,
    pub mean_ms: Option<f64>,
    pub p50_ms: Option<f64>,
    pub p95_ms: Option<f64>,
    pub p99_ms: Option<f64>,
    /// The highest reading.
    pub target_memory_bytes: Option<u64>,
    /// The mean number of cores that it kept busy.
    pub target_cores: Option<f64>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Observation {
    pub level: Level,
    pub rule: String,
    /// What was seen, with the figures that show it.
    pub text: String,
    /// What to try next.
    pub advice: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Level {
    Excellent,
    Good,
    Info,
    Warning,
}

/// In microseconds, and in the order of `workflows` and `steps`. `None` stands for no samples.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Histograms {
    pub latency_us: Option<Histogram>,
    pub lag_us: Option<Histogram>,
    pub workflow_latency_us: Vec<Option<Histogram>>,
    pub step_latency_us: Vec<Option<Histogram>>,
    pub step_service_us: Vec<Option<Histogram>>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Histogram {
    /// HdrHistogram's V2 encoding, in Base64.
    pub hdr: String,
    pub min: u64,
    pub max: u64,
    pub sum: u64,
}

/// Its names are shared, since a report has thousands of records and few names.
pub type NamedRecord = Record<std::sync::Arc<str>>;
