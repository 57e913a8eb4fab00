//! The files that a run reads and writes.

use std::fs::{self, File, Permissions};
use std::io::{self, Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use mcpramp_model::limits;
use mcpramp_model::mistake::Mistake;
use mcpramp_model::rows::Rows;
use tempfile::NamedTempFile;

use super::Error;

/// Reads UTF-8, or whatever a byte-order mark announces.
pub fn read_text(path: &Path) -> Result<String, Error> {
    read_limited(path, limits::DATA_BYTES)
}

pub(super) fn read_limited(path: &Path, limit: u64) -> Result<String, Error> {
    let refuse = |cause: String, remedy: &str| Error::Input(Mistake::new(cause, remedy).at(path.display()));
    let unreadable = |error: io::Error| refuse(format!("cannot read it: {error}"), "Check the path.");
    let (file, mut bytes) = (File::open(path).map_err(unreadable)?, Vec::new());
    // The size of a pipe is known only after reading it.
    let size = file.metadata().map_err(unreadable)?.len();
    if size > limit || file.take(limit + 1).read_to_end(&mut bytes).map_err(unreadable)? as u64 > limit {
        return Err(refuse(format!("it is over the limit of {} MiB", limit >> 20), "Use a sample of it."));
    }
    match encoding_rs::UTF_8.decode(&bytes) {
        (text, _, false) => Ok(text.into_owned()),
        (text, ..) => {
            let line = text.lines().take_while(|line| !line.contains(char::REPLACEMENT_CHARACTER)).count() + 1;
            Err(refuse(format!("line {line} is not UTF-8"), "Save the file as UTF-8."))
        }
    }
}

pub fn read_rows(path: &Path) -> Result<Rows, Error> {
    Rows::parse(&read_text(path)?, &path.display().to_string())
        .map_err(|mistake| Error::Input(mistake.at(path.display())))
}

pub fn read_certificates(path: &Path) -> Result<String, Error> {
    let pem = read_text(path)?;
    if !pem.contains("-----BEGIN CERTIFICATE-----") {
        return Err(Error::Input(Mistake::new("it holds no certificate", "Give a PEM file.").at(path.display())));
    }
    Ok(pem)
}

pub fn read_private_key(path: &Path) -> Result<String, Error> {
    let pem = read_text(path)?;
    let (cause, remedy) = match (pem.contains("PRIVATE KEY-----"), pem.contains("ENCRYPTED")) {
        (true, false) => return Ok(pem),
        (true, true) => ("the key has a passphrase", "Give one without: openssl pkey -in KEY -out PLAIN."),
        (false, _) => ("it holds no private key", "Give the PEM file that does."),
    };
    Err(Error::Input(Mistake::new(cause, remedy).at(path.display())))
}

/// A path that was found writable before the load, so that no run is spent on a report that has nowhere to go.
#[derive(Debug)]
pub struct OutputFile(PathBuf);

impl OutputFile {
    pub fn claim(path: &Path, inputs: &[&Path]) -> Result<Self, Error> {
        let refuse = |cause: String| Error::Usage(Mistake::new(cause, "Choose another path.").at(path.display()));
        // A link is followed, not replaced.
        let file = Self(fs::canonicalize(path).unwrap_or_else(|_| path.into()));
        if file.0.is_dir() || path.as_os_str().as_encoded_bytes().ends_with(b"/") {
            return Err(refuse("it is a folder".into()));
        }
        if !file.is_stream() {
            if inputs.iter().any(|input| fs::canonicalize(input).is_ok_and(|input| input == file.0)) {
                return Err(refuse("the run reads this file, and would overwrite it".into()));
            }
            file.draft().map_err(|error| refuse(format!("cannot write there: {}", error.kind())))?;
        }
        Ok(file)
    }

    /// A device or a pipe, which must be written to and not replaced.
    fn is_stream(&self) -> bool {
        fs::metadata(&self.0).is_ok_and(|metadata| !metadata.is_file())
    }

    fn draft(&self) -> io::Result<NamedTempFile> {
        let folder = self.0.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
        let permissions = fs::metadata(&self.0).map_or(Permissions::from_mode(0o666), |old| old.permissions());
        tempfile::Builder::new().prefix(".mcpramp-").permissions(permissions).tempfile_in(folder)
    }

    /// Whoever reads the file finds the old contents or the new, never a part.
    pub fn write(&self, contents: &str) -> Result<(), Error> {
        let replace = || {
            let mut draft = self.draft()?;
            draft.write_all(contents.as_bytes())?;
            draft.as_file().sync_all()?;
            draft.persist(&self.0).map(drop).map_err(io::Error::from)
        };
        let written = if self.is_stream() { fs::write(&self.0, contents) } else { replace() };
        written.map_err(|error| Error::system(&format!("cannot write {}", self.0.display()), error))
    }
}
