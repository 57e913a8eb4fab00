//! A run as counters, gauges and histograms: the one list behind the Prometheus file, the live scrape and OTLP.

use std::fmt::{self, Display, Formatter};

use mcpramp_model::measure::{Distribution, Interval, Totals};

use crate::assemble::distribution;
use crate::{Instances, Outcome, Percentile, Prologue, Report, Run};

/// The upper bounds of a histogram's buckets, but for the last.
pub const BOUNDS_S: [f64; 18] =
    [0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 30.0, 60.0];

/// Shows as Prometheus's text format.
#[derive(Clone, Debug)]
pub struct Metrics {
    run_labels: Labels,
    pub families: Vec<Family>,
}

pub type Labels = Vec<(&'static str, String)>;

#[derive(Clone, Debug)]
pub struct Family {
    pub metric: &'static Metric,
    /// All of one kind.
    pub series: Vec<(Labels, Value)>,
}

#[derive(Debug, PartialEq)]
pub struct Metric {
    /// As OpenTelemetry has them. Prometheus's name follows by its rules.
    pub name: &'static str,
    pub unit: &'static str,
    pub help: &'static str,
}

#[derive(Clone, Debug)]
pub enum Value {
    Counter(u64),
    Gauge(f64),
    /// How many are at or below each of [`BOUNDS_S`], and then how many there are in all.
    Histogram {
        cumulative: Vec<u64>,
        sum_s: f64,
    },
}

const fn metric(name: &'static str, unit: &'static str, help: &'static str) -> Metric {
    Metric { name, unit, help }
}

static INSTANCES: Metric = metric("mcpramp.instances", "", "Instances that have ended, by outcome.");
static INSTANCE_LATENCY: Metric =
    metric("mcpramp.instance.latency", "s", "Of the instances that succeeded or timed out.");
static CALLS: Metric =
    metric("mcpramp.calls", "", "Steps that have ended, by result: ok, or the class of their error.");
static CALL_LATENCY: Metric =
    metric("mcpramp.call.latency", "s", "Of the steps that succeeded or timed out, from when they were due.");
static CALL_PERCENTILE: Metric =
    metric("mcpramp.call.percentile", "s", "Of a step's latency over the run so far, to three digits.");
static LAG: Metric = metric("mcpramp.lag", "s", "How late the generator started instances.");
static ACTIVE: Metric = metric("mcpramp.active", "", "Instances in flight.");
static ELAPSED: Metric = metric("mcpramp.run.elapsed", "s", "The time that throughput is measured over.");
static VALID: Metric = metric("mcpramp.run.valid", "", "0 if the numbers describe the generator, and else 1.");
static PASSED: Metric =
    metric("mcpramp.run.passed", "", "1 if the run completed, is valid and kept its gates, and else 0.");

impl Metrics {
    /// Of a run under way. `latest` is its last second, if there has been one.
    pub fn live(prologue: &Prologue, totals: &Totals, latest: Option<&Interval>) -> Self {
        let mut metrics = Self::new(&prologue.run);
        for (planned, tally) in prologue.plan.workflows.iter().zip(&totals.measured.workflows) {
            metrics.add_workflow(&planned.name, &Instances::counts(tally), &tally.latency);
        }
        let workflows = prologue.plan.workflow_of_each_step().map(|index| &prologue.plan.workflows[index].name);
        for ((planned, workflow), tally) in prologue.plan.steps().zip(workflows).zip(&totals.measured.steps) {
            let errors = tally.errors.iter().map(|(class, count)| (class.to_string(), count));
            metrics.add_step([workflow, &planned.name], tally.ok, errors, &tally.latency.opened());
        }
        metrics.add(&LAG, &[], histogram(&totals.measured.lag));
        let active = latest.and_then(|interval| interval.activity.samples.last().copied());
        metrics.add(&ACTIVE, &[], Value::Gauge(active.unwrap_or(0) as f64));
        metrics
    }

    pub fn of(report: &Report) -> Self {
        let (mut metrics, histograms) = (Self::new(&report.run), &report.histograms);
        for (workflow, latency) in report.workflows.iter().zip(&histograms.workflow_latency_us) {
            metrics.add_workflow(&workflow.name, &workflow.instances, &distribution(latency.as_ref()));
        }
        for (step, latency) in report.steps.iter().zip(&histograms.step_latency_us) {
            metrics.add_step(
                [&step.workflow, &step.name],
                step.ok,
                step.errors.clone(),
                &distribution(latency.as_ref()),
            );
        }
        // Histograms that were left out of a report are not ones without samples.
        if report
            .steps
            .iter()
            .zip(&histograms.step_latency_us)
            .any(|(step, latency)| step.latency_ms.count > 0 && latency.is_none())
        {
            metrics.families.retain(|family| ![&INSTANCE_LATENCY, &CALL_LATENCY].contains(&family.metric));
        }
        metrics.add(&LAG, &[], histogram(&distribution(histograms.lag_us.as_ref())));
        let (valid, passed) = (report.valid.into(), (report.outcome() == Outcome::Passed).into());
        for (metric, value) in [(&ACTIVE, 0.0), (&ELAPSED, report.run.elapsed_s), (&VALID, valid), (&PASSED, passed)] {
            metrics.add(metric, &[], Value::Gauge(value));
        }
        metrics
    }

    fn new(run: &Run) -> Self {
        Self { run_labels: vec![("run_id", run.id.clone()), ("run_name", run.name.clone())], families: Vec::new() }
    }

    fn add(&mut self, metric: &'static Metric, labels: &[(&'static str, &str)], value: Value) {
        let own = labels.iter().map(|(name, value)| (*name, (*value).to_owned()));
        let series = (self.run_labels.iter().cloned().chain(own).collect(), value);
        match self.families.iter_mut().find(|family| family.metric == metric) {
            Some(family) => family.series.push(series),
            None => self.families.push(Family { metric, series: vec![series] }),
        }
    }

    fn add_workflow(&mut self, name: &str, instances: &Instances, latency: &Distribution) {
        for (outcome, count) in instances.outcomes() {
            self.add(&INSTANCES, &[("workflow", name), ("outcome", outcome)], Value::Counter(count));
        }
        self.add(&INSTANCE_LATENCY, &[("workflow", name)], histogram(latency));
    }

    fn add_step(
        &mut self,
        [workflow, step]: [&String; 2],
        ok: u64,
        errors: impl IntoIterator<Item = (String, u64)>,
        latency: &Distribution,
    ) {
        let (workflow, step) = (("workflow", workflow.as_str()), ("step", step.as_str()));
        for (result, count) in [("ok".into(), ok)].into_iter().chain(errors) {
            self.add(&CALLS, &[workflow, step, ("result", &result)], Value::Counter(count));
        }
        self.add(&CALL_LATENCY, &[workflow, step], histogram(latency));
        for percentile in Percentile::ALL {
            if let Some(micros) = latency.permille(percentile as u16) {
                self.add(
                    &CALL_PERCENTILE,
                    &[workflow, step, ("percentile", &percentile.label())],
                    Value::Gauge(micros as f64 / 1e6),
                );
            }
        }
    }
}

fn histogram(times: &Distribution) -> Value {
    let (count, sum_s) = (times.count(), times.summary().map_or(0.0, |summary| summary.sum as f64 / 1e6));
    let times = times.opened();
    let within = BOUNDS_S.map(|bound| count - times.count_above((bound * 1e6).round() as u64));
    Value::Histogram { cumulative: within.into_iter().chain([count]).collect(), sum_s }
}

impl Display for Metrics {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        for Family { metric, series } in &self.families {
            let (kind, suffix) = match series.first() {
                Some((_, Value::Counter(_))) => ("counter", "_total"),
                Some((_, Value::Histogram { .. })) => ("histogram", ""),
                _ => ("gauge", ""),
            };
            let name =
                [metric.name.replace('.', "_").as_str(), if metric.unit == "s" { "_seconds" } else { "" }, suffix]
                    .concat();
            writeln!(f, "# HELP {name} {}\n# TYPE {name} {kind}", metric.help)?;
            series.iter().try_for_each(|(labels, value)| write_series(f, &name, labels, value))?;
        }
        Ok(())
    }
}

fn write_series(f: &mut Formatter<'_>, name: &str, labels: &Labels, value: &Value) -> fmt::Result {
    let escaped = |text: &str| text.replace('\\', r"\\").replace('"', r#"\""#).replace('\n', r"\n");
    let labels =
        labels.iter().map(|(name, text)| format!(r#"{name}="{}""#, escaped(text))).collect::<Vec<_>>().join(",");
    match value {
        Value::Counter(count) => writeln!(f, "{name}{{{labels}}} {count}"),
        Value::Gauge(level) => writeln!(f, "{name}{{{labels}}} {level}"),
        Value::Histogram { cumulative, sum_s } => {
            for (bound, count) in BOUNDS_S.iter().map(f64::to_string).chain(["+Inf".into()]).zip(cumulative) {
                writeln!(f, r#"{name}_bucket{{{labels},le="{bound}"}} {count}"#)?;
            }
            writeln!(f, "{name}_sum{{{labels}}} {sum_s}\n{name}_count{{{labels}}} {}", cumulative.last().unwrap_or(&0))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::simulation::Simulation;

    #[test]
    fn the_last_live_figures_are_those_of_the_report_and_names_stay_text() {
        let run =
            Simulation::new("50 2s").with_steps(&["a\"} 1\n\\"]).run(|call| call.service_ms = (call.n + 1) as f64);
        let (live, last) =
            (Metrics::live(&run.prologue(), &run.totals, None).to_string(), Metrics::of(&run.report()).to_string());
        assert!(last.starts_with(&live), "{live}");
        let bucket = last
            .lines()
            .find(|line| line.starts_with("mcpramp_call_latency") && line.contains(r#"le="0.025""#))
            .unwrap();
        assert!(bucket.ends_with(r#"step="a\"} 1\n\\",le="0.025"} 25"#), "{bucket}");
    }
}
