//! Opens connections to one origin, spread over all its addresses.

use std::cell::Cell;
use std::net::SocketAddr;
use std::time::{Duration, Instant};

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use mcpramp_model::measure::ErrorClass;
use mcpramp_model::target::{HttpVersion, Tls};
use rustls::pki_types::ServerName;
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;
use tokio_util::either::Either;
use url::Url;

use super::tls;
use crate::call_log::TransportLog;
use crate::fault::Fault;

/// How much longer than the fastest an address may take to accept, and still be used.
const SLOW_ADDRESS_MARGIN: Duration = Duration::from_millis(300);

pub(crate) type Stream = Either<TcpStream, Box<TlsStream<TcpStream>>>;

pub(crate) struct Dialer {
    addresses: Vec<SocketAddr>,
    turn: Cell<usize>,
    tls: Option<(TlsConnector, ServerName<'static>)>,
    /// After the time that setting up TLS takes, which is no part of a server's cold start.
    pub(crate) began_at: Instant,
    pub(crate) log: TransportLog,
}

impl Dialer {
    /// Resolves the name once. An address that cannot be reached from here, as IPv6 often cannot, is left out.
    pub(crate) async fn new(
        url: &Url,
        options: &Tls,
        version: Option<HttpVersion>,
        log: TransportLog,
    ) -> Result<Self, Fault> {
        let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
        let tls = match url.scheme() {
            "https" => {
                let name = ServerName::try_from(host.to_owned()).map_err(|error| Fault::connect(error.to_string()))?;
                Some((tls::connector(options, version)?, name))
            }
            _ => None,
        };
        let began_at = Instant::now();
        let resolved = tokio::net::lookup_host((host, url.port_or_known_default().unwrap_or_default())).await;
        if url.domain().is_some() {
            log.note(|tally| tally.dns.record_time(began_at.elapsed()));
        }
        let mut addresses: Vec<_> =
            resolved.map_err(|error| Fault::io(format!("cannot resolve {host}"), &error))?.collect();
        addresses.sort_unstable();
        addresses.dedup();
        if addresses.len() != 1 {
            addresses = reachable(&addresses).await?;
        }
        Ok(Self { addresses, turn: Cell::new(0), tls, began_at, log })
    }

    pub(crate) fn addresses(&self) -> usize {
        self.addresses.len()
    }

    pub(crate) fn is_secure(&self) -> bool {
        self.tls.is_some()
    }

    pub(crate) async fn dial(&self) -> Result<Stream, Fault> {
        let (turn, started) = (self.turn.replace(self.turn.get() + 1), Instant::now());
        let address = self.addresses[turn % self.addresses.len()];
        let tcp = connect(address).await?;
        let connected_at = Instant::now();
        let is_local = address.ip().is_loopback() || tcp.local_addr().is_ok_and(|ours| ours.ip() == address.ip());
        self.log.note(|tally| {
            tally.connect.record_time(connected_at - started);
            tally.local_connections += u64::from(is_local);
        });
        let Some((connector, name)) = &self.tls else { return Ok(Either::Left(tcp)) };
        let stream = connector
            .connect(name.clone(), tcp)
            .await
            .map_err(|error| Fault::io("the TLS handshake failed", &error))?;
        self.log.note(|tally| tally.tls.record_time(connected_at.elapsed()));
        Ok(Either::Right(Box::new(stream)))
    }
}

pub(crate) fn negotiated(stream: &Stream) -> HttpVersion {
    match stream {
        Either::Right(tls) if tls.get_ref().1.alpn_protocol() == Some(b"h2") => HttpVersion::Two,
        _ => HttpVersion::One,
    }
}

async fn connect(address: SocketAddr) -> Result<TcpStream, Fault> {
    let connected = TcpStream::connect(address).await.and_then(|tcp| tcp.set_nodelay(true).map(|()| tcp));
    connected.map_err(|error| Fault::io(format_args!("cannot connect to {address}"), &error))
}

/// At least one address, or why none could be reached.
async fn reachable(addresses: &[SocketAddr]) -> Result<Vec<SocketAddr>, Fault> {
    let attempt = async |address: &SocketAddr| connect(*address).await.map(|_| *address);
    let mut attempts: FuturesUnordered<_> = addresses.iter().map(attempt).collect();
    let mut reason = Fault::connect("the name has no address");
    let fastest = loop {
        match attempts.next().await {
            Some(Ok(address)) => break address,
            // A machine without IPv6 gives the same error as one without free ports.
            Some(Err(fault)) if fault.class == ErrorClass::Generator && !attempts.is_empty() => {}
            Some(Err(fault)) => reason = fault,
            None => return Err(reason),
        }
    };
    let others = attempts.take_until(tokio::time::sleep(SLOW_ADDRESS_MARGIN)).collect::<Vec<_>>().await;
    let mut reached: Vec<_> = std::iter::once(fastest).chain(others.into_iter().flatten()).collect();
    // Each worker starts at another, so that workers with one connection each do not all choose the same.
    let start = getrandom::u32().unwrap_or(0) as usize % reached.len();
    reached.rotate_left(start);
    Ok(reached)
}

#[cfg(test)]
mod tests {
    use tokio::net::{TcpListener, TcpSocket};

    use super::*;

    #[tokio::test]
    async fn connections_go_round_the_addresses_that_can_be_reached() {
        let listeners =
            [TcpListener::bind("127.0.0.1:0").await.unwrap(), TcpListener::bind("127.0.0.1:0").await.unwrap()];
        let deaf = TcpSocket::new_v4().unwrap();
        deaf.bind(([127, 0, 0, 1], 0).into()).unwrap();
        let mut open = listeners.each_ref().map(|listener| listener.local_addr().unwrap());
        let addresses = reachable(&[deaf.local_addr().unwrap(), open[0], open[1]]).await.unwrap();
        let (dialer, mut peers) = (
            Dialer { addresses, turn: Cell::new(0), tls: None, began_at: Instant::now(), log: TransportLog::default() },
            Vec::new(),
        );
        for _ in 0..4 {
            let Ok(Either::Left(tcp)) = dialer.dial().await else { panic!("no plain connection") };
            peers.push(tcp.peer_addr().unwrap());
        }
        peers.sort();
        open.sort();
        assert_eq!(peers, [open[0], open[0], open[1], open[1]]);
    }
}
