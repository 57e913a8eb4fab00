//! What the steps of a scenario file send, and what comes of their replies.

use mcpramp::report::Report;
use rustix::process::Signal;
use serde_json::json;

use crate::support::scripted::Scripted;
use crate::support::{Bench, errors, wait_until};

const AWKWARD: &str = r#"a/b?c&d="e" ${n} é"#;

/// Answers by the path, and never on `/hang`.
pub(crate) fn api() -> Scripted {
    Scripted::start(|exchange| match exchange.request.path.as_str() {
        "/hang" => {}
        "/token" => exchange.reply("200 OK", json!({"access_token": "hush-hush-hush"})),
        "/long" => exchange.reply("200 OK", r#"{"id": 12345678901234567890123}"#),
        "/broken" => exchange.reply("500 Oops", "out of cheese"),
        "/login" => exchange.reply(&format!("200 OK\r\nset-cookie: user={}", exchange.request.body["n"]), "{}"),
        _ => exchange.reply("200 OK\r\nlocation: /things/42", json!({"text": AWKWARD, "list": [1, 2], "size": 7})),
    })
}

pub(crate) fn write(bench: &Bench, api: &Scripted, keys: &str) {
    bench.write("s.yaml", format!("base_url: {}\n{keys}", api.origin()));
}

pub(crate) fn run(api: &Scripted, keys: &str, flags: &str, code: i32) -> Report {
    let bench = Bench::new();
    write(&bench, api, keys);
    bench.load(&format!("s.yaml {flags}"), code)
}

#[test]
fn a_captured_value_is_escaped_for_where_it_lands_and_never_expanded() {
    let api = api();
    let steps = r#"steps:
  - {get: /first, capture: {text: $.text, list: $.list, id: {header: Location, regex: '(\d+)$'}}}
  - {post: /json, json: {whole: "${list}", last: "${list[1]}", inside: "<${text}>", literal: "$${n} $5"}, headers: {x-id: "${id}"}}
  - {post: /form, form: {q: "${text}"}}
  - {get: "/in/${text}", query: {q: "${text}"}}"#;
    run(&api, steps, "-n 1", 0);
    let sent = &api.requests_to("/json")[0];
    assert_eq!(sent.body, json!({"whole": [1, 2], "last": 2, "inside": format!("<{AWKWARD}>"), "literal": "${n} $5"}));
    assert_eq!(sent.headers["x-id"], "42");
    let escaped = "a%2Fb%3Fc%26d%3D%22e%22%20%24%7Bn%7D%20%C3%A9";
    assert_eq!(api.requests_to("/form")[0].text, format!("q={escaped}"));
    assert_eq!(api.requests_to(&format!("/in/{escaped}?q={escaped}")).len(), 1);
}

#[test]
fn cookies_stay_with_their_instance() {
    let api = api();
    let steps = r#"steps: [{post: /login, json: {n: "${n}"}}, {post: /next, json: {n: "${n}"}}]"#;
    assert_eq!(run(&api, steps, "-c 4 -n 40", 0).instances.succeeded, 40);
    assert!(api.requests_to("/login").iter().all(|request| !request.headers.contains_key("cookie")));
    assert!(api.requests_to("/next").iter().all(|sent| sent.headers["cookie"] == format!("user={}", sent.body["n"])));
}

#[test]
fn a_failed_step_skips_all_but_the_always_steps_that_have_their_variables() {
    for (step, class) in [
        ("get: /broken", "http:500"),
        ("get: /hang, timeout: 200ms", "timeout"),
        ("get: /a, capture: {x: $.missing}", "capture"),
        ("get: /long, capture: {x: $.id}", "capture"),
        ("get: /a, expect: 201", "expect"),
        ("get: /a, expect: {values: {$.size: 8}}", "expect"),
        ("get: /a, expect: {contains: nowhere}", "expect"),
    ] {
        let api = api();
        let rest =
            r#"{get: /rest, capture: {id: $.size}}, {delete: "/gone/${id}", always: true}, {post: /bye, always: true}"#;
        let report = run(&api, &format!("steps: [{{{step}}}, {rest}]"), "-c 3 -n 3", 2);
        assert_eq!(errors(&report), [(class, 3)], "{step}");
        let later: Vec<_> = report.steps[1..].iter().map(|step| (step.ok, step.skipped)).collect();
        assert_eq!((later, api.requests_to("/bye").len()), (vec![(0, 3), (0, 3), (3, 0)], 3));
    }
}

#[test]
fn an_expected_error_is_a_success_and_its_absence_a_failure() {
    assert_eq!(run(&api(), "steps: [{get: /broken, expect: 5xx}]", "-n 2", 0).instances.succeeded, 2);
    let bench = Bench::new();
    let steps = "steps: [{tool: fail, args: {text: x}, expect: error}, {tool: echo, args: {text: x}, expect: error}]";
    bench.write("s.yaml", format!("server: {}\n{steps}", bench.http_server("")));
    let report = bench.load("s.yaml -n 2", 2);
    assert_eq!((report.steps[0].ok, report.steps[1].errors["expect"]), (2, 2));
}

#[test]
fn cancelling_cuts_thinking_short_and_still_runs_always_steps_and_teardown() {
    let (bench, api) = (Bench::new(), api());
    let steps = "steps: [{post: /open, think: 1h}, {get: /rest}, {post: /close, always: true}]";
    write(&bench, &api, &format!("setup: [{{post: /up}}]\nteardown: [{{post: /down}}]\n{steps}"));
    let run = bench.start_load(&format!("s.yaml -c 4 --duration 1h {}", bench.agents(2)));
    wait_until(|| api.requests_to("/open").len() == 4);
    run.signal(Signal::INT);
    assert_eq!(run.finish().report(130).instances.interrupted, 4);
    assert_eq!(["/up", "/rest", "/close", "/down"].map(|path| api.requests_to(path).len()), [1, 0, 4, 1]);
}

#[test]
fn thinking_is_no_part_of_any_latency() {
    let report = run(&api(), "steps: [{get: /a, think: 2s}, {get: /b}]", "-n 1", 0);
    let [whole, first, second] =
        [&report.instances.latency_ms, &report.steps[0].latency_ms, &report.steps[1].latency_ms]
            .map(|stats| stats.max.unwrap());
    assert!(report.run.elapsed_s >= 2.0 && whole < 2000.0 && first + second < 2000.0);
}

#[test]
fn the_seed_decides_rows_and_numbers_in_each_format_on_any_number_of_agents() {
    let sent = |file: &str, rows: &str, seed: u64, agents: usize| {
        let (bench, api) = (Bench::new(), api());
        bench.write(file, rows);
        write(&bench, &api, &format!("data: {file}\nsteps: [{{post: /a, body: '${{n}} ${{row.q}} ${{int(1,999)}}'}}]"));
        bench.load(&format!("s.yaml --rate 100 --duration 120ms --seed {seed} {}", bench.agents(agents)), 0);
        api.requests_to("/a").into_iter().map(|request| request.text).collect::<std::collections::BTreeSet<_>>()
    };
    let csv = "\u{feff}q\r\nx\r\ny\r\nz\r\n";
    let first = sent("d.csv", csv, 1, 0);
    assert_eq!(first, sent("d.jsonl", "{\"q\":\"x\"}\n{\"q\":\"y\"}\n{\"q\":\"z\"}", 1, 2));
    assert_eq!(first, sent("d.json", r#"[{"q":"x"}, {"q":"y"}, {"q":"z"}]"#, 1, 0));
    assert_ne!(first, sent("d.csv", csv, 2, 0));
}

#[test]
fn a_file_and_flags_make_the_same_plan() {
    let bench = Bench::new();
    let url = bench.http_server("");
    bench.write(
        "s.yaml",
        format!("server: {url}\ntool: echo\nargs: {{text: hi}}\narrival_rate: 100/s\nduration: 50ms\nseed: 3"),
    );
    let flags = format!(r#"{url} --tool echo --args '{{"text":"hi"}}' --rate 100 --duration 50ms --seed 3"#);
    assert_eq!(json!(bench.load("s.yaml", 0).plan), json!(bench.load(&flags, 0).plan));
}

#[test]
fn a_gate_that_is_not_kept_fails_the_run() {
    let report = run(&api(), "fail_on: [a.p95<1h, a.max<1us]\nsteps: [{name: a, get: /a}]", "-n 3", 2);
    assert_eq!(report.gates.iter().map(|gate| gate.passed).collect::<Vec<_>>(), [true, false]);
}

#[test]
fn mistakes_are_placed_before_anything_is_sent() {
    let (bench, api) = (Bench::new(), api());
    for (keys, line, says) in [
        ("steps:\n  - {get: /a, captur: {x: $.x}}", 3, "capture"),
        ("steps:\n  - {get: '/${id}'}\n  - {get: /b, capture: {id: $.id}}", 3, "id"),
        ("steps:\n  - {name: a, get: /a}\n  - {name: a, get: /b}", 4, "name"),
        ("duration: 5s\nrequests: 5\nsteps: [{get: /a}]", 3, "duration"),
        ("steps:\n  - {get: /a, bearer: $env.NO_SUCH_VARIABLE}", 3, "NO_SUCH_VARIABLE"),
        ("steps:\n  - {get: /a, capture: {x: '$.['}}", 3, "JSONPath"),
        ("params: {tenant: null}\nsteps: [{get: '/${tenant}'}]", 3, "--set tenant="),
        ("steps:\n  - {get: /a, capture: {l: $.l}}\n  - {get: '${l}', query: {z: 1}}", 4, "captured link"),
        ("arrival_rate: fast\nsteps: [{get: /a}]", 2, "rate"),
    ] {
        write(&bench, &api, keys);
        let said = bench.cli("run s.yaml").exited(6);
        let source = bench.read("s.yaml").lines().nth(line - 1).unwrap().to_owned();
        let explanation = said.replace(&source, "");
        assert!(
            said.contains(&format!("s.yaml:{line}:")) && said.contains(&source) && explanation.contains(says),
            "{said}"
        );
    }
    assert!(api.requests_to("/a").is_empty());
}

#[test]
fn the_schema_accepts_the_examples_and_refuses_an_unknown_key() {
    let schema = serde_json::from_str(&Bench::new().cli("schema").stdout).unwrap();
    let validator = jsonschema::validator_for(&schema).unwrap();
    for example in [
        include_str!("../../examples/tickets.yaml"),
        include_str!("../../examples/research.yaml"),
        include_str!("../../examples/data-driven.yaml"),
    ] {
        validator.validate(&serde_saphyr::from_str(example).unwrap()).unwrap();
    }
    assert!(!validator.is_valid(&json!({"steps": [{"get": "/a", "captur": {}}]})));
}

#[test]
fn a_name_that_is_captured_again_never_stands_for_its_older_value() {
    let api = api();
    let steps = r#"setup: [{get: /a, capture: {id: $.size}}]
steps:
  - {get: "/old/${id}", capture: {id: "$.list[0]"}}
  - {get: "/new/${id}"}
  - {post: /broken, capture: {id: $.id}}
  - {delete: "/gone/${id}", always: true}"#;
    assert_eq!(run(&api, steps, "-n 1", 2).steps[3].skipped, 1);
    assert_eq!(["/old/7", "/new/1", "/gone/7", "/gone/1"].map(|path| api.requests_to(path).len()), [1, 1, 0, 0]);
}

#[test]
fn a_teardown_tidies_the_servers_that_it_can_reach() {
    let (api, closed) = (api(), std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap());
    let teardown =
        format!("[{{get: /a, capture: {{id: $.size}}}}, {{get: 'http://{closed}/'}}, {{delete: '/t/${{id}}'}}]");
    let report = run(&api, &format!("steps: [{{get: /b}}]\nteardown: {teardown}"), "-n 1", 0);
    assert!(report.may_have_left_things && api.requests_to("/t/7").len() == 1);
}

#[test]
fn a_login_in_a_steps_url_goes_with_that_step_alone() {
    for (api, other) in [(api(), None), (api(), Some(api()))] {
        let callee = other.as_ref().unwrap_or(&api);
        let (plain, with_login) = (callee.origin(), callee.origin().replace("//", "//jo:hush%21@"));
        let report = run(&api, &format!("steps: [get: '{with_login}/in', get: '{plain}/out']"), "-n 1", 0);
        assert_eq!(callee.requests_to("/in")[0].headers["authorization"], "Basic am86aHVzaCE=");
        assert!(!callee.requests_to("/out")[0].headers.contains_key("authorization"));
        let stored = serde_json::to_string(&report).unwrap();
        assert!(!stored.contains("hush") && !stored.contains("am86"), "{stored}");
    }
}

#[test]
fn a_flag_that_does_not_fit_the_scenario_is_refused() {
    let (bench, api) = (Bench::new(), api());
    write(&bench, &api, &format!("stages: ['1s:1']\nsteps: [get: '{}/a']", api.origin()));
    for (flag, cause) in [
        ("--base-url localhost:1", "no step goes to --base-url"),
        ("--url localhost:1", "no step goes to --url"),
        ("--duration 1s", "s.yaml"),
        ("--oauth-client-id me --oauth-client-secret hush", "OAuth is for an MCP server"),
    ] {
        let message = bench.cli(&format!("run s.yaml {flag}")).exited(4);
        assert!(message.contains(cause), "{message}");
    }
}

#[test]
fn a_query_and_a_form_keep_the_spelling_of_a_number() {
    let api = api();
    run(
        &api,
        "steps: [{post: /a, query: {tel: +4912, sku: 12e3, h: &h 0x1F}, form: {v: 1.10, h: *h, is: TRUE}}]",
        "-n 1",
        0,
    );
    assert_eq!(api.requests_to("/a?tel=%2B4912&sku=12e3&h=0x1F")[0].text, "v=1.10&h=0x1F&is=TRUE");
}

#[test]
fn what_yaml_would_drop_or_a_run_would_ignore_is_refused() {
    let (bench, api) = (Bench::new(), api());
    bench.write("rows.csv", "q\ntea\n");
    for (keys, cause) in [
        ("steps:\n- get: /a\n  bearer: !env hush", "YAML tag"),
        ("steps:\n- post: /a\n  json:\n    password: !hush", "YAML tag"),
        ("steps:\n- get: /a\n  bearer: #hush", "begins a comment"),
        ("steps:\n- get: /a\n  expect:\n    contains:", "`contains` has no value"),
        ("steps:\n- get: /a\n  headers:\n    X-Pass: *hush", "begins an alias"),
        ("steps:\n- get: /a\n  bearer: hush${a", "never closed"),
        ("steps: [get: /a]\nsteps: [get: /a]", "stands twice"),
        ("steps: [get: /a]\n---\nsteps: [get: /a]", "second document"),
        ("steps: [{get: /a, always: yes}]", "neither true nor false"),
        ("steps: [get: /a?q=$row.q]\ndata: rows.csv", "no step uses this data"),
        ("steps: [get: '/${row.q}']\ndata: rows.XLSX", "Export the sheet"),
    ] {
        write(&bench, &api, keys);
        let message = bench.cli("run s.yaml -n 1").exited(6);
        assert!(message.contains(cause) && !message.contains("hush"), "{keys}: {message}");
    }
    assert!(api.requests_to("/a").is_empty());
}
