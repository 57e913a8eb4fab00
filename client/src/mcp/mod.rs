//! The Model Context Protocol, in both of its eras and over each transport.

mod client;
mod dialect;
mod discovery;
mod endpoint;
mod json;
mod link;
mod mailbox;
pub(crate) mod message;
mod old_sse;
mod opening;
mod operation;
mod outline;
mod process;
mod rounds;
mod sender;
mod session;
mod stdio;
mod streamable;

pub use client::{Client, Options};
pub use operation::Operation;
pub use outline::Content;
pub use session::{Reply, Session};
