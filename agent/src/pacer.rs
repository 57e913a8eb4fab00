//! Starts a worker's instances when they are due, for one pass.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::time::Duration;

use mcpramp_model::assignment::{Assignment, Inheritance, PLACES_PER_WORKER};
use mcpramp_model::load::{Arrival, Load, Pass, Schedule, Share, Timetable, Users};
use mcpramp_model::measure::{Record, RecordedStep, millis, seconds};
use mcpramp_model::quantity::Offset;
use mcpramp_proto::Stop;
use tokio::sync::{Notify, oneshot};
use tokio::task::{JoinSet, spawn_local, yield_now};

use crate::executor::Executor;
use crate::instance::{Instance, Scratch};
use crate::keeper::Marks;
use crate::recorder::Recorder;
use crate::sequence::{Ending, Fate};
use crate::worker::Worker;

/// A worker that is behind reads replies after starting this many, so its backlog stays in the schedule as lag and
/// does not turn into connections.
const LONGEST_BURST: u32 = 32;

/// A user whose call could not even be sent would otherwise try again thousands of times a second.
const PAUSE_AFTER_NO_CONTACT: Duration = Duration::from_millis(50);

pub(crate) struct Pacer {
    pub(crate) worker: Rc<Worker>,
    pub(crate) executor: Executor,
    pub(crate) recorder: RefCell<Recorder>,
    /// Nothing that is due from here on is started.
    stop_at: Cell<Offset>,
    /// The places taken over from lost agents. `None` once it is too late for more.
    inheritance: RefCell<Option<Inheritance>>,
    /// How many inherited shares have arrivals left.
    inherited_shares: Cell<usize>,
    /// Those whose tenure has begun.
    inherited_places: Cell<u64>,
    went_idle: Notify,
    /// Tasks that wait for an instance and its seat. A new task for each would add a tenth to the cost of a call.
    idle_runners: RefCell<Vec<oneshot::Sender<(Instance, usize)>>>,
    /// Set if an instance panicked. It would never leave, and the pass never end.
    has_crashed: Cell<bool>,
}

struct CrashAlert<'a>(&'a Pacer);

impl Drop for CrashAlert<'_> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            self.0.has_crashed.set(true);
            self.0.stop(Stop::ORPHANED);
            self.0.went_idle.notify_waiters();
        }
    }
}

impl Pacer {
    pub(crate) fn new(worker: Rc<Worker>, executor: Executor, recorder: Recorder) -> Rc<Self> {
        let (recorder, stop_at) = (RefCell::new(recorder), Cell::new(Offset::NEVER));
        Rc::new(Self {
            worker,
            executor,
            recorder,
            stop_at,
            inheritance: RefCell::new(Some(Inheritance::default())),
            inherited_shares: Cell::new(0),
            inherited_places: Cell::new(0),
            went_idle: Notify::new(),
            idle_runners: RefCell::default(),
            has_crashed: Cell::new(false),
        })
    }

    pub(crate) fn stop(&self, stop: Stop) {
        self.stop_at.update(|stop_at| stop_at.min(stop.at));
        self.executor.stop(stop);
    }

    /// Takes up the arrivals of any place that is new to this worker.
    pub(crate) fn inherit(self: &Rc<Self>, assignment: &Assignment) {
        let shares =
            self.inheritance.borrow_mut().as_mut().map(|taken| taken.take(assignment, &self.worker.quota.share));
        for (share, from) in shares.unwrap_or_default() {
            let pacer = self.clone();
            self.inherited_shares.update(|shares| shares + 1);
            spawn_local(async move {
                let _alert = CrashAlert(&pacer);
                if let Load::Open(schedule) = &pacer.worker.plan.load {
                    pacer.wait_for(from).await;
                    pacer.inherited_places.update(|places| places + share.places().len() as u64);
                    pacer.follow_schedule(schedule, &share, from).await;
                }
                pacer.inherited_shares.update(|shares| shares - 1);
                pacer.went_idle.notify_waiters();
            });
        }
    }

    /// A cap on the whole fleet moves with the places. The default one is the agent's own.
    fn max_in_flight(&self) -> u64 {
        let own = self.worker.quota.max_in_flight;
        let places = if self.worker.plan.caps.max_in_flight.is_some() { self.inherited_places.get() } else { 0 };
        own.saturating_add(own.saturating_mul(places) / u64::from(PLACES_PER_WORKER))
    }

    /// Ends when every instance has, and the last interval has been handed over.
    pub(crate) async fn run(self: Rc<Self>, pass: Pass) {
        let mut ticker = JoinSet::new();
        ticker.spawn_local(self.clone().hand_over_each_second());
        match &self.worker.plan.load {
            Load::Open(schedule) => {
                self.follow_schedule(schedule, &self.worker.quota.share, Offset::EVER).await;
                // A schedule that ends on a low rate still lasts for its whole duration.
                self.wait_for(Offset::ZERO + schedule.duration()).await;
            }
            Load::Closed(users) => {
                let ours = self.worker.quota.share.numbers_from(0).take_while(|user| *user < users.count);
                let mut running = JoinSet::new();
                for (seat, user) in ours.enumerate() {
                    running.spawn_local(self.clone().be_user(users.clone(), user, seat, pass));
                }
                running.join_all().await;
            }
        }
        while self.recorder.borrow().active() > 0 || self.inherited_shares.get() > 0 {
            assert!(!self.has_crashed.get(), "an instance panicked");
            self.went_idle.notified().await;
        }
        self.inheritance.take();
        self.idle_runners.take();
        if pass == Pass::Main {
            self.wait_for(self.executor.clock.now() + self.worker.plan.watch.cooldown).await;
        }
        let mut recorder = self.recorder.borrow_mut();
        recorder.advance(self.executor.clock.now());
        recorder.flush();
    }

    async fn hand_over_each_second(self: Rc<Self>) {
        loop {
            let end = self.recorder.borrow().interval_end();
            self.executor.clock.alarm(|| end).await;
            self.recorder.borrow_mut().advance(self.executor.clock.now());
        }
    }

    /// Returns the time once `instant` has come, or `None` if the run stops before it or the lease has lapsed.
    async fn wait_for(&self, instant: Offset) -> Option<Offset> {
        let clock = &self.executor.clock;
        let mut now = clock.now();
        if now < instant {
            clock.alarm(|| instant.min(self.stop_at.get()).min(self.executor.lease_end())).await;
            now = clock.now();
        }
        (instant < self.stop_at.get() && self.executor.has_lease_at(now)).then_some(now)
    }

    async fn follow_schedule(self: &Rc<Self>, schedule: &Schedule, share: &Share, from: Offset) {
        let timetable = schedule.timetable(self.worker.plan.seed);
        let (mut burst, mut before) = (0, Offset::EVER);
        for (seat, Arrival { due, n }) in timetable.arrivals(share, from).enumerate() {
            burst = if due <= before { burst + 1 } else { 0 };
            if burst == LONGEST_BURST {
                yield_now().await;
                burst = 0;
            }
            let Some(now) = self.wait_for(due).await else {
                return self.record_overshoot(&timetable, share, from, Arrival { due, n });
            };
            before = now;
            self.admit(self.instance(n, due, n < timetable.measured().start), seat, now);
        }
    }

    /// Counts what was started from the instant of a cancel on, because the order came late.
    fn record_overshoot(&self, timetable: &Timetable, share: &Share, from: Offset, unstarted: Arrival) {
        let (stop_at, mut recorder) = (self.stop_at.get(), self.recorder.borrow_mut());
        let started =
            timetable.arrivals(share, stop_at.max(from).max(Offset::ZERO)).take_while(|arrival| *arrival < unstarted);
        for Arrival { n, .. } in started.take_while(|_| stop_at != Stop::ORPHANED.at) {
            recorder.tally(self.executor.clock.now(), false).workflows[self.worker.mix.pick(n).workflow].overshot += 1;
        }
    }

    fn instance(&self, n: u64, due: Offset, is_warmup: bool) -> Instance {
        let marks = if is_warmup { Marks::default() } else { self.recorder.borrow_mut().keeper.mark(n, due) };
        Instance { n, pick: self.worker.mix.pick(n), due, is_warmup, marks }
    }

    fn admit(self: &Rc<Self>, instance: Instance, seat: usize, now: Offset) {
        let first_step = &self.worker.plan.workflows[instance.pick.workflow].steps[0];
        let refusal = if now >= self.executor.cutoff(first_step.always) {
            Fate::Interrupted
        } else if now >= instance.due + first_step.timeout {
            Fate::TooLate
        } else if self.recorder.borrow().active() >= self.max_in_flight() {
            Fate::CrowdedOut
        } else {
            self.recorder.borrow_mut().enter(now, instance.pick.workflow);
            match self.idle_runners.borrow_mut().pop() {
                Some(runner) => _ = runner.send((instance, seat)),
                None => _ = spawn_local(self.clone().be_runner(instance, seat)),
            }
            return;
        };
        self.record_offer(&instance, now);
        self.record_ending(&instance, Ending { fate: refusal, at: now, latency: Default::default() }, &mut Vec::new());
    }

    async fn be_runner(self: Rc<Self>, mut instance: Instance, mut seat: usize) {
        let (_alert, mut scratch) = (CrashAlert(&self), Scratch::default());
        loop {
            self.record_offer(&instance, self.executor.clock.now());
            self.perform(instance, seat, &mut scratch).await;
            let (runner, next) = oneshot::channel();
            self.idle_runners.borrow_mut().push(runner);
            if self.recorder.borrow().active() == 0 {
                self.went_idle.notify_waiters();
            }
            let Ok(next) = next.await else { return };
            (instance, seat) = next;
        }
    }

    async fn be_user(self: Rc<Self>, users: Users, user: u64, seat: usize, pass: Pass) {
        let (mut numbers, mut scratch) = (users.numbers(user, pass), Scratch::default());
        for shift in users.shifts(user, pass) {
            if self.wait_for(shift.window.start).await.is_none() {
                return;
            }
            for left in (0..shift.instances).rev() {
                let due = self.executor.clock.now();
                if due >= shift.window.end.min(self.stop_at.get()) || !self.executor.has_lease_at(due) {
                    break;
                }
                let Some(n) = numbers.next() else { return };
                let instance = self.instance(n, due, shift.is_warmup);
                self.recorder.borrow_mut().enter(due, instance.pick.workflow);
                self.record_offer(&instance, due);
                let pause = match self.perform(instance, seat, &mut scratch).await {
                    Fate::Succeeded => {
                        self.worker.program.think_time(self.worker.step_ranges[instance.pick.workflow].end - 1, n)
                    }
                    Fate::Failed { was_sent: true, .. } => None,
                    _ => Some(PAUSE_AFTER_NO_CONTACT),
                };
                if let Some(pause) = pause.filter(|_| left > 0) {
                    self.wait_for(shift.window.end.min(self.executor.clock.now() + pause)).await;
                }
            }
        }
    }

    fn perform(&self, instance: Instance, seat: usize, scratch: &mut Scratch) -> impl Future<Output = Fate> {
        #[inline(always)]
        async move {
            let (ending, own_session) = match self.worker.session_opener(instance.pick.workflow) {
                None => (instance.run(self, self.worker.pooled_session(seat), scratch).await, None),
                Some(client) => Box::pin(instance.run_in_own_session(self, client, scratch)).await,
            };
            self.record_ending(&instance, ending, &mut scratch.steps);
            let mut left_at = ending.at;
            if let Some(session) = own_session {
                Box::pin(self.executor.close_session(&session)).await;
                left_at = self.executor.clock.now();
            }
            self.recorder.borrow_mut().leave(left_at, instance.pick.workflow);
            ending.fate
        }
    }

    fn record_offer(&self, instance: &Instance, now: Offset) {
        let mut recorder = self.recorder.borrow_mut();
        let tally = recorder.tally(now, instance.is_warmup);
        tally.workflows[instance.pick.workflow].offered += 1;
        tally.lag.record_time(now.since(instance.due));
    }

    fn record_ending(
        &self,
        instance: &Instance,
        Ending { fate, at: ended, latency }: Ending,
        steps: &mut Vec<RecordedStep>,
    ) {
        let mut recorder = self.recorder.borrow_mut();
        let tally = recorder.tally(ended, instance.is_warmup);
        fate.record(latency, &mut tally.workflows[instance.pick.workflow]);
        let has_latency = matches!(fate, Fate::Succeeded | Fate::Failed { .. });
        if has_latency {
            // Nothing completes at a timeout, and one hung call must not thin out the whole run's throughput.
            if !matches!(fate, Fate::Failed { timed_out: true, .. }) {
                tally.last_completion = tally.last_completion.max(Some(ended));
            }
            if instance.n == 0 {
                recorder.note_first_call(latency);
            }
        }
        if !instance.is_warmup {
            let record = Record {
                n: instance.n,
                workflow: instance.pick.workflow,
                due_s: seconds(instance.due),
                outcome: fate.outcome(),
                latency_ms: has_latency.then(|| millis(latency)),
                trace_id: recorder.keeper.trace_id(instance.n, instance.marks),
                steps: std::mem::take(steps),
            };
            recorder.keep(&record, instance.marks);
            *steps = record.steps;
        }
        steps.clear();
    }
}
