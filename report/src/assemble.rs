//! From what a run measured to its report.

use std::time::{Duration, SystemTime};

use base64::prelude::{BASE64_STANDARD, Engine};
use mcpramp_model::discovery;
use mcpramp_model::load::Load;
use mcpramp_model::measure::{
    AgentTotals, Distribution, Ending, InstanceTally, Merge, NamedTimes, StepTally, Totals, TransportTally,
};
use mcpramp_model::plan::Plan;
use mcpramp_model::quantity::Offset;
use mcpramp_model::walk::{StepRecord, Transcript};

use crate::document::*;
use crate::stats::{millis, rounded};
use crate::{Discovery, PlanSummary, Server, Stats, gates, judge, tokens};

/// All that happened in one run.
pub struct Measured<'a> {
    pub discovery: Option<&'a discovery::Discovery>,
    pub setup: &'a Transcript,
    pub totals: &'a Totals,
    /// Or why it could not be walked.
    pub teardown: &'a Result<Transcript, String>,
    pub started_at: SystemTime,
}

impl Report {
    pub fn new(plan: &Plan, run: &Measured<'_>) -> Self {
        let Measured { discovery: found, setup, totals, teardown, started_at } = *run;
        let (redactor, measured, elapsed) = (plan.context.secrets.redactor(), &totals.measured, elapsed(plan, totals));
        let (mut transport, walks) = (totals.transport.clone(), [setup].into_iter().chain(teardown.as_ref().ok()));
        found
            .map(|found| &found.transport)
            .into_iter()
            .chain(walks.map(|walk| &walk.transport))
            .for_each(|more| transport.merge(more));
        let (discovery, steps) =
            (found.map(|found| Discovery::new(found, plan.token_method, &redactor)), steps(plan, totals));
        let workflows = workflows(
            plan,
            totals,
            elapsed,
            &steps,
            discovery.as_ref().map_or(0, |discovery| discovery.tools_list.tokens),
        );
        let scheduled = workflows.iter().map(|workflow| workflow.instances.scheduled).sum();
        let instances = Instances::new(&measured.instances(), scheduled, totals.peak_active, elapsed);
        let mut judgement = judge::judge(plan, totals, &instances);
        let may_have_left_things = judgement.note_what_is_undone(plan, totals, teardown);
        let in_workflows = plan
            .step_ranges()
            .into_iter()
            .zip(&workflows)
            .flat_map(|(range, workflow)| steps[range].iter().map(|step| (step, &workflow.instances)));
        let in_workflows: Vec<_> = in_workflows.collect();
        let gates = plan
            .gates
            .iter()
            .map(|gate| gates::judge(gate, &instances, &in_workflows, elapsed.as_secs_f64()))
            .collect();
        let warmup = totals.warmup.instances();
        let errors = measured.errors.largest_first().into_iter().map(|group| ErrorGroup {
            step: steps[group.step].name.clone(),
            class: group.example.class.to_string(),
            message: group.example.message,
            count: group.count,
        });
        Self {
            format: FORMAT,
            run: Run {
                id: plan.run_id.clone(),
                name: plan.name.clone(),
                status: match totals.ending {
                    Ending::Completed => Status::Completed,
                    Ending::Cancelled(_) => Status::Cancelled,
                    Ending::Aborted(_) => Status::Aborted,
                },
                seed: plan.seed.0,
                started_at: humantime::format_rfc3339_millis(started_at).to_string(),
                elapsed_s: millis(elapsed) / 1000.0,
                version: env!("CARGO_PKG_VERSION").into(),
            },
            plan: PlanSummary::new(plan, &redactor),
            server: found.map(|found| Server::new(&found.opening, &redactor)),
            valid: judgement.validity_problems.is_empty(),
            validity_problems: judgement.validity_problems,
            failures: judgement.failures,
            observations: judgement.observations,
            token_method: plan.token_method.to_string(),
            discovery,
            setup: walked(setup),
            teardown: teardown.as_ref().map(walked).unwrap_or_default(),
            may_have_left_things,
            gates,
            warmup: Warmup {
                first_call_ms: totals.first_call.map(millis),
                scheduled: warmup.offered,
                succeeded: warmup.succeeded,
                latency_ms: latency(&warmup),
            },
            instances,
            workflows,
            errors: errors.collect(),
            steps,
            lag_ms: Stats::millis(&measured.lag),
            connections: Connections::new(&transport),
            sessions: Sessions::new(&transport),
            auth: Auth { tokens_fetched: transport.tokens_fetched, failed_renewals: transport.token_failures },
            agents: totals.agents.iter().map(Agent::new).collect(),
            timeline: timeline(plan, totals),
            histograms: Histograms {
                latency_us: histogram(&measured.instances().latency),
                lag_us: histogram(&measured.lag),
                workflow_latency_us: measured.workflows.iter().map(|workflow| histogram(&workflow.latency)).collect(),
                step_latency_us: measured.steps.iter().map(|step| histogram(&step.latency)).collect(),
                step_service_us: measured.steps.iter().map(|step| histogram(&step.service)).collect(),
            },
        }
    }
}

fn elapsed(plan: &Plan, totals: &Totals) -> Duration {
    let planned_end = plan.load.duration().map(|duration| Offset::ZERO + duration);
    let end = planned_end.into_iter().chain(totals.ending.stopped_at()).min();
    end.max(totals.measured.last_completion).unwrap_or_default().since(Offset::ZERO)
}

fn latency(tally: &InstanceTally) -> Stats {
    Stats::latency(&tally.latency, tally.succeeded, tally.dropped)
}

fn walked(transcript: &Transcript) -> Vec<WalkedStep> {
    let step = |record: &StepRecord| WalkedStep {
        name: record.name.clone(),
        latency_ms: record.skipped.is_none().then(|| millis(record.latency)),
        error: record.failure.as_ref().map(|failure| transcript.secrets.redactor().redact(&failure.to_string()).into()),
    };
    transcript.steps.iter().map(step).collect()
}

fn workflows(plan: &Plan, totals: &Totals, elapsed: Duration, steps: &[Step], tool_list_tokens: u64) -> Vec<Workflow> {
    let ranges = plan.step_ranges();
    let owed = plan.scheduled(totals.ending.stopped_at());
    let workflow = |(index, tally): (usize, &InstanceTally)| {
        // An agent that hears of a cancel late has started instances beyond it, and those were scheduled too.
        let scheduled = owed.as_ref().map_or(0, |owed| owed[index]).max(tally.offered).max(tally.ended());
        let instances = Instances::new(tally, scheduled, totals.workflow_peak_active[index], elapsed);
        let turns = plan.workflows[index]
            .steps
            .iter()
            .zip(&steps[ranges[index].clone()])
            .filter(|(planned, _)| planned.action().is_some());
        let tokens: Option<Vec<_>> = turns.map(|(_, step)| Some(step.tokens.mean? + tool_list_tokens as f64)).collect();
        let tokens_per_task =
            tokens.filter(|turns| !turns.is_empty()).map(|turns| turns.iter().sum::<f64>().ceil() as u64);
        Workflow { name: plan.workflows[index].name.clone(), instances, tokens_per_task }
    };
    totals.measured.workflows.iter().enumerate().map(workflow).collect()
}

impl Instances {
    fn new(tally: &InstanceTally, scheduled: u64, peak_active: u64, elapsed: Duration) -> Self {
        let InstanceTally { succeeded, partial, failed, dropped, interrupted, .. } = *tally;
        let per_s = if elapsed.is_zero() { 0.0 } else { rounded(succeeded as f64 / elapsed.as_secs_f64()) };
        let lost = scheduled - tally.ended();
        Self {
            scheduled,
            succeeded,
            partial,
            failed,
            dropped,
            interrupted,
            lost,
            per_s,
            peak_active,
            latency_ms: latency(tally),
        }
    }
}

fn steps(plan: &Plan, totals: &Totals) -> Vec<Step> {
    let time = |tally: &StepTally| {
        [&tally.latency, &tally.failure_latency]
            .iter()
            .filter_map(|times| times.summary())
            .map(|summary| summary.sum as f64)
            .sum::<f64>()
    };
    let workflows = plan.workflows.iter().zip(&totals.measured.workflows).zip(plan.step_ranges());
    let planned = workflows.flat_map(|((workflow, tally), range)| {
        let total_time: f64 = totals.measured.steps[range].iter().map(time).sum();
        workflow.steps.iter().map(move |step| (&step.name, &workflow.name, tally.dropped, total_time))
    });
    let step = |((name, workflow, dropped, total_time), tally): ((&String, &String, u64, f64), &StepTally)| Step {
        name: name.clone(),
        workflow: workflow.clone(),
        skipped: tally.skipped,
        time_share: (total_time > 0.0).then(|| rounded(time(tally) / total_time).abs()),
        count: tally.ok + tally.errors.total(),
        ok: tally.ok,
        errors: tally.errors.iter().map(|(class, count)| (class.to_string(), count)).collect(),
        round_trips: tally.round_trips,
        latency_ms: Stats::latency(&tally.latency, tally.ok, dropped),
        service_ms: Stats::latency(&tally.service, tally.ok, 0),
        failure_latency_ms: Stats::millis(&tally.failure_latency),
        response_bytes: Stats::new(&tally.response_bytes, 1.0),
        text_bytes: Stats::new(&tally.text_bytes, 1.0),
        tokens: tokens::in_results(plan.token_method, tally),
        media_bytes: Stats::new(&tally.media_bytes, 1.0),
        wait_ms: Stats::millis(&tally.wait),
        transfer_ms: Stats::millis(&tally.transfer),
        first_progress_ms: Stats::millis(&tally.first_progress),
        legs: named_times(&tally.legs),
        server_timing: named_times(&tally.server_timing),
    };
    planned.zip(&totals.measured.steps).map(step).collect()
}

fn named_times(times: &NamedTimes) -> Vec<NamedTime> {
    times.iter().map(|(name, times)| NamedTime { name: name.into(), ms: Stats::millis(times) }).collect()
}

impl Connections {
    fn new(tally: &TransportTally) -> Self {
        Self {
            opened: tally.connect.count(),
            requests: tally.requests,
            reused: tally.requests.saturating_sub(tally.cold_requests),
            resent: tally.resent_requests,
            resumed_streams: tally.resumed_streams,
            dns_ms: Stats::millis(&tally.dns),
            connect_ms: Stats::millis(&tally.connect),
            tls_ms: Stats::millis(&tally.tls),
        }
    }
}

impl Sessions {
    fn new(tally: &TransportTally) -> Self {
        Self {
            opened: tally.sessions_opened,
            closed: tally.sessions_closed,
            lost: tally.sessions_lost,
            setup_ms: Stats::millis(&tally.session_setup),
            server_requests: tally.server_requests,
            skipped_lines: tally.skipped_lines,
        }
    }
}

impl Agent {
    fn new(agent: &AgentTotals) -> Self {
        Self {
            name: agent.name.clone(),
            status: if agent.loss.is_some() { AgentStatus::Lost } else { AgentStatus::Finished },
            instances: agent.instances.ended(),
            workers: agent.workers as u64,
            cpus: agent.host.cpus,
            os: agent.host.os.clone(),
            lag_ms: Stats::millis(&agent.lag),
            latency_ms: latency(&agent.instances),
        }
    }
}

fn timeline(plan: &Plan, totals: &Totals) -> Vec<Point> {
    // Offers come from the schedule where there is one, so that a late or lost agent does not move or hide them.
    let timetable = if let Load::Open(schedule) = &plan.load { Some(schedule.timetable(plan.seed)) } else { None };
    let stopped_at = totals.ending.stopped_at().unwrap_or(Offset::NEVER);
    let due_before = |second| Some(timetable.as_ref()?.count_before(Offset::from_seconds(second).min(stopped_at)));
    let points = totals.timeline.points().map(|(seconds, point)| {
        let latency = Stats::millis(&point.latency());
        Point {
            t_s: seconds.start,
            offered: due_before(seconds.end)
                .zip(due_before(seconds.start))
                .map_or(point.offered, |(end, start)| end - start),
            succeeded: point.succeeded,
            failed: point.unsuccessful,
            active: point.peak_active,
            p50_ms: latency.p50,
            p95_ms: latency.p95,
            p99_ms: latency.p99,
        }
    });
    let mut points: Vec<_> = points.collect();
    // The last interval begins as the duration ends, and is often empty.
    points.pop_if(|last| last.t_s > 0 && last.offered + last.succeeded + last.failed + last.active == 0);
    points
}

fn histogram(distribution: &Distribution) -> Option<Histogram> {
    let (bytes, summary) = distribution.encode()?;
    let sum = summary.sum.try_into().unwrap_or(u64::MAX);
    Some(Histogram { hdr: BASE64_STANDARD.encode(bytes), min: summary.min, max: summary.max, sum })
}
