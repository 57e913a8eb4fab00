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
use rmcp::handler::server::tool::ToolCallContext;
use rmcp::handler::server::wrapper::Parameters;
use rmcp::model::*;
use rmcp::service::RequestContext;
use rmcp::task_manager::{TaskExit, TaskManager, TaskOptions};
use rmcp::transport::streamable_http_server::session::local::LocalSessionManager;
use rmcp::transport::{StreamableHttpServerConfig, StreamableHttpService};
use rmcp::{RoleServer, ServerHandler, ServiceExt, schemars, tool, tool_handler, tool_router};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

#[derive(Parser)]
struct Options {
    /// Appended to: a line for each call, and for each event that a test asks about.
    #[arg(long)]
    log: PathBuf,
    /// Serve HTTP and print the URL, in place of serving stdio.
    #[arg(long)]
    http: bool,
    #[arg(long, default_value = "127.0.0.1:0")]
    listen: String,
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
    tasks: TaskManager,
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

#[derive(Deserialize, schemars::JsonSchema)]
struct Query {
    q: String,
    limit: Option<u32>,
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

    #[tool(annotations(read_only_hint = true))]
    fn search(&self, Parameters(Query { q, limit }): Parameters<Query>) -> String {
        self.log(&format!("search {q} {limit:?}"));
        json!({"query": q, "hits": [{"id": q.len()}]}).to_string()
    }

    #[tool]
    fn getenv(&self, Parameters(Text { text }): Parameters<Text>) -> Result<String, String> {
        std::env::var(&text).map_err(|_| format!("{text} is not set"))
    }

    /// Asks for approval, in the way of the client's era.
    #[tool]
    fn book(&self) {}

    /// Runs as a task, which asks for approval and then waits.
    #[tool]
    fn research(&self, _: Parameters<Pause>) {}

    #[tool]
    async fn upload(&self, context: RequestContext<RoleServer>) -> String {
        if let Some(token) = context.meta.get_progress_token() {
            _ = context.peer.notify_progress(from_json(json!({"progressToken": token, "progress": 1.0}))).await;
        }
        tokio::time::sleep(Duration::from_millis(100)).await;
        "uploaded".into()
    }

    #[tool]
    fn picture(&self) -> CallToolResult {
        CallToolResult::success(vec![
            ContentBlock::text("hello world"),
            ContentBlock::image("A".repeat(4000), "image/png"),
        ])
    }

    /// Takes a mebibyte, and never gives it back.
    #[tool(annotations(read_only_hint = true))]
    fn hoard(&self, _: Parameters<Query>) {
        std::mem::forget(std::hint::black_box(vec![1u8; 1 << 20]));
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

fn from_json<T: DeserializeOwned>(json: Value) -> T {
    serde_json::from_value(json).expect("the fixture's JSON fits the SDK's type")
}

fn question<T: DeserializeOwned>() -> T {
    let form = json!({"type": "object", "properties": {"sure": {"type": "boolean"}, "seats": {"type": "integer", "default": 2}}, "required": ["sure"]});
    from_json(
        json!({"method": "elicitation/create", "params": {"mode": "form", "message": "Sure?", "requestedSchema": form}}),
    )
}

fn booking(answer: &Value) -> CallToolResult {
    match answer["content"]["sure"].as_bool() {
        Some(true) => {
            CallToolResult::success(vec![ContentBlock::text(format!("{} seats", answer["content"]["seats"]))])
        }
        _ => CallToolResult::error(vec![ContentBlock::text(format!("the answer was {}", answer["action"]))]),
    }
}

impl Server {
    async fn ask_to_book(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> CallToolResponse {
        if context.protocol_version().is_some_and(|version| version.as_str() < "2026") {
            let answer = context.peer.send_request(question()).await;
            return booking(&json!(answer.ok())).into();
        }
        match request.input_responses.filter(|_| request.request_state.as_deref() == Some("asked")) {
            Some(answers) => booking(&json!(answers)["approval"]).into(),
            None => {
                InputRequiredResult::new(Some([("approval".into(), question())].into()), Some("asked".into())).into()
            }
        }
    }

    fn start_research(&self, request: CallToolRequestParams) -> CallToolResponse {
        let (server, ms) = (self.clone(), json!(request.arguments)["ms"].as_u64().unwrap_or(0));
        let task = self.tasks.spawn(TaskOptions::new().with_poll_interval_ms(20), move |task| {
            Box::pin(async move {
                let answer = task.request_input("approval", question()).await?;
                tokio::select! {
                    () = tokio::time::sleep(Duration::from_millis(ms)) => Ok(booking(&answer)),
                    () = task.cancelled() => {
                        server.log("cancelled");
                        Err(TaskExit::Cancelled)
                    }
                }
            })
        });
        CallToolResponse::Task(CreateTaskResult::new(task))
    }
}

type Context = RequestContext<RoleServer>;

#[tool_handler]
impl ServerHandler for Server {
    async fn call_tool(&self, request: CallToolRequestParams, context: Context) -> Result<CallToolResponse, ErrorData> {
        match &*request.name {
            "book" => Ok(self.ask_to_book(request, context).await),
            "research" => Ok(self.start_research(request)),
            _ => Self::tool_router().call(ToolCallContext::new(self, request, context)).await,
        }
    }

    async fn get_task(&self, request: GetTaskParams, _: Context) -> Result<GetTaskResult, ErrorData> {
        self.tasks.get_task(&request.task_id).map(GetTaskResult::new)
    }

    async fn update_task(&self, request: UpdateTaskParams, _: Context) -> Result<(), ErrorData> {
        self.tasks.update_task(&request.task_id, request.input_responses)
    }

    async fn cancel_task(&self, request: CancelTaskParams, _: Context) -> Result<(), ErrorData> {
        self.tasks.cancel_task(&request.task_id)
    }

    async fn list_resources(
        &self,
        _: Option<PaginatedRequestParams>,
        _: Context,
    ) -> Result<ListResourcesResult, ErrorData> {
        Ok(from_json(json!({"resources": [{"uri": "doc://0", "name": "first"}]})))
    }

    async fn read_resource(
        &self,
        request: ReadResourceRequestParams,
        _: Context,
    ) -> Result<ReadResourceResponse, ErrorData> {
        self.log(&format!("read {}", request.uri));
        Ok(from_json::<ReadResourceResult>(json!({"contents": [{"uri": request.uri, "text": "a document"}]})).into())
    }

    async fn list_prompts(
        &self,
        _: Option<PaginatedRequestParams>,
        _: Context,
    ) -> Result<ListPromptsResult, ErrorData> {
        Ok(from_json(json!({"prompts": [{"name": "greet", "arguments": [{"name": "who", "required": true}]}]})))
    }

    async fn get_prompt(&self, request: GetPromptRequestParams, _: Context) -> Result<GetPromptResponse, ErrorData> {
        self.log(&format!("greet {}", json!(request.arguments)["who"]));
        Ok(from_json::<GetPromptResult>(
            json!({"messages": [{"role": "user", "content": {"type": "text", "text": "Hello"}}]}),
        )
        .into())
    }

    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(
            ServerCapabilities::builder().enable_tools().enable_resources().enable_prompts().enable_tasks().build(),
        )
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
    let Options { log, http, listen, json, newest } = Options::parse();
    let server = Server {
        log: Arc::new(File::options().create(true).append(true).open(log)?),
        newest,
        tasks: TaskManager::new(),
    };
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
    let listener = tokio::net::TcpListener::bind(listen).await?;
    println!("http://{}/mcp", listener.local_addr()?);
    let router = axum::Router::new().nest_service("/mcp", service).layer(from_fn(log_sessions));
    Ok(axum::serve(listener.tap_io(|tcp| _ = tcp.set_nodelay(true)), router).await?)
}
