//! What the web page's server refuses. `tests/interop/browser` uses the page itself.

use std::io::{Read, Write};
use std::net::TcpStream;

use serde_json::{Value, json};

use crate::support::{Bench, wait_until};

struct Page {
    host: String,
    token: String,
}

impl Page {
    fn at(url: &str) -> Self {
        let (host, token) = url.trim_start_matches("http://").split_once("/?token=").unwrap();
        Self { host: host.into(), token: token.into() }
    }

    fn start(bench: &Bench) -> Self {
        Self::at(&bench.keep(bench.start("ui")))
    }

    /// Returns the status and the body.
    fn send(&self, line: &str, headers: &str, body: &str) -> (u16, String) {
        let (mut stream, mut reply) = (TcpStream::connect(&self.host).unwrap(), String::new());
        let request = format!(
            "{line} HTTP/1.1\r\n{headers}\r\nConnection: close\r\nContent-Length: {}\r\n\r\n{body}",
            body.len()
        );
        stream.write_all(request.as_bytes()).unwrap();
        stream.read_to_string(&mut reply).unwrap();
        (reply[9..12].parse().unwrap(), reply.split_once("\r\n\r\n").unwrap().1.into())
    }

    fn ask(&self, line: &str, form: Value) -> (u16, String) {
        let body = if form.is_null() { String::new() } else { form.to_string() };
        self.send(
            &format!("{line}?token={}", self.token),
            &format!("Host: {0}\r\nOrigin: http://{0}", self.host),
            &body,
        )
    }

    fn mistakes(&self, line: &str, form: Value) -> Value {
        serde_json::from_str::<Value>(&self.ask(line, form).1).unwrap()["mistakes"].take()
    }
}

#[test]
fn only_the_printed_address_is_let_in() {
    let bench = Bench::new();
    let page = Page::start(&bench);
    let (ours, token) = (format!("Host: {}", page.host), format!("?token={}", page.token));
    let wrong = format!("?token={}", "0".repeat(page.token.len()));
    for line in
        ["GET /", "GET /page.js", "GET /runs", "GET /live", "GET /runs/last/json", "POST /start", "DELETE /runs/last"]
    {
        for (query, headers) in [
            ("", ours.clone()),
            ("?token=", ours.clone()),
            (&wrong, ours.clone()),
            (&token, "Host: rebound.test".into()),
            (&token, "Host: localhost.rebound.test".into()),
            (&token, format!("{ours}\r\nOrigin: http://other.test")),
            (&token, format!("{ours}\r\nOrigin: http://127.0.0.1:1")),
            (&token, format!("{ours}\r\nOrigin: null")),
        ] {
            assert_eq!(page.send(&format!("{line}{query}"), &headers, "").0, 403, "{line}{query} {headers}");
        }
    }
    assert_eq!(page.ask("GET /", Value::Null).0, 200);
    for line in ["GET /start", "GET /cancel", "GET /try", "GET /tools"] {
        assert_eq!(page.ask(line, Value::Null).0, 405, "{line}");
    }
    assert!(bench.cli("ui --listen 0.0.0.0:0").exited(4).contains("loopback only"));
}

#[test]
fn nothing_typed_is_run_and_no_file_outside_is_read() {
    let (bench, outside) = (Bench::new(), Bench::new());
    outside.write("s.yaml", "spawn: touch ran\ntool: x");
    outside.write("args.json", "{}");
    std::os::unix::fs::symlink(outside.path("s.yaml"), bench.path("link.yaml")).unwrap();
    bench.write("open.yaml", "params: {program: null}\nspawn: ${program} ran\ntool: x");
    let page = Page::start(&bench);
    for (field, form) in [
        ("target", json!({"source": "scenario", "scenario": outside.path("s.yaml")})),
        ("target", json!({"source": "scenario", "scenario": "link.yaml"})),
        ("target", json!({"source": "url", "url": "--spawn=touch ran"})),
        ("target", json!({"source": "server", "server": "-- touch ran"})),
        ("parameters", json!({"source": "scenario", "scenario": "open.yaml", "parameters": {"program": "touch"}})),
        (
            "args",
            json!({"url": "localhost:1", "tool": "x", "args": format!(" @{}", outside.path("args.json").display())}),
        ),
    ] {
        assert!(page.mistakes("POST /try", form.clone())[field].is_string(), "{form}");
    }
    assert!(!bench.path("ran").exists() && !outside.path("ran").exists());
    assert_eq!(page.ask("GET /runs/..%2F..%2Fopen.yaml/json", Value::Null).0, 404);
}

#[test]
fn secrets_stay_on_this_side_and_a_signal_saves_the_run() {
    let mut bench = Bench::new();
    bench.env.push(("API_KEY", "hush-from-env"));
    let server = format!("spawn: {}\nenv: {{KEY: $env.API_KEY}}", bench.stdio_server(""));
    bench.write(
        "s.yaml",
        format!(
            "params: {{api_token: hush-in-file}}\n{server}\nduration: 1h\nwarmup: 0s\ntool: getenv\nargs: {{text: KEY}}"
        ),
    );
    bench.write("bad.yaml", "headers: {Authorization: hush-in-line, : ]\nsteps: []");
    let mut process = bench.start("ui");
    let page = Page::at(process.first_line().trim_start_matches("listening on "));
    let post = |path: &str, file: &str| {
        page.ask(
            &format!("POST /{path}"),
            json!({"source": "scenario", "scenario": file, "parameters": {"api_token": "hush-typed"}}),
        )
        .1
    };
    let mut seen = [
        post("preview", "s.yaml"),
        post("try", "s.yaml"),
        page.ask("POST /preview", json!({"source": "scenario", "scenario": "bad.yaml"})).1,
        post("start", "s.yaml"),
    ]
    .concat();
    assert!(post("start", "s.yaml").contains("already running"));
    wait_until(|| page.ask("GET /live", Value::Null).1.contains("Succeeded"));
    seen.extend(["GET /", "GET /live", "GET /runs"].map(|line| page.ask(line, Value::Null).1));
    assert!(
        seen.contains("One instance succeeded") && seen.contains("bad.yaml:1:") && !seen.contains("hush"),
        "{seen}"
    );
    process.signal(rustix::process::Signal::TERM);
    process.finish().exited(130);
    assert!(bench.cli("history list").stdout.contains("cancelled"));
}

#[test]
fn the_previews_command_line_is_masked() {
    let bench = Bench::new();
    let form = json!({"url": "localhost:1/mcp?key=hush-1", "header": "X-Api: hush-2", "tool": "t", "args": r#"{"password":"hush-3"}"#});
    let (_, shown) = Page::start(&bench).ask("POST /preview", form);
    assert!(shown.matches("***").count() == 3 && !shown.contains("hush"), "{shown}");
}
