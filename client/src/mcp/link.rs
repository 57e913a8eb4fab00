//! One conversation with a server, over whichever transport: a legacy session, a process, or stateless HTTP.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use mcpramp_model::secrets::Secrets;
use mcpramp_model::target::Revision;
use mcpramp_model::walk::Leg;
use tokio::task::JoinSet;

use super::message::Answer;
use super::old_sse::OldSse;
use super::operation::{Operation, Outgoing, Role};
use super::sender::{RECEIPT_LIMIT, Sender};
use super::stdio::Stdio;
use super::streamable::Streamable;
use crate::call_log::{CallLog, Keep};
use crate::fault::Fault;

pub(super) struct Link {
    wire: Wire,
    /// No id is used twice in a conversation.
    last_id: Cell<u64>,
    /// Cancellations on their way, which closing waits for.
    errands: RefCell<JoinSet<()>>,
}

pub(super) enum Wire {
    Streamable(Streamable),
    OldSse(OldSse),
    Stdio(Stdio),
}

impl Link {
    pub(super) fn new(wire: Wire) -> Self {
        Self { wire, last_id: Cell::new(0), errands: RefCell::default() }
    }

    fn sender(&self) -> Option<&Rc<Sender>> {
        match &self.wire {
            Wire::Streamable(Streamable { sender, .. }) | Wire::OldSse(OldSse { sender, .. }) => Some(sender),
            Wire::Stdio(_) => None,
        }
    }

    /// One request and its response. If the future is dropped on the way, the server is told in its era's way.
    pub(super) fn exchange(
        &self,
        operation: &Operation,
        input: &[u8],
        additions: &str,
        log: &mut CallLog,
    ) -> impl Future<Output = Result<Answer, Fault>> {
        #[inline(always)]
        async move {
            self.last_id.update(|id| id + 1);
            let keep = if operation.role == Role::Task { Keep::Result } else { log.keep };
            let request = Outgoing { id: self.last_id.get(), operation, input, additions, keep };
            let needs_cancel =
                operation.role != Role::Opening && !matches!(&self.wire, Wire::Streamable(http) if http.is_modern);
            let mut open = OpenRequest { link: self, id: request.id, sent_before: log.round_trips, log, needs_cancel };
            let outcome = match &self.wire {
                Wire::Streamable(http) => http.exchange(&request, open.log).await,
                Wire::OldSse(http) => Box::pin(http.exchange(&request, open.log)).await,
                Wire::Stdio(stdio) => stdio.exchange(&request, open.log).await,
            };
            open.needs_cancel = false;
            let (answer, log) = (outcome.map_err(|fault| fault.masked(&self.secrets()))?, &mut *open.log);
            log.first_progress_at = log.first_progress_at.or(answer.first_progress_at);
            if log.keep == Keep::Legs || log.round_trips > 1 || !answer.is_last() {
                let result = answer.result.as_deref().filter(|_| log.keep == Keep::Legs).cloned().unwrap_or_default();
                let latency = answer.received_at - log.last_sent_at.unwrap_or(answer.received_at);
                log.legs.push(Leg { method: operation.method.into(), latency, bytes: answer.bytes, result });
            }
            Ok(answer)
        }
    }

    fn run_errand(&self, errand: impl Future<Output = ()> + 'static) {
        let mut errands = self.errands.borrow_mut();
        while errands.try_join_next().is_some() {}
        errands.spawn_local(errand);
    }

    /// For a request whose answer nobody needs.
    pub(super) fn exchange_later(self: &Rc<Self>, operation: Operation) {
        let link = self.clone();
        self.run_errand(async move {
            _ = tokio::time::timeout(RECEIPT_LIMIT, link.exchange(&operation, b"", "", &mut CallLog::default())).await;
        });
    }

    /// Ends the legacy handshake.
    pub(super) async fn establish(&self, revision: Revision) -> Result<(), Fault> {
        const INITIALIZED: &str = r#"{"jsonrpc":"2.0","method":"notifications/initialized"}"#;
        if let Wire::Stdio(stdio) = &self.wire {
            stdio.tell(INITIALIZED);
        }
        let Some(sender) = self.sender() else { return Ok(()) };
        sender.announce(revision);
        // Awaited, since a call on another connection could otherwise overtake it.
        sender.tell(INITIALIZED).await
    }

    /// Opens the stream for a legacy server's own messages, where that is a separate one.
    pub(super) async fn listen(&self) {
        if let Wire::Streamable(http @ Streamable { is_modern: false, .. }) = &self.wire {
            http.listen().await;
        }
    }

    pub(super) fn process_id(&self) -> Option<u32> {
        if let Wire::Stdio(stdio) = &self.wire { stdio.process_id.filter(|_| !stdio.is_lost()) } else { None }
    }

    pub(super) fn has_session_id(&self) -> bool {
        matches!(&self.wire, Wire::Streamable(http) if http.sender.has_session())
    }

    /// The tokens and cookies that were obtained on the way.
    pub(super) fn secrets(&self) -> Secrets {
        self.sender().map(|sender| sender.secrets()).unwrap_or_default()
    }

    /// Whether the server has forgotten the session, or its process has ended.
    pub(super) fn is_lost(&self) -> bool {
        match &self.wire {
            Wire::Stdio(stdio) => stdio.is_lost(),
            _ => self.sender().is_some_and(|sender| sender.is_lost()),
        }
    }

    pub(super) async fn close(&self) {
        let mut errands = self.errands.take();
        while errands.join_next().await.is_some() {}
        match &self.wire {
            Wire::Streamable(http) => http.close().await,
            Wire::OldSse(http) => http.close(),
            Wire::Stdio(stdio) => stdio.close().await,
        }
    }
}

struct OpenRequest<'a> {
    link: &'a Link,
    id: u64,
    log: &'a mut CallLog,
    sent_before: u32,
    /// A modern HTTP server takes the closing of the stream as the cancellation. Any other has to be told.
    needs_cancel: bool,
}

impl Drop for OpenRequest<'_> {
    fn drop(&mut self) {
        if self.needs_cancel && self.log.round_trips > self.sent_before {
            let id = self.id;
            let notification =
                format!(r#"{{"jsonrpc":"2.0","method":"notifications/cancelled","params":{{"requestId":{id}}}}}"#);
            if let Wire::Stdio(stdio) = &self.link.wire {
                stdio.tell(&notification);
            } else if let Some(sender) = self.link.sender().cloned() {
                self.link.run_errand(async move { drop(sender.tell(&notification).await) });
            }
        }
    }
}
