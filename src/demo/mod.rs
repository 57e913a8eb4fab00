//! All that the demo needs besides the engine and its server: agent processes and a scenario.

mod agent_process;

use std::time::Duration;

use mcpramp::engine::{self, Error};
use mcpramp::model::context::Context;
use mcpramp::model::load::LoadOptions;
use mcpramp::model::mistake::Mistake;
use mcpramp::model::quantity::Rate;
use mcpramp::model::scenario::{DEFAULT_TIMEOUT, Scenario, Workflow};
use mcpramp::model::step::{Action, Input, Step};
use mcpramp::model::target::{HttpServer, Target, Tls, parse_url};
use mcpramp::model::template::{Node, Scope, Template, Typing};

pub(crate) use agent_process::AgentProcess;

/// Each tool, its weight and its arguments.
const MIX: [(&str, &str, &str); 4] = [
    ("search_articles", "5", r#"{"query": "printer error ${int(1,500)}"}"#),
    ("get_ticket", "3", r#"{"id": "${int(1,9999)}"}"#),
    ("check_stock", "2", r#"{"sku": "TONER-${int(1,400)}"}"#),
    ("summarize_ticket", "1", r#"{"id": "${int(1,9999)}"}"#),
];

pub(crate) fn scenario(url: &str, run_id: String) -> Result<Scenario, Error> {
    let seed = engine::new_seed()?;
    let build = || -> Result<Scenario, Mistake> {
        let mut scope = Scope::new(&run_id, seed, Default::default());
        let mut workflows = Vec::new();
        for (name, weight, args) in MIX {
            let input = Input::Template(Template::json(&Node::json_object(args)?, Typing::OfValues, &mut scope)?);
            workflows
                .push(Workflow::of_one(Step::new(Action::tool(name), Some(input), DEFAULT_TIMEOUT), weight.parse()?));
        }
        let [duration, ramp] = [8, 2].map(|seconds| Some(Duration::from_secs(seconds)));
        let load = LoadOptions { rate: Some(Rate::per_second(400)), duration, ramp, ..Default::default() }.resolve()?;
        let server = HttpServer::new(parse_url(url)?, Vec::new(), Tls::default(), &mut scope.secrets)?;
        let context =
            Context { target: Some(Target::new(server.into())), timeout: DEFAULT_TIMEOUT, ..Context::default() };
        Ok(Scenario { name: Some("the demo".into()), workflows, ..Scenario::new(run_id, seed, context, load) })
    };
    build().map_err(Error::Internal)
}
