//! The way to one server, shared by all the sessions of a thread.

use std::rc::Rc;
use std::time::Instant;

use mcpramp_model::target::{Command, Revision, Server, Target, Transport, Verdict};
use mcpramp_model::walk::Opening;

use super::link::{Link, Wire};
use super::opening;
use super::session::Session;
use super::stdio::Stdio;
use super::streamable::{Endpoint, Streamable};
use crate::fault::Fault;

#[derive(Clone)]
pub struct Client {
    route: Route,
    revision: Revision,
}

#[derive(Clone)]
enum Route {
    Http(Rc<Endpoint>),
    Stdio(Rc<Command>),
}

impl Client {
    /// Finds out how to speak to a server, and opens a session with it.
    pub async fn discover(target: &Target) -> Result<(Session, Opening), Fault> {
        let started = Instant::now();
        let mut client = Self::with_revision(target, target.revision.unwrap_or(Revision::NEWEST), None).await?;
        let opened = opening::open(&client, target.revision).await?;
        client.revision = opened.revision;
        let verdict = Verdict { revision: opened.revision, transport: client.transport() };
        let opening = Opening { verdict, cold_start: opened.first_answer_at - started, leg: opened.leg };
        Ok((Session::new(client, opened.link), opening))
    }

    /// A client that goes by an earlier discovery. Its calls use at most `connections` connections at a time.
    pub async fn new(target: &Target, verdict: &Verdict, connections: Option<u64>) -> Result<Self, Fault> {
        Self::with_revision(target, verdict.revision, connections).await
    }

    async fn with_revision(target: &Target, revision: Revision, connections: Option<u64>) -> Result<Self, Fault> {
        let route = match &target.server {
            Server::Http(server) => Route::Http(Rc::new(Endpoint::new(server, connections).await?)),
            Server::Stdio(command) => Route::Stdio(Rc::new(command.clone())),
        };
        Ok(Self { route, revision })
    }

    pub(super) fn transport(&self) -> Transport {
        match self.route {
            Route::Http(_) => Transport::Http1,
            Route::Stdio(_) => Transport::Stdio,
        }
    }

    /// Opens connections ahead of need, so that the first calls do not pay for them.
    pub async fn connect(&self, count: usize) -> Result<(), Fault> {
        match &self.route {
            Route::Http(endpoint) => endpoint.http.connect(count).await,
            Route::Stdio(_) => Ok(()),
        }
    }

    /// Over stdio, a session is a process.
    pub async fn open_session(&self) -> Result<Session, Fault> {
        Ok(Session::new(self.clone(), self.open_link().await?))
    }

    /// A link that is ready for calls.
    pub(super) async fn open_link(&self) -> Result<Link, Fault> {
        let link = self.new_link(self.revision)?;
        if !self.revision.is_modern() {
            opening::initialize(&link, self.revision, Some(self.revision)).await?;
        } else if self.transport() == Transport::Stdio {
            // Only an answer shows that the process is up, and no call should have to wait for that.
            opening::discover(&link).await?;
        }
        Ok(link)
    }

    /// A link on which nothing has been said yet.
    pub(super) fn new_link(&self, revision: Revision) -> Result<Link, Fault> {
        Ok(Link::new(match &self.route {
            Route::Http(endpoint) => Wire::Streamable(Streamable::new(endpoint.clone(), revision)),
            Route::Stdio(command) => Wire::Stdio(Stdio::spawn(command)?),
        }))
    }
}
