//! Takes connections, and finds out who may direct load.

use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use futures_util::{Stream, StreamExt};
use mcpramp_proto::trust::{self, Role};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::ServerConfig;
use tonic::transport::server::{Connected, TcpIncoming};

const HANDSHAKE_LIMIT: Duration = Duration::from_secs(5);
const HANDSHAKES_AT_ONCE: usize = 256;
/// Keeps a listener that is out of descriptors from spinning.
const PAUSE_AFTER_A_FAILURE: Duration = Duration::from_millis(100);
const TLS_HANDSHAKE: u8 = 22;

#[derive(Clone)]
pub(crate) struct Peer {
    pub(crate) name: String,
    /// One that is not gets only the health service, since probes do not speak mutual TLS, and a reason.
    pub(crate) is_trusted: bool,
}

pub(crate) trait Duplex: AsyncRead + AsyncWrite + Send + Unpin + 'static {}

impl<Stream: AsyncRead + AsyncWrite + Send + Unpin + 'static> Duplex for Stream {}

pub(crate) struct Connection {
    stream: Box<dyn Duplex>,
    peer: Peer,
}

impl Connection {
    pub(crate) fn new(stream: impl Duplex, name: impl ToString, is_trusted: bool) -> Self {
        Self { stream: Box::new(stream), peer: Peer { name: name.to_string(), is_trusted } }
    }
}

/// With TLS, only a controller's certificate is trusted. Without, anyone is.
pub(crate) fn connections(
    listener: TcpListener,
    tls: Option<Arc<ServerConfig>>,
) -> impl Stream<Item = io::Result<Connection>> {
    let incoming = TcpIncoming::from(listener).with_nodelay(Some(true)).filter_map(async |accepted| {
        if accepted.is_err() {
            tokio::time::sleep(PAUSE_AFTER_A_FAILURE).await;
        }
        accepted.ok()
    });
    let handshakes = incoming.map(move |tcp| tokio::time::timeout(HANDSHAKE_LIMIT, admit(tcp, tls.clone())));
    handshakes.buffer_unordered(HANDSHAKES_AT_ONCE).filter_map(async |admitted| admitted.ok()?.ok().map(Ok))
}

async fn admit(tcp: TcpStream, tls: Option<Arc<ServerConfig>>) -> io::Result<Connection> {
    let (address, mut first) = (tcp.peer_addr()?, [0]);
    let Some(config) = tls else { return Ok(Connection::new(tcp, address, true)) };
    if tcp.peek(&mut first).await? == 0 || first != [TLS_HANDSHAKE] {
        return Ok(Connection::new(tcp, address, false));
    }
    let stream = TlsAcceptor::from(config).accept(tcp).await.inspect_err(|error| {
        if let Some(mistake) = trust::explain(error, Role::Agent) {
            tracing::warn!(%address, reason = mistake.cause, "a handshake failed");
        }
    })?;
    Ok(Connection::new(stream, address, true))
}

impl Connected for Connection {
    type ConnectInfo = Peer;

    fn connect_info(&self) -> Peer {
        self.peer.clone()
    }
}

impl AsyncRead for Connection {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_read(context, buffer)
    }
}

impl AsyncWrite for Connection {
    fn poll_write(mut self: Pin<&mut Self>, context: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write(context, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(context)
    }
}
