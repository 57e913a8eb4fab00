//! A pool of HTTP/1.1 connections.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::future::poll_fn;
use std::io;
use std::pin::Pin;
use std::rc::{Rc, Weak};
use std::sync::Arc;
use std::task::{Context, Waker, ready};
use std::time::{Duration, Instant};

use futures_util::{StreamExt, TryStreamExt};
use tokio::io::{AsyncRead, AsyncWriteExt, ReadBuf};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::framing::{self, Decoder, Reuse};
use super::{Head, IDLE_LIMIT, Lane, Request};
use crate::call_log::CallLog;
use crate::fault::Fault;
use crate::net::{Dialer, Stream};

const READ_SIZE: usize = 128 << 10;
/// Few enough not to overflow a small listen queue.
const CONNECTS_AT_ONCE: usize = 32;

/// Connections have no buffers of their own. They share the pool's, which stay in the cache.
pub(super) struct Pool {
    pub(super) dialer: Dialer,
    /// One for each connection that calls may use at a time.
    turns: Option<Arc<Semaphore>>,
    authority: String,
    most_idle: usize,
    /// Used from the back, so that spare connections grow old at the front.
    idle: RefCell<VecDeque<Box<Connection>>>,
    output: Cell<Vec<u8>>,
    input: RefCell<Box<[u8]>>,
}

/// Dropping this closes the connection.
pub(super) struct Connection {
    pool: Weak<Pool>,
    stream: Stream,
    decoder: Decoder,
    retire_at: Instant,
    turn: Option<OwnedSemaphorePermit>,
}

impl Pool {
    pub(super) fn new(dialer: Dialer, authority: &str, cap: Option<usize>) -> Self {
        Self {
            dialer,
            turns: cap.map(|cap| Arc::new(Semaphore::new(cap))),
            authority: authority.into(),
            most_idle: cap.unwrap_or(usize::MAX),
            idle: RefCell::default(),
            output: Cell::default(),
            input: RefCell::new(vec![0; READ_SIZE].into()),
        }
    }

    pub(super) async fn fill(self: &Rc<Self>, calls: usize) -> Result<(), Fault> {
        let missing = calls.max(self.dialer.addresses()).min(self.most_idle).saturating_sub(self.idle.borrow().len());
        let mut dials =
            futures_util::stream::iter(0..missing).map(|_| self.dialer.dial()).buffer_unordered(CONNECTS_AT_ONCE);
        while let Some(stream) = dials.try_next().await? {
            self.adopt(stream);
        }
        Ok(())
    }

    pub(super) fn adopt(self: &Rc<Self>, stream: Stream) {
        self.put_idle(self.connection(stream));
    }

    pub(super) fn close_idle(&self) {
        self.idle.take();
    }

    fn connection(self: &Rc<Self>, stream: Stream) -> Box<Connection> {
        let (pool, retire_at) = (Rc::downgrade(self), Instant::now() + IDLE_LIMIT);
        Box::new(Connection { pool, stream, decoder: Decoder::default(), retire_at, turn: None })
    }

    fn put_idle(&self, connection: Box<Connection>) {
        let mut idle = self.idle.borrow_mut();
        if idle.len() < self.most_idle {
            idle.push_back(connection);
        }
    }

    fn take_idle(&self, now: Instant) -> Option<Box<Connection>> {
        let mut idle = self.idle.borrow_mut();
        idle.pop_front_if(|oldest| oldest.retire_at <= now);
        // With several addresses, using the connections in turn is what spreads the calls over them.
        while let Some(mut connection) = if self.dialer.addresses() > 1 { idle.pop_front() } else { idle.pop_back() } {
            if connection.retire_at > now && connection.is_quiet() {
                return Some(connection);
            }
        }
        None
    }

    /// Sends a request, and reads until the head of its reply has come.
    pub(super) async fn send(
        self: &Rc<Self>,
        request: &Request<'_>,
        body: &mut Vec<u8>,
        log: &mut CallLog,
    ) -> Result<(Head, Box<Connection>), Fault> {
        let mut turn = None;
        if let (Some(turns), Lane::Load { .. }) = (&self.turns, request.lane) {
            log.is_queued = true;
            turn = turns.clone().acquire_owned().await.ok();
            log.is_queued = false;
        }
        let now = Instant::now();
        let (mut connection, now) = match self.take_idle(now) {
            Some(connection) => (connection, now),
            None => {
                log.had_to_connect = true;
                // Boxed, so that every call does not carry the state of a TLS handshake.
                (self.connection(Box::pin(self.dialer.dial()).await?), Instant::now())
            }
        };
        connection.turn = turn;
        log.note_send(now);
        let mut output = self.output.take();
        output.clear();
        framing::encode(request, &self.authority, &mut output);
        let written = connection.stream.write_all(&output).await.and(connection.stream.flush().await);
        self.output.set(output);

        // A server may refuse a request and hang up before it has read it all, so a failed write is not the last word.
        connection.decoder = Decoder::new(request.lane.keeps_headers());
        loop {
            if let Err(fault) = connection.read(body).await {
                return Err(written.map_or_else(|error| Fault::io("cannot send the request", &error), |()| fault));
            }
            if let Some(head) = connection.decoder.head.take() {
                if written.is_err() {
                    connection.decoder.reuse = Reuse::Never;
                }
                return Ok((head, connection));
            }
        }
    }
}

impl Connection {
    /// Anything to read between replies means that the server has closed the connection. Unless the reactor saw that,
    /// this makes no system call.
    fn is_quiet(&mut self) -> bool {
        Pin::new(&mut self.stream)
            .poll_read(&mut Context::from_waker(Waker::noop()), &mut ReadBuf::new(&mut [0]))
            .is_pending()
    }

    /// Reads once, and appends what came of the body.
    pub(super) fn read(&mut self, body: &mut Vec<u8>) -> impl Future<Output = Result<(), Fault>> {
        poll_fn(move |context| {
            let Some(pool) = self.pool.upgrade() else { return Err(Fault::connect("the client was closed")).into() };
            let mut input = pool.input.borrow_mut();
            let mut input = ReadBuf::new(&mut input);
            match ready!(Pin::new(&mut self.stream).poll_read(context, &mut input)) {
                Ok(()) if !input.filled().is_empty() => self.decoder.feed(input.filled(), body),
                Ok(()) => self.decoder.finish(),
                // Many servers close TLS without saying so. The framing tells whether the reply is whole.
                Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => self.decoder.finish(),
                Err(error) => Err(Fault::io("the connection broke before the reply was complete", &error)),
            }
            .into()
        })
    }

    pub(super) fn holds_a_turn(&self) -> bool {
        self.turn.is_some()
    }

    pub(super) fn is_complete(&self) -> bool {
        self.decoder.is_complete()
    }

    /// Keeps the connection for another request, if its last reply allows that.
    pub(super) fn release(mut self: Box<Self>, now: Instant) {
        self.turn = None;
        if let (Reuse::Allowed(announced), Some(pool)) = (self.decoder.reuse, self.pool.upgrade()) {
            self.retire_at =
                now + announced.map_or(IDLE_LIMIT, |announced| announced.min(Duration::from_secs(3600)) * 4 / 5);
            pool.put_idle(self);
        }
    }
}
