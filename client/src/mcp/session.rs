//! Logical calls, on a conversation that is renewed when the server loses it.

use std::cell::RefCell;
use std::rc::Rc;
use std::time::{Duration, Instant};

use futures_util::FutureExt;
use futures_util::future::{LocalBoxFuture, Shared};
use mcpramp_model::measure::ErrorClass;
use mcpramp_model::secrets::Secrets;
use serde_json::Value;

use super::client::Client;
use super::link::Link;
use super::message::Answer;
use super::operation::Operation;
use super::outline::Content;
use super::rounds::Rounds;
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
#[derive(Clone, Debug)]
pub struct Reply {
    /// When the last byte of the matching response came, before any of it was parsed.
    pub completed_at: Instant,
    /// Of the JSON-RPC responses.
    pub bytes: u64,
    pub content: Content,
    /// If the call's log asked to keep it. The pages of a list are joined into one.
    pub result: Option<Box<Value>>,
}

impl Reply {
    pub(super) fn new(answer: Answer) -> Result<Self, Fault> {
        let content = answer.content.ok_or_else(|| Fault::protocol("the result has no content"))?;
        Ok(Self { completed_at: answer.received_at, bytes: answer.bytes, content, result: answer.result })
    }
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
        let answer = link.exchange(operation, input, "", log).await?;
        if answer.is_last() {
            return Reply::new(answer);
        }
        let rounds = Rounds { link: &link, dialect: &self.client.dialect, operation, input, log, bytes: answer.bytes };
        Box::pin(rounds.finish(answer)).await
    }

    /// Of a stdio server that is running.
    pub fn process_id(&self) -> Option<u32> {
        self.link.borrow().process_id()
    }

    pub fn client(&self) -> &Client {
        &self.client
    }

    /// The tokens and cookies that were obtained on the way. They are masked in faults, but not in results.
    pub fn secrets(&self) -> Secrets {
        self.link.borrow().secrets()
    }

    /// All the calls that find the link lost share one renewal, which goes on even if they all time out.
    async fn renew(&self) -> Result<Rc<Link>, Fault> {
        let is_spent = |renewal: &mut Renewal| {
            renewal.outcome.peek().is_some_and(|outcome| !outcome.as_ref().is_ok_and(|link| !link.is_lost()))
        };
        let spent = self.renewal.borrow_mut().take_if(is_spent);
        let at =
            spent.map_or_else(Instant::now, |spent| Instant::now().max(spent.started_at + LEAST_TIME_BETWEEN_RENEWALS));
        let outcome =
            self.renewal.borrow_mut().get_or_insert_with(|| Renewal::start(self.client.clone(), at)).outcome.clone();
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
    fn start(client: Client, at: Instant) -> Self {
        let open = async move {
            tokio::time::sleep_until(at.into()).await;
            let opened = tokio::time::timeout(RENEWAL_LIMIT, client.open_link()).await;
            opened
                .unwrap_or_else(|_| Err(Fault::new(ErrorClass::SessionLost, "a new session got no answer")))
                .map(Rc::new)
        };
        let outcome = open.boxed_local().shared();
        tokio::task::spawn_local(outcome.clone());
        Self { started_at: at, outcome }
    }
}
