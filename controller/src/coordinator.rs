//! A run from its start to its end, as a state machine that is given events and the time.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use mcpramp_model::load::{Load, Pass};
use mcpramp_model::measure::{Abort, AgentTotals, Ending, Interval, Merge, Second, Totals, Usage};
use mcpramp_model::plan::Plan;
use mcpramp_model::quantity::{Offset, show_duration};
use mcpramp_proto::{Dispatch, LEASE, Notice, Order, Receipt, Stop};

use crate::lease::{ClockReading, Lease};
use crate::ledger::Ledger;
use crate::progress::{Meter, Phase, Progress};
use crate::publisher::Publisher;
use crate::succession::Succession;

const TICK: Duration = Duration::from_millis(100);
/// An agent is given up this long before its lease ends, so that its heirs hear of it in time for their first arrival.
const HANDOVER_LEAD: Duration = Duration::from_millis(250);
/// A tick that is this late means that the controller itself was paused. It then listens as long before it judges.
const PAUSE: Duration = Duration::from_secs(1);
const MOST_NACKS_IN_A_ROW: u32 = 5;
/// How long calls in flight may take after the first cancel.
const CANCEL_GRACE: Duration = Duration::from_secs(2);
/// For closing sessions and ending processes.
const CLOSING_LIMIT: Duration = Duration::from_secs(20);
const HASTY_CLOSING_LIMIT: Duration = Duration::from_secs(1);

/// An agent as a run begins with it.
pub struct Recruit {
    pub totals: AgentTotals,
    pub clock: ClockReading,
    /// Their numbers in the fleet.
    pub workers: Vec<u32>,
}

/// What became of the connection to an agent.
#[derive(Debug)]
pub enum Event {
    Heard(Notice),
    /// It is being dialled again.
    Broke(String),
    Reconnected,
    /// It cannot go on.
    Failed(String),
}

#[derive(Debug)]
pub enum Action {
    Order(usize, Order),
    /// Try a new stream, and keep the old one until that is there.
    Redial(usize),
    /// The agent has finished, and may still be asked for a walk.
    Release(usize),
    HangUp(usize),
    /// With the origin of the pass.
    Announce(Instant),
    Show(Box<Second>, Progress),
    PassOn(Vec<u8>),
}

pub struct Coordinator<'a> {
    plan: &'a Plan,
    /// How far ahead an instant must be for every agent to hear of it in time.
    notice: Duration,
    pass: Pass,
    origin: Instant,
    agents: Vec<AgentState>,
    /// The latest order to stop, and when agents must have obeyed it.
    stopping: Option<(Stop, Instant)>,
    next_tick: Instant,
    /// When the controller last came out of a pause, and how long that was.
    pause: Option<(Instant, Duration)>,
    is_cooling_down: bool,
    /// Lost agents whose places no heir has confirmed yet, each with the version that moves them.
    unconfirmed: Vec<(usize, u64)>,
    succession: Succession,
    publisher: Publisher,
    ledger: Ledger<'a>,
    meter: Meter<'a>,
    actions: VecDeque<Action>,
}

struct AgentState {
    status: Status,
    lease: Lease,
    dispatches: u64,
    /// When it last reported an instance that ended.
    advanced_at: Instant,
    /// Why its stream broke, while it is broken.
    breakage: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Status {
    Running,
    Warmed,
    Gone,
}

impl<'a> Coordinator<'a> {
    pub fn start(plan: &'a Plan, recruits: Vec<Recruit>, notice: Duration, now: Instant) -> Self {
        let state = |recruit: &Recruit| AgentState {
            status: Status::Running,
            lease: Lease::new(recruit.clock, now),
            dispatches: 0,
            advanced_at: now,
            breakage: None,
        };
        let mut coordinator = Self {
            plan,
            notice,
            pass: plan.load.first_pass(),
            origin: now,
            agents: recruits.iter().map(state).collect(),
            stopping: None,
            next_tick: now + TICK,
            pause: None,
            is_cooling_down: false,
            unconfirmed: Vec::new(),
            succession: Succession::new(recruits.iter().map(|recruit| recruit.workers.as_slice())),
            publisher: Publisher::new(recruits.iter().map(|_| true)),
            ledger: Ledger::new(plan, recruits.into_iter().map(|recruit| recruit.totals).collect()),
            meter: Meter::new(plan),
            actions: VecDeque::new(),
        };
        coordinator.start_pass(coordinator.pass, now);
        coordinator
    }

    fn start_pass(&mut self, pass: Pass, now: Instant) {
        (self.pass, self.origin) = (pass, now + self.notice + self.plan.load.lead(pass));
        self.ledger.begin(pass);
        for (index, agent) in self.agents.iter_mut().enumerate() {
            agent.lease.begin(pass, self.origin);
            match agent.status {
                Status::Gone => self.ledger.retire(index),
                _ => (agent.status, agent.advanced_at) = (Status::Running, self.origin),
            }
        }
        tracing::info!(?pass, "starting");
        self.present().into_iter().for_each(|index| self.renew(index, now));
        self.actions.push_back(Action::Announce(self.origin));
    }

    fn present(&self) -> Vec<usize> {
        (0..self.agents.len()).filter(|index| self.agents[*index].status != Status::Gone).collect()
    }

    fn renew(&mut self, index: usize, now: Instant) {
        let agent = &mut self.agents[index];
        let renewal = agent.lease.renewal(agent.dispatches, self.stopping.map(|(stop, _)| stop), now);
        self.actions.push_back(Action::Order(index, Order::Renew(renewal)));
    }

    fn assign(&mut self, index: usize) {
        self.actions
            .extend(self.publisher.poll_update(index).map(|update| Action::Order(index, Order::Assign(update))));
    }

    pub fn poll_action(&mut self) -> Option<Action> {
        self.actions.pop_front()
    }

    /// When to call [`Coordinator::handle_timeout`]. `None` once the run is over.
    pub fn next_deadline(&self) -> Option<Instant> {
        self.agents.iter().any(|agent| agent.status != Status::Gone).then_some(self.next_tick)
    }

    pub fn handle(&mut self, index: usize, event: Event, now: Instant) {
        let Some(agent) = self.agents.get_mut(index).filter(|agent| agent.status != Status::Gone) else { return };
        let outcome = match event {
            Event::Heard(Notice::Pong(pong)) => return agent.lease.handle_pong(pong, now),
            Event::Broke(cause) => {
                agent.breakage = Some(cause);
                return;
            }
            Event::Reconnected => return self.handle_reconnection(index, now),
            // It was repeated on a new stream.
            Event::Heard(Notice::Dispatch(number, _)) if number < agent.dispatches => return,
            Event::Heard(Notice::Dispatch(number, dispatch)) if number == agent.dispatches => {
                agent.dispatches += 1;
                self.handle_dispatch(index, dispatch, now)
            }
            Event::Heard(Notice::Receipt(receipt)) => self.handle_receipt(index, receipt),
            Event::Heard(_) => Err("it spoke out of turn".into()),
            Event::Failed(reason) => Err(reason),
        };
        outcome.unwrap_or_else(|reason| self.give_up(index, reason));
        self.settle(now);
    }

    fn handle_reconnection(&mut self, index: usize, now: Instant) {
        self.ledger.totals.agents[index].reconnections += 1;
        self.agents[index].breakage = None;
        self.agents[index].lease.handle_reconnection();
        self.publisher.handle_reconnection(index);
        self.renew(index, now);
        self.assign(index);
    }

    fn handle_receipt(&mut self, index: usize, receipt: Receipt) -> Result<(), String> {
        match self.publisher.handle_receipt(index, receipt) {
            0 => {
                for (lost, _) in self.unconfirmed.extract_if(.., |(_, version)| *version <= receipt.version) {
                    self.ledger.totals.agents[lost].handed_over_at = Some(self.agents[lost].lease.end());
                }
            }
            1..MOST_NACKS_IN_A_ROW => {}
            _ => return Err("it kept refusing its assignment".into()),
        }
        self.assign(index);
        Ok(())
    }

    fn handle_dispatch(&mut self, index: usize, dispatch: Dispatch, now: Instant) -> Result<(), String> {
        match dispatch {
            Dispatch::Interval(interval) => return self.handle_interval(index, *interval, now),
            Dispatch::RecordLines(lines) => self.actions.push_back(Action::PassOn(lines)),
            Dispatch::Warmed if self.pass == Pass::Warmup => {
                self.agents[index].status = Status::Warmed;
                self.ledger.retire(index);
            }
            Dispatch::Finished(transport) if self.pass == Pass::Main || self.stopping.is_some() => {
                self.ledger.totals.transport.merge(&transport);
                // This acknowledges it, so that the agent need not wait to be asked again.
                self.renew(index, now);
                self.dismiss(index, Action::Release(index));
            }
            _ => return Err("it spoke out of turn".into()),
        }
        Ok(())
    }

    fn handle_interval(&mut self, index: usize, interval: Interval, now: Instant) -> Result<(), String> {
        let agent = &mut self.agents[index];
        // These would pile up while the others' are waited for. An agent that tidies up does so beyond its lease.
        if Offset::from_seconds(interval.second) > agent.lease.end() + Stop::ORPHANED.tidying + CLOSING_LIMIT {
            return Err("an interval is from the future".into());
        }
        if interval.warmup.workflows.iter().chain(&interval.measured.workflows).any(|workflow| workflow.ended() > 0) {
            agent.advanced_at = agent.advanced_at.max(now);
        }
        self.ledger.add(index, interval)
    }

    pub(crate) fn handle_reading(&mut self, usage: Usage, now: Instant) {
        self.ledger.add_reading(Offset::of(now, self.origin).second(), usage);
    }

    pub fn handle_timeout(&mut self, now: Instant) {
        let lateness = now - std::mem::replace(&mut self.next_tick, now + TICK);
        self.pause = Some((now, lateness))
            .filter(|_| lateness >= PAUSE)
            .or(self.pause.filter(|(ended_at, _)| now < *ended_at + LEASE));
        let may_judge = self.pause.is_none_or(|(ended_at, _)| now >= ended_at + PAUSE);
        let schedule_end =
            self.origin + self.plan.load.duration().filter(|_| self.pass == Pass::Main).unwrap_or_default();
        let patience = self.plan.longest_instance(|_| true) + self.plan.watch.cooldown + CLOSING_LIMIT;
        for index in self.present() {
            let agent = &mut self.agents[index];
            if may_judge && agent.lease.has_lapsed_by(now + HANDOVER_LEAD) {
                let silence = || format!("it was silent for its lease of {}", show_duration(LEASE));
                let reason = agent
                    .breakage
                    .take()
                    .map_or_else(silence, |cause| format!("{cause}; it was not back within its lease"));
                self.give_up(index, reason);
            } else if may_judge && self.stopping.is_some_and(|(_, deadline)| now >= deadline) {
                self.give_up(index, "it did not stop in time".into());
            } else if may_judge
                && agent.status == Status::Running
                && now >= agent.advanced_at.max(schedule_end) + patience
            {
                self.give_up(index, "it never finished".into());
            } else if agent.lease.take_need_to_redial(now) {
                self.actions.push_back(Action::Redial(index));
            } else if agent.lease.is_due(now) {
                self.renew(index, now);
            }
        }
        self.settle(now);
    }

    pub fn cancel(&mut self, now: Instant) {
        let (stop, closing) = match self.stopping {
            None => (
                Stop {
                    at: Offset::of(now + self.notice, self.origin),
                    grace: CANCEL_GRACE,
                    tidying: self.plan.longest_instance(|step| step.always),
                },
                CLOSING_LIMIT,
            ),
            Some((Stop { grace: Duration::ZERO, .. }, _)) => return,
            Some((stop, _)) => (Stop { grace: Duration::ZERO, tidying: Duration::ZERO, ..stop }, HASTY_CLOSING_LIMIT),
        };
        self.stopping = Some((stop, now + self.notice + stop.grace + stop.tidying + closing));
        self.ledger.totals.ending = Ending::Cancelled(self.measured_offset(stop.at));
        self.present().into_iter().for_each(|index| self.renew(index, now));
    }

    /// No measured time passes during a counted warm-up.
    fn measured_offset(&self, offset: Offset) -> Offset {
        if self.pass == Pass::Main { offset } else { Offset::ZERO }
    }

    fn dismiss(&mut self, index: usize, farewell: Action) {
        self.actions.push_back(farewell);
        self.agents[index].status = Status::Gone;
        self.ledger.retire(index);
    }

    /// Its arrivals move only from the end of the last renewal that it was sent, since it may start any before that.
    /// Users do not move, since nobody knows how far they got.
    fn give_up(&mut self, index: usize, reason: String) {
        let reason = match self.pause.map(|(_, length)| length).filter(|length| *length >= LEASE / 2) {
            Some(length) => format!("the controller was paused for {}s, and {reason}", length.as_secs()),
            None => reason,
        };
        tracing::warn!(agent = self.ledger.totals.agents[index].name, reason, "lost an agent");
        // By then it has reported every instance.
        self.ledger.totals.agents[index].loss = Some(reason).filter(|_| !self.is_cooling_down);
        self.dismiss(index, Action::HangUp(index));
        let (Load::Open(schedule), lease_end) = (&self.plan.load, self.agents[index].lease.end()) else { return };
        if self.stopping.is_none()
            && lease_end < Offset::ZERO + schedule.duration()
            && let Some(tenures) =
                self.succession.hand_over(index, lease_end, |heir| self.agents[heir].status == Status::Running)
        {
            self.publisher.publish(tenures);
            self.unconfirmed.push((index, self.publisher.newest().version));
            self.present().into_iter().for_each(|heir| self.assign(heir));
        }
    }

    /// Draws the conclusions from whatever has just changed.
    fn settle(&mut self, now: Instant) {
        while let Some(second) = self.ledger.close_second() {
            let progress = self.meter.read(&second.interval, self.pass, &self.ledger.totals);
            self.is_cooling_down = progress.phase == Phase::Cooldown;
            self.actions.push_back(Action::Show(Box::new(second), progress));
        }
        if self.stopping.is_some() {
            return;
        }
        let mut working = self.ledger.totals.agents.iter().filter(|agent| agent.workers > 0);
        let has = |status| self.agents.iter().any(|agent| agent.status == status);
        if working.all(|agent| agent.loss.is_some()) {
            self.cancel(now);
            self.ledger.totals.ending =
                Ending::Aborted(self.measured_offset(Offset::of(now, self.origin)), Abort::NoAgentLeft);
        } else if has(Status::Warmed) && !has(Status::Running) {
            self.start_pass(Pass::Main, now);
        }
    }

    pub fn totals(&self) -> &Totals {
        &self.ledger.totals
    }

    pub fn into_totals(self) -> Totals {
        self.ledger.totals
    }
}

#[cfg(test)]
mod tests;
