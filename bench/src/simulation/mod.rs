//! The coordinator and the agents' contracts on a virtual clock, through delays, partitions, freezes, crashes and skew.

mod agent;
mod script;

use std::collections::HashMap;
use std::time::{Duration, Instant, SystemTime};

use fastrand::Rng;
use mcpramp::report::{Prologue, Report};
use mcpramp_controller::{Action, Coordinator};
use mcpramp_model::load::{Load, Share};
use mcpramp_model::measure::{Ending, Totals};
use mcpramp_model::quantity::Offset;
use mcpramp_model::quota::{Capacity, divide};
use mcpramp_model::walk::Transcript;
use mcpramp_proto::LEASE;

use crate::Outcome;
use agent::Agent;
use script::{DURATION, Fault, Script};

const STEP: Duration = Duration::from_millis(20);
const NOTICE: Duration = Duration::from_millis(400);
/// No run may go on for longer.
const HORIZON: Duration = Duration::from_secs(120);

/// Run the coordination state machines through seeded faults, and check their laws
#[derive(clap::Args)]
pub(crate) struct Seeds {
    #[arg(long, default_value_t = 0)]
    first: u64,
    #[arg(long, default_value_t = 10_000)]
    count: u64,
}

/// How often each thing that the laws are about came up.
#[derive(Debug, Default)]
struct Coverage {
    losses: usize,
    handovers: usize,
    reconnections: u64,
    aborted: usize,
    cancelled: usize,
}

impl Seeds {
    pub(crate) fn run(&self) -> Outcome {
        self.check_all().map(|coverage| println!("{} seeds pass: {coverage:?}", self.count))
    }

    fn check_all(&self) -> Outcome<Coverage> {
        let mut coverage = Coverage::default();
        for seed in self.first..self.first + self.count {
            let outcome = std::panic::catch_unwind(|| simulate(seed)).unwrap_or_else(|_| Err("it panicked".into()));
            let totals =
                outcome.map_err(|law| format!("seed {seed}: {law}. Repeat it with --first {seed} --count 1"))?;
            coverage.losses += totals.agents.iter().filter(|agent| agent.loss.is_some()).count();
            coverage.handovers += totals.agents.iter().filter(|agent| agent.handed_over_at.is_some()).count();
            coverage.reconnections += totals.agents.iter().map(|agent| agent.reconnections).sum::<u64>();
            coverage.aborted += usize::from(matches!(totals.ending, Ending::Aborted(..)));
            coverage.cancelled += usize::from(matches!(totals.ending, Ending::Cancelled(_)));
        }
        Ok(coverage)
    }
}

fn require(holds: bool, law: impl FnOnce() -> String) -> Result<(), String> {
    if holds { Ok(()) } else { Err(law()) }
}

fn simulate(seed: u64) -> Result<Totals, String> {
    let (mut rng, start) = (Rng::with_seed(seed), Instant::now());
    let script = Script::draw(&mut rng).map_err(|mistake| mistake.to_string())?;
    let capacities: Vec<_> =
        script.agents.iter().map(|_| Capacity { threads: rng.u32(1..=2), sockets: 10_000 }).collect();
    let quotas = divide(&script.plan, &capacities).into_iter().zip(&script.agents);
    let mut agents: Vec<_> =
        quotas.map(|(quotas, faults)| Agent::new(&script.plan, quotas, faults, start, rng.fork())).collect();
    let mut coordinator = Coordinator::start(&script.plan, agents.iter().map(Agent::recruit).collect(), NOTICE, start);
    let (mut senders, mut is_cancelled, mut time) = (HashMap::new(), false, Duration::ZERO);

    while coordinator.next_deadline().is_some() || agents.iter().any(|agent| agent.is_at_work(time)) {
        require(time < HORIZON, || "the run did not end".into())?;
        if !script.controller.has(Fault::Freeze, time) {
            if script.cancel_at.is_some_and(|at| time >= at)
                && !std::mem::replace(&mut is_cancelled, true)
                && coordinator.next_deadline().is_some()
            {
                coordinator.cancel(start + time);
            }
            if coordinator.next_deadline().is_some_and(|deadline| start + time >= deadline) {
                coordinator.handle_timeout(start + time);
            }
            for (index, agent) in agents.iter_mut().enumerate() {
                agent.events(time).into_iter().for_each(|event| coordinator.handle(index, event, start + time));
            }
            while let Some(action) = coordinator.poll_action() {
                match action {
                    Action::Order(index, order) => agents[index].order(order, time),
                    Action::Redial(index) => agents[index].redial(),
                    Action::HangUp(index) | Action::Release(index) => agents[index].dismiss(),
                    Action::Announce(_) | Action::Show(..) | Action::PassOn(_) => {}
                }
            }
        }
        for (index, agent) in agents.iter_mut().enumerate() {
            for n in agent.step(time) {
                require(senders.insert(n, index).is_none(), || format!("arrival {n} had two owners"))?;
                // A lease is as long on the agent's clock as on ours, but for drift and the doubt in its reading.
                require(time <= agent.last_order_at + LEASE + NOTICE, || {
                    format!("agent {index} sent load without a lease")
                })?;
            }
        }
        time += STEP;
    }
    let totals = coordinator.into_totals();
    check_accounts(&script, &agents, &totals, &senders).map(|()| totals)
}

fn check_accounts(
    script: &Script,
    agents: &[Agent<'_>],
    totals: &Totals,
    senders: &HashMap<u64, usize>,
) -> Result<(), String> {
    let prologue = Prologue::new(&script.plan, None, &Transcript::default()).starting_at(SystemTime::UNIX_EPOCH);
    let (all, sent) = (
        Report::new(&prologue, totals, &Ok(Transcript::default())).instances,
        agents.iter().map(|agent| agent.measured).sum::<u64>(),
    );
    for (index, (agent, booked)) in agents.iter().zip(&totals.agents).enumerate() {
        let adds_up = booked.ended == agent.measured || booked.ended < agent.measured && booked.loss.is_some();
        require(adds_up, || format!("agent {index} sent {}, and {} were booked", agent.measured, booked.ended))?;
    }
    require(all.succeeded == totals.agents.iter().map(|agent| agent.ended).sum::<u64>(), || {
        "the agents do not add up to the run".into()
    })?;
    let lost: Vec<_> = totals.agents.iter().filter(|agent| agent.loss.is_some()).collect();
    require(lost.is_empty() || !script.is_mild, || format!("a short fault lost an agent: {:?}", lost[0].loss))?;
    require(!lost.is_empty() || (all.lost, all.scheduled) == (0, sent), || {
        format!("no agent was lost, but {} arrivals were", all.lost)
    })?;
    let (Load::Open(schedule), Ending::Completed) = (&script.plan.load, totals.ending) else { return Ok(()) };
    require(sent <= all.scheduled && all.scheduled - sent <= all.lost, || {
        "what was never sent is not among the lost".into()
    })?;

    // An heir has had a whole lease to hear of a handover that came this early.
    let is_early = |at: &Offset| *at + LEASE + NOTICE < Offset::ZERO + DURATION;
    let handovers: Option<Vec<_>> = lost.iter().map(|agent| agent.handed_over_at.filter(is_early)).collect();
    let (Some(recovered_at), Some(everything)) = (handovers.into_iter().flatten().max(), Share::new(vec![0], 1)) else {
        return Ok(());
    };
    let timetable = schedule.timetable(script.plan.seed);
    let unsent = timetable.arrivals(&everything, recovered_at).find(|arrival| !senders.contains_key(&arrival.n));
    require(unsent.is_none(), || format!("after the last handover, nobody sent {unsent:?}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_laws_hold_through_every_kind_of_fault() {
        let coverage = Seeds { first: 0, count: 300 }.check_all().unwrap();
        let Coverage { losses, handovers, reconnections, aborted, cancelled } = coverage;
        assert!(
            [losses, handovers, reconnections as usize, aborted, cancelled].iter().all(|count| *count >= 10),
            "{coverage:?}"
        );
    }
}
