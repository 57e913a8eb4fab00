//! `inspect`, `call` and `ping`, and the ways of naming a server.

use serde_json::{Value, json};

use crate::support::scripted::Scripted;
use crate::support::{Bench, example};

fn json_of(bench: &Bench, line: &str, code: i32) -> Value {
    let finished = bench.cli(line);
    let json = serde_json::from_str(&finished.stdout).unwrap_or_default();
    finished.exited(code);
    json
}

#[test]
fn every_command_takes_every_form_of_target() {
    let mut bench = Bench::new();
    bench.env = vec![("LOG", "calls.log")];
    let url = bench.http_server("");
    std::fs::create_dir(bench.path("my servers")).unwrap();
    std::os::unix::fs::symlink(example("sdk-server"), bench.path("my servers/sdk server")).unwrap();
    let local = json!({"command": "./sdk server", "args": ["--log", "${LOG}"], "cwd": "my servers"});
    bench.write(".mcp.json", json!({"mcpServers": {"local": local, "broken": 5}}).to_string());
    bench.write("other.json", json!({"servers": {"remote": {"type": "http", "url": url}}}).to_string());
    for target in [
        url.clone(),
        format!("--url {}", url.trim_start_matches("http://")),
        format!("-- {}", bench.stdio_server("")),
        "--spawn 'my servers/sdk server --log calls.log'".into(),
        r#"--spawn '"my servers/sdk server" --log calls.log'"#.into(),
        "--server local".into(),
        "--server remote --config other.json".into(),
    ] {
        for command in ["inspect", "ping", "call --tool wipe", "run --tool wipe -n 1"] {
            assert_eq!(json_of(&bench, &format!("{command} --json {target}"), 0)["server"]["name"], "sdk");
        }
    }
    assert!(bench.cli("ping --server locl").exited(4).contains("Did you mean `local`?"));
    assert!(bench.cli("ping --server broken").exited(6).contains(".mcp.json: broken:"));
}

#[test]
fn inspect_lists_everything_with_its_cost_and_calls_nothing() {
    let bench = Bench::new();
    let url = bench.http_server("");
    let found = json_of(&bench, &format!("inspect {url} --json"), 0);
    let echo = found["tools"].as_array().unwrap().iter().find(|tool| tool["name"] == "echo").unwrap();
    let seen = json!({"name": "echo", "description": echo["definition"]["description"], "inputSchema": echo["definition"]["inputSchema"]});
    let bytes = seen.to_string().replace(r#""description":null,"#, "").len();
    assert_eq!((&echo["bytes"], &echo["tokens"]), (&json!(bytes), &json!(bytes.div_ceil(4))));
    assert_eq!((&found["resources"][0]["name"], &found["prompts"][0]["name"]), (&json!("doc://0"), &json!("greet")));
    let text = bench.cli(&format!("inspect {url}")).stdout;
    assert!(text.contains("doc://0") && text.contains("Every schema is valid"), "{text}");
    assert_eq!(bench.read("calls.log").lines().count(), 1);
}

#[test]
fn inspect_fails_on_each_kind_of_invalid_schema() {
    let object = |properties| json!({"type": "object", "properties": properties});
    let tools = json!([
        {"name": "fine", "inputSchema": {"$schema": "http://json-schema.org/draft-07/schema#", "type": "object", "items": [{}]}},
        {"name": "typo", "inputSchema": object(json!({"a": {"type": "strng"}}))},
        {"name": "list", "inputSchema": {"type": "array"}},
        {"name": "remote", "inputSchema": object(json!({"a": {"$ref": "file:///etc/hostname"}}))},
        {"name": "dialect", "inputSchema": {"$schema": "https://example.com/dialect", "type": "object"}},
        {"name": "header", "inputSchema": object(json!({"a": {"type": "number", "x-mcp-header": "A"}}))},
        {"name": "output", "inputSchema": {"type": "object"}, "outputSchema": {"required": "a"}},
    ]);
    let server = Scripted::start(move |exchange| match exchange.rpc_method() {
        "tools/list" => exchange.reply("200 OK", exchange.response(json!({"tools": tools}))),
        "server/discover" => exchange.answer_as_modern(),
        _ => exchange.reply("404 Not Found", exchange.error(-32601, "Method not found")),
    });
    let found = json_of(&Bench::new(), &format!("inspect {} --json", server.url), 2);
    let problems: Vec<_> =
        found["tools"].as_array().unwrap().iter().map(|tool| tool["problems"].as_array().unwrap().len()).collect();
    assert_eq!(problems, [0, 1, 1, 1, 1, 1, 1]);
}

#[test]
fn call_prints_the_content_and_its_exit_code_tells_the_outcome() {
    let bench = Bench::new();
    let url = bench.http_server("");
    bench.write("args.json", "{\n  \"text\": \"two\\nlines\\u001b[2J\"\n}\n");
    for (flags, code, stdout) in [
        ("--tool echo --args @args.json", 0, "two\nlines\\u{1b}[2J\n"),
        ("--tool picture", 0, "hello world\n[image/png, 3.00kB]\n"),
        ("--resource doc://7", 0, "a document\n"),
        (r#"--prompt greet --args '{"who":"me"}'"#, 0, "Hello\n"),
        (r#"--tool book --answers '{"*":{"sure":true}}'"#, 0, "2 seats\n"),
        (r#"--tool fail --args '{"text":"no"}'"#, 5, "no\n"),
        (r#"--tool fail --args '{"text":"no"}' --expect-error"#, 0, "no\n"),
        ("--tool wipe --expect-error", 2, "wiped\n"),
        (r#"--tool sleep --args '{"ms":600000}' --timeout 200ms"#, 2, ""),
        (r#"--tool echo --args '{"text":1}'"#, 4, ""),
    ] {
        let finished = bench.cli(&format!("call {url} {flags}"));
        assert_eq!((finished.code, finished.stdout.as_str()), (Some(code), stdout), "{flags}: {}", finished.stderr);
    }
    assert_eq!(
        json_of(&bench, &format!(r#"call {url} --tool fail --args '{{"text":"no"}}' --raw"#), 5)["isError"],
        true
    );
    assert_eq!((bench.logged("echo").len(), bench.logged("wipe").len()), (1, 1));
}

#[test]
fn a_refused_probe_does_not_end_the_cold_start() {
    let server = Scripted::start(|exchange| {
        std::thread::sleep(std::time::Duration::from_millis(if exchange.rpc_method() == "initialize" {
            300
        } else {
            0
        }));
        exchange.answer_as_legacy();
    });
    let pings = json_of(&Bench::new(), &format!("ping {} --json", server.url), 0);
    assert!(pings["cold_start_ms"]["min"].as_f64().unwrap() >= 300.0, "{pings}");
}

#[test]
fn a_server_that_refuses_the_opening_is_asked_once() {
    let server = Scripted::start(|exchange| exchange.reply("403 Forbidden", "Not you."));
    Bench::new().cli(&format!("inspect {}", server.url)).exited(3);
    assert_eq!(server.requests_to("/mcp").len(), 1);
}

#[test]
fn each_ping_starts_from_cold_and_leaves_no_session() {
    let bench = Bench::new();
    let over_http = json_of(&bench, &format!("ping {} -n 5 --json", bench.http_server("--newest 2025-06-18")), 0);
    assert_eq!((&over_http["method"], &over_http["latency_ms"]["count"]), (&json!("initialize"), &json!(5)));
    assert_eq!((bench.logged("opened").len(), bench.logged("closed").len()), (5, 5));
    let table = bench.cli(&format!("ping -n 3 -- {}", bench.stdio_server(""))).stdout;
    assert!(table.contains("spawn to first answer") && bench.logged("pid").len() == 1 + 3, "{table}");
}
