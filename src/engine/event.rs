//! What the engine tells whoever is watching.

use mcpramp_controller::Progress;
use mcpramp_model::gate::Gate;
use mcpramp_model::measure::Totals;
use mcpramp_model::mistake::Mistake;
use mcpramp_model::plan::Plan;
use mcpramp_report::{Prologue, RateTrial};

/// News of a run under way.
pub enum Event<'a> {
    /// Every agent is ready, and the load is about to start.
    Starting(&'a Plan),
    Progress(&'a Progress),
    /// All that is known so far. It comes before each `Progress`.
    Measured(&'a Prologue, &'a Totals),
    /// Nothing new is started. Another cancel gives up whatever is under way, and any teardown.
    Cancelling,
    /// The teardown after a run that never started has failed.
    NotTornDown(Mistake),
    /// Nothing new is started, since this gate can no longer hold.
    Aborting(&'a Gate),
    /// In a series, the run with this id may have left things on the target.
    LeftBehind(&'a str),
    /// A search for capacity has tried a rate.
    Tried(&'a RateTrial),
    /// It is waiting for the target.
    Recovering,
}
