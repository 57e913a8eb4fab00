//! The one document that a run ends in, and what is rendered from it. No I/O.
//!
//! Read [`Report`] first. `assemble` makes one from a run's totals, and `judge` says what its numbers are worth.

mod assemble;
mod breakdown;
mod cleanup;
mod contact;
mod document;
mod gates;
mod inspection;
mod judge;
mod plan_summary;
mod single;
mod stats;
mod table;
mod terminal;
pub mod text;
mod tokens;
mod trial;

pub use assemble::Measured;
pub use cleanup::{Cleanup, NotRemoved};
pub use contact::{Cost, Discovery, Opening, Server, ToolsList};
pub use document::*;
pub use inspection::{Inspection, Offer};
pub use plan_summary::PlanSummary;
pub use single::{Call, CallError, CallLeg, Pings};
pub use stats::{Percentile, Stats};
pub use trial::{Trial, TrialStep};
