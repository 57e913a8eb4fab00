//! Logical calls, on a conversation that is renewed when the server loses it.

use std::cell::RefCell;
use std::collections::HashSet;
use std::rc::Rc;
use std::time::{Duration, Instant};

use futures_util::FutureExt;
use futures_util::future::{LocalBoxFuture, Shared};
use mcpramp_model::limits;
use mcpramp_model::measure::ErrorClass;
use serde_json::json;

use super::client::Client;
use super::link::Link;
use super::operation::{Operation, Role};
use crate::call_log::CallLog;
use crate::fault::Fault;

/// Keeps a server that cannot hold a session, or dies as it starts, from being buried in handshakes or processes.
const LEAST_TIME_BETWEEN_RENEWALS: Duration = Duration::from_secs(1);
const RENEWAL_LIMIT: Duration = Duration::from_secs(60);

pub struct Session {
    client: Client,
    link: RefCell<Rc<Link>>,
    renewal: RefCell<Option<Renewal>>,
}

struct Renewal {
    started_at: Instant,
    outcome: Shared<LocalBoxFuture<'static, Result<Rc<Link>, Fault>>>,
}

/// A call that succeeded.
#[derive(Clone, Copy, Debug)]
pub struct Reply {
    /// When the last byte of the matching response came, before any of it was parsed.
    pub completed_at: Instant,
    /// Of the JSON-RPC responses.
    pub bytes: u64,
    /// Of the text that a model would be given.
    pub text_bytes: u64,
}

impl Session {
    pub(super) fn new(client: Client, link: Link) -> Self {
        Self { client, link: RefCell::new(Rc::new(link)), renewal: RefCell::default() }
    }

    /// Makes one logical call. Nothing that may have been delivered is ever sent again.
    pub async fn call(&self, operation: &Operation, input: &[u8], log: &mut CallLog) -> Result<Reply, Fault> {
        let mut link = self.link.borrow().clone();
        if link.is_lost() {
            link = Box::pin(self.renew()).await?;
        }
        if operation.role == Role::List {
            return Box::pin(list(&link, operation, log)).await;
        }
        let answer = link.exchange(operation, input, "", log).await?;
        let text_bytes = answer.text_bytes.ok_or_else(|| Fault::protocol("the result has no content"))?;
        Ok(Reply { completed_at: answer.received_at, bytes: answer.bytes, text_bytes })
    }

    /// All the calls that find the link lost share one renewal, which goes on even if they all time out.
    async fn renew(&self) -> Result<Rc<Link>, Fault> {
        let is_stale = |renewal: &mut Renewal| {
            let is_spent =
                renewal.outcome.peek().is_some_and(|outcome| !outcome.as_ref().is_ok_and(|link| !link.is_lost()));
            is_spent && renewal.started_at.elapsed() >= LEAST_TIME_BETWEEN_RENEWALS
        };
        self.renewal.borrow_mut().take_if(is_stale);
        let outcome =
            self.renewal.borrow_mut().get_or_insert_with(|| Renewal::start(self.client.clone())).outcome.clone();
        let link = outcome.await?;
        self.link.replace(link.clone());
        Ok(link)
    }

    /// Ends the session on the server, or its process. Dropping a session kills the process without ceremony.
    pub async fn close(&self) {
        let renewed = self.renewal.take().and_then(|renewal| renewal.outcome.peek()?.clone().ok());
        renewed.unwrap_or_else(|| self.link.borrow().clone()).close().await;
    }
}

impl Renewal {
    fn start(client: Client) -> Self {
        let open = async move {
            let opened = tokio::time::timeout(RENEWAL_LIMIT, client.open_link()).await;
            opened
                .unwrap_or_else(|_| Err(Fault::new(ErrorClass::SessionLost, "a new session got no answer")))
                .map(Rc::new)
        };
        let outcome = open.boxed_local().shared();
        tokio::task::spawn_local(outcome.clone());
        Self { started_at: Instant::now(), outcome }
    }
}

async fn list(link: &Link, operation: &Operation, log: &mut CallLog) -> Result<Reply, Fault> {
    let (mut bytes, mut text_bytes) = (0, 0);
    let (mut additions, mut cursors) = (String::new(), HashSet::new());
    while cursors.len() < limits::LIST_PAGES {
        let page = link.exchange(operation, b"", &additions, log).await?;
        bytes += page.bytes;
        text_bytes += page.text_bytes.ok_or_else(|| Fault::protocol("the result holds no list"))?;
        let Some(cursor) = page.next_cursor else {
            return Ok(Reply { completed_at: page.received_at, bytes, text_bytes });
        };
        additions = format!(r#","cursor":{}"#, json!(cursor));
        if !cursors.insert(cursor) {
            return Err(Fault::protocol("the list goes in a circle: a cursor came twice"));
        }
    }
    Err(Fault::protocol(format!("the list has more than {} pages", limits::LIST_PAGES)))
}
