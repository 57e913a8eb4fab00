//! Calls of several round trips, progress, resources and prompts, against rmcp.

use mcpramp::report::Report;

use crate::support::{Bench, errors, wait_until};

const APPROVAL: &str = r#"--answers '{"approval":{"sure":true}}'"#;
const LEGACY: &str = "--protocol 2025-11-25";

fn targets(bench: &Bench) -> [String; 2] {
    [bench.http_server(""), format!("-- {}", bench.stdio_server(""))]
}

fn legs(report: &Report) -> Vec<(&str, u64)> {
    report.steps[0].legs.iter().map(|leg| (leg.name.as_str(), leg.ms.count)).collect()
}

#[test]
fn one_script_answers_a_request_for_input_in_both_eras() {
    let bench = Bench::new();
    for target in targets(&bench) {
        let modern = bench.load(&format!("--tool book {APPROVAL} -n 12 -c 3 {target}"), 0);
        assert_eq!((modern.steps[0].ok, modern.steps[0].round_trips), (12, 24));
        assert_eq!(legs(&modern), [("tools/call", 12), ("tools/call #2", 12)]);
        let legacy = bench.load(&format!("--tool book {APPROVAL} -n 12 -c 3 {LEGACY} {target}"), 0);
        assert_eq!((legacy.steps[0].ok, legacy.steps[0].round_trips, legacy.sessions.server_requests), (12, 12, 12));
    }
}

#[test]
fn the_answer_to_a_server_does_not_wait_behind_the_call_that_needs_it() {
    let bench = Bench::new();
    let report =
        bench.load(&format!("{} --tool book {APPROVAL} -n 6 -c 3 --connections 1 {LEGACY}", bench.http_server("")), 0);
    assert_eq!(report.instances.succeeded, 6);
}

#[test]
fn without_a_script_a_form_that_needs_consent_is_declined() {
    let bench = Bench::new();
    let report = bench.load(&format!("{} --tool book -n 2", bench.http_server("")), 2);
    assert_eq!(report.errors[0].message, r#"the answer was "decline""#);
}

#[test]
fn a_task_is_polled_to_its_end_and_its_request_for_input_is_answered_once() {
    let bench = Bench::new();
    for target in targets(&bench) {
        let report = bench.load(&format!(r#"--tool research --args '{{"ms":100}}' {APPROVAL} -n 4 -c 2 {target}"#), 0);
        let [("tasks/get", polls), ("tasks/update", 4), ("tools/call", 4)] = legs(&report)[..] else {
            panic!("{:?}", legs(&report))
        };
        assert_eq!(
            (report.steps[0].ok, report.steps[0].round_trips, report.steps[0].text_bytes.max),
            (4, polls + 8, Some(7.0))
        );
        assert!(report.steps[0].latency_ms.min > Some(100.0));
        let declined = bench.load(&format!("--tool research -n 1 {target}"), 2);
        assert_eq!(errors(&declined), [("tool_error", 1)]);
    }
}

#[test]
fn a_task_that_times_out_is_cancelled_by_name() {
    let bench = Bench::new();
    let line =
        format!(r#"{} --tool research --args '{{"ms":600000}}' {APPROVAL} -n 1 --timeout 3s"#, bench.http_server(""));
    assert_eq!(errors(&bench.load(&line, 2)), [("timeout", 1)]);
    wait_until(|| bench.logged("cancelled").len() == 1);
}

#[test]
fn a_long_call_gets_its_time_to_first_progress_unless_none_is_asked_for() {
    let bench = Bench::new();
    for target in targets(&bench) {
        for (flags, samples) in [("", 3), (LEGACY, 3), ("--capabilities none", 0)] {
            let report = bench.load(&format!("--tool upload -n 3 {flags} {target}"), 0);
            let step = &report.steps[0];
            assert_eq!((step.ok, step.first_progress_ms.count), (3, samples));
            assert!(step.first_progress_ms.max <= step.service_ms.max);
        }
    }
}

#[test]
fn resources_prompts_and_lists_are_load_too() {
    let bench = Bench::new();
    let mix =
        r#"--prompt greet --args '{"who":"${n}"}' --tool echo --args '{"text":"a"}' --resource 'doc://größe/${n}'"#;
    let report =
        bench.load(&format!("{} {mix} --probe listResources --probe listPrompts -n 20", bench.http_server("")), 0);
    let steps: Vec<_> = report.steps.iter().map(|step| (step.name.as_str(), step.ok)).collect();
    assert_eq!(steps, [("greet", 4), ("echo", 4), ("doc://größe/${n}", 4), ("resources/list", 4), ("prompts/list", 4)]);
    assert_eq!(bench.logged("read doc://größe/").len(), 4);
    assert!(bench.logged("greet").iter().all(|who| who.starts_with('"')), "a prompt's arguments stay strings");
}
