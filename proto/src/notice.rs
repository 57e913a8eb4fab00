//! From an agent to the controller.

use std::time::Duration;

use mcpramp_model::assignment::Capacity;
use mcpramp_model::limits;
use mcpramp_model::measure::{Host, Interval, TransportTally};
use mcpramp_model::mistake::Mistake;
use mcpramp_model::walk::Transcript;

use crate::interval::Wired;
use crate::wire::{self, notice::Kind};
use crate::{Malformed, from_json, to_json};

#[derive(Debug)]
pub enum Notice {
    Welcome(Welcome),
    /// The time on the agent's clock.
    Pong(Duration),
    Transcript(Box<Transcript>),
    Ready,
    Interval(Box<Interval>),
    RecordLines(Vec<u8>),
    Warmed,
    /// With what happened after the last interval.
    Finished(TransportTally),
    /// The agent will not or cannot go on.
    Refusal(Mistake),
}

#[derive(Clone, Debug)]
pub struct Welcome {
    pub host: Host,
    pub capacity: Capacity,
}

impl From<Notice> for wire::Notice {
    fn from(notice: Notice) -> Self {
        let kind = match notice {
            Notice::Welcome(Welcome { host: Host { version, os, cpus }, capacity: Capacity { threads, sockets } }) => {
                Kind::Welcome(wire::Welcome { version, os, cpus, threads, sockets })
            }
            Notice::Pong(clock) => Kind::PongNs(clock.as_nanos() as u64),
            Notice::Transcript(transcript) => Kind::TranscriptJson(to_json(&transcript)),
            Notice::Ready => Kind::Ready(wire::Empty {}),
            Notice::Interval(interval) => Kind::Interval(interval.to_wire()),
            Notice::RecordLines(lines) => Kind::RecordLines(lines),
            Notice::Warmed => Kind::Warmed(wire::Empty {}),
            Notice::Finished(transport) => Kind::Finished(transport.to_wire()),
            Notice::Refusal(Mistake { cause, remedy, .. }) => Kind::Refusal(wire::Refusal { cause, remedy }),
        };
        Self { kind: Some(kind) }
    }
}

impl TryFrom<wire::Notice> for Notice {
    type Error = Malformed;

    fn try_from(notice: wire::Notice) -> Result<Self, Malformed> {
        Ok(match notice.kind.ok_or_else(|| Malformed::new("a notice of an unknown kind"))? {
            Kind::Welcome(wire::Welcome { version, os, cpus, threads, sockets }) => {
                let capacity = Capacity { threads: threads.clamp(1, limits::THREADS), sockets };
                Self::Welcome(Welcome { host: Host { version, os, cpus }, capacity })
            }
            Kind::PongNs(clock) => Self::Pong(Duration::from_nanos(clock)),
            Kind::TranscriptJson(json) => Self::Transcript(from_json(&json)?),
            Kind::Ready(_) => Self::Ready,
            Kind::Interval(interval) => Self::Interval(Box::new(Interval::from_wire(interval)?)),
            Kind::RecordLines(lines) => Self::RecordLines(lines),
            Kind::Warmed(_) => Self::Warmed,
            Kind::Finished(transport) => Self::Finished(Wired::from_wire(transport)?),
            Kind::Refusal(wire::Refusal { cause, remedy }) => Self::Refusal(Mistake::new(cause, remedy)),
        })
    }
}
