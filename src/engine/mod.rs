//! Runs tests: on separate agents, or on one that is embedded and reached by the same path.

mod agents;
mod assertions;
mod background;
mod capacity;
pub mod certs;
mod error;
pub mod files;
pub mod history;
pub mod host_config;
pub mod outlets;
mod run;
mod scenario_file;
mod schemas;
mod series;
pub mod settings;
mod spool;
mod target_metrics;
mod visit;

pub use agents::Agents;
pub use assertions::Assertions;
pub use capacity::CapacitySearch;
pub use error::Error;
pub use mcpramp_controller::{Phase, Progress, Roster};
pub use run::{Event, new_run_id, new_seed, run, try_once};
pub use scenario_file::parameters::{Parameter, scenario_parameters};
pub use scenario_file::{ScenarioFile, schema as scenario_schema};
pub use series::{Ask, Partial, Prepared, Series};
pub use visit::{Visit, cleanup};
