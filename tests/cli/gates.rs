//! Budgets, comparisons and assertions files, and the exit codes that a pipeline goes by.

use serde_json::Value;

use crate::support::scripted::Scripted;
use crate::support::{Bench, NUMBERED};

const FAILING: &str = r#"--tool fail --args '{"text":"no"}'"#;

fn json(text: &str) -> Value {
    serde_json::from_str(text).unwrap()
}

#[test]
fn gates_on_tokens_show_in_junit_and_in_markdown() {
    let bench = Bench::new();
    let gates = "--fail-on 'echo.tokens<=2' --fail-on 'maxTokens<2' --fail-on 'toolListTokens<10'";
    let finished =
        bench.cli(&format!("run {} {NUMBERED} -n 5 {gates} --junit j.xml --markdown", bench.http_server("")));
    assert!(finished.stdout.contains(r"| echo.tokens | echo.tokens\<=2 | 1.50 | passed |"), "{}", finished.stdout);
    assert!(bench.read("j.xml").contains(r#"tests="4" failures="2" errors="0""#), "{}", bench.read("j.xml"));
    finished.exited(2);
}

#[test]
fn a_gate_beyond_recovery_ends_a_long_run_as_failed() {
    let bench = Bench::new();
    let line = format!(
        "{} {FAILING} --rate 10 --duration 1h --fail-on 'errorRate<=0.01%' --abort-on-fail",
        bench.http_server("")
    );
    let report = bench.load(&line, 2);
    assert_eq!(
        (report.run.status.as_str(), report.run.aborted_by_gate.as_deref()),
        ("aborted", Some("errorRate<=0.01%"))
    );
    assert!((4..1000).contains(&report.instances.failed) && !report.gates[0].passed);
    assert!(bench.cli("run localhost:1 --abort-on-fail").exited(4).contains("no gate to watch"));
}

#[test]
fn a_side_is_a_file_a_saved_run_a_folder_or_standard_input() {
    let bench = Bench::new();
    let url = bench.http_server("");
    let echo = |text: &str, flags: &str| format!(r#"run {url} --tool echo --args '{{"text":"{text}"}}' -n 5 {flags}"#);
    bench.cli(&echo("abcd", "--repeat 3 --out base")).exited(0);
    assert!(bench.cli(&echo("abcd", "--repeat 2 --out base")).exited(4).contains("already holds"));
    bench.cli(&echo("abcdefgh", "--repeat 2 --out grown")).exited(0);

    let finished =
        bench.cli("compare base grown --json --fail-on 'tokens>+50%' --fail-on 'errorRate>+1pp' --junit j.xml");
    let (comparison, stderr) = (json(&finished.stdout), finished.exited(2));
    let tokens = comparison["rows"].as_array().unwrap().iter().find(|row| row["metric"] == "tokens").unwrap();
    assert_eq!((&tokens["change"], &tokens["interval"]), (&json("1.0"), &json("[1.0, 1.0]")));
    assert_eq!(comparison["baseline"]["runs"].as_array().unwrap().len(), 3);
    assert!(stderr.contains("the arguments") && stderr.contains("too few samples"), "{stderr}");
    assert_eq!(bench.read("j.xml").matches("<failure ").count(), 1);

    assert!(bench.cli("compare base grown --junit base/run-001.json").exited(4).contains("would overwrite"));
    let piped = bench.cli_with_input("compare last --markdown --fail-on 'tokens>+0'", &bench.read("base/run-001.json"));
    assert!(piped.stdout.contains("| run | tokens | 2 | 1 | -1 | -50.0% |"), "{}", piped.stdout);
    piped.exited(0);

    assert!(
        bench.cli("compare base grown --fail-on 'ecko.p50>+10%' --json").exited(7).contains("Did you mean `echo`?")
    );
    bench.cli(&echo("abcd", "-c 2")).exited(0);
    assert!(bench.cli("compare base last --json").exited(7).contains("differ in shape"));
}

const ASSERTIONS: &str = r#"
$schema: ./assertions.schema.json
server: {url: "${URL}", transport: http, connectTimeoutMs: 40000, headers: {X-Key: "${KEY}"}}
defaults: {iterations: 4, warmup: 1}
expect: {tools: [echo, fail], schemasValid: true, toolListTokens: 100000}
latency:
  - {id: quick, tool: echo, args: {text: "q-${n}"}, p95: 20s, max: 20000, errorRate: 0}
  - {id: paced, tool: echo, args: {text: "${WORD}"}, rate: 20, iterations: 6, warmup: 0, tokens: 2}
  - {id: listing, probe: listTools, p50: 20000.5}
  - {id: flow, scenario: flow.yaml, errorRate: 1%}
  - {id: idle, tool: wipe}
"#;

fn with_assertions() -> Bench {
    let mut bench = Bench::new();
    bench.env = vec![("URL", bench.http_server("").leak()), ("KEY", "hush-5ecre7"), ("WORD", "plain")];
    bench.write(
        "flow.yaml",
        "requests: 2\nfail_on: [say.p50<20s]\nsteps: [{name: say, tool: echo, args: {text: flow}}]",
    );
    bench
}

#[test]
fn an_assertions_file_is_found_and_each_entry_is_one_run_on_the_agents() {
    let bench = with_assertions();
    bench.write("mcp-vitals.yml", format!("\u{feff}{}", ASSERTIONS.replace('\n', "\r\n")));
    let finished = bench.cli(&format!("check {}", bench.agents(2)));
    assert!(finished.stdout.ends_with("11 passed, 0 failed, 1 skipped\n"), "{}{}", finished.stdout, finished.stderr);
    let mut calls = bench.logged("echo");
    calls.sort();
    assert_eq!(calls.join(" "), "flow flow plain plain plain plain plain plain q-0 q-1 q-2 q-3 q-4");
    assert!(bench.logged("wipe").is_empty() && !bench.all_files().contains("hush-5ecre7"));
    finished.exited(0);
}

#[test]
fn what_is_missing_or_over_its_limit_fails_and_the_rest_still_runs() {
    let bench = with_assertions();
    let changed = ASSERTIONS.replace("[echo,", "[gone,").replace("100000", "10").replace("p95: 20s", "p95: 0.001");
    bench.write("mcpramp.yaml", changed.replace("paced, tool: echo", "paced, tool: went"));
    let finished = bench.cli("check --json --junit j.xml");
    let checks = json(&finished.stdout)["checks"].take();
    let failed = checks.as_array().unwrap().iter().filter(|check| check["status"] == "failed");
    assert_eq!(
        Vec::from_iter(failed.map(|check| &check["name"])),
        ["tools/gone", "toolListTokens", "quick/p95", "paced/went"]
    );
    assert_eq!((bench.read("j.xml").matches("<failure ").count(), bench.logged("echo flow").len()), (4, 2));
    finished.exited(2);
}

#[test]
fn a_mistake_in_any_entry_is_shown_with_its_line_before_any_load() {
    let bench = with_assertions();
    for (right, wrong, said) in [
        ("p50: 20000.5", "p5O: 1", "a.yaml:9:"),
        ("errorRate: 1%", "errorRate: 5", "`5` is not a share"),
        ("rate: 20,", "rate: 20, concurrency: 2,", "rate contradicts concurrency"),
        ("probe: listTools", "probe: listTools, tool: echo", "one of tool, probe and scenario"),
        ("${KEY}", "${UNSET_KEY}", "UNSET_KEY is not set"),
        ("X-Key: \"${KEY}", "Authorization: Bearer abc, X: \"${UNSET_KEY}", "Authorization: ****** ***, X"),
        ("quick, tool: echo,", "quick,", "has args, but no tool"),
        ("paced, tool", "quick, tool", "two entries have the id `quick`"),
        ("p50: 20000.5", "p50: ", "`p50` has no value"),
        ("flow.yaml", "flew.yaml", "flew.yaml: cannot read it"),
        (ASSERTIONS, "server: {url: 'localhost:1'}", "it asserts nothing"),
    ] {
        bench.write("a.yaml", ASSERTIONS.replace(right, wrong));
        let stderr = bench.cli("check a.yaml").exited(6);
        assert!(stderr.contains(said), "{stderr}");
    }
    bench.write("a.yaml", ASSERTIONS.replace("1%", "1e-2"));
    assert!(bench.cli("check a.yaml --junit flow.yaml").exited(4).contains("would overwrite"));
    assert!(bench.logged("echo").is_empty());
}

#[test]
fn an_entry_whose_calls_mostly_fail_does_not_pass_on_its_latency() {
    let server = Scripted::start(|exchange| match exchange.request.body["params"]["arguments"]["n"].as_u64() {
        Some(n) if n % 10 > 0 => exchange.reply("503 Busy", "out of cheese"),
        _ => exchange.answer_as_modern(),
    });
    let bench = Bench::new();
    for (limit, code) in [("", 2), ("errorRate: 95%", 0)] {
        let entry = format!("{{id: a, tool: t, args: {{n: '${{n}}'}}, p95: 20s, {limit}}}");
        bench.write("mcpramp.yaml", format!("server: {{url: '{}'}}\nlatency: [{entry}]", server.url));
        let finished = bench.cli("check --no-validate --markdown");
        assert!(
            ["a/errorRate", "out of cheese"].iter().all(|said| finished.stdout.contains(said)),
            "{}",
            finished.stdout
        );
        finished.exited(code);
    }
}

#[test]
fn repeated_runs_do_not_use_a_unique_row_twice() {
    let bench = Bench::new();
    bench.write("rows.csv", (0..12).fold("text\n".to_owned(), |rows, id| rows + &format!("{id}\n")));
    let calls = "--tool echo --args-file rows.csv --row-order unique -n 4 --warmup 0s";
    bench.cli(&format!("run {} {calls} --repeat 3 --out runs", bench.http_server(""))).exited(0);
    assert_eq!(std::collections::HashSet::<_>::from_iter(bench.logged("echo")).len(), 12);
    assert!(bench.cli("report runs").exited(6).contains("it is a folder"));
}

#[test]
fn trials_go_on_with_the_numbers_and_the_rows() {
    let bench = Bench::new();
    bench.write("rows.csv", (0..200).fold("id\n".to_owned(), |rows, id| rows + &format!("{id}\n")));
    let step = r#"{name: say, tool: echo, args: {text: "${n} ${row.id}"}}"#;
    bench.write("s.yaml", format!("url: {}\ndata: rows.csv\nstages: ['1h:9']\nsteps: [{step}]", bench.http_server("")));
    // With at most ten arrivals, a trial cannot be invalid.
    let finished = bench.cli("capacity s.yaml --rate 10 --max-rate 20 --duration 500ms --json --html c.html");
    let found = json(&finished.stdout);
    finished.exited(0);
    let calls = bench.logged("echo");
    for column in [0, 1] {
        let distinct = std::collections::HashSet::<_>::from_iter(calls.iter().map(|call| call.split(' ').nth(column)));
        assert!(distinct.len() == calls.len() && calls.len() >= 30, "{calls:?}");
    }
    assert_eq!((&found["sustained_per_s"], &found["limited_by"]), (&json("20.0"), &"max_rate".into()));
    assert_eq!((found["trials"].as_array().unwrap().len(), bench.read("c.html").matches("<figure").count()), (3, 2));
}

#[test]
fn a_target_that_does_not_recover_ends_the_search_with_its_trials() {
    let bench = Bench::new();
    let line = format!("{} --rate 20 --duration 500ms -w 0 --recover-within 0s --json", bench.http_server(""));
    bench.write("s.yaml", r#"steps: [{tool: sleep, args: {ms: "${n}"}}]"#);
    let mut search = bench.start(&format!("capacity s.yaml --fail-on 'p50<1ns' --url {line}"));
    search.await_stderr("Running");
    bench.end_background();
    let finished = search.finish();
    assert_eq!(
        (&json(&finished.stdout)["failed_per_s"], &json(&finished.stdout)["limited_by"]),
        (&json("20.0"), &Value::Null)
    );
    assert!(finished.exited(3).contains("did not recover"));
}

#[test]
fn every_exit_code_has_its_cause() {
    let bench = Bench::new();
    let url = bench.http_server("");
    bench.write("cut.json", "{");
    for (code, line) in [
        (0, format!("run {url} {NUMBERED} -n 2 --out a.json --fail-on 'errorRate<=0'")),
        (1, format!("run {url} {NUMBERED} -n 3 --out b.json --junit /dev/full")),
        (2, format!("run {url} {NUMBERED} -n 2 --fail-on 'p50<1ns'")),
        (2, format!("capacity {url} {FAILING} --rate 4 --duration 500ms")),
        (3, "run -- ./no-such-server".into()),
        (4, format!("run {url} {NUMBERED} --fail-on 'ecko.p50<1s'")),
        (4, format!("capacity {url} -c 4")),
        (4, "compare a.json b.json --fail-on 'p95>+20pp'".into()),
        (5, format!("call {url} {FAILING}")),
        (6, "compare a.json cut.json".into()),
        (6, "check".into()),
        (7, "compare a.json b.json --fail-on 'p50>+0ms'".into()),
    ] {
        assert_eq!(bench.cli(&line).code, Some(code), "{line}");
    }
    for command in ["run --repeat 2 --out runs", "capacity"] {
        let mut run = bench.start(&format!("{command} {url} {NUMBERED} --duration 1h"));
        run.await_stderr("Running");
        run.signal(rustix::process::Signal::INT);
        run.finish().exited(130);
    }
}
