//! The process that generates load: a gRPC service, and behind it one single-threaded worker for each core.
//!
//! Read [`Agent`] first. An order goes from `service` through `conversation` and `crew` to a `worker`, whose `pacer`
//! starts each `instance`, a `sequence` of steps; a `sample` goes back through its `recorder`.

mod advice;
mod clock;
mod contract;
mod conversation;
mod crew;
mod door;
mod executor;
mod gauge;
mod instance;
mod keeper;
mod pacer;
mod recorder;
mod sample;
mod sequence;
mod service;
mod step;
mod sweep;
mod text_quota;
mod walk;
mod worker;

pub use contract::{Contract, Terms};
pub use service::Agent;
