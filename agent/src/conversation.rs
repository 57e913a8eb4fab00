//! One controller's run, from its greeting to its end, over however many streams that takes.

use std::future::pending;
use std::time::{Duration, Instant, SystemTime};

use mcpramp_model::context::Context;
use mcpramp_model::limits;
use mcpramp_model::mistake::Mistake;
use mcpramp_model::plan::Plan;
use mcpramp_model::quota::Quota;
use mcpramp_model::rows::Rows;
use mcpramp_model::walk::{Sequel, Walk};
use mcpramp_proto::{Dispatch, Notice, Order, Welcome, wire};
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;
use tonic::Streaming;

use crate::contract::Contract;
use crate::crew::{Crew, News, spawn_thread};
use crate::{advice, walk};

/// An agent that gives up hands over its last intervals first, unless slow `always` steps would outlast its lease.
const LONGEST_UNEXPLAINED_SILENCE: Duration = Duration::from_secs(3);

/// One gRPC stream.
pub(crate) struct Line {
    pub(crate) orders: Streaming<wire::Order>,
    pub(crate) notices: mpsc::UnboundedSender<wire::Notice>,
}

pub(crate) struct Conversation {
    /// `None` while it is broken.
    line: Option<Line>,
    /// Those that its controller makes in place of a broken one.
    new_lines: mpsc::UnboundedReceiver<Line>,
    welcome: Welcome,
    may_spawn: bool,
    contract: Contract,
    tables: Vec<Rows>,
    partial_table: Vec<u8>,
    crew: Option<Crew>,
}

/// Why a conversation ends.
pub(crate) enum End {
    /// The controller has hung up.
    Abandoned,
    Refused(Mistake),
}

pub(crate) fn breach(what: impl std::fmt::Display) -> End {
    End::Refused(Mistake::between_versions(format!("the controller broke the protocol: {what}")))
}

impl Line {
    pub(crate) fn tell(&self, notice: impl Into<wire::Notice>) {
        _ = self.notices.send(notice.into());
    }

    pub(crate) async fn next_order(&mut self) -> Result<Order, End> {
        self.orders.message().await.ok().flatten().ok_or(End::Abandoned)?.try_into().map_err(breach)
    }
}

async fn next_order(line: &mut Option<Line>) -> Result<Order, End> {
    if let Some(line) = line { line.next_order().await } else { pending().await }
}

impl Conversation {
    pub(crate) fn new(line: Line, new_lines: mpsc::UnboundedReceiver<Line>, welcome: Welcome, may_spawn: bool) -> Self {
        line.tell(Notice::Welcome(welcome.clone()));
        let (contract, tables, partial_table) = (Contract::new(Instant::now()), Vec::new(), Vec::new());
        Self { line: Some(line), new_lines, welcome, may_spawn, contract, tables, partial_table, crew: None }
    }

    pub(crate) fn tell(&self, notice: impl Into<wire::Notice>) {
        if let Some(line) = &self.line {
            line.tell(notice);
        }
    }

    /// When this returns, no worker and no child process is left.
    pub(crate) async fn serve(&mut self, shutdown: &CancellationToken) -> End {
        let end = loop {
            if let Err(end) = self.take_turn(shutdown).await {
                break end;
            }
        };
        let notices = self.line.as_ref().map(|line| line.notices.clone());
        let explain_early = async {
            tokio::time::sleep(LONGEST_UNEXPLAINED_SILENCE).await;
            if let (Some(notices), End::Refused(reason)) = (notices, &end) {
                _ = notices.send(Notice::Refusal(reason.clone()).into());
            }
            pending().await
        };
        tokio::select! {
            () = self.disband() => {}
            () = explain_early => {}
        }
        end
    }

    async fn take_turn(&mut self, shutdown: &CancellationToken) -> Result<(), End> {
        let lease = self.contract.terms().filter(|_| self.crew.is_some() || self.contract.unacknowledged().len() > 0);
        if self.line.is_none() && lease.is_none() {
            return Err(End::Abandoned);
        }
        let lapse = async {
            let Some(terms) = lease else { return pending().await };
            tokio::time::sleep_until(terms.lease_end.instant(terms.origin).unwrap_or_else(Instant::now).into()).await
        };
        let news = async { if let Some(crew) = &mut self.crew { crew.next().await } else { pending().await } };
        tokio::select! {
            biased;
            () = shutdown.cancelled() => Err(shutting_down()),
            () = lapse => Err(End::Refused(advice::on_lapse())),
            Some(line) = self.new_lines.recv() => {
                self.reconnect(line);
                Ok(())
            }
            order = next_order(&mut self.line) => self.obey(order, shutdown).await,
            news = news => self.pass_on(news).await,
        }
    }

    fn reconnect(&mut self, line: Line) {
        tracing::info!("the controller has reconnected");
        line.tell(Notice::Welcome(self.welcome.clone()));
        self.contract.unacknowledged().for_each(|notice| line.tell(notice));
        self.line = Some(line);
    }

    fn post(&mut self, dispatch: Dispatch) {
        let notice = self.contract.post(dispatch);
        self.tell(notice);
    }

    async fn disband(&mut self) {
        if let Some(crew) = self.crew.take() {
            crew.disband().await.for_each(|dispatch| self.post(dispatch));
        }
    }

    /// The conversation outlasts a load that finished or never began, since a teardown may follow.
    async fn pass_on(&mut self, news: News) -> Result<(), End> {
        match news {
            News::Ready => self.tell(Notice::Ready),
            News::Dispatch(dispatch @ Dispatch::Finished(_)) => {
                tracing::info!("the load has ended");
                self.disband().await;
                self.post(dispatch);
            }
            News::Dispatch(dispatch) => self.post(dispatch),
            News::Failure(reason) if self.contract.terms().is_some() => return Err(End::Refused(reason)),
            News::Failure(reason) => {
                self.disband().await;
                self.tell(Notice::Refusal(reason));
            }
        }
        Ok(())
    }

    async fn obey(&mut self, order: Result<Order, End>, shutdown: &CancellationToken) -> Result<(), End> {
        if let Err(End::Abandoned) = order {
            self.line = None;
            return Ok(());
        }
        let has_started = self.contract.terms().is_some();
        match order? {
            Order::Ping => self.tell(self.contract.pong(Instant::now(), SystemTime::now())),
            Order::Walk(walk) => {
                self.disband().await;
                self.walk(*walk, shutdown).await?;
            }
            // The walk has ended meanwhile.
            Order::CallOff => {}
            Order::TableChunk { lines, is_last } if self.crew.is_none() => self.take_chunk(&lines, is_last)?,
            Order::Prepare { plan, quotas } if self.crew.is_none() && !has_started => self.prepare(*plan, quotas)?,
            Order::Renew(renewal) if self.crew.is_some() || has_started => {
                if self.contract.renew(renewal, Instant::now()) {
                    self.tell(self.contract.pong(Instant::now(), SystemTime::now()));
                }
            }
            Order::Assign(update) => {
                let receipt = self.contract.assign(&update);
                self.tell(Notice::Receipt(receipt));
            }
            _ => return Err(breach("an order came out of turn")),
        }
        if let Some((crew, terms)) = self.crew.as_mut().zip(self.contract.terms()) {
            crew.follow(terms, self.contract.assignment());
        }
        Ok(())
    }

    fn permit(&self, context: &Context) -> Result<(), End> {
        if context.is_stdio() && !self.may_spawn {
            return Err(End::Refused(Mistake::new(
                "it does not start stdio servers, since that lets its controller run any program on its machine",
                "Start the agent with --allow-spawn, which needs --fleet-tls; or leave out --agent.",
            )));
        }
        Ok(())
    }

    async fn walk(&mut self, walk: Walk, shutdown: &CancellationToken) -> Result<(), End> {
        self.permit(&walk.context)?;
        walk.context.check(walk.all_steps()).map_err(breach)?;
        if let Some(Sequel::Sweep(sweep)) = &walk.sequel
            && (walk.steps.is_empty()
                || sweep.run_id.is_empty()
                || sweep.items_slot.max(sweep.next_slot).max(sweep.item_slot) >= limits::CAPTURES)
        {
            return Err(breach("a sweep is incomplete"));
        }
        let (signals, (sender, mut outcome)) = (walk::Signals::default(), mpsc::unbounded_channel());
        let for_walk = signals.clone();
        spawn_thread("walk".into(), move || walk::take(walk, for_walk), move |outcome| _ = sender.send(outcome));
        let line = &mut self.line;
        let broken_off = async {
            loop {
                match next_order(line).await {
                    Ok(Order::CallOff) => {
                        signals.called_off.cancel();
                        tracing::info!("the walk is called off");
                    }
                    other => return other.err().unwrap_or_else(|| breach("an order came during a walk")),
                }
            }
        };
        let end = tokio::select! {
            Some(outcome) = outcome.recv() => {
                match outcome {
                    Ok(transcript) => transcript.into_iter().for_each(|transcript| self.tell(Notice::Transcript(Box::new(transcript)))),
                    Err(reason) => self.tell(Notice::Refusal(reason)),
                }
                return Ok(());
            }
            end = broken_off => end,
            () = shutdown.cancelled() => shutting_down(),
        };
        signals.given_up.cancel();
        outcome.recv().await;
        Err(end)
    }

    fn take_chunk(&mut self, lines: &[u8], is_last: bool) -> Result<(), End> {
        self.partial_table.extend_from_slice(lines);
        if self.partial_table.len() as u64 > limits::TABLE_BYTES || self.tables.len() > 2 * limits::STEPS {
            return Err(breach("there is too much data"));
        }
        if is_last {
            self.tables.push(
                Rows::from_bytes(std::mem::take(&mut self.partial_table)).ok_or_else(|| breach("a table is empty"))?,
            );
        }
        Ok(())
    }

    fn prepare(&mut self, mut plan: Plan, quotas: Vec<Quota>) -> Result<(), End> {
        self.permit(&plan.context)?;
        plan.tables = std::mem::take(&mut self.tables).into();
        plan.check().map_err(breach)?;
        if quotas.len() > limits::THREADS as usize {
            return Err(breach("there are too many workers"));
        }
        let needed = quotas.iter().fold(0u64, |sum, quota| sum.saturating_add(quota.least_sockets(&plan)));
        if needed > self.welcome.capacity.sockets {
            self.tell(Notice::Refusal(advice::on_too_few_sockets(needed, self.welcome.capacity.sockets)));
            return Ok(());
        }
        tracing::info!(workers = quotas.len(), load = %plan.load, "preparing");
        self.crew = Some(Crew::muster(plan, quotas));
        Ok(())
    }
}

fn shutting_down() -> End {
    End::Refused(Mistake::new("the agent was told to shut down", "Start it again."))
}
