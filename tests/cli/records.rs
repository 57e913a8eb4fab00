//! Records of single instances, in the report and in a file.

use mcpramp::model::measure::{Outcome, Record};

use crate::support::{Bench, NUMBERED, wait_until};

fn lines(bench: &Bench) -> Vec<Record<String>> {
    bench.read("all.jsonl").lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

#[test]
fn the_file_has_every_instance_and_the_report_the_first_and_the_slowest() {
    let bench = Bench::new();
    let load = format!(
        "{NUMBERED} --tool fail -n 10,400 -c 16 -w 32 --processes 2 --records all.jsonl -- {}",
        bench.stdio_server("")
    );
    let report: mcpramp::report::Report =
        serde_json::from_str(&bench.cli(&format!("run --json {load}")).stdout).unwrap();
    let mut all = lines(&bench);
    all.sort_by_key(|record| record.n);
    assert!(all.iter().map(|record| record.n).eq(32..10_432));
    let failed: Vec<_> = all.iter().filter(|record| record.outcome == Outcome::Failed).collect();
    assert_eq!(failed.len() as u64, report.instances.failed);
    assert_eq!(failed[0].steps[0].message.as_deref(), Some(format!("item-{}", failed[0].n).as_str()));

    all.sort_by(Record::slowest_first);
    let mut expected: Vec<_> = all[..20].iter().map(|record| record.n).collect();
    all.sort_by(|a, b| a.due_s.total_cmp(&b.due_s).then(a.n.cmp(&b.n)));
    expected.extend(all[..10_000].iter().map(|record| record.n));
    expected.sort_unstable();
    expected.dedup();
    assert_eq!(report.records.iter().map(|record| record.n).collect::<Vec<_>>(), expected);
}

#[test]
fn records_are_written_as_the_run_goes_with_their_steps() {
    let bench = Bench::new();
    bench.write(
        "two.yaml",
        "steps: [{name: a, tool: echo, args: {text: x}, think: 50ms}, {name: b, tool: fail, args: {text: 'no'}}]",
    );
    let _run = bench.start_load(&format!(
        "two.yaml --url {} --duration 1h --records all.jsonl {}",
        bench.http_server(""),
        bench.agents(2)
    ));
    wait_until(|| bench.read("all.jsonl").ends_with('\n'));
    let record: Record<String> = serde_json::from_str(bench.read("all.jsonl").lines().next().unwrap()).unwrap();
    let [a, b] = &record.steps[..] else { panic!("{record:?}") };
    assert_eq!((record.outcome, &*a.name, a.error, b.error), (Outcome::Partial, "a", None, "tool_error".parse().ok()));
    assert!((b.due_s - a.due_s - a.latency_ms / 1000.0 - 0.05).abs() < 1e-5 && a.due_s == record.due_s);
    assert!((record.latency_ms.unwrap() - a.latency_ms - b.latency_ms).abs() < 0.002);
}
