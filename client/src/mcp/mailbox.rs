//! Matches responses to requests by id, where all of them share one stream. No I/O.

use std::cell::{Cell, OnceCell, RefCell};
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll, Waker};
use std::time::Instant;

use rustc_hash::FxHashMap;

use super::client::Options;
use super::message::{self, Answer, Kind, Message};
use super::operation::Outgoing;
use crate::call_log::Keep;
use crate::fault::Fault;

pub(super) struct Mailbox {
    options: Rc<Options>,
    slots: RefCell<FxHashMap<u64, Slot>>,
    highest_id: Cell<u64>,
    /// Why no more answers will come.
    end: OnceCell<Fault>,
}

struct Slot {
    keep: Keep,
    waker: Option<Waker>,
    first_progress_at: Option<Instant>,
    outcome: Option<Result<Answer, Fault>>,
}

impl Slot {
    fn fill(&mut self, outcome: Result<Answer, Fault>) {
        self.outcome
            .get_or_insert(outcome.map(|answer| Answer { first_progress_at: self.first_progress_at, ..answer }));
        self.waker.take().into_iter().for_each(Waker::wake);
    }
}

/// The answer to one request. Once this is dropped, a late answer is ignored.
pub(super) struct Awaited<'a> {
    mailbox: &'a Mailbox,
    id: u64,
}

impl Mailbox {
    pub(super) fn new(options: Rc<Options>) -> Self {
        Self { options, slots: RefCell::default(), highest_id: Cell::new(0), end: OnceCell::new() }
    }

    pub(super) fn expect(&self, request: &Outgoing<'_>) -> Result<Awaited<'_>, Fault> {
        if let Some(fault) = self.end.get() {
            return Err(fault.clone());
        }
        self.highest_id.update(|highest| highest.max(request.id));
        self.slots
            .borrow_mut()
            .insert(request.id, Slot { keep: request.keep, waker: None, first_progress_at: None, outcome: None });
        Ok(Awaited { mailbox: self, id: request.id })
    }

    /// Hands what the server wrote to those who wait for it, and our responses to its requests to `respond`.
    /// Returns whether it was JSON-RPC at all.
    pub(super) fn deliver(&self, bytes: &[u8], received_at: Instant, mut respond: impl FnMut(String)) -> bool {
        let mut is_json_rpc = false;
        let read = message::read(bytes, |message| {
            is_json_rpc = message.is_json_rpc();
            match message.kind() {
                Kind::Response if is_json_rpc => self.deliver_response(message, received_at),
                Kind::Request if is_json_rpc => respond(message.response(&self.options.answers, &self.options.log)),
                Kind::Notification => {
                    let mut slots = self.slots.borrow_mut();
                    if let Some(slot) = message.progress_token().and_then(|id| slots.get_mut(&id)) {
                        slot.first_progress_at.get_or_insert(received_at);
                    }
                }
                _ => {}
            }
        });
        let Err(fault) = read else { return is_json_rpc };
        let mut slots = self.slots.borrow_mut();
        message::id_of_unreadable(bytes).and_then(|id| slots.get_mut(&id)).map(|slot| slot.fill(Err(fault))).is_some()
    }

    fn deliver_response(&self, message: Message<'_>, received_at: Instant) {
        let mut slots = self.slots.borrow_mut();
        let id = match message.id().trim_matches('"').parse() {
            Ok(id) if id <= self.highest_id.get() => Some(id),
            // An id that we never used can be laid at a call's door only if no other call is open.
            _ => {
                self.options.log.note(|tally| tally.stray_responses += 1);
                slots.keys().next().copied().filter(|_| slots.len() == 1)
            }
        };
        if let Some((id, slot)) = id.and_then(|id| Some((id, slots.get_mut(&id)?))) {
            slot.fill(message.into_answer(id, slot.keep, received_at));
        }
    }

    /// Fails the call that a response over the limit was for; or, if its id cannot be found, the only open call.
    pub(super) fn deliver_oversized(&self, head: &[u8], tail: &[u8]) {
        let mut slots = self.slots.borrow_mut();
        let id =
            message::id_of_oversized(head, tail).or_else(|| slots.keys().next().copied().filter(|_| slots.len() == 1));
        id.and_then(|id| slots.get_mut(&id)).into_iter().for_each(|slot| slot.fill(Err(Fault::too_large())));
    }

    /// Fails the calls in flight and all later ones.
    pub(super) fn end(&self, fault: Fault) {
        let fault = self.end.get_or_init(|| fault);
        self.slots.borrow_mut().values_mut().for_each(|slot| slot.fill(Err(fault.clone())));
    }

    pub(super) fn has_ended(&self) -> bool {
        self.end.get().is_some()
    }
}

impl Future for Awaited<'_> {
    type Output = Result<Answer, Fault>;

    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        let mut slots = self.mailbox.slots.borrow_mut();
        let Some(slot) = slots.get_mut(&self.id) else { return Poll::Pending };
        if slot.outcome.is_none() {
            slot.waker = Some(context.waker().clone());
        }
        slot.outcome.take().map_or(Poll::Pending, Poll::Ready)
    }
}

impl Drop for Awaited<'_> {
    fn drop(&mut self) {
        self.mailbox.slots.borrow_mut().remove(&self.id);
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;
    use mcpramp_model::measure::ErrorClass;
    use mcpramp_model::target::Revision;

    use super::*;
    use crate::Operation;
    use crate::mcp::dialect::Dialect;

    fn expect(mailbox: &Mailbox, id: u64) -> Awaited<'_> {
        let operation = Operation::discover(&Dialect::sample(Revision::NEWEST));
        mailbox
            .expect(&Outgoing { id, operation: &operation, input: b"{}", additions: "", keep: Keep::Nothing })
            .unwrap()
    }

    fn deliver(mailbox: &Mailbox, members: &str) -> Vec<String> {
        let (line, mut responses) = (format!(r#"{{"jsonrpc":"2.0",{members}}}"#), Vec::new());
        assert!(mailbox.deliver(line.as_bytes(), Instant::now(), |response| responses.push(response)));
        responses
    }

    fn outcome(awaited: &mut Awaited<'_>) -> Option<Result<(), ErrorClass>> {
        awaited.now_or_never().map(|outcome| outcome.map(drop).map_err(|fault| fault.class))
    }

    #[test]
    fn answers_find_their_calls_in_any_order() {
        let mailbox = Mailbox::new(Rc::default());
        let (mut first, mut second) = (expect(&mailbox, 1), expect(&mailbox, 2));
        assert_eq!(deliver(&mailbox, r#""id":1,"method":"ping""#), [r#"{"jsonrpc":"2.0","id":1,"result":{}}"#]);
        assert!(!mailbox.deliver(br#"{"id":1,"level":"info"}"#, Instant::now(), drop));
        deliver(&mailbox, r#""id":2,"result":{"content":[]}"#);
        assert_eq!((outcome(&mut first), outcome(&mut second)), (None, Some(Ok(()))));
    }

    #[test]
    fn a_late_answer_is_not_taken_for_another_calls() {
        let mailbox = Mailbox::new(Rc::default());
        drop(expect(&mailbox, 1));
        let mut second = expect(&mailbox, 2);
        deliver(&mailbox, r#""id":1,"result":{"content":[]}"#);
        assert_eq!(outcome(&mut second), None);
    }

    #[test]
    fn a_wrong_id_or_a_broken_result_is_a_protocol_fault() {
        for members in [r#""id":9,"result":{}"#, r#""id":"1","result":{}"#, r#""id":1,"result":{"content":7}"#] {
            let mailbox = Mailbox::new(Rc::default());
            let mut only = expect(&mailbox, 1);
            deliver(&mailbox, members);
            assert_eq!(outcome(&mut only), Some(Err(ErrorClass::Protocol)), "{members}");
        }
    }
}
