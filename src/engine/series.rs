//! Several runs from one command. Each is read anew from the settings, since its id is part of its templates.

use futures_util::{Stream, StreamExt};
use mcpramp_report::Report;

use super::history::History;
use super::outlets::Outlets;
use super::{Error, Event, Prepared};

/// What the runs of one command share.
pub struct Series<'a> {
    pub history: Option<History>,
    pub cancels: &'a mut (dyn Stream<Item = ()> + Unpin),
    pub observe: &'a dyn Fn(Event<'_>),
}

/// What a series came to, and the error that broke it off, if one did.
pub type Partial<T> = (T, Result<(), Error>);

impl Series<'_> {
    /// Any cancel ends the series, even one that came too late for its run.
    async fn run_to(&mut self, prepared: Prepared, mut outlets: Outlets, is_shown: bool) -> Result<Report, Error> {
        let (mut was_cancelled, observe) = (false, self.observe);
        let cancels = (&mut self.cancels).inspect(|()| was_cancelled = true);
        let filtered = |event: Event<'_>| {
            if is_shown || !matches!(event, Event::Starting(_) | Event::Progress(_)) {
                observe(event);
            }
        };
        let report = prepared.run(&mut outlets, cancels, filtered).await?;
        if report.may_have_left_things {
            observe(Event::LeftBehind(&report.run.id));
        }
        outlets.save(&report).await?;
        if was_cancelled { Err(Error::Cancelled) } else { Ok(report) }
    }

    pub(super) async fn run(&mut self, prepared: Prepared) -> Result<Report, Error> {
        self.run_to(prepared, Outlets { history: self.history.clone(), ..Outlets::default() }, true).await
    }

    /// Without progress, and without a place in the history.
    pub(super) async fn run_aside(&mut self, prepared: Prepared) -> Result<Report, Error> {
        self.run_to(prepared, Outlets::default(), false).await
    }

    pub(super) async fn pause(&mut self, length: std::time::Duration) -> Result<(), Error> {
        tokio::select! {
            () = tokio::time::sleep(length) => Ok(()),
            Some(()) = self.cancels.next() => Err(Error::Cancelled),
        }
    }
}

/// The `${n}` with which a later run goes on to rows that this one has not used. Rows are dealt to workflows by whole
/// decks of the mix.
pub fn number_after(first_number: u64, instances: u64, report: &Report) -> u64 {
    let deck = report.plan.workflows.iter().map(|workflow| workflow.weight.get()).sum();
    (first_number + instances).next_multiple_of(deck)
}
