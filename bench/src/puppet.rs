//! Agents that speak real gRPC and keep the real contract, but send no load.

use std::net::SocketAddr;
use std::pin::Pin;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use futures_util::{Stream, StreamExt};
use mcpramp_agent::Contract;
use mcpramp_model::assignment::Update;
use mcpramp_model::measure::{Host, Interval};
use mcpramp_model::quota::Capacity;
use mcpramp_proto::wire::agent_server::{Agent, AgentServer};
use mcpramp_proto::{Dispatch, LARGEST_MESSAGE, Notice, Order, Receipt, Welcome, version, wire};
use tokio::net::TcpListener;
use tokio::sync::mpsc;
use tokio_stream::wrappers::UnboundedReceiverStream;
use tonic::transport::Server;
use tonic::transport::server::TcpIncoming;
use tonic::{Request, Response, Streaming};

/// What a suite has its puppets do. Each is known by its number.
pub(crate) trait Strings: Send + Sync + 'static {
    fn apply(&self, _puppet: usize, contract: &mut Contract, update: Update) -> impl Future<Output = Receipt> + Send {
        std::future::ready(contract.assign(&update))
    }

    /// `None` ends the run.
    fn interval(&self, _puppet: usize, _second: i64) -> Option<Interval> {
        None
    }
}

struct Puppet<S> {
    number: usize,
    strings: Arc<S>,
}

/// Each listens on a port of its own, on loopback.
pub(crate) async fn start(count: usize, strings: &Arc<impl Strings>) -> std::io::Result<Vec<SocketAddr>> {
    let mut addresses = Vec::new();
    for number in 0..count {
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        addresses.push(listener.local_addr()?);
        let service =
            AgentServer::new(Puppet { number, strings: strings.clone() }).max_decoding_message_size(LARGEST_MESSAGE);
        tokio::spawn(
            Server::builder().serve_with_incoming(service, TcpIncoming::from(listener).with_nodelay(Some(true))),
        );
    }
    Ok(addresses)
}

async fn perform(
    puppet: Puppet<impl Strings>,
    mut orders: Streaming<wire::Order>,
    notices: mpsc::UnboundedSender<wire::Notice>,
) -> Option<()> {
    let (mut contract, mut next_second) = (Contract::new(Instant::now()), Some(0));
    loop {
        let due = contract
            .terms()
            .zip(next_second)
            .map(|(terms, second)| terms.origin + Duration::from_secs(second as u64 + 1));
        let notice = tokio::select! {
            order = orders.message() => match Order::try_from(order.ok()??).ok()? {
                Order::Greet { ticket: None, .. } => {
                    let host = Host { version: version(), os: "none".into(), cpus: 1 };
                    Notice::Welcome(Welcome { host, capacity: Capacity { threads: 1, sockets: 10_000 }, ticket: 0 })
                }
                Order::Prepare { .. } => Notice::Ready,
                Order::Ping => contract.pong(Instant::now(), SystemTime::now()),
                Order::Renew(renewal) => contract.renew(renewal, Instant::now()).then(|| contract.pong(Instant::now(), SystemTime::now()))?,
                Order::Assign(update) => Notice::Receipt(puppet.strings.apply(puppet.number, &mut contract, update).await),
                _ => return None,
            }
            .into(),
            () = tokio::time::sleep_until(due.unwrap_or_else(Instant::now).into()), if due.is_some() => {
                let interval = puppet.strings.interval(puppet.number, next_second?);
                next_second = interval.as_ref().map(|interval| interval.second + 1);
                contract.post(interval.map_or_else(|| Dispatch::Finished(Box::default()), |interval| Dispatch::Interval(interval.into())))
            }
        };
        notices.send(notice).ok()?;
    }
}

#[tonic::async_trait]
impl<S: Strings> Agent for Puppet<S> {
    type RunStream = Pin<Box<dyn Stream<Item = tonic::Result<wire::Notice>> + Send>>;

    async fn run(&self, request: Request<Streaming<wire::Order>>) -> tonic::Result<Response<Self::RunStream>> {
        let (notices, outbound) = mpsc::unbounded_channel();
        tokio::spawn(perform(
            Self { number: self.number, strings: self.strings.clone() },
            request.into_inner(),
            notices,
        ));
        Ok(Response::new(Box::pin(UnboundedReceiverStream::new(outbound).map(Ok))))
    }
}
