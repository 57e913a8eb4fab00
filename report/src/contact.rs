//! What the first contact with a server showed. Runs, inspections and pings all report it.

use std::fmt;

use mcpramp_model::discovery;
use mcpramp_model::measure::micros;
use mcpramp_model::secrets::Redactor;
use mcpramp_model::step::List;
use mcpramp_model::tokens::TokenMethod;
use mcpramp_model::tool::Tool;
use mcpramp_model::walk::{self, Leg};
use serde::{Deserialize, Serialize};

use crate::text::{clipped, printable};
use crate::{Stats, tokens};
use mcpramp_model::measure::millis;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Server {
    pub name: Option<String>,
    pub version: Option<String>,
    pub protocol: String,
    /// `http/1.1`, `http/2`, `http+sse` or `stdio`.
    pub transport: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Discovery {
    /// From the spawn or the connect to the first answer.
    pub cold_start_ms: f64,
    pub discover: Opening,
    pub tools_list: ToolsList,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Opening {
    /// `server/discover`, or `initialize` for a legacy server.
    pub method: String,
    pub latency_ms: f64,
    pub bytes: u64,
    pub ttl_ms: Option<u64>,
    pub capabilities: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ToolsList {
    pub tools: u64,
    pub pages: u64,
    /// Of all the responses.
    pub bytes: u64,
    /// Of all the definitions, which a model is given on every turn.
    pub tokens: u64,
    /// The shortest of any page.
    pub ttl_ms: Option<u64>,
    /// One sample for each page.
    pub latency_ms: Stats,
    /// In the server's order.
    pub definitions: Vec<Cost>,
}

/// Of a tool, this is its name, description and input schema as compact JSON.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Cost {
    pub name: String,
    pub bytes: u64,
    pub tokens: u64,
}

impl Cost {
    pub(crate) fn new(name: &str, text: &str, method: TokenMethod, redactor: &Redactor) -> Self {
        Self { name: redactor.redact(name).into(), bytes: text.len() as u64, tokens: tokens::in_text(method, text) }
    }
}

impl Server {
    pub(crate) fn new(opening: &walk::Opening, redactor: &Redactor) -> Self {
        let info =
            |key| opening.server_info(key).filter(|text| !text.is_empty()).map(|text| redactor.redact(text).into());
        let verdict = &opening.verdict;
        Self {
            name: info("name"),
            version: info("version"),
            protocol: verdict.revision.to_string(),
            transport: verdict.transport().into(),
        }
    }

    /// What a cold start is counted from.
    pub(crate) fn first_move(&self) -> &'static str {
        if self.transport == "stdio" { "spawn" } else { "connect" }
    }
}

impl fmt::Display for Server {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let identity: Vec<_> =
            [&self.name, &self.version].into_iter().flatten().map(|part| clipped(part, 40)).collect();
        let comma = if identity.is_empty() { "" } else { ", " };
        write!(f, "{}{comma}MCP {}, {}", identity.join(" "), printable(&self.protocol), printable(&self.transport))
    }
}

impl Discovery {
    pub(crate) fn new(discovery: &discovery::Discovery, method: TokenMethod, redactor: &Redactor) -> Self {
        let (walk::Opening { cold_start, leg, .. }, pages) = (&discovery.opening, discovery.pages(List::Tools));
        let ttl_ms = |leg: &Leg| leg.result["ttlMs"].as_f64().map(|ttl| ttl as u64);
        let capabilities = leg.result["capabilities"].as_object().into_iter().flat_map(|all| all.keys());
        let cost = |tool: &Tool| Cost::new(&tool.name, &tool.as_model_sees_it(), method, redactor);
        let definitions: Vec<_> = discovery.tools.iter().map(cost).collect();
        Self {
            cold_start_ms: millis(*cold_start),
            discover: Opening {
                method: leg.method.to_string(),
                latency_ms: millis(leg.latency),
                bytes: leg.bytes,
                ttl_ms: ttl_ms(leg),
                capabilities: capabilities.map(|name| redactor.redact(name).into()).collect(),
            },
            tools_list: ToolsList {
                tools: definitions.len() as u64,
                pages: pages.len() as u64,
                bytes: pages.iter().map(|page| page.bytes).sum(),
                tokens: definitions.iter().map(|cost| cost.tokens).sum(),
                ttl_ms: pages.iter().filter_map(ttl_ms).min(),
                latency_ms: Stats::millis(&pages.iter().map(|page| micros(page.latency)).collect()),
                definitions,
            },
        }
    }

    /// The line on the cold start, and the line on the list of tools.
    pub(crate) fn lines(&self, server: &Server) -> [String; 2] {
        use crate::text::{counted, optional_time, size, time};
        let (
            Opening { method, latency_ms: took, .. },
            ToolsList { tools, pages, bytes, tokens, ttl_ms, latency_ms, .. },
        ) = (&self.discover, &self.tools_list);
        let ttl = ttl_ms.map(|ttl| mcpramp_model::quantity::show_duration(std::time::Duration::from_millis(ttl)));
        [
            format!(
                "{} from {} to first answer; {} took {}",
                time(self.cold_start_ms),
                server.first_move(),
                printable(method),
                time(*took)
            ),
            format!(
                "{} on {} in {}; {}{}; ~{} on every turn",
                counted(*tools, "tool"),
                counted(*pages, "page"),
                optional_time(latency_ms.mean.map(|mean| mean * *pages as f64)),
                size(*bytes as f64),
                ttl.map(|ttl| format!(", ttl {ttl}")).unwrap_or_default(),
                counted(*tokens, "token"),
            ),
        ]
    }
}
