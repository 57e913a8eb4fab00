//! Sends HTTP requests as one session: with its id, its cookies and the current token.

use std::cell::{Cell, OnceCell, RefCell};
use std::rc::Rc;
use std::time::Duration;

use http::{HeaderName, HeaderValue, Method};
use mcpramp_model::measure::ErrorClass;
use mcpramp_model::secrets::Secrets;
use mcpramp_model::target::Revision;
use url::Url;

use super::client::Options;
use super::endpoint::Endpoint;
use super::message;
use super::operation::Outgoing;
use crate::call_log::CallLog;
use crate::fault::Fault;
use crate::http::{CookieJar, Headers, Lane, Request, Response, path_of};

const PROTOCOL_VERSION: HeaderName = HeaderName::from_static("mcp-protocol-version");
const SESSION_ID: HeaderName = HeaderName::from_static("mcp-session-id");

/// For a request that only needs a receipt. Some servers never answer one for a session that they have forgotten.
pub(super) const RECEIPT_LIMIT: Duration = Duration::from_secs(5);

pub(super) struct Sender {
    pub(super) endpoint: Rc<Endpoint>,
    pub(super) options: Rc<Options>,
    /// The HTTP+SSE transport gives each session a URL of its own to post to.
    pub(super) post_url: OnceCell<Url>,
    headers: RefCell<Rc<Headers>>,
    cookies: RefCell<CookieJar>,
    has_ended: Cell<bool>,
}

impl Sender {
    pub(super) fn new(endpoint: Rc<Endpoint>, options: Rc<Options>) -> Self {
        let cookies = RefCell::new(CookieJar::new(endpoint.cookies.as_deref(), &endpoint.url));
        let headers = RefCell::new(Rc::new(endpoint.headers.clone()));
        Self { endpoint, options, post_url: OnceCell::new(), headers, cookies, has_ended: Cell::new(false) }
    }

    fn add_header(&self, name: HeaderName, value: HeaderValue) {
        Rc::make_mut(&mut self.headers.borrow_mut()).push(name, value);
    }

    /// Names the revision in every later request, if it is one that has the header.
    pub(super) fn announce(&self, revision: Revision) {
        if revision >= Revision::Jun2025 {
            self.add_header(PROTOCOL_VERSION, HeaderValue::from_static(revision.as_str()));
        }
    }

    pub(super) fn has_session(&self) -> bool {
        self.post_url.get().is_some() || self.headers.borrow().has(&SESSION_ID)
    }

    pub(super) fn is_lost(&self) -> bool {
        self.has_ended.get()
    }

    /// Returns whether there was a session to end.
    pub(super) fn end(&self) -> bool {
        self.has_session() && !self.has_ended.replace(true)
    }

    pub(super) fn note_loss(&self) {
        if self.end() {
            self.options.log.note(|tally| tally.sessions_lost += 1);
        }
    }

    pub(super) fn secrets(&self) -> Secrets {
        let mut secrets = Secrets::default();
        self.cookies.borrow().add_secrets(&mut secrets);
        self.endpoint.token.iter().for_each(|token| token.add_secrets(&mut secrets));
        secrets
    }

    /// Gives only replies with a status of success.
    fn send(
        &self,
        method: &Method,
        headers: [&Headers; 2],
        body: &[&[u8]],
        lane: Lane,
        log: &mut CallLog,
    ) -> impl Future<Output = Result<Response, Fault>> {
        #[inline(always)]
        async move {
            let url = self.post_url.get().unwrap_or(&self.endpoint.url);
            let (session, cookies) = (self.headers.borrow().clone(), self.cookies.borrow().header(url));
            let token = self.endpoint.token.as_ref().map(|token| token.header());
            let [token, cookies] = [token.as_deref(), cookies.as_ref()].map(|headers| headers.unwrap_or(Headers::NONE));
            let request = Request {
                method,
                path: path_of(url),
                headers: &[&session, headers[0], headers[1], token, cookies],
                body,
                lane,
            };
            let response = self.endpoint.http.send(&request, log).await?;
            self.cookies.borrow_mut().take_from(&response.head, url);
            if response.head.is_success() { Ok(response) } else { Err(Box::pin(self.refusal(method, response)).await) }
        }
    }

    pub(super) fn post(
        &self,
        request: &Outgoing<'_>,
        log: &mut CallLog,
    ) -> impl Future<Output = Result<Response, Fault>> {
        #[inline(always)]
        async move {
            let (mut digits, input_headers) = (itoa::Buffer::new(), request.input_headers());
            let headers = [&request.operation.headers, input_headers.as_ref().unwrap_or(Headers::NONE)];
            let response = self.send(&Method::POST, headers, &request.parts(&mut digits), request.lane(), log).await?;
            // Some servers put a session id on their refusals too, so only a successful `initialize` gives one.
            if request.operation.method == "initialize"
                && let Some(id) = response.head.header(SESSION_ID.as_str()).and_then(|id| id.parse().ok())
            {
                self.add_header(SESSION_ID, id);
                self.options.log.note(|tally| tally.sessions_opened += 1);
            }
            Ok(response)
        }
    }

    /// Opens a stream of events, or takes one up again after the event with this id.
    pub(super) async fn get(&self, last_event_id: Option<&[u8]>, log: &mut CallLog) -> Result<Response, Fault> {
        let id = last_event_id.and_then(|id| HeaderValue::from_bytes(id).ok());
        let headers = Headers::from_iter(id.map(|id| (HeaderName::from_static("last-event-id"), id)));
        self.send(&Method::GET, [&headers, Headers::NONE], &[], Lane::Upkeep, log).await
    }

    async fn send_for_receipt(&self, method: &Method, body: &[u8]) -> Result<(), Fault> {
        let mut log = CallLog::default();
        let sent =
            tokio::time::timeout(RECEIPT_LIMIT, self.send(method, [Headers::NONE; 2], &[body], Lane::Upkeep, &mut log))
                .await;
        sent.map_err(|_| Fault::new(ErrorClass::Timeout, "the server did not acknowledge a message"))?
            .map(Response::discard)
    }

    /// Ends a session that has an id.
    pub(super) async fn delete(&self) {
        if self.end() && self.send_for_receipt(&Method::DELETE, &[]).await.is_ok() {
            self.options.log.note(|tally| tally.sessions_closed += 1);
        }
    }

    /// Posts a notification or a response.
    pub(super) async fn tell(&self, message: &str) -> Result<(), Fault> {
        self.send_for_receipt(&Method::POST, message.as_bytes()).await
    }

    /// Classes a reply whose status is not a success.
    async fn refusal(&self, method: &Method, mut response: Response) -> Fault {
        response.read_excuse().await;
        let mut rpc_error = None;
        _ = message::read(&response.body, |mut message| rpc_error = message.error().filter(|_| message.is_json_rpc()));
        let status = response.head.status;
        let mut fault = match (status, rpc_error) {
            // MCP gives its own errors these statuses. With any other, the status says more than the code.
            (400 | 404 | 500, Some(error)) => Fault { head: Some(Box::new(response.head)), ..error },
            (_, Some(error)) => response.status_fault(&error.message),
            (_, None) => response.status_fault(&String::from_utf8_lossy(&response.body)),
        };
        if let (401, Some(token)) = (status, &self.endpoint.token) {
            token.note_rejection();
        }
        // The specification says 404, but the TypeScript SDK's examples answer 400.
        let says_so = |said: String| {
            ["valid session", "session id", "session-id", "session not found", "unknown session"]
                .iter()
                .any(|words| said.contains(words))
        };
        let is_forgotten = status == 404
            || status == 400 && fault.class != ErrorClass::JsonRpc(-32602) && says_so(fault.message.to_lowercase());
        if is_forgotten && method == Method::POST && self.has_session() {
            self.note_loss();
            fault.class = ErrorClass::SessionLost;
        }
        fault.masked(&self.secrets())
    }
}
