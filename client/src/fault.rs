//! A call that did not succeed.

use std::io;

use mcpramp_model::limits;
use mcpramp_model::measure::ErrorClass;
use rustix::io::Errno;
use serde_json::Value;

/// The message is the server's own text, whole. It may echo a secret, so it is redacted before it is kept or shown.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{message} ({class})")]
pub struct Fault {
    pub class: ErrorClass,
    pub message: String,
    /// The status of the HTTP reply, if that was not a success.
    pub status: Option<u16>,
    /// The `data` of a JSON-RPC error.
    pub data: Option<Box<Value>>,
}

impl Fault {
    pub fn new(class: ErrorClass, message: impl Into<String>) -> Self {
        Self { class, message: message.into(), status: None, data: None }
    }

    pub(crate) fn protocol(message: impl Into<String>) -> Self {
        Self::new(ErrorClass::Protocol, message)
    }

    pub(crate) fn connect(message: impl Into<String>) -> Self {
        Self::new(ErrorClass::Connect, message)
    }

    pub(crate) fn too_large() -> Self {
        Self::new(ErrorClass::TooLarge, format!("the reply is over the limit of {} MiB", limits::REPLY_BYTES >> 20))
    }

    /// A shortage on this machine is never charged to the target.
    pub(crate) fn io(attempt: impl std::fmt::Display, error: &io::Error) -> Self {
        let is_shortage = matches!(
            Errno::from_io_error(error),
            Some(Errno::MFILE | Errno::NFILE | Errno::ADDRNOTAVAIL | Errno::NOBUFS | Errno::NOMEM | Errno::AGAIN)
        );
        Self::new(if is_shortage { ErrorClass::Generator } else { ErrorClass::Connect }, format!("{attempt}: {error}"))
    }
}
