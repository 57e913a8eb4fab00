//! Each rule on a run that should fire it, and on one like it that should not.

use std::time::Duration;

use mcpramp_model::measure::{Abort, Effort, Ending, ErrorClass};
use mcpramp_model::quantity::Offset;
use mcpramp_model::random::Seed;

use crate::simulation::{AGENTS, Call, Simulation};
use crate::{Cost, Discovery, Level, Opening, Report, ToolsList};

fn run(load: &str, target: impl FnMut(&mut Call)) -> Report {
    Simulation::new(load).run(target).report()
}

fn found(report: &Report, rule: &str) -> Vec<(Level, String)> {
    let of_rule = super::observe(report).into_iter().filter(|observation| observation.rule == rule);
    of_rule.map(|observation| (observation.level, observation.text)).collect()
}

#[track_caller]
fn fires(report: &Report, rule: &str, level: Level, evidence: &str) {
    let found = found(report, rule);
    assert!(found.iter().any(|(actual, text)| *actual == level && text.contains(evidence)), "{found:?}");
}

#[track_caller]
fn is_silent(report: &Report, rule: &str) {
    assert_eq!(found(report, rule), []);
}

fn fail_if(call: &mut Call, fails: bool, message: &str) {
    call.failure = fails.then(|| (ErrorClass::ToolError, message.into()));
}

/// A server that does one call at a time, and so at most 100 a second.
fn single_file() -> impl FnMut(&mut Call) {
    let mut free_at = 0.0f64;
    move |call| {
        free_at = free_at.max(call.t) + 0.01;
        call.service_ms = (free_at - call.t) * 1000.0;
    }
}

#[test]
fn a_healthy_run_gets_a_short_calm_list() {
    for (seed, load) in (0..12).zip(["30 20s", "60 20s 10s", "4users 10s"].into_iter().cycle()) {
        let mut healthy = Simulation::new(load).with_steps(&["a", "b"]);
        healthy.plan.seed = Seed(seed * 7919);
        let report = healthy.run(|call| call.service_ms = 20.0 - 15.0 * (1.0 - call.chance).ln()).report();
        let rules: Vec<_> = report.observations.iter().map(|observation| observation.rule.as_str()).collect();
        assert_eq!(rules, ["reliability", "throughput", "variance"], "{load}: {:?}", report.observations);
        assert!(report.observations.iter().all(|observation| observation.level != Level::Warning));
    }
}

#[test]
fn reliability_is_excellent_from_99_and_good_above_95() {
    for (failures, level) in [(2, Level::Excellent), (3, Level::Good), (9, Level::Good), (10, Level::Warning)] {
        fires(&run("20 10s", |call| fail_if(call, call.n < failures, "no")), "reliability", level, "of 200 calls");
    }
}

#[test]
fn variance_is_judged_step_by_step() {
    let tail = |call: &mut Call| call.service_ms = if call.n.is_multiple_of(12) { 900.0 } else { 10.0 };
    fires(&run("50 5s", tail), "variance", Level::Warning, "p95 900ms");
    fires(
        &run("50 9s", |call| call.service_ms *= if call.n.is_multiple_of(33) { 200.0 } else { 1.0 }),
        "variance",
        Level::Warning,
        "p99 2.",
    );
    is_silent(&run("150 9s", single_file()), "variance");
    let mix = Simulation::new("50 10s").with_steps(&["a", "b", "c", "d", "e", "f", "g", "h"]);
    fires(
        &mix.run(|call| call.service_ms *= if call.step == 0 { 50.0 } else { 1.0 }).report(),
        "variance",
        Level::Good,
        "even",
    );
}

#[test]
fn throughput_tells_a_backlog_from_a_slow_reply() {
    fires(&run("150 9s", single_file()), "throughput", Level::Warning, "100/s of 150/s");
    fires(&run("111 20s", single_file()), "throughput", Level::Warning, "100/s of 111/s");
    fires(&run("40 20s 20s", |call| call.service_ms = 3000.0), "throughput", Level::Info, "after the load");
    fires(&run("40 9s", |call| fail_if(call, call.chance < 0.2, "no")), "throughput", Level::Warning, "fell short");
    fires(&run("90 9s", single_file()), "throughput", Level::Good, "90.0/s offered");
    fires(&run("50 9s", |call| call.service_ms = 3000.0), "throughput", Level::Info, "2.98s after the load");
}

#[test]
fn failures_are_systematic_clustered_or_scattered() {
    let patterns = |report: Report| {
        ["systematic", "clustered", "scattered"].map(|kind| found(&report, &format!("{kind}_failures")).len())
    };
    let varied = |call: &Call| ["disk", "lock", "peer"][call.n as usize % 3];
    assert_eq!(patterns(run("50 10s", |call| fail_if(call, call.chance < 0.1, "pool is empty"))), [1, 0, 0]);
    assert_eq!(patterns(run("50 10s", |call| fail_if(call, call.chance < 0.1, varied(call)))), [0, 0, 1]);
    let outage = run("50 10s", |call| fail_if(call, (4.0..5.9).contains(&call.t), varied(call)));
    fires(&outage, "clustered_failures", Level::Warning, "between 4s and 6s");
    assert_eq!(patterns(outage), [0, 1, 0]);
    fires(
        &run("20 20s", |call| fail_if(call, call.t >= 6.0, "down")),
        "clustered_failures",
        Level::Warning,
        "between 6s and 20s",
    );
    let twice = run("20 20s", |call| fail_if(call, (4.0..6.0).contains(&(call.t % 10.0)), "down"));
    fires(&twice, "clustered_failures", Level::Warning, "between 4s and 6s, and between 14s and 16s");
    assert_eq!(patterns(run("50 10s", |call| fail_if(call, call.n == 7, "once"))), [0, 0, 0]);
}

#[test]
fn a_knee_is_found_at_the_rate_where_it_is() {
    fires(&run("160 16s 16s", single_file()), "knee", Level::Warning, "Latency took off between 95.0/s and 105/s");
    is_silent(&run("95 16s 16s", single_file()), "knee");
    let refusing = run("200 10s 10s", |call| fail_if(call, call.t > 6.0 && call.chance < 0.4, "busy"));
    fires(&refusing, "knee", Level::Warning, "Errors took off between 110/s and 130/s");
    is_silent(&run("200 10s 10s", |call| fail_if(call, call.chance < 0.2, "flaky")), "knee");
    is_silent(&run("150 9s", single_file()), "knee");
    is_silent(&run("30 30s 20s", |call| call.service_ms = -4000.0 * (1.0 - call.chance).ln()), "knee");
}

#[test]
fn drift_is_a_steady_climb_and_not_a_jump_or_a_ramp() {
    fires(&run("40 20s", |call| call.service_ms += call.t), "drift", Level::Warning, "between 0s and 20s");
    let jumping = run("40 20s", |call| call.service_ms += if call.t > 9.9 { 90.0 } else { call.t / 100.0 });
    fires(&jumping, "jump", Level::Warning, "jumped at 10s");
    ["drift", "variance"].into_iter().for_each(|rule| is_silent(&jumping, rule));
    is_silent(&run("40 20s", |call| call.service_ms += if (5.0..8.0).contains(&call.t) { 90.0 } else { 0.0 }), "jump");
    is_silent(&run("40 20s 20s", |call| call.service_ms += call.t), "drift");
}

#[test]
fn memory_that_grows_and_stays_is_a_warning() {
    let watch = |cooldown, memory| {
        let mut watched = Simulation { memory: Some(memory), ..Simulation::new("10 20s") };
        watched.plan.watch.cooldown = Duration::from_secs(cooldown);
        watched.run(|_| {}).report()
    };
    let leak: fn(f64) -> f64 = |t| 50.0 + t.min(20.0);
    fires(&watch(5, leak), "memory", Level::Warning, "from 50.0MB to 69.0MB in 19s");
    fires(&watch(0, leak), "memory", Level::Info, "keeps growing");
    is_silent(&watch(5, |t| if t < 22.0 { 50.0 + t } else { 52.0 }), "memory");
    is_silent(&watch(5, |t| 90.0 - 40.0 * (-t / 3.0).exp()), "memory");
    is_silent(&watch(5, |t| 50.0 + 5.0 * (t % 4.0)), "memory");
}

#[test]
fn a_step_that_never_succeeds_is_named() {
    let mix = |share: f64| {
        Simulation::new("20 5s")
            .with_steps(&["read", "book"])
            .run(|call| fail_if(call, call.step == 1 && call.chance < share, ["a", "b", "c"][call.n as usize % 3]))
            .report()
    };
    fires(&mix(1.0), "broken_step", Level::Warning, "`book` in 50 calls");
    is_silent(&mix(0.9), "broken_step");
}

#[test]
fn a_cancelled_run_is_judged_on_the_time_that_it_had_and_a_killed_one_on_what_it_reported() {
    let mut stopped = Simulation::new("20 10s").run(|call| call.service_ms = 2000.0);
    stopped.plan = Simulation::new("20 1m").plan;
    stopped.totals.ending = Ending::Cancelled(Offset::from_seconds(10));
    fires(&stopped.report(), "throughput", Level::Info, "20.0/s offered");
    stopped.totals.ending = Ending::Aborted(Offset::from_seconds(13), Abort::ControllerEnded);
    fires(&stopped.report(), "reliability", Level::Excellent, "100% of 200");
}

#[test]
fn only_status_429_is_rate_limiting() {
    let refused = |class| run("20 5s", |call| call.failure = call.n.is_multiple_of(4).then(|| (class, "no".into())));
    fires(&refused(ErrorClass::RateLimited), "rate_limiting", Level::Warning, "25 calls (25%)");
    is_silent(&refused(ErrorClass::Http(503)), "rate_limiting");
}

#[test]
fn a_step_dominates_only_beyond_its_share_of_the_calls() {
    let mix = |factor: f64| {
        let slow = |call: &mut Call| call.service_ms *= if call.step == 1 { factor } else { 1.0 };
        Simulation::new("30 5s").with_steps(&["read", "write", "list"]).run(slow).report()
    };
    fires(&mix(8.0), "dominant_step", Level::Info, "`write` takes 80%");
    is_silent(&mix(1.5), "dominant_step");
    is_silent(&run("30 5s", |_| {}), "dominant_step");
}

#[test]
fn queueing_is_latency_far_above_service_time() {
    fires(&run("30 5s", |call| call.wait_ms = 200.0), "queueing", Level::Warning, "212ms");
    is_silent(&run("30 5s", |call| call.service_ms += 200.0), "queueing");
}

#[test]
fn an_agent_that_is_slow_or_fails_alone_is_named() {
    let is_second = |call: &Call| call.n as usize % AGENTS == 1;
    fires(
        &run("60 5s", |call| call.service_ms += if is_second(call) { 40.0 } else { 0.0 }),
        "odd_agent",
        Level::Warning,
        "agent-1",
    );
    fires(&run("60 5s", |call| fail_if(call, is_second(call), "no")), "odd_agent", Level::Warning, "100% of its calls");
    is_silent(&run("60 5s", |call| fail_if(call, call.chance < 0.3, "no")), "odd_agent");
    is_silent(&run("60 5s", |call| call.service_ms += if call.n == 7 { 4000.0 } else { 0.0 }), "odd_agent");
}

#[test]
fn heavy_results_and_tool_lists_are_named() {
    fires(&run("10 1s", |call| call.text_bytes = 100_000), "tokens", Level::Warning, "~25,000 tokens");
    let mut report = run("10 1s", |_| {});
    for (tokens, findings) in [(4999, 0), (5000, 1)] {
        let definitions = vec![Cost { name: "search".into(), bytes: 4 * tokens, tokens }];
        let tools_list = ToolsList {
            tools: 1,
            pages: 1,
            bytes: 0,
            tokens,
            ttl_ms: None,
            latency_ms: Default::default(),
            definitions,
        };
        let discover = Opening { method: String::new(), latency_ms: 0.0, bytes: 0, ttl_ms: None, capabilities: vec![] };
        report.discovery = Some(Discovery { cold_start_ms: 0.0, discover, tools_list });
        assert_eq!(found(&report, "tokens").len(), findings);
    }
}

#[test]
fn too_few_samples_are_pointed_out() {
    fires(&run("199 1s", |_| {}), "samples", Level::Info, "199 samples");
    is_silent(&run("200 1s", |_| {}), "samples");
}

#[test]
fn a_generator_that_lagged_was_throttled_or_shares_the_machine_is_named() {
    let mut strained = Simulation::new("100 5s").run(|call| call.service_ms += 20.0 * call.t);
    strained.totals.agents[2].effort = Some(Effort { cpu_us: 0, throttled_us: 40_000 });
    ["generator", "throttled", "shared_machine"].into_iter().for_each(|rule| is_silent(&strained.report(), rule));
    fires(&strained.report(), "drift", Level::Warning, "");

    strained.totals.measured.lag = std::iter::repeat_n(90_000, 50).collect();
    strained.totals.agents[2].effort = Some(Effort { cpu_us: 0, throttled_us: 700_000 });
    strained.totals.transport.local_connections = 1;
    let report = strained.report();
    fires(&report, "generator", Level::Warning, "50 of 500 calls (10%) started late");
    fires(&report, "throttled", Level::Warning, "agent-2 for 700ms");
    fires(&report, "shared_machine", Level::Info, "shares a machine");
    is_silent(&report, "drift");
}

#[test]
fn a_shortage_of_sockets_and_a_broken_stream_are_put_down_to_their_agent() {
    let mut report = run("10 1s", |_| {});
    report.agents.iter_mut().zip([900, 20_000, 20_000]).for_each(|(agent, sockets)| agent.sockets = sockets);
    ["sockets", "reconnections"].into_iter().for_each(|rule| is_silent(&report, rule));
    (report.shortfalls.crowded_out, report.connections.opened, report.agents[1].reconnections) = (5, 900, 2);
    fires(&report, "sockets", Level::Warning, ": agent-0 had room for 900 connections.");
    fires(&report, "reconnections", Level::Info, "agent-1 (2 times)");
}

#[test]
fn what_went_wrong_beside_the_calls_is_a_warning() {
    let mut report = run("10 1s", |_| {});
    let counts =
        |report: &Report| ["cap", "preflight", "protocol", "auth", "cleanup"].map(|rule| found(report, rule).len());
    assert_eq!(counts(&report), [0; 5]);
    (report.shortfalls.crowded_out, report.auth.failed_renewals, report.undone.always_steps) = (1, 1, 1);
    (report.sessions.skipped_lines, report.sessions.stray_responses) = (1, 1);
    (report.plan.warnings, report.undone.teardown) = (vec!["odd".into()], Some("it hung".into()));
    assert_eq!(counts(&report), [1, 1, 2, 1, 2]);
}

#[test]
fn an_overload_shows_even_in_a_short_run() {
    for load in ["300 3s", "200 1s"] {
        let overloaded = run(load, single_file());
        fires(&overloaded, "throughput", Level::Warning, "fell behind");
        assert!(found(&overloaded, "variance").iter().all(|(level, _)| *level != Level::Good));
    }
    let slow = run("300 3s", |call| call.service_ms = if call.n % 2 == 0 { 5000.0 } else { 10.0 });
    fires(&slow, "throughput", Level::Info, "after the load");
    is_silent(
        &Report { instances: crate::Instances { interrupted: 1, ..slow.instances.clone() }, ..slow },
        "throughput",
    );
}

#[test]
fn queueing_is_named_even_if_it_makes_every_call_time_out() {
    let mut report = run("100 1s", |_| {});
    let step = &mut report.steps[0];
    (step.ok, step.latency_ms.p95, step.service_ms.p95) = (0, Some(500.0), Some(50.0));
    fires(&report, "queueing", Level::Warning, "500ms");
}
