//! The agents of one run, taken through it together.

use std::time::{Duration, Instant};

use futures_util::future::join_all;
use futures_util::{Stream, StreamExt};
use mcpramp_model::measure::{AgentTotals, Second, Totals, Usage};
use mcpramp_model::mistake::Mistake;
use mcpramp_model::plan::Plan;
use mcpramp_model::quota::{Quota, divide};
use mcpramp_model::walk::{Transcript, Walk};
use tokio::sync::mpsc;

use crate::coordinator::{Action, Coordinator, Recruit};
use crate::member::Member;
use crate::progress::Progress;

/// The time that an order gets to reach every worker, beyond the network's share.
const LEAST_NOTICE: Duration = Duration::from_millis(15);

/// What happens during a run.
pub enum News<'a> {
    /// A pass will start, and offsets count from this instant.
    Starting {
        origin: Instant,
        totals: &'a Totals,
    },
    /// The totals hold this second, and perhaps some later ones that are still to be told.
    Second {
        second: &'a Second,
        totals: &'a Totals,
    },
    Progress(Progress),
    RecordLines(Vec<u8>),
}

/// Dropping a fleet hangs up on its agents. Any load stops when its leases lapse.
pub struct Fleet {
    members: Vec<Member>,
    /// The numbers of each member's workers.
    workers: Vec<Vec<u32>>,
}

impl Fleet {
    pub fn new(members: Vec<Member>) -> Self {
        Self { members, workers: Vec::new() }
    }

    /// Leaves those that still answer, and returns whether there are any.
    pub async fn keep_responsive(&mut self) -> bool {
        let mut answers = join_all(self.members.iter_mut().map(Member::is_responsive)).await.into_iter();
        self.members.retain(|_| answers.next() == Some(true));
        !self.members.is_empty()
    }

    /// The first agent walks for all.
    pub async fn walk(&mut self, walk: Walk) -> Result<Transcript, Mistake> {
        self.walk_until(walk, std::future::pending::<()>()).await
    }

    /// Once it is called off, only `always` steps begin.
    pub async fn walk_until(&mut self, walk: Walk, called_off: impl Future) -> Result<Transcript, Mistake> {
        let first = self.members.first_mut().ok_or_else(|| Mistake::new("no agent is left", "Check their logs."))?;
        first.walk(walk, called_off).await
    }

    /// Hands out the plan, and waits until every agent has connected to the target.
    pub async fn prepare(&mut self, plan: &Plan) -> Result<(), Mistake> {
        let capacities: Vec<_> = self.members.iter().map(|member| member.welcome.capacity).collect();
        let quotas = divide(plan, &capacities);
        let numbers = |quotas: &Vec<Quota>| quotas.iter().flat_map(|quota| quota.share.places()).copied().collect();
        self.workers = quotas.iter().map(numbers).collect();
        // Every answer is waited for, so that the agents can still be asked for a teardown if one refuses.
        join_all(self.members.iter_mut().zip(quotas).map(|(member, quotas)| member.prepare(plan, quotas)))
            .await
            .into_iter()
            .collect()
    }

    /// Runs the plan that was prepared. The first of `cancels` ends the arrivals, and the second all that is in flight.
    /// Afterwards, the fleet is those agents that finished.
    pub async fn run(
        &mut self,
        plan: &Plan,
        cancels: impl Stream<Item = ()> + Unpin,
        readings: impl Stream<Item = Usage> + Unpin,
        mut tell: impl FnMut(News<'_>),
    ) -> Totals {
        let slowest = self.members.iter().map(|member| member.clock.round_trip).max().unwrap_or_default();
        let notice = LEAST_NOTICE + 3 * slowest + Duration::from_micros(200) * self.members.len() as u32;
        let recruits =
            self.members.iter().zip(self.workers.drain(..)).map(|(member, workers)| recruit(member, workers)).collect();
        let ((sender, mut events), mut released) = (mpsc::unbounded_channel(), Vec::new());
        let couriers =
            self.members.drain(..).enumerate().map(|(index, member)| Some(member.into_courier(index, sender.clone())));
        let mut couriers: Vec<_> = couriers.collect();

        let mut coordinator = Coordinator::start(plan, recruits, notice, Instant::now());
        let (mut cancels, mut readings) = (cancels.fuse(), readings.fuse());
        loop {
            while let Some(action) = coordinator.poll_action() {
                match action {
                    Action::Order(index, order) => {
                        couriers[index].iter().zip([order]).for_each(|(courier, order)| courier.send(order))
                    }
                    Action::Redial(index) => couriers[index].iter().for_each(|courier| courier.redial()),
                    Action::Release(index) => released.extend(couriers[index].take().map(|courier| courier.release())),
                    Action::HangUp(index) => couriers[index] = None,
                    Action::Announce(origin) => tell(News::Starting { origin, totals: coordinator.totals() }),
                    Action::Show(second, progress) => {
                        tell(News::Second { second: &second, totals: coordinator.totals() });
                        tell(News::Progress(progress));
                    }
                    Action::PassOn(lines) => tell(News::RecordLines(lines)),
                }
            }
            let Some(deadline) = coordinator.next_deadline() else { break };
            // No amount of events may keep leases from being renewed.
            if Instant::now() >= deadline {
                coordinator.handle_timeout(Instant::now());
                continue;
            }
            tokio::select! {
                biased;
                Some(()) = cancels.next() => coordinator.cancel(Instant::now()),
                Some(usage) = readings.next() => coordinator.handle_reading(usage, Instant::now()),
                Some((index, event)) = events.recv() => coordinator.handle(index, event, Instant::now()),
                () = tokio::time::sleep_until(deadline.into()) => {}
            }
        }
        self.members = join_all(released).await.into_iter().flatten().flatten().collect();
        coordinator.into_totals()
    }
}

fn recruit(member: &Member, workers: Vec<u32>) -> Recruit {
    let totals = AgentTotals {
        name: member.name.clone(),
        host: member.welcome.host.clone(),
        workers: workers.len(),
        clock: member.wall_clock,
        sockets: member.welcome.capacity.sockets,
        ..Default::default()
    };
    Recruit { totals, clock: member.clock, workers }
}
