//! The `--listen` flag of `agent` and `ui`.

use std::net::SocketAddr;

use mcpramp::engine::Error;
use mcpramp::model::mistake::Mistake;
use tokio::net::{TcpListener, lookup_host};

/// `off_loopback` is why other machines may not reach it, if they may not.
pub(super) async fn listen(typed: &str, off_loopback: Option<Mistake>) -> Result<(TcpListener, SocketAddr), Error> {
    let blame = |mistake: Mistake| Error::Usage(mistake.at(format!("--listen {typed}")));
    let refuse = |error: std::io::Error, remedy| blame(Mistake::new(error.to_string(), remedy));
    let resolved = lookup_host(typed).await.map_err(|error| refuse(error, "Write it like 127.0.0.1:7070."))?;
    let addresses: Vec<_> = resolved.collect();
    if let Some(refusal) = off_loopback.filter(|_| !addresses.iter().all(|address| address.ip().is_loopback())) {
        return Err(blame(refusal));
    }
    let bound = TcpListener::bind(&*addresses)
        .await
        .and_then(|listener| listener.local_addr().map(|address| (listener, address)));
    bound.map_err(|error| refuse(error, "Choose another port, or 0."))
}
