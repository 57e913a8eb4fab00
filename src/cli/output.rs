//! Flags that say where a report goes, and sending it there.

use std::fmt::Display;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use mcpramp::engine::Error;
use mcpramp::engine::files::OutputFile;
use mcpramp::report::Report;
use serde::Serialize;

use super::note;

#[derive(clap::Args)]
#[command(next_help_heading = "Output")]
pub(super) struct OutputFlags {
    /// Print the report as one line of JSON; all else goes to stderr
    #[arg(long)]
    json: bool,
    /// Also write the report to this file, as JSON
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
}

pub(super) struct Outputs {
    json: bool,
    out: Option<OutputFile>,
}

impl OutputFlags {
    pub(super) fn claim(&self, inputs: &[&Path]) -> Result<Outputs, Error> {
        Ok(Outputs {
            json: self.json,
            out: self.out.as_deref().map(|path| OutputFile::claim(path, inputs)).transpose()?,
        })
    }
}

impl Outputs {
    /// Each output is tried, whatever became of the others.
    pub(super) fn write(&self, report: &Report) -> Result<(), Error> {
        let saved = self.out.as_ref().map_or(Ok(()), |file| file.write(&json_line(report)?));
        if self.json {
            note(report.to_string().trim_end());
        }
        print_as(report, self.json).and(saved)
    }
}

fn json_line(document: &impl Serialize) -> Result<String, Error> {
    serde_json::to_string(document).map(|json| json + "\n").map_err(|error| Error::system("cannot write JSON", error))
}

/// A reader that has gone away, as `head` does, is no error.
pub(super) fn print_as(document: &(impl Serialize + Display), json: bool) -> Result<(), Error> {
    let text = if json { json_line(document)? } else { document.to_string() };
    match io::stdout().write_all(text.as_bytes()).and_then(|()| io::stdout().flush()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(Error::system("cannot write to stdout", error)),
        _ => Ok(()),
    }
}
