//! `mcpramp cleanup`

use mcpramp::engine::settings::{FleetSettings, TargetSettings};
use mcpramp::engine::{Cleaner, Error};
use mcpramp::model::mistake::Mistake;

use super::output::print_as;
use super::scenario::ask;
use super::{Exit, note, signals};

/// Remove what a run left on the target, by its scenario's `cleanup`
#[derive(clap::Args)]
#[command(after_help = "Example:\n  mcpramp cleanup tickets.yaml --run 93ebb445622b36a5 --dry-run")]
pub(super) struct Cleanup {
    /// The run's whole id. Only items that contain it are removed
    #[arg(long, value_name = "ID", value_parser = whole_run_id)]
    run: String,
    /// Only list what would be removed
    #[arg(long)]
    dry_run: bool,
    /// Print one line of JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    target: TargetSettings,
    #[command(flatten)]
    fleet: FleetSettings,
}

/// A part of an id could be found in anything.
fn whole_run_id(text: &str) -> Result<String, Mistake> {
    let is_whole = text.len() == 16 && text.bytes().all(|digit| digit.is_ascii_hexdigit());
    is_whole.then(|| text.to_lowercase()).ok_or_else(|| {
        Mistake::new("that is not a whole run id", "Copy all 16 digits from the end of the run's report.")
    })
}

impl Cleanup {
    pub(super) async fn execute(self) -> Result<Exit, Error> {
        let cleaner = Cleaner::new(self.target, &self.fleet, self.run, self.dry_run, ask)?;
        let cleanup = cleaner.run(signals::cancels()?).await.inspect_err(|error| {
            if matches!(error, Error::Cancelled) && !self.dry_run {
                note("Some items may be left. The same command removes the rest.");
            }
        })?;
        print_as(&cleanup, self.json)?;
        Ok(if cleanup.is_complete() { Exit::Passed } else { Exit::Failed })
    }
}
