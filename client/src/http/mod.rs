//! HTTP to one origin. A request is sent once: there are no retries, and no redirects are followed.

mod framing;
mod head;
mod headers;
mod http1;

use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use http::Method;
use mcpramp_model::limits;
use mcpramp_model::target::Tls;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use url::{Position, Url};

pub(crate) use head::{Head, Media};
pub(crate) use headers::Headers;

use crate::call_log::CallLog;
use crate::fault::Fault;
use crate::net::Dialer;

/// How long the rest of a reply is waited for once nobody needs it, in the hope of using its connection again.
const DRAIN_LIMIT: Duration = Duration::from_secs(1);

pub(crate) struct Request<'a> {
    pub(crate) method: &'a Method,
    pub(crate) path: &'a str,
    pub(crate) headers: &'a [&'a Headers],
    pub(crate) body: &'a [&'a [u8]],
    pub(crate) lane: Lane,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Lane {
    /// Waits its turn under the cap on connections. Only the reply's most needed headers are kept.
    Load,
    /// Never waits: a call that holds the last connection may depend on this request. All headers are kept.
    Upkeep,
}

#[derive(Clone)]
pub(crate) struct HttpClient {
    pool: Rc<http1::Pool>,
    turns: Option<Arc<Semaphore>>,
}

/// A reply whose head has come, and some or all of its body.
pub(crate) struct Response {
    pub(crate) head: Head,
    /// Grows with each [`Response::read_more`]. A reader of a stream clears it in between.
    pub(crate) body: Vec<u8>,
    /// When the latest bytes came.
    pub(crate) received_at: Instant,
    /// `None` once the body is complete.
    rest: Option<Box<http1::Connection>>,
    turn: Option<OwnedSemaphorePermit>,
}

impl HttpClient {
    pub(crate) async fn new(url: &Url, host: Option<&str>, tls: &Tls, connections: Option<u64>) -> Result<Self, Fault> {
        let authority = host.unwrap_or(&url[Position::BeforeHost..Position::AfterPort]);
        let cap = connections.map(|cap| (cap as usize).min(Semaphore::MAX_PERMITS));
        let pool = http1::Pool::new(Dialer::new(url, tls).await?, authority, cap);
        Ok(Self { pool: Rc::new(pool), turns: cap.map(|cap| Arc::new(Semaphore::new(cap))) })
    }

    /// Opens connections until `count` are ready for use.
    pub(crate) async fn connect(&self, count: usize) -> Result<(), Fault> {
        self.pool.fill(count).await
    }

    pub(crate) async fn send(&self, request: &Request<'_>, log: &mut CallLog) -> Result<Response, Fault> {
        let mut turn = None;
        if let (Some(turns), Lane::Load) = (&self.turns, request.lane) {
            log.is_queued = true;
            turn = turns.clone().acquire_owned().await.ok();
            log.is_queued = false;
        }
        let mut body = Vec::new();
        let (head, connection) = self.pool.send(request, &mut body, log).await?;
        let mut response = Response { head, body, received_at: Instant::now(), rest: Some(connection), turn };
        response.release_if_complete();
        Ok(response)
    }
}

impl Response {
    fn release_if_complete(&mut self) {
        if let Some(connection) = self.rest.take_if(|connection| connection.is_complete()) {
            connection.release(self.received_at);
            self.turn = None;
        }
    }

    /// Returns whether there was more to read.
    pub(crate) async fn read_more(&mut self) -> Result<bool, Fault> {
        let Some(connection) = &mut self.rest else { return Ok(false) };
        connection.read(&mut self.body).await?;
        self.received_at = Instant::now();
        self.release_if_complete();
        if self.body.len() > limits::REPLY_BYTES {
            return Err(Fault::too_large());
        }
        Ok(true)
    }

    pub(crate) async fn read_to_end(&mut self) -> Result<(), Fault> {
        while self.read_more().await? {}
        Ok(())
    }

    /// Lets the caller go on while the rest of the body is read and thrown away.
    pub(crate) fn discard(mut self) {
        if self.rest.is_some() {
            tokio::task::spawn_local(tokio::time::timeout(DRAIN_LIMIT, async move {
                while let Ok(true) = self.read_more().await {
                    self.body.clear();
                }
            }));
        }
    }
}
