//! What only Linux offers.

use std::io;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use process_wrap::tokio::{CommandWrap, PropagateThreadDeath};
use procfs::process::Process;
use rustix::process::Signal;
use rustix::time::{
    ClockId, Itimerspec, TimerfdClockId, TimerfdFlags, TimerfdTimerFlags, Timespec, clock_gettime, timerfd_create,
    timerfd_settime,
};
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;

/// Tokio's timer counts in milliseconds, which would be the largest error in the measurement.
pub struct Timer {
    descriptor: AsyncFd<OwnedFd>,
    /// One moment on both clocks, since an `Instant` does not show its reading.
    epoch: (Instant, Duration),
}

impl Timer {
    pub fn new() -> io::Result<Self> {
        let descriptor = timerfd_create(TimerfdClockId::Monotonic, TimerfdFlags::NONBLOCK | TimerfdFlags::CLOEXEC)?;
        let read_both = |_| (Instant::now(), Duration::try_from(clock_gettime(ClockId::Monotonic)).unwrap_or_default());
        // The thread may be interrupted between two readings, so the closest of a few pairs is taken.
        let start = Instant::now();
        let epoch = (0..3).map(read_both).min_by_key(|(instant, reading)| reading.saturating_sub(*instant - start));
        // SAFETY: the `AsyncFd` owns the descriptor, and nothing replaces or closes it.
        #[allow(unsafe_code)]
        let descriptor = unsafe { AsyncFd::register_with_interest(descriptor, Interest::READABLE)? };
        Ok(Self { descriptor, epoch: epoch.unwrap_or(read_both(0)) })
    }

    pub fn set(&mut self, at: Instant) {
        let reading = self.epoch.1 + at.saturating_duration_since(self.epoch.0);
        let setting = Itimerspec { it_interval: Timespec::default(), it_value: reading.try_into().unwrap_or_default() };
        _ = timerfd_settime(self.descriptor.get_ref(), TimerfdTimerFlags::ABSTIME, &setting);
    }

    /// Setting the timer clears its count of expiries, so the descriptor never has to be read.
    pub fn poll_expired(&mut self, context: &mut Context<'_>) -> Poll<()> {
        self.descriptor
            .poll_read_ready(context)
            .map(|ready| ready.into_iter().for_each(|mut ready| ready.clear_ready()))
    }
}

pub(crate) fn local_ports() -> Option<u64> {
    let range = std::fs::read_to_string("/proc/sys/net/ipv4/ip_local_port_range").ok()?;
    let mut ends = range.split_whitespace().map_while(|port| port.parse::<u64>().ok());
    let (first, last) = (ends.next()?, ends.next()?);
    last.checked_sub(first)
}

/// Has the child killed when this thread ends, which covers the case in which this process is killed outright.
pub fn tie_to_this_thread(command: &mut CommandWrap) -> io::Result<()> {
    command.wrap(PropagateThreadDeath::new(Signal::KILL.as_raw())?);
    Ok(())
}

/// As under `nohup`. Where that cannot be told, SIGHUP is best left as it is.
pub fn ignores_hangups() -> bool {
    let ignored = Process::myself().and_then(|process| process.status()).map(|status| status.sigign);
    ignored.ok().is_none_or(|signals| signals & 1 << (Signal::HUP.as_raw() - 1) != 0)
}

/// The resident bytes and the CPU time of these processes and all their descendants: `npx` only starts the server.
pub fn use_of_process_trees(roots: &[u32]) -> Option<(u64, Duration)> {
    let (mut unread, mut pages, mut ticks) = (roots.to_vec(), 0, 0);
    while let Some(id) = unread.pop() {
        let Ok((stat, process)) = Process::new(id as i32).and_then(|process| Ok((process.stat()?, process))) else {
            continue;
        };
        pages += stat.rss;
        ticks += stat.utime + stat.stime + (stat.cutime + stat.cstime).unsigned_abs();
        let threads = process.tasks().into_iter().flatten().flatten();
        unread.extend(threads.flat_map(|thread| thread.children().unwrap_or_default()));
    }
    (pages > 0).then(|| (pages * procfs::page_size(), Duration::from_millis(ticks * 1000 / procfs::ticks_per_second())))
}

/// The `cpu.stat` files of this process's control groups and of those above them. Any of them may have the quota.
pub struct Throttle(Vec<PathBuf>);

impl Throttle {
    pub fn find() -> Self {
        let groups = Process::myself().and_then(|process| process.cgroups()).map(|groups| groups.0).unwrap_or_default();
        let files = groups.iter().flat_map(|group| {
            let has_cpu = group.controllers.iter().any(|controller| controller == "cpu");
            let mount =
                if has_cpu { Some("/sys/fs/cgroup/cpu") } else { (group.hierarchy == 0).then_some("/sys/fs/cgroup") };
            let folders = Path::new(group.pathname.trim_start_matches('/')).ancestors();
            folders.filter_map(move |folder| Some(Path::new(mount?).join(folder).join("cpu.stat")))
        });
        Self(files.filter(|file| file.exists()).collect())
    }

    pub fn time(&self) -> Duration {
        let read = |file| throttled_time(&std::fs::read_to_string(file).ok()?);
        self.0.iter().filter_map(read).sum()
    }
}

fn throttled_time(cpu_stat: &str) -> Option<Duration> {
    cpu_stat.lines().find_map(|line| match line.split_once(' ')? {
        ("throttled_usec", micros) => micros.parse().ok().map(Duration::from_micros),
        ("throttled_time", nanos) => nanos.parse().ok().map(Duration::from_nanos),
        _ => None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn throttled_time_is_read_from_both_versions_of_control_groups() {
        let stats =
            ["nr_throttled 3\nthrottled_usec 2500\n", "nr_throttled 3\nthrottled_time 2500000\n", "usage_usec 9\n"];
        let time = Some(Duration::from_micros(2500));
        assert_eq!(stats.map(throttled_time), [time, time, None]);
    }
}
