//! A help desk's MCP server, on the official Rust SDK. Its tools wait as if for a database or a model.

use std::io;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use axum::serve::ListenerExt;
use rmcp::handler::server::router::tool::ToolRouter;
use rmcp::handler::server::wrapper::Parameters;
use rmcp::model::{Implementation, ServerCapabilities, ServerConfig};
use rmcp::transport::streamable_http_server::session::never::NeverSessionManager;
use rmcp::transport::{StreamableHttpServerConfig, StreamableHttpService};
use rmcp::{ServerHandler, schemars, tool, tool_handler, tool_router};
use serde::Deserialize;
use serde_json::json;

/// Serves on a thread of its own until the process exits. Returns the URL.
pub fn start() -> io::Result<String> {
    let listener = std::net::TcpListener::bind("127.0.0.1:0")?;
    listener.set_nonblocking(true)?;
    let url = format!("http://{}/mcp", listener.local_addr()?);
    std::thread::Builder::new().name("demo-server".into()).spawn(move || {
        mcpramp_platform::block_on(async {
            let config = StreamableHttpServerConfig::default().with_legacy_session_mode(false).with_json_response(true);
            let service = StreamableHttpService::new(|| Ok(HelpDesk), Arc::new(NeverSessionManager::default()), config);
            let listener = tokio::net::TcpListener::from_std(listener)?.tap_io(|tcp| _ = tcp.set_nodelay(true));
            axum::serve(listener, axum::Router::new().nest_service("/mcp", service)).await
        })
    })?;
    Ok(url)
}

#[derive(Clone)]
struct HelpDesk;

static TOOLS: LazyLock<ToolRouter<HelpDesk>> = LazyLock::new(HelpDesk::tool_router);

#[derive(Deserialize, schemars::JsonSchema)]
struct Search {
    /// Words to look for.
    query: String,
}

#[derive(Deserialize, schemars::JsonSchema)]
struct Ticket {
    /// The number of the ticket.
    id: u32,
}

#[derive(Deserialize, schemars::JsonSchema)]
struct Part {
    /// The stock-keeping unit.
    sku: String,
}

/// Waits for a while with a long tail, as real work takes.
async fn work(least_ms: f64, usual_extra_ms: f64) {
    tokio::time::sleep(Duration::from_secs_f64((least_ms - usual_extra_ms * (1.0 - fastrand::f64()).ln()) / 1000.0))
        .await;
}

#[tool_router]
impl HelpDesk {
    #[tool(description = "Search the knowledge base, best match first.", annotations(read_only_hint = true))]
    async fn search_articles(&self, Parameters(Search { query }): Parameters<Search>) -> String {
        work(4.0, 5.0).await;
        let hit = |rank: u32| json!({"title": format!("Fixing {query}, part {rank}"), "excerpt": "Turn it off, wait ten seconds, and turn it on again."});
        json!({"hits": (1..=8).map(hit).collect::<Vec<_>>()}).to_string()
    }

    #[tool(description = "Read one support ticket.", annotations(read_only_hint = true))]
    async fn get_ticket(&self, Parameters(Ticket { id }): Parameters<Ticket>) -> String {
        work(0.5, 1.0).await;
        json!({"id": id, "status": "open", "subject": "The printer on the third floor is jammed"}).to_string()
    }

    #[tool(description = "Ask the warehouse how many of a part it has.", annotations(read_only_hint = true))]
    async fn check_stock(&self, Parameters(Part { sku }): Parameters<Part>) -> Result<String, String> {
        work(10.0, 8.0).await;
        if fastrand::f64() < 0.04 {
            return Err(format!("the warehouse did not answer for {sku}"));
        }
        Ok(json!({"sku": sku, "in_stock": 12}).to_string())
    }

    #[tool(description = "Have a model summarize a ticket's history.", annotations(read_only_hint = true))]
    async fn summarize_ticket(&self, Parameters(Ticket { id }): Parameters<Ticket>) -> String {
        work(180.0, 90.0).await;
        format!(
            "Ticket {id}: the printer jams on thick paper. New rollers were ordered, and the ticket waits for them."
        )
    }
}

#[tool_handler(router = TOOLS)]
impl ServerHandler for HelpDesk {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new("help-desk", "1.0"))
    }
}
