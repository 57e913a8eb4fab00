//! The agents of one run, taken through it together.

use std::time::{Duration, Instant};

use futures_util::future::{join_all, try_join_all};
use futures_util::{Stream, StreamExt};
use mcpramp_model::assignment::assign;
use mcpramp_model::measure::{AgentTotals, Second, Totals, Usage};
use mcpramp_model::mistake::Mistake;
use mcpramp_model::plan::Plan;
use mcpramp_model::walk::{Transcript, Walk};
use mcpramp_proto::Order;
use tokio_stream::StreamMap;
use tracing::Instrument;

use crate::coordinator::{Action, Coordinator};
use crate::member::{Address, Member};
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

/// Dropping a fleet hangs up on its agents, which stops any load.
pub struct Fleet {
    members: Vec<Member>,
    /// How many workers each member was given.
    workers: Vec<usize>,
}

fn span(name: &str) -> tracing::Span {
    tracing::info_span!("agent", name)
}

impl Fleet {
    pub async fn greet(addresses: Vec<Address>, run_id: &str) -> Result<Self, Mistake> {
        let greet = |address| {
            let span = span(if let Address::Remote(name) = &address { name } else { "local" });
            Member::greet(address, run_id).instrument(span)
        };
        Ok(Self { members: try_join_all(addresses.into_iter().map(greet)).await?, workers: Vec::new() })
    }

    /// The first agent walks for all.
    pub async fn walk(&mut self, walk: Walk) -> Result<Transcript, Mistake> {
        let first = self.members.first_mut().ok_or_else(|| Mistake::new("no agent is left", "Check their logs."))?;
        first.walk(walk).await
    }

    /// Hands out the plan, and waits until every agent has connected to the target.
    pub async fn prepare(&mut self, plan: &Plan) -> Result<(), Mistake> {
        let capacities: Vec<_> = self.members.iter().map(|member| member.welcome.capacity).collect();
        let quotas = assign(plan, &capacities);
        self.workers = quotas.iter().map(Vec::len).collect();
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
        let notice = LEAST_NOTICE + 3 * slowest + Duration::from_micros(100) * self.members.len() as u32;
        let totals = |(member, workers): (&Member, &usize)| AgentTotals {
            name: member.name.clone(),
            host: member.welcome.host.clone(),
            workers: *workers,
            ..Default::default()
        };
        let agents = self.members.iter().zip(&self.workers).map(totals).collect();
        let mut running: StreamMap<_, _> = self.members.drain(..).enumerate().collect();

        let (mut coordinator, mut cancels) = (Coordinator::start(plan, agents, notice, Instant::now()), cancels.fuse());
        let mut readings = readings.fuse();
        loop {
            while let Some(action) = coordinator.poll_action() {
                match action {
                    Action::Start(pass, origin) => {
                        running.values().for_each(|member| {
                            member.order(Order::Start { pass, origin: member.clock.to_theirs(origin) })
                        });
                        tell(News::Starting { origin, totals: coordinator.totals() });
                    }
                    Action::Ping => running.values().for_each(|member| member.order(Order::Ping)),
                    Action::Stop(stop) => running.values().for_each(|member| member.order(Order::Stop(stop))),
                    Action::Release(index) => self.members.extend(running.remove(&index)),
                    Action::HangUp(index) => drop(running.remove(&index)),
                    Action::Show(second, progress) => {
                        tell(News::Second { second: &second, totals: coordinator.totals() });
                        tell(News::Progress(progress));
                    }
                    Action::PassOn(lines) => tell(News::RecordLines(lines)),
                }
            }
            let Some(deadline) = coordinator.next_deadline() else { return coordinator.into_totals() };
            tokio::select! {
                biased;
                Some(()) = cancels.next() => coordinator.cancel(Instant::now()),
                Some(usage) = readings.next() => coordinator.handle_reading(usage, Instant::now()),
                Some((index, notice)) = running.next() => coordinator.handle(index, notice, Instant::now()),
                () = tokio::time::sleep_until(deadline.into()) => coordinator.handle_timeout(Instant::now()),
            }
        }
    }
}
