//! Finds the reports that a user names: a file, a folder of repeated runs, standard input or a saved run.

use std::fs;
use std::path::{Path, PathBuf};

use mcpramp_model::limits;
use mcpramp_model::mistake::Mistake;
use mcpramp_report::Report;

use super::history::History;
use super::{Error, files};

pub(super) fn read_report(path: &Path) -> Result<Report, Error> {
    Report::parse(&files::read_limited(path, limits::REPORT_BYTES)?)
        .map_err(|mistake| Error::Input(mistake.at(path.display())))
}

/// Opens a report file, standard input for `-`, or else a run of the user's history.
pub fn open_run(name: &Path) -> Result<Report, Error> {
    let is_a_folder =
        || Error::Input(Mistake::new("it is a folder", "Name one of the reports in it.").at(name.display()));
    match name.to_str() {
        Some("-") => Report::parse(&files::read_standard_input(limits::REPORT_BYTES)?)
            .map_err(|mistake| Error::Input(mistake.at("standard input"))),
        Some(word) if !name.is_file() && !word.contains(['.', '/']) => {
            let history = History::of_user()?;
            history.read(&history.find(word).map_err(|error| if name.is_dir() { is_a_folder() } else { error })?)
        }
        _ if name.is_dir() => Err(is_a_folder()),
        _ => read_report(name),
    }
}

pub fn reports_in(folder: &Path) -> std::io::Result<Vec<PathBuf>> {
    let paths = fs::read_dir(folder)?.map(|entry| entry.map(|entry| entry.path())).collect::<Result<Vec<_>, _>>()?;
    let is_hidden = |path: &Path| path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."));
    Ok(paths.into_iter().filter(|path| path.extension() == Some("json".as_ref()) && !is_hidden(path)).collect())
}

/// Makes a folder for repeated runs. One that has reports is refused, since all of them would count as one side.
pub fn make_folder_of_runs(folder: &Path) -> Result<(), Error> {
    if folder == "-" {
        return Err(Error::usage("repeated runs go into a folder", "Name one with --out."));
    }
    let (cause, remedy) = match fs::create_dir_all(folder).and_then(|()| reports_in(folder)) {
        Ok(reports) if reports.is_empty() => return Ok(()),
        Ok(_) => {
            ("it already holds JSON files, which would mix with these runs".into(), "Empty it, or choose another.")
        }
        Err(error) => (format!("cannot make a folder there: {}", error.kind()), "Choose another path."),
    };
    Err(Error::Usage(Mistake::new(cause, remedy).at(folder.display())))
}

/// Opens the reports in a folder, or else one run. A copy of a run is no second run.
pub fn open_runs(name: &Path) -> Result<Vec<Report>, Error> {
    if !name.is_dir() {
        return Ok(vec![open_run(name)?]);
    }
    let refuse = |cause: String| {
        Error::Input(Mistake::new(cause, "Give a folder that `run --repeat N --out FOLDER` made.").at(name.display()))
    };
    let paths = reports_in(name).map_err(|error| refuse(format!("cannot read it: {error}")))?;
    let mut runs = paths.iter().map(|path| read_report(path)).collect::<Result<Vec<_>, _>>()?;
    runs.sort_by(|a, b| (&a.run.started_at, &a.run.id).cmp(&(&b.run.started_at, &b.run.id)));
    runs.dedup();
    if runs.is_empty() { Err(refuse("it holds no report".into())) } else { Ok(runs) }
}
