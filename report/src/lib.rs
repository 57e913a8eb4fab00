//! The one document that a run ends in, and what is rendered from it. No I/O.
//!
//! Read [`Report`] first. `assemble` makes one from a run's [`Prologue`] and totals, `judge` says what its numbers are
//! worth, and `observations` what they mean.

mod abridge;
mod assemble;
mod breakdown;
mod capacity;
mod checklist;
mod cleanup;
mod comparison;
mod contact;
mod document;
mod gates;
mod html;
mod inspection;
mod judge;
mod listing;
mod markdown;
pub mod metrics;
mod observations;
mod plan_summary;
mod prologue;
mod reading;
#[cfg(test)]
mod simulation;
mod single;
mod spreadsheet;
mod stats;
mod table;
mod terminal;
pub mod text;
mod tokens;
mod trial;
mod watchdog;
mod windows;

pub use capacity::{Capacity, Limit, RateTrial, Search, Verdict};
pub use checklist::{Check, CheckStatus, Checklist};
pub use cleanup::{Cleanup, NotRemoved};
pub use comparison::Comparison;
pub use contact::{Cost, Discovery, Opening, Server, ToolsList};
pub use document::*;
pub use html::fragments;
pub use inspection::{Inspection, Offer};
pub use judge::Outcome;
pub use listing::{Entry, Listing};
pub use plan_summary::{PlanSummary, StepSummary};
pub use prologue::Prologue;
pub use reading::check_format;
pub use single::{Call, CallError, CallLeg, Pings};
pub use stats::{Percentile, Stats};
pub use table::Paragraph;
pub use trial::{Trial, TrialStep};
pub use watchdog::Watchdog;
