//! The limits of `docs/limits.md`. That on the size of a reply is in `faults`.

use mcpramp::model::limits;
use mcpramp::report::text::count;
use serde_json::json;

use crate::support::scripted::Scripted;
use crate::support::{Bench, Finished};

fn lines(number: usize, line: impl Fn(usize) -> String) -> String {
    (0..number).map(|index| line(index) + "\n").collect()
}

/// With 500 MB to live in.
fn capped(bench: &Bench, line: &str) -> Finished {
    bench
        .spawn("sh", &format!(r#"-c 'ulimit -d 500000; exec "$0" "$@"' {} {line}"#, env!("CARGO_BIN_EXE_mcpramp")))
        .finish()
}

#[test]
fn a_scenario_past_a_limit_is_refused_under_a_cap_on_memory() {
    let bench = Bench::new();
    let url = bench.http_server("");
    let large = "x".repeat(1 << 20);
    let tenfold =
        |level: usize| format!("  a{}: &a{} [{}]", level + 1, level + 1, vec![format!("*a{level}"); 10].join(", "));
    for (text, cause) in [
        (format!("args: {}{}", "[".repeat(100_000), "]".repeat(100_000)), "64 levels"),
        (format!("args:\n{}", lines(200, |level| " ".repeat(level + 1) + "a:")), "64 levels"),
        (format!("params:\n  a0: &a0 x\n{}", lines(12, tenfold)), "500,000 values"),
        (format!("params:\n  a: &a {large}\n  b: [{}]", "*a,".repeat(10_000)), "64 MiB"),
        (format!("params:\n  a: &a x\n  b: [{}]", "*a,".repeat(limits::ALIASES + 1)), "50,000 aliases"),
        (
            format!("params:\n  a0: {large}\n{}", lines(60, |at| format!("  a{}: ${{a{at}}}${{a{at}}}", at + 1))),
            "64 MiB",
        ),
        (format!("steps:\n{}", lines(limits::STEPS + 1, |_| "- tool: wipe".into())), "too many steps"),
        (
            format!(
                "steps:\n- tool: wipe\n  capture:\n{}",
                lines(limits::CAPTURES + 1, |at| format!("    c{at}: $.a"))
            ),
            "too many captures",
        ),
        (format!("stages:\n{}", lines(limits::STAGES + 1, |_| "- 1s:1".into())), "too many stages"),
        (format!("#{}", large.repeat(16)), "16 MiB"),
    ] {
        bench.write("a.yaml", &text);
        let message = capped(&bench, &format!("run a.yaml --url {url}")).exited(6);
        assert!(message.contains(cause), "{text:.60}: {message:.400}");
    }
    assert!(bench.logged("wipe").is_empty());
}

#[test]
fn a_flag_or_data_past_a_limit_is_refused_under_a_cap_on_memory() {
    let bench = Bench::new();
    let url = bench.http_server("");
    std::fs::File::create(bench.path("huge.csv")).unwrap().set_len(limits::DATA_BYTES + 1).unwrap();
    bench.write("names.csv", "q".repeat(1 << 20) + &"\n1".repeat(100_000));
    for (flags, code, cause) in [
        ("--tool wipe --args-file huge.csv", 6, "1024 MiB"),
        ("--tool wipe --args @huge.csv", 6, "64 MiB"),
        ("--tool wipe --args @/dev/zero", 6, "64 MiB"),
        ("--tool wipe --args-file names.csv", 6, "2048 MiB"),
        ("--rate 100,000,001", 4, "too high"),
        ("--duration 31d", 4, "30 days"),
        ("-c 10,000,001", 4, "10000000"),
        ("--sessions 100,001", 4, "100,000 sessions"),
        ("--expect-agents 10,001", 4, "1 to 10000"),
        (&"--tool wipe ".repeat(limits::STEPS + 1), 4, "too many steps"),
    ] {
        let message = capped(&bench, &format!("run {url} {flags}")).exited(code);
        assert!(message.contains(cause), "{flags:.60}: {message}");
    }
}

#[test]
fn as_many_steps_as_are_allowed_may_share_one_anchor() {
    let bench = Bench::new();
    let steps = lines(limits::STEPS - 1, |_| "- {tool: echo, args: *same}".into());
    bench.write("a.yaml", format!("steps:\n- {{tool: echo, args: &same {{text: a}}}}\n{steps}"));
    bench.load(&format!("a.yaml -n 1 --no-validate -- {}", bench.stdio_server("")), 0);
    assert_eq!(bench.logged("echo").len(), limits::STEPS);
}

#[test]
fn a_server_whose_pages_or_questions_have_no_end_is_given_up() {
    let server = Scripted::start(|exchange| {
        let result = match exchange.rpc_method() {
            "prompts/list" => json!({"prompts": [], "nextCursor": exchange.request.body["id"].to_string()}),
            "tools/call" => json!({"resultType": "input_required", "requestState": "again"}),
            _ => return exchange.answer_as_modern(),
        };
        exchange.reply("200 OK", exchange.response(result));
    });
    for (what, method, limit) in
        [("--probe listPrompts", "prompts/list", limits::LIST_PAGES), ("--tool t", "tools/call", limits::INPUT_ROUNDS)]
    {
        let report = Bench::new().load(&format!("{} {what} -n 1 --timeout 3m", server.url), 2);
        assert!(report.errors[0].message.contains(&limit.to_string()), "{report}");
        assert_eq!(server.requests(method).len(), limit);
    }
}

#[test]
fn a_result_too_deep_to_examine_fails_only_the_calls_that_need_it_and_says_why() {
    let server = Scripted::start(|exchange| {
        let Some(depth) = exchange.request.body["params"]["arguments"]["depth"].as_u64() else {
            return exchange.answer_as_modern();
        };
        let nested = (2..depth).fold(json!(1), |inner, _| json!([inner]));
        exchange.reply("200 OK", exchange.response(json!({"content": [], "structuredContent": {"a": nested}})));
    });
    let bench = Bench::new();
    for (depth, code) in [(limits::TREE_DEPTH, 0), (limits::TREE_DEPTH + 1, 2), (limits::RESULT_DEPTH, 2)] {
        let step = format!("url: {}\nsteps:\n- tool: t\n  args: {{depth: {depth}}}\n", server.url);
        bench.write("plain.yaml", &step);
        bench.load("plain.yaml -n 1 --tokenizer o200k", 0);
        bench.write("checked.yaml", step + "  capture: {a: $.a}");
        for command in ["try checked.yaml", "run checked.yaml -n 1"] {
            let done = bench.cli(command);
            assert_eq!(
                (done.code, done.stdout.contains("over 120 levels")),
                (Some(code), code == 2),
                "{}",
                done.stdout
            );
        }
    }
}

#[test]
fn the_manual_states_each_limit_as_it_is() {
    let (size, number) = (|bytes: u64| format!("{} MiB", count(bytes >> 20)), |limit: usize| count(limit as u64));
    for (what, limit) in [
        ("A scenario", size(limits::DOCUMENT_BYTES)),
        ("Its text", size(limits::EXPANDED_BYTES as u64)),
        ("Levels", number(limits::DEPTH)),
        ("Values", number(limits::VALUES)),
        ("Aliases", number(limits::ALIASES)),
        ("A data file", size(limits::DATA_BYTES)),
        ("Its rows", size(limits::TABLE_BYTES)),
        ("A saved report", size(limits::REPORT_BYTES)),
        ("Steps", number(limits::STEPS)),
        ("Captures", number(limits::CAPTURES)),
        ("The sum of the weights", count(limits::TOTAL_WEIGHT)),
        ("Stages", number(limits::STAGES)),
        ("Rate", count(limits::RATE_PER_S)),
        ("Duration", format!("{} days", limits::DURATION.as_secs() / 86_400)),
        ("Users", count(limits::USERS)),
        ("Sessions", count(limits::SESSIONS)),
        ("Processes", count(limits::PROCESSES)),
        ("Threads", count(limits::THREADS.into())),
        ("Agents", number(limits::AGENTS)),
        ("A reply", size(limits::REPLY_BYTES as u64)),
        ("Levels of nesting in a member", number(limits::RESULT_DEPTH)),
        ("Levels of nesting in a result", number(limits::TREE_DEPTH)),
        ("Digits", number(limits::RESULT_DIGITS)),
        ("Pages", number(limits::LIST_PAGES)),
        ("Pages that a cleanup", number(limits::CLEANUP_PAGES)),
        ("Round trips", number(limits::INPUT_ROUNDS)),
    ] {
        let mut rows = include_str!("../../docs/limits.md").lines();
        assert!(
            rows.any(|row| row.starts_with(&format!("| {what}")) && row.contains(&format!("| {limit}"))),
            "{what}: {limit}"
        );
    }
}
