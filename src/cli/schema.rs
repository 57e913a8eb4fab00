//! `mcpramp schema`

use mcpramp::engine::{Error, scenario_schema};

use super::Exit;
use super::output::print;

/// Print the JSON Schema of scenario files, for an editor
#[derive(clap::Args)]
#[command(after_help = "Example:\n  mcpramp schema > scenario.schema.json")]
pub(super) struct Schema {}

impl Schema {
    pub(super) fn execute(self) -> Result<Exit, Error> {
        print(&format!("{:#}\n", scenario_schema())).map(|()| Exit::Passed)
    }
}
