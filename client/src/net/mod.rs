//! Names, TCP and TLS.

mod dialer;
mod tls;

pub(crate) use dialer::{Dialer, Stream, negotiated};
