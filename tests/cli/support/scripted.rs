//! An MCP server over HTTP that answers calls with whatever bytes a test tells it to.

use std::collections::HashMap;
use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

#[derive(Clone, Debug)]
pub(crate) struct Request {
    pub(crate) method: String,
    pub(crate) path: String,
    pub(crate) headers: HashMap<String, String>,
    pub(crate) body: Value,
    pub(crate) text: String,
    pub(crate) bytes: Vec<u8>,
    /// Numbers the connections from 0.
    pub(crate) connection: usize,
}

pub(crate) struct Exchange<'a> {
    pub(crate) request: &'a Request,
    /// How many requests of this JSON-RPC method came before.
    pub(crate) ordinal: usize,
    stream: &'a TcpStream,
}

pub(crate) struct Scripted {
    pub(crate) url: String,
    requests: Arc<Mutex<Vec<Request>>>,
}

impl Scripted {
    /// A modern server with the one tool `t`, whose calls go to `on_call`.
    pub(crate) fn modern(on_call: impl Fn(&Exchange) + Send + Sync + 'static) -> Self {
        Self::start(move |exchange| match exchange.rpc_method() {
            "tools/call" => on_call(exchange),
            _ => exchange.answer_as_modern(),
        })
    }

    pub(crate) fn start(script: impl Fn(&Exchange) + Send + Sync + 'static) -> Self {
        let (listener, script) = (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::new(script));
        let server = Self { url: format!("http://{}/mcp", listener.local_addr().unwrap()), requests: Arc::default() };
        let (requests, counts) = (server.requests.clone(), Arc::new(Mutex::new(std::collections::HashMap::new())));
        std::thread::spawn(move || {
            for (connection, stream) in listener.incoming().flatten().enumerate() {
                let (script, requests, counts) = (script.clone(), requests.clone(), counts.clone());
                std::thread::spawn(move || {
                    stream.set_nodelay(true).unwrap();
                    while let Some(request) = read_request(&stream, connection) {
                        let mut counts = counts.lock().unwrap();
                        let ordinal = *counts
                            .entry(request.body["method"].to_string())
                            .and_modify(|count| *count += 1)
                            .or_insert(0);
                        requests.lock().unwrap().push(request.clone());
                        drop(counts);
                        script(&Exchange { request: &request, ordinal, stream: &stream });
                    }
                });
            }
        });
        server
    }

    pub(crate) fn origin(&self) -> &str {
        self.url.trim_end_matches("/mcp")
    }

    pub(crate) fn requests_to(&self, path: &str) -> Vec<Request> {
        self.requests.lock().unwrap().iter().filter(|request| request.path == path).cloned().collect()
    }

    pub(crate) fn requests(&self, rpc_method: &str) -> Vec<Request> {
        self.requests.lock().unwrap().iter().filter(|request| request.body["method"] == rpc_method).cloned().collect()
    }
}

fn read_request(mut stream: &TcpStream, connection: usize) -> Option<Request> {
    let (mut bytes, mut piece) = (Vec::new(), [0; 4096]);
    loop {
        let length = stream.read(&mut piece).ok().filter(|length| *length > 0)?;
        bytes.extend(&piece[..length]);
        let mut headers = [httparse::EMPTY_HEADER; 32];
        let mut head = httparse::Request::new(&mut headers);
        let httparse::Status::Complete(start) = head.parse(&bytes).ok()? else { continue };
        let text =
            |header: &httparse::Header| (header.name.to_lowercase(), String::from_utf8_lossy(header.value).into());
        let headers: HashMap<String, String> = head.headers.iter().map(text).collect();
        if bytes.len() - start >= headers.get("content-length").map_or(0, |length| length.parse().unwrap()) {
            let body = serde_json::from_slice(&bytes[start..]).unwrap_or_default();
            return Some(Request {
                method: head.method?.into(),
                path: head.path?.into(),
                headers,
                body,
                text: String::from_utf8_lossy(&bytes[start..]).into(),
                bytes: bytes[start..].into(),
                connection,
            });
        }
    }
}

impl Exchange<'_> {
    pub(crate) fn rpc_method(&self) -> &str {
        self.request.body["method"].as_str().unwrap_or_default()
    }

    /// Returns whether the client is still there.
    pub(crate) fn write(&self, bytes: impl AsRef<[u8]>) -> bool {
        (&mut &*self.stream).write_all(bytes.as_ref()).is_ok()
    }

    pub(crate) fn hang_up(&self) {
        _ = self.stream.shutdown(Shutdown::Both);
    }

    /// `head` is the status, and any more header lines after it.
    pub(crate) fn reply(&self, head: &str, body: impl ToString) {
        let body = body.to_string();
        self.write(format!(
            "HTTP/1.1 {head}\r\ncontent-type: application/json\r\ncontent-length: {}\r\n\r\n{body}",
            body.len()
        ));
    }

    pub(crate) fn response(&self, result: Value) -> Value {
        json!({"jsonrpc": "2.0", "id": self.request.body["id"], "result": result})
    }

    pub(crate) fn error(&self, code: i64, message: &str) -> Value {
        json!({"jsonrpc": "2.0", "id": self.request.body["id"], "error": {"code": code, "message": message}})
    }

    pub(crate) fn success(&self) -> Value {
        self.response(json!({"content": [{"type": "text", "text": "fine"}]}))
    }

    pub(crate) fn begin_events(&self) {
        self.write("HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ntransfer-encoding: chunked\r\n\r\n");
    }

    /// An empty chunk ends the stream.
    pub(crate) fn chunk(&self, text: &str) -> bool {
        self.write(format!("{:x}\r\n{text}\r\n", text.len()))
    }

    pub(crate) fn answer_as_modern(&self) {
        match self.rpc_method() {
            "server/discover" => self.reply("200 OK", self.response(json!({"supportedVersions": ["2026-07-28"]}))),
            "tools/list" => self
                .reply("200 OK", self.response(json!({"tools": [{"name": "t", "inputSchema": {"type": "object"}}]}))),
            _ => self.reply("200 OK", self.success()),
        }
    }

    /// Numbers its sessions from `s0`.
    pub(crate) fn answer_as_legacy(&self) {
        match self.rpc_method() {
            "server/discover" => {
                self.reply("400 Bad Request\r\nmcp-session-id: dead", self.error(-32600, "Missing session ID"))
            }
            "initialize" => {
                let result = self.response(json!({"protocolVersion": "2025-11-25", "capabilities": {}}));
                self.reply(&format!("200 OK\r\nmcp-session-id: s{}", self.ordinal), result);
            }
            _ if self.request.method == "GET" => self.reply("405 Method Not Allowed", ""),
            method if method.is_empty() || method.starts_with("notifications/") => self.reply("202 Accepted", ""),
            _ => self.answer_as_modern(),
        }
    }
}
