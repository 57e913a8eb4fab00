//! A pool of HTTP/1.1 connections.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::future::poll_fn;
use std::io;
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Waker, ready};
use std::time::{Duration, Instant};

use futures_util::{StreamExt, TryStreamExt};
use tokio::io::{AsyncRead, AsyncWriteExt, ReadBuf};

use super::framing::{self, Decoder, Reuse};
use super::{Head, Lane, Request};
use crate::call_log::CallLog;
use crate::fault::Fault;
use crate::net::{Dialer, Stream};

/// Uvicorn and Node close an idle connection after 5 s, and a request that crosses the close is lost.
const IDLE_LIMIT: Duration = Duration::from_secs(4);
const READ_SIZE: usize = 128 << 10;
/// Few enough not to overflow a small listen queue.
const CONNECTS_AT_ONCE: usize = 32;

/// Connections have no buffers of their own. They share the pool's, which stay in the cache.
pub(super) struct Pool {
    dialer: Dialer,
    authority: String,
    most_idle: usize,
    /// Used from the back, so that spare connections grow old at the front.
    idle: RefCell<VecDeque<Idle>>,
    output: Cell<Vec<u8>>,
    input: RefCell<Box<[u8]>>,
}

struct Idle {
    stream: Stream,
    retire_at: Instant,
}

/// A connection with a reply on its way. Dropping this closes the connection.
pub(super) struct Exchange {
    pool: Rc<Pool>,
    stream: Stream,
    decoder: Decoder,
}

impl Pool {
    pub(super) fn new(dialer: Dialer, authority: &str, cap: Option<usize>) -> Self {
        Self {
            dialer,
            authority: authority.into(),
            most_idle: cap.unwrap_or(usize::MAX),
            idle: RefCell::default(),
            output: Cell::default(),
            input: RefCell::new(vec![0; READ_SIZE].into()),
        }
    }

    pub(super) async fn fill(&self, count: usize) -> Result<(), Fault> {
        let missing = count.min(self.most_idle).saturating_sub(self.idle.borrow().len());
        let dials = futures_util::stream::iter(0..missing).map(|_| self.dialer.dial());
        let mut streams = dials.buffer_unordered(CONNECTS_AT_ONCE);
        while let Some(stream) = streams.try_next().await? {
            self.put_idle(stream, Instant::now() + IDLE_LIMIT);
        }
        Ok(())
    }

    fn put_idle(&self, stream: Stream, retire_at: Instant) {
        let mut idle = self.idle.borrow_mut();
        if idle.len() < self.most_idle {
            idle.push_back(Idle { stream, retire_at });
        }
    }

    fn take_idle(&self) -> Option<Stream> {
        let (mut idle, now) = (self.idle.borrow_mut(), Instant::now());
        idle.pop_front_if(|oldest| oldest.retire_at <= now);
        while let Some(Idle { mut stream, retire_at }) = idle.pop_back() {
            // Anything to read means that the server has closed it. Unless the reactor saw so, this is no system call.
            let mut context = Context::from_waker(Waker::noop());
            if retire_at > now
                && Pin::new(&mut stream).poll_read(&mut context, &mut ReadBuf::new(&mut [0])).is_pending()
            {
                return Some(stream);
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
    ) -> Result<(Head, Exchange), Fault> {
        let mut stream = match self.take_idle() {
            Some(stream) => stream,
            // Boxed, so that every call does not carry the state of a TLS handshake.
            None => Box::pin(self.dialer.dial()).await?,
        };
        let mut output = self.output.take();
        output.clear();
        framing::encode(request, &self.authority, &mut output);
        log.note_send();
        let written = async { stream.write_all(&output).await.and(stream.flush().await) }.await;
        self.output.set(output);

        // A server may refuse a request and hang up before it has read it all, so a failed write is not the last word.
        let mut exchange = Exchange { pool: self.clone(), stream, decoder: Decoder::new(request.lane == Lane::Upkeep) };
        loop {
            if let Err(fault) = exchange.read(body).await {
                return Err(written.map_or_else(|error| Fault::io("cannot send the request", &error), |()| fault));
            }
            if let Some(head) = exchange.decoder.head.take() {
                if written.is_err() {
                    exchange.decoder.reuse = Reuse::Never;
                }
                return Ok((head, exchange));
            }
        }
    }
}

impl Exchange {
    /// Reads once, and appends what came of the body.
    pub(super) fn read(&mut self, body: &mut Vec<u8>) -> impl Future<Output = Result<(), Fault>> {
        poll_fn(move |context| {
            let mut input = self.pool.input.borrow_mut();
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

    pub(super) fn is_complete(&self) -> bool {
        self.decoder.is_complete()
    }

    pub(super) fn release(self, now: Instant) {
        if let Reuse::Allowed(announced) = self.decoder.reuse {
            let limit = announced.map_or(IDLE_LIMIT, |announced| announced.min(Duration::from_secs(3600)) * 4 / 5);
            self.pool.put_idle(self.stream, now + limit);
        }
    }
}
