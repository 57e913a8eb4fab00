//! What stands in for `linux` elsewhere: a coarser timer, and no readings.

use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::{Duration, Instant};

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

pub(crate) fn use_of_process_trees(_: &[u32]) -> Option<(u64, Duration)> {
    None
}

pub(crate) struct Throttle;

impl Throttle {
    pub(crate) fn find() -> Self {
        Self
    }

    pub(crate) fn time(&self) -> Duration {
        Duration::ZERO
    }
}
