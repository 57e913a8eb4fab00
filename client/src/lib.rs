//! An MCP client, and the HTTP, TLS, SSE and stdio beneath it. It knows nothing of load.
//!
//! Read [`Client`] first: it opens a [`Session`], which calls an [`Operation`]. All of them belong to one thread, and
//! need a tokio `LocalRuntime` there. To time a call out or cancel it, drop its future.

mod api;
mod call_log;
mod fault;
mod http;
mod mcp;
mod net;
mod oauth;
mod sse;

pub use api::{Api, ApiOperation, ApiReply, Cookies};
pub use call_log::{CallLog, Keep, Phases, TransportLog};
pub use fault::Fault;
pub use mcp::{Client, Content, Operation, Options, Reply, Session};

const NAME: &str = "mcpramp";
const VERSION: &str = env!("CARGO_PKG_VERSION");

/// What the decoders make of bytes, in a form to compare.
#[cfg(feature = "fuzzing")]
pub mod fuzzing {
    pub fn success(message: &[u8]) -> Option<(crate::Content, Option<Box<serde_json::Value>>)> {
        crate::mcp::message::success(message)
    }

    pub fn reply<'a>(pieces: impl IntoIterator<Item = &'a [u8]>) -> String {
        format!("{:?}", crate::http::framing::decode(pieces))
    }

    pub fn events<'a>(pieces: impl IntoIterator<Item = &'a [u8]>) -> String {
        format!("{:?}", crate::sse::decode(pieces))
    }
}

#[cfg(test)]
mod testing {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    pub(crate) fn seeded(cases: u32) -> Config {
        Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
    }

    /// Lengths of pieces, to be used in turn.
    pub(crate) fn cuts() -> impl Strategy<Value = Vec<usize>> {
        prop::collection::vec(prop_oneof![1..4usize, 1..60usize], 1..8)
    }

    pub(crate) fn cut<'a>(mut bytes: &'a [u8], cuts: &'a [usize]) -> impl Iterator<Item = &'a [u8]> {
        cuts.iter()
            .cycle()
            .map_while(move |length| bytes.split_off(..bytes.len().min(*length)).filter(|piece| !piece.is_empty()))
    }
}
