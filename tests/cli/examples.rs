//! The scenarios in `examples/`, as they are shipped.

use std::collections::BTreeSet;

use crate::support::Bench;
use crate::support::desk::{API_KEY, Desk, TOKEN};

const FOLDER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/examples");

fn tickets(desk: &Desk) -> (Bench, String) {
    let mut bench = Bench::new();
    bench.env.push(("API_KEY", API_KEY));
    (bench, format!("'{FOLDER}/tickets.yaml' --set api={}", desk.server.origin()))
}

#[test]
fn each_example_is_run_here() {
    let names = std::fs::read_dir(FOLDER).unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap());
    for name in names.filter(|name| name.ends_with(".yaml")) {
        assert!(include_str!("examples.rs").contains(&format!("{{FOLDER}}/{name}")), "{name} has no test");
    }
}

#[test]
fn tickets_are_deleted_even_when_closing_them_fails() {
    let desk = Desk::start(|method, id| method == "PATCH" && id % 10 == 0);
    let (bench, scenario) = tickets(&desk);
    let run = bench.start_load(&format!("{scenario} --rate 100 --duration 400ms {}", bench.agents(2))).finish();
    let report = run.report(0);
    assert_eq!((report.instances.succeeded, report.instances.partial), (36, 4));
    assert_eq!(report.steps.iter().map(|step| step.ok).collect::<Vec<_>>(), [40, 40, 36, 40]);
    assert!(desk.open().is_empty() && !report.may_have_left_things);
    assert_eq!(desk.server.requests_to("/auth/token").len(), 1, "setup runs once, not on each agent");
    let [group] = &report.errors[..] else { panic!("messages that differ in a number are one group") };
    assert_eq!((&*group.step, &*group.class, group.count), ("close", "http:423", 4));
    assert!(group.message.contains("0 is locked"), "{}", group.message);
    assert!((report.steps.iter().filter_map(|step| step.time_share).sum::<f64>() - 1.0).abs() < 0.01);
    assert!(![API_KEY, TOKEN].iter().any(|secret| run.stdout.contains(secret) || run.stderr.contains(secret)));
}

#[test]
fn cleanup_pages_through_what_its_run_left_and_names_what_stays() {
    let desk = Desk::start(|method, _| method == "DELETE");
    let (bench, scenario) = tickets(&desk);
    bench.load(&format!("{scenario} -c 1 -n 2"), 2);
    let shown =
        bench.cli(&format!("run {scenario} --warmup 0s -c 1 -n 8 --http 1.1 --compressed -H X-Api-Key:hush-hush"));
    let id = desk.tickets.lock().unwrap().open[&3][5..21].to_owned();
    let said = shown.stdout + &shown.stderr;
    assert!(said.contains("mcpramp cleanup") && said.contains(&format!("--run {id}")), "{said}");
    assert!(
        ["--http 1.1", "--compressed", "--header 'X-Api-Key:***'"].iter().all(|flag| said.contains(flag)),
        "{said}"
    );

    desk.tickets.lock().unwrap().is_locked = |_, id| id == 6;
    for part in ["", &id[..15]] {
        assert!(bench.cli(&format!("cleanup {scenario} --run '{part}'")).exited(4).contains("not a whole run id"));
    }
    let listed = bench.cli(&format!("cleanup {scenario} --run {id} --dry-run"));
    assert_eq!((listed.code, listed.stdout.matches("DELETE ").count()), (Some(0), 8), "{}", listed.stdout);
    assert_eq!(desk.open().len(), 10);

    let earlier_tries = desk.server.requests_to("/tickets/6").len();
    let swept = bench.cli(&format!("cleanup {scenario} --run {id}"));
    assert_eq!((swept.code, desk.open()), (Some(2), vec![1, 2, 6]));
    assert!(swept.stdout.contains("ticket 6 is locked"), "{}", swept.stdout);
    assert_eq!(desk.server.requests_to("/tickets/6").len(), earlier_tries + 1);
}

#[test]
fn try_shows_one_instance_without_its_secrets() {
    let desk = Desk::start(|_, _| false);
    let (bench, scenario) = tickets(&desk);
    for format in ["", "--json"] {
        let shown = bench.cli(&format!("try {scenario} {format}"));
        assert_eq!(shown.code, Some(0), "{}", shown.stderr);
        assert!(
            ["POST", "/tickets/", "201", "closed"].iter().all(|text| shown.stdout.contains(text)),
            "{}",
            shown.stdout
        );
        assert!(!shown.stdout.contains(API_KEY) && !shown.stdout.contains(TOKEN), "{}", shown.stdout);
    }
    assert_eq!((desk.server.requests_to("/tickets").len(), desk.open()), (2, vec![]));
}

#[test]
fn research_keeps_its_weights_and_opens_what_it_found() {
    let bench = Bench::new();
    let line = format!("'{FOLDER}/research.yaml' --set url={} {}", bench.http_server(""), bench.agents(2));
    let report = bench.load(&format!("{line} --rate 100 --ramp 0s --duration 400ms"), 0);
    assert_eq!(report.workflows.iter().map(|workflow| workflow.instances.succeeded).collect::<Vec<_>>(), [36, 4]);
    let found: BTreeSet<_> =
        bench.logged("search").iter().map(|line| (line.len() - " None".len()).to_string()).collect();
    assert_eq!(bench.logged("read doc://").into_iter().collect::<BTreeSet<_>>(), found);
    assert!(report.gates[0].passed && report.workflows[0].tokens_per_task > report.workflows[1].tokens_per_task);
}

#[test]
fn data_driven_sends_each_row_once_over_the_fleet() {
    let bench = Bench::new();
    let line = format!("'{FOLDER}/data-driven.yaml' --set url={} {}", bench.http_server(""), bench.agents(3));
    assert!(bench.cli(&format!("run {line} -n 9")).exited(6).contains("rows"));
    assert_eq!(bench.load(&line, 0).instances.succeeded, 8);
    let sent = bench.logged("search");
    assert_eq!((sent.len(), sent.iter().collect::<BTreeSet<_>>().len()), (8, 8));
    assert!(sent.contains(&r#"error "E42" Some(1)"#.into()), "{sent:?}");
}

#[test]
fn the_assertions_run_against_another_server_than_their_own() {
    let bench = Bench::new();
    let finished = bench.cli(&format!("check '{FOLDER}/mcpramp.yaml' -- {}", bench.stdio_server("")));
    assert!(
        finished.stdout.contains("search/maxTokens") && finished.stdout.contains("listing/p95"),
        "{}",
        finished.stderr
    );
    assert_eq!(bench.logged("search").len(), 203);
}
