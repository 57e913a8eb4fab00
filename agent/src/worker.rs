//! One load thread, from opening its sessions to closing them. It shares nothing with any other.

use std::ops::Range;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use futures_util::{StreamExt, stream};
use mcpramp_client::{Client, Fault, Options, Session, TransportLog};
use mcpramp_model::answers::Answers;
use mcpramp_model::assignment::Assignment;
use mcpramp_model::load::{Load, Pass};
use mcpramp_model::measure::{Interval, TransportTally};
use mcpramp_model::mistake::Mistake;
use mcpramp_model::mix::Mix;
use mcpramp_model::plan::{Plan, RowSource};
use mcpramp_model::quota::Quota;
use mcpramp_proto::{HANDSHAKES_AT_ONCE, Stop};
use tokio::sync::{oneshot, watch};

use crate::advice;
use crate::clock::Clock;
use crate::contract::Terms;
use crate::executor::Executor;
use crate::pacer::Pacer;
use crate::recorder::Recorder;
use crate::sequence::Program;

const MOST_CONNECTIONS_AHEAD: u64 = 1024;
/// In the open model, connections are opened ahead for calls that take this long.
const EXPECTED_CALL_S: f64 = 0.002;
const CLOSES_AT_ONCE: usize = 64;
/// Inside the time that the controller allows. Sessions that are still open then show as such in the report.
const CLOSE_LIMIT: Duration = Duration::from_secs(15);
/// What sessions get for closing when the run is to stop at once.
const HASTY_CLOSE_LIMIT: Duration = Duration::from_millis(200);

/// What a worker has been told so far.
#[derive(Clone, Debug, Default)]
pub(crate) struct Orders {
    pub(crate) terms: Option<Terms>,
    /// The controller's, or the agent's own.
    pub(crate) stop: Option<Stop>,
    pub(crate) assignment: Arc<Assignment>,
}

pub(crate) enum Progress {
    Ready,
    Interval(Box<Interval>),
    RecordLines(Vec<u8>),
    /// The ids of its stdio servers, which change when one is started anew.
    Servers(Vec<u32>),
    Warmed,
    /// It has no more intervals. It ends its stdio servers once this is dropped, so that their memory is read before.
    Done(oneshot::Sender<()>),
}

pub(crate) struct Worker {
    pub(crate) plan: Arc<Plan>,
    pub(crate) quota: Quota,
    pub(crate) mix: Mix,
    /// With the steps in the order of [`Plan::steps`].
    pub(crate) program: Program,
    /// These two are by workflow.
    pub(crate) step_ranges: Vec<Range<usize>>,
    pub(crate) row_sources: Vec<Option<RowSource>>,
    client: Option<Client>,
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
    let answers = Answers::pooled(plan.steps().map(|step| &step.answers));
    let (options, mut sessions) =
        (Options { connections: quota.connections, answers, ..Options::default() }, Vec::new());
    let opened = tokio::select! {
        opened = open(&plan, &quota, &options, &mut sessions) => Some(opened),
        _ = orders.wait_for(|orders| orders.stop.is_some()) => None,
    };
    let sessions = Rc::<[Session]>::from(sessions);
    let outcome = match opened {
        Some(Ok((program, client))) => {
            let (mix, step_ranges, row_sources) = (plan.mix(), plan.step_ranges(), plan.row_sources());
            let (sessions, transport) = (sessions.clone(), options.log.clone());
            let worker = Worker { plan, quota, mix, program, step_ranges, row_sources, client, sessions, transport };
            let worker = Rc::new(worker);
            let outcome = worker.run_passes(&mut orders, tell.clone()).await;
            if worker.plan.context.is_stdio() {
                let (hold, released) = oneshot::channel();
                tell(Progress::Done(hold));
                _ = released.await;
            }
            outcome
        }
        refused => refused.transpose().map(drop),
    };
    let close = async {
        stream::iter(&*sessions).for_each_concurrent(CLOSES_AT_ONCE, Session::close).await;
        options.settle().await;
    };
    let haste = async {
        _ = orders.wait_for(|orders| orders.stop.is_some_and(|stop| stop.grace.is_zero())).await;
        tokio::time::sleep(HASTY_CLOSE_LIMIT).await;
    };
    tokio::select! {
        () = close => {}
        () = haste => {}
        () = tokio::time::sleep(CLOSE_LIMIT) => {}
    }
    outcome.map(|()| options.log.take())
}

async fn open(
    plan: &Plan,
    quota: &Quota,
    options: &Options,
    sessions: &mut Vec<Session>,
) -> Result<(Program, Option<Client>), Mistake> {
    let (context, calls) = (&plan.context, calls_expected(plan, quota) as usize);
    let mut client = None;
    if let (Some(target), Some(verdict), true) =
        (&context.target, &context.verdict, plan.steps().any(|step| step.action().is_some()))
    {
        let limit = context.setup_timeout();
        let opened = async {
            let client = advice::within(limit, Client::new(target, verdict, options.clone())).await?;
            open_sessions(&client, quota.sessions as usize, limit, sessions).await?;
            advice::within(limit, client.connect(calls)).await.map(|()| client)
        };
        client = Some(opened.await.map_err(|fault| advice::on_fault(&fault, target, &context.secrets.redactor()))?);
    }
    let steps: Vec<_> = plan.steps().collect();
    let program = Program::open(steps.into_iter(), context, client.as_ref(), options, calls).await?;
    Ok((Program { think_seed: Some(plan.seed), ..program }, client))
}

/// Sessions that were opened are kept even if others fail, so that they get closed.
async fn open_sessions(
    client: &Client,
    count: usize,
    limit: Duration,
    sessions: &mut Vec<Session>,
) -> Result<(), Fault> {
    let mut failure = None;
    while let (missing @ 1.., None) = (count.saturating_sub(sessions.len()), &failure) {
        let handshakes = (0..missing.min(HANDSHAKES_AT_ONCE)).map(|_| advice::within(limit, client.open_session()));
        for opened in futures_util::future::join_all(handshakes).await {
            match opened {
                Ok(session) => sessions.push(session),
                Err(fault) => failure = Some(fault),
            }
        }
    }
    failure.map_or(Ok(()), Err)
}

/// How many calls at once to have connections ready for.
fn calls_expected(plan: &Plan, quota: &Quota) -> u64 {
    let expected = match &plan.load {
        Load::Open(schedule) => (schedule.peak().as_per_second() * quota.share.part() * EXPECTED_CALL_S).ceil() as u64,
        Load::Closed(_) => quota.max_in_flight,
    };
    expected.min(quota.max_in_flight).clamp(1, MOST_CONNECTIONS_AHEAD)
}

impl Worker {
    /// The client to open a session with, if an instance of this workflow needs one of its own.
    pub(crate) fn session_opener(&self, workflow: usize) -> Option<&Client> {
        let calls_mcp = || self.plan.workflows[workflow].steps.iter().any(|step| step.action().is_some());
        self.client.as_ref().filter(|_| self.sessions.is_empty() && calls_mcp())
    }

    /// The session for a user's seat, or for an arrival's turn, on this worker. `None` if there is no pool.
    pub(crate) fn pooled_session(&self, seat: usize) -> Option<&Session> {
        self.sessions.get(seat.checked_rem(self.sessions.len())?)
    }

    fn servers(&self) -> Progress {
        Progress::Servers(self.sessions.iter().filter_map(Session::process_id).collect())
    }

    async fn run_passes(
        self: &Rc<Self>,
        orders: &mut watch::Receiver<Orders>,
        tell: impl Fn(Progress) + Clone + 'static,
    ) -> Result<(), Mistake> {
        tell(self.servers());
        tell(Progress::Ready);
        let mut pass = self.plan.load.first_pass();
        loop {
            let terms_of = |orders: &Orders| orders.terms.filter(|terms| terms.pass == pass);
            let ordered = orders.wait_for(|orders| terms_of(orders).is_some() || orders.stop.is_some()).await;
            let Some(Terms { origin, lease_end, .. }) = ordered.ok().and_then(|orders| terms_of(&orders)) else {
                return Ok(());
            };

            let clock = Clock::new(origin).map_err(|error| advice::on_own_failure("cannot make a timer", &error))?;
            let (worker, pass_on) = (self.clone(), tell.clone());
            let hand_over = move |progress| {
                if matches!(progress, Progress::Interval(_)) && worker.plan.context.is_stdio() {
                    pass_on(worker.servers());
                }
                pass_on(progress);
            };
            let (part, first_second) = (self.quota.share.part(), self.plan.load.first_second(pass));
            let recorder = Recorder::new(self.plan.clone(), part, first_second, self.transport.clone(), hand_over);
            let pacer = Pacer::new(self.clone(), Executor::new(clock, lease_end), recorder);
            supervise(&pacer, pass, orders).await;
            if !pacer.executor.has_lease_at(pacer.executor.clock.now()) {
                return Err(advice::on_lapse());
            }
            if pass == Pass::Main || orders.borrow().stop.is_some() {
                return Ok(());
            }
            tell(Progress::Warmed);
            pass = Pass::Main;
        }
    }
}

/// Runs a pass, and passes on each new order.
async fn supervise(pacer: &Rc<Pacer>, pass: Pass, orders: &mut watch::Receiver<Orders>) {
    let mut running = tokio::task::spawn_local(pacer.clone().run(pass));
    let (mut is_orphaned, mut obeyed) = (false, None);
    loop {
        let Orders { terms, stop, assignment } = orders.borrow_and_update().clone();
        terms.iter().filter(|terms| terms.pass == pass).for_each(|terms| pacer.executor.renew(terms.lease_end));
        let stop = if is_orphaned { Some(Stop::ORPHANED) } else { stop };
        if std::mem::replace(&mut obeyed, stop) != stop {
            stop.into_iter().for_each(|stop| pacer.stop(stop));
        }
        pacer.inherit(&assignment);
        tokio::select! {
            ended = &mut running => return ended.unwrap_or_else(|crash| std::panic::resume_unwind(Box::new(crash))),
            changed = orders.changed(), if !is_orphaned => is_orphaned = changed.is_err(),
        }
    }
}
