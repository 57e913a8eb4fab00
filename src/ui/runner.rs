//! The one test that is under way. It has a thread of its own, and knows nothing of who is watching.

use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use mcpramp::engine::history::History;
use mcpramp::engine::outlets::Outlets;
use mcpramp::engine::{Error, Event, Prepared, block_on};
use mcpramp::model::mistake::Mistake;
use mcpramp::report::fragments;
use serde_json::{Value, json};
use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};

use super::form::Mistakes;
use super::views::{AgentState, Live};

/// Charts cost more as a run grows. They get at most one part in so many of the controller's time.
const CHART_THRIFT: u32 = 50;

#[derive(Default)]
pub(crate) struct Runner(Mutex<State>);

#[derive(Default)]
enum State {
    #[default]
    Idle,
    Running(Box<Live>, UnboundedSender<()>),
    /// With the run's id.
    Ended(Result<String, Mistakes>),
}

impl Runner {
    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn start(self: &Arc<Self>, prepared: Prepared, history: History) -> Result<(), Error> {
        let (mut state, runner) = (self.state(), self.clone());
        if matches!(*state, State::Running(..)) {
            return Err(Error::Internal(Mistake::new(
                "a test is already running",
                "Wait for it, or cancel it under Live.",
            )));
        }
        let (cancel, mut cancels) = unbounded_channel();
        let conduct = move || {
            let (mut outlets, next_charts) =
                (Outlets { history: Some(history), ..Outlets::default() }, Cell::new(Instant::now()));
            let run = async {
                let cancels = futures_util::stream::poll_fn(|context| cancels.poll_recv(context));
                let report = prepared.run(&mut outlets, cancels, |event| runner.observe(event, &next_charts)).await?;
                outlets.save(&report).await.map(|()| report.run.id)
            };
            // Otherwise the page would show it as running for good, and start no other.
            let crashed = |_| Err(Error::Internal(Mistake::bug("the controller crashed")));
            let ended = catch_unwind(AssertUnwindSafe(|| block_on(run))).unwrap_or_else(crashed);
            *runner.state() = match ended.flatten() {
                Err(Error::Cancelled) => State::Idle,
                ended => State::Ended(ended.map_err(Mistakes::from)),
            };
        };
        std::thread::Builder::new()
            .name("controller".into())
            .spawn(conduct)
            .map_err(|error| Error::system("cannot start a thread", error))?;
        *state = State::Running(Box::default(), cancel);
        Ok(())
    }

    fn observe(&self, event: Event<'_>, next_charts: &Cell<Instant>) {
        let State::Running(live, _) = &mut *self.state() else { return };
        match event {
            Event::Progress(progress) => live.advance(progress),
            Event::Cancelling | Event::Aborting(_) => live.is_stopping = true,
            Event::Measured(prologue, totals) => {
                (live.name, live.subject) =
                    (prologue.run.name.clone(), format!("{} · {}", prologue.plan.target, prologue.plan.load));
                live.agents = totals.agents.iter().map(AgentState::new).collect();
                let began = Instant::now();
                if began >= next_charts.get() {
                    live.charts = fragments::charts_so_far(prologue, totals);
                    next_charts.set(began + CHART_THRIFT * began.elapsed());
                }
            }
            Event::NotTornDown(mistake) => tracing::warn!("the teardown failed: {mistake}"),
            Event::Starting(_) | Event::LeftBehind(_) | Event::Tried(_) | Event::Recovering => {}
        }
    }

    pub(super) fn news(&self) -> Value {
        match &*self.state() {
            State::Idle => json!({}),
            State::Running(live, _) => json!({"html": live.to_string(), "stopping": live.is_stopping}),
            State::Ended(Ok(id)) => json!({"ended": id}),
            State::Ended(Err(mistakes)) => json!({"refused": mistakes}),
        }
    }

    /// Returns whether there was a test to cancel.
    pub(crate) fn cancel(&self) -> bool {
        matches!(&*self.state(), State::Running(_, cancel) if cancel.send(()).is_ok())
    }

    pub(crate) async fn until_idle(&self) {
        while matches!(*self.state(), State::Running(..)) {
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    }
}
