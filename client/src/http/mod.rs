//! HTTP to one origin. A request that may have been begun is never sent again, and no redirect is followed.

mod batched;
mod cookies;
mod fields;
pub(crate) mod framing;
mod head;
mod headers;
mod http1;
mod http2;
mod inflate;
mod response;

use std::rc::Rc;
use std::time::{Duration, Instant};

use http::Method;
use mcpramp_model::target::{HttpVersion, Tls};
use url::{Position, Url};

pub(crate) use cookies::CookieJar;
pub(crate) use fields::challenge_parameter;
pub(crate) use head::{Head, Media};
pub(crate) use headers::Headers;
pub(crate) use response::Response;

use crate::call_log::{CallLog, TransportLog};
use crate::fault::Fault;
use crate::net::{self, Dialer};
use response::Rest;

/// Uvicorn and Node close an idle connection after 5 s, and a request that crosses the close is lost.
const IDLE_LIMIT: Duration = Duration::from_secs(4);

pub(crate) struct Request<'a> {
    pub(crate) method: &'a Method,
    pub(crate) path: &'a str,
    pub(crate) headers: &'a [&'a Headers],
    pub(crate) body: &'a [&'a [u8]],
    pub(crate) lane: Lane,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Lane {
    /// Waits its turn under the cap on connections. Unless all are asked for, only the most needed headers are kept.
    Load { keeps_headers: bool },
    /// Never waits: a call that holds the last connection may depend on this request. All headers are kept.
    Upkeep,
}

impl Lane {
    fn keeps_headers(self) -> bool {
        self != Self::Load { keeps_headers: false }
    }
}

#[derive(Default)]
pub(crate) struct HttpOptions<'a> {
    /// In place of the URL's.
    pub(crate) host: Option<&'a str>,
    /// Left open, TLS negotiates it, and clear text is HTTP/1.1.
    pub(crate) version: Option<HttpVersion>,
    pub(crate) connections: Option<u64>,
    pub(crate) log: TransportLog,
}

#[derive(Clone)]
pub(crate) struct HttpClient(Pool);

#[derive(Clone)]
enum Pool {
    One(Rc<http1::Pool>),
    Two(Rc<http2::Pool>),
}

/// The part of a URL that goes into a request.
pub(crate) fn path_of(url: &Url) -> &str {
    &url[Position::BeforePath..Position::AfterQuery]
}

impl HttpClient {
    pub(crate) async fn new(url: &Url, tls: &Tls, options: HttpOptions<'_>) -> Result<Self, Fault> {
        let authority = options.host.unwrap_or(&url[Position::BeforeHost..Position::AfterPort]);
        let cap = options.connections.map(|cap| cap.min(u32::MAX.into()) as usize);
        let dialer = Dialer::new(url, tls, options.version, options.log).await?;
        let first = if options.version.is_none() && dialer.is_secure() { Some(dialer.dial().await?) } else { None };
        if options.version.or(first.as_ref().map(net::negotiated)) == Some(HttpVersion::Two) {
            let pool = http2::Pool::new(dialer, authority, cap)?;
            if let Some(stream) = first {
                pool.adopt(stream).await?;
            }
            return Ok(Self(Pool::Two(Rc::new(pool))));
        }
        let pool = Rc::new(http1::Pool::new(dialer, authority, cap));
        first.into_iter().for_each(|stream| pool.adopt(stream));
        Ok(Self(Pool::One(pool)))
    }

    pub(crate) fn version(&self) -> HttpVersion {
        match self.0 {
            Pool::One(_) => HttpVersion::One,
            Pool::Two(_) => HttpVersion::Two,
        }
    }

    fn dialer(&self) -> &Dialer {
        match &self.0 {
            Pool::One(pool) => &pool.dialer,
            Pool::Two(pool) => &pool.dialer,
        }
    }

    /// When this first turned to the network.
    pub(crate) fn began_at(&self) -> Instant {
        self.dialer().began_at
    }

    /// Opens enough connections for this many calls at once.
    pub(crate) async fn connect(&self, calls: usize) -> Result<(), Fault> {
        match &self.0 {
            Pool::One(pool) => pool.fill(calls).await,
            Pool::Two(pool) => pool.fill(calls).await,
        }
    }

    pub(crate) fn close_idle(&self) {
        match &self.0 {
            Pool::One(pool) => pool.close_idle(),
            Pool::Two(pool) => pool.close_idle(),
        }
    }

    pub(crate) fn send(
        &self,
        request: &Request<'_>,
        log: &mut CallLog,
    ) -> impl Future<Output = Result<Response, Fault>> {
        #[inline(always)]
        async move {
            let mut body = Vec::new();
            let (head, rest) = match &self.0 {
                Pool::One(pool) => {
                    let (head, connection) = pool.send(request, &mut body, log).await?;
                    (head, Rest::One(connection))
                }
                Pool::Two(pool) => {
                    // Boxed, so that an HTTP/1.1 call does not carry this state.
                    let (head, stream) = Box::pin(pool.send(request, log)).await?;
                    (head, Rest::Two(Box::new(stream)))
                }
            };
            self.dialer().log.note(|tally| {
                tally.requests += 1;
                tally.cold_requests += u64::from(std::mem::take(&mut log.had_to_connect));
            });
            head.headers("server-timing").for_each(|header| log.server_timing.extend(fields::server_timing(header)));
            Response::new(head, body, rest)
        }
    }
}
