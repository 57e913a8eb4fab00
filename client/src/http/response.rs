//! A reply, read as its bytes come.

use std::time::{Duration, Instant};

use http::StatusCode;
use mcpramp_model::limits;
use mcpramp_model::measure::ErrorClass;
use tokio::time::timeout;

use super::inflate::Inflater;
use super::{Head, http1, http2};
use crate::fault::Fault;

/// How long the rest of a reply is waited for once nobody needs it, in the hope of using its connection again.
const DRAIN_LIMIT: Duration = Duration::from_secs(1);
/// The same while other calls may be waiting for that connection.
const DRAIN_LIMIT_UNDER_A_CAP: Duration = Duration::from_millis(5);
/// How long the body of a refusal is waited for. The status is the news, and a body that never ends must not hide it.
const EXCUSE_LIMIT: Duration = Duration::from_secs(2);

/// A reply whose head has come, and some or all of its body.
pub(crate) struct Response {
    pub(crate) head: Head,
    /// Grows with each [`Response::read_more`]. A reader of a stream clears it in between.
    pub(crate) body: Vec<u8>,
    /// When the latest bytes came.
    pub(crate) received_at: Instant,
    /// `None` once the body is complete.
    rest: Option<Rest>,
    inflater: Option<Box<Inflater>>,
}

pub(super) enum Rest {
    One(Box<http1::Connection>),
    Two(Box<http2::Stream>),
}

impl Response {
    pub(super) fn new(head: Head, mut body: Vec<u8>, rest: Rest) -> Result<Self, Fault> {
        let received_at = Instant::now();
        let inflater =
            head.header("content-encoding").map(|encoding| Inflater::new(encoding, std::mem::take(&mut body)));
        let mut response =
            Self { inflater: inflater.transpose()?.map(Box::new), head, body, received_at, rest: Some(rest) };
        response.take_stock()?;
        Ok(response)
    }

    fn take_stock(&mut self) -> Result<(), Fault> {
        let is_complete = |rest: &mut Rest| match rest {
            Rest::One(connection) => connection.is_complete(),
            Rest::Two(stream) => stream.is_complete(),
        };
        if let Some(Rest::One(connection)) = self.rest.take_if(is_complete) {
            connection.release(self.received_at);
        }
        if let Some(inflater) = &mut self.inflater {
            inflater.inflate(&mut self.body)?;
        }
        if self.body.len() > limits::REPLY_BYTES { Err(Fault::too_large()) } else { Ok(()) }
    }

    /// Returns whether there was more to read.
    pub(crate) async fn read_more(&mut self) -> Result<bool, Fault> {
        let raw = self.inflater.as_mut().map_or(&mut self.body, |inflater| &mut inflater.compressed);
        match &mut self.rest {
            None => return Ok(false),
            Some(Rest::One(connection)) => connection.read(raw).await?,
            Some(Rest::Two(stream)) => stream.read(raw).await?,
        }
        self.received_at = Instant::now();
        self.take_stock().map(|()| true)
    }

    pub(crate) async fn read_to_end(&mut self) -> Result<(), Fault> {
        while self.rest.is_some() {
            self.read_more().await?;
        }
        Ok(())
    }

    /// Lets the caller go on while the rest of the body is read and thrown away.
    pub(crate) fn discard(mut self) {
        if let Some(rest) = &self.rest {
            let limit = if matches!(rest, Rest::One(connection) if connection.holds_a_turn()) {
                DRAIN_LIMIT_UNDER_A_CAP
            } else {
                DRAIN_LIMIT
            };
            tokio::task::spawn_local(timeout(limit, async move {
                while let Ok(true) = self.read_more().await {
                    self.body.clear();
                }
            }));
        }
    }

    /// Reads the body of a reply whose status is not a success. A part is no use: a secret may be cut in two in it.
    pub(crate) async fn read_excuse(&mut self) {
        if !matches!(timeout(EXCUSE_LIMIT, self.read_to_end()).await, Ok(Ok(()))) {
            self.body.clear();
        }
    }

    /// The fault that the status stands for, with what the server said.
    pub(crate) fn status_fault(&self, said: &str) -> Fault {
        let status = self.head.status;
        let reason = StatusCode::from_u16(status).ok().and_then(|status| status.canonical_reason()).unwrap_or_default();
        let meaning = match (status, self.head.header("location"), self.head.header("www-authenticate")) {
            (300..=399, Some(location), _) => format!(" to {location}"),
            (401 | 403, _, Some(challenge)) => format!(", asking for {challenge}"),
            (406, ..) => ", so the server wants other types in the Accept header".into(),
            (413, ..) => ", so the request is larger than the server or its gateway takes".into(),
            (421, ..) => ", so the server does not answer to this name in the Host header".into(),
            _ => String::new(),
        };
        let class = if status == 429 { ErrorClass::RateLimited } else { ErrorClass::Http(status) };
        let message = format!("{status} {reason}{meaning}{}{said}", if said.is_empty() { "" } else { ": " });
        Fault { head: Some(Box::new(self.head.clone())), ..Fault::new(class, message) }
    }
}
