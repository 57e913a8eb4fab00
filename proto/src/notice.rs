//! From an agent to the controller.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use mcpramp_model::limits;
use mcpramp_model::measure::{Host, Interval, TransportTally};
use mcpramp_model::mistake::Mistake;
use mcpramp_model::quota::Capacity;
use mcpramp_model::walk::Transcript;

use crate::interval::Wired;
use crate::wire::{self, dispatch, notice::Kind};
use crate::{Malformed, from_json, to_json};

#[derive(Debug)]
pub enum Notice {
    Welcome(Welcome),
    Pong(Pong),
    Transcript(Box<Transcript>),
    Ready,
    /// With its number.
    Dispatch(u64, Dispatch),
    Receipt(Receipt),
    /// The agent will not or cannot go on.
    Refusal(Mistake),
}

/// What an agent has to say of its load. These are numbered, so that none is lost or taken twice when a stream breaks.
#[derive(Debug)]
pub enum Dispatch {
    Interval(Box<Interval>),
    RecordLines(Vec<u8>),
    Warmed,
    /// With what happened after the last interval.
    Finished(Box<TransportTally>),
}

#[derive(Clone, Debug)]
pub struct Welcome {
    pub host: Host,
    pub capacity: Capacity,
    /// Lets this controller, and no other, take the run up on a new stream.
    pub ticket: u64,
}

#[derive(Clone, Copy, Debug)]
pub struct Pong {
    pub clock: Duration,
    /// Only to be shown.
    pub wall_clock: SystemTime,
    /// The serial of the renewal that this answers, or 0 for a ping.
    pub renewal: u64,
}

/// The answer to an update.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Receipt {
    pub version: u64,
    /// What the agent has now. `None` is a NACK.
    pub hash: Option<u64>,
}

impl From<Notice> for wire::Notice {
    fn from(notice: Notice) -> Self {
        let kind = match notice {
            Notice::Welcome(Welcome {
                host: Host { version, os, cpus },
                capacity: Capacity { threads, sockets },
                ticket,
            }) => Kind::Welcome(wire::Welcome { version, os, cpus, threads, sockets, ticket }),
            Notice::Pong(Pong { clock, wall_clock, renewal }) => {
                let unix_ns = wall_clock.duration_since(UNIX_EPOCH).unwrap_or_default().as_nanos() as u64;
                Kind::Pong(wire::Pong { clock_ns: clock.as_nanos() as u64, unix_ns, renewal })
            }
            Notice::Transcript(transcript) => Kind::TranscriptJson(to_json(&transcript)),
            Notice::Ready => Kind::Ready(wire::Empty {}),
            Notice::Dispatch(number, dispatch) => {
                let kind = match dispatch {
                    Dispatch::Interval(interval) => dispatch::Kind::Interval(interval.to_wire()),
                    Dispatch::RecordLines(lines) => dispatch::Kind::RecordLines(lines),
                    Dispatch::Warmed => dispatch::Kind::Warmed(wire::Empty {}),
                    Dispatch::Finished(transport) => dispatch::Kind::Finished(transport.to_wire()),
                };
                Kind::Dispatch(wire::Dispatch { number, kind: Some(kind) })
            }
            Notice::Receipt(Receipt { version, hash }) => Kind::Receipt(wire::Receipt { version, hash }),
            Notice::Refusal(Mistake { cause, remedy, .. }) => Kind::Refusal(wire::Refusal { cause, remedy }),
        };
        Self { kind: Some(kind) }
    }
}

impl TryFrom<wire::Notice> for Notice {
    type Error = Malformed;

    fn try_from(notice: wire::Notice) -> Result<Self, Malformed> {
        let unknown = || Malformed::new("a notice of an unknown kind");
        Ok(match notice.kind.ok_or_else(unknown)? {
            Kind::Welcome(wire::Welcome { version, os, cpus, threads, sockets, ticket }) => {
                let capacity = Capacity { threads: threads.clamp(1, limits::THREADS), sockets };
                Self::Welcome(Welcome { host: Host { version, os, cpus }, capacity, ticket })
            }
            Kind::Pong(wire::Pong { clock_ns, unix_ns, renewal }) => Self::Pong(Pong {
                clock: Duration::from_nanos(clock_ns),
                wall_clock: UNIX_EPOCH + Duration::from_nanos(unix_ns),
                renewal,
            }),
            Kind::TranscriptJson(json) => Self::Transcript(from_json(&json)?),
            Kind::Ready(_) => Self::Ready,
            Kind::Dispatch(wire::Dispatch { number, kind }) => Self::Dispatch(
                number,
                match kind.ok_or_else(unknown)? {
                    dispatch::Kind::Interval(interval) => Dispatch::Interval(Box::new(Wired::from_wire(interval)?)),
                    dispatch::Kind::RecordLines(lines) => Dispatch::RecordLines(lines),
                    dispatch::Kind::Warmed(_) => Dispatch::Warmed,
                    dispatch::Kind::Finished(transport) => Dispatch::Finished(Box::new(Wired::from_wire(transport)?)),
                },
            ),
            Kind::Receipt(wire::Receipt { version, hash }) => Self::Receipt(Receipt { version, hash }),
            Kind::Refusal(wire::Refusal { cause, remedy }) => Self::Refusal(Mistake::new(cause, remedy)),
        })
    }
}
