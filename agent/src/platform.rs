//! All that depends on the operating system: a precise timer, CPU time, and the limits on sockets.

use std::io;
use std::time::Duration;

use mcpramp_model::measure::Host;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use rustix::time::{ClockId, clock_gettime};
use tokio::runtime::{Builder, LocalOptions};

pub(crate) use timer::Timer;

/// For pipes, timers, logs, sessions' streams and the controller's connection.
const SPARE_DESCRIPTORS: u64 = 100;

pub(crate) fn host() -> Host {
    let cpus = std::thread::available_parallelism().map_or(1, |cpus| cpus.get() as u32);
    Host {
        version: mcpramp_proto::VERSION.into(),
        os: format!("{} {}", std::env::consts::OS, std::env::consts::ARCH),
        cpus,
    }
}

/// Raises the limit on descriptors as far as it goes, and returns how many connections there is room for.
pub(crate) fn claim_sockets() -> u64 {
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

/// Runs a future on this thread. By the time this returns, all that the future started has been dropped.
pub(crate) fn block_on<T>(future: impl Future<Output = T>) -> io::Result<T> {
    let runtime = Builder::new_current_thread().enable_all().build_local(LocalOptions::default())?;
    let output = runtime.block_on(future);
    // A name lookup that hangs cannot be cancelled, and must not be waited for.
    runtime.shutdown_background();
    Ok(output)
}

/// Tokio's timer counts in milliseconds, which would be the largest error in the measurement.
#[cfg(target_os = "linux")]
mod timer {
    use std::io;
    use std::os::fd::OwnedFd;
    use std::task::{Context, Poll};
    use std::time::{Duration, Instant};

    use rustix::time::{
        ClockId, Itimerspec, TimerfdClockId, TimerfdFlags, TimerfdTimerFlags, Timespec, clock_gettime, timerfd_create,
        timerfd_settime,
    };
    use tokio::io::Interest;
    use tokio::io::unix::AsyncFd;

    pub(crate) struct Timer {
        descriptor: AsyncFd<OwnedFd>,
        /// One moment on both clocks, since an `Instant` does not show its reading.
        epoch: (Instant, Duration),
    }

    impl Timer {
        pub(crate) fn new() -> io::Result<Self> {
            let descriptor = timerfd_create(TimerfdClockId::Monotonic, TimerfdFlags::NONBLOCK | TimerfdFlags::CLOEXEC)?;
            let read_both =
                |_| (Instant::now(), Duration::try_from(clock_gettime(ClockId::Monotonic)).unwrap_or_default());
            // The thread may be interrupted between two readings, so the closest of a few pairs is taken.
            let start = Instant::now();
            let epoch = (0..3).map(read_both).min_by_key(|(instant, reading)| reading.saturating_sub(*instant - start));
            // SAFETY: the `AsyncFd` owns the descriptor, and nothing replaces or closes it.
            #[allow(unsafe_code)]
            let descriptor = unsafe { AsyncFd::register_with_interest(descriptor, Interest::READABLE)? };
            Ok(Self { descriptor, epoch: epoch.unwrap_or(read_both(0)) })
        }

        pub(crate) fn set(&mut self, at: Instant) {
            let reading = self.epoch.1 + at.saturating_duration_since(self.epoch.0);
            let setting =
                Itimerspec { it_interval: Timespec::default(), it_value: reading.try_into().unwrap_or_default() };
            _ = timerfd_settime(self.descriptor.get_ref(), TimerfdTimerFlags::ABSTIME, &setting);
        }

        /// Setting the timer clears its count of expiries, so the descriptor never has to be read.
        pub(crate) fn poll_expired(&mut self, context: &mut Context<'_>) -> Poll<()> {
            self.descriptor
                .poll_read_ready(context)
                .map(|ready| ready.into_iter().for_each(|mut ready| ready.clear_ready()))
        }
    }
}

#[cfg(not(target_os = "linux"))]
mod timer {
    use std::pin::Pin;
    use std::task::{Context, Poll, ready};
    use std::time::Instant;

    pub(crate) struct Timer(Option<Pin<Box<tokio::time::Sleep>>>);

    impl Timer {
        pub(crate) fn new() -> std::io::Result<Self> {
            Ok(Self(None))
        }

        pub(crate) fn set(&mut self, at: Instant) {
            self.0 = Some(Box::pin(tokio::time::sleep_until(at.into())));
        }

        pub(crate) fn poll_expired(&mut self, context: &mut Context<'_>) -> Poll<()> {
            let Some(sleep) = &mut self.0 else { return Poll::Pending };
            ready!(sleep.as_mut().poll(context));
            self.0 = None;
            Poll::Ready(())
        }
    }
}
