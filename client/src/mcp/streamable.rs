//! The Streamable HTTP transport.

use std::cell::RefCell;
use std::rc::Rc;
use std::time::{Duration, Instant};

use mcpramp_model::measure::ErrorClass;
use mcpramp_model::target::Revision;
use tokio::sync::oneshot;
use tokio::task::JoinSet;

use super::message::{self, Answer, Kind};
use super::operation::Outgoing;
use super::sender::Sender;
use crate::call_log::CallLog;
use crate::fault::Fault;
use crate::http::{Media, Response};
use crate::sse::EventDecoder;

/// Before a stream is taken up again, unless the server has named a time.
const DEFAULT_RETRY: Duration = Duration::from_millis(100);
/// Keeps a server that closes its GET stream at once from being asked for it without pause.
const SHORTEST_LISTENING_PAUSE: Duration = Duration::from_secs(1);

const LISTENING_PATIENCE: Duration = Duration::from_millis(500);

pub(super) struct Streamable {
    pub(super) sender: Rc<Sender>,
    pub(super) is_modern: bool,
    listener: RefCell<JoinSet<()>>,
}

impl Streamable {
    pub(super) fn new(sender: Sender, revision: Revision) -> Self {
        if revision.is_modern() {
            sender.announce(revision);
        }
        Self { sender: Rc::new(sender), is_modern: revision.is_modern(), listener: RefCell::default() }
    }

    pub(super) async fn exchange(&self, request: &Outgoing<'_>, log: &mut CallLog) -> Result<Answer, Fault> {
        let mut response = self.sender.post(request, log).await?;
        let mut reader = Reader::new(&self.sender, Some(request), response.received_at);
        let answer = if response.head.media == Media::EventStream {
            self.follow_to_the_answer(&mut reader, response, log).await?
        } else {
            response.read_to_end().await?;
            if response.body.is_empty() {
                return Err(Fault::protocol(format!("the reply has the status {} and no body", response.head.status)));
            }
            reader.take(&response.body, response.received_at)?;
            reader.answer.take().unwrap_or_else(|| {
                Err(reader.unreadable.take().unwrap_or_else(|| Fault::protocol("the reply holds no response")))
            })?
        };
        log.note_response(reader.message_began_at, answer.received_at);
        Ok(Answer { first_progress_at: reader.first_progress_at, ..answer })
    }

    /// A legacy stream that breaks off is taken up again by GET. The request itself is never sent again.
    async fn follow_to_the_answer(
        &self,
        reader: &mut Reader<'_>,
        mut response: Response,
        log: &mut CallLog,
    ) -> Result<Answer, Fault> {
        let mut events = EventDecoder::default();
        loop {
            let ending = reader.follow(&mut response, &mut events).await;
            if let Some(answer) = reader.answer.take() {
                response.discard();
                return answer;
            }
            let is_resumable =
                !self.is_modern && ending.as_ref().err().is_none_or(|fault| fault.class == ErrorClass::Connect);
            let fault = ending
                .err()
                .or(reader.unreadable.take())
                .unwrap_or_else(|| Fault::protocol("the stream of events ended without a response"));
            let Some(last_id) = events.last_id().filter(|_| is_resumable) else { return Err(fault) };
            let resume = async {
                tokio::time::sleep(events.retry().unwrap_or(DEFAULT_RETRY)).await;
                self.sender
                    .get(Some(last_id), log)
                    .await
                    .ok()
                    .filter(|resumed| resumed.head.media == Media::EventStream)
            };
            response = Box::pin(resume).await.ok_or(fault)?;
            self.sender.options.log.note(|tally| tally.resumed_streams += 1);
            events.restart();
        }
    }

    /// Holds open the stream on which a legacy server speaks unasked, as real clients do. It need not offer one.
    /// Returns once the server has answered for it, since what it says before then may be lost.
    pub(super) async fn listen(&self) {
        let (sender, (answered, answer)) = (self.sender.clone(), oneshot::channel());
        let mut answered = Some(answered);
        self.listener.borrow_mut().spawn_local(async move {
            let mut events = EventDecoder::default();
            while !sender.is_lost() {
                let opened = sender.get(events.last_id(), &mut CallLog::default()).await;
                answered.take().into_iter().for_each(|answered| _ = answered.send(()));
                let Some(mut response) = opened.ok().filter(|response| response.head.media == Media::EventStream)
                else {
                    return;
                };
                _ = Reader::new(&sender, None, response.received_at).follow(&mut response, &mut events).await;
                drop(response);
                events.restart();
                tokio::time::sleep(events.retry().unwrap_or_default().max(SHORTEST_LISTENING_PAUSE)).await;
            }
        });
        let is_shy = &self.sender.endpoint.holds_back_stream_headers;
        if !is_shy.get() && tokio::time::timeout(LISTENING_PATIENCE, answer).await.is_err() {
            is_shy.set(true);
        }
    }

    pub(super) async fn close(&self) {
        // The stream stays open until now, so that the server may end it and its connection be used again.
        let _listener = self.listener.take();
        self.sender.delete().await;
        // Without an id, the server holds nothing that could be left open.
        self.sender
            .options
            .log
            .note(|tally| tally.sessions_closed += u64::from(!self.is_modern && !self.sender.has_session()));
    }
}

/// A handshake that failed half way, or an instance that was given up, must not leave its session on the server.
impl Drop for Streamable {
    fn drop(&mut self) {
        if self.sender.has_session() && !self.sender.is_lost() {
            let sender = self.sender.clone();
            self.sender.options.errands.spawn_local(async move { sender.delete().await });
        }
    }
}

/// Sorts the messages of one reply.
struct Reader<'a> {
    sender: &'a Sender,
    awaited: Option<&'a Outgoing<'a>>,
    answer: Option<Result<Answer, Fault>>,
    /// Our responses to the server's requests.
    owed: Vec<String>,
    unreadable: Option<Fault>,
    /// When the first byte of the latest message came. The headers of a stream often come long before.
    message_began_at: Instant,
    first_progress_at: Option<Instant>,
}

impl<'a> Reader<'a> {
    fn new(sender: &'a Sender, awaited: Option<&'a Outgoing<'a>>, head_at: Instant) -> Self {
        Self {
            sender,
            awaited,
            answer: None,
            owed: Vec::new(),
            unreadable: None,
            message_began_at: head_at,
            first_progress_at: None,
        }
    }

    fn take(&mut self, bytes: &[u8], received_at: Instant) -> Result<(), Fault> {
        let read = message::read(bytes, |message| match (message.kind(), self.awaited) {
            (Kind::Response, Some(request)) if message.is_json_rpc() => {
                self.answer = Some(message.into_answer(request.id, request.keep, received_at))
            }
            (Kind::Notification, Some(request))
                if self.first_progress_at.is_none() && message.progress_token() == Some(request.id) =>
            {
                self.first_progress_at = Some(received_at);
            }
            (Kind::Request, _) => {
                let options = &self.sender.options;
                self.owed.push(message.response(
                    self.awaited.map_or(&options.answers, |request| &request.operation.answers),
                    &options.log,
                ));
            }
            (Kind::Response, _) => {
                self.unreadable =
                    Some(Fault::protocol(format!("the reply is not JSON-RPC: {}", String::from_utf8_lossy(bytes))))
            }
            _ => {}
        });
        // A response that is broken only inside is still the response.
        if let (Err(fault), Some(request)) = (&read, self.awaited)
            && message::id_of_unreadable(bytes) == Some(request.id)
        {
            self.answer = Some(Err(fault.clone()));
        }
        read
    }

    /// Reads events until the answer has come or the stream ends, and answers the server's requests on the way.
    async fn follow(&mut self, response: &mut Response, events: &mut EventDecoder) -> Result<(), Fault> {
        loop {
            let mut input = response.body.as_slice();
            while !input.is_empty() && self.answer.is_none() {
                if events.is_between_events() {
                    self.message_began_at = response.received_at;
                }
                if let Some(event) = events.next(&mut input)?.filter(|event| event.name.is_empty()) {
                    // It may be a keep-alive of the server's own making, and counts only if no response follows.
                    self.unreadable = self.take(&event.data, response.received_at).err().or(self.unreadable.take());
                }
            }
            for owed in std::mem::take(&mut self.owed) {
                // If the server cannot do without it, the call will say so.
                _ = Box::pin(self.sender.tell(&owed)).await;
            }
            response.body.clear();
            if self.answer.is_some() || !response.read_more().await? {
                return Ok(());
            }
        }
    }
}
