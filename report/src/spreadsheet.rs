//! The report as CSV: a row for the run, for each workflow of several steps, and for each step.

use serde::Serialize;

use crate::text::printable;
use crate::{Instances, Report, Stats};

#[derive(Default, Serialize)]
struct Row {
    run_id: String,
    started_at: String,
    verdict: &'static str,
    scope: &'static str,
    name: String,
    count: u64,
    succeeded: u64,
    failed: u64,
    dropped: Option<u64>,
    interrupted: Option<u64>,
    lost: Option<u64>,
    per_s: Option<f64>,
    samples: u64,
    min_ms: Option<f64>,
    mean_ms: Option<f64>,
    p50_ms: Option<f64>,
    p90_ms: Option<f64>,
    p95_ms: Option<f64>,
    p99_ms: Option<f64>,
    p999_ms: Option<f64>,
    max_ms: Option<f64>,
    lower_bounds_from: Option<String>,
    mean_bytes: Option<f64>,
    mean_tokens: Option<f64>,
    commonest_error: Option<String>,
}

/// A spreadsheet would run a cell that begins like a formula.
fn inert(text: &str) -> String {
    let guard = if text.trim_start().starts_with(['=', '+', '-', '@']) { "'" } else { "" };
    format!("{guard}{}", printable(text))
}

impl Report {
    pub fn to_csv(&self) -> String {
        let row = |scope, name: &str, latency: &Stats| Row {
            run_id: inert(&self.run.id),
            started_at: inert(&self.run.started_at),
            verdict: self.verdict(),
            scope,
            name: inert(name),
            samples: latency.count,
            min_ms: latency.min,
            mean_ms: latency.mean,
            p50_ms: latency.p50,
            p90_ms: latency.p90,
            p95_ms: latency.p95,
            p99_ms: latency.p99,
            p999_ms: latency.p999,
            max_ms: latency.max,
            lower_bounds_from: latency.lower_bounds.first().map(|percentile| percentile.label()),
            ..Row::default()
        };
        let of_instances = |scope, name: &str, all: &Instances| Row {
            count: all.scheduled,
            succeeded: all.succeeded,
            failed: all.failed.saturating_add(all.partial),
            dropped: Some(all.dropped),
            interrupted: Some(all.interrupted),
            lost: Some(all.lost),
            per_s: Some(all.per_s),
            ..row(scope, name, &all.latency_ms)
        };
        let workflows = self.workflows.iter().filter(|_| self.has_workflows());
        let steps = self.steps.iter().map(|step| Row {
            count: step.count,
            succeeded: step.ok,
            failed: step.count.saturating_sub(step.ok),
            per_s: (self.run.elapsed_s > 0.0).then(|| crate::stats::rounded(step.ok as f64 / self.run.elapsed_s)),
            mean_bytes: step.response_bytes.mean,
            mean_tokens: step.tokens.mean,
            commonest_error: self
                .errors
                .iter()
                .find(|group| group.step == step.name)
                .map(|group| inert(&group.message)),
            ..row("step", &step.name, &step.latency_ms)
        });
        let rows = [of_instances("run", &self.run.name, &self.instances)]
            .into_iter()
            .chain(workflows.map(|workflow| of_instances("workflow", &workflow.name, &workflow.instances)))
            .chain(steps);
        let mut writer = csv::Writer::from_writer(Vec::new());
        // Neither a flat row nor a vector has a way to refuse.
        rows.for_each(|row| _ = writer.serialize(row));
        String::from_utf8_lossy(&writer.into_inner().unwrap_or_default()).into()
    }
}

#[cfg(test)]
mod tests {
    use mcpramp_model::measure::ErrorClass;

    use crate::simulation::Simulation;

    #[test]
    fn a_message_stays_in_its_cell_and_is_no_formula() {
        let run =
            Simulation::new("5 1s").run(|call| call.failure = Some((ErrorClass::ToolError, "=cmd|\"a\",b".into())));
        let text = run.report().to_csv();
        let rows: Vec<_> = csv::Reader::from_reader(text.as_bytes()).into_records().map(Result::unwrap).collect();
        assert_eq!((&rows[1][3], &rows[1][7], &rows[1][15], &rows[1][24]), ("step", "5", "", "'=cmd|\"a\",b"));
    }
}
