//! Threads and their runtimes. Work that may be slow or stuck is kept off the thread that directs the fleet.

use tokio::sync::oneshot;

use super::Error;

/// Runs `work` on this thread, where the engine's futures must stay.
pub fn block_on<T>(work: impl Future<Output = T>) -> Result<T, Error> {
    mcpramp_platform::block_on(work).map_err(|error| Error::system("cannot start a runtime", error))
}

/// Starts `work` on a thread of its own. Nothing waits for that thread but whoever awaits its outcome.
pub(super) fn spawn<T: Send + 'static, Work: Future<Output = T>>(
    name: &str,
    work: impl FnOnce() -> Work + Send + 'static,
) -> Result<oneshot::Receiver<T>, Error> {
    let (sender, outcome) = oneshot::channel();
    let spawned =
        std::thread::Builder::new().name(name.into()).spawn(move || _ = block_on(async { sender.send(work().await) }));
    spawned.map(|_| outcome).map_err(|error| Error::system("cannot start a thread", error))
}
