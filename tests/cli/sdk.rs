//! Load against rmcp, held against the server's own log.

use mcpramp::report::Report;

use crate::support::{Bench, NUMBERED, errors, is_running, tls};

const MODERN: &str = "2026-07-28";
const LEGACY: &str = "2025-11-25";

/// Runs a ramp with a warm-up over rows of arguments, and checks that each row arrived once.
fn ramp(bench: &Bench, target: &str) -> Report {
    let rows: Vec<_> = (0..160).map(|row| format!("{row:03}")).collect();
    bench.write("queries.jsonl", rows.iter().map(|row| format!("{{\"text\": \"{row}\"}}\n")).collect::<String>());
    let flags = "--tool echo --args-file queries.jsonl --rate 200 --duration 1s --ramp 250ms --warmup 500ms --json";
    let report = bench.cli(&format!("run {flags} {target}")).report(0);
    assert_eq!((report.warmup.succeeded, report.instances.succeeded, report.steps[0].round_trips), (10, 150, 150));
    let mut arrived = bench.logged("echo");
    arrived.sort();
    assert_eq!(arrived, rows);
    assert_eq!(
        (report.server.as_ref().unwrap().name.as_deref(), report.steps[0].tokens.max),
        (Some("sdk"), Some(0.75))
    );
    assert!(report.discovery.as_ref().unwrap().cold_start_ms > 0.0 && report.warmup.first_call_ms.is_some());
    report
}

#[test]
fn two_agents_share_a_ramp_over_http_in_both_eras() {
    for (options, protocol) in [("", MODERN), ("--json", MODERN), ("--newest 2025-11-25", LEGACY)] {
        let bench = Bench::new();
        let report = ramp(&bench, &format!("{} {}", bench.http_server(options), bench.agents(2)));
        assert_eq!(
            (report.server.as_ref().unwrap().protocol.as_str(), report.server.as_ref().unwrap().transport.as_str()),
            (protocol, "http/1.1")
        );
        assert_eq!(report.agents.iter().map(|agent| agent.instances).collect::<Vec<_>>(), [75, 75]);
        // One for discovery, and eight for the load.
        let sessions = if protocol == LEGACY { 9 } else { 0 };
        assert_eq!((bench.logged("opened").len(), bench.logged("closed").len()), (sessions, sessions));
    }
}

#[test]
fn a_ramp_runs_over_stdio_in_both_eras_and_leaves_no_process() {
    for (options, protocol) in [("", MODERN), ("--newest 2025-11-25", LEGACY)] {
        let bench = Bench::new();
        let report = ramp(&bench, &format!("-- {}", bench.stdio_server(options)));
        assert_eq!(
            (report.server.as_ref().unwrap().protocol.as_str(), report.server.as_ref().unwrap().transport.as_str()),
            (protocol, "stdio")
        );
        assert!(!bench.logged("pid").iter().any(|pid| is_running(pid)));
    }
}

#[test]
fn each_revision_can_be_pinned() {
    let bench = Bench::new();
    for target in [bench.http_server(""), format!("-- {}", bench.stdio_server(""))] {
        for revision in ["2024-11-05", "2025-03-26", "2025-06-18", LEGACY, MODERN] {
            let report = bench.load(&format!("{NUMBERED} -n 5 --protocol {revision} {target}"), 0);
            assert_eq!((report.server.as_ref().unwrap().protocol.as_str(), report.instances.succeeded), (revision, 5));
        }
    }
    let old = bench.http_server("--newest 2025-06-18");
    assert!(bench.cli(&format!("run {old} --protocol {MODERN}")).exited(3).contains("--protocol"));
}

#[test]
fn tls_needs_a_trusted_certificate_for_the_right_name() {
    let bench = Bench::new();
    let plain = bench.http_server("");
    for (name, is_self_signed) in
        [("localhost", false), ("localhost", true), ("elsewhere.test", false), ("elsewhere.test", true)]
    {
        let front = tls::front(&plain, name, is_self_signed);
        bench.write("ca.pem", &front.root);
        let line = format!("{} {NUMBERED} -n 20 -c 2", front.url);
        assert!(bench.start_load(&line).finish().exited(3).contains("--cacert"));
        assert_eq!(bench.load(&format!("{line} --insecure"), 0).instances.succeeded, 20);
        bench.start_load(&format!("{line} --cacert ca.pem")).finish().exited(if name == "localhost" { 0 } else { 3 });
    }
}

#[test]
fn replies_over_stdio_may_overtake() {
    let bench = Bench::new();
    let mix = r#"--tool sleep --args '{"ms":600000}' --tool echo --args '{"text":"a"}'"#;
    let report = bench.load(&format!("{mix} --rate 40 --duration 500ms --timeout 3s -- {}", bench.stdio_server("")), 0);
    assert_eq!((errors(&report), report.steps[1].ok), (vec![("timeout", 10)], 10));
}

#[test]
fn a_timeout_stops_the_servers_work_in_each_era_and_transport() {
    for (is_http, options) in [(true, ""), (true, "--newest 2025-11-25"), (false, ""), (false, "--newest 2025-11-25")] {
        let bench = Bench::new();
        let target = if is_http { bench.http_server(options) } else { format!("-- {}", bench.stdio_server(options)) };
        let run = bench.start_load(&format!(
            r#"--tool sleep --args '{{"ms":600000}}' --rate 0.1 --duration 1h --timeout 1s {target}"#
        ));
        crate::support::wait_until(|| !bench.logged("cancelled").is_empty());
        drop(run);
    }
}

#[test]
fn without_a_tool_only_read_only_ones_with_known_arguments_are_called() {
    let bench = Bench::new();
    let finished = bench.start_load(&format!("{} -n 6", bench.http_server(""))).finish();
    assert_eq!(finished.report(0).plan.choice.unwrap().chosen, ["sleep"]);
    assert!(finished.stderr.contains("echo (needs `text`)") && finished.stderr.contains("wipe (not marked read-only)"));
    assert_eq!((bench.logged("sleep"), bench.logged("wipe").len()), (vec!["1".to_owned(); 6], 0));
}

#[test]
fn a_stdio_server_gets_only_the_environment_that_it_is_given() {
    let mut bench = Bench::new();
    bench.env = vec![("GIVEN", "value-1"), ("WITHHELD", "value-2")];
    let tools = ["GIVEN", "SET", "PATH", "WITHHELD"]
        .map(|name| format!(r#"--tool getenv --args '{{"text":"{name}"}}'"#))
        .join(" ");
    let report = bench.load(&format!("{tools} -n 4 --env GIVEN --env SET=1 -- {}", bench.stdio_server("")), 0);
    assert_eq!(report.steps.iter().map(|step| step.ok).collect::<Vec<_>>(), [1, 1, 1, 0]);
}

#[test]
fn a_stdio_server_that_starts_slowly_is_not_taken_for_a_legacy_one() {
    let bench = Bench::new();
    let report = bench.load(
        &format!("{NUMBERED} -n 2 -- sh -c '[ -e warm ] || sleep 2.5; touch warm; exec {}'", bench.stdio_server("")),
        0,
    );
    assert_eq!((report.server.as_ref().unwrap().protocol.as_str(), report.instances.succeeded), (MODERN, 2));
    assert!(report.discovery.as_ref().unwrap().cold_start_ms >= 2500.0);
}

#[test]
fn a_stdio_server_that_ignores_the_probe_is_taken_for_a_legacy_one() {
    let bench = Bench::new();
    let deaf = format!("grep --line-buffered -v -e server/discover -e cancelled | {}", bench.stdio_server(""));
    assert_eq!(bench.load(&format!("{NUMBERED} -n 2 -- sh -c '{deaf}'"), 0).server.as_ref().unwrap().protocol, LEGACY);
}

#[test]
fn a_crash_fails_the_call_with_its_cause_and_the_server_is_started_again() {
    let bench = Bench::new();
    let report = bench.load(
        &format!("--tool crash {NUMBERED} --args '{{\"text\":\"a\"}}' -n 2 --seed 1 -- {}", bench.stdio_server("")),
        0,
    );
    assert_eq!((errors(&report), report.steps[1].ok), (vec![("connect", 1)], 1));
    assert!(
        report.errors[0].message.ends_with("(exit status: 9), saying: out of cheese"),
        "{}",
        report.errors[0].message
    );
    assert_eq!(bench.logged("pid").len(), 3, "one for discovery, one that crashed, and one after it");
}

#[test]
fn the_demo_runs_on_two_agents() {
    let report = Bench::new().cli("demo --json").report(0);
    assert_eq!((report.agents.len(), report.steps.len(), report.instances.scheduled), (2, 4, 2400));
    assert_eq!(
        report.errors.iter().map(|group| (group.step.as_str(), group.class.as_str())).collect::<Vec<_>>(),
        [("check_stock", "tool_error")]
    );
}
