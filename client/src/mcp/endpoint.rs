//! What all the sessions with one URL have in common.

use std::cell::Cell;
use std::rc::Rc;

use http::header::{COOKIE, HOST};
use mcpramp_model::target::{Header, HttpServer, HttpVersion};
use url::Url;

use crate::call_log::TransportLog;
use crate::fault::Fault;
use crate::http::{Headers, HttpClient, HttpOptions};
use crate::oauth::TokenKeeper;

#[derive(Clone)]
pub(super) struct Endpoint {
    pub(super) http: HttpClient,
    pub(super) url: Url,
    pub(super) headers: Headers,
    /// The user's `Cookie` header, which each session's jar starts from.
    pub(super) cookies: Option<String>,
    pub(super) token: Option<Rc<TokenKeeper>>,
    /// Behind some proxies a stream is silent until its first event, and then no later session waits for it.
    pub(super) holds_back_stream_headers: Cell<bool>,
}

impl Endpoint {
    pub(super) async fn new(
        server: &HttpServer,
        version: Option<HttpVersion>,
        connections: Option<u64>,
        log: TransportLog,
    ) -> Result<Self, Fault> {
        let given = |name| server.headers.iter().find(|header| header.name == name).map(|header| header.value.as_str());
        let mut defaults = Headers::common("application/json, text/event-stream");
        defaults.push(http::header::CONTENT_TYPE, http::HeaderValue::from_static("application/json"));
        let sent_as_given = server.headers.iter().filter(|header| *header.name != HOST && *header.name != COOKIE);
        let headers =
            defaults.overridden_by(sent_as_given.map(|Header { name, value }| (name.as_str(), value.as_str())))?;
        let options = HttpOptions { host: given(HOST.as_str()), version, connections, log };
        let http = HttpClient::new(&server.url, &server.tls, options).await?;
        Ok(Self {
            http,
            url: server.url.clone(),
            headers,
            cookies: given(COOKIE.as_str()).map(String::from),
            token: None,
            holds_back_stream_headers: Cell::new(false),
        })
    }
}
