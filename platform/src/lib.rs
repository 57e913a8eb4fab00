//! All that depends on the operating system: a precise timer, CPU time and memory, child processes, and the limits on
//! sockets.
//!
//! Every call that only Linux has is in `linux`. `portable` stands in for it on any other Unix.

#[cfg(target_os = "linux")]
mod linux;
#[cfg(any(test, not(target_os = "linux")))]
mod portable;

use std::io;
use std::time::Duration;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use rustix::time::{ClockId, clock_gettime};
use tokio::runtime::{Builder, LocalOptions};

#[cfg(target_os = "linux")]
use linux as system;
#[cfg(not(target_os = "linux"))]
use portable as system;
pub use system::{Throttle, Timer, ignores_hangups, tie_to_this_thread, use_of_process_trees};

/// For pipes, timers, logs, sessions' streams and the controller's connection.
const SPARE_DESCRIPTORS: u64 = 100;

/// Raises the limit on descriptors as far as it goes, and returns how many connections there is room for.
pub fn claim_sockets() -> u64 {
    let maximum = getrlimit(Resource::Nofile).maximum;
    _ = setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum });
    let descriptors = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
    let sockets = descriptors.saturating_sub(SPARE_DESCRIPTORS).max(descriptors / 2);
    sockets.min(system::local_ports().unwrap_or(u64::MAX))
}

pub fn thread_cpu_time() -> Duration {
    clock_gettime(ClockId::ThreadCPUTime).try_into().unwrap_or_default()
}

pub fn process_cpu_time() -> Duration {
    clock_gettime(ClockId::ProcessCPUTime).try_into().unwrap_or_default()
}

/// Runs a future on this thread. By the time this returns, all that the future started has been dropped.
pub fn block_on<T>(future: impl Future<Output = T>) -> io::Result<T> {
    let runtime = Builder::new_current_thread().enable_all().build_local(LocalOptions::default())?;
    let output = runtime.block_on(future);
    // A name lookup that hangs cannot be cancelled, and must not be waited for.
    runtime.shutdown_background();
    Ok(output)
}
