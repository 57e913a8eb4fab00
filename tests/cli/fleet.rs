//! Separate agents: what they refuse, and what the report says when one stalls or dies.

use std::time::Duration;

use mcpramp::report::{AgentStatus, Status};
use rustix::process::Signal;

use crate::support::relay::Relay;
use crate::support::{Bench, NUMBERED, Process, wait_until};

fn agent(bench: &Bench) -> (Process, String) {
    let mut agent = bench.start_agent();
    let flag = agent.first_line().replace("listening on", "--agent");
    (agent, flag)
}

fn numbers_seen(bench: &Bench) -> Vec<u64> {
    let mut numbers: Vec<_> = bench.logged("echo item-").iter().map(|n| n.parse().unwrap()).collect();
    numbers.sort_unstable();
    numbers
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
    assert!(last["fields"]["reason"].as_str().unwrap().contains("lease lapsed"), "{log}");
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
fn the_survivor_takes_over_from_a_dead_or_frozen_agent_and_no_arrival_is_sent_twice() {
    let scenes = [Signal::KILL, Signal::STOP].map(|signal| {
        let bench = Bench::new();
        let (doomed, flag) = agent(&bench);
        let run = bench.start_load(&format!(
            "{} {NUMBERED} --rate 60 --duration 14s {flag} {}",
            bench.http_server(""),
            bench.agents(1)
        ));
        wait_until(|| !bench.logged("echo").is_empty());
        doomed.signal(signal);
        (bench, doomed, run)
    });
    for (bench, doomed, mut run) in scenes {
        run.await_stderr("lost an agent");
        doomed.signal(Signal::CONT);
        let (report, seen) = (run.finish().report(7), numbers_seen(&bench));
        let [lost, heir] = &report.agents[..] else { panic!("{:?}", report.agents) };
        assert_eq!(
            (lost.status, heir.status, report.run.status),
            (AgentStatus::Lost, AgentStatus::Finished, Status::Completed)
        );
        let first_inherited = (lost.handed_over_at_s.unwrap() * 60.0).ceil() as u64;
        assert!(seen.is_sorted_by(|a, b| a < b) && (first_inherited..840).all(|n| seen.contains(&n)), "{seen:?}");
        assert_eq!(
            (report.instances.scheduled, report.instances.lost),
            (840, first_inherited.div_ceil(2) - lost.instances)
        );
        assert!(seen.len() as u64 <= report.instances.succeeded + 60, "what it owed when it came back stayed unsent");
    }
}

#[test]
fn streams_that_break_again_and_again_lose_nothing_and_double_nothing() {
    let bench = Bench::new();
    let relay = Relay::new(&bench.agents(1), |_| {});
    let run = bench.start_load(&format!(
        "{} {NUMBERED} --rate 100 --duration 5s --records all.jsonl {}",
        bench.http_server(""),
        relay.flag
    ));
    for calls in [1, 130, 260, 390, 499] {
        wait_until(|| bench.logged("echo").len() >= calls);
        relay.cut();
    }
    let report = run.finish().report(0);
    assert_eq!(
        (report.instances.succeeded, bench.read("all.jsonl").lines().count(), numbers_seen(&bench)),
        (500, 500, (0..500).collect())
    );
    assert!(report.agents[0].reconnections >= 2);
}

#[test]
fn an_agent_of_another_version_is_refused_and_one_with_a_corrupt_histogram_is_dropped() {
    fn spoil(bytes: &mut [u8], sound: &[u8]) {
        if let Some(at) = bytes.windows(sound.len()).position(|window| window == sound) {
            bytes[at + sound.len() - 1] ^= 1;
        }
    }
    let bench = Bench::new();
    let (url, sound) = (bench.http_server(""), bench.agents(1));
    let other = Relay::new(&bench.agents(1), |bytes| spoil(bytes, env!("CARGO_PKG_VERSION").as_bytes()));
    assert!(bench.cli(&format!("run {url} {NUMBERED} {sound} {}", other.flag)).exited(3).contains("it is version"));

    // The buckets of the size of a result's text: two bytes, of which the first says 77.
    let corrupt = Relay::new(&bench.agents(1), |bytes| spoil(bytes, &[0x0a, 2, 77]));
    let report = bench.load(
        &format!(
            r#"{url} --tool echo --args '{{"text":"{}"}}' --rate 40 --duration 2s {sound} {}"#,
            "x".repeat(77),
            corrupt.flag
        ),
        7,
    );
    let losses: Vec<_> = report.agents.iter().map(|agent| agent.loss.as_deref()).collect();
    assert_eq!(
        (losses, report.instances.succeeded),
        (vec![None, Some("a message was malformed: a histogram is corrupt")], 40)
    );
}

#[test]
fn agents_that_never_come_are_named_and_spare_ones_are_done_without() {
    let bench = Bench::new();
    let (url, present, (gone, absent)) =
        (bench.http_server(""), bench.agents(1).replace("127.0.0.1", "localhost"), agent(&bench));
    gone.signal(Signal::STOP);
    let run = |count| {
        bench
            .start_load(&format!("{url} {NUMBERED} -n 4 {present} {absent} --expect-agents {count} --expect-within 4s"))
            .finish()
    };
    let stderr = run(2).exited(3);
    assert!(stderr.contains("only 1 of 2 agents") && stderr.contains(&absent.replace("--", "")), "{stderr}");
    drop(gone);
    assert_eq!(run(1).report(0).agents.len(), 1);
}

#[test]
fn an_agent_raises_its_limit_on_descriptors_and_refuses_users_that_would_not_fit() {
    let bench = Bench::new();
    let line = format!(
        "-c 'ulimit -Sn 40; ulimit -Hn 300; exec {} agent --listen 127.0.0.1:0'",
        env!("CARGO_BIN_EXE_mcpramp")
    );
    let load = format!("{} {NUMBERED} -n 600 --agent {}", bench.http_server(""), bench.keep(bench.spawn("sh", &line)));
    assert!(bench.start_load(&format!("{load} -c 250")).finish().exited(3).contains("descriptors and ports for 200"));
    assert!(bench.logged("echo").is_empty());
    let report = bench.load(&format!("{load} -c 100"), 0);
    assert_eq!(
        (report.instances.succeeded, report.agents[0].sockets, report.agents[0].cpu_s > Some(0.0)),
        (600, 200, true)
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

#[test]
fn an_agent_that_no_controller_comes_to_gives_up() {
    assert!(
        Bench::new().cli("agent --listen 127.0.0.1:0 --once --wait 100ms").exited(3).contains("no controller came")
    );
}

#[test]
fn the_teardown_is_walked_by_whichever_agent_is_left_or_comes_back() {
    let bench = Bench::new();
    bench.write("s.yaml", "steps: [{tool: sleep, args: {ms: 20}}]\nteardown: [{tool: echo, args: {text: torn}}]");
    let ((idle, flag), url) = (agent(&bench), bench.http_server(""));
    let paused = bench.start_load(&format!("s.yaml --url {url} --duration 1h"));
    // Before its first call it has given no lease, and would go on after the pause.
    wait_until(|| !bench.logged("sleep").is_empty());
    paused.signal(Signal::STOP);
    let before = bench.logged("sleep").len();
    let run = bench.start_load(&format!("s.yaml --url {url} -c 1 --duration 2s {} {flag}", bench.agents(1)));
    wait_until(|| bench.logged("sleep").len() > before + 30);
    idle.signal(Signal::KILL);
    assert_eq!(run.finish().report(0).undone.teardown, None);

    std::thread::sleep(Duration::from_secs(6));
    paused.signal(Signal::CONT);
    let report = paused.finish().report(7);
    assert!(report.agents[0].loss.as_ref().unwrap().starts_with("the controller was paused"), "{report}");
    assert_eq!((report.undone.teardown, bench.logged("echo torn").len()), (None, 2));
}

#[test]
fn a_cap_on_the_fleet_moves_to_the_heir_and_a_loss_in_the_cooldown_costs_nothing() {
    let bench = Bench::new();
    let ((doomed, flag), (heir, other)) = (agent(&bench), agent(&bench));
    let load = r#"--tool sleep --args '{"ms":1000}' --rate 20 --max-in-flight 36 --duration 9s --cooldown 1h"#;
    let mut run = bench.start_load(&format!("{} {load} {flag} {other}", bench.http_server("")));
    wait_until(|| !bench.logged("sleep").is_empty());
    doomed.signal(Signal::TERM);
    run.await_stderr("cooling down");
    heir.signal(Signal::TERM);
    let report = run.finish().report(7);
    assert_eq!(
        (report.run.status, report.agents[1].status, report.instances.dropped),
        (Status::Completed, AgentStatus::Finished, 0)
    );
}
