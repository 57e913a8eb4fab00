//! The way to one server, shared by all the sessions of a thread.

use std::cell::RefCell;
use std::rc::Rc;
use std::time::Instant;

use mcpramp_model::answers::Answers;
use mcpramp_model::step::Action;
use mcpramp_model::target::{Command, Revision, Server, Target, Verdict};
use mcpramp_model::walk::{Leg, Opening};
use tokio_util::task::TaskTracker;

use super::dialect::Dialect;
use super::endpoint::Endpoint;
use super::link::{Link, Wire};
use super::old_sse::OldSse;
use super::operation::Operation;
use super::sender::Sender;
use super::session::Session;
use super::stdio::Stdio;
use super::streamable::Streamable;
use super::{discovery, opening};
use crate::call_log::TransportLog;
use crate::fault::Fault;
use crate::oauth::TokenKeeper;

#[derive(Clone)]
pub struct Client {
    pub(super) route: Route,
    pub(super) dialect: Dialect,
    pub(super) options: Rc<Options>,
}

#[derive(Clone, Debug, Default)]
pub struct Options {
    /// The most connections that calls may use at a time.
    pub connections: Option<u64>,
    /// For a server's requests that come outside any one call.
    pub answers: Answers,
    pub log: TransportLog,
    /// The closing of sessions that were dropped.
    pub errands: TaskTracker,
    /// The last line, other than JSON-RPC, of any stdio server. It may tell why one does not answer.
    pub latest_aside: Rc<RefCell<String>>,
}

impl Options {
    /// Waits until the sessions that were dropped without being closed have been closed.
    pub async fn settle(&self) {
        self.errands.close();
        self.errands.wait().await;
    }
}

#[derive(Clone)]
pub(super) enum Route {
    Streamable(Rc<Endpoint>),
    OldSse(Rc<Endpoint>),
    Stdio(Rc<Command>),
}

impl Client {
    /// Finds out how to speak to a server, and opens a session with it.
    pub async fn discover(target: &Target, options: Options) -> Result<(Session, Opening), Fault> {
        discovery::discover(target, Rc::new(options)).await
    }

    /// A client that goes by an earlier discovery.
    pub async fn new(target: &Target, verdict: &Verdict, options: Options) -> Result<Self, Fault> {
        let route = match (&target.server, &verdict.http) {
            (Server::Http(server), Some(found)) => {
                let mut endpoint =
                    Endpoint::new(server, Some(found.version), options.connections, options.log.clone()).await?;
                endpoint.url = found.url.clone();
                if let Some((oauth, grant)) = server.oauth.as_ref().zip(found.grant.as_ref()) {
                    endpoint.token =
                        Some(Rc::new(TokenKeeper::start(server, oauth, grant, options.log.clone()).await?));
                }
                if found.is_old_sse { Route::OldSse(Rc::new(endpoint)) } else { Route::Streamable(Rc::new(endpoint)) }
            }
            (Server::Stdio(command), None) => Route::Stdio(Rc::new(command.clone())),
            _ => return Err(Fault::protocol("the discovery was of another server")),
        };
        Ok(Self { route, dialect: Dialect::new(target, verdict.revision), options: Rc::new(options) })
    }

    /// Compiles a request. `answers` are for whatever the server asks in the course of it.
    pub fn operation(&self, action: &Action, answers: &Answers) -> Operation {
        Operation::new(action, &self.dialect, answers)
    }

    fn endpoint(&self) -> Option<&Endpoint> {
        match &self.route {
            Route::Streamable(endpoint) | Route::OldSse(endpoint) => Some(endpoint),
            Route::Stdio(_) => None,
        }
    }

    pub(super) fn is_stdio(&self) -> bool {
        self.endpoint().is_none()
    }

    /// Opens enough connections for this many calls at once, so that the first calls do not pay for them.
    pub async fn connect(&self, calls: usize) -> Result<(), Fault> {
        match self.endpoint() {
            Some(endpoint) => endpoint.http.connect(calls).await,
            None => Ok(()),
        }
    }

    /// Over stdio, a session is a process.
    pub async fn open_session(&self) -> Result<Session, Fault> {
        Ok(Session::new(self.clone(), self.open_link().await?))
    }

    /// Goes through the opening exchange on a new connection or process, and times it.
    pub async fn open_from_cold(&self, verdict: &Verdict) -> Result<(Session, Opening), Fault> {
        self.endpoint().into_iter().for_each(|endpoint| endpoint.http.close_idle());
        let started = Instant::now();
        let link = self.new_link(self.dialect.revision).await?;
        let (leg, answered_at) = self.shake_hands(&link, started).await?;
        Ok((
            Session::new(self.clone(), link),
            Opening { verdict: verdict.clone(), cold_start: answered_at - started, leg },
        ))
    }

    /// A link that is ready for calls.
    pub(super) async fn open_link(&self) -> Result<Link, Fault> {
        let started = Instant::now();
        let link = self.new_link(self.dialect.revision).await?;
        // Modern HTTP needs no handshake. But only an answer shows that a process is up.
        if !self.dialect.revision.is_modern() || self.is_stdio() {
            self.shake_hands(&link, started).await?;
        }
        Ok(link)
    }

    async fn shake_hands(&self, link: &Link, started: Instant) -> Result<(Leg, Instant), Fault> {
        let revision = self.dialect.revision;
        let greeting = match revision.is_modern() {
            true => opening::discover(link, &self.dialect).await?,
            false => opening::initialize(link, &self.dialect, Some(revision)).await?,
        };
        self.note_opened(link, revision, started);
        link.listen().await;
        Ok((greeting.leg, greeting.answered_at))
    }

    pub(super) fn note_opened(&self, link: &Link, revision: Revision, started: Instant) {
        if !revision.is_modern() || self.is_stdio() {
            self.options.log.note(|tally| {
                tally.session_setup.record_time(started.elapsed());
                // One with an id counts from the moment that the server gave it.
                tally.sessions_opened += u64::from(!link.has_session_id());
            });
        }
    }

    /// A link on which nothing has been said yet.
    pub(super) async fn new_link(&self, revision: Revision) -> Result<Link, Fault> {
        let sender = |endpoint: &Rc<Endpoint>| Sender::new(endpoint.clone(), self.options.clone());
        Ok(Link::new(match &self.route {
            Route::Streamable(endpoint) => Wire::Streamable(Streamable::new(sender(endpoint), revision)),
            Route::OldSse(endpoint) => Wire::OldSse(OldSse::open(sender(endpoint)).await?),
            Route::Stdio(command) => Wire::Stdio(Stdio::spawn(command, self.options.clone())?),
        }))
    }
}
