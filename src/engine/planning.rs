//! What a run and a single walk both begin with: a fleet, what it discovers, and the plan that follows from that.

use std::cell::Cell;
use std::pin::pin;

use futures_util::{Stream, StreamExt};
use mcpramp_controller::Fleet;
use mcpramp_model::context::Context;
use mcpramp_model::discovery::{Discovery, lists_needed};
use mcpramp_model::plan::Plan;
use mcpramp_model::scenario::Scenario;
use mcpramp_model::walk::{Transcript, Walk};
use tracing::Instrument;

use super::agents::Recruiting;
use super::{Agents, Error, Event, schemas, visit};

pub(super) struct Planned<'a> {
    pub(super) fleet: Fleet,
    pub(super) recruiting: Recruiting<'a>,
    pub(super) plan: Plan,
    /// `None` where there is no MCP server.
    pub(super) discovery: Option<Discovery>,
    pub(super) cancels: Cancels<'a>,
}

/// The user's cancels, counted.
pub(super) struct Cancels<'a> {
    pub(super) stream: &'a mut (dyn Stream<Item = ()> + Unpin),
    pub(super) count: &'a Cell<u32>,
}

impl Cancels<'_> {
    /// Gives the work up once there have been this many.
    pub(super) async fn up_to<T>(
        &mut self,
        limit: u32,
        work: impl Future<Output = Result<T, Error>>,
    ) -> Result<T, Error> {
        let mut work = pin!(work);
        while self.count.get() < limit {
            tokio::select! {
                outcome = &mut work => return outcome,
                Some(()) = self.stream.next() => {}
            }
        }
        Err(Error::Cancelled)
    }
}

/// Lends a fleet that is ready for the scenario's setup.
pub(super) async fn with_plan<T>(
    scenario: Scenario,
    agents: &Agents,
    cancels: impl Stream<Item = ()> + Unpin,
    observe: &impl Fn(Event<'_>),
    conduct: impl AsyncFnOnce(Planned<'_>) -> Result<T, Error>,
) -> Result<T, Error> {
    scenario.check().map_err(Error::Usage)?;
    let (span, count) = (tracing::info_span!("run", id = scenario.run_id), Cell::new(0));
    let mut stream = cancels.inspect(|()| {
        count.update(|count| count + 1);
        observe(Event::Cancelling);
    });
    let conduct = async |recruiting: Recruiting<'_>| {
        let mut cancels = Cancels { stream: &mut stream, count: &count };
        let (fleet, plan, discovery) = cancels.up_to(1, plan(scenario, recruiting)).await?;
        conduct(Planned { fleet, recruiting, plan, discovery, cancels }).await
    };
    agents.with(conduct).instrument(span).await
}

async fn plan(scenario: Scenario, recruiting: Recruiting<'_>) -> Result<(Fleet, Plan, Option<Discovery>), Error> {
    let mut fleet = recruiting.greet(&scenario.run_id).await?;
    let discovery = match scenario.context.target {
        Some(_) => Some(visit::discover(&mut fleet, &scenario.context, &lists_needed(scenario.steps())).await?),
        None => None,
    };
    let validates = scenario.validates;
    let mut plan = Plan::new(scenario, discovery.as_ref()).map_err(Error::Usage)?;
    plan.check_numbers().map_err(Error::Input)?;
    // What a schema itself supplied is not the user's to mend.
    if let Some(discovery) = discovery.as_ref().filter(|_| validates && plan.choice.is_none()) {
        let once = plan.setup.iter().chain(&plan.teardown).map(|step| (step, None));
        let under_load = plan.workflows.iter().flat_map(|workflow| {
            workflow.steps.iter().map(|step| (step, workflow.table.map(|table| &plan.tables[table])))
        });
        plan.warnings = schemas::preflight(&once.chain(under_load).collect::<Vec<_>>(), discovery, &plan.context)?;
    }
    Ok((fleet, plan, discovery))
}

pub(super) async fn take(fleet: &mut Fleet, walk: Walk) -> Result<Transcript, Error> {
    if walk.steps.is_empty() {
        let Context { captured, secrets, .. } = walk.context;
        return Ok(Transcript { captured, secrets, ..Transcript::default() });
    }
    fleet.walk(walk).await.map_err(Error::Unreachable)
}

impl Planned<'_> {
    /// What it captures is given to all that follows. A first cancel lets it finish, so that the teardown has that too.
    pub(super) async fn set_up(&mut self) -> Result<Transcript, Error> {
        let Self { fleet, plan, cancels, .. } = self;
        let transcript = cancels.up_to(2, take(fleet, Walk::new(&plan.context, plan.setup.clone(), None))).await?;
        (plan.context.captured, plan.context.secrets) = (transcript.captured.clone(), transcript.secrets.clone());
        Ok(transcript)
    }

    /// Only a second cancel gives it up.
    pub(super) async fn tear_down(&mut self) -> Result<Transcript, Error> {
        let Self { fleet, recruiting, plan, cancels, .. } = self;
        let walk = Walk { is_teardown: true, ..Walk::new(&plan.context, plan.teardown.clone(), None) };
        if plan.teardown.is_empty() {
            return take(fleet, walk).await;
        }
        let teardown = async {
            recruiting.ensure_one(fleet, &plan.run_id).await?;
            take(fleet, walk).await
        };
        cancels.up_to(2, teardown).await
    }
}
