//! The built binary, driven as a user would, against servers on loopback.

#![allow(clippy::unwrap_used)]

mod auth;
mod cancelling;
mod cleanup;
mod costs;
mod examples;
mod faults;
mod fleet;
mod gates;
mod gateways;
mod history;
mod http2;
mod limits;
mod load;
mod manual;
mod mistakes;
mod outputs;
mod records;
mod rounds;
mod sdk;
mod secrets;
mod sessions;
mod support;
mod telemetry;
mod terminal;
mod trust;
mod ui;
mod variants;
mod visits;
mod watching;
mod workflows;
