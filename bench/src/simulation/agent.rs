//! One simulated agent and its stream. The contract is the real one; calls succeed at once, and messages take a while.

use std::collections::{BTreeSet, VecDeque};
use std::time::{Duration, Instant, SystemTime};

use fastrand::Rng;
use mcpramp_agent::{Contract, Terms};
use mcpramp_controller::{ClockReading, Event, Recruit};
use mcpramp_model::assignment::Inheritance;
use mcpramp_model::load::{Arrival, Load, Pass};
use mcpramp_model::measure::{AgentTotals, Interval};
use mcpramp_model::plan::Plan;
use mcpramp_model::quantity::Offset;
use mcpramp_model::quota::Quota;
use mcpramp_proto::{Dispatch, Notice, Order, wire};

use super::script::{Fault, Faults};

const LONGEST_DELAY_MS: u64 = 120;
const USER_PERIOD: Duration = Duration::from_millis(150);

pub(super) struct Agent<'a> {
    plan: &'a Plan,
    faults: &'a Faults,
    rng: Rng,
    /// Its clock: what it counts from, what it showed at the start, and how fast it runs.
    epoch: Instant,
    head_start: Duration,
    pace: f64,
    contract: Contract,
    workers: Vec<(Quota, Inheritance)>,
    /// The pass under way, with the interval that is being filled.
    pass: Option<(Pass, Option<Interval>)>,
    due: BTreeSet<Arrival>,
    has_given_up: bool,
    /// Each with when it arrives.
    inbound: VecDeque<(Duration, wire::Order)>,
    outbound: VecDeque<(Duration, wire::Notice)>,
    is_broken: bool,
    is_dialling: bool,
    is_dismissed: bool,
    pub(super) last_order_at: Duration,
    /// How many measured instances it has sent.
    pub(super) measured: u64,
}

impl<'a> Agent<'a> {
    pub(super) fn new(plan: &'a Plan, quotas: Vec<Quota>, faults: &'a Faults, epoch: Instant, mut rng: Rng) -> Self {
        Self {
            plan,
            faults,
            epoch,
            head_start: Duration::from_millis(rng.u64(1000..1_000_000)),
            // A hundred times the drift of a poor crystal.
            pace: 0.99 + 0.02 * rng.f64(),
            rng,
            contract: Contract::new(epoch),
            workers: quotas.into_iter().map(|quota| (quota, Inheritance::default())).collect(),
            pass: None,
            due: BTreeSet::new(),
            has_given_up: false,
            inbound: VecDeque::new(),
            outbound: VecDeque::new(),
            is_broken: false,
            is_dialling: false,
            is_dismissed: false,
            last_order_at: Duration::ZERO,
            measured: 0,
        }
    }

    pub(super) fn recruit(&self) -> Recruit {
        let round_trip = Duration::from_millis(LONGEST_DELAY_MS);
        let clock = ClockReading::new(self.epoch - round_trip, self.head_start, self.epoch);
        let workers: Vec<_> = self.workers.iter().map(|(quota, _)| quota.share.places()[0]).collect();
        Recruit { totals: AgentTotals { workers: workers.len(), ..Default::default() }, clock, workers }
    }

    pub(super) fn is_at_work(&self, time: Duration) -> bool {
        !self.has_given_up && !self.faults.has(Fault::Crash, time) && matches!(self.pass, Some((_, Some(_))))
    }

    fn arrival_time(&mut self, time: Duration) -> Duration {
        time + Duration::from_millis(self.rng.u64(..LONGEST_DELAY_MS))
    }

    pub(super) fn order(&mut self, mut order: Order, time: Duration) {
        if let Order::Assign(update @ mcpramp_model::assignment::Update { base: Some(_), .. }) = &mut order
            && self.rng.u8(..5) == 0
        {
            update.set.pop_last();
        }
        let arrives_at = self.arrival_time(time);
        self.last_order_at = time;
        self.inbound.extend((!self.is_broken).then(|| (arrives_at, order.into())));
    }

    pub(super) fn redial(&mut self) {
        self.is_dialling = true;
    }

    /// What has been sent may still arrive.
    pub(super) fn dismiss(&mut self) {
        self.is_dismissed = true;
    }

    fn tell(&mut self, notice: impl Into<wire::Notice>, time: Duration) {
        let arrives_at = self.arrival_time(time);
        self.outbound.extend((!self.is_broken).then(|| (arrives_at, notice.into())));
    }

    fn post(&mut self, dispatch: Dispatch, time: Duration) {
        let notice = self.contract.post(dispatch);
        self.tell(notice, time);
    }

    /// What the controller learns now.
    pub(super) fn events(&mut self, time: Duration) -> Vec<Event> {
        let (has, mut events) = (|fault| self.faults.has(fault, time), Vec::new());
        if self.is_dismissed || has(Fault::Partition) {
            return events;
        }
        if (has(Fault::Reset) || has(Fault::Crash)) && !self.is_broken {
            (self.is_broken, self.is_dialling, self.inbound, self.outbound) =
                (true, true, VecDeque::new(), VecDeque::new());
            events.push(Event::Broke("it was reset".into()));
        }
        while let Some((_, notice)) = self.outbound.pop_front_if(|(at, _)| *at <= time) {
            events.push(notice.try_into().map_or_else(|malformed| Event::Failed(format!("{malformed}")), Event::Heard));
        }
        if self.is_dialling
            && ![Fault::Reset, Fault::Crash, Fault::Freeze].into_iter().any(has)
            && self.rng.u8(..4) == 0
        {
            (self.is_broken, self.is_dialling, self.inbound) = (false, false, VecDeque::new());
            self.outbound = self.contract.unacknowledged().map(|notice| (time, notice)).collect();
            events.push(if self.has_given_up { Event::Failed("its lease lapsed".into()) } else { Event::Reconnected });
        }
        events
    }

    /// Returns the arrivals that it sends now.
    pub(super) fn step(&mut self, time: Duration) -> Vec<u64> {
        if self.has_given_up || self.faults.has(Fault::Freeze, time) || self.faults.has(Fault::Crash, time) {
            return Vec::new();
        }
        let now = self.epoch + self.head_start + time.mul_f64(self.pace);
        while let Some((_, order)) =
            self.inbound.pop_front_if(|(at, _)| *at <= time && !self.faults.has(Fault::Partition, time))
        {
            let answer = match order.try_into() {
                Ok(Order::Renew(renewal)) => {
                    self.contract.renew(renewal, now).then(|| self.contract.pong(now, SystemTime::UNIX_EPOCH))
                }
                Ok(Order::Assign(update)) => Some(Notice::Receipt(self.contract.assign(&update))),
                _ => None,
            };
            answer.into_iter().for_each(|answer| self.tell(answer, time));
        }
        let Some(terms) = self.contract.terms() else { return Vec::new() };
        self.has_given_up = !terms.hold_at(now);
        if self.has_given_up { Vec::new() } else { self.work(terms, Offset::of(now, terms.origin), time) }
    }

    fn take_up_arrivals(&mut self, pass: Pass, is_new: bool) {
        for (quota, inheritance) in &mut self.workers {
            let inherited = inheritance.take(self.contract.assignment(), &quota.share);
            match &self.plan.load {
                Load::Open(schedule) => {
                    for (share, from) in
                        inherited.into_iter().chain(is_new.then(|| (quota.share.clone(), Offset::EVER)))
                    {
                        self.due.extend(schedule.timetable(self.plan.seed).arrivals(&share, from));
                    }
                }
                Load::Closed(users) => {
                    for user in quota.share.numbers_from(0).take_while(|user| is_new && *user < users.count) {
                        let numbers = users.numbers(user, pass).take(users.shifts(user, pass)[0].instances as usize);
                        self.due.extend(
                            (0..).zip(numbers).map(|(turn, n)| Arrival { due: Offset::ZERO + USER_PERIOD * turn, n }),
                        );
                    }
                }
            }
        }
    }

    fn work(&mut self, Terms { pass, stop, .. }: Terms, now: Offset, time: Duration) -> Vec<u64> {
        let (is_new, shape) = (self.pass.as_ref().is_none_or(|(current, _)| *current != pass), self.plan.shape());
        let filling = if is_new {
            Some(Interval::new(shape, self.plan.load.first_second(pass)))
        } else {
            self.pass.take().and_then(|(_, filling)| filling)
        };
        let stop_at = stop.map_or(Offset::NEVER, |stop| stop.at);
        self.pass = Some((pass, None));
        let Some(mut interval) = filling else {
            // One that has warmed up, and waits for the others, can be stopped too.
            if pass == Pass::Warmup && stop.is_some() && !std::mem::take(&mut self.workers).is_empty() {
                self.post(Dispatch::Finished(Box::default()), time);
            }
            return Vec::new();
        };
        self.take_up_arrivals(pass, is_new);
        while interval.second < now.second() {
            let next = Interval::new(shape, interval.second + 1);
            self.post(Dispatch::Interval(std::mem::replace(&mut interval, next).into()), time);
        }
        let mut sent = Vec::new();
        while let Some(Arrival { due, n }) =
            self.due.first().copied().filter(|first| first.due <= now && first.due < stop_at)
        {
            let is_warmup = pass == Pass::Warmup || due < Offset::ZERO;
            let tally = &mut if is_warmup { &mut interval.warmup } else { &mut interval.measured }.workflows[0];
            (tally.offered, tally.succeeded, self.measured) =
                (tally.offered + 1, tally.succeeded + 1, self.measured + u64::from(!is_warmup));
            self.due.pop_first();
            sent.push(n);
        }
        let end = Offset::ZERO + self.plan.load.duration().unwrap_or_default();
        if now < stop_at && (now < end || !self.due.is_empty()) {
            self.pass = Some((pass, Some(interval)));
            return sent;
        }
        self.post(Dispatch::Interval(interval.into()), time);
        self.post(
            if pass == Pass::Warmup && stop.is_none() { Dispatch::Warmed } else { Dispatch::Finished(Box::default()) },
            time,
        );
        sent
    }
}
