//! The HTTP+SSE transport of 2024-11-05: messages are posted, and all answers come on one stream.

use std::cell::RefCell;
use std::rc::Rc;

use mcpramp_model::measure::ErrorClass;
use tokio::task::JoinSet;
use url::Url;

use super::mailbox::Mailbox;
use super::message::Answer;
use super::operation::Outgoing;
use super::sender::Sender;
use crate::call_log::CallLog;
use crate::fault::Fault;
use crate::http::{Media, Response};
use crate::sse::EventDecoder;

pub(super) struct OldSse {
    pub(super) sender: Rc<Sender>,
    mailbox: Rc<Mailbox>,
    reader: RefCell<JoinSet<()>>,
}

impl OldSse {
    pub(super) async fn open(sender: Sender) -> Result<Self, Fault> {
        let (mut response, mut events) = (sender.get(None, &mut CallLog::default()).await?, EventDecoder::default());
        _ = sender.post_url.set(read_post_url(&mut response, &mut events, &sender.endpoint.url).await?);
        let (mailbox, sender, mut reader) =
            (Rc::new(Mailbox::new(sender.options.clone())), Rc::new(sender), JoinSet::new());
        reader.spawn_local({
            let (mailbox, sender) = (mailbox.clone(), sender.clone());
            async move {
                let ending = deliver_all(response, events, &mailbox, &sender).await;
                sender.note_loss();
                mailbox.end(
                    ending.err().unwrap_or_else(|| {
                        Fault::new(ErrorClass::SessionLost, "the server ended the session's stream")
                    }),
                );
            }
        });
        Ok(Self { sender, mailbox, reader: RefCell::new(reader) })
    }

    pub(super) async fn exchange(&self, request: &Outgoing<'_>, log: &mut CallLog) -> Result<Answer, Fault> {
        let answer = self.mailbox.expect(request)?;
        // The answer may overtake this receipt, but it has its own time of arrival.
        self.sender.post(request, log).await?.discard();
        answer.await
    }

    /// Closing the stream ends the session.
    pub(super) fn close(&self) {
        self.reader.take();
        let was_open = self.sender.end();
        self.sender.options.log.note(|tally| tally.sessions_closed += u64::from(was_open));
    }
}

async fn read_post_url(response: &mut Response, events: &mut EventDecoder, base: &Url) -> Result<Url, Fault> {
    while response.head.media == Media::EventStream {
        let mut input = response.body.as_slice();
        let first = events.next(&mut input)?.cloned();
        response.body.drain(..response.body.len() - input.len());
        match first {
            Some(event) if event.name == b"endpoint" => {
                let url =
                    base.join(&String::from_utf8_lossy(&event.data)).ok().filter(|url| url.origin() == base.origin());
                return url.ok_or_else(|| Fault::protocol("the server wants its messages posted to another origin"));
            }
            None if response.read_more().await? => {}
            _ => break,
        }
    }
    Err(Fault::new(ErrorClass::Http(404), "no stream of events names an endpoint"))
}

async fn deliver_all(
    mut response: Response,
    mut events: EventDecoder,
    mailbox: &Mailbox,
    sender: &Rc<Sender>,
) -> Result<(), Fault> {
    // The stream serves every call, so it must not wait while we respond to the server.
    let mut responses = JoinSet::new();
    loop {
        let mut input = response.body.as_slice();
        while let Some(event) = events.next(&mut input)? {
            if event.name.is_empty() {
                mailbox.deliver(&event.data, response.received_at, |owed| {
                    let sender = sender.clone();
                    responses.spawn_local(async move { sender.tell(&owed).await });
                });
            }
        }
        while responses.try_join_next().is_some() {}
        response.body.clear();
        if !response.read_more().await? {
            return Ok(());
        }
    }
}
