//! `mcpramp report`

use std::path::PathBuf;

use mcpramp::engine::Error;
use mcpramp::engine::files::Claims;
use mcpramp::engine::reports::open_run;

use super::output::OutputFlags;
use super::{Exit, conclude};

/// Show a saved run again, or write it in another form
#[derive(clap::Args)]
#[command(after_help = "Example:\n  mcpramp report last --html report.html")]
pub(super) struct Report {
    /// A report file, - for standard input, a run's id or the start of one, or last
    run: PathBuf,
    #[command(flatten)]
    output: OutputFlags,
}

impl Report {
    pub(super) fn execute(self) -> Result<Exit, Error> {
        let outputs = self.output.claim(&mut Claims::new([self.run.as_path()]))?;
        let report = open_run(&self.run)?;
        let exit = conclude(outputs.write(&report), Exit::Passed);
        outputs.end_log(&report);
        Ok(exit)
    }
}
