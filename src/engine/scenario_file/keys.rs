//! The keys of a scenario file. `mcpramp schema` is generated from these types, comments included.

use schemars::JsonSchema;
use serde::Deserialize;

use crate::engine::yaml::{Form, Json, Pairs, Placed, Scalar, Texts};

type Key = Option<Scalar>;

/// A load test of an MCP server or an HTTP API. A flag overrides the key of its name.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a scenario: a map of keys such as server and steps")]
#[schemars(title = "mcpramp scenario")]
pub(in crate::engine) struct Keys {
    #[serde(rename = "$schema")]
    _schema: Key,
    pub(super) name: Key,
    /// Decides every random choice.
    pub(super) seed: Key,
    /// Variables for the whole run. One that is null must come from --set, or is asked for.
    pub(super) params: Option<Pairs<Json>>,
    /// CSV, JSON Lines or a JSON array, relative to this file. Each instance gets one row: ${row.COLUMN}.
    pub(super) data: Key,
    /// shuffled, sequential or unique.
    pub(super) row_order: Key,

    /// The steps of the only workflow.
    pub(super) steps: Option<Placed<Vec<Placed<Step>>>>,
    pub(super) workflows: Option<Placed<Vec<Placed<Workflow>>>>,
    /// Runs once, before the load. Every instance can use what it captures.
    pub(super) setup: Option<Vec<Placed<Step>>>,
    /// Runs once, after the load, even if that was cancelled.
    pub(super) teardown: Option<Vec<Placed<Step>>>,
    /// What `mcpramp cleanup` does.
    pub(super) cleanup: Option<Placed<Cleanup>>,
    /// In place of steps: NAME or NAME=WEIGHT, or a list of them.
    pub(super) tool: Option<Texts>,
    pub(super) prompt: Option<Texts>,
    pub(super) resource: Option<Texts>,
    pub(super) probe: Option<Texts>,
    /// For `tool` and `prompt`: one map for all, or a list with one for each.
    pub(super) args: Option<Json>,
    pub(super) args_file: Option<Texts>,
    /// What to fill the server's forms with, by the key of the request or *.
    pub(super) answers: Option<Json>,
    pub(super) no_validate: Option<bool>,

    /// Instances to start: 50, 0.5/s, 600/m.
    pub(super) arrival_rate: Key,
    /// How long to measure, ramps included.
    pub(super) duration: Key,
    /// Rise at the start and fall at the end for this long.
    pub(super) ramp: Key,
    pub(super) ramp_up: Key,
    pub(super) ramp_down: Key,
    /// Each is a straight line from the rate before it, the first from zero.
    #[serde(alias = "stage")]
    pub(super) stages: Option<Placed<Vec<Placed<Form<Stage>>>>>,
    /// even or poisson.
    pub(super) arrivals: Key,
    /// Users who each run one instance after another, in place of a rate.
    pub(super) concurrency: Key,
    /// Instances in all, in place of a duration.
    pub(super) requests: Key,
    /// A time like 10s, or a count.
    pub(super) warmup: Key,
    /// How long the target is watched after the load.
    pub(super) cooldown: Key,
    /// The URL of the target's Prometheus metrics.
    pub(super) target_metrics: Key,
    /// For each step that has none of its own.
    pub(super) timeout: Key,
    pub(super) max_in_flight: Key,
    pub(super) connections: Key,
    /// A number, or per-instance.
    pub(super) sessions: Key,
    pub(super) processes: Key,
    /// Limits that the run must keep, like "find.p95<200ms".
    pub(super) fail_on: Option<Texts>,
    /// Stop once one of them can no longer be kept.
    pub(super) abort_on_fail: Option<bool>,
    pub(super) bytes_per_token: Key,
    /// o200k or cl100k.
    pub(super) tokenizer: Key,
    /// HOST:PORT, or a list of them.
    #[serde(alias = "agents")]
    pub(super) agent: Option<Texts>,
    /// How many agents to wait for, and how long.
    pub(super) expect_agents: Key,
    pub(super) expect_within: Key,
    /// The controller's folder of certificates.
    pub(super) fleet_tls: Key,
    pub(super) threads: Key,

    /// The MCP server: a URL, a name from `config`, or a map.
    pub(super) server: Option<Placed<Form<Server>>>,
    pub(super) url: Key,
    pub(super) spawn: Key,
    /// An MCP host's configuration.
    pub(super) config: Key,
    /// What the paths of HTTP steps follow.
    pub(super) base_url: Key,
    /// For the MCP server and base_url.
    #[serde(alias = "header")]
    pub(super) headers: Option<Pairs<Scalar>>,
    /// For a stdio server.
    pub(super) env: Option<Pairs<Scalar>>,
    /// A revision of MCP.
    pub(super) protocol: Key,
    pub(super) capabilities: Option<Texts>,
    /// 1.1 or 2.
    pub(super) http: Key,
    pub(super) compressed: Option<bool>,
    pub(super) cacert: Key,
    pub(super) cert: Key,
    pub(super) key: Key,
    pub(super) insecure: Option<bool>,
    pub(super) oauth_client_id: Key,
    pub(super) oauth_client_secret: Key,
    pub(super) oauth_key: Key,
    pub(super) oauth_key_id: Key,
    pub(super) oauth_issuer: Key,
    pub(super) oauth_scope: Key,
}

/// Either `url` or `command`.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Server {
    pub(super) url: Key,
    /// For this server alone.
    pub(super) headers: Option<Pairs<Scalar>>,
    /// Started in this file's folder.
    pub(super) command: Key,
    pub(super) args: Option<Vec<Scalar>>,
    pub(super) env: Option<Pairs<Scalar>>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Stage {
    pub(super) duration: Scalar,
    pub(super) rate: Scalar,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Workflow {
    pub(super) name: Scalar,
    /// Its share of the instances. The default is 1.
    pub(super) weight: Key,
    pub(super) steps: Vec<Placed<Step>>,
}

/// One call. It has exactly one of tool, resource, prompt, list, get, post, put, patch and delete.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a step: a map like {name: find, tool: search}")]
pub(super) struct Step {
    pub(super) name: Key,
    pub(super) tool: Key,
    /// A URI.
    pub(super) resource: Key,
    pub(super) prompt: Key,
    /// tools, resources, resource_templates or prompts.
    pub(super) list: Key,
    /// Of the tool or the prompt.
    pub(super) args: Option<Json>,
    /// What to fill the server's forms with, by the key of the request or *.
    pub(super) answers: Option<Json>,
    /// A path after base_url, or a whole URL.
    pub(super) get: Key,
    pub(super) post: Key,
    pub(super) put: Key,
    pub(super) patch: Key,
    pub(super) delete: Key,
    pub(super) headers: Option<Pairs<Scalar>>,
    /// A token for the Authorization header.
    pub(super) bearer: Key,
    pub(super) query: Option<Pairs<Texts>>,
    pub(super) json: Option<Json>,
    pub(super) form: Option<Pairs<Texts>>,
    pub(super) body: Key,
    /// Variables for later steps, each from a JSONPath or a map.
    pub(super) capture: Option<Pairs<Placed<Form<Capture>>>>,
    /// A status such as 201 or 4xx, a list of them, the word error, or a map. The default is 2xx, and no tool error.
    pub(super) expect: Option<Placed<Form<Expect>>>,
    pub(super) timeout: Key,
    /// A pause after the step: 500ms, or a range like 1s..3s.
    pub(super) think: Option<Texts>,
    /// Run this even after a failure, a timeout or Ctrl-C.
    pub(super) always: Option<bool>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Capture {
    /// A JSONPath.
    pub(super) path: Key,
    pub(super) header: Key,
    /// Its first group, or else its whole match: in the path's value, the header, or the reply's text.
    pub(super) regex: Key,
    /// A list of all matches, in place of the first.
    pub(super) all: Option<bool>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Expect {
    pub(super) status: Option<Texts>,
    /// The tool must answer with an error.
    pub(super) error: Option<bool>,
    /// Text that the reply must hold.
    pub(super) contains: Key,
    /// JSONPaths, each with the value that it must find.
    pub(super) values: Option<Pairs<Json>>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Cleanup {
    /// Steps that end by capturing `items`, and perhaps `next` for the next page.
    pub(super) find: Vec<Placed<Step>>,
    /// Runs once for each ${item} that contains the run's id.
    pub(super) remove: Placed<Step>,
}
