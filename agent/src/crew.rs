//! The workers of one run, seen from the agent's gRPC thread.

use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use mcpramp_model::assignment::Assignment;
use mcpramp_model::load::Pass;
use mcpramp_model::measure::{Collator, Merge, TransportTally};
use mcpramp_model::mistake::Mistake;
use mcpramp_model::plan::Plan;
use mcpramp_model::quota::Quota;
use mcpramp_proto::{Dispatch, Stop};
use tokio::sync::{mpsc, oneshot, watch};

use crate::advice;
use crate::contract::Terms;
use crate::gauge::Gauge;
use crate::worker::{self, Orders, Progress};

pub(crate) struct Crew {
    plan: Arc<Plan>,
    orders: watch::Sender<Orders>,
    events: mpsc::UnboundedReceiver<(usize, Event)>,
    phases: Vec<Phase>,
    /// The phase that the controller last heard of.
    announced: Phase,
    collator: Collator,
    /// What workers counted after their last interval.
    closing: TransportTally,
    /// The process ids of each worker's stdio servers.
    servers: Vec<Vec<u32>>,
    /// These keep the servers running until the last interval has its reading of them.
    holds: Vec<oneshot::Sender<()>>,
    gauge: Option<Gauge>,
    news: VecDeque<News>,
}

pub(crate) enum News {
    Ready,
    Dispatch(Dispatch),
    Failure(Mistake),
}

enum Event {
    Progress(Progress),
    /// The thread has dropped its connections and processes.
    Ended(Box<Result<TransportTally, Mistake>>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Phase {
    Opening,
    Ready,
    Warmed,
    Done,
    Ended,
}

impl Crew {
    pub(crate) fn muster(plan: Plan, quotas: Vec<Quota>) -> Self {
        let (plan, orders, (sender, events)) = (Arc::new(plan), watch::Sender::default(), mpsc::unbounded_channel());
        let phases = vec![Phase::Opening; quotas.len()];
        for (index, quota) in quotas.into_iter().enumerate() {
            let (plan, orders, progress, ending) = (plan.clone(), orders.subscribe(), sender.clone(), sender.clone());
            let tell = move |news| _ = progress.send((index, Event::Progress(news)));
            let work = move || worker::work(plan, quota, orders, tell);
            spawn_thread(format!("worker-{index}"), work, move |outcome| {
                _ = ending.send((index, Event::Ended(Box::new(outcome))))
            });
        }
        let mut crew = Self {
            plan,
            orders,
            events,
            servers: vec![Vec::new(); phases.len()],
            holds: Vec::new(),
            gauge: None,
            phases,
            announced: Phase::Opening,
            collator: Collator::new(0, 0),
            closing: TransportTally::default(),
            news: VecDeque::new(),
        };
        crew.announce();
        crew
    }

    pub(crate) fn follow(&mut self, terms: Terms, assignment: &Arc<Assignment>) {
        let before = self.orders.borrow().terms;
        if before.is_none_or(|before| before.pass != terms.pass) {
            tracing::info!(pass = ?terms.pass, "starting");
            self.collator = Collator::new(self.phases.len(), self.plan.load.first_second(terms.pass));
            self.gauge = Some(Gauge::new(&self.servers.concat()));
        }
        self.orders.send_replace(Orders { terms: Some(terms), stop: terms.stop, assignment: assignment.clone() });
        self.announce();
    }

    /// What to tell the controller next. This waits for ever if only an order can bring news.
    pub(crate) async fn next(&mut self) -> News {
        loop {
            if let Some(news) = self.news.pop_front() {
                return news;
            }
            let Some((index, event)) = self.events.recv().await else { return std::future::pending().await };
            self.take(index, event);
        }
    }

    /// Stops the workers, which run only their `always` steps, and returns what they had not yet handed over.
    pub(crate) async fn disband(mut self) -> impl Iterator<Item = Dispatch> {
        self.orders.send_modify(|orders| orders.stop = Some(Stop::ORPHANED));
        while let Some((index, event)) = self.events.recv().await {
            self.take(index, event);
        }
        self.news.into_iter().filter_map(|news| match news {
            News::Dispatch(measured @ (Dispatch::Interval(_) | Dispatch::RecordLines(_))) => Some(measured),
            _ => None,
        })
    }

    fn take(&mut self, index: usize, event: Event) {
        match event {
            Event::Progress(Progress::Interval(interval)) => _ = self.collator.add(index, *interval),
            Event::Progress(Progress::RecordLines(lines)) => {
                self.news.push_back(News::Dispatch(Dispatch::RecordLines(lines)))
            }
            Event::Progress(Progress::Servers(ids)) => self.servers[index] = ids,
            Event::Progress(Progress::Ready) => self.phases[index] = Phase::Ready,
            Event::Progress(Progress::Warmed) => self.phases[index] = Phase::Warmed,
            Event::Progress(Progress::Done(hold)) => {
                self.holds.push(hold);
                self.phases[index] = Phase::Done;
            }
            Event::Ended(outcome) => {
                match *outcome {
                    Ok(transport) => self.closing.merge(&transport),
                    Err(reason) => self.news.push_back(News::Failure(reason)),
                }
                self.phases[index] = Phase::Ended;
            }
        }
        let is_warming = self.orders.borrow().terms.is_some_and(|terms| terms.pass == Pass::Warmup);
        if self.phases[index] >= if is_warming { Phase::Warmed } else { Phase::Done } {
            self.collator.retire(index);
        }
        while let Some(mut interval) = self.collator.pop() {
            if let Some(gauge) = &mut self.gauge {
                interval.generator = gauge.effort();
                // The CPU time of a part of a second would be mostly noise.
                if interval.activity.covers_a_whole_second() {
                    interval.target = gauge.usage(&self.servers.concat());
                }
            }
            self.news.push_back(News::Dispatch(Dispatch::Interval(Box::new(interval))));
        }
        if self.phases.iter().all(|phase| *phase >= Phase::Done) {
            self.holds.clear();
        }
        self.announce();
    }

    /// The crew has come as far as its slowest worker. One without workers keeps up with its orders.
    fn announce(&mut self) {
        let phase = self.phases.iter().copied().min().unwrap_or(match *self.orders.borrow() {
            Orders { terms: None, stop: None, .. } => Phase::Ready,
            Orders { terms: Some(Terms { pass: Pass::Warmup, .. }), stop: None, .. } => Phase::Warmed,
            _ => Phase::Ended,
        });
        if std::mem::replace(&mut self.announced, phase) != phase {
            self.news.extend(match phase {
                Phase::Opening | Phase::Done => None,
                Phase::Ready => Some(News::Ready),
                Phase::Warmed => Some(News::Dispatch(Dispatch::Warmed)),
                Phase::Ended => Some(News::Dispatch(Dispatch::Finished(std::mem::take(&mut self.closing).into()))),
            });
        }
    }
}

/// Runs `work` on a thread with a runtime of its own, and then `finish`, whatever goes wrong.
pub(crate) fn spawn_thread<T, Work: Future<Output = Result<T, Mistake>>>(
    name: String,
    work: impl FnOnce() -> Work + Send + 'static,
    finish: impl FnOnce(Result<T, Mistake>) + Clone + Send + 'static,
) {
    let (span, finish_here) = (tracing::Span::current(), finish.clone());
    let spawned = std::thread::Builder::new().name(name).spawn(move || {
        finish(match catch_unwind(AssertUnwindSafe(|| span.in_scope(|| mcpramp_platform::block_on(work())))) {
            Ok(Ok(outcome)) => outcome,
            Ok(Err(error)) => Err(advice::on_own_failure("cannot start a runtime", &error)),
            Err(_) => Err(Mistake::bug("a thread of the agent crashed")),
        });
    });
    if let Err(error) = spawned {
        finish_here(Err(advice::on_own_failure("cannot start a thread", &error)));
    }
}
