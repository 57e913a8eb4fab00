//! One load test, from its scenario to its report.

use std::time::SystemTime;

use futures_util::{Stream, StreamExt};
use mcpramp_controller::{Address, Fleet, Progress};
use mcpramp_model::discovery::{Discovery, lists_needed};
use mcpramp_model::plan::Plan;
use mcpramp_model::random::Seed;
use mcpramp_model::scenario::Scenario;
use mcpramp_report::Report;
use tracing::Instrument;

use super::{Agents, Error, schemas, visit};

/// News of a run under way.
pub enum Event<'a> {
    /// Every agent is ready, and the load is about to start.
    Starting(&'a Plan),
    Progress(Progress),
    /// Arrivals have stopped. Another cancel gives up the calls in flight.
    Cancelling,
}

fn random() -> Result<u64, Error> {
    getrandom::u64().map_err(|error| Error::system("cannot get random numbers", error))
}

pub fn new_run_id() -> Result<String, Error> {
    Ok(format!("{:016x}", random()?))
}

/// Small enough to stay exact in any JSON reader.
pub fn new_seed() -> Result<Seed, Error> {
    Ok(Seed(random()? >> 11))
}

/// Runs a scenario. Once the load has started there is always a report, whatever goes wrong or is cancelled.
pub async fn run(
    scenario: Scenario,
    agents: &Agents,
    mut cancels: impl Stream<Item = ()> + Unpin,
    observe: impl Fn(Event<'_>),
) -> Result<Report, Error> {
    scenario.check().map_err(Error::Usage)?;
    let span = tracing::info_span!("run", id = scenario.run_id);
    let conduct = async |addresses| {
        let (fleet, discovery, plan) = tokio::select! {
            prepared = prepare(scenario, addresses) => prepared?,
            Some(()) = cancels.next() => return Err(Error::Cancelled),
        };
        observe(Event::Starting(&plan));
        let (started_at, cancels) = (SystemTime::now(), cancels.inspect(|()| observe(Event::Cancelling)));
        let totals = fleet.run(&plan, cancels, |progress| observe(Event::Progress(progress))).await;
        Ok(Report::new(&plan, &discovery, &totals, started_at))
    };
    agents.with(conduct).instrument(span).await
}

async fn prepare(scenario: Scenario, addresses: Vec<Address>) -> Result<(Fleet, Discovery, Plan), Error> {
    let mut fleet = Fleet::greet(addresses, &scenario.run_id).await.map_err(Error::Unreachable)?;
    let (lists, validates) = (lists_needed(scenario.steps.iter().map(|(_, step)| step)), scenario.validates);
    let discovery = visit::discover(&mut fleet, &scenario.target, &scenario.secrets, scenario.timeout, &lists).await?;
    let mut plan = Plan::new(scenario, &discovery).map_err(Error::Usage)?;
    // What a schema itself supplied is not the user's to mend.
    if validates && plan.choice.is_none() {
        let redactor = plan.secrets.redactor();
        let warnings =
            plan.steps().filter_map(|step| schemas::preflight(step, &plan.tables, &discovery, &redactor).transpose());
        plan.warnings = warnings.collect::<Result<_, _>>()?;
    }
    fleet.prepare(&plan).await.map_err(Error::Unreachable)?;
    Ok((fleet, discovery, plan))
}
