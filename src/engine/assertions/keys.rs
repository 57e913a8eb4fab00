//! The keys of an assertions file. Those of mcp-vitals are among them, with the same meaning.

use serde::Deserialize;

use crate::engine::yaml::{Json, Pairs, Placed, Scalar, Texts};

type Key = Option<Scalar>;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Keys {
    #[serde(rename = "$schema")]
    _schema: Key,
    pub(super) server: Option<Placed<Server>>,
    pub(super) defaults: Option<Defaults>,
    pub(super) expect: Option<Expect>,
    pub(super) latency: Option<Vec<Placed<Entry>>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub(super) struct Server {
    pub(super) command: Key,
    pub(super) args: Option<Vec<Scalar>>,
    pub(super) env: Option<Pairs<Scalar>>,
    pub(super) url: Key,
    pub(super) headers: Option<Pairs<Scalar>>,
    /// It is found out from the server.
    #[serde(rename = "transport")]
    _transport: Key,
    pub(super) connect_timeout_ms: Key,
    pub(super) timeout_ms: Key,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub(super) struct Defaults {
    pub(super) iterations: Key,
    pub(super) warmup: Key,
    pub(super) concurrency: Key,
    pub(super) timeout_ms: Key,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub(super) struct Expect {
    pub(super) tools: Option<Texts>,
    pub(super) resources: Option<Texts>,
    pub(super) prompts: Option<Texts>,
    pub(super) schemas_valid: Option<bool>,
    pub(super) tool_list_tokens: Key,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub(super) struct Entry {
    pub(super) id: Scalar,
    pub(super) tool: Key,
    pub(super) probe: Key,
    pub(super) scenario: Key,
    pub(super) args: Option<Json>,
    pub(super) iterations: Key,
    pub(super) warmup: Key,
    pub(super) concurrency: Key,
    pub(super) rate: Key,
    pub(super) duration: Key,
    min: Key,
    mean: Key,
    p50: Key,
    p90: Key,
    p95: Key,
    p99: Key,
    p999: Key,
    max: Key,
    error_rate: Key,
    throughput: Key,
    tokens: Key,
    max_tokens: Key,
}

impl Entry {
    /// In the order of `Metric::ALL`.
    pub(super) fn limits(&self) -> [&Key; 12] {
        let Self { min, mean, p50, p90, p95, p99, p999, max, error_rate, throughput, tokens, max_tokens, .. } = self;
        [min, mean, p50, p90, p95, p99, p999, max, error_rate, throughput, tokens, max_tokens]
    }
}
