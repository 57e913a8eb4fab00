//! The built binary, driven as a user would, against servers on loopback.

#![allow(clippy::unwrap_used)]

mod cancelling;
mod faults;
mod fleet;
mod load;
mod mistakes;
mod outputs;
mod sdk;
mod support;
