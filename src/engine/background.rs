//! Work that may be slow or stuck, kept off the thread that directs the fleet.

use tokio::runtime::{Builder, LocalOptions};
use tokio::sync::oneshot;

use super::Error;

/// Starts `work` on a thread of its own. Nothing waits for that thread but whoever awaits its outcome.
pub(super) fn spawn<T: Send + 'static, Work: Future<Output = T>>(
    name: &str,
    work: impl FnOnce() -> Work + Send + 'static,
) -> Result<oneshot::Receiver<T>, Error> {
    let (sender, outcome) = oneshot::channel();
    let spawned = std::thread::Builder::new().name(name.into()).spawn(move || {
        if let Ok(runtime) = Builder::new_current_thread().enable_all().build_local(LocalOptions::default()) {
            _ = sender.send(runtime.block_on(work()));
        }
    });
    spawned.map(|_| outcome).map_err(|error| Error::system("cannot start a thread", error))
}
