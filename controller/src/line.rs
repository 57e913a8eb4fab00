//! One gRPC stream to an agent, and making one.

use std::convert::Infallible;
use std::error::Error;
use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use hyper_util::rt::TokioIo;
use mcpramp_model::mistake::Mistake;
use mcpramp_proto::trust::{self, Role};
use mcpramp_proto::wire::agent_client::AgentClient;
use mcpramp_proto::{LARGEST_MESSAGE, LEASE, Notice, Order, wire};
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio::sync::mpsc;
use tokio::time::timeout;
use tokio_rustls::TlsConnector;
use tokio_rustls::rustls::ClientConfig;
use tokio_stream::StreamExt;
use tokio_stream::wrappers::ReceiverStream;
use tonic::transport::Endpoint;
use tonic::{Code, Status, Streaming};

const ORDERS_IN_FLIGHT: usize = 16;
const CHECK_THE_NETWORK: &str = "Check the agent's log, and the network.";

/// The way to a separate agent.
#[derive(Clone)]
pub struct Route {
    pub address: SocketAddr,
    pub tls: Option<Arc<ClientConfig>>,
}

pub(crate) struct Line {
    orders: mpsc::Sender<Order>,
    notices: Streaming<wire::Notice>,
}

pub(crate) enum Trouble {
    /// Another stream might work.
    Broken(Mistake),
    /// The agent said no, or something that cannot be trusted.
    Refused(Mistake),
}

impl From<Trouble> for Mistake {
    fn from((Trouble::Broken(mistake) | Trouble::Refused(mistake)): Trouble) -> Self {
        mistake
    }
}

/// The innermost message, which is the only one that says what happened.
pub fn root_cause(error: &(dyn Error + 'static)) -> String {
    let root = std::iter::successors(Some(error), |error| (*error).source()).last().unwrap_or(error);
    root.downcast_ref::<Status>().map_or_else(|| root.to_string(), |status| status.message().into())
}

fn trouble_of(status: &Status) -> Trouble {
    match status.code() {
        Code::Unimplemented => {
            Trouble::Refused(Mistake::new("what answers there is no agent", "Give the address that the agent printed."))
        }
        Code::Unauthenticated => Trouble::Refused(Mistake::new(
            "the controller has no certificate, and the agent asks for one",
            "Add --fleet-tls.",
        )),
        // What the libraries say of it, such as a broken pipe, is no guide to the cause.
        _ => {
            tracing::info!(cause = root_cause(status), "a stream broke");
            Trouble::Broken(Mistake::new("the connection broke, or it stopped answering", CHECK_THE_NETWORK))
        }
    }
}

pub(crate) fn too_late() -> Trouble {
    Trouble::Broken(Mistake::new("it did not answer in time", CHECK_THE_NETWORK))
}

impl Route {
    pub(crate) async fn dial(&self) -> Result<Line, Trouble> {
        let unreached = |error: io::Error| {
            let remedy =
                format!("Check the address, and that `mcpramp agent --listen {}` is running there.", self.address);
            trust::explain(&error, Role::Controller).map_or_else(
                || Trouble::Broken(Mistake::new(format!("cannot reach it: {error}"), remedy)),
                Trouble::Refused,
            )
        };
        let tcp = TcpStream::connect(self.address)
            .await
            .and_then(|tcp| tcp.set_nodelay(true).map(|()| tcp))
            .map_err(unreached)?;
        let Some(config) = &self.tls else { return Line::open(tcp).await };
        let mut stream =
            TlsConnector::from(config.clone()).connect(Role::Agent.server_name(), tcp).await.map_err(unreached)?;
        // The agent judges our certificate after our side of the handshake has ended, and speaks first either way.
        stream.fill_buf().await.map_err(unreached)?;
        Line::open(stream).await
    }
}

impl Line {
    pub(crate) async fn open(stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static) -> Result<Self, Trouble> {
        let mut stream = Some(TokioIo::new(stream));
        let connector =
            tower::service_fn(move |_| std::future::ready(stream.take().ok_or("the connection has been closed")));
        let endpoint = Endpoint::from_static("http://agent").http2_keep_alive_interval(LEASE);
        let channel = endpoint
            .connect_with_connector(connector)
            .await
            .map_err(|error| trouble_of(&Status::from_error(error.into())))?;
        let (mut client, (orders, outbound)) =
            (AgentClient::new(channel).max_decoding_message_size(LARGEST_MESSAGE), mpsc::channel(ORDERS_IN_FLIGHT));
        let response = client.run(ReceiverStream::new(outbound).map(wire::Order::from)).await;
        Ok(Self { orders, notices: response.map_err(|status| trouble_of(&status))?.into_inner() })
    }

    /// Returns whether there was room for it.
    pub(crate) fn send(&self, order: Order) -> bool {
        self.orders.try_send(order).is_ok()
    }

    /// Sends the order once `moment` has come, even while an answer is awaited. It never ends.
    pub(crate) fn send_at<Moment: Future>(
        &self,
        moment: Moment,
        order: Order,
    ) -> impl Future<Output = Infallible> + use<Moment> {
        let orders = self.orders.clone();
        async move {
            moment.await;
            _ = orders.send(order).await;
            std::future::pending().await
        }
    }

    /// A refusal is trouble too, and so is the end of the stream.
    pub(crate) async fn hear(&mut self) -> Result<Notice, Trouble> {
        let heard = self.notices.message().await.map_err(|status| trouble_of(&status))?;
        match heard.ok_or_else(|| Trouble::Broken(Mistake::new("it hung up", CHECK_THE_NETWORK)))?.try_into() {
            Ok(Notice::Refusal(reason)) => Err(Trouble::Refused(reason)),
            Ok(notice) => Ok(notice),
            Err(malformed) => Err(Trouble::Refused(Mistake::between_versions(malformed.to_string()))),
        }
    }

    /// Sends the orders, and picks what is wanted out of the answer. Each order has `limit` to get through.
    pub(crate) async fn ask<T>(
        &mut self,
        orders: impl IntoIterator<Item = Order>,
        limit: Duration,
        pick: impl Fn(Notice) -> Option<T>,
    ) -> Result<T, Trouble> {
        for order in orders {
            // If the stream has ended, the answer says why.
            _ = timeout(limit, self.orders.send(order)).await.map_err(|_| too_late())?;
        }
        let answer = async {
            loop {
                let notice = self.hear().await?;
                // A run's last orders may be answered after its end.
                let is_stale = matches!(notice, Notice::Pong(_) | Notice::Receipt(_) | Notice::Dispatch(..));
                match pick(notice) {
                    Some(picked) => return Ok(picked),
                    None if is_stale => {}
                    None => {
                        return Err(Trouble::Refused(Mistake::between_versions("it answered out of turn")));
                    }
                }
            }
        };
        timeout(limit, answer).await.map_err(|_| too_late())?
    }
}
