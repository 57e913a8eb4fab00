//! The Model Context Protocol, in both of its eras and over each transport.

mod client;
mod link;
mod mailbox;
mod message;
mod opening;
mod operation;
mod outline;
mod process;
mod session;
mod stdio;
mod streamable;

pub use client::Client;
pub use operation::Operation;
pub use session::{Reply, Session};
