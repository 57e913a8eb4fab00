//! A distributed load tester for Model Context Protocol servers.
//!
//! [`LoadTest`] runs a test from Rust. Beneath it, [`engine::Prepared`] takes settings through discovery and the load to
//! a [`report::Report`]. The command line is another face on that.

pub mod demo_server;
pub mod engine;
mod load_test;

pub use load_test::LoadTest;
pub use mcpramp_model as model;
pub use mcpramp_report as report;
