//! `mcpramp history`

use std::io::Write;
use std::path::{Path, PathBuf};

use mcpramp::engine::Error;
use mcpramp::engine::files::{Claims, write_json};
use mcpramp::engine::history;
use mcpramp::engine::reports::open_run;
use mcpramp::report::Listing;
use mcpramp::report::text::printable;

use super::output::{print, print_as};
use super::{Exit, note};

/// List, export or delete saved runs
#[derive(clap::Subcommand)]
#[command(
    after_help = "Runs are kept in $MCPRAMP_HOME, or else in your data directory.\n\nExample:\n  mcpramp history export last"
)]
pub(super) enum History {
    /// List them, newest first
    #[command(after_help = "Example:\n  mcpramp history list --json")]
    List {
        /// Print one line of JSON
        #[arg(long)]
        json: bool,
    },
    /// Write one to loadtest_NAME_DATE_TIME_ID.json, in this folder
    #[command(after_help = "Example:\n  mcpramp history export last")]
    Export {
        /// A run's id or the start of one, last, or a report file
        run: PathBuf,
    },
    /// Delete one, after asking
    #[command(after_help = "Example:\n  mcpramp history delete 93ebb445 --yes")]
    Delete {
        /// A run's id or the start of one, or last
        run: String,
        /// Do not ask
        #[arg(short, long)]
        yes: bool,
    },
}

impl History {
    pub(super) fn execute(self) -> Result<Exit, Error> {
        match self {
            Self::List { json } => list(json),
            Self::Export { run } => export(&run),
            Self::Delete { run, yes } => delete(&run, yes),
        }
        .map(|()| Exit::Passed)
    }
}

fn list(json: bool) -> Result<(), Error> {
    let listing = history::History::of_user()?.list()?;
    let problems = listing.runs.iter().filter_map(|run| run.problem.as_ref());
    problems.for_each(|problem| note(&format!("warning: {}", printable(problem))));
    print_as(&listing, json)
}

fn export(run: &Path) -> Result<(), Error> {
    let report = open_run(run)?;
    let name = report.export_name();
    Claims::new([]).claim(Path::new(&name))?.write(|sink| write_json(&report, sink))?;
    print(&format!("{name}\n"))
}

fn delete(run: &str, is_confirmed: bool) -> Result<(), Error> {
    let history = history::History::of_user()?;
    let id = history.find(run)?;
    if !is_confirmed {
        let mut answer = String::new();
        _ = write!(std::io::stderr(), "{}\nDelete this run? [y/N] ", Listing { runs: vec![history.entry(&id)] });
        if !matches!(std::io::stdin().read_line(&mut answer), Ok(1..)) {
            note("");
            return Err(Error::usage(
                "there was no answer, so the run was kept",
                "Add --yes to delete it without being asked.",
            ));
        }
        if !["y", "yes"].contains(&answer.trim().to_lowercase().as_str()) {
            note("Kept.");
            return Ok(());
        }
    }
    history.delete(&id).map(|()| note(&format!("Deleted the run {}.", printable(&id))))
}
