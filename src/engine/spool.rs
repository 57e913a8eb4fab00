//! A file that is written during the load, by a thread of its own, so that a slow disk delays nothing.

use std::io::{self, Write};
use std::path::PathBuf;
use std::sync::{Arc, mpsc};

use tokio::sync::{OwnedSemaphorePermit, Semaphore, oneshot};

use super::files::{self, OutputFile};
use super::{Error, background};

const MOST_UNWRITTEN: usize = 64 << 20;

pub(super) struct Spool {
    path: PathBuf,
    /// `None` once the disk has fallen too far behind. What is in the file then has no gap.
    jobs: Option<mpsc::Sender<(Job, OwnedSemaphorePermit)>>,
    room: Arc<Semaphore>,
    outcome: oneshot::Receiver<io::Result<()>>,
}

pub(super) enum Job {
    Append(Vec<u8>),
    /// Atomically.
    Replace(Vec<u8>),
}

impl Spool {
    pub(super) fn start(target: OutputFile) -> Result<Self, Error> {
        let ((jobs, queue), path) = (mpsc::channel(), target.path().into());
        let outcome = background::spawn("spool", async move || {
            let mut file = target.open()?;
            queue.into_iter().try_for_each(|(job, _room)| match job {
                Job::Append(bytes) => file.write_all(&bytes),
                Job::Replace(bytes) => {
                    files::replace(target.path(), |sink| sink.write_all(&bytes)).map(|new| file = new)
                }
            })
        })?;
        Ok(Self { path, jobs: Some(jobs), room: Arc::new(Semaphore::new(MOST_UNWRITTEN)), outcome })
    }

    pub(super) fn push(&mut self, job: Job) {
        let (Job::Append(bytes) | Job::Replace(bytes)) = &job;
        match (&self.jobs, self.room.clone().try_acquire_many_owned(bytes.len().min(MOST_UNWRITTEN) as u32)) {
            // If the thread has failed, `finish` says why.
            (Some(jobs), Ok(room)) => _ = jobs.send((job, room)),
            _ => self.jobs = None,
        }
    }

    pub(super) async fn finish(self) -> Result<(), Error> {
        let kept_up =
            self.jobs.map(drop).ok_or_else(|| io::Error::other("it could not be written fast enough, and ends early"));
        let written = self.outcome.await.unwrap_or_else(|error| Err(io::Error::other(error)));
        written.and(kept_up).map_err(|error| Error::unwritten(&self.path, error))
    }
}
