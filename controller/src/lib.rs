//! Directs a fleet of agents through one run, and merges what they measure.
//!
//! Read [`Fleet`] first. It owns the connections; what to do and when is decided in `coordinator`, which has neither
//! sockets nor a clock.

mod coordinator;
mod fleet;
mod ledger;
mod member;
mod progress;

pub use fleet::{Fleet, News};
pub use ledger::Ledger;
pub use member::{Address, root_cause};
pub use progress::{Phase, Progress};
