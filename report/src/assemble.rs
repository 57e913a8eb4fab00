//! From what a run measured to its report.

use std::sync::Arc;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use mcpramp_model::load::Load;
use mcpramp_model::measure::{
    self, Abort, AgentTotals, Distribution, Ending, ErrorClass, InstanceTally, Merge, NamedTimes, Record, StepTally,
    Summary, Totals, TransportTally, micros, millis,
};
use mcpramp_model::quantity::Offset;
use mcpramp_model::walk::Transcript;

use crate::document::*;
use crate::prologue::walked;
use crate::stats::rounded;
use crate::{Prologue, Stats, observations, tokens};

const TOLERATED_LAG: Duration = Duration::from_millis(20);
const INTERVALS_TO_JUDGE_SATURATION: u64 = 3;

impl Report {
    /// The totals must have the prologue's shape. `teardown` is its transcript, or why it could not be walked.
    pub fn new(prologue: &Prologue, totals: &Totals, teardown: &Result<Transcript, String>) -> Self {
        let Prologue { run, plan, server, discovery, setup, mut transport, .. } = prologue.clone();
        let (measured, warmup, elapsed) = (&totals.measured, totals.warmup.instances(), elapsed(prologue, totals));
        transport.merge(&totals.transport);
        teardown.iter().for_each(|walk| transport.merge(&walk.transport));
        let steps = steps(prologue, totals);
        let workflows = workflows(prologue, totals, elapsed, &steps);
        let scheduled = workflows.iter().map(|workflow| workflow.instances.scheduled).sum();
        let instances = Instances::new(&measured.instances(), scheduled, totals.peak_active, elapsed);
        let aborted_by_gate = match totals.ending {
            Ending::Aborted(_, Abort::Gate(place)) => prologue.gates.get(place).map(|gate| gate.expression.clone()),
            _ => None,
        };
        let (status, abort_reason) = match totals.ending {
            Ending::Completed => (Status::Completed, None),
            Ending::Cancelled(_) => (Status::Cancelled, None),
            Ending::Aborted(_, Abort::NoAgentLeft) => (Status::Aborted, Some("no agent was left".into())),
            Ending::Aborted(_, Abort::Gate(_)) => {
                (Status::Aborted, aborted_by_gate.as_ref().map(|gate| format!("the gate {gate} could no longer hold")))
            }
            Ending::Aborted(_, Abort::ControllerEnded) => {
                (Status::Aborted, Some("its controller ended before it did".into()))
            }
        };
        let (undone, agents) =
            (undone(prologue, totals, teardown), totals.agents.iter().map(|agent| Agent::new(agent, totals.ending)));
        let agents: Vec<_> = agents.collect();
        let is_unknown =
            plan.steps().any(|step| step.always) && agents.iter().any(|agent| agent.status == AgentStatus::Lost);
        let workflow_names: Vec<Arc<str>> = workflows.iter().map(|workflow| workflow.name.as_str().into()).collect();
        let step_names: Vec<Arc<str>> = steps.iter().map(|step| step.name.as_str().into()).collect();
        let named = |record: Record| {
            record.without_messages().named(|index| workflow_names[index].clone(), |index| step_names[index].clone())
        };
        let mut report = Self {
            format: FORMAT,
            run: Run {
                status,
                abort_reason,
                aborted_by_gate,
                elapsed_s: micros(elapsed) as f64 / 1e6,
                stopped_at_s: totals.ending.stopped_at().map(measure::seconds),
                ..run
            },
            server,
            valid: true,
            validity_problems: Vec::new(),
            failures: Vec::new(),
            observations: Vec::new(),
            token_method: prologue.token_method.to_string(),
            discovery,
            setup,
            teardown: teardown.as_ref().map(walked).unwrap_or_default(),
            may_have_left_things: undone.always_steps > 0 || undone.teardown.is_some() || is_unknown,
            undone,
            gates: Vec::new(),
            warmup: Warmup {
                first_call_ms: totals.first_call.map(millis),
                scheduled: warmup.offered,
                succeeded: warmup.succeeded,
                latency_ms: latency(&warmup),
            },
            errors: errors(totals, &steps),
            records: totals.records.all(named),
            plan,
            instances,
            workflows,
            steps,
            lag_ms: Stats::millis(&measured.lag),
            shortfalls: shortfalls(totals),
            connections: Connections::new(&transport),
            sessions: Sessions::new(&transport),
            auth: Auth { tokens_fetched: transport.tokens_fetched, failed_renewals: transport.token_failures },
            agents,
            seconds_per_point: totals.timeline.seconds_per_point(),
            timeline: timeline(prologue, totals),
            left_out: Vec::new(),
            histograms: Histograms {
                latency_us: histogram(&measured.instances().latency),
                lag_us: histogram(&measured.lag),
                workflow_latency_us: measured.workflows.iter().map(|workflow| histogram(&workflow.latency)).collect(),
                step_latency_us: measured.steps.iter().map(|step| histogram(&step.latency)).collect(),
                step_service_us: measured.steps.iter().map(|step| histogram(&step.service)).collect(),
            },
        };
        report.gates = prologue.gates.iter().map(|gate| report.judge_gate(gate)).collect();
        report.judge();
        report.observations = observations::observe(&report);
        report
    }
}

fn elapsed(prologue: &Prologue, totals: &Totals) -> Duration {
    let planned_end = prologue.load.duration().map(|duration| Offset::ZERO + duration);
    // A number of instances that have all ended was stopped in its cooldown, which is no measured time.
    let is_done = prologue.plan.requests.is_some_and(|requests| totals.measured.instances().ended() >= requests);
    let end = planned_end.into_iter().chain(totals.ending.stopped_at().filter(|_| !is_done)).min();
    end.max(totals.measured.last_completion).unwrap_or_default().since(Offset::ZERO)
}

fn latency(tally: &InstanceTally) -> Stats {
    Stats::latency(&tally.latency, tally.succeeded, tally.dropped)
}

fn errors(totals: &Totals, steps: &[Step]) -> Vec<ErrorGroup> {
    let mut groups = totals.measured.errors.clone();
    groups.trim();
    let shown = groups.largest_first().into_iter().map(|group| ErrorGroup {
        step: steps[group.step].name.clone(),
        class: group.example.class.to_string(),
        message: group.example.message,
        count: group.count,
    });
    shown.collect()
}

fn undone(prologue: &Prologue, totals: &Totals, teardown: &Result<Transcript, String>) -> Undone {
    let tallies =
        [&totals.warmup, &totals.measured].into_iter().flat_map(|tally| prologue.plan.steps().zip(&tally.steps));
    Undone {
        always_steps: tallies
            .filter(|(step, _)| step.always)
            .map(|(_, tally)| tally.skipped + tally.errors.total())
            .sum(),
        teardown: match teardown {
            Ok(walked) => walked.failure().map(|(step, failure)| format!("its step {step} failed: {failure}")),
            Err(reason) => Some(reason.clone()),
        },
    }
}

fn shortfalls(totals: &Totals) -> Shortfalls {
    let (measured, mut service) = (&totals.measured, Distribution::default());
    measured.steps.iter().for_each(|step| service.merge(&step.service));
    let tolerated_lag = micros(TOLERATED_LAG).max(service.permille(500).unwrap_or(0) / 10);
    let InstanceTally { dropped, crowded_out, .. } = measured.instances();
    Shortfalls {
        late: measured.lag.count_above(tolerated_lag).max(dropped.saturating_sub(crowded_out)),
        late_after_ms: tolerated_lag as f64 / 1000.0,
        starved: measured.steps.iter().map(|step| step.errors.of(ErrorClass::Generator)).sum(),
        crowded_out,
    }
}

fn workflows(prologue: &Prologue, totals: &Totals, elapsed: Duration, steps: &[Step]) -> Vec<Workflow> {
    let owed = prologue.load.scheduled(prologue.seed(), &prologue.mix(), totals.ending.stopped_at());
    let tool_list_tokens = prologue.discovery.as_ref().map_or(0, |discovery| discovery.tools_list.tokens);
    let mut steps = steps.iter();
    let workflow = |(index, tally): (usize, &InstanceTally)| {
        // An agent that hears of a cancel late has started instances beyond it, and those were scheduled too.
        let scheduled =
            owed.as_ref().map_or(0, |owed| owed[index] + tally.overshot).max(tally.offered).max(tally.ended());
        let instances = Instances::new(tally, scheduled, totals.workflow_peak_active[index], elapsed);
        let planned = &prologue.plan.workflows[index];
        let turns: Vec<_> =
            planned.steps.iter().zip(&mut steps).filter(|(planned, _)| planned.path.is_none()).collect();
        let tokens: Option<f64> = turns.iter().map(|(_, step)| Some(step.tokens.mean? + tool_list_tokens as f64)).sum();
        let tokens_per_task = tokens.filter(|_| !turns.is_empty()).map(|tokens| tokens.ceil() as u64);
        Workflow { name: planned.name.clone(), instances, tokens_per_task }
    };
    totals.measured.workflows.iter().enumerate().map(workflow).collect()
}

impl Instances {
    pub(crate) fn counts(tally: &InstanceTally) -> Self {
        let InstanceTally { succeeded, partial, failed, dropped, interrupted, .. } = *tally;
        Self { succeeded, partial, failed, dropped, interrupted, ..Self::default() }
    }

    fn new(tally: &InstanceTally, scheduled: u64, peak_active: u64, elapsed: Duration) -> Self {
        let per_s = if elapsed.is_zero() { 0.0 } else { rounded(tally.succeeded as f64 / elapsed.as_secs_f64()) };
        let (lost, latency_ms) = (scheduled - tally.ended(), latency(tally));
        Self { scheduled, lost, per_s, peak_active, latency_ms, ..Self::counts(tally) }
    }
}

fn steps(Prologue { plan, token_method, .. }: &Prologue, totals: &Totals) -> Vec<Step> {
    let time = |tally: &StepTally| {
        [&tally.latency, &tally.failure_latency]
            .iter()
            .filter_map(|times| times.summary())
            .map(|summary| summary.sum as f64)
            .sum::<f64>()
    };
    let mut times = vec![0.0; plan.workflows.len()];
    plan.workflow_of_each_step().zip(&totals.measured.steps).for_each(|(index, tally)| times[index] += time(tally));
    let planned = plan.steps().zip(plan.workflow_of_each_step()).map(|(step, index)| {
        (&step.name, &plan.workflows[index].name, totals.measured.workflows[index].dropped, times[index])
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
        tokens: tokens::in_results(*token_method, tally),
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
            local: tally.local_connections,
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
            stray_responses: tally.stray_responses,
        }
    }
}

impl Agent {
    fn new(agent: &AgentTotals, ending: Ending) -> Self {
        let is_orphaned = matches!(ending, Ending::Aborted(_, Abort::ControllerEnded));
        let seconds = |micros: u64| rounded(micros as f64 / 1e6);
        Self {
            name: agent.name.clone(),
            status: if agent.loss.is_some() || is_orphaned { AgentStatus::Lost } else { AgentStatus::Finished },
            loss: agent.loss.clone(),
            reported_until_s: agent.loss.as_ref().map(|_| measure::seconds(agent.reported_until.unwrap_or_default())),
            handed_over_at_s: agent.handed_over_at.map(measure::seconds),
            reconnections: agent.reconnections,
            clock_offset_ms: agent.clock.ahead_ms,
            clock_uncertainty_ms: agent.clock.uncertainty_ms,
            sockets: agent.sockets,
            starved: agent.starved,
            instances: agent.ended,
            unsuccessful: (!is_orphaned).then(|| agent.instances.unsuccessful()),
            saturated: agent.intervals >= INTERVALS_TO_JUDGE_SATURATION
                && agent.saturated_intervals > agent.intervals / 2,
            cpu_s: agent.effort.map(|effort| seconds(effort.cpu_us)),
            throttled_s: agent.effort.map(|effort| seconds(effort.throttled_us)),
            workers: agent.workers as u64,
            cpus: agent.host.cpus,
            os: agent.host.os.clone(),
            lag_ms: Stats::millis(&agent.lag),
            latency_ms: latency(&agent.instances),
        }
    }
}

pub(crate) fn timeline(prologue: &Prologue, totals: &Totals) -> Vec<Point> {
    // Offers come from the schedule where there is one, so that a late or lost agent does not move or hide them.
    let timetable =
        if let Load::Open(schedule) = &prologue.load { Some(schedule.timetable(prologue.seed())) } else { None };
    let stopped_at = totals.ending.stopped_at().unwrap_or(Offset::NEVER);
    let due_before = |second| Some(timetable.as_ref()?.count_before(Offset::from_seconds(second).min(stopped_at)));
    let points = totals.timeline.points().map(|(seconds, point)| {
        let latency = Stats::millis(&point.latency);
        Point {
            t_s: seconds.start,
            offered: due_before(seconds.end)
                .zip(due_before(seconds.start))
                .map_or(point.offered, |(end, start)| end - start),
            succeeded: point.succeeded,
            failed: point.unsuccessful,
            active: point.peak_active,
            mean_ms: latency.mean,
            p50_ms: latency.p50,
            p95_ms: latency.p95,
            p99_ms: latency.p99,
            target_memory_bytes: point.peak_target_memory_bytes,
            target_cores: point.mean_target_millicores().map(|millicores| millicores as f64 / 1000.0),
        }
    });
    let mut points: Vec<_> = points.collect();
    // The last interval begins as the duration ends, and is often empty.
    points.pop_if(|last| {
        last.t_s > 0
            && last.target_memory_bytes.is_none()
            && last.offered + last.succeeded + last.failed + last.active == 0
    });
    points
}

fn histogram(distribution: &Distribution) -> Option<Histogram> {
    let (bytes, summary) = distribution.encode()?;
    let sum = summary.sum.try_into().unwrap_or(u64::MAX);
    Some(Histogram { hdr: BASE64_STANDARD.encode(bytes), min: summary.min, max: summary.max, sum })
}

/// Empty if there were no samples, or if a report's histogram has been damaged.
pub(crate) fn distribution(histogram: Option<&Histogram>) -> Distribution {
    let decode = |&Histogram { ref hdr, min, max, sum }| {
        Distribution::decode(&BASE64_STANDARD.decode(hdr).ok()?, Summary { min, max, sum: sum.into() }).ok()
    };
    histogram.and_then(decode).unwrap_or_default()
}
