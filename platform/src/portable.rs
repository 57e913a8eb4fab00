//! What stands in for `linux` elsewhere: a coarser timer, and no readings.

// On Linux only the tests build this, so that it cannot rot.
#![cfg_attr(target_os = "linux", allow(dead_code, unreachable_pub))]

use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::{Duration, Instant};

pub struct Timer(Option<Pin<Box<tokio::time::Sleep>>>);

impl Timer {
    pub fn new() -> std::io::Result<Self> {
        Ok(Self(None))
    }

    pub fn set(&mut self, at: Instant) {
        self.0 = Some(Box::pin(tokio::time::sleep_until(at.into())));
    }

    pub fn poll_expired(&mut self, context: &mut Context<'_>) -> Poll<()> {
        let Some(sleep) = &mut self.0 else { return Poll::Pending };
        ready!(sleep.as_mut().poll(context));
        self.0 = None;
        Poll::Ready(())
    }
}

pub(crate) fn local_ports() -> Option<u64> {
    None
}

pub fn tie_to_this_thread(_: &mut process_wrap::tokio::CommandWrap) -> std::io::Result<()> {
    Ok(())
}

pub fn ignores_hangups() -> bool {
    true
}

pub fn use_of_process_trees(_: &[u32]) -> Option<(u64, Duration)> {
    None
}

pub struct Throttle;

impl Throttle {
    pub fn find() -> Self {
        Self
    }

    pub fn time(&self) -> Duration {
        Duration::ZERO
    }
}

#[cfg(test)]
mod tests {
    use std::future::poll_fn;
    use std::task::Waker;

    use super::*;

    #[test]
    fn the_timer_expires_once_at_its_latest_setting_and_never_early() {
        let expire = async {
            let (mut timer, due) = (Timer::new().unwrap(), Instant::now() + Duration::from_millis(5));
            timer.set(due + Duration::from_secs(3600));
            timer.set(due);
            poll_fn(|context| timer.poll_expired(context)).await;
            assert!(Instant::now() >= due);
            assert!(timer.poll_expired(&mut Context::from_waker(Waker::noop())).is_pending());
        };
        crate::block_on(expire).unwrap();
    }
}
