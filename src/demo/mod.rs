//! All that the demo needs besides the engine: a server, agent processes and a scenario.

mod agent_process;
pub(crate) mod server;

use std::time::Duration;

use mcpramp::engine::{self, Error};
use mcpramp::model::load::LoadOptions;
use mcpramp::model::mistake::Mistake;
use mcpramp::model::quantity::Rate;
use mcpramp::model::scenario::{Calls, Caps, DEFAULT_TIMEOUT, Scenario, ToolCall};
use mcpramp::model::step::Arguments;
use mcpramp::model::target::{HttpServer, Server, Target, Tls, parse_url};
use mcpramp::model::template::{Scope, Template};

pub(crate) use agent_process::AgentProcess;

/// Each tool, its weight and its arguments.
const MIX: [(&str, &str, &str); 4] = [
    ("search_articles", "5", r#"{"query": "printer error ${int(1,500)}"}"#),
    ("get_ticket", "3", r#"{"id": "${int(1,9999)}"}"#),
    ("check_stock", "2", r#"{"sku": "TONER-${int(1,400)}"}"#),
    ("summarize_ticket", "1", r#"{"id": "${int(1,9999)}"}"#),
];

pub(crate) fn scenario(url: &str) -> Result<Scenario, Error> {
    let (run_id, seed) = (engine::new_run_id()?, engine::new_seed()?);
    let build = || -> Result<Scenario, Mistake> {
        let mut scope = Scope::new(&run_id, seed, Default::default());
        let mut calls = Vec::new();
        for (name, weight, args) in MIX {
            let arguments = Some(Arguments::Template(Template::json_object(args, &mut scope)?));
            calls.push(ToolCall { name: name.into(), weight: weight.parse()?, arguments });
        }
        let [duration, ramp] = [8, 2].map(|seconds| Some(Duration::from_secs(seconds)));
        let server = HttpServer::new(parse_url(url)?, Vec::new(), Tls::default(), &mut scope.secrets)?;
        Ok(Scenario {
            run_id,
            name: Some("the demo".into()),
            seed,
            target: Target { server: Server::Http(server), revision: None },
            secrets: scope.secrets,
            load: LoadOptions { rate: Some(Rate::per_second(400)), duration, ramp, ..Default::default() }.resolve()?,
            caps: Caps::default(),
            timeout: DEFAULT_TIMEOUT,
            calls: Calls::Tools(calls),
            tables: Vec::new(),
        })
    };
    build().map_err(Error::Internal)
}
