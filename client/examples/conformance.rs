//! The driver for the official conformance suite: `conformance URL`, with the scenario in the environment.
//!
//! It only chooses what to call, as a user does with flags. All that goes over the wire is the client's doing.

use std::error::Error;
use std::time::Duration;

use mcpramp_client::{CallLog, Client, Keep, Options, Session};
use mcpramp_model::answers::Answers;
use mcpramp_model::discovery::Discovery;
use mcpramp_model::secrets::Secrets;
use mcpramp_model::step::{Action, Input, List, Step};
use mcpramp_model::target::{HttpServer, OAuth, Proof, Target, Tls, parse_url};
use mcpramp_model::template::Template;
use mcpramp_model::walk::{Opening, StepRecord, Transcript};
use serde_json::{Value, json};

const TIMEOUT: Duration = Duration::from_secs(20);

type Outcome<T = ()> = Result<T, Box<dyn Error>>;

struct Driver {
    target: Target,
    session: Session,
}

fn main() -> Outcome {
    let url = std::env::args().next_back().ok_or("the server's URL is missing")?;
    let scenario = std::env::var("MCP_CONFORMANCE_SCENARIO")?;
    let context =
        std::env::var("MCP_CONFORMANCE_CONTEXT").map_or(Ok(Value::Null), |json| serde_json::from_str(&json))?;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build_local(Default::default())?;
    runtime.block_on(async {
        let target = target(&url, &context).await?;
        let (session, opening) = Client::discover(&target, Options::default()).await?;
        let driver = Driver { target, session };
        let played = driver.play(&scenario, &context, opening).await;
        driver.session.close().await;
        played
    })
}

async fn target(url: &str, context: &Value) -> Outcome<Target> {
    let mut server = HttpServer::new(parse_url(url)?, Vec::new(), Tls::default(), &mut Secrets::default())?;
    let text = |key: &str| context[key].as_str().map(String::from);
    let proof = text("client_secret")
        .map(Proof::Secret)
        .or(text("private_key_pem").map(|pem| Proof::Key { pem, key_id: None }));
    if let Some((client_id, proof)) = text("client_id").zip(proof) {
        // The client stops and says which issuer the server points to. Like a user who trusts it, we then name it.
        let mut oauth = OAuth { issuer: None, client_id, proof, scope: None };
        server.oauth = Some(oauth.clone());
        let refusal = Client::discover(&Target::new(server.clone().into()), Options::default()).await.err();
        oauth.issuer = refusal.and_then(|fault| fault.data?[0].as_str().map(String::from));
        server.oauth = Some(oauth);
    }
    Ok(Target::new(server.into()))
}

impl Driver {
    async fn play(&self, scenario: &str, context: &Value, opening: Opening) -> Outcome {
        let lists: &[List] = match scenario {
            "initialize" | "request-metadata" => &[],
            "http-standard-headers" => &[List::Tools, List::Resources, List::Prompts],
            _ => &[List::Tools],
        };
        let found = self.discover(lists, opening).await?;
        let callable = found.tools.iter().filter(|tool| found.header_params(tool).is_ok());
        let calls: Vec<(&str, Value)> = match scenario {
            "tools_call" => vec![("add_numbers", json!({"a": 2, "b": 3}))],
            "json-schema-2020-12-preservation" => {
                vec![("json_schema_echo", json!({"schema": found.tool("json_schema_2020_12_tool")?.input_schema()}))]
            }
            "http-custom-headers" => {
                let given = context["toolCalls"].as_array().into_iter().flatten();
                given.filter_map(|call| Some((call["name"].as_str()?, call["arguments"].clone()))).collect()
            }
            "http-invalid-tool-headers" => callable.map(|tool| (tool.name.as_str(), json!({"region": "eu"}))).collect(),
            "json-schema-ref-no-deref" => Vec::new(),
            _ => callable.map(|tool| (tool.name.as_str(), json!({}))).collect(),
        };
        let calls = calls.into_iter().map(|(name, arguments)| (Action::tool(name), arguments));
        let reads = found.items(List::Resources).iter().map(|resource| (Action::Resource, resource["uri"].clone()));
        let names = found.items(List::Prompts).iter().filter_map(|prompt| prompt["name"].as_str());
        for (action, input) in
            calls.chain(reads).chain(names.map(|name| (Action::Prompt { name: name.into() }, json!({}))))
        {
            let mut step = Step::new(action.clone(), Some(Input::Template(Template::literal(&input))), TIMEOUT);
            found.complete(&mut step, &self.target)?;
            self.call(step.action().unwrap_or(&action), &input.to_string()).await?;
        }
        Ok(())
    }

    async fn call(&self, action: &Action, input: &str) -> Outcome<CallLog> {
        let (operation, mut log) =
            (self.session.client().operation(action, &Answers::default()), CallLog::keeping(Keep::Legs));
        tokio::time::timeout(TIMEOUT, self.session.call(&operation, input.as_bytes(), &mut log)).await??;
        Ok(log)
    }

    async fn discover(&self, lists: &[List], opening: Opening) -> Outcome<Discovery> {
        let mut steps = Vec::new();
        for list in lists {
            steps.push(StepRecord { legs: self.call(&Action::List(*list), "").await?.legs, ..StepRecord::default() });
        }
        Ok(Discovery::new(lists, Transcript { openings: vec![opening], steps, ..Transcript::default() })?)
    }
}
