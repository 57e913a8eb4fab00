//! What a cleanup found, and what it could not remove.

use std::fmt::{self, Display, Formatter};

use mcpramp_model::walk::Transcript;
use serde::Serialize;

use crate::text::{clipped, count, counted};

/// The rest are in the JSON.
const MOST_FAILURES_SHOWN: usize = 50;

#[derive(Clone, Debug, Serialize)]
pub struct Cleanup {
    pub run_id: String,
    pub dry_run: bool,
    /// The requests that removed the run's items, or in a dry run would have.
    pub removed: Vec<String>,
    pub not_removed: Vec<NotRemoved>,
    /// Items that were listed, but do not contain the run's id.
    pub others: u64,
    /// Why the listing broke off, if it did. There may then be more.
    pub listing_error: Option<String>,
}

#[derive(Clone, Debug, Serialize)]
pub struct NotRemoved {
    pub request: String,
    pub error: String,
}

impl Cleanup {
    pub fn new(run_id: &str, dry_run: bool, transcript: &Transcript) -> Self {
        let (redactor, swept) = (transcript.secrets.redactor(), &transcript.swept);
        let first_page = transcript.failure().map(|(step, failure)| format!("{step}: {failure}"));
        let listing_error = first_page.or(swept.failure.as_ref().map(ToString::to_string));
        let mut cleanup = Self {
            run_id: run_id.into(),
            dry_run,
            removed: Vec::new(),
            not_removed: Vec::new(),
            others: swept.others,
            listing_error,
        };
        for (request, failure) in &swept.items {
            let request = redactor.redact(request).into();
            match failure {
                None => cleanup.removed.push(request),
                Some(failure) => cleanup.not_removed.push(NotRemoved { request, error: failure.to_string() }),
            }
        }
        cleanup
    }

    pub fn is_complete(&self) -> bool {
        self.not_removed.is_empty() && self.listing_error.is_none()
    }
}

impl Display for Cleanup {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        self.removed
            .iter()
            .filter(|_| self.dry_run)
            .try_for_each(|request| writeln!(f, "{}", clipped(request, 300)))?;
        for NotRemoved { request, error } in self.not_removed.iter().take(MOST_FAILURES_SHOWN) {
            writeln!(f, "NOT REMOVED {}: {}", clipped(request, 300), clipped(error, 300))?;
        }
        let (verb, removed) =
            (if self.dry_run { "Would remove" } else { "Removed" }, counted(self.removed.len() as u64, "item"));
        write!(f, "{verb} {removed} of run {}, and left {} alone.", self.run_id, counted(self.others, "other"))?;
        match self.not_removed.len() {
            0 => writeln!(f)?,
            failures => writeln!(f, " {} could not be removed; --json lists them all.", count(failures as u64))?,
        }
        self.listing_error
            .iter()
            .try_for_each(|error| writeln!(f, "The listing failed, so there may be more: {}", clipped(error, 400)))
    }
}
