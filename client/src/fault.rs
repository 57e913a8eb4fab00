//! A call that did not succeed.

use std::io;

use mcpramp_model::limits;
use mcpramp_model::measure::ErrorClass;
use mcpramp_model::secrets::Secrets;
use rustix::io::Errno;
use serde_json::Value;

use crate::http::Head;

/// The message is the server's own text, whole. It may echo a secret, so it is redacted before it is kept or shown.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{message} ({class})")]
pub struct Fault {
    pub class: ErrorClass,
    pub message: String,
    /// The `data` of a JSON-RPC error; the result that had `isError`, if results are kept; or the issuers that a
    /// server points to.
    pub data: Option<Box<Value>>,
    /// What to do about it, where only the client can tell.
    pub remedy: Option<&'static str>,
    /// Of the HTTP reply, if its status was not a success.
    pub(crate) head: Option<Box<Head>>,
}

impl Fault {
    #[cold]
    pub fn new(class: ErrorClass, message: impl Into<String>) -> Self {
        Self { class, message: message.into(), data: None, remedy: None, head: None }
    }

    pub fn status(&self) -> Option<u16> {
        self.head.as_ref().map(|head| head.status)
    }

    /// The `WWW-Authenticate` header, or nothing.
    pub(crate) fn challenge(&self) -> &str {
        let challenges = self.head.iter().flat_map(|head| head.headers("www-authenticate"));
        challenges.max_by_key(|challenge| challenge.to_lowercase().contains("bearer")).unwrap_or_default()
    }

    /// For the secrets that the caller does not know of, because they were obtained on the way.
    #[cold]
    pub fn masked(mut self, secrets: &Secrets) -> Self {
        if !secrets.is_empty() {
            self.message = secrets.redactor().redact(&self.message).into();
        }
        self
    }

    #[cold]
    pub(crate) fn protocol(message: impl Into<String>) -> Self {
        Self::new(ErrorClass::Protocol, message)
    }

    #[cold]
    pub(crate) fn connect(message: impl Into<String>) -> Self {
        Self::new(ErrorClass::Connect, message)
    }

    #[cold]
    pub(crate) fn too_large() -> Self {
        Self::new(ErrorClass::TooLarge, format!("the reply is over the limit of {} MiB", limits::REPLY_BYTES >> 20))
    }

    /// A shortage on this machine is never charged to the target.
    #[cold]
    pub(crate) fn io(attempt: impl std::fmt::Display, error: &io::Error) -> Self {
        let is_shortage = matches!(
            Errno::from_io_error(error),
            Some(Errno::MFILE | Errno::NFILE | Errno::ADDRNOTAVAIL | Errno::NOBUFS | Errno::NOMEM | Errno::AGAIN)
        );
        Self::new(if is_shortage { ErrorClass::Generator } else { ErrorClass::Connect }, format!("{attempt}: {error}"))
    }
}
