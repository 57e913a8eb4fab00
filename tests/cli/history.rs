//! Saved runs: keeping them, finding them, and opening them whatever has happened since.

use std::fs;
use std::path::Path;

use mcpramp::report::{Report, Status};
use rustix::process::Signal;
use serde_json::Value;

use crate::support::{Bench, NUMBERED, wait_until};

fn listed(bench: &Bench, field: &str) -> Vec<String> {
    let listing: Value = serde_json::from_str(&bench.cli("history list --json").stdout).unwrap();
    listing["runs"].as_array().unwrap().iter().map(|run| run[field].as_str().unwrap().into()).collect()
}

fn saved(bench: &Bench, run: &str) -> Report {
    bench.cli(&format!("report {run} --json")).report(0)
}

fn fixture(name: &str) -> String {
    fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/format-1").join(name)).unwrap()
}

fn plant(bench: &Bench, id: &str, file: &str, contents: &str) {
    fs::create_dir_all(bench.path(&format!("home/runs/{id}"))).unwrap();
    bench.write(&format!("home/runs/{id}/{file}"), contents);
}

/// A later version may have more fields, but no value may have changed or gone.
#[track_caller]
fn assert_holds(whole: &Value, part: &Value) {
    match part {
        Value::Object(members) => {
            members.iter().for_each(|(name, value)| assert_holds(whole.get(name).expect(name), value))
        }
        Value::Array(items) => {
            assert_eq!(whole.as_array().unwrap().len(), items.len());
            items.iter().enumerate().for_each(|(index, item)| assert_holds(&whole[index], item));
        }
        _ => assert_eq!(whole, part),
    }
}

#[test]
fn runs_are_listed_newest_first_and_single_calls_stay_out() {
    let bench = Bench::new();
    let url = bench.http_server("");
    assert!(bench.cli("report last").exited(4).contains("no run has been saved"));
    let at_once = ["a", "b"].map(|name| bench.start_load(&format!("{url} {NUMBERED} -n 9 --name {name}")));
    let reports = at_once.map(|run| run.finish().report(0));
    let newest = bench.load(&format!("{url} {NUMBERED} -n 9"), 0);
    bench.load(&format!("{url} {NUMBERED} -n 9 --no-history"), 0);
    ["call", "try"].into_iter().for_each(|command| _ = bench.cli(&format!("{command} {url} {NUMBERED}")).exited(0));

    assert_eq!((listed(&bench, "status"), &listed(&bench, "id")[0]), (vec!["completed".into(); 3], &newest.run.id));
    assert_eq!(saved(&bench, "last"), newest);
    reports.iter().for_each(|report| assert_eq!(&saved(&bench, &report.run.id[..10]), report));
}

#[test]
fn an_export_is_a_report_and_deleting_asks_first() {
    let bench = Bench::new();
    let report = bench.load(&format!("{} {NUMBERED} -n 9 --name '../my größe'", bench.http_server("")), 0);
    let (id, at) = (&report.run.id, report.run.started_at[..19].replace(['-', ':'], "").replace('T', "_"));
    let name = format!("loadtest_---my-größe_{at}_{id}.json");
    assert_eq!(bench.cli("history export last").stdout.trim(), name);

    assert!(bench.cli("history delete last").exited(4).contains("--yes"));
    assert!(bench.cli_with_input("history delete last", "\n").exited(0).contains("Kept"));
    bench.cli("history delete '' --yes").exited(4);
    assert_eq!(listed(&bench, "id"), [id.as_str()]);
    bench.cli_with_input(&format!("history delete {id}"), "Y\n").exited(0);
    assert_eq!((listed(&bench, "id").len(), saved(&bench, &name)), (0, report.clone()));
}

#[test]
fn a_killed_controller_leaves_an_aborted_run_and_a_cancelled_one_says_so() {
    let mut bench = Bench::new();
    bench.env = vec![("TOKEN", "hush-5ecre7")];
    let load = format!(
        r#"{} {NUMBERED} --tool fail --args '{{"text":"${{env.TOKEN}}"}}' --rate 50 --duration 1h"#,
        bench.http_server("")
    );
    let mut run = bench.start_load(&load);
    run.await_stderr("Running");
    wait_until(|| listed(&bench, "status") == ["running"]);
    let id = listed(&bench, "id").remove(0);
    let journal = || bench.read(&format!("home/runs/{id}/journal.jsonl"));
    wait_until(|| journal().matches(r#"{"second":{"#).count() >= 3);
    assert!(bench.cli(&format!("history delete {id} --yes")).exited(4).contains("still going"));
    run.signal(Signal::KILL);
    run.finish();

    let report = saved(&bench, "last");
    let (all, seconds) = (&report.instances, report.timeline.len() as u64);
    assert_eq!((report.run.status, report.valid, all.scheduled), (Status::Aborted, false, 50 * seconds));
    assert!(all.succeeded >= 25 && all.succeeded <= bench.logged("echo").len() as u64);
    assert_eq!([report.agents[0].instances, report.records.len() as u64], [all.succeeded + all.failed; 2]);
    assert!(report.errors[0].message == "***" && !journal().contains("5ecre7"));

    let mut run = bench.start_load(&load);
    run.await_stderr("left: ");
    run.signal(Signal::INT);
    run.finish().report(130);
    assert_eq!(listed(&bench, "status"), ["cancelled", "aborted"]);
}

#[test]
fn a_damaged_or_newer_run_is_refused_and_hides_no_other() {
    let (bench, report) = (Bench::new(), fixture("report.json"));
    plant(&bench, "a1", "report.json", &report);
    plant(&bench, "a1", "entry.json", "{");
    plant(&bench, "a2", "report.json", &report[..report.len() / 2]);
    plant(&bench, "b", "report.json", r#"{"format": 2, "run": "all new"}"#);
    plant(&bench, "c", "journal.jsonl", "{\"format\": 2}\n");
    plant(&bench, "d", "journal.jsonl", "\0\0\0");
    bench.write("home/runs/notes.txt", "");
    let mut statuses = listed(&bench, "status");
    statuses.sort();
    assert_eq!(statuses, ["completed", "unreadable", "unreadable", "unreadable", "unreadable"]);
    for (run, code, said) in [
        ("a", 4, "a1, a2"),
        ("a2", 6, "cut short"),
        ("b", 6, "newer mcpramp"),
        ("c", 6, "newer mcpramp"),
        ("d", 6, "damaged"),
    ] {
        let stderr = bench.cli(&format!("report {run}")).exited(code);
        assert!(stderr.contains(said), "{stderr}");
    }
    bench.cli("history delete a2 -y").exited(0);
    assert_eq!(saved(&bench, "a").run.status, Status::Completed);
}

#[test]
fn a_report_of_format_1_opens_whole_however_it_was_saved_again() {
    let (bench, text) = (Bench::new(), fixture("report.json"));
    let original: Value = serde_json::from_str(&text).unwrap();
    let pretty = format!("\u{feff}{original:#}").replace('\n', "\r\n");
    for bytes in [text.into_bytes(), pretty.encode_utf16().flat_map(u16::to_le_bytes).collect(), pretty.into()] {
        bench.write("saved.json", bytes);
        assert_holds(
            &serde_json::from_str(&bench.cli("report saved.json --json --html r.html").stdout).unwrap(),
            &original,
        );
        assert!(bench.read("r.html").contains("memory</h3>"));
    }
}

#[test]
fn a_journal_of_format_1_opens_with_the_figures_that_it_had() {
    let bench = Bench::new();
    plant(&bench, "a", "journal.jsonl", &fixture("journal.jsonl"));
    let opened = serde_json::from_str(&bench.cli("report a --json").stdout).unwrap();
    assert_holds(&opened, &serde_json::from_str(&fixture("journal-figures.json")).unwrap());
}
