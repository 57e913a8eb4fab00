//! Ctrl-C, SIGTERM, and the processes that must not outlive a run.

use mcpramp::report::Status;
use rustix::process::Signal;

use crate::support::scripted::Scripted;
use crate::support::{Bench, NUMBERED, is_running, wait_until};

#[test]
fn a_cancelled_run_reports_exactly_what_was_sent() {
    for (signal, load) in [(Signal::INT, "--rate 100"), (Signal::TERM, "-c 2"), (Signal::QUIT, "-c 1")] {
        let bench = Bench::new();
        let line =
            format!("{} {NUMBERED} {load} --duration 1h {}", bench.http_server("--newest 2025-11-25"), bench.agents(2));
        let run = bench.start_load(&line);
        wait_until(|| bench.logged("echo").len() >= 20);
        run.signal(signal);
        let report = run.finish().report(130);
        let arrived = bench.logged("echo").len() as u64;
        assert_eq!(
            (report.run.status, report.instances.scheduled, report.instances.succeeded),
            (Status::Cancelled, arrived, arrived)
        );
        assert_eq!(bench.logged("opened").len(), bench.logged("closed").len());
    }
}

#[test]
fn a_cancelled_try_begins_no_further_step_but_tidies_up() {
    let (bench, (release, released)) = (Bench::new(), std::sync::mpsc::channel::<()>());
    let released = std::sync::Mutex::new(released);
    let api = Scripted::start(move |exchange| {
        if exchange.request.path == "/make" {
            _ = released.lock().unwrap().recv();
        }
        exchange.reply("200 OK", r#"{"id": 7}"#)
    });
    let steps = "[{post: /make, capture: {id: $.id}}, {post: /buy}, {delete: '/t/${id}', always: true}]";
    bench.write("s.yaml", format!("base_url: {}\nsteps: {steps}\nteardown: [get: /end]", api.origin()));
    let mut trying = bench.spawn(env!("CARGO_BIN_EXE_mcpramp"), "-v try s.yaml");
    wait_until(|| api.requests_to("/make").len() == 1);
    trying.signal(Signal::INT);
    trying.await_stderr("the walk is called off");
    drop(release);
    let finished = trying.finish();
    assert_eq!(["/buy", "/t/7", "/end"].map(|path| api.requests_to(path).len()), [0, 1, 1]);
    assert!(finished.code == Some(130) && finished.stdout.contains("was cancelled"), "{}", finished.stdout);
}

/// A server that starts a child of its own, and outlasts both the end of its input and SIGTERM.
fn stubborn(bench: &Bench) -> String {
    format!(
        r#"-- sh -c 'trap "" TERM; sleep 600 & printf "pid $!\npid $$\n" >> calls.log; {}; wait'"#,
        bench.stdio_server("")
    )
}

fn assert_all_end(bench: &Bench) {
    assert!(bench.logged("pid").len() >= 3);
    wait_until(|| !bench.logged("pid").iter().any(|pid| is_running(pid)));
}

#[test]
fn calls_that_outlast_the_grace_are_interrupted_and_no_process_is_left() {
    for signals in [1, 2] {
        let bench = Bench::new();
        let mut run = bench.start_load(&format!(
            r#"--tool sleep --args '{{"ms":600000}}' -c 3 -n 9 --timeout 1h {}"#,
            stubborn(&bench)
        ));
        wait_until(|| bench.logged("sleep").len() == 3);
        for _ in 0..signals {
            run.signal(Signal::INT);
            run.await_stderr("Stopping");
        }
        let counts = run.finish().report(130).instances;
        assert_eq!((counts.scheduled, counts.interrupted, counts.latency_ms.count), (3, 3, 0));
        assert_all_end(&bench);
    }
}

#[test]
fn a_stubborn_server_is_ended_with_its_children_after_a_whole_run() {
    let bench = Bench::new();
    bench.load(&format!("{NUMBERED} -n 3 {}", stubborn(&bench)), 0);
    assert_all_end(&bench);
}

#[test]
fn a_cancel_during_discovery_leaves_no_process() {
    let bench = Bench::new();
    let run = bench.start("run --timeout 1h -- sh -c 'echo $$ > pid; exec sleep 600'");
    wait_until(|| bench.read("pid").ends_with('\n'));
    run.signal(Signal::INT);
    run.finish().exited(130);
    wait_until(|| !is_running(&bench.read("pid")));
}

#[cfg(target_os = "linux")]
#[test]
fn a_server_dies_with_a_run_that_is_killed() {
    let bench = Bench::new();
    let run = bench.start("run --timeout 1h -- sh -c 'echo $$ > pid; exec sleep 600'");
    wait_until(|| bench.read("pid").ends_with('\n'));
    run.signal(Signal::KILL);
    wait_until(|| !is_running(&bench.read("pid")));
}
