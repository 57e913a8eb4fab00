//! Feeds a simulated day of intervals from 50 agents through the controller's ledger, journal and renderers.

use std::time::{Duration, Instant, SystemTime};

use mcpramp::engine::files::json_line;
use mcpramp::engine::history::History;
use mcpramp::engine::outlets::Outlets;
use mcpramp::model::load::{LoadOptions, Pass};
use mcpramp::model::measure::{AgentTotals, ErrorClass, ErrorGroup, Failure, Interval, Outcome, Record, RecordedStep};
use mcpramp::model::plan::Plan;
use mcpramp::model::quantity::Rate;
use mcpramp::model::walk::Transcript;
use mcpramp::report::text::{count, size};
use mcpramp::report::{Prologue, Report};
use mcpramp_controller::{Ledger, News};

const AGENTS: u64 = 50;
const SECONDS: i64 = 24 * 3600;
/// Of one agent in one second. One of them fails.
const CALLS: u64 = 100;

/// No two intervals have the same message, and it has no digit to be grouped by.
fn add_what_differs(interval: &mut Interval, serial: u64) {
    let message = serial.to_string().bytes().map(|digit| char::from(digit - b'0' + b'a')).collect();
    interval.measured.errors.add(ErrorGroup {
        step: 0,
        example: Failure { class: ErrorClass::ToolError, message },
        count: 1,
    });
    let (due_s, latency_ms) = (interval.second as f64, 2.0);
    let record = |n| {
        let steps = vec![RecordedStep { name: 0, due_s, latency_ms, error: None, message: None }];
        Record {
            n,
            workflow: 0,
            due_s,
            outcome: Outcome::Succeeded,
            latency_ms: Some(latency_ms),
            trace_id: None,
            steps,
        }
    };
    if interval.second < 16 {
        interval.records.first = (serial * CALLS..(serial + 1) * CALLS).map(record).collect();
    }
}

pub(crate) fn peak_memory_mib(process: &str) -> Option<u64> {
    let status = std::fs::read_to_string(format!("/proc/{process}/status")).ok()?;
    let kib: u64 =
        status.lines().find_map(|line| line.strip_prefix("VmHWM:"))?.trim_end_matches("kB").trim().parse().ok()?;
    Some(kib >> 10)
}

pub(crate) async fn run(out: Option<std::path::PathBuf>) -> crate::Outcome {
    let (rate, duration) = (Some(Rate::per_second(AGENTS * CALLS)), Some(Duration::from_secs(SECONDS as u64)));
    let plan = Plan::sample(&LoadOptions { rate, duration, warmup: "0s".parse().ok(), ..Default::default() })?;
    let prologue = Prologue::new(&plan, None, &Transcript::default()).starting_at(SystemTime::now());
    let agents =
        (0..AGENTS).map(|index| AgentTotals { name: format!("agent-{index}"), workers: 1, ..Default::default() });
    let (home, mut ledger) = (tempfile::tempdir()?, Ledger::new(&plan, agents.collect()));
    let mut outlets = Outlets { history: Some(History::at(home.path()).claim()?), ..Outlets::default() };
    outlets.open(&prologue)?;
    ledger.begin(Pass::Main);

    let (samples, started) = (
        (0..997).map(|variant| crate::samples::interval(plan.shape(), CALLS, variant)).collect::<Vec<_>>(),
        Instant::now(),
    );
    for serial in 0..SECONDS as u64 * AGENTS {
        let mut interval =
            Interval { second: (serial / AGENTS) as i64, ..samples[serial as usize % samples.len()].clone() };
        add_what_differs(&mut interval, serial);
        ledger.add((serial % AGENTS) as usize, interval)?;
        if let Some(second) = ledger.close_second() {
            outlets.take(&prologue, News::Second { second: &second, totals: &ledger.totals });
        }
    }
    let (merging, started) = (started.elapsed(), Instant::now());
    let report = Report::new(&prologue, &ledger.totals, &Ok(Transcript::default()));
    outlets.save(&report).await?;
    let (html, json, rendering) = (report.to_html().len(), json_line(&report).len(), started.elapsed());

    let (all, peak) = (&report.instances, peak_memory_mib("self").ok_or("the peak of memory cannot be read")?);
    println!("{} calls, {} distinct messages, {} lost", count(all.scheduled), count(all.failed), all.lost);
    println!("merged and journalled in {merging:.1?}; reported and rendered in {rendering:.1?}");
    println!("peak memory {peak} MiB, HTML {}, JSON {}", size(html as f64), size(json as f64));
    out.map(|path| std::fs::write(path, json_line(&report))).transpose()?;
    if peak < 200 && html < 2_000_000 && all.lost == 0 {
        Ok(())
    } else {
        Err("over 200 MiB or 2 MB, or calls are missing".into())
    }
}
