//! Single cases. Faults in combination are in the simulation, in `bench/`.

use std::time::SystemTime;

use mcpramp_model::load::LoadOptions;
use mcpramp_proto::{Pong, Receipt, Renewal};

use super::*;

const NOTICE: Duration = Duration::from_millis(20);

/// Two agents of one worker, whose clocks started with the run.
struct Rig<'a> {
    run: Coordinator<'a>,
    start: Instant,
    now: Instant,
    actions: Vec<Action>,
}

fn open_plan() -> Plan {
    Plan::sample(&LoadOptions { warmup: "0s".parse().ok(), ..Default::default() }).unwrap()
}

impl<'a> Rig<'a> {
    fn new(plan: &'a Plan) -> Self {
        let now = Instant::now();
        let clock = ClockReading::new(now, Duration::ZERO, now);
        let recruit =
            |worker| Recruit { totals: AgentTotals { workers: 1, ..Default::default() }, clock, workers: vec![worker] };
        Self {
            run: Coordinator::start(plan, vec![recruit(0), recruit(1)], NOTICE, now),
            start: now,
            now,
            actions: Vec::new(),
        }
    }

    /// Lets time pass, in which only these agents answer their renewals.
    fn pass(&mut self, seconds: u64, answering: &[usize]) {
        let end = self.now + Duration::from_secs(seconds);
        loop {
            while let Some(action) = self.run.poll_action() {
                if let Action::Order(index, Order::Renew(renewal)) = action
                    && answering.contains(&index)
                {
                    let pong = Pong {
                        clock: self.now - self.start,
                        wall_clock: SystemTime::UNIX_EPOCH,
                        renewal: renewal.serial,
                    };
                    self.run.handle(index, Event::Heard(Notice::Pong(pong)), self.now);
                }
                self.actions.push(action);
            }
            let Some(deadline) = self.run.next_deadline().filter(|deadline| *deadline <= end) else { return };
            self.now = deadline;
            self.run.handle_timeout(deadline);
        }
    }

    fn post(&mut self, index: usize, dispatch: Dispatch) {
        self.run.handle(index, Event::Heard(Notice::Dispatch(self.run.agents[index].dispatches, dispatch)), self.now);
        self.pass(0, &[]);
    }

    fn interval(&self, second: i64) -> Dispatch {
        let mut interval = Interval::new(self.run.plan.shape(), second);
        interval.measured.workflows[0].succeeded = 1;
        Dispatch::Interval(interval.into())
    }

    fn last_renewal(&self, agent: usize) -> Renewal {
        let renewal = |action: &Action| match action {
            Action::Order(index, Order::Renew(renewal)) if *index == agent => Some(*renewal),
            _ => None,
        };
        self.actions.iter().rev().find_map(renewal).unwrap()
    }

    fn losses(&self) -> Vec<&str> {
        self.run.totals().agents.iter().map(|agent| agent.loss.as_deref().unwrap_or_default()).collect()
    }
}

#[test]
fn a_silent_agents_places_move_from_the_end_of_the_last_renewal_that_it_was_sent() {
    let plan = open_plan();
    let mut rig = Rig::new(&plan);
    rig.pass(2, &[0, 1]);
    rig.post(0, rig.interval(0));
    rig.pass(6, &[1]);
    let lease_end = rig.last_renewal(0).lease_end;
    assert_eq!(
        (lease_end + NOTICE, rig.losses()),
        (Offset::from_seconds(8), vec!["it was silent for its lease of 5s", ""])
    );
    let moved = &rig.run.publisher.newest().tenures;
    assert!(
        moved.keys().copied().eq((0..24).step_by(2))
            && moved.values().all(|tenure| (tenure.worker, tenure.from) == (1, lease_end))
    );
    assert_eq!(rig.actions.iter().filter(|action| matches!(action, Action::Redial(0))).count(), 1);

    rig.post(0, rig.interval(1));
    rig.post(1, Dispatch::Finished(Default::default()));
    assert_eq!((rig.run.totals().measured.instances().succeeded, rig.run.totals().ending), (1, Ending::Completed));
}

#[test]
fn a_run_with_no_agent_left_is_aborted_at_that_instant() {
    let plan = open_plan();
    let mut rig = Rig::new(&plan);
    rig.run.handle(0, Event::Failed("it hung up".into()), rig.now);
    rig.pass(2, &[1]);
    rig.post(1, rig.interval(3));
    assert_eq!(rig.run.totals().ending, Ending::Aborted(Offset::from_seconds(2) - NOTICE, Abort::NoAgentLeft));
    assert_eq!((rig.losses(), rig.run.next_deadline()), (vec!["it hung up", "an interval came out of order"], None));
}

#[test]
fn an_agent_that_floods_or_refuses_everything_is_given_up() {
    let plan = open_plan();
    let mut rig = Rig::new(&plan);
    (0..100).for_each(|second| rig.post(0, rig.interval(second)));
    (0..MOST_NACKS_IN_A_ROW)
        .for_each(|_| rig.run.handle(1, Event::Heard(Notice::Receipt(Receipt { version: 1, hash: None })), rig.now));
    assert_eq!(rig.losses(), ["an interval is from the future", "it kept refusing its assignment"]);
}

#[test]
fn the_measured_pass_waits_for_every_agents_counted_warm_up() {
    let plan = Plan::sample(&LoadOptions { requests: Some(100), ..Default::default() }).unwrap();
    let mut rig = Rig::new(&plan);
    rig.post(0, Dispatch::Warmed);
    rig.pass(2, &[0, 1]);
    assert_eq!(rig.last_renewal(0).pass, Pass::Warmup);
    rig.post(1, Dispatch::Warmed);
    assert_eq!((rig.last_renewal(0).pass, rig.last_renewal(0).origin), (Pass::Main, Duration::from_secs(2) + NOTICE));
}

#[test]
fn a_second_cancel_keeps_the_instant_and_takes_away_the_grace() {
    let plan = open_plan();
    let mut rig = Rig::new(&plan);
    for grace in [CANCEL_GRACE, Duration::ZERO] {
        rig.pass(1, &[0, 1]);
        rig.run.cancel(rig.now);
        rig.pass(0, &[0, 1]);
        assert_eq!(
            rig.last_renewal(1).stop,
            Some(Stop { at: Offset::from_seconds(1), grace, tidying: Duration::ZERO })
        );
    }
    rig.post(0, Dispatch::Finished(Default::default()));
    rig.pass(2, &[1]);
    assert_eq!(
        (rig.run.totals().ending, rig.losses()),
        (Ending::Cancelled(Offset::from_seconds(1)), vec!["", "it did not stop in time"])
    );
}

#[test]
fn an_agent_that_answers_renewals_but_never_ends_is_given_up() {
    let plan = open_plan();
    let mut rig = Rig::new(&plan);
    rig.pass(0, &[0, 1]);
    rig.post(1, Dispatch::Finished(Default::default()));
    rig.pass(120, &[0]);
    assert_eq!(rig.losses(), ["it never finished", ""]);
}

#[test]
fn a_controller_that_was_paused_hears_its_agents_out_and_takes_the_blame() {
    let plan = open_plan();
    let mut rig = Rig::new(&plan);
    rig.pass(1, &[0, 1]);
    rig.now += Duration::from_secs(12);
    rig.run.handle_timeout(rig.now);
    rig.post(0, Dispatch::Finished(Default::default()));
    rig.run.handle(1, Event::Failed("its lease lapsed".into()), rig.now);
    assert_eq!(rig.losses(), ["", "the controller was paused for 11s, and its lease lapsed"]);
}

#[test]
fn a_handover_counts_once_an_heir_has_confirmed_it() {
    let plan = open_plan();
    let mut rig = Rig::new(&plan);
    rig.run.handle(0, Event::Failed("it hung up".into()), rig.now);
    assert_eq!(rig.run.totals().agents[0].handed_over_at, None);
    let receipt = Receipt { version: 1, hash: Some(rig.run.publisher.newest().hash) };
    rig.run.handle(1, Event::Heard(Notice::Receipt(receipt)), rig.now);
    assert_eq!(rig.run.totals().agents[0].handed_over_at, Some(Offset::ZERO + LEASE - NOTICE));
}
