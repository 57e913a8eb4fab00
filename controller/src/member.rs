//! The controller's dealings with one agent.

use std::future::pending;
use std::time::{Duration, Instant, SystemTime};

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use mcpramp_model::measure::{ClockOffset, millis};
use mcpramp_model::mistake::Mistake;
use mcpramp_model::plan::Plan;
use mcpramp_model::quota::Quota;
use mcpramp_model::walk::{Transcript, Walk};
use mcpramp_proto::{Notice, Order, Welcome, version};
use tokio::io::DuplexStream;
use tokio::sync::mpsc;
use tokio::task::JoinHandle;
use tokio::time::timeout;

use crate::coordinator::Event;
use crate::lease::ClockReading;
use crate::line::{Line, Route, Trouble, too_late};

const GREETING_LIMIT: Duration = Duration::from_secs(10);
/// For an agent to say why it gave up, beyond the time that its own attempts may take.
const ANSWER_MARGIN: Duration = Duration::from_secs(30);
const CLOCK_READINGS: usize = 8;
const CHUNK_BYTES: usize = 256 << 10;
/// For one attempt to reconnect, beyond its round trips. TCP's own retries soon come too seldom to fit in a lease.
const REDIAL_LIMIT: Duration = Duration::from_millis(700);
/// Beyond a few round trips, for a sign of life.
const PING_LIMIT: Duration = Duration::from_secs(2);
const REDIAL_PAUSE: Duration = Duration::from_millis(100);

pub struct Member {
    pub(crate) name: String,
    pub(crate) welcome: Welcome,
    pub(crate) clock: ClockReading,
    pub(crate) wall_clock: ClockOffset,
    /// An embedded agent has none.
    route: Option<Route>,
    line: Line,
}

/// A member during the load, when orders and notices no longer take turns. Dropping this hangs up.
pub struct Courier {
    /// `None` asks for a new stream.
    orders: mpsc::UnboundedSender<Option<Order>>,
    task: JoinHandle<Option<Member>>,
}

async fn exchange_greetings(line: &mut Line, run_id: &str, ticket: Option<u64>) -> Result<Welcome, Trouble> {
    let greeting = Order::Greet { version: version(), run_id: run_id.into(), ticket };
    let welcome = line
        .ask(
            [greeting],
            GREETING_LIMIT,
            |notice| if let Notice::Welcome(welcome) = notice { Some(welcome) } else { None },
        )
        .await?;
    if welcome.host.version != version() {
        let cause = format!("it is version {}, and the controller {}", welcome.host.version, version());
        return Err(Trouble::Refused(Mistake::between_versions(cause)));
    }
    Ok(welcome)
}

async fn read_clock(line: &mut Line) -> Result<(ClockReading, ClockOffset), Trouble> {
    let (asked_at, our_wall_clock) = (Instant::now(), SystemTime::now());
    let pong = line
        .ask([Order::Ping], GREETING_LIMIT, |notice| if let Notice::Pong(pong) = notice { Some(pong) } else { None })
        .await?;
    let reading = ClockReading::new(asked_at, pong.clock, Instant::now());
    let ahead = pong.wall_clock.duration_since(our_wall_clock + reading.round_trip / 2);
    let ahead_ms = ahead.map_or_else(|behind| -millis(behind.duration()), millis);
    Ok((reading, ClockOffset { ahead_ms, uncertainty_ms: millis(reading.round_trip / 2) }))
}

impl Member {
    pub async fn dial(name: String, route: Route, run_id: &str) -> Result<Self, Mistake> {
        let line = timeout(GREETING_LIMIT, route.dial()).await.map_err(|_| too_late())??;
        Ok(Self::greet(name, Some(route), line, run_id).await?)
    }

    /// Over the pipe to an agent in this process.
    pub async fn embedded(pipe: DuplexStream, run_id: &str) -> Result<Self, Mistake> {
        Ok(Self::greet("local".into(), None, Line::open(pipe).await?, run_id).await?)
    }

    #[tracing::instrument(name = "agent", skip_all, fields(name))]
    async fn greet(name: String, route: Option<Route>, mut line: Line, run_id: &str) -> Result<Self, Trouble> {
        tracing::Span::current().record("name", &name);
        let (welcome, mut fastest) = (exchange_greetings(&mut line, run_id, None).await?, read_clock(&mut line).await?);
        for _ in 1..CLOCK_READINGS {
            fastest = std::cmp::min_by_key(fastest, read_clock(&mut line).await?, |(reading, _)| reading.round_trip);
        }
        let (clock, wall_clock) = fastest;
        tracing::info!(threads = welcome.capacity.threads, round_trip = ?clock.round_trip, "greeted");
        Ok(Self { name, welcome, clock, wall_clock, route, line })
    }

    /// A user has no reason to think of an embedded agent.
    fn blame(&self, trouble: Trouble) -> Mistake {
        self.route.iter().fold(trouble.into(), |mistake: Mistake, _| mistake.at(format!("agent {}", self.name)))
    }

    pub(crate) async fn is_responsive(&mut self) -> bool {
        let is_pong = |notice| matches!(notice, Notice::Pong(_)).then_some(());
        self.line.ask([Order::Ping], PING_LIMIT + 4 * self.clock.round_trip, is_pong).await.is_ok()
    }

    pub(crate) async fn walk(&mut self, walk: Walk, called_off: impl Future) -> Result<Transcript, Mistake> {
        let limit = walk.longest(ANSWER_MARGIN);
        let transcript = |notice| if let Notice::Transcript(transcript) = notice { Some(*transcript) } else { None };
        let call_off = self.line.send_at(called_off, Order::CallOff);
        let answer = tokio::select! {
            // The walk goes out first.
            biased;
            answer = self.line.ask([Order::Walk(Box::new(walk))], limit, transcript) => answer,
            never = call_off => match never {},
        };
        answer.map_err(|trouble| self.blame(trouble))
    }

    pub(crate) async fn prepare(&mut self, plan: &Plan, quotas: Vec<Quota>) -> Result<(), Mistake> {
        let chunks = plan.tables.iter().flat_map(|table| {
            let chunks = table.as_bytes().chunks(CHUNK_BYTES);
            let last = chunks.len() - 1;
            chunks
                .enumerate()
                .map(move |(index, lines)| Order::TableChunk { lines: lines.into(), is_last: index == last })
        });
        let handshakes = quotas.iter().map(|quota| quota.sessions).max().unwrap_or(0).min(1000) as u32;
        let limit = plan.context.setup_timeout()
            * (2 + handshakes.div_ceil(mcpramp_proto::HANDSHAKES_AT_ONCE as u32) + plan.context.origins.len() as u32)
            + ANSWER_MARGIN;
        let orders = chunks.chain([Order::Prepare { plan: Box::new(plan.clone()), quotas }]);
        let ready = self.line.ask(orders, limit, |notice| matches!(notice, Notice::Ready).then_some(())).await;
        ready.map_err(|trouble| self.blame(trouble))
    }

    /// Each event goes to `events` with `index`.
    pub fn into_courier(self, index: usize, events: mpsc::UnboundedSender<(usize, Event)>) -> Courier {
        let (orders, queue) = mpsc::unbounded_channel();
        Courier { orders, task: tokio::spawn(self.carry(queue, move |event| _ = events.send((index, event)))) }
    }

    /// Goes on until it has a stream or a refusal. The coordinator knows when the lease is over.
    fn redial(&self) -> BoxFuture<'static, Result<Line, Mistake>> {
        let (Some(route), ticket) = (self.route.clone(), self.welcome.ticket) else { return pending().boxed() };
        let limit = REDIAL_LIMIT + 6 * self.clock.round_trip;
        let attempt = move |route: Route| async move {
            let mut line = route.dial().await?;
            exchange_greetings(&mut line, "", Some(ticket)).await.map(|_| line)
        };
        Box::pin(async move {
            loop {
                match timeout(limit, attempt(route.clone())).await {
                    Ok(Ok(line)) => return Ok(line),
                    Ok(Err(Trouble::Refused(reason))) => return Err(reason),
                    _ => tokio::time::sleep(REDIAL_PAUSE).await,
                }
            }
        })
    }

    /// An agent waits out its lease for its last acknowledgement, so that must get there before this process ends.
    async fn see_off(mut self, serial: u64) -> Option<Self> {
        let is_answer = |notice| matches!(notice, Notice::Pong(pong) if pong.renewal == serial).then_some(());
        let limit = REDIAL_LIMIT + 2 * self.clock.round_trip;
        self.line.ask([], limit, is_answer).await.ok().map(|()| self)
    }

    /// An order that finds the stream broken is dropped: what follows a reconnection makes it good.
    async fn carry(mut self, mut orders: mpsc::UnboundedReceiver<Option<Order>>, tell: impl Fn(Event)) -> Option<Self> {
        let (mut redialling, mut is_broken, mut serial) = (None, false, 0);
        let failure = loop {
            let redialled =
                async { if let Some(attempts) = &mut redialling { attempts.await } else { pending().await } };
            let needs_stream = tokio::select! {
                order = orders.recv() => match order {
                    Some(order) => {
                        serial = if let Some(Order::Renew(renewal)) = &order { renewal.serial } else { serial };
                        !order.is_some_and(|order| self.line.send(order))
                    }
                    None => return self.see_off(serial).await,
                },
                heard = self.line.hear(), if !is_broken => {
                    match heard {
                        Ok(notice) => tell(Event::Heard(notice)),
                        Err(Trouble::Broken(mistake)) if self.route.is_some() => {
                            is_broken = true;
                            tell(Event::Broke(mistake.cause));
                        }
                        Err(trouble) => break trouble.into(),
                    }
                    is_broken
                }
                line = redialled => match line {
                    Ok(line) => {
                        (self.line, redialling, is_broken) = (line, None, false);
                        tell(Event::Reconnected);
                        false
                    }
                    Err(reason) => break reason,
                },
            };
            if needs_stream && redialling.is_none() {
                redialling = Some(self.redial());
            }
        };
        tell(Event::Failed(failure.cause));
        None
    }
}

impl Courier {
    pub fn send(&self, order: Order) {
        _ = self.orders.send(Some(order));
    }

    pub(crate) fn redial(&self) {
        _ = self.orders.send(None);
    }

    /// The member again, once its orders have been passed on.
    pub(crate) fn release(self) -> JoinHandle<Option<Member>> {
        self.task
    }
}
