//! The only place where the controller and its agents meet: `fleet.proto`, and its messages in the model's types.
//!
//! Read [`Order`] and [`Notice`] first. Whatever comes from a peer is checked on its way in.

mod interval;
mod notice;
mod order;
pub mod trust;

pub use notice::{Dispatch, Notice, Pong, Receipt, Welcome};
pub use order::{Order, Renewal, Stop};

#[allow(unreachable_pub, clippy::large_enum_variant)]
pub mod wire {
    tonic::include_proto!("mcpramp.fleet");
}

/// Both sides must be of one version, since plans travel in the form of that version's types.
/// Builds between two releases are told apart by their `fleet.proto`.
pub fn version() -> String {
    let digest = mcpramp_model::random::Seed::of_text(include_str!("../fleet.proto")).0;
    format!("{}+{:06x}", env!("CARGO_PKG_VERSION"), digest >> 40)
}

/// Room for a transcript that holds several replies of the largest size.
pub const LARGEST_MESSAGE: usize = 512 << 20;

/// How many sessions a worker opens at a time, which tells how long it may take to get ready.
pub const HANDSHAKES_AT_ONCE: usize = 16;

/// How long a renewal lets an agent send load.
pub const LEASE: std::time::Duration = std::time::Duration::from_secs(5);

/// A message that no peer of this version would send.
#[derive(Debug, thiserror::Error)]
#[error("a message was malformed: {0}")]
pub struct Malformed(String);

impl Malformed {
    fn new(reason: impl std::fmt::Display) -> Self {
        Self(reason.to_string())
    }
}

fn to_json(document: &impl serde::Serialize) -> Vec<u8> {
    // The model's types have only strings as keys. Were that to change, the peer would refuse the empty document.
    serde_json::to_vec(document).unwrap_or_default()
}

fn from_json<T: serde::de::DeserializeOwned>(json: &[u8]) -> Result<T, Malformed> {
    // serde's own message may quote a value, and plans hold secrets.
    serde_json::from_slice(json).map_err(|error| Malformed(format!("unreadable document at column {}", error.column())))
}
