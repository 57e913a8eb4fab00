//! Writes outputs whole, and never over an input or over one another.

use std::fs::{self, File, Permissions};
use std::io::{self, BufWriter, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use mcpramp_model::mistake::Mistake;
use tempfile::NamedTempFile;

use super::reading::inputs;
use crate::engine::Error;

fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

pub(in crate::engine) fn draft(path: &Path) -> io::Result<NamedTempFile> {
    let permissions = fs::metadata(path).map_or(Permissions::from_mode(0o666), |old| old.permissions());
    tempfile::Builder::new().prefix(".mcpramp-").permissions(permissions).tempfile_in(folder_of(path))
}

/// What a file's contents are written to, so that a large report need not be held twice.
pub type Sink<'a> = BufWriter<&'a File>;

fn fill(file: &File, write: impl FnOnce(&mut Sink<'_>) -> io::Result<()>) -> io::Result<()> {
    let mut sink = BufWriter::with_capacity(64 << 10, file);
    write(&mut sink).and_then(|()| sink.flush())
}

/// Whoever reads the file finds the old contents or the new, never a part. Returns it, open at its end.
pub(in crate::engine) fn replace(path: &Path, write: impl FnOnce(&mut Sink<'_>) -> io::Result<()>) -> io::Result<File> {
    let draft = draft(path)?;
    fill(draft.as_file(), write)?;
    draft.as_file().sync_all()?;
    Ok(draft.persist(path)?)
}

/// A path that was found writable before the load, so that no run is spent on a report that has nowhere to go.
#[derive(Clone, Debug)]
pub struct OutputFile(PathBuf);

/// The files that one command reads or writes. None of them may be written over another.
pub struct Claims(Vec<(PathBuf, &'static str)>);

const STDOUT: &str = "/dev/stdout";

/// A link is followed, not replaced.
fn resolved(path: &Path) -> PathBuf {
    let in_its_folder = || Some(fs::canonicalize(folder_of(path)).ok()?.join(path.file_name()?));
    fs::canonicalize(path).ok().or_else(in_its_folder).unwrap_or_else(|| path.into())
}

impl Claims {
    /// Spares the files that have been read, and these that will be.
    pub fn new<'a>(unread: impl IntoIterator<Item = &'a Path>) -> Self {
        let read = inputs();
        let spared = unread.into_iter().map(resolved).chain(read.iter().map(|input| resolved(input)));
        Self(spared.map(|input| (input, "the command reads this file, and would overwrite it")).collect())
    }

    pub fn has_stdout(&self) -> bool {
        self.0.iter().any(|(claimed, _)| claimed == STDOUT)
    }

    pub fn claim(&mut self, path: &Path) -> Result<OutputFile, Error> {
        let refuse = |cause: String| Error::Usage(Mistake::new(cause, "Choose another path.").at(path.display()));
        if path == "-" || path == STDOUT {
            let is_free = !self.has_stdout();
            self.0.push((STDOUT.into(), ""));
            return is_free
                .then(|| OutputFile(STDOUT.into()))
                .ok_or_else(|| refuse("two outputs would go to stdout".into()));
        }
        let file = OutputFile(resolved(path));
        if file.0.is_dir() || path.as_os_str().as_encoded_bytes().ends_with(b"/") {
            return Err(refuse("it is a folder".into()));
        }
        if !file.is_stream() {
            if let Some((_, conflict)) = self.0.iter().find(|(claimed, _)| *claimed == file.0) {
                return Err(refuse((*conflict).into()));
            }
            let drafted = match fs::metadata(&file.0) {
                Ok(old) if old.permissions().readonly() => Err(io::ErrorKind::PermissionDenied.into()),
                Err(error) if error.kind() != io::ErrorKind::NotFound => Err(error),
                _ => draft(&file.0),
            };
            drafted.map_err(|error| match error.kind() {
                io::ErrorKind::NotFound => refuse("cannot write there: its folder does not exist".into()),
                kind => refuse(format!("cannot write there: {kind}")),
            })?;
            self.0.push((file.0.clone(), "two outputs would go to this file"));
        }
        Ok(file)
    }
}

impl OutputFile {
    pub(in crate::engine) fn own(path: PathBuf) -> Self {
        Self(path)
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    /// Our stdout or stderr, if this is where that goes. It may be a log that others have written to.
    fn standard_stream(&self) -> Option<File> {
        let identity = |metadata: fs::Metadata| (metadata.dev(), metadata.ino());
        let ours = fs::metadata(&self.0).map(identity).ok()?;
        let streams = [io::stdout().as_fd().try_clone_to_owned(), io::stderr().as_fd().try_clone_to_owned()];
        streams.into_iter().flatten().map(File::from).find(|stream| stream.metadata().map(identity).ok() == Some(ours))
    }

    /// One that must be written to, and not replaced.
    fn is_stream(&self) -> bool {
        fs::metadata(&self.0).is_ok_and(|metadata| !metadata.is_file()) || self.standard_stream().is_some()
    }

    pub(in crate::engine) fn open(&self) -> io::Result<File> {
        self.standard_stream().map_or_else(|| File::create(&self.0), Ok)
    }

    pub fn write(&self, write: impl FnOnce(&mut Sink<'_>) -> io::Result<()>) -> Result<(), Error> {
        let written = match self.is_stream() {
            true => self.open().and_then(|stream| fill(&stream, write)),
            false => replace(&self.0, write).map(drop),
        };
        unless_abandoned(written).map_err(|error| Error::unwritten(&self.0, error))
    }
}

/// A reader that has gone away, as `head` does, is no error.
pub fn unless_abandoned(written: io::Result<()>) -> io::Result<()> {
    written.or_else(|error| if error.kind() == io::ErrorKind::BrokenPipe { Ok(()) } else { Err(error) })
}

/// One line, with its end.
pub fn write_json(document: &impl serde::Serialize, sink: &mut impl Write) -> io::Result<()> {
    serde_json::to_writer(&mut *sink, document)?;
    sink.write_all(b"\n")
}

/// The same as text.
pub fn json_line(document: &impl serde::Serialize) -> String {
    // Our documents have only strings as keys, and nothing else can fail.
    serde_json::to_string(document).unwrap_or_default() + "\n"
}
