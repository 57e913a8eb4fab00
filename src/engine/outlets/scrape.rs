//! Serves a run's metrics to Prometheus while it lasts.

use std::collections::BTreeSet;
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use axum::extract::{ConnectInfo, State};
use axum::http::{HeaderMap, header};
use axum::response::IntoResponse;
use axum::routing::get;
use mcpramp_model::mistake::Mistake;
use mcpramp_report::metrics::Metrics;
use tokio::net::TcpListener;
use tokio::sync::{oneshot, watch};
use tokio::task::JoinHandle;

use crate::engine::Error;

/// A little over Prometheus's default interval.
const LAST_SCRAPE_LIMIT: Duration = Duration::from_secs(65);
const FAREWELL_LIMIT: Duration = Duration::from_secs(2);
/// Prometheus and its kin send this. They will be back, unlike someone with a browser.
const SCRAPER_MARK: &str = "x-prometheus-scrape-timeout-seconds";
const MOST_SCRAPERS: usize = 16;

pub struct Scrape {
    pub address: SocketAddr,
    board: watch::Sender<Board>,
    /// Dropping it stops the server.
    stop: oneshot::Sender<()>,
    server: JoinHandle<std::io::Result<()>>,
}

#[derive(Default)]
struct Board {
    metrics: Option<Arc<Metrics>>,
    is_final: bool,
    /// The scrapers that have yet to see the final figures.
    awaited: BTreeSet<IpAddr>,
}

async fn answer(
    State(board): State<watch::Sender<Board>>,
    ConnectInfo(peer): ConnectInfo<SocketAddr>,
    headers: HeaderMap,
) -> impl IntoResponse {
    let mut metrics = None;
    board.send_modify(|board| {
        metrics.clone_from(&board.metrics);
        match headers.contains_key(SCRAPER_MARK) {
            true if board.is_final => _ = board.awaited.remove(&peer.ip()),
            true if board.awaited.len() < MOST_SCRAPERS => _ = board.awaited.insert(peer.ip()),
            _ => {}
        }
    });
    (
        [(header::CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")],
        metrics.map(|metrics| metrics.to_string()).unwrap_or_default(),
    )
}

impl Scrape {
    pub async fn listen(address: &str) -> Result<Self, Error> {
        let refuse = |error: std::io::Error| {
            let mistake = Mistake::new(error.to_string(), "Give a free port of this machine, like 127.0.0.1:9464.");
            Error::Usage(mistake.at(format!("--metrics-listen {address}")))
        };
        let listener = TcpListener::bind(address).await.map_err(refuse)?;
        let (address, board, (stop, stopped)) =
            (listener.local_addr().map_err(refuse)?, watch::Sender::default(), oneshot::channel());
        let routes = axum::Router::new().route("/metrics", get(answer)).with_state(board.clone());
        let server = axum::serve(listener, routes.into_make_service_with_connect_info::<SocketAddr>());
        let server = tokio::spawn(server.with_graceful_shutdown(async { _ = stopped.await }).into_future());
        Ok(Self { address, board, stop, server })
    }

    pub(super) fn publish(&self, metrics: Arc<Metrics>) {
        self.board.send_modify(|board| board.metrics = Some(metrics));
    }

    /// Waits for each scraper to come once more, so that it ends with the report's totals.
    pub(super) async fn finish(self, metrics: Arc<Metrics>, tell: impl Fn(&str)) {
        self.board.send_modify(|board| (board.metrics, board.is_final) = (Some(metrics), true));
        if !self.board.borrow().awaited.is_empty() {
            tell("Waiting for the next scrape to take the final figures. Press Ctrl-C to go without.");
            let mut board = self.board.subscribe();
            if tokio::time::timeout(LAST_SCRAPE_LIMIT, board.wait_for(|board| board.awaited.is_empty())).await.is_err()
            {
                tell("warning: no scrape came for the final figures");
            }
        }
        drop(self.stop);
        _ = tokio::time::timeout(FAREWELL_LIMIT, self.server).await;
    }
}
