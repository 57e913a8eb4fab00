//! A server on rmcp, the official Rust SDK, for the tests to run load against. It logs each call that reaches it.

use std::borrow::Cow;
use std::fs::File;
use std::io::Write;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use axum::extract::Request;
use axum::middleware::{Next, from_fn};
use axum::serve::ListenerExt;
use clap::Parser;
use rmcp::handler::server::wrapper::Parameters;
use rmcp::model::{Implementation, ProtocolVersion, ServerCapabilities, ServerConfig};
use rmcp::service::RequestContext;
use rmcp::transport::streamable_http_server::session::local::LocalSessionManager;
use rmcp::transport::{StreamableHttpServerConfig, StreamableHttpService};
use rmcp::{RoleServer, ServerHandler, ServiceExt, schemars, tool, tool_handler, tool_router};
use serde::Deserialize;

#[derive(Parser)]
struct Options {
    /// Appended to: a line for each call, and for each event that a test asks about.
    #[arg(long)]
    log: PathBuf,
    /// Serve HTTP and print the URL, in place of serving stdio.
    #[arg(long)]
    http: bool,
    /// Answer with JSON where the SDK can, in place of events.
    #[arg(long)]
    json: bool,
    /// Speak no revision after this one.
    #[arg(long, default_value = "9999")]
    newest: String,
}

#[derive(Clone)]
struct Server {
    log: Arc<File>,
    newest: String,
}

#[derive(Deserialize, schemars::JsonSchema)]
struct Text {
    text: String,
}

#[derive(Deserialize, schemars::JsonSchema)]
struct Pause {
    #[schemars(example = 1)]
    ms: u64,
}

impl Server {
    fn log(&self, line: &str) {
        (&*self.log).write_all(format!("{line}\n").as_bytes()).expect("the log is writable");
    }
}

#[tool_router]
impl Server {
    #[tool(annotations(read_only_hint = true))]
    fn echo(&self, Parameters(Text { text }): Parameters<Text>) -> String {
        self.log(&format!("echo {text}"));
        text
    }

    #[tool(annotations(read_only_hint = true))]
    async fn sleep(&self, Parameters(Pause { ms }): Parameters<Pause>, context: RequestContext<RoleServer>) -> String {
        self.log(&format!("sleep {ms}"));
        if context.ct.run_until_cancelled(tokio::time::sleep(Duration::from_millis(ms))).await.is_none() {
            self.log("cancelled");
        }
        "slept".into()
    }

    #[tool]
    fn fail(&self, Parameters(Text { text }): Parameters<Text>) -> Result<String, String> {
        self.log(&format!("fail {text}"));
        Err(text)
    }

    #[tool]
    fn getenv(&self, Parameters(Text { text }): Parameters<Text>) -> Result<String, String> {
        std::env::var(&text).map_err(|_| format!("{text} is not set"))
    }

    #[tool]
    fn wipe(&self) -> String {
        self.log("wipe");
        "wiped".into()
    }

    #[tool]
    fn crash(&self) -> String {
        eprintln!("out of cheese");
        std::process::exit(9)
    }
}

#[tool_handler]
impl ServerHandler for Server {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new("sdk", "1"))
    }

    fn supported_protocol_versions(&self) -> Cow<'static, [ProtocolVersion]> {
        ProtocolVersion::KNOWN_VERSIONS
            .iter()
            .filter(|version| version.as_str() <= self.newest.as_str())
            .cloned()
            .collect()
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let Options { log, http, json, newest } = Options::parse();
    let server = Server { log: Arc::new(File::options().create(true).append(true).open(log)?), newest };
    server.log(&format!("pid {}", std::process::id()));
    if !http {
        server.serve(rmcp::transport::stdio()).await?.waiting().await?;
        std::process::exit(0);
    }

    let (config, witness) = (StreamableHttpServerConfig::default().with_json_response(json), server.clone());
    let log_sessions = move |request: Request, next: Next| {
        let (witness, method, had_session) =
            (witness.clone(), request.method().clone(), request.headers().contains_key("mcp-session-id"));
        async move {
            let response = next.run(request).await;
            if !had_session && response.headers().contains_key("mcp-session-id") {
                witness.log("opened");
            } else if method == "DELETE" && response.status().is_success() {
                witness.log("closed");
            }
            response
        }
    };
    let service =
        StreamableHttpService::new(move || Ok(server.clone()), Arc::new(LocalSessionManager::default()), config);
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
    println!("http://{}/mcp", listener.local_addr()?);
    let router = axum::Router::new().nest_service("/mcp", service).layer(from_fn(log_sessions));
    Ok(axum::serve(listener.tap_io(|tcp| _ = tcp.set_nodelay(true)), router).await?)
}
