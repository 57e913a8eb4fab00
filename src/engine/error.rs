//! Why there is no report.

use mcpramp_model::mistake::Mistake;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// What was asked for makes no sense, or not for this server.
    #[error(transparent)]
    Usage(Mistake),
    /// A file that was named cannot be used.
    #[error(transparent)]
    Input(Mistake),
    /// A mistake in a scenario file, with its line as it is shown.
    #[error("{mistake}")]
    Scenario { mistake: Mistake, excerpt: String },
    /// The target or an agent was not reached, or refused.
    #[error(transparent)]
    Unreachable(Mistake),
    /// A fault of ours, or of this machine.
    #[error(transparent)]
    Internal(Mistake),
    #[error("cancelled")]
    Cancelled,
}

impl Error {
    pub fn usage(cause: impl Into<String>, remedy: &str) -> Self {
        Self::Usage(Mistake::new(cause, remedy))
    }

    /// For what the operating system should never refuse.
    pub fn system(attempt: &str, error: impl std::fmt::Display) -> Self {
        Self::Internal(Mistake::new(format!("{attempt}: {error}"), "Check this machine's limits and free space."))
    }

    pub(super) fn unwritten(path: &std::path::Path, error: std::io::Error) -> Self {
        Self::system(&format!("cannot write {}", path.display()), error)
    }
}
