//! The one document that a run ends in, and what is rendered from it. No I/O.
//!
//! Read [`Report`] first. `assemble` makes one from a run's totals, and `judge` says what its numbers are worth.

mod assemble;
mod document;
mod judge;
mod plan_summary;
mod stats;
mod table;
mod terminal;
pub mod text;

pub use document::*;
pub use plan_summary::PlanSummary;
pub use stats::{Percentile, Stats};
