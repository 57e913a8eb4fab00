//! Ctrl-C, and the other ways of being asked to end.

use std::task::Poll;

use futures_util::Stream;
use mcpramp::engine::Error;
use mcpramp_platform::ignores_hangups;
use tokio::signal::unix::{SignalKind, signal};

/// From here on, these signals no longer end the process. A closed terminal is one of them.
pub(super) fn cancels() -> Result<impl Stream<Item = ()> + Unpin, Error> {
    let listen = |kind| signal(kind).map_err(|error| Error::system("cannot listen for signals", error));
    let kinds = [SignalKind::interrupt(), SignalKind::terminate(), SignalKind::quit()]
        .into_iter()
        .chain((!ignores_hangups()).then(SignalKind::hangup));
    let mut signals = kinds.map(listen).collect::<Result<Vec<_>, _>>()?;
    Ok(futures_util::stream::poll_fn(move |context| {
        signals.iter_mut().map(|signal| signal.poll_recv(context)).find(Poll::is_ready).unwrap_or(Poll::Pending)
    }))
}
