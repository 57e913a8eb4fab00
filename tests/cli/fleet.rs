//! Separate agents: what they refuse, and what the report says when one stalls or dies.

use std::time::Duration;

use mcpramp::report::{AgentStatus, Status};
use rustix::process::Signal;

use crate::support::{Bench, NUMBERED, Process, wait_until};

fn agent(bench: &Bench) -> (Process, String) {
    let mut agent = bench.start_agent();
    let flag = agent.first_line().replace("listening on", "--agent");
    (agent, flag)
}

#[test]
fn an_agent_neither_listens_beyond_loopback_nor_starts_programs() {
    let bench = Bench::new();
    for address in ["0.0.0.0:0", "[::]:0"] {
        assert!(bench.cli(&format!("agent --listen {address}")).exited(4).contains("loopback"));
    }
    assert!(
        bench
            .cli(&format!("run {} -- touch started", bench.agents(1)))
            .exited(3)
            .contains("does not start stdio servers")
    );
    assert!(!bench.path("started").exists());
}

#[test]
fn a_busy_agent_says_whose_run_it_has_and_is_free_once_that_controller_dies() {
    let bench = Bench::new();
    let (url, agent) = (bench.http_server(""), bench.agents(1));
    assert!(bench.cli(&format!("run {url} {agent} {agent}")).exited(3).contains("named twice"));
    let short_run = || bench.start_load(&format!("{url} --tool sleep -n 1 {agent}")).finish();
    wait_until(|| short_run().code == Some(0));

    let first = bench.start_load(&format!("{url} {NUMBERED} --rate 50 --duration 1h {agent}"));
    wait_until(|| !bench.logged("echo").is_empty());
    assert!(short_run().exited(3).contains("busy with run"));
    first.signal(Signal::KILL);
    wait_until(|| short_run().code == Some(0));
}

#[test]
fn an_agent_stops_its_load_when_the_controller_freezes() {
    let bench = Bench::new();
    let mut agent = bench.start("agent --listen 127.0.0.1:0 --once --log-json");
    let flag = agent.first_line().replace("listening on", "--agent");
    let run = bench.start_load(&format!("{} {NUMBERED} --rate 50 --duration 1h {flag}", bench.http_server("")));
    wait_until(|| !bench.logged("echo").is_empty());
    run.signal(Signal::STOP);
    let log = agent.finish().exited(0);
    let last: serde_json::Value = serde_json::from_str(log.lines().last().unwrap()).unwrap();
    assert!(last["fields"]["reason"].as_str().unwrap().contains("fell silent"), "{log}");
    assert_eq!([&last["spans"][0]["name"], &last["spans"][1]["name"]], ["agent", "run"]);
}

#[test]
fn a_stalled_agent_makes_the_run_invalid_and_its_lag_is_in_the_latency() {
    let bench = Bench::new();
    let (agent, flag) = agent(&bench);
    let run = bench.start_load(&format!("{} {NUMBERED} --rate 100 --duration 4s {flag}", bench.http_server("")));
    wait_until(|| !bench.logged("echo").is_empty());
    agent.signal(Signal::STOP);
    std::thread::sleep(Duration::from_secs(1));
    agent.signal(Signal::CONT);
    let finished = run.finish();
    let report = finished.report(7);
    assert!(report.lag_ms.max > Some(900.0) && report.instances.latency_ms.max >= report.lag_ms.max);
    assert_eq!(report.timeline[..4].iter().map(|point| point.offered).collect::<Vec<_>>(), [100; 4]);
    assert!(report.to_string().starts_with("INVALID"));
}

#[test]
fn what_a_dead_agent_never_reported_is_lost() {
    let bench = Bench::new();
    let (doomed, flag) = agent(&bench);
    let run = bench.start_load(&format!(
        "{} {NUMBERED} --rate 100 --duration 4s {flag} {}",
        bench.http_server(""),
        bench.agents(1)
    ));
    wait_until(|| !bench.logged("echo").is_empty());
    doomed.signal(Signal::KILL);
    let report = run.finish().report(7);
    let [lost, finished] = &report.agents[..] else { panic!("{:?}", report.agents) };
    assert_eq!((lost.status, finished.status, finished.instances), (AgentStatus::Lost, AgentStatus::Finished, 200));
    assert_eq!(
        (report.run.status, report.instances.scheduled, report.instances.lost),
        (Status::Completed, 400, 200 - lost.instances)
    );
}

#[test]
fn a_run_whose_only_agent_shuts_down_is_aborted() {
    let bench = Bench::new();
    let (agent, flag) = agent(&bench);
    let run = bench.start_load(&format!("{} {NUMBERED} --rate 100 --duration 1h {flag}", bench.http_server("")));
    wait_until(|| bench.logged("echo").len() >= 10);
    agent.signal(Signal::TERM);
    agent.finish().exited(0);
    let report = run.finish().report(7);
    assert_eq!(report.run.status, Status::Aborted);
    assert!(report.instances.succeeded >= 9 && report.instances.scheduled < 360_000);
}
