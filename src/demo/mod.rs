//! All that the demo needs besides the engine and its server: agent processes, and what to run.

mod agent_process;

use std::time::Duration;

use mcpramp::LoadTest;
use mcpramp::engine::settings::Settings;
use serde_json::json;

pub(crate) use agent_process::AgentProcess;

pub(crate) fn settings(url: &str, agents: &[String]) -> Settings {
    let LoadTest { mut settings } = LoadTest::url(url)
        .tool("search_articles=5", json!({"query": "printer error ${int(1,500)}"}))
        .tool("get_ticket=3", json!({"id": "${int(1,9999)}"}))
        .tool("check_stock=2", json!({"sku": "TONER-${int(1,400)}"}))
        .tool("summarize_ticket=1", json!({"id": "${int(1,9999)}"}))
        .rate(400)
        .duration(Duration::from_secs(8));
    settings.name = Some("the demo".into());
    settings.load.ramp = Some(Duration::from_secs(2));
    settings.fleet.agents = agents.into();
    settings
}
