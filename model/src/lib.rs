//! What a test is, and what it measured. Nothing here does I/O or reads a clock.
//!
//! Read [`plan::Plan`] first: a [`scenario::Scenario`] and a [`discovery::Discovery`] become one, and agents turn it
//! into [`measure::Interval`]s.

pub mod answers;
pub mod assignment;
pub mod checks;
pub mod choice;
pub mod content;
pub mod context;
pub mod discovery;
pub mod gate;
pub mod limits;
pub mod load;
pub mod measure;
pub mod mistake;
pub mod mix;
pub mod plan;
pub mod quantity;
pub mod quota;
pub mod random;
pub mod rows;
pub mod scenario;
pub mod secrets;
pub mod step;
pub mod target;
pub mod template;
pub mod tokens;
pub mod tool;
pub mod trace;
pub mod walk;

#[cfg(test)]
fn seeded(cases: u32) -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(1);
    proptest::test_runner::Config { cases, rng_seed, failure_persistence: None, ..Default::default() }
}
