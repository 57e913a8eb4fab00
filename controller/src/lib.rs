//! Directs a fleet of agents through one run, and merges what they measure.
//!
//! Read [`Fleet`] first. It owns the connections; what to do and when is decided in `coordinator`, which has neither
//! sockets nor a clock.

mod coordinator;
mod fleet;
mod lease;
mod ledger;
mod line;
mod member;
mod muster;
mod progress;
mod publisher;
mod succession;

pub use coordinator::{Action, Coordinator, Event, Recruit};
pub use fleet::{Fleet, News};
pub use lease::ClockReading;
pub use ledger::Ledger;
pub use line::{Route, root_cause};
pub use member::{Courier, Member};
pub use muster::Roster;
pub use progress::{Phase, Progress};
pub use publisher::Publisher;
