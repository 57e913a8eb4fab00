//! Saved runs. Each has a folder of its own, so two at once do not collide and a damaged one hides no other.

mod journal;

use std::fs::{self, DirBuilder, File, TryLockError};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::time::UNIX_EPOCH;

use etcetera::BaseStrategy;
use mcpramp_model::mistake::Mistake;
use mcpramp_report::text::some_of;
use mcpramp_report::{Entry, Listing, Prologue, Report};

use super::Error;
use super::files::{self, json_line};
use super::reports::read_report;
use journal::Journal;

const REPORT: &str = "report.json";
/// Goes once the report is there.
const JOURNAL: &str = "journal.jsonl";
/// Spares a listing the reading of every report. It is made again if it is missing, damaged or older than the report.
const ENTRY: &str = "entry.json";
/// Held for as long as the run's controller lives.
const LOCK: &str = "lock";

#[derive(Clone, Debug)]
pub struct History {
    runs: PathBuf,
}

/// The place of a run that is under way.
pub(super) struct Saving {
    folder: PathBuf,
    pub(super) journal: Journal,
    _lock: File,
}

impl History {
    pub fn at(home: &Path) -> Self {
        Self { runs: home.join("runs") }
    }

    /// In `$MCPRAMP_HOME`, or else in the user's data directory.
    pub fn of_user() -> Result<Self, Error> {
        let own = std::env::var_os("MCPRAMP_HOME").filter(|home| !home.is_empty()).map(PathBuf::from);
        let home = own.or_else(|| Some(etcetera::choose_base_strategy().ok()?.data_dir().join("mcpramp")));
        let homeless = || Error::usage("there is no home directory for the history", "Set MCPRAMP_HOME.");
        home.map(|home| Self::at(&home)).ok_or_else(homeless)
    }

    /// Finds out before the load whether a run can be saved.
    pub fn claim(self) -> Result<Self, Error> {
        let made = DirBuilder::new().recursive(true).mode(0o700).create(&self.runs);
        made.and_then(|()| files::draft(&self.runs.join(REPORT))).map(|_| self.clone()).map_err(|error| {
            let cause = format!("cannot keep the history in {}: {}", self.runs.display(), error.kind());
            Error::Usage(Mistake::new(cause, "Set MCPRAMP_HOME to another folder, or add --no-history."))
        })
    }

    pub(super) fn begin(&self, prologue: &Prologue) -> Result<Saving, Error> {
        let folder = self.runs.join(&prologue.run.id);
        let lock = fs::create_dir(&folder).and_then(|()| File::create(folder.join(LOCK)));
        let lock = lock.map_err(|error| Error::unwritten(&folder, error))?;
        // Where there are no locks, a run shows as aborted until it has ended.
        _ = lock.lock();
        Ok(Saving { journal: Journal::start(folder.join(JOURNAL), prologue)?, folder, _lock: lock })
    }

    fn ids(&self) -> Result<Vec<String>, Error> {
        let folders = match fs::read_dir(&self.runs) {
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => return Ok(Vec::new()),
            folders => {
                folders.map_err(|error| Error::system(&format!("cannot read {}", self.runs.display()), error))?
            }
        };
        let runs =
            folders.flatten().filter(|folder| [REPORT, JOURNAL].iter().any(|file| folder.path().join(file).exists()));
        Ok(runs.filter_map(|folder| folder.file_name().into_string().ok()).collect())
    }

    pub fn list(&self) -> Result<Listing, Error> {
        let mut runs: Vec<_> = self.ids()?.iter().map(|id| self.entry(id)).collect();
        runs.sort_by(|a, b| (&b.started_at, &b.id).cmp(&(&a.started_at, &a.id)));
        Ok(Listing { runs })
    }

    pub fn entry(&self, id: &str) -> Entry {
        let folder = self.runs.join(id);
        let [entry_at, report_at] =
            [ENTRY, REPORT].map(|file| fs::metadata(folder.join(file)).and_then(|file| file.modified()).ok());
        let written = fs::read(folder.join(ENTRY))
            .ok()
            .filter(|_| entry_at >= report_at)
            .and_then(|json| serde_json::from_slice(&json).ok());
        let derive = || match self.is_running(id) {
            true => journal::read(&folder.join(JOURNAL)).map(|(prologue, _)| Entry::running(&prologue)),
            false => self.read(id).map(|report| Entry::of(&report)).inspect(|entry| write_entry(&folder, entry)),
        };
        let entry = written.map_or_else(derive, Ok).unwrap_or_else(|error| {
            let written_at = fs::metadata(&folder).and_then(|folder| folder.modified());
            Entry::unreadable(error.to_string(), written_at.unwrap_or(UNIX_EPOCH))
        });
        Entry { id: id.into(), ..entry }
    }

    fn is_running(&self, id: &str) -> bool {
        let is_held = |lock: File| matches!(lock.try_lock_shared(), Err(TryLockError::WouldBlock));
        File::open(self.runs.join(id).join(LOCK)).is_ok_and(is_held) && !self.runs.join(id).join(REPORT).exists()
    }

    /// The id of a run that has ended. `name` is `last`, an id, or the start of one.
    pub fn find(&self, name: &str) -> Result<String, Error> {
        let refuse = |cause: String, remedy: &str| Err(Error::Usage(Mistake::new(cause, remedy)));
        let mut ids = match name {
            "last" => {
                Vec::from_iter(self.list()?.runs.into_iter().find(|run| run.status != Entry::RUNNING).map(|run| run.id))
            }
            _ => {
                self.ids()?.into_iter().filter(|id| !name.is_empty() && id.starts_with(&name.to_lowercase())).collect()
            }
        };
        ids.sort();
        match ids.as_slice() {
            [] if name == "last" => refuse("no run has been saved yet".into(), "Run a test without --no-history."),
            [] => refuse(format!("no saved run has an id that begins with `{name}`"), "See `mcpramp history list`."),
            [id] if self.is_running(id) => refuse(format!("the run {id} is still going"), "Wait for it to end."),
            [id] => Ok(id.clone()),
            _ => refuse(format!("`{name}` may be any of {}", some_of(ids.into_iter(), 4)), "Give more of the id."),
        }
    }

    pub fn read(&self, id: &str) -> Result<Report, Error> {
        let [report, journal] = [REPORT, JOURNAL].map(|file| self.runs.join(id).join(file));
        if report.exists() { read_report(&report) } else { journal::recover(&journal) }
    }

    pub fn delete(&self, id: &str) -> Result<(), Error> {
        fs::remove_dir_all(self.runs.join(id))
            .map_err(|error| Error::system(&format!("cannot delete the run {id}"), error))
    }
}

/// Without it, the next listing is only slower.
fn write_entry(folder: &Path, entry: &Entry) {
    _ = fs::write(folder.join(ENTRY), json_line(entry));
}

impl Saving {
    /// The journal stays unless the report takes its place.
    pub(super) async fn finish(self, report: &Report) -> Result<(), Error> {
        let ([path, journal], _) = ([REPORT, JOURNAL].map(|file| self.folder.join(file)), self.journal.finish().await);
        files::replace(&path, |sink| files::write_json(report, sink))
            .map_err(|error| Error::unwritten(&path, error))?;
        write_entry(&self.folder, &Entry::of(report));
        _ = (fs::remove_file(journal), fs::remove_file(self.folder.join(LOCK)));
        Ok(())
    }
}
