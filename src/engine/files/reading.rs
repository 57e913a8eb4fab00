//! Reads a user's files, each within its limit.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};

use mcpramp_model::limits;
use mcpramp_model::mistake::Mistake;
use mcpramp_model::rows::Rows;

use crate::engine::Error;

/// What this process has read. One file leads to another, so only the reader knows all that an output must spare.
pub(super) fn inputs() -> MutexGuard<'static, BTreeSet<PathBuf>> {
    static INPUTS: Mutex<BTreeSet<PathBuf>> = Mutex::new(BTreeSet::new());
    INPUTS.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Reads UTF-8, or whatever a byte-order mark announces.
pub fn read_text(path: &Path) -> Result<String, Error> {
    read_limited(path, limits::DOCUMENT_BYTES)
}

fn refuse(name: &Path, cause: String, remedy: &str) -> Error {
    Error::Input(Mistake::new(cause, remedy).at(name.display()))
}

fn unreadable(name: &Path, error: &io::Error) -> Error {
    refuse(name, format!("cannot read it: {error}"), "Check the path.")
}

fn too_large(name: &Path, limit: u64) -> Error {
    refuse(name, format!("it is over the limit of {} MiB", limit >> 20), "Use a smaller one.")
}

pub(in crate::engine) fn read_limited(path: &Path, limit: u64) -> Result<String, Error> {
    decode(&read_bytes(path, limit)?, path)
}

pub(in crate::engine) fn read_standard_input(limit: u64) -> Result<String, Error> {
    let name = Path::new("standard input");
    decode(&read_to_end(io::stdin(), name, limit)?, name)
}

pub(in crate::engine) fn read_bytes(path: &Path, limit: u64) -> Result<Vec<u8>, Error> {
    let file = File::open(path).map_err(|error| unreadable(path, &error))?;
    inputs().insert(path.into());
    if file.metadata().is_ok_and(|metadata| metadata.len() > limit) {
        return Err(too_large(path, limit));
    }
    read_to_end(file, path, limit)
}

/// The size of a pipe is known only after reading it.
fn read_to_end(stream: impl Read, name: &Path, limit: u64) -> Result<Vec<u8>, Error> {
    let mut bytes = Vec::new();
    let size = stream.take(limit + 1).read_to_end(&mut bytes).map_err(|error| unreadable(name, &error))?;
    if size as u64 > limit { Err(too_large(name, limit)) } else { Ok(bytes) }
}

fn decode(bytes: &[u8], name: &Path) -> Result<String, Error> {
    match encoding_rs::UTF_8.decode(bytes) {
        (text, _, false) => Ok(text.into_owned()),
        (text, ..) => {
            let line = text.lines().take_while(|line| !line.contains(char::REPLACEMENT_CHARACTER)).count() + 1;
            Err(refuse(name, format!("line {line} is not UTF-8"), "Save the file as UTF-8."))
        }
    }
}

pub(in crate::engine) fn read_rows(path: &Path) -> Result<Rows, Error> {
    let is_named = |ending: &str| path.extension().is_some_and(|own| own.eq_ignore_ascii_case(ending));
    if ["xlsx", "xls", "ods", "numbers"].into_iter().any(is_named) {
        return Err(refuse(path, "it is a spreadsheet's own file".into(), "Export the sheet as CSV."));
    }
    Rows::parse(&read_limited(path, limits::DATA_BYTES)?, &path.display().to_string())
        .map_err(|mistake| Error::Input(mistake.at(path.display())))
}

pub(in crate::engine) fn read_certificates(path: &Path) -> Result<String, Error> {
    let pem = read_text(path)?;
    if !pem.contains("-----BEGIN CERTIFICATE-----") {
        return Err(Error::Input(Mistake::new("it holds no certificate", "Give a PEM file.").at(path.display())));
    }
    Ok(pem)
}

pub(in crate::engine) fn read_private_key(path: &Path) -> Result<String, Error> {
    let pem = read_text(path)?;
    let (cause, remedy) = match (pem.contains("PRIVATE KEY-----"), pem.contains("ENCRYPTED")) {
        (true, false) => return Ok(pem),
        (true, true) => ("the key has a passphrase", "Give one without: openssl pkey -in KEY -out PLAIN."),
        (false, _) => ("it holds no private key", "Give the PEM file that does."),
    };
    Err(Error::Input(Mistake::new(cause, remedy).at(path.display())))
}
