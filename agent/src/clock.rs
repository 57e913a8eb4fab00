//! A worker's sense of time: offsets from the origin, and all its alarms on one precise timer.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::future::poll_fn;
use std::io;
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll, Waker};
use std::time::Instant;

use mcpramp_model::quantity::Offset;
use mcpramp_platform::Timer;
use tokio::task::JoinSet;

pub(crate) struct Clock {
    origin: Instant,
    alarms: Rc<Alarms>,
    _ringer: JoinSet<()>,
}

/// The time of an alarm, and a serial number to tell it from others at that time.
type Key = (Offset, u64);

struct Alarms {
    waiting: RefCell<BTreeMap<Key, Waker>>,
    last_serial: Cell<u64>,
    rung_through: Cell<Offset>,
    /// When the timer expires. It is left alone when its alarm is withdrawn, as a timeout nearly always is.
    timer_at: Cell<Offset>,
    ringer: Cell<Option<Waker>>,
}

impl Clock {
    pub(crate) fn new(origin: Instant) -> io::Result<Self> {
        let alarms = Rc::new(Alarms {
            waiting: RefCell::default(),
            last_serial: Cell::new(0),
            rung_through: Cell::new(Offset::of(Instant::now(), origin)),
            timer_at: Cell::new(Offset::NEVER),
            ringer: Cell::default(),
        });
        let (mut ringer, mut timer, shared) = (JoinSet::new(), Timer::new()?, alarms.clone());
        ringer.spawn_local(poll_fn(move |context| shared.poll_ring(&mut timer, origin, context)));
        Ok(Self { origin, alarms, _ringer: ringer })
    }

    pub(crate) fn offset_of(&self, instant: Instant) -> Offset {
        Offset::of(instant, self.origin)
    }

    pub(crate) fn now(&self) -> Offset {
        self.offset_of(Instant::now())
    }

    /// Completes at the offset that `time` gives. That is asked again after [`Clock::reconsider`].
    pub(crate) fn alarm<Time: Fn() -> Offset + Unpin>(&self, time: Time) -> Alarm<'_, Time> {
        Alarm { alarms: &self.alarms, time, key: None }
    }

    pub(crate) fn reconsider(&self) {
        self.alarms.waiting.borrow().values().for_each(Waker::wake_by_ref);
    }
}

impl Alarms {
    fn poll_ring(&self, timer: &mut Timer, origin: Instant, context: &mut Context<'_>) -> Poll<()> {
        let mut waiting = self.waiting.borrow_mut();
        if timer.poll_expired(context).is_ready() {
            let now = Offset::of(Instant::now(), origin);
            self.rung_through.set(now);
            self.timer_at.set(Offset::NEVER);
            while let Some(due) = waiting.first_entry().filter(|alarm| alarm.key().0 <= now) {
                due.remove().wake();
            }
            // Those just woken run first and may add an earlier alarm, so the timer is set once, after them.
            context.waker().wake_by_ref();
            return Poll::Pending;
        }
        if let Some(((next, _), _)) = waiting.first_key_value().filter(|((next, _), _)| *next < self.timer_at.get()) {
            self.timer_at.set(*next);
            timer.set(next.instant(origin).unwrap_or_else(Instant::now));
        }
        self.ringer.set(Some(context.waker().clone()));
        Poll::Pending
    }
}

/// Wakes the task that first polled it.
pub(crate) struct Alarm<'a, Time> {
    alarms: &'a Alarms,
    time: Time,
    key: Option<Key>,
}

impl<Time> Alarm<'_, Time> {
    fn withdraw(&mut self) {
        if let Some(key) = self.key.take() {
            self.alarms.waiting.borrow_mut().remove(&key);
        }
    }
}

impl<Time: Fn() -> Offset + Unpin> Future for Alarm<'_, Time> {
    type Output = ();

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<()> {
        let (alarms, time) = (self.alarms, (self.time)());
        if time <= alarms.rung_through.get() {
            return Poll::Ready(());
        }
        if self.key.is_none_or(|(known, _)| known != time) {
            self.withdraw();
            alarms.last_serial.update(|serial| serial + 1);
            let key = *self.key.insert((time, alarms.last_serial.get()));
            alarms.waiting.borrow_mut().insert(key, context.waker().clone());
            if time < alarms.timer_at.get() {
                alarms.ringer.take().into_iter().for_each(Waker::wake);
            }
        }
        Poll::Pending
    }
}

impl<Time> Drop for Alarm<'_, Time> {
    fn drop(&mut self) {
        self.withdraw();
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use futures_util::future::join_all;

    use super::*;
    use mcpramp_platform::block_on;

    #[test]
    fn no_alarm_rings_early_on_either_side_of_the_origin() {
        block_on(async {
            let clock = Clock::new(Instant::now() + Duration::from_millis(5)).unwrap();
            let times = [3000, -2000, 0, 3000, -60_000, 3001].map(|micros| Offset(micros * 1000));
            let rung = join_all(times.map(async |time| {
                clock.alarm(|| time).await;
                clock.now()
            }));
            assert!(rung.await.into_iter().zip(times).all(|(rung, time)| rung >= time));
        })
        .unwrap();
    }

    #[test]
    fn an_alarm_can_be_brought_forward() {
        block_on(async {
            let (clock, time) = (Rc::new(Clock::new(Instant::now()).unwrap()), Rc::new(Cell::new(Offset::NEVER)));
            let sleeper = tokio::task::spawn_local({
                let (clock, time) = (clock.clone(), time.clone());
                async move { clock.alarm(|| time.get()).await }
            });
            tokio::task::yield_now().await;
            time.set(clock.now() + Duration::from_millis(1));
            clock.reconsider();
            sleeper.await.unwrap();
            assert!(clock.now() >= time.get() && clock.alarms.waiting.borrow().is_empty());
        })
        .unwrap();
    }
}
