//! `mcpramp compare`

use std::io::IsTerminal;
use std::path::PathBuf;

use mcpramp::engine::Error;
use mcpramp::engine::files::Claims;
use mcpramp::engine::reports::{open_runs, reports_in};
use mcpramp::model::gate::ChangeGate;
use mcpramp::report::Comparison;

use super::output::{Outputs, VerdictFlags};
use super::{Exit, conclude};

/// Show what changed from a baseline, and fail on a regression
#[derive(clap::Args)]
#[command(after_help = "Example:\n  mcpramp compare main-runs/ branch-runs/ --fail-on 'p95>+10%' --markdown")]
pub(super) struct Compare {
    /// A report file, a folder of repeated runs, a run's id or the start of one, or last
    baseline: PathBuf,
    /// Likewise, or - for standard input
    #[arg(default_value = "-")]
    current: PathBuf,
    /// How much worse it may get, like 'p95>+10%', 'errorRate>+1pp' or 'throughput<-5%'; repeatable
    #[arg(long, value_name = "GATE")]
    fail_on: Vec<ChangeGate>,
    #[command(flatten)]
    output: VerdictFlags,
}

impl Compare {
    pub(super) fn execute(self) -> Result<Exit, Error> {
        let sides = [self.baseline.as_path(), self.current.as_path()];
        if sides[1] == "-" && (sides[0] == "-" || std::io::stdin().is_terminal()) {
            return Err(Error::usage("there is no current run", "Name it after the baseline, or pipe its report in."));
        }
        let wanted = self.output.wanted(Comparison::to_markdown, |comparison| comparison.checklist().to_junit());
        let in_folders: Vec<_> = sides.into_iter().flat_map(reports_in).flatten().collect();
        let outputs = Outputs::claim(wanted, &mut Claims::new(in_folders.iter().map(PathBuf::as_path).chain(sides)))?;
        // The run that writes to the pipe saves itself too, and would become `last`.
        let baseline = open_runs(sides[0])?;
        let comparison = Comparison::new(&baseline, &open_runs(sides[1])?, &self.fail_on);
        Ok(conclude(outputs.write(&comparison), comparison.outcome().into()))
    }
}
