//! Files and values as people save and type them: the same traffic, or a message that names the cause.

use serde_json::json;

use crate::support::scripted::Scripted;
use crate::support::{Bench, example};

#[test]
fn rows_read_the_same_however_the_file_was_saved() {
    let text = "{\"text\": \"caf\u{e9}\"}\r\n\r\n";
    let utf16: Vec<u8> = format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let bench = Bench::new();
    for contents in [text.as_bytes(), format!("\u{feff}{text}").as_bytes(), &utf16] {
        bench.write("rows.jsonl", contents);
        bench.load(&format!("--tool echo --args-file rows.jsonl -n 1 -- {}", bench.stdio_server("")), 0);
    }
    assert_eq!(bench.logged("echo"), ["caf\u{e9}"; 3]);
}

#[test]
fn a_table_with_a_title_and_spaces_sends_its_cells_as_the_schema_asks() {
    let bench = Bench::new();
    bench.write("rows.csv", "\u{feff}Queries of March\r\n\r\nQ; Limit; Note\r\n007; 007; any\r\n");
    bench.load(&format!("--tool search --args-file rows.csv -n 1 --threads 1,000 -- {}", bench.stdio_server("")), 0);
    assert_eq!(bench.logged("search"), ["007 Some(7)"]);
}

/// Its tool `find` has only optional arguments, and quotes those that it gets.
fn lenient_server() -> Scripted {
    Scripted::start(|exchange| {
        let schema = json!({"type": "object", "properties": {"q": {"maxLength": 12}, "password": {"type": "string", "maxLength": 12}}});
        let text = format!(
            "no luck with {}",
            exchange.request.body["params"]["arguments"]
                .as_object()
                .and_then(|all| all.values().next_back())
                .unwrap_or_default()
        );
        let result = match exchange.rpc_method() {
            "tools/list" => json!({"tools": [{"name": "find", "inputSchema": schema}]}),
            "tools/call" => json!({"isError": true, "content": [{"type": "text", "text": text}]}),
            _ => return exchange.answer_as_modern(),
        };
        exchange.reply("200 OK", exchange.response(result));
    })
}

#[test]
fn rows_without_their_header_are_refused_though_every_argument_is_optional() {
    let (bench, server) = (Bench::new(), lenient_server());
    bench.write("rows.csv", "tea\ncoffee\n");
    let line = format!("{} --tool find --args-file rows.csv -n 1", server.url);
    assert!(bench.cli(&format!("run {line}")).exited(6).contains("must name the arguments"));
    assert!(server.requests("tools/call").is_empty());
    bench.load(&format!("{line} --no-validate"), 2);
}

#[test]
fn a_column_of_passwords_and_a_key_in_the_path_reach_no_output() {
    let (bench, server, key) = (Bench::new(), lenient_server(), "c2VjcmV0LWluLXRoZS1wYXRo");
    let url = format!("{}/{key}/mcp", server.origin());
    bench.write("a.yaml", "data: rows.csv\nsteps: [{tool: find, args: {q: '${row.password}'}}]");
    for (password, code) in [("hush-hush", 2), ("hush-hush-for-too-long", 6)] {
        bench.write("rows.csv", format!("q,password\n007,{password}\n"));
        for what in ["--tool find --args-file rows.csv", "a.yaml"] {
            let run = bench.cli(&format!("run --url {url} {what} -n 1 --json"));
            let said = run.stdout + &run.stderr;
            assert!(run.code == Some(code) && said.contains("***"), "{said}");
            assert!(!said.contains(password) && !said.contains(key), "{said}");
        }
    }
    assert_eq!(server.requests("tools/call")[0].body["params"]["arguments"]["q"], "007");
}

#[test]
fn a_hosts_configuration_may_have_comments() {
    let bench = Bench::new();
    let url = bench.http_server("");
    bench.write(
        ".mcp.json",
        format!("\u{feff}{{\r\n  // Ours\r\n  \"servers\": {{\"büro\": {{\"url\": \"{url}\",}},}},\r\n}}"),
    );
    bench.cli("ping --server büro").exited(0);
}

#[test]
fn what_cannot_be_seen_in_a_file_is_named() {
    let bench = Bench::new();
    for (text, cause) in [
        ("steps:\n\u{a0}\u{a0}- tool: echo\n", "a.yaml:2:1: the line has a no-break space"),
        ("name:\u{a0}x\nsteps: []\n", "no-break space"),
        ("\u{feff}# Nothing yet\n\n", "it is empty"),
        ("steps:\n\t- tool: echo\n", "indented with a tab"),
    ] {
        bench.write("a.yaml", text);
        let message = bench.cli("run a.yaml").exited(6);
        assert!(message.contains(cause), "{message}");
    }
}

#[test]
fn an_address_that_is_not_quite_a_url_is_not_taken_for_a_command() {
    for (typed, advice) in
        [("localhost:99999/mcp", "invalid port"), ("::1:8000/mcp", "in brackets"), ("'[::1/mcp'", "IPv6")]
    {
        let message = Bench::new().cli(&format!("ping {typed}")).exited(4);
        assert!(message.contains(advice), "{message}");
    }
}

#[test]
fn no_output_replaces_the_data_that_a_scenario_names() {
    let bench = Bench::new();
    bench.write("rows.csv", "q\ntea\n");
    bench.write(
        "a.yaml",
        format!("url: {}\ndata: rows.csv\nsteps: [{{tool: search, args: {{q: '${{row.q}}'}}}}]", bench.http_server("")),
    );
    bench.write("mcpramp.yaml", "latency: [{id: a, scenario: a.yaml}]");
    for line in ["run a.yaml --out rows.csv", "capacity a.yaml --out rows.csv", "check --junit rows.csv"] {
        assert!(bench.cli(line).exited(4).contains("would overwrite it"), "{line}");
    }
}

#[test]
fn a_number_that_reads_two_ways_is_refused_only_where_it_is_one() {
    let bench = Bench::new();
    let url = bench.http_server("");
    bench.write("a.yaml", "data: rows.csv\nsteps: [{tool: search, args: {limit: '${row.limit}', q: '${row.q}'}}]");
    for what in ["a.yaml", "--tool search --args-file rows.csv"] {
        bench.write("rows.csv", "q;limit\na;5\nb;1.000\n");
        assert!(
            bench
                .cli(&format!("run --url {url} {what} -n 1"))
                .exited(6)
                .contains("rows.csv: line 3: in a file with semicolons")
        );
        for rows in ["q;limit\n1.000;1\n", "q,limit\n1.000,1.000\n"] {
            bench.write("rows.csv", rows);
            bench.load(&format!("--url {url} {what} -n 1"), 0);
        }
    }
    assert_eq!(bench.logged("search"), ["1.000 Some(1)"; 4]);
}

#[test]
fn a_secret_in_a_uri_or_in_a_mistyped_command_is_not_repeated() {
    let bench = Bench::new();
    let uris = "--resource doc://0?token=hush-1 --resource db://me:hush-2@host/table";
    let run = bench.cli(&format!("run {} {uris} -n 2 --records records --csv table", bench.http_server("")));
    std::fs::remove_file(bench.path("calls.log")).unwrap();
    let mistyped =
        ["--spawn 'TOKEN=hush-3 node a.js'", "-- 'node a.js --token hush-4'", "--env 'TOKEN: hush-5' -- node"];
    let said = run.stdout
        + &run.stderr
        + &bench.all_files()
        + &mistyped.map(|line| bench.cli(&format!("run {line}")).exited(4)).concat();
    assert!(said.contains("doc://0?token=***") && !said.contains("hush"), "{said}");
}

#[test]
fn a_hosts_file_of_variables_reaches_its_server() {
    let bench = Bench::new();
    bench.write(".env", "\u{feff}# Ours\r\nFROM_FILE=\"a b\"\r\nPRICE=$b\\$\r\n");
    let entry =
        json!({"command": example("sdk-server"), "args": ["--log", "calls.log"], "envFile": "${workspaceFolder}/.env"});
    bench.write(".mcp.json", json!({"servers": {"a": entry}}).to_string());
    assert_eq!(bench.cli(r#"call --server a --tool getenv --args '{"text":"FROM_FILE"}'"#).stdout, "a b\n");
    assert_eq!(bench.cli(r#"call --server a --tool getenv --args '{"text":"PRICE"}'"#).stdout, "$b$\n");
    assert!(bench.cli("run --server a --tool wipe -n 1 --out .env").exited(4).contains("would overwrite it"));
}

#[test]
fn a_hosts_paths_are_those_of_its_project_and_not_of_the_working_folder() {
    let bench = Bench::new();
    std::fs::create_dir_all(bench.path("project/.vscode")).unwrap();
    bench.write(".env", "WHOSE=no");
    bench.write("project/.env", "WHOSE=yes");
    let entry = |cwd| json!({"command": example("sdk-server"), "args": ["--log", "${workspaceFolder}${/}calls.log"], "envFile": ".env", "cwd": cwd});
    let servers = json!({"a": entry(".vscode"), "astray": entry("gone")});
    bench.write("project/.vscode/settings.json", json!({"mcp": {"servers": servers}}).to_string());
    let call = r#"call --config project/.vscode/settings.json --tool getenv --args '{"text":"WHOSE"}'"#;
    assert_eq!(bench.cli(&format!("{call} --server a")).stdout, "yes\n");
    assert!(bench.path("project/calls.log").exists());
    assert!(bench.cli(&format!("{call} --server astray")).exited(3).contains("project/gone"));
}

#[test]
fn an_accent_in_a_header_may_be_written_apart_from_its_letter() {
    let bench = Bench::new();
    bench.write("rows.csv", "Cafe\u{301}\nx\n");
    bench.write("a.yaml", "data: rows.csv\nsteps: [{tool: echo, args: {text: '${row.caf\u{e9}}'}}]");
    bench.load(&format!("a.yaml -n 1 -- {}", bench.stdio_server("")), 0);
    assert_eq!(bench.logged("echo"), ["x"]);
}

#[test]
fn a_mistyped_parameter_is_refused_without_being_repeated() {
    let message = Bench::new().cli("ping localhost:1 --set a=b --set token:hush").exited(4);
    assert!(message.contains("--set number 2 has no `=`") && !message.contains("hush"), "{message}");
}
