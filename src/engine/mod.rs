//! Runs tests: on separate agents, or on one that is embedded and reached by the same path.
//!
//! Read [`Prepared`] first. It is made of [`settings::Settings`], and gives a report.

mod agents;
mod assertions;
mod background;
mod capacity;
pub mod certs;
mod cleanup;
mod error;
mod event;
pub mod files;
pub mod history;
pub mod host_config;
mod ids;
pub mod outlets;
mod planning;
mod prepared;
pub mod reports;
mod run;
mod scenario_file;
mod schemas;
mod series;
pub mod settings;
mod spool;
mod target_metrics;
mod trial;
mod visit;
mod yaml;

use agents::Agents;
pub use assertions::Assertions;
pub use background::block_on;
pub use capacity::CapacitySearch;
pub use cleanup::Cleaner;
pub use error::Error;
pub use event::Event;
pub use ids::new_run_id;
use ids::new_seed;
pub use mcpramp_controller::{Phase, Progress};
pub use prepared::{Ask, Prepared};
pub use scenario_file::parameters::{Parameter, scenario_parameters};
pub use scenario_file::schema as scenario_schema;
pub use series::{Partial, Series, number_after};
pub use visit::Visit;
