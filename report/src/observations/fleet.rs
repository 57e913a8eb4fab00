//! Rules on the side that generates the load.

use mcpramp_model::quota::DEFAULT_IN_FLIGHT_PER_AGENT;

use super::latency::{LEAST_SAMPLES, NOTABLE_MS};
use super::{Finding, median, one};
use crate::document::{Agent, Level, Report};
use crate::text::{clipped, counted, some_of, time};

pub(super) fn generator(report: &Report) -> Vec<Finding> {
    report.generator_flaws().into_iter().map(Finding::from).collect()
}

pub(super) fn cap(report: &Report) -> Vec<Finding> {
    one(|| report.full_cap().map(Finding::from))
}

pub(super) fn throttled(report: &Report) -> Vec<Finding> {
    let held_back = |agent: &Agent| {
        let throttled_s = agent.throttled_s.filter(|seconds| *seconds > report.run.elapsed_s / 100.0)?;
        Some(format!("{} for {}", clipped(&agent.name, 40), time(throttled_s * 1000.0)))
    };
    let agents: Vec<_> = report.agents.iter().filter_map(held_back).collect();
    one(|| {
        let text = (!agents.is_empty())
            .then(|| format!("A CPU quota throttled the generator: {}.", some_of(agents.into_iter(), 3)))?;
        Some(
            Level::Warning
                .finding(text)
                .advising("Those pauses count as latency; remove the CPU limit, or use fewer --threads."),
        )
    })
}

pub(super) fn sockets(report: &Report) -> Vec<Finding> {
    let is_cap_lowered =
        report.shortfalls.crowded_out > 0 && report.plan.max_in_flight.is_none() && report.plan.connections.is_none();
    let short = report.agents.iter().filter(|agent| {
        agent.starved > 0
            || is_cap_lowered && agent.sockets < DEFAULT_IN_FLIGHT_PER_AGENT.min(2 * report.connections.opened)
    });
    let agents: Vec<_> = short
        .map(|agent| format!("{} had room for {}", clipped(&agent.name, 40), counted(agent.sockets, "connection")))
        .collect();
    one(|| {
        let text = (!agents.is_empty())
            .then(|| format!("The generator was short of descriptors or ports: {}.", some_of(agents.into_iter(), 3)))?;
        Some(Level::Warning.finding(text).advising("Raise its hard limit (ulimit -Hn), or add agents."))
    })
}

pub(super) fn reconnections(report: &Report) -> Vec<Finding> {
    let returned = report.agents.iter().filter(|agent| agent.reconnections > 0 && agent.loss.is_none());
    let agents: Vec<_> = returned
        .map(|agent| format!("{} ({})", clipped(&agent.name, 40), counted(agent.reconnections, "time")))
        .collect();
    one(|| {
        (!agents.is_empty()).then(|| {
            Level::Info.finding(format!(
                "The controller reconnected to {}. Nothing was lost by it.",
                some_of(agents.into_iter(), 3)
            ))
        })
    })
}

pub(super) fn shared_machine(report: &Report) -> Vec<Finding> {
    let is_stdio = report.server.as_ref().is_some_and(|server| server.transport == "stdio");
    let finding = Level::Info.finding("The generator shares a machine with its target.".into());
    let advice = if is_stdio { "Keep a core free for each." } else { "For capacity, use --agent elsewhere." };
    one(|| (is_stdio || report.connections.local > 0).then(|| finding.advising(advice)))
}

pub(super) fn odd_agent(report: &Report) -> Vec<Finding> {
    let agents: Vec<_> = report.agents.iter().filter(|agent| agent.instances >= 2 * LEAST_SAMPLES).collect();
    // The highest of the agents, and the median of the others.
    let stand_out = |figure: fn(&Agent) -> Option<f64>| {
        let mut figures: Vec<_> = agents.iter().filter_map(|agent| Some((*agent, figure(agent)?))).collect();
        figures.sort_by(|a, b| a.1.total_cmp(&b.1));
        let (agent, own) = figures.pop()?;
        Some((agent, own, median(figures.iter().map(|(_, figure)| *figure))?))
    };
    let slow = || {
        // The median alone jumps between the steps of a mix, and the mean alone follows one stall.
        let ((agent, own, usual), (slowest, mean, usual_mean)) =
            (stand_out(|agent| agent.latency_ms.p50)?, stand_out(|agent| agent.latency_ms.mean)?);
        let is_odd = agent == slowest && own >= (2.0 * usual).max(usual + NOTABLE_MS) && mean >= 1.5 * usual_mean;
        is_odd.then(|| (agent, format!("its median is {}, and theirs {}", time(own), time(usual))))
    };
    let failing = || {
        let (agent, own, usual) = stand_out(|agent| Some(agent.unsuccessful? as f64 / agent.instances as f64))?;
        let chance = 4.0 * (own / agent.instances as f64).sqrt();
        (own - usual >= chance.max(0.05) && own >= 2.0 * usual).then(|| {
            (
                agent,
                format!("{:.0}% of its {}s failed, and {:.0}% of theirs", own * 100.0, report.unit(), usual * 100.0),
            )
        })
    };
    let finding = |(agent, evidence): (&Agent, String)| {
        Level::Warning
            .finding(format!("Agent {} is unlike the others: {evidence}.", clipped(&agent.name, 40)))
            .advising("Check its machine, its route, and which backend its connections went to.")
    };
    one(|| failing().or_else(slow).map(finding))
}
