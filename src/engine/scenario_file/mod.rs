//! Scenario files: their keys fill in the settings that flags left open, and their steps are compiled.

mod cleanup;
mod fill;
mod http_step;
mod keys;
pub(super) mod parameters;
mod reply;
mod steps;

use super::yaml::YamlFile;

pub(super) type ScenarioFile = YamlFile<keys::Keys>;

/// The JSON Schema of a scenario file.
pub fn schema() -> serde_json::Value {
    schemars::schema_for!(keys::Keys).to_value()
}
