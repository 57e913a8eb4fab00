//! The controller's connection to one agent.

use std::error::Error;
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
use tokio_stream::StreamExt;
use tokio_stream::wrappers::ReceiverStream;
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

fn root_cause(error: &(dyn Error + 'static)) -> String {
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

    /// A refusal is an error too.
    async fn hear(&mut self) -> Result<Notice, Mistake> {
        let broken = |cause: String| Mistake::new(cause, "Check the agent's log, and the network.");
        let notice = self.notices.message().await.map_err(|status| match status.code() {
            tonic::Code::Unimplemented => {
                Mistake::new("what answers there is no agent", "Give the address that the agent printed.")
            }
            _ => broken(format!("the connection broke: {}", root_cause(&status))),
        })?;
        match notice.ok_or_else(|| broken("it hung up".into()))?.try_into() {
            Ok(Notice::Refusal(reason)) => Err(reason),
            Ok(notice) => Ok(notice),
            Err(malformed) => Err(broken(malformed.to_string())),
        }
    }

    /// Sends the orders, and picks what is wanted out of the answer. Each order has `limit` to get through.
    async fn ask<T>(
        &mut self,
        orders: impl IntoIterator<Item = Order>,
        limit: Duration,
        pick: impl FnOnce(Notice) -> Option<T>,
    ) -> Result<T, Mistake> {
        let late = |_| Mistake::new("it did not answer in time", "Check the agent's log, and the network.");
        let answer = async {
            for order in orders {
                // If the stream has ended, the answer says why.
                _ = timeout(limit, self.orders.send(order)).await.map_err(late)?;
            }
            let notice = timeout(limit, self.hear()).await.map_err(late)??;
            pick(notice)
                .ok_or_else(|| Mistake::new("it answered out of turn", "Use one version of mcpramp throughout."))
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
        let limit = walk
            .steps
            .iter()
            .fold((walk.timeout + ANSWER_MARGIN).saturating_mul(walk.reopenings.saturating_add(1)), |sum, step| {
                sum + step.timeout
            });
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
        let limit = plan.setup_timeout * (2 + handshakes.div_ceil(16)) + ANSWER_MARGIN;
        let prepare = Order::Prepare { plan: Box::new(plan.clone()), quotas };
        self.line.ask(chunks.chain([prepare]), limit, |notice| matches!(notice, Notice::Ready).then_some(())).await
    }

    /// Splits the line for the run, in which orders and notices no longer take turns.
    pub(crate) fn into_streams(
        self,
    ) -> (mpsc::Sender<Order>, impl futures_util::Stream<Item = Result<Notice, Mistake>>) {
        let orders = self.line.orders.clone();
        (orders, futures_util::stream::unfold(self.line, async |mut line| Some((line.hear().await, line))))
    }
}

async fn read_clock(line: &mut Line) -> Result<ClockReading, Mistake> {
    let asked_at = Instant::now();
    let pong = |notice| if let Notice::Pong(time) = notice { Some(time) } else { None };
    let theirs = line.ask([Order::Ping], GREETING_LIMIT, pong).await?;
    let round_trip = asked_at.elapsed();
    Ok(ClockReading { ours: asked_at + round_trip / 2, theirs, round_trip })
}
