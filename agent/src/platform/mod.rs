//! All that depends on the operating system: a precise timer, CPU time and memory, and the limits on sockets.

use std::io;
use std::time::Duration;

use mcpramp_model::measure::Host;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use rustix::time::{ClockId, clock_gettime};
use tokio::runtime::{Builder, LocalOptions};

#[cfg_attr(target_os = "linux", path = "linux.rs")]
#[cfg_attr(not(target_os = "linux"), path = "portable.rs")]
mod system;

pub(crate) use system::{Throttle, Timer, use_of_process_trees};

/// For pipes, timers, logs, sessions' streams and the controller's connection.
const SPARE_DESCRIPTORS: u64 = 100;

/// Its CPUs are those that its affinity and its CPU quota allow.
pub(crate) fn host() -> Host {
    let cpus = std::thread::available_parallelism().map_or(1, |cpus| cpus.get() as u32);
    Host { version: mcpramp_proto::version(), os: format!("{} {}", std::env::consts::OS, std::env::consts::ARCH), cpus }
}

/// Raises the limit on descriptors as far as it goes, and returns how many connections there is room for.
pub fn claim_sockets() -> u64 {
    let maximum = getrlimit(Resource::Nofile).maximum;
    _ = setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum });
    let descriptors = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
    let sockets = descriptors.saturating_sub(SPARE_DESCRIPTORS).max(descriptors / 2);
    sockets.min(local_ports().unwrap_or(u64::MAX))
}

fn local_ports() -> Option<u64> {
    let range = std::fs::read_to_string("/proc/sys/net/ipv4/ip_local_port_range").ok()?;
    let mut ends = range.split_whitespace().map_while(|port| port.parse::<u64>().ok());
    let (first, last) = (ends.next()?, ends.next()?);
    last.checked_sub(first)
}

pub(crate) fn thread_cpu_time() -> Duration {
    clock_gettime(ClockId::ThreadCPUTime).try_into().unwrap_or_default()
}

pub(crate) fn process_cpu_time() -> Duration {
    clock_gettime(ClockId::ProcessCPUTime).try_into().unwrap_or_default()
}

/// Runs a future on this thread. By the time this returns, all that the future started has been dropped.
pub(crate) fn block_on<T>(future: impl Future<Output = T>) -> io::Result<T> {
    let runtime = Builder::new_current_thread().enable_all().build_local(LocalOptions::default())?;
    let output = runtime.block_on(future);
    // A name lookup that hangs cannot be cancelled, and must not be waited for.
    runtime.shutdown_background();
    Ok(output)
}
