//! One load thread, from opening its sessions to closing them. It shares nothing with any other.

use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::{StreamExt, stream};
use mcpramp_client::{Client, Fault, Options, Session, TransportLog};
use mcpramp_model::answers::Answers;
use mcpramp_model::assignment::Quota;
use mcpramp_model::load::{Load, Pass};
use mcpramp_model::measure::{Interval, TransportTally};
use mcpramp_model::mistake::Mistake;
use mcpramp_model::mix::Mix;
use mcpramp_model::plan::Plan;
use mcpramp_model::secrets::Redactor;
use mcpramp_proto::Stop;
use tokio::sync::watch;

use crate::advice;
use crate::clock::Clock;
use crate::executor::{CompiledStep, Executor};
use crate::pacer::Pacer;
use crate::recorder::Recorder;

const HANDSHAKES_AT_ONCE: usize = 16;
const MOST_CONNECTIONS_AHEAD: u64 = 1024;
/// In the open model, connections are opened ahead for calls that take this long.
const EXPECTED_CALL_S: f64 = 0.002;
const CLOSES_AT_ONCE: usize = 64;
/// Inside the time that the controller allows. Sessions that are still open then show as such in the report.
const CLOSE_LIMIT: Duration = Duration::from_secs(15);
/// What sessions get for closing when the run is to stop at once.
const HASTY_CLOSE_LIMIT: Duration = Duration::from_millis(200);

/// What a worker has been told so far.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Orders {
    /// The latest pass, and its origin.
    pub(crate) start: Option<(Pass, Instant)>,
    pub(crate) stop: Option<Stop>,
}

pub(crate) enum Progress {
    Ready,
    Interval(Box<Interval>),
    Warmed,
}

pub(crate) struct Worker {
    pub(crate) plan: Arc<Plan>,
    pub(crate) quota: Quota,
    pub(crate) mix: Mix,
    /// In the order of [`Plan::steps`].
    pub(crate) steps: Vec<CompiledStep>,
    /// Where each workflow's steps begin among those.
    pub(crate) first_steps: Vec<usize>,
    pub(crate) redactor: Redactor,
    pub(crate) client: Client,
    sessions: Rc<[Session]>,
    transport: TransportLog,
}

/// Returns what was counted after the last interval.
pub(crate) async fn work(
    plan: Arc<Plan>,
    quota: Quota,
    mut orders: watch::Receiver<Orders>,
    tell: impl Fn(Progress) + Clone + 'static,
) -> Result<TransportTally, Mistake> {
    let (transport, mut sessions) = (TransportLog::default(), Vec::new());
    let opened = tokio::select! {
        opened = open(&plan, &quota, transport.clone(), &mut sessions) => Some(opened),
        _ = orders.wait_for(|orders| orders.stop.is_some()) => None,
    };
    let sessions = Rc::<[Session]>::from(sessions);
    let outcome = match opened {
        Some(Ok(client)) => {
            Rc::new(Worker::new(plan, quota, client, sessions.clone(), transport.clone()))
                .run_passes(&mut orders, tell)
                .await
        }
        Some(Err(fault)) => Err(advice::on_fault(&fault, &plan.target, &plan.secrets.redactor())),
        None => Ok(()),
    };
    let haste = async {
        _ = orders.wait_for(|orders| orders.stop.is_some_and(|stop| stop.grace.is_zero())).await;
        tokio::time::sleep(HASTY_CLOSE_LIMIT).await;
    };
    tokio::select! {
        () = stream::iter(&*sessions).for_each_concurrent(CLOSES_AT_ONCE, Session::close) => {}
        () = haste => {}
        () = tokio::time::sleep(CLOSE_LIMIT) => {}
    }
    outcome.map(|()| transport.take())
}

/// Sessions that were opened are kept even if others fail, so that they get closed.
async fn open(plan: &Plan, quota: &Quota, log: TransportLog, sessions: &mut Vec<Session>) -> Result<Client, Fault> {
    let options = Options {
        connections: quota.connections,
        answers: Answers::pooled(plan.steps().map(|step| &step.answers)),
        log,
    };
    let client = advice::within(plan.setup_timeout, Client::new(&plan.target, &plan.verdict, options)).await?;
    while let missing @ 1.. = (quota.sessions as usize).saturating_sub(sessions.len()) {
        let handshakes =
            (0..missing.min(HANDSHAKES_AT_ONCE)).map(|_| advice::within(plan.setup_timeout, client.open_session()));
        let mut failure = None;
        for opened in futures_util::future::join_all(handshakes).await {
            match opened {
                Ok(session) => sessions.push(session),
                Err(fault) => failure = Some(fault),
            }
        }
        failure.map_or(Ok(()), Err)?;
    }
    advice::within(plan.setup_timeout, client.connect(calls_expected(plan, quota) as usize)).await?;
    Ok(client)
}

/// How many calls at once to have connections ready for.
fn calls_expected(plan: &Plan, quota: &Quota) -> u64 {
    let expected = match &plan.load {
        Load::Open(schedule) => {
            let part = quota.share.places().len() as f64 / f64::from(quota.share.place_count());
            (schedule.peak().as_per_second() * part * EXPECTED_CALL_S).ceil() as u64
        }
        Load::Closed(_) => quota.max_in_flight,
    };
    expected.min(quota.max_in_flight).clamp(1, MOST_CONNECTIONS_AHEAD)
}

impl Worker {
    fn new(plan: Arc<Plan>, quota: Quota, client: Client, sessions: Rc<[Session]>, transport: TransportLog) -> Self {
        let lengths = plan.workflows.iter().map(|workflow| workflow.steps.len());
        Self {
            mix: plan.mix(),
            steps: plan.steps().map(|step| CompiledStep::new(step, &client)).collect(),
            first_steps: lengths.scan(0, |next, length| Some(std::mem::replace(next, *next + length))).collect(),
            redactor: plan.secrets.redactor(),
            plan,
            quota,
            client,
            sessions,
            transport,
        }
    }

    /// The session for a user's seat, or for an arrival's turn, on this worker. `None` if there is no pool.
    pub(crate) fn pooled_session(&self, seat: usize) -> Option<&Session> {
        self.sessions.get(seat.checked_rem(self.sessions.len())?)
    }

    async fn run_passes(
        self: &Rc<Self>,
        orders: &mut watch::Receiver<Orders>,
        tell: impl Fn(Progress) + Clone + 'static,
    ) -> Result<(), Mistake> {
        tell(Progress::Ready);
        let mut pass = self.plan.load.first_pass();
        loop {
            let origin_of =
                |orders: &Orders| orders.start.filter(|(started, _)| *started == pass).map(|(_, origin)| origin);
            let ordered = orders.wait_for(|orders| origin_of(orders).is_some() || orders.stop.is_some()).await;
            let Some(origin) = ordered.ok().and_then(|orders| origin_of(&orders)) else { return Ok(()) };

            let clock = Clock::new(origin).map_err(|error| advice::on_own_failure("cannot make a timer", &error))?;
            let hand_over = tell.clone();
            let hand_over = move |interval| hand_over(Progress::Interval(Box::new(interval)));
            let recorder =
                Recorder::new(self.plan.clone(), self.plan.load.first_second(pass), self.transport.clone(), hand_over);
            supervise(Pacer::new(self.clone(), Executor::new(clock), recorder), pass, orders).await;
            if pass == Pass::Main || orders.borrow().stop.is_some() {
                return Ok(());
            }
            tell(Progress::Warmed);
            pass = Pass::Main;
        }
    }
}

/// Runs a pass, and passes on orders to stop.
async fn supervise(pacer: Rc<Pacer>, pass: Pass, orders: &mut watch::Receiver<Orders>) {
    let mut running = tokio::task::spawn_local(pacer.clone().run(pass));
    let mut is_orphaned = false;
    loop {
        if let Some(stop) = if is_orphaned { Some(Stop::AT_ONCE) } else { orders.borrow_and_update().stop } {
            pacer.stop(stop);
        }
        tokio::select! {
            ended = &mut running => return ended.unwrap_or_else(|crash| std::panic::resume_unwind(Box::new(crash))),
            changed = orders.changed(), if !is_orphaned => is_orphaned = changed.is_err(),
        }
    }
}
