//! The Streamable HTTP transport.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::time::{Duration, Instant};

use http::header::{ACCEPT, CONTENT_TYPE, HOST, USER_AGENT};
use http::{HeaderName, HeaderValue, Method, StatusCode};
use mcpramp_model::measure::ErrorClass;
use mcpramp_model::target::{HttpServer, Revision};
use tokio::task::JoinSet;
use tokio::time::timeout;
use url::Position;

use super::message::{self, Answer, Kind};
use super::operation::Outgoing;
use crate::call_log::CallLog;
use crate::fault::Fault;
use crate::http::{Headers, HttpClient, Lane, Media, Request, Response};
use crate::sse::EventDecoder;

const PROTOCOL_VERSION: HeaderName = HeaderName::from_static("mcp-protocol-version");
const SESSION_ID: HeaderName = HeaderName::from_static("mcp-session-id");

/// For a request that only needs a receipt. Some servers never answer one for a session that they have forgotten.
const RECEIPT_LIMIT: Duration = Duration::from_secs(5);

/// What all sessions with one URL have in common.
pub(super) struct Endpoint {
    pub(super) http: HttpClient,
    path: String,
    headers: Headers,
}

impl Endpoint {
    pub(super) async fn new(server: &HttpServer, connections: Option<u64>) -> Result<Self, Fault> {
        let user_agent = format!("{}/{}", crate::NAME, crate::VERSION);
        let defaults = [
            (CONTENT_TYPE, "application/json"),
            (ACCEPT, "application/json, text/event-stream"),
            (USER_AGENT, &user_agent),
        ];
        let given = server.headers.iter().map(|header| (header.name.as_str(), header.value.as_str()));
        let defaults = defaults.iter().map(|(name, value)| (name.as_str(), *value));
        let headers = defaults
            .filter(|(name, _)| given.clone().all(|(other, _)| other != *name))
            .chain(given.clone().filter(|(name, _)| *name != HOST))
            .map(|(name, value)| name.parse().ok().zip(value.parse().ok()))
            .collect::<Option<_>>()
            .ok_or_else(|| Fault::protocol("a header is not valid"))?;
        let host = given.clone().find(|(name, _)| *name == HOST).map(|(_, value)| value);
        let http = HttpClient::new(&server.url, host, &server.tls, connections).await?;
        Ok(Self { http, path: server.url[Position::BeforePath..Position::AfterQuery].into(), headers })
    }
}

pub(super) struct Streamable {
    sender: Rc<Sender>,
    is_modern: bool,
    cancellations: RefCell<JoinSet<()>>,
    listener: RefCell<JoinSet<()>>,
}

/// Sends requests as one session.
struct Sender {
    endpoint: Rc<Endpoint>,
    session_headers: RefCell<Rc<Headers>>,
    is_lost: Cell<bool>,
}

impl Streamable {
    pub(super) fn new(endpoint: Rc<Endpoint>, revision: Revision) -> Self {
        let sender = Rc::new(Sender { endpoint, session_headers: RefCell::default(), is_lost: Cell::new(false) });
        if revision.is_modern() {
            sender.add_header(PROTOCOL_VERSION, HeaderValue::from_static(revision.as_str()));
        }
        Self {
            sender,
            is_modern: revision.is_modern(),
            cancellations: RefCell::default(),
            listener: RefCell::default(),
        }
    }

    pub(super) async fn exchange(&self, request: &Outgoing<'_>, log: &mut CallLog) -> Result<Answer, Fault> {
        let (mut digits, input_headers) = (itoa::Buffer::new(), request.input_headers());
        let (headers, body) = ([&request.operation.headers, &input_headers], request.parts(&mut digits));
        let mut response = self.sender.send(&Method::POST, headers, &body, request.lane(), log).await?;
        // Some servers put a session id on their refusals too, so only a successful `initialize` gives one.
        let session_id = (request.operation.method == "initialize").then(|| response.head.header(SESSION_ID.as_str()));
        if let Some(id) = session_id.flatten().and_then(|id| id.parse().ok()) {
            self.sender.add_header(SESSION_ID, id);
        }
        if response.head.media == Media::EventStream {
            let answer = self.sender.follow(&mut response, Some(request)).await;
            response.discard();
            return answer;
        }
        response.read_to_end().await?;
        if response.body.is_empty() {
            return Err(Fault::protocol(format!("the reply has the status {} and no body", response.head.status)));
        }
        let mut sorter = Sorter { awaited: Some(request), ..Sorter::default() };
        sorter.take(&response.body, response.received_at)?;
        sorter.answer.unwrap_or_else(|| Err(Fault::protocol("the reply holds no response")))
    }

    pub(super) async fn establish(&self, revision: Revision, notification: &str) -> Result<(), Fault> {
        if revision >= Revision::Jun2025 {
            self.sender.add_header(PROTOCOL_VERSION, HeaderValue::from_static(revision.as_str()));
        }
        // Awaited, since a call on another connection could otherwise overtake it.
        self.sender.tell(notification).await?;
        if self.sender.has_session() {
            self.listener.borrow_mut().spawn_local(self.sender.clone().listen());
        }
        Ok(())
    }

    /// A modern server takes the closing of the stream as the cancellation. A legacy one has to be told.
    pub(super) fn cancel(&self, notification: String) {
        if !self.is_modern {
            let (sender, mut cancellations) = (self.sender.clone(), self.cancellations.borrow_mut());
            while cancellations.try_join_next().is_some() {}
            cancellations.spawn_local(async move { drop(sender.tell(&notification).await) });
        }
    }

    pub(super) fn is_lost(&self) -> bool {
        self.sender.is_lost.get()
    }

    pub(super) async fn close(&self) {
        self.cancellations.take().join_all().await;
        self.listener.take().shutdown().await;
        if self.sender.has_session() && !self.is_lost() {
            _ = self.sender.send_for_receipt(&Method::DELETE, &[]).await;
        }
    }
}

impl Sender {
    fn add_header(&self, name: HeaderName, value: HeaderValue) {
        Rc::make_mut(&mut self.session_headers.borrow_mut()).push(name, value);
    }

    fn has_session(&self) -> bool {
        self.session_headers.borrow().has(&SESSION_ID)
    }

    /// Gives only replies with a status of success.
    async fn send(
        &self,
        method: &Method,
        headers: [&Headers; 2],
        body: &[&[u8]],
        lane: Lane,
        log: &mut CallLog,
    ) -> Result<Response, Fault> {
        let (Endpoint { http, path, headers: common }, session) =
            (&*self.endpoint, self.session_headers.borrow().clone());
        let request = Request { method, path, headers: &[common, &session, headers[0], headers[1]], body, lane };
        let response = http.send(&request, log).await?;
        if response.head.is_success() {
            return Ok(response);
        }
        let mut fault = Box::pin(refusal(response)).await;
        // The specification says 404, but the TypeScript SDK's examples answer 400.
        let is_forgotten =
            fault.status == Some(404) || fault.status == Some(400) && fault.message.to_lowercase().contains("session");
        if is_forgotten && method == Method::POST && self.has_session() {
            self.is_lost.set(true);
            fault.class = ErrorClass::SessionLost;
        }
        Err(fault)
    }

    async fn send_for_receipt(&self, method: &Method, body: &[u8]) -> Result<(), Fault> {
        let sent = timeout(
            RECEIPT_LIMIT,
            self.send(method, [&Headers::default(); 2], &[body], Lane::Upkeep, &mut CallLog::default()),
        )
        .await;
        sent.map_err(|_| Fault::new(ErrorClass::Timeout, "the server did not acknowledge a message"))?
            .map(Response::discard)
    }

    /// Posts a notification or a response.
    async fn tell(&self, message: &str) -> Result<(), Fault> {
        self.send_for_receipt(&Method::POST, message.as_bytes()).await
    }

    /// Reads a stream of events up to the response to `awaited`, and answers the server's requests on the way.
    async fn follow(&self, response: &mut Response, awaited: Option<&Outgoing<'_>>) -> Result<Answer, Fault> {
        let (mut events, mut sorter) = (EventDecoder::default(), Sorter { awaited, ..Sorter::default() });
        loop {
            let mut input = response.body.as_slice();
            while let Some(event) = events.next(&mut input)? {
                if event.name.is_empty() {
                    sorter.take(&event.data, response.received_at)?;
                }
                if let Some(answer) = sorter.answer.take() {
                    return answer;
                }
            }
            for owed in std::mem::take(&mut sorter.owed) {
                Box::pin(self.tell(&owed)).await?;
            }
            response.body.clear();
            if !response.read_more().await? {
                return Err(Fault::protocol("the stream of events ended without a response"));
            }
        }
    }

    /// Holds open the stream on which a legacy server speaks unasked, as real clients do. It need not offer one.
    async fn listen(self: Rc<Self>) {
        let opened =
            self.send(&Method::GET, [&Headers::default(); 2], &[], Lane::Upkeep, &mut CallLog::default()).await;
        if let Some(mut response) = opened.ok().filter(|response| response.head.media == Media::EventStream) {
            _ = self.follow(&mut response, None).await;
        }
    }
}

/// Sorts the messages of one reply.
#[derive(Default)]
struct Sorter<'a> {
    awaited: Option<&'a Outgoing<'a>>,
    answer: Option<Result<Answer, Fault>>,
    /// Our responses to the server's requests.
    owed: Vec<String>,
}

impl Sorter<'_> {
    fn take(&mut self, bytes: &[u8], received_at: Instant) -> Result<(), Fault> {
        message::read(bytes, |message| match (message.kind(), self.awaited) {
            (Kind::Response, Some(request)) => {
                self.answer = Some(message.into_answer(request.id, request.keeps_result, received_at))
            }
            (Kind::Request, _) => self.owed.push(message.response()),
            _ => {}
        })
    }
}

/// Classes a reply whose status is not a success.
async fn refusal(mut response: Response) -> Fault {
    // The status is the news. A body that breaks off, or never ends, must not hide it.
    let is_whole = matches!(timeout(RECEIPT_LIMIT, response.read_to_end()).await, Ok(Ok(())));
    let (status, body) = (response.head.status, if is_whole { response.body.as_slice() } else { &[] });
    let mut rpc_error = None;
    _ = message::read(body, |mut message| rpc_error = message.error().filter(|_| message.is_json_rpc()));
    let fault = match (status, rpc_error) {
        // MCP gives its own errors these statuses. With any other, the status says more than the code.
        (400 | 404 | 500, Some(error)) => error,
        (_, rpc_error) => {
            let reason =
                StatusCode::from_u16(status).ok().and_then(|status| status.canonical_reason()).unwrap_or_default();
            let detail = match (response.head.header("location"), rpc_error) {
                (Some(location), _) => format!("to {location}"),
                (_, Some(error)) => error.message,
                _ => String::from_utf8_lossy(body).into_owned(),
            };
            let class = if status == 429 { ErrorClass::RateLimited } else { ErrorClass::Http(status) };
            Fault::new(class, format!("{status} {reason}{}{detail}", if detail.is_empty() { "" } else { ": " }))
        }
    };
    Fault { status: Some(status), ..fault }
}
