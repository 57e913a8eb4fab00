//! What rules a comparison out, and what weakens it.

use mcpramp_model::gate::{Metric, USUAL_ERROR_RATE, Unit};

use super::Row;
use crate::gates::amount;
use crate::text::{counted, some_of};
use crate::{PlanSummary, Report, Status};

/// With fewer, an interval is so wide that it excuses nearly anything.
pub(super) const RUNS_WANTED: usize = 5;

fn all_alike<'a, T: PartialEq>(mut runs: impl Iterator<Item = &'a Report>, of: impl Fn(&'a Report) -> T) -> bool {
    let first = runs.next().map(&of);
    runs.all(|run| Some(of(run)) == first)
}

pub(super) fn count_tokens_alike(baseline: &[Report], current: &[Report]) -> bool {
    all_alike(baseline.iter().chain(current), |run| &run.token_method)
}

pub(super) fn problems(baseline: &[Report], current: &[Report]) -> Vec<String> {
    let mut problems = Vec::new();
    for (side, runs) in [("baseline", baseline), ("current", current)] {
        problems.extend(runs.is_empty().then(|| format!("There is no {side} run.")));
        problems.extend(runs.iter().filter_map(|Report { run, valid, validity_problems, .. }| match run.status {
            _ if !valid => Some(format!("The {side} run {} is invalid. {}", run.id, validity_problems.join(" "))),
            Status::Completed => None,
            status => Some(format!("The {side} run {} was {}. Run it to its end.", run.id, status.as_str())),
        }));
    }
    let shape = |plan: &PlanSummary| {
        (plan.stages.clone(), plan.arrivals, plan.concurrency, plan.requests, plan.duration_s, plan.user_ramps_s)
    };
    let mut plans = baseline.iter().chain(current).map(|run| &run.plan);
    if let Some(first) = plans.next()
        && let Some(other) = plans.find(|plan| shape(plan) != shape(first))
    {
        problems.push(format!(
            "The loads differ in shape: {}, against {}. Run both with one load.",
            first.load, other.load
        ));
    }
    problems
}

pub(super) fn warnings(baseline: &[Report], current: &[Report], rows: &[Row]) -> Vec<String> {
    let runs = || baseline.iter().chain(current);
    let machines = |run: &Report| {
        let mut machines: Vec<_> =
            run.agents.iter().map(|agent| (agent.cpus, agent.workers, agent.os.clone())).collect();
        machines.sort();
        machines
    };
    let protocol = |run: &Report| run.server.clone().map(|server| (server.protocol, server.transport));
    let mix = |run: &Report| {
        Vec::from_iter(run.plan.workflows.iter().map(|each| (each.name.clone(), each.weight, each.steps.len())))
    };
    let arguments = |run: &Report| {
        let rows = Vec::from_iter(run.plan.workflows.iter().map(|workflow| workflow.rows));
        (Vec::from_iter(run.plan.steps().cloned()), run.plan.parameters.clone(), rows)
    };
    let caps = |Report { plan, .. }: &Report| (plan.max_in_flight, plan.connections, plan.sessions, plan.processes);
    let likenesses = [
        (all_alike(runs(), machines), "the machines that sent the load"),
        (all_alike(runs(), protocol), "the protocol or the transport"),
        (all_alike(runs(), mix), "the mix of workflows or their steps"),
        (all_alike(runs(), arguments) || !all_alike(runs(), mix), "the arguments, the data or the steps' settings"),
        (all_alike(runs(), caps), "the caps on calls, connections, sessions or processes"),
        (all_alike(runs(), |run| run.plan.warmup_s), "the warm-up"),
        (count_tokens_alike(baseline, current), "how tokens are counted, so those are not compared"),
    ];
    let differences = likenesses.into_iter().filter(|(is_alike, _)| !is_alike);
    let mut warnings: Vec<_> = differences.map(|(_, what)| format!("The runs differ in {what}.")).collect();

    let mut thin: Vec<_> = rows
        .iter()
        .filter(|row| row.baseline.has_few_samples || row.current.has_few_samples)
        .map(|row| row.metric)
        .collect();
    thin.sort_unstable();
    thin.dedup();
    if !thin.is_empty() {
        let metrics = some_of(thin.into_iter().map(String::from), 8);
        warnings.push(format!("There are too few samples for {metrics}, where marked. Run for longer."));
    }
    for (side, runs) in [("baseline", baseline), ("current", current)] {
        let rates = runs.iter().filter_map(|run| run.reading(None, Metric::ErrorRate)?.value);
        let high: Vec<_> = rates.filter(|rate| *rate > USUAL_ERROR_RATE).collect();
        warnings.extend(high.iter().copied().reduce(f64::max).map(|worst| {
            let (of, worst) = (counted(runs.len() as u64, &format!("{side} run")), amount(worst, Unit::Share));
            format!("In {} of {of}, many calls failed: up to {worst}. Latency leaves most failures out.", high.len())
        }));
    }
    if baseline.iter().any(|before| current.iter().any(|after| before.run.id == after.run.id)) {
        warnings.push("The same run is on both sides.".into());
    }
    let remedy = "`mcpramp run --repeat 5 --out FOLDER` makes enough";
    match (baseline.len(), current.len()) {
        (1, 1) => warnings.push(format!("One run a side cannot show the noise between runs; {remedy}.")),
        (m, n) if m.min(n) < RUNS_WANTED => warnings
            .push(format!("With so few runs the intervals are wide, and a gate may miss a regression; {remedy}.")),
        _ => {}
    }
    warnings
}
