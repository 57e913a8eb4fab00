//! What goes to stdout, stderr and files.

use serde_json::Value;

use crate::support::scripted::Scripted;
use crate::support::{Bench, NUMBERED};

#[test]
fn json_is_one_line_on_stdout_and_the_same_in_the_file() {
    let bench = Bench::new();
    let finished = bench
        .start_load(&format!("{} {NUMBERED} -n 5 --out r.json --name nightly --seed 9", bench.http_server("")))
        .finish();
    assert_eq!((finished.stdout.lines().count(), &finished.stdout), (1, &bench.read("r.json")));
    let report: Value = serde_json::from_str(&finished.stdout).unwrap();
    assert_eq!(
        (&report["format"], &report["run"]["name"], &report["run"]["seed"]),
        (&1.into(), &"nightly".into(), &9.into())
    );
    assert_eq!(report["steps"][0]["failure_latency_ms"].get("p50"), Some(&Value::Null));
    assert!(!finished.stderr.contains("INFO"), "logs are quiet by default");
}

#[test]
fn the_terminal_report_fits_a_screen_and_marks_thin_percentiles() {
    let bench = Bench::new();
    let finished = bench.cli(&format!("run {} {NUMBERED} --tool fail -n 60 -v", bench.http_server("")));
    let lines: Vec<_> = finished.stdout.lines().collect();
    assert!(lines[0].starts_with("COMPLETED   30 of 60 calls succeeded (50%)"), "{}", finished.stdout);
    // Advice takes a second line, so there must be room for that on uneven latency too.
    let screen = 30 - usize::from(!finished.stdout.contains("Latency is uneven"));
    assert!(lines.len() <= screen && lines.iter().all(|line| line.chars().count() <= 100), "{}", finished.stdout);
    let row: Vec<_> = lines.iter().find(|line| line.starts_with("echo")).unwrap().split_whitespace().collect();
    assert_eq!(
        (&row[..4], row[4].ends_with('*'), row[5].ends_with('*')),
        (&["echo", "30", "0", "30"][..], false, true)
    );
    assert!(lines.iter().any(|line| line.contains("30  fail  tool_error  item-")), "{}", finished.stdout);
    assert!(finished.stderr.contains("run{id=") && finished.stderr.contains("agent{name="), "{}", finished.stderr);
}

#[test]
fn progress_is_a_plain_line_where_there_is_no_terminal() {
    let bench = Bench::new();
    let mut run = bench.start_load(&format!("{} {NUMBERED} --duration 1h", bench.http_server("")));
    run.await_stderr("59m58s left: ");
}

#[test]
fn secrets_stay_out_even_when_the_target_echoes_them() {
    let echo_all = |exchange: &crate::support::scripted::Exchange| {
        exchange.reply(
            "403 Forbidden",
            format!(
                "\x1b[2J {:?} {}",
                exchange.request.headers["authorization"], exchange.request.body["params"]["arguments"]
            ),
        );
    };
    let mut bench = Bench::new();
    bench.env = vec![("TOKEN", "env\"5ecre7"), ("RUST_LOG", "trace")];
    for (server, code) in [(Scripted::modern(echo_all), 2), (Scripted::start(echo_all), 3)] {
        let flags = r#"--tool t --args '{"key":"${env.TOKEN}"}' -H 'Authorization: Bearer head-5ecre7' -n 3"#;
        let outputs = "--out r.json --html r.html --csv r.csv --prometheus r.prom --records r.jsonl";
        let finished = bench.cli(&format!("run {}?key=url-5ecre7 {flags} {outputs}", server.url));
        let all = [finished.stdout.clone(), bench.all_files(), finished.exited(code)].concat();
        assert!(all.contains("***") && !all.contains("5ecre7") && !all.contains('\x1b'), "{all}");
        assert_eq!(server.requests("server/discover")[0].headers["authorization"], "Bearer head-5ecre7");
    }
}

#[test]
fn a_closed_stdout_loses_neither_the_file_nor_the_exit_code() {
    let bench = Bench::new();
    let mut run = bench.start(&format!("run {} {NUMBERED} -n 5 --out r.json", bench.http_server("")));
    run.close_stdout();
    run.finish().exited(0);
    assert!(bench.read("r.json").starts_with(r#"{"format":1"#));
}

#[cfg(target_os = "linux")]
#[test]
fn a_full_disk_still_leaves_the_report_on_the_terminal() {
    let bench = Bench::new();
    let finished = bench
        .cli(&format!("run {} {NUMBERED} -n 5 --out /dev/full --records /dev/full --csv r.csv", bench.http_server("")));
    assert!(finished.stdout.starts_with("COMPLETED"));
    assert_eq!((finished.exited(1).matches("No space left").count(), bench.read("r.csv").lines().count()), (2, 3));
}

#[test]
fn the_help_shows_a_variable_as_it_is_typed() {
    assert!(Bench::new().cli("run --help").stdout.contains("item-${n}"));
}

#[test]
fn an_output_that_cannot_be_had_is_found_before_the_load_and_costs_no_file() {
    let (mut bench, server) = (Bench::new(), Scripted::modern(|exchange| exchange.answer_as_modern()));
    bench.write("kept", "old");
    for (flags, said) in [
        ("--html missing/r.html", "cannot write there"),
        ("--records .", "it is a folder"),
        ("--csv same --prometheus ./same", "two outputs"),
        (&format!("--metrics-listen {}", server.origin().trim_start_matches("http://")), "free port"),
        ("--tool other", "no tool named"),
    ] {
        let stderr = bench
            .cli(&format!(
                "run {} --tool t --out r.json {flags} {}",
                server.url,
                if flags.contains("records") { "" } else { "--records kept" }
            ))
            .exited(4);
        assert!(stderr.contains(said), "{stderr}");
    }
    bench.env = vec![("MCPRAMP_HOME", "kept")];
    assert!(bench.cli(&format!("run {} --tool t", server.url)).exited(4).contains("--no-history"));
    assert_eq!((server.requests("tools/call").len(), bench.all_files()), (0, "old".into()));
}

#[test]
fn every_output_is_rendered_from_the_saved_report() {
    let bench = Bench::new();
    let outputs = |name| format!("--html {name}.html --csv {name}.csv --prometheus {name}.prom --out {name}.json");
    let run = bench.cli(&format!("run {} {NUMBERED} --tool fail -n 90 {}", bench.http_server(""), outputs("a")));
    assert_eq!(bench.cli_with_input(&format!("report - {}", outputs("b")), &bench.read("a.json")).stdout, run.stdout);
    for kind in ["html", "csv", "prom", "json"] {
        let [first, second] = ["a", "b"].map(|name| bench.read(&format!("{name}.{kind}")));
        assert!(first.len() > 300 && first == second, "{kind}");
    }
}

#[test]
fn an_output_to_our_own_stdout_is_added_to_the_log_that_it_goes_to() {
    let bench = Bench::new();
    let run = format!(
        "{} run {} --tool sleep -n 2 --csv - --records /dev/stderr",
        env!("CARGO_BIN_EXE_mcpramp"),
        bench.http_server("")
    );
    bench.spawn("sh", &format!("-c '(echo earlier; {run}) >log 2>&1'")).finish().exited(0);
    let log = bench.read("log");
    assert!(
        log.starts_with("earlier\n") && ["\nrun_id,", "\nCOMPLETED", "\n{\"n\":"].iter().all(|part| log.contains(part)),
        "{log}"
    );
}

#[test]
fn a_log_can_end_with_the_report_and_stdout_holds_one_thing_only() {
    let bench = Bench::new();
    let run = |flags| bench.cli(&format!("run {} {NUMBERED} -n 5 {flags}", bench.http_server("")));
    let logged = run("--json-last --out /dev/full");
    let last = logged.stderr.lines().last().unwrap();
    assert!(logged.stdout.is_empty() && bench.cli_with_input("report -", last).stdout.contains("5 of 5"));
    assert_eq!(run("--records -").stdout.lines().count(), 5);
    assert!(run("--json --csv -").exited(4).contains("two outputs"));
}
