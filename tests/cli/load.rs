//! The schedule, the caps and the closed model, as the target sees them.

use std::collections::HashSet;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use mcpramp::report::Percentile;

use crate::support::scripted::Scripted;
use crate::support::{Bench, NUMBERED, errors, wait_until};

#[test]
fn traffic_depends_on_the_seed_and_not_on_the_fleet() {
    let traffic = |seed: u64, agents: usize| {
        let bench = Bench::new();
        bench.write("rows.jsonl", (0..500).map(|row| format!("{{\"text\": \"{row}\"}}\n")).collect::<String>());
        bench.write("others.jsonl", (0..500).map(|row| format!("{{\"text\": \"other {row}\"}}\n")).collect::<String>());
        let mix = "--tool echo=3 --args-file rows.jsonl --tool fail=1 --args-file others.jsonl";
        let line = format!(
            "{} {mix} --stage 200ms:400 --stage 200ms:400 --arrivals poisson --seed {seed}",
            bench.http_server("")
        );
        let report = bench.load(&format!("{line} {}", bench.agents(agents)), 0);
        assert_eq!((report.instances.succeeded, report.instances.failed), (90, 30));
        [bench.logged("echo"), bench.logged("fail")].concat().into_iter().collect::<HashSet<_>>()
    };
    let alone = traffic(7, 0);
    assert_eq!(alone.len(), 120, "no row comes twice before all have come once");
    assert_eq!(alone, traffic(7, 7));
    assert_ne!(alone, traffic(8, 0));
}

#[test]
fn a_rate_below_one_a_second_leaves_most_agents_idle() {
    let bench = Bench::new();
    let report =
        bench.load(&format!("{} {NUMBERED} --rate 0.1 --duration 1s {}", bench.http_server(""), bench.agents(3)), 0);
    assert_eq!(report.agents.iter().map(|agent| agent.instances).collect::<Vec<_>>(), [1, 0, 0]);
    assert_eq!((bench.logged("echo"), report.agents[1].latency_ms.p50), (vec!["item-0".to_owned()], None));
}

#[test]
fn users_run_each_number_once_after_a_counted_warm_up() {
    let bench = Bench::new();
    let report = bench
        .cli(&format!("run {} {NUMBERED} -n 53 -w 4 -c 5 --json {}", bench.http_server(""), bench.agents(2)))
        .report(0);
    assert_eq!((report.warmup.succeeded, report.instances.succeeded), (4, 53));
    let mut numbers: Vec<u64> = bench.logged("echo item-").iter().map(|n| n.parse().unwrap()).collect();
    assert!(numbers[..4].iter().all(|n| *n < 4), "the warm-up ends before the run begins");
    numbers.sort_unstable();
    assert_eq!(numbers, Vec::from_iter(0..57));
}

#[test]
fn a_single_user_leaves_the_other_agents_without_workers() {
    let bench = Bench::new();
    let report =
        bench.cli(&format!("run {} {NUMBERED} -n 20 --json {}", bench.http_server(""), bench.agents(2))).report(0);
    assert_eq!(
        report.agents.iter().map(|agent| (agent.workers, agent.instances)).collect::<Vec<_>>(),
        [(1, 20), (0, 0)]
    );
}

#[test]
fn users_on_a_ramp_are_counted_as_they_start() {
    let bench = Bench::new();
    let line = format!(
        r#"{} --tool sleep --args '{{"ms":30}}' -c 6 --duration 1500ms --ramp 300ms -w 200ms --json"#,
        bench.http_server("")
    );
    let report = bench.cli(&format!("run {line}")).report(0);
    assert_eq!(bench.logged("sleep").len() as u64, report.warmup.scheduled + report.instances.succeeded);
    assert_eq!((report.instances.scheduled, report.instances.peak_active), (report.instances.succeeded, 6));
    assert_eq!(report.timeline.iter().map(|point| point.offered).sum::<u64>(), report.instances.scheduled);
}

#[test]
fn waiting_for_a_capped_connection_is_latency_and_not_service_time() {
    let server = Scripted::modern(|call| {
        if call.ordinal == 0 {
            std::thread::sleep(Duration::from_secs(1));
        }
        call.reply("200 OK", call.success());
    });
    let report = Bench::new().load(&format!("{} --tool t --rate 100 --duration 500ms --connections 1", server.url), 0);
    let step = &report.steps[0];
    assert!(step.latency_ms.min > Some(500.0) && step.service_ms.p50 < step.latency_ms.min, "{step:?}");
    assert_eq!(server.requests("tools/call").iter().map(|call| call.connection).collect::<HashSet<_>>().len(), 1);
}

#[test]
fn a_target_that_fills_the_cap_fails_the_run() {
    let server = Scripted::modern(|_| {});
    let bench = Bench::new();
    let line = format!(
        "{} --tool t --rate 200 --duration 200ms --timeout 3s --max-in-flight 6 {}",
        server.url,
        bench.agents(2)
    );
    let report = bench.load(&line, 2);
    assert_eq!(
        (report.instances.dropped, errors(&report), server.requests("tools/call").len()),
        (34, vec![("timeout", 6)], 6)
    );
    assert!(report.failures[0].contains("--max-in-flight"));
    assert_eq!(report.instances.latency_ms.lower_bounds, Percentile::ALL);
}

#[test]
fn all_that_is_due_is_in_flight_at_once_however_slow_the_target() {
    static ARRIVED: AtomicUsize = AtomicUsize::new(0);
    let server = Scripted::modern(|call| {
        ARRIVED.fetch_add(1, SeqCst);
        wait_until(|| ARRIVED.load(SeqCst) == 40);
        std::thread::sleep(Duration::from_millis(150));
        call.reply("200 OK", call.success());
    });
    let bench = Bench::new();
    let report = bench.load(&format!("{} --tool t --rate 100 --duration 400ms {}", server.url, bench.agents(2)), 0);
    assert_eq!((report.instances.succeeded, report.instances.peak_active), (40, 40));
}

#[test]
fn running_out_of_descriptors_is_the_generators_fault() {
    let server = Scripted::modern(|_| {});
    let run = format!(
        "run {} --tool t --rate 400 --duration 500ms --timeout 2s --max-in-flight 200 --threads 1 -w 0 --json",
        server.url
    );
    let report = Bench::new()
        .spawn("sh", &format!("-c 'ulimit -n 64; exec {} {run}'", env!("CARGO_BIN_EXE_mcpramp")))
        .finish()
        .report(7);
    assert!(report.steps[0].errors["generator"] > 100 && !report.steps[0].errors.contains_key("connect"));
    assert!(report.validity_problems.iter().any(|problem| problem.contains("descriptors")));
}
