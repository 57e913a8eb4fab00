//! A distributed load tester for Model Context Protocol servers.
//!
//! Read [`engine::run`] first: it takes a scenario through discovery and the load to a [`report::Report`]. The command
//! line is one face on it.

pub mod engine;

pub use mcpramp_model as model;
pub use mcpramp_report as report;
