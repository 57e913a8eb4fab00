//! A pool of HTTP/2 connections.

use std::cell::{Cell, RefCell};
use std::future::poll_fn;
use std::rc::Rc;
use std::task::{Context, Poll, Waker};
use std::time::Instant;

use bytes::Bytes;
use h2::client::{ResponseFuture, SendRequest};
use h2::{Ping, Reason, RecvStream};
use http::Uri;
use http::header::CONTENT_LENGTH;
use http::uri::{Authority, Scheme};
use tokio::sync::{Mutex, Notify};

use super::batched::Batched;
use super::{Head, IDLE_LIMIT, Lane, Request};
use crate::call_log::CallLog;
use crate::fault::Fault;
use crate::net::{self, Dialer};

/// Large enough that flow control does not show in the time that a large reply takes.
const STREAM_WINDOW: u32 = 8 << 20;
const CONNECTION_WINDOW: u32 = 128 << 20;
/// How often one request may be turned away unread before that is the target's failure.
const MOST_REFUSALS: u32 = 50;

pub(super) struct Pool {
    pub(super) dialer: Dialer,
    scheme: Scheme,
    authority: Authority,
    cap: Option<usize>,
    /// Those that take new requests.
    connections: RefCell<Vec<Rc<Connection>>>,
    turn: Cell<usize>,
    /// A burst that finds no free stream needs one more connection, not one for each call.
    dialing: Mutex<()>,
    has_room: Notify,
}

/// Closes once it is dropped and its streams have ended.
struct Connection {
    sender: SendRequest<Bytes>,
    streams: Cell<usize>,
    last_used_at: Cell<Instant>,
}

/// One of a connection's concurrent streams.
struct Seat {
    pool: Rc<Pool>,
    connection: Rc<Connection>,
}

impl Drop for Seat {
    fn drop(&mut self) {
        self.connection.streams.update(|streams| streams - 1);
        if self.connection.streams.get() == 0 {
            self.connection.last_used_at.set(Instant::now());
        }
        if self.pool.cap.is_some() {
            self.pool.has_room.notify_one();
        }
    }
}

/// The body of a reply. Dropping it before its end resets the stream.
pub(super) struct Stream {
    body: RecvStream,
    is_complete: bool,
    _seat: Seat,
}

fn fault(attempt: &str, error: &h2::Error) -> Fault {
    match error.get_io() {
        Some(error) => Fault::io(attempt, error),
        None if error.is_remote() => Fault::connect(format!("{attempt}: {error}")),
        None => Fault::protocol(format!("{attempt}: {error}")),
    }
}

/// The server vouches that it has not begun a request that it refuses, or that lies beyond its GOAWAY (RFC 9113,
/// section 8.7). h2 gives a remote GOAWAY as the error of those streams alone.
fn was_not_begun(error: &h2::Error) -> bool {
    error.is_remote() && (error.is_go_away() || error.reason() == Some(Reason::REFUSED_STREAM))
}

impl Pool {
    pub(super) fn new(dialer: Dialer, authority: &str, cap: Option<usize>) -> Result<Self, Fault> {
        Ok(Self {
            scheme: if dialer.is_secure() { Scheme::HTTPS } else { Scheme::HTTP },
            authority: authority.parse().map_err(|_| Fault::connect("the Host header is not a host"))?,
            dialer,
            cap,
            connections: RefCell::default(),
            turn: Cell::new(0),
            dialing: Mutex::new(()),
            has_room: Notify::new(),
        })
    }

    /// Calls are spread over this many connections even while one would do.
    fn spread(&self) -> usize {
        self.cap.unwrap_or(self.dialer.addresses())
    }

    pub(super) async fn fill(&self, most: usize) -> Result<(), Fault> {
        while self.connections.borrow().len() < self.spread().min(most.max(self.dialer.addresses())) {
            self.adopt(self.dialer.dial().await?).await?;
        }
        Ok(())
    }

    pub(super) fn close_idle(&self) {
        self.connections.take();
    }

    pub(super) async fn adopt(&self, stream: net::Stream) -> Result<(), Fault> {
        let refused = |error| Fault {
            remedy: Some("If the server speaks only HTTP/1.1, leave out --http 2."),
            ..fault("the HTTP/2 handshake failed", &error)
        };
        let mut builder = h2::client::Builder::new();
        builder.initial_window_size(STREAM_WINDOW).initial_connection_window_size(CONNECTION_WINDOW).enable_push(false);
        let (sender, mut connection) = builder.handshake(Batched::new(stream)).await.map_err(refused)?;
        // By the time that a ping is answered, the server's limit on streams is known.
        if let Some(mut pings) = connection.ping_pong() {
            tokio::select! {
                biased;
                ended = &mut connection => return Err(refused(ended.err().unwrap_or_else(|| Reason::NO_ERROR.into()))),
                pong = pings.ping(Ping::opaque()) => pong.map_err(refused)?,
            };
        }
        tokio::task::spawn_local(connection);
        let connection = Connection { sender, streams: Cell::new(0), last_used_at: Cell::new(Instant::now()) };
        self.connections.borrow_mut().push(Rc::new(connection));
        self.has_room.notify_waiters();
        Ok(())
    }

    fn retire(&self, spent: &Rc<Connection>) {
        self.connections.borrow_mut().retain(|connection| !Rc::ptr_eq(connection, spent));
        self.has_room.notify_one();
    }

    fn free_seat(self: &Rc<Self>) -> Option<Seat> {
        let (connections, turn) = (self.connections.borrow(), self.turn.replace(self.turn.get() + 1));
        let mut in_turn = connections.iter().cycle().skip(turn % connections.len().max(1)).take(connections.len());
        let connection = in_turn
            .find(|connection| connection.streams.get() < connection.sender.current_max_send_streams().max(1))?;
        connection.streams.update(|streams| streams + 1);
        Some(Seat { pool: self.clone(), connection: connection.clone() })
    }

    async fn take_seat(self: &Rc<Self>, lane: Lane, log: &mut CallLog) -> Result<Seat, Fault> {
        let is_stale = |connection: &Connection| {
            connection.streams.get() == 0 && connection.last_used_at.get().elapsed() >= IDLE_LIMIT
        };
        self.connections.borrow_mut().retain(|connection| !is_stale(connection));
        let is_too_narrow = || self.connections.borrow().len() < self.spread();
        let is_capped = || lane != Lane::Upkeep && self.cap.is_some() && !is_too_narrow();
        // One call widens the pool, and the others do not wait for it.
        let mut dialing = is_too_narrow().then(|| self.dialing.try_lock().ok()).flatten();
        loop {
            if let Some(_alone) = dialing.take() {
                log.had_to_connect = true;
                Box::pin(async { self.adopt(self.dialer.dial().await?).await }).await?;
            }
            if let Some(seat) = self.free_seat() {
                return Ok(seat);
            }
            if is_capped() {
                log.is_queued = true;
                self.has_room.notified().await;
                log.is_queued = false;
                continue;
            }
            let alone = self.dialing.lock().await;
            if let Some(seat) = self.free_seat() {
                return Ok(seat);
            }
            dialing = (!is_capped()).then_some(alone);
        }
    }

    /// Sends a request, and reads the head of its reply.
    pub(super) async fn send(
        self: &Rc<Self>,
        request: &Request<'_>,
        log: &mut CallLog,
    ) -> Result<(Head, Stream), Fault> {
        let (mut refusals, mut is_sent) = (0, false);
        loop {
            let seat = self.take_seat(request.lane, log).await?;
            let body = Bytes::from(request.body.concat());
            let error = match start(&seat.connection, self.head(request, body.len())?, body) {
                // The connection had already ended, so nothing went out.
                Err(error) => error,
                Ok(reply) => {
                    if std::mem::replace(&mut is_sent, true) {
                        self.dialer.log.note(|tally| tally.resent_requests += 1);
                    } else {
                        log.note_send(Instant::now());
                    }
                    match reply.await {
                        Ok(reply) => return Ok(Stream::new(reply, request.lane, seat)),
                        Err(error) if was_not_begun(&error) => error,
                        Err(error) => return Err(fault("the stream ended without a reply", &error)),
                    }
                }
            };
            if error.reason() != Some(Reason::REFUSED_STREAM) {
                self.retire(&seat.connection);
            }
            refusals += 1;
            if refusals == MOST_REFUSALS {
                return Err(fault("the server keeps turning the request away", &error));
            }
        }
    }

    fn head(&self, request: &Request<'_>, length: usize) -> Result<http::Request<()>, Fault> {
        let uri =
            Uri::builder().scheme(self.scheme.clone()).authority(self.authority.clone()).path_and_query(request.path);
        let mut head = http::Request::new(());
        *head.uri_mut() = uri.build().map_err(|error| Fault::protocol(format!("the URL cannot be sent: {error}")))?;
        *head.method_mut() = request.method.clone();
        let fields = request.headers.iter().flat_map(|headers| headers.fields());
        head.headers_mut().reserve(fields.clone().count() + 1);
        fields.cloned().for_each(|(name, value)| _ = head.headers_mut().append(name, value));
        if length > 0 {
            head.headers_mut().insert(CONTENT_LENGTH, length.into());
        }
        Ok(head)
    }
}

/// Only queues the frames. The connection's task writes all that was queued in this turn of the loop together.
fn start(connection: &Connection, head: http::Request<()>, body: Bytes) -> Result<ResponseFuture, h2::Error> {
    let (reply, mut stream) = connection.sender.clone().send_request(head, body.is_empty())?;
    if !body.is_empty() {
        stream.send_data(body, true)?;
    }
    Ok(reply)
}

impl Stream {
    fn new(reply: http::Response<RecvStream>, lane: Lane, seat: Seat) -> (Head, Self) {
        let mut head = Head::new(reply.status().as_u16(), lane.keeps_headers());
        reply.headers().iter().for_each(|(name, value)| head.take_header(name.as_str(), value.as_bytes()));
        (head, Self { is_complete: reply.body().is_end_stream(), body: reply.into_body(), _seat: seat })
    }

    pub(super) fn is_complete(&self) -> bool {
        self.is_complete
    }

    /// Waits for more of the body, and appends all that has come.
    pub(super) async fn read(&mut self, body: &mut Vec<u8>) -> Result<(), Fault> {
        poll_fn(|context| self.poll_read(context, body)).await?;
        // An error is left for the next read, since what came before it may be all that is needed.
        while !self.is_complete
            && matches!(self.poll_read(&mut Context::from_waker(Waker::noop()), body), Poll::Ready(Ok(())))
        {}
        Ok(())
    }

    fn poll_read(&mut self, context: &mut Context<'_>, body: &mut Vec<u8>) -> Poll<Result<(), Fault>> {
        self.body.poll_data(context).map(|data| {
            let data = data.transpose().map_err(|error| fault("the stream ended in the middle of a reply", &error))?;
            self.is_complete = data.is_none() || self.body.is_end_stream();
            if let Some(data) = data {
                body.extend_from_slice(&data);
                _ = self.body.flow_control().release_capacity(data.len());
            }
            Ok(())
        })
    }
}
