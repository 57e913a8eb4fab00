//! The controller's connection to one agent.

use std::error::Error;
use std::future::poll_fn;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use hyper_util::rt::TokioIo;
use mcpramp_model::assignment::Quota;
use mcpramp_model::mistake::Mistake;
use mcpramp_model::plan::Plan;
use mcpramp_model::walk::{Transcript, Walk};
use mcpramp_proto::wire::agent_client::AgentClient;
use mcpramp_proto::{LARGEST_MESSAGE, Notice, Order, SILENCE_LIMIT, VERSION, Welcome, wire};
use tokio::io::DuplexStream;
use tokio::sync::mpsc;
use tokio::time::timeout;
use tokio_stream::wrappers::ReceiverStream;
use tokio_stream::{Stream, StreamExt};
use tonic::Streaming;
use tonic::transport::{Channel, Endpoint};

const GREETING_LIMIT: Duration = Duration::from_secs(10);
/// For an agent to say why it gave up, beyond the time that its own attempts may take.
const ANSWER_MARGIN: Duration = Duration::from_secs(30);
const CLOCK_READINGS: usize = 8;
const CHUNK_BYTES: usize = 256 << 10;
const ORDERS_IN_FLIGHT: usize = 16;

pub enum Address {
    /// `HOST:PORT`.
    Remote(String),
    /// The pipe to an agent in this process.
    Embedded(DuplexStream),
}

pub(crate) struct Member {
    pub(crate) name: String,
    pub(crate) welcome: Welcome,
    pub(crate) clock: ClockReading,
    line: Line,
}

/// One moment on the agent's clock and on ours.
#[derive(Clone, Copy)]
pub(crate) struct ClockReading {
    ours: Instant,
    theirs: Duration,
    /// The two differ by at most half of this.
    pub(crate) round_trip: Duration,
}

impl ClockReading {
    pub(crate) fn to_theirs(self, instant: Instant) -> Duration {
        self.theirs + (instant - self.ours)
    }
}

struct Line {
    /// What messages about this agent begin with. A user has no reason to think of an embedded one.
    label: Option<String>,
    orders: mpsc::Sender<Order>,
    notices: Streaming<wire::Notice>,
}

/// The innermost message, which is the only one that says what happened.
pub fn root_cause(error: &(dyn Error + 'static)) -> String {
    let root = std::iter::successors(Some(error), |error| (*error).source()).last().unwrap_or(error);
    root.downcast_ref::<tonic::Status>().map_or_else(|| root.to_string(), |status| status.message().into())
}

async fn dial(address: Address) -> Result<Channel, tonic::transport::Error> {
    match address {
        Address::Remote(name) => {
            let endpoint = Endpoint::from_shared(format!("http://{name}"))?;
            endpoint.http2_keep_alive_interval(SILENCE_LIMIT).connect().await
        }
        Address::Embedded(pipe) => {
            let mut pipe = Some(TokioIo::new(pipe));
            let connector =
                tower::service_fn(move |_| std::future::ready(pipe.take().ok_or("the pipe has been closed")));
            Endpoint::from_static("http://embedded").connect_with_connector(connector).await
        }
    }
}

impl Line {
    async fn open(address: Address, label: Option<String>) -> Result<Self, Box<dyn Error + Send + Sync>> {
        let mut client = AgentClient::new(dial(address).await?).max_decoding_message_size(LARGEST_MESSAGE);
        let (orders, outbound) = mpsc::channel(ORDERS_IN_FLIGHT);
        let notices = client.run(ReceiverStream::new(outbound).map(wire::Order::from)).await?.into_inner();
        Ok(Self { label, orders, notices })
    }

    /// A refusal is an error too, and so is the end of the stream.
    fn poll_hear(&mut self, context: &mut Context<'_>) -> Poll<Result<Notice, Mistake>> {
        let broken = |cause: String| Mistake::new(cause, "Check the agent's log, and the network.");
        Pin::new(&mut self.notices).poll_next(context).map(|heard| {
            let notice = heard.ok_or_else(|| broken("it hung up".into()))?.map_err(|status| match status.code() {
                tonic::Code::Unimplemented => {
                    Mistake::new("what answers there is no agent", "Give the address that the agent printed.")
                }
                _ => broken(format!("the connection broke: {}", root_cause(&status))),
            })?;
            match notice.try_into() {
                Ok(Notice::Refusal(reason)) => Err(reason),
                Ok(notice) => Ok(notice),
                Err(malformed) => Err(broken(malformed.to_string())),
            }
        })
    }

    /// Sends the orders, and picks what is wanted out of the answer. Each order has `limit` to get through.
    async fn ask<T>(
        &mut self,
        orders: impl IntoIterator<Item = Order>,
        limit: Duration,
        pick: impl Fn(Notice) -> Option<T>,
    ) -> Result<T, Mistake> {
        let late = |_| Mistake::new("it did not answer in time", "Check the agent's log, and the network.");
        let answer = async {
            for order in orders {
                // If the stream has ended, the answer says why.
                _ = timeout(limit, self.orders.send(order)).await.map_err(late)?;
            }
            loop {
                let notice = timeout(limit, poll_fn(|context| self.poll_hear(context))).await.map_err(late)??;
                // A run's last pings may be answered after its end.
                let is_stale = matches!(notice, Notice::Pong(_));
                match pick(notice) {
                    None if is_stale => {}
                    picked => {
                        break picked.ok_or_else(|| {
                            Mistake::new("it answered out of turn", "Use one version of mcpramp throughout.")
                        });
                    }
                }
            }
        };
        answer.await.map_err(|mistake| labelled(mistake, self.label.as_deref()))
    }
}

fn labelled(mistake: Mistake, label: Option<&str>) -> Mistake {
    label.into_iter().fold(mistake, Mistake::at)
}

impl Member {
    pub(crate) async fn greet(address: Address, run_id: &str) -> Result<Self, Mistake> {
        let (name, label) = match &address {
            Address::Remote(name) => (name.clone(), Some(format!("agent {name}"))),
            Address::Embedded(_) => ("local".into(), None),
        };
        let unreached = |cause: String| {
            let remedy = format!("Check the address, and that `mcpramp agent --listen {name}` is running there.");
            labelled(Mistake::new(format!("cannot reach it: {cause}"), remedy), label.as_deref())
        };
        let opened = timeout(GREETING_LIMIT, Line::open(address, label.clone())).await;
        let mut line =
            opened.map_err(|_| unreached("no answer".into()))?.map_err(|error| unreached(root_cause(&*error)))?;

        let greeting = Order::Greet { version: VERSION.into(), run_id: run_id.into() };
        let welcome = |notice| if let Notice::Welcome(welcome) = notice { Some(welcome) } else { None };
        let welcome = line.ask([greeting], GREETING_LIMIT, welcome).await?;
        let mut clock = read_clock(&mut line).await?;
        for _ in 1..CLOCK_READINGS {
            clock = std::cmp::min_by_key(clock, read_clock(&mut line).await?, |reading| reading.round_trip);
        }
        tracing::info!(threads = welcome.capacity.threads, round_trip = ?clock.round_trip, "greeted");
        Ok(Self { name, welcome, clock, line })
    }

    pub(crate) async fn walk(&mut self, walk: Walk) -> Result<Transcript, Mistake> {
        let limit = walk.longest(ANSWER_MARGIN);
        let transcript = |notice| if let Notice::Transcript(transcript) = notice { Some(*transcript) } else { None };
        self.line.ask([Order::Walk(Box::new(walk))], limit, transcript).await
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
        let limit = plan.context.setup_timeout() * (2 + handshakes.div_ceil(16) + plan.context.origins.len() as u32)
            + ANSWER_MARGIN;
        let prepare = Order::Prepare { plan: Box::new(plan.clone()), quotas };
        self.line.ask(chunks.chain([prepare]), limit, |notice| matches!(notice, Notice::Ready).then_some(())).await
    }

    /// An agent whose line is too full to take an order will be given up for its silence.
    pub(crate) fn order(&self, order: Order) {
        _ = self.line.orders.try_send(order);
    }
}

/// What the agent says during a run, when orders and notices no longer take turns.
impl Stream for Member {
    type Item = Result<Notice, Mistake>;

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        self.line.poll_hear(context).map(Some)
    }
}

async fn read_clock(line: &mut Line) -> Result<ClockReading, Mistake> {
    let asked_at = Instant::now();
    let pong = |notice| if let Notice::Pong(time) = notice { Some(time) } else { None };
    let theirs = line.ask([Order::Ping], GREETING_LIMIT, pong).await?;
    let round_trip = asked_at.elapsed();
    Ok(ClockReading { ours: asked_at + round_trip / 2, theirs, round_trip })
}
