//! One conversation with a server, over whichever transport: a legacy session, a process, or stateless HTTP.

use std::cell::Cell;
use std::time::Instant;

use mcpramp_model::target::Revision;
use mcpramp_model::walk::Leg;

use super::message::Answer;
use super::operation::{Operation, Outgoing, Role};
use super::stdio::Stdio;
use super::streamable::Streamable;
use crate::call_log::CallLog;
use crate::fault::Fault;

pub(super) struct Link {
    wire: Wire,
    /// No id is used twice in a conversation.
    last_id: Cell<u64>,
}

pub(super) enum Wire {
    Streamable(Streamable),
    Stdio(Stdio),
}

impl Link {
    pub(super) fn new(wire: Wire) -> Self {
        Self { wire, last_id: Cell::new(0) }
    }

    /// One request and its response. If the future is dropped on the way, the server is told in its era's way.
    pub(super) async fn exchange(
        &self,
        operation: &Operation,
        input: &[u8],
        additions: &str,
        log: &mut CallLog,
    ) -> Result<Answer, Fault> {
        self.last_id.update(|id| id + 1);
        let request =
            Outgoing { id: self.last_id.get(), operation, input, additions, keeps_result: log.legs.is_some() };
        let started = request.keeps_result.then(Instant::now);
        let mut open = OpenRequest {
            link: self,
            id: request.id,
            sent_before: log.round_trips,
            log,
            needs_cancel: operation.role != Role::Opening,
        };
        let outcome = match &self.wire {
            Wire::Streamable(http) => http.exchange(&request, open.log).await,
            Wire::Stdio(stdio) => stdio.exchange(&request, open.log).await,
        };
        open.needs_cancel = false;
        let mut answer = outcome?;
        if let (Some(legs), Some(started), Some(result)) = (&mut open.log.legs, started, answer.result.take()) {
            legs.push(Leg {
                method: operation.method.into(),
                latency: answer.received_at - started,
                bytes: answer.bytes,
                result: *result,
            });
        }
        Ok(answer)
    }

    /// Ends the legacy handshake.
    pub(super) async fn establish(&self, revision: Revision) -> Result<(), Fault> {
        const INITIALIZED: &str = r#"{"jsonrpc":"2.0","method":"notifications/initialized"}"#;
        match &self.wire {
            Wire::Streamable(http) => return http.establish(revision, INITIALIZED).await,
            Wire::Stdio(stdio) => stdio.tell(INITIALIZED),
        }
        Ok(())
    }

    /// Whether the server has forgotten the session, or its process has ended.
    pub(super) fn is_lost(&self) -> bool {
        match &self.wire {
            Wire::Streamable(http) => http.is_lost(),
            Wire::Stdio(stdio) => stdio.is_lost(),
        }
    }

    pub(super) async fn close(&self) {
        match &self.wire {
            Wire::Streamable(http) => http.close().await,
            Wire::Stdio(stdio) => stdio.close().await,
        }
    }
}

struct OpenRequest<'a> {
    link: &'a Link,
    id: u64,
    log: &'a mut CallLog,
    sent_before: u32,
    needs_cancel: bool,
}

impl Drop for OpenRequest<'_> {
    fn drop(&mut self) {
        if self.needs_cancel && self.log.round_trips > self.sent_before {
            let id = self.id;
            let notification =
                format!(r#"{{"jsonrpc":"2.0","method":"notifications/cancelled","params":{{"requestId":{id}}}}}"#);
            match &self.link.wire {
                Wire::Streamable(http) => http.cancel(notification),
                Wire::Stdio(stdio) => stdio.tell(&notification),
            }
        }
    }
}
