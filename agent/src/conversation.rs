//! One controller's stream, from its greeting to the end of its run.

use std::future::pending;
use std::time::Instant;

use mcpramp_model::assignment::Quota;
use mcpramp_model::context::Context;
use mcpramp_model::limits;
use mcpramp_model::mistake::Mistake;
use mcpramp_model::plan::Plan;
use mcpramp_model::rows::Rows;
use mcpramp_model::walk::{Sequel, Walk};
use mcpramp_proto::{Notice, Order, SILENCE_LIMIT, wire};
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;
use tonic::Streaming;

use crate::crew::{Crew, spawn_thread};
use crate::walk;

pub(crate) struct Conversation {
    orders: Streaming<wire::Order>,
    notices: mpsc::UnboundedSender<Notice>,
    may_spawn: bool,
    /// What this agent's clock counts from.
    epoch: Instant,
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
    End::Refused(Mistake::new(
        format!("the controller broke the protocol: {what}"),
        "Use one version of mcpramp throughout.",
    ))
}

impl Conversation {
    pub(crate) fn new(orders: Streaming<wire::Order>, notices: mpsc::UnboundedSender<Notice>, may_spawn: bool) -> Self {
        Self {
            orders,
            notices,
            may_spawn,
            epoch: Instant::now(),
            tables: Vec::new(),
            partial_table: Vec::new(),
            crew: None,
        }
    }

    pub(crate) fn tell(&self, notice: Notice) {
        _ = self.notices.send(notice);
    }

    pub(crate) async fn next_order(&mut self) -> Result<Order, End> {
        next_order(&mut self.orders).await
    }

    /// When this returns, no worker and no child process is left.
    pub(crate) async fn serve(&mut self, shutdown: &CancellationToken) -> End {
        let mut heard_at = Instant::now();
        let end = loop {
            let is_sending_load = self.crew.as_ref().is_some_and(Crew::has_started);
            let news = async { if let Some(crew) = &mut self.crew { crew.next().await } else { pending().await } };
            let outcome = tokio::select! {
                            biased;
                            () = shutdown.cancelled() => Err(shutting_down()),
                            order = next_order(&mut self.orders) => {
                                heard_at = Instant::now();
                                match order {
                                    Ok(order) => self.obey(order, shutdown).await,
                                    Err(end) => Err(end),
                                }
                            }
                            notice = news => {
            self.pass_on(notice).await;
            Ok(())
            }
                            () = tokio::time::sleep_until((heard_at + SILENCE_LIMIT).into()), if is_sending_load => {
                                Err(End::Refused(Mistake::new("the controller fell silent, so the load was stopped", "Check the network between them.")))
                            }
                        };
            if let Err(end) = outcome {
                break end;
            }
        };
        self.disband().await;
        end
    }

    async fn disband(&mut self) {
        if let Some(crew) = self.crew.take() {
            crew.disband().await.for_each(|notice| self.tell(notice));
        }
    }

    /// The conversation outlasts the load, however that ends, since a teardown may follow.
    async fn pass_on(&mut self, notice: Notice) {
        if matches!(notice, Notice::Finished(_) | Notice::Refusal(_)) {
            tracing::info!("the load has ended");
            self.disband().await;
        }
        self.tell(notice);
    }

    async fn obey(&mut self, order: Order, shutdown: &CancellationToken) -> Result<(), End> {
        match (order, &mut self.crew) {
            (Order::Ping, _) => self.tell(Notice::Pong(self.epoch.elapsed())),
            (Order::Walk(walk), _) => {
                self.disband().await;
                self.walk(*walk, shutdown).await?;
            }
            (Order::TableChunk { lines, is_last }, None) => self.take_chunk(&lines, is_last)?,
            (Order::Prepare { plan, quotas }, None) => self.prepare(*plan, quotas)?,
            (Order::Start { pass, origin }, Some(crew)) => {
                tracing::info!(?pass, "starting");
                crew.start(pass, self.epoch + origin);
            }
            (Order::Stop(stop), Some(crew)) => {
                tracing::info!(grace = ?stop.grace, "stopping");
                crew.stop(stop);
            }
            // It crossed the news that the load had ended.
            (Order::Stop(_), None) => {}
            _ => return Err(breach("an order came out of turn")),
        }
        Ok(())
    }

    fn permit(&self, context: &Context) -> Result<(), End> {
        if context.is_stdio() && !self.may_spawn {
            return Err(End::Refused(Mistake::new(
                "a separate agent does not start stdio servers, since that would let any controller run programs on its machine",
                "Leave out --agent, or serve the target over HTTP.",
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
        let (give_up, (sender, mut outcome)) = (CancellationToken::new(), mpsc::unbounded_channel());
        let given_up = give_up.clone();
        let work = move || walk::take(walk, given_up);
        spawn_thread("walk".into(), work, move |outcome| _ = sender.send(outcome));
        let end = tokio::select! {
            Some(outcome) = outcome.recv() => {
                match outcome {
                    Ok(transcript) => transcript.into_iter().for_each(|transcript| self.tell(Notice::Transcript(Box::new(transcript)))),
                    Err(reason) => self.tell(Notice::Refusal(reason)),
                }
                return Ok(());
            }
            order = next_order(&mut self.orders) => order.err().unwrap_or_else(|| breach("an order came during a walk")),
            () = shutdown.cancelled() => shutting_down(),
        };
        give_up.cancel();
        outcome.recv().await;
        Err(end)
    }

    fn take_chunk(&mut self, lines: &[u8], is_last: bool) -> Result<(), End> {
        self.partial_table.extend_from_slice(lines);
        if self.partial_table.len() as u64 > 2 * limits::DATA_BYTES || self.tables.len() > 2 * limits::STEPS {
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
        tracing::info!(workers = quotas.len(), load = %plan.load, "preparing");
        self.crew = Some(Crew::muster(plan, quotas));
        Ok(())
    }
}

async fn next_order(orders: &mut Streaming<wire::Order>) -> Result<Order, End> {
    orders.message().await.ok().flatten().ok_or(End::Abandoned)?.try_into().map_err(breach)
}

fn shutting_down() -> End {
    End::Refused(Mistake::new("the agent was told to shut down", "Start it again."))
}
