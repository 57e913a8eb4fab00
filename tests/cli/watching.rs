//! The target's own memory and CPU.

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Instant;

use mcpramp::report::{Level, Report};
use rustix::process::Signal;

use crate::support::scripted::Scripted;
use crate::support::{Bench, NUMBERED};

fn memory_level(report: &Report) -> Option<Level> {
    report.observations.iter().find(|observation| observation.rule == "memory").map(|observation| observation.level)
}

#[cfg(target_os = "linux")]
#[test]
fn a_leak_is_seen_in_a_server_that_a_wrapper_started() {
    let bench = Bench::new();
    let start = |calls| {
        bench.start_load(&format!("{calls} --duration 10s --cooldown 2s -- sh -c '{}; exit'", bench.stdio_server("")))
    };
    let [leaking, sound] =
        [start(r#"--tool hoard --args '{"q":""}'"#), start(NUMBERED)].map(|run| run.finish().report(0));
    assert_eq!([memory_level(&leaking), memory_level(&sound)], [Some(Level::Warning), None]);
    // Resident memory may fall at any time, as the kernel takes back pages of files, so only the leak can be relied on.
    let [with_leak, without] = [&leaking, &sound]
        .map(|report| report.timeline[11].target_memory_bytes.expect("the cooldown's last second has a reading"));
    assert!((90..115).contains(&(with_leak.saturating_sub(without) >> 20)), "100 calls take 100 MiB until the end");
    assert!(
        sound.timeline.len() >= 12
            && sound.run.elapsed_s < 11.9
            && sound.timeline.iter().any(|point| point.target_cores.is_some())
    );
}

#[test]
fn memory_and_cpu_come_from_a_prometheus_endpoint_which_gets_no_foreign_header() {
    let (bench, started, readings) = (Bench::new(), Instant::now(), AtomicU64::new(0));
    let endpoint = Scripted::start(move |exchange| {
        let (memory, cpu_s) =
            (1_000_000 * (readings.fetch_add(1, Ordering::Relaxed) + 50), started.elapsed().as_secs_f64() * 3.0);
        let page = format!("process_resident_memory_bytes {memory}\nprocess_cpu_seconds_total {cpu_s}\n");
        exchange.reply("200 OK", if exchange.request.path == "/metrics" { &page } else { "<html>" });
    });
    let load = |path| {
        format!(
            "{} {NUMBERED} --duration 4s -H 'X-Key: hush' --target-metrics {}{path}",
            bench.http_server(""),
            endpoint.origin()
        )
    };
    assert!(bench.start_load(&load("/")).finish().exited(3).contains("process_resident_memory_bytes"));
    assert!(bench.logged("echo").is_empty());

    let report = bench.load(&load("/metrics"), 0);
    let memory: Vec<_> = report.timeline.iter().filter_map(|point| point.target_memory_bytes).collect();
    assert!(memory.len() >= 2 && memory.is_sorted_by(|a, b| a < b) && memory[0] > 50_000_000, "{memory:?}");
    assert!(report.timeline.iter().filter_map(|point| point.target_cores).any(|cores| (2.5..3.5).contains(&cores)));
    assert!(endpoint.requests_to("/metrics").iter().all(|request| !request.headers.contains_key("x-key")));
}

#[test]
fn a_cancel_in_the_cooldown_does_not_thin_out_the_throughput() {
    let bench = Bench::new();
    let mut run = bench.start_load(&format!("{} {NUMBERED} -n 5 --cooldown 1h", bench.http_server("")));
    run.await_stderr("cooling down");
    run.signal(Signal::INT);
    let report = run.finish().report(130);
    assert!((report.run.elapsed_s - report.records[4].end_s()).abs() < 1e-4, "{}", report.run.elapsed_s);
}
