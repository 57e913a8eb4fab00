//! A run from its start to its end, as a state machine that is given events and the time.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use mcpramp_model::load::Pass;
use mcpramp_model::measure::{Abort, AgentTotals, Ending, Merge, Second, Totals, Usage};
use mcpramp_model::mistake::Mistake;
use mcpramp_model::plan::Plan;
use mcpramp_model::quantity::{Offset, show_duration};
use mcpramp_proto::{Notice, SILENCE_LIMIT, Stop};

use crate::ledger::Ledger;
use crate::progress::{Meter, Progress};

const PING_PERIOD: Duration = Duration::from_secs(1);
/// How long calls in flight may take after the first cancel.
const CANCEL_GRACE: Duration = Duration::from_secs(2);
/// For closing sessions and ending processes.
const CLOSING_LIMIT: Duration = Duration::from_secs(20);
const HASTY_CLOSING_LIMIT: Duration = Duration::from_secs(1);

#[derive(Debug, PartialEq)]
pub(crate) enum Action {
    /// With the origin of the pass.
    Start(Pass, Instant),
    Ping,
    Stop(Stop),
    /// The agent has finished, and may still be asked for a walk.
    Release(usize),
    HangUp(usize),
    Show(Box<Second>, Progress),
    PassOn(Vec<u8>),
}

pub(crate) struct Coordinator<'a> {
    plan: &'a Plan,
    /// How far ahead an instant must be for every agent to hear of it in time.
    notice: Duration,
    pass: Pass,
    origin: Instant,
    agents: Vec<AgentState>,
    /// The latest order to stop, and when agents must have obeyed it.
    stopping: Option<(Stop, Instant)>,
    next_ping: Instant,
    ledger: Ledger<'a>,
    meter: Meter<'a>,
    actions: VecDeque<Action>,
}

struct AgentState {
    status: Status,
    heard_at: Instant,
    /// When it last reported an instance that ended.
    advanced_at: Instant,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Status {
    Running,
    Warmed,
    Gone,
}

impl<'a> Coordinator<'a> {
    pub(crate) fn start(plan: &'a Plan, agents: Vec<AgentTotals>, notice: Duration, now: Instant) -> Self {
        let pass = plan.load.first_pass();
        let mut coordinator = Self {
            plan,
            notice,
            pass,
            origin: now,
            agents: agents
                .iter()
                .map(|_| AgentState { status: Status::Running, heard_at: now, advanced_at: now })
                .collect(),
            stopping: None,
            next_ping: now + PING_PERIOD,
            ledger: Ledger::new(plan, agents),
            meter: Meter::new(plan),
            actions: VecDeque::new(),
        };
        coordinator.start_pass(pass, now);
        coordinator
    }

    fn start_pass(&mut self, pass: Pass, now: Instant) {
        (self.pass, self.origin) = (pass, now + self.notice + self.plan.load.lead(pass));
        self.ledger.begin(pass);
        for (index, agent) in self.agents.iter_mut().enumerate() {
            match agent.status {
                Status::Gone => self.ledger.retire(index),
                _ => (agent.status, agent.advanced_at) = (Status::Running, self.origin),
            }
        }
        tracing::info!(?pass, "starting");
        self.actions.push_back(Action::Start(pass, self.origin));
    }

    pub(crate) fn poll_action(&mut self) -> Option<Action> {
        self.actions.pop_front()
    }

    /// When to call [`Coordinator::handle_timeout`]. `None` once the run is over.
    pub(crate) fn next_deadline(&self) -> Option<Instant> {
        let obeyed_by = self.stopping.map_or(self.next_ping, |(_, deadline)| deadline);
        self.agents.iter().any(|agent| agent.status != Status::Gone).then_some(self.next_ping.min(obeyed_by))
    }

    pub(crate) fn handle(&mut self, index: usize, notice: Result<Notice, Mistake>, now: Instant) {
        let Some(agent) = self.agents.get_mut(index).filter(|agent| agent.status != Status::Gone) else { return };
        agent.heard_at = now;
        match notice {
            Ok(Notice::Pong(_)) => {}
            Ok(Notice::Interval(interval)) => {
                if interval
                    .warmup
                    .workflows
                    .iter()
                    .chain(&interval.measured.workflows)
                    .any(|workflow| workflow.ended() > 0)
                {
                    agent.advanced_at = agent.advanced_at.max(now);
                }
                if let Err(reason) = self.ledger.add(index, *interval) {
                    self.dismiss(index, Some(reason));
                }
            }
            Ok(Notice::RecordLines(lines)) => self.actions.push_back(Action::PassOn(lines)),
            Ok(Notice::Warmed) if self.pass == Pass::Warmup => {
                agent.status = Status::Warmed;
                self.ledger.retire(index);
            }
            Ok(Notice::Finished(transport)) if self.pass == Pass::Main || self.stopping.is_some() => {
                self.ledger.totals.transport.merge(&transport);
                self.dismiss(index, None);
            }
            Ok(_) => self.dismiss(index, Some("it spoke out of turn".into())),
            Err(reason) => self.dismiss(index, Some(reason.cause)),
        }
        self.settle(now);
    }

    pub(crate) fn handle_reading(&mut self, usage: Usage, now: Instant) {
        self.ledger.add_reading(Offset::of(now, self.origin).second(), usage);
    }

    pub(crate) fn handle_timeout(&mut self, now: Instant) {
        if now >= self.next_ping {
            self.next_ping = now + PING_PERIOD;
            self.actions.push_back(Action::Ping);
        }
        let schedule_end =
            self.origin + self.plan.load.duration().filter(|_| self.pass == Pass::Main).unwrap_or_default();
        let patience = self.plan.longest_instance(|_| true) + self.plan.watch.cooldown + CLOSING_LIMIT;
        for index in 0..self.agents.len() {
            let AgentState { status, heard_at, advanced_at } = self.agents[index];
            let reason = match status {
                Status::Gone => continue,
                _ if now >= heard_at + SILENCE_LIMIT => format!("it was silent for {}", show_duration(SILENCE_LIMIT)),
                _ if self.stopping.is_some_and(|(_, deadline)| now >= deadline) => "it did not stop in time".into(),
                Status::Running if now >= advanced_at.max(schedule_end) + patience => "it never finished".into(),
                _ => continue,
            };
            self.dismiss(index, Some(reason));
        }
        self.settle(now);
    }

    pub(crate) fn cancel(&mut self, now: Instant) {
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
        self.actions.push_back(Action::Stop(stop));
    }

    /// No measured time passes during a counted warm-up.
    fn measured_offset(&self, offset: Offset) -> Offset {
        if self.pass == Pass::Main { offset } else { Offset::ZERO }
    }

    fn dismiss(&mut self, index: usize, loss: Option<String>) {
        let agent = &mut self.ledger.totals.agents[index];
        if let Some(reason) = &loss {
            tracing::warn!(agent = agent.name, reason, "lost an agent");
        }
        self.actions.push_back(if loss.is_some() { Action::HangUp(index) } else { Action::Release(index) });
        agent.loss = loss;
        self.agents[index].status = Status::Gone;
        self.ledger.retire(index);
    }

    /// Draws the conclusions from whatever has just changed.
    fn settle(&mut self, now: Instant) {
        while let Some(second) = self.ledger.close_second() {
            let progress = self.meter.read(&second.interval, self.pass, &self.ledger.totals);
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

    pub(crate) fn totals(&self) -> &Totals {
        &self.ledger.totals
    }

    pub(crate) fn into_totals(self) -> Totals {
        self.ledger.totals
    }
}

#[cfg(test)]
mod tests;
