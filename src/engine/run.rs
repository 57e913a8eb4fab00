//! One load test, from its scenario to its report.

use std::cell::Cell;
use std::pin::pin;
use std::time::SystemTime;

use futures_util::{Stream, StreamExt};
use mcpramp_controller::{Fleet, News, Progress};
use mcpramp_model::context::Context;
use mcpramp_model::discovery::{Discovery, lists_needed};
use mcpramp_model::gate::Gate;
use mcpramp_model::measure::{Abort, Ending, Totals, Usage};
use mcpramp_model::mistake::Mistake;
use mcpramp_model::mix::Pick;
use mcpramp_model::plan::Plan;
use mcpramp_model::random::Seed;
use mcpramp_model::scenario::Scenario;
use mcpramp_model::step::Step;
use mcpramp_model::walk::{Transcript, Walk};
use mcpramp_report::{Prologue, RateTrial, Report, Trial, Watchdog};
use tracing::Instrument;

use super::agents::Recruiting;
use super::outlets::Outlets;
use super::{Agents, Error, schemas, target_metrics, visit};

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

/// The user's cancels, counted.
struct Cancels<'a, S> {
    stream: S,
    count: &'a Cell<u32>,
}

impl<S: Stream<Item = ()> + Unpin> Cancels<'_, S> {
    /// Gives the work up once there have been this many.
    async fn up_to<T>(&mut self, limit: u32, work: impl Future<Output = Result<T, Error>>) -> Result<T, Error> {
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

/// Lends a fleet that has found out what the server offers, and the plan that follows from that.
async fn with_plan<T>(
    scenario: Scenario,
    agents: &Agents,
    cancels: impl Stream<Item = ()> + Unpin,
    observe: &impl Fn(Event<'_>),
    conduct: impl AsyncFnOnce(
        (Fleet, Recruiting<'_>),
        Plan,
        Option<Discovery>,
        Cancels<'_, &mut (dyn Stream<Item = ()> + Unpin)>,
    ) -> Result<T, Error>,
) -> Result<T, Error> {
    scenario.check().map_err(Error::Usage)?;
    let (span, count) = (tracing::info_span!("run", id = scenario.run_id), Cell::new(0));
    let mut stream = cancels.inspect(|()| {
        count.update(|count| count + 1);
        observe(Event::Cancelling);
    });
    let conduct = async |recruiting: Recruiting<'_>| {
        let mut cancels = Cancels { stream: &mut stream as &mut (dyn Stream<Item = ()> + Unpin), count: &count };
        let (fleet, plan, discovery) = cancels.up_to(1, plan(scenario, recruiting)).await?;
        conduct((fleet, recruiting), plan, discovery, cancels).await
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
    // What a schema itself supplied is not the user's to mend.
    if let Some(discovery) = discovery.as_ref().filter(|_| validates && plan.choice.is_none()) {
        let once = plan.setup.iter().chain(&plan.teardown).map(|step| (step, None));
        let under_load = plan.workflows.iter().flat_map(|workflow| {
            workflow.steps.iter().map(|step| (step, workflow.table.map(|table| &plan.tables[table])))
        });
        let redactor = plan.context.secrets.redactor();
        let warnings = once
            .chain(under_load)
            .filter_map(|(step, rows)| schemas::preflight(step, rows, discovery, &redactor).transpose());
        plan.warnings = warnings.collect::<Result<_, _>>()?;
    }
    Ok((fleet, plan, discovery))
}

async fn walk(fleet: &mut Fleet, context: &Context, steps: &[Step], row: &[u8]) -> Result<Transcript, Error> {
    if steps.is_empty() {
        return Ok(Transcript {
            captured: context.captured.clone(),
            secrets: context.secrets.clone(),
            ..Transcript::default()
        });
    }
    fleet
        .walk(Walk { row: String::from_utf8_lossy(row).into(), ..Walk::new(context, steps.into(), None) })
        .await
        .map_err(Error::Unreachable)
}

/// What it captures is given to all that follows. A first cancel lets it finish, so that the teardown has that too.
async fn set_up<S: Stream<Item = ()> + Unpin>(
    fleet: &mut Fleet,
    plan: &mut Plan,
    cancels: &mut Cancels<'_, S>,
) -> Result<Transcript, Error> {
    let transcript = cancels.up_to(2, walk(fleet, &plan.context, &plan.setup, b"")).await?;
    (plan.context.captured, plan.context.secrets) = (transcript.captured.clone(), transcript.secrets.clone());
    Ok(transcript)
}

/// Sends the load. A gate that the watchdog gives up on ends it as a first cancel would.
async fn watched<S: Stream<Item = ()> + Unpin>(
    fleet: &mut Fleet,
    plan: &Plan,
    watchdog: Option<Watchdog<'_>>,
    Cancels { stream, count }: &mut Cancels<'_, S>,
    readings: impl Stream<Item = Usage> + Unpin,
    mut tell: impl FnMut(News<'_>),
    observe: &impl Fn(Event<'_>),
) -> Totals {
    let (hopeless, (abort, mut aborts)) = (Cell::new(None), tokio::sync::mpsc::unbounded_channel());
    // The user's first cancel must not count as a second, which gives up the `always` steps.
    let by_user = stream.filter(|()| std::future::ready(hopeless.get().is_none() || count.get() > 1));
    let by_gate = futures_util::stream::poll_fn(|context| aborts.poll_recv(context));
    let watch = |news: News<'_>| {
        if let (News::Second { totals, .. }, Some(watchdog), None) = (&news, &watchdog, hopeless.get())
            && totals.ending == Ending::Completed
            && let Some(place) = watchdog.hopeless_gate(totals)
        {
            hopeless.set(Some(place));
            observe(Event::Aborting(&plan.gates[place]));
            _ = abort.send(());
        }
        tell(news);
    };
    let mut totals = fleet.run(plan, futures_util::stream::select(by_user, by_gate), readings, watch).await;
    if let (Ending::Cancelled(at), Some(place), 0) = (totals.ending, hopeless.get(), count.get()) {
        totals.ending = Ending::Aborted(at, Abort::Gate(place));
    }
    totals
}

/// Runs a scenario. Once the load has started there is always a report, whatever goes wrong or is cancelled.
/// The outlets are then to be given that report.
pub async fn run(
    mut scenario: Scenario,
    agents: &Agents,
    outlets: &mut Outlets,
    cancels: impl Stream<Item = ()> + Unpin,
    observe: impl Fn(Event<'_>),
) -> Result<Report, Error> {
    outlets.fit(&mut scenario);
    let (metrics_server, aborts_on_fail) = (scenario.target_metrics.take(), scenario.aborts_on_fail);
    with_plan(scenario, agents, cancels, &observe, async |(mut fleet, recruiting), mut plan, discovery, mut cancels| {
        plan.check_unique_rows().map_err(Error::Input)?;
        if aborts_on_fail && plan.load.scheduled(plan.seed, &plan.mix(), None).is_none() {
            let reason = "users with a duration may make any number of calls";
            plan.warnings
                .push(format!("--abort-on-fail can stop only for a maximum or an error rate of 0, since {reason}"));
        }
        let setup = set_up(&mut fleet, &mut plan, &mut cancels).await;
        let load = async {
            let setup = setup?;
            if let Some((step, failure)) = setup.failure() {
                return Err(Error::Unreachable(Mistake::new(
                    format!("the setup step `{step}` failed: {failure}"),
                    format!("See it in full with `mcpramp try`. For a cleanup, the run's id is {}.", plan.run_id),
                )));
            }
            let prepared = async {
                // Counting tokens may take a while, and connections that are left idle are closed.
                let prologue = Prologue::new(&plan, discovery.as_ref(), &setup);
                fleet.prepare(&plan).await.map_err(Error::Unreachable)?;
                let readings = match metrics_server {
                    Some(server) => Some(target_metrics::watch(server, &plan.context.secrets.redactor()).await?),
                    None => None,
                };
                Ok((prologue.starting_at(SystemTime::now()), futures_util::stream::iter(readings).flatten()))
            };
            let (prologue, readings) = cancels.up_to(if plan.teardown.is_empty() { 1 } else { 2 }, prepared).await?;
            if cancels.count.get() > 0 {
                return Err(Error::Cancelled);
            }
            outlets.open(&prologue)?;
            observe(Event::Starting(&plan));
            let tell = |news: News<'_>| match news {
                News::Progress(progress) => observe(Event::Progress(&progress)),
                News::Second { totals, .. } => {
                    observe(Event::Measured(&prologue, totals));
                    outlets.take(&prologue, news);
                }
                news => outlets.take(&prologue, news),
            };
            let watchdog = aborts_on_fail.then(|| Watchdog::new(&prologue));
            let totals = watched(&mut fleet, &plan, watchdog, &mut cancels, readings, tell, &observe).await;
            Ok((prologue, totals))
        };
        let load = load.await;
        let teardown = async {
            if !plan.teardown.is_empty() {
                recruiting.ensure_one(&mut fleet, &plan.run_id).await?;
            }
            walk(&mut fleet, &plan.context, &plan.teardown, b"").await
        };
        let teardown = cancels.up_to(if plan.teardown.is_empty() { u32::MAX } else { 2 }, teardown).await;
        let teardown = teardown.map_err(|error| error.to_string());
        let (prologue, totals) = load.inspect_err(|_| {
            let reason = teardown.as_ref().map_or_else(
                |reason| Some(reason.clone()),
                |done| done.failure().map(|(step, failure)| format!("{step}: {failure}")),
            );
            reason.into_iter().for_each(|reason| {
                observe(Event::NotTornDown(Mistake::new(reason, format!("The run's id was {}.", plan.run_id))))
            });
        })?;
        Ok(Report::new(&prologue, &totals, &teardown))
    })
    .await
}

/// Walks one instance of a workflow, by default the first, between the setup and the teardown.
pub async fn try_once(
    scenario: Scenario,
    workflow: Option<&str>,
    agents: &Agents,
    cancels: impl Stream<Item = ()> + Unpin,
    observe: impl Fn(Event<'_>),
) -> Result<Trial, Error> {
    with_plan(scenario, agents, cancels, &observe, async |(mut fleet, _), mut plan, _, mut cancels| {
        let known: Vec<_> = plan.workflows.iter().map(|workflow| workflow.name.as_str()).collect();
        let index = workflow.map_or(Ok(0), |name| {
            let unknown = || {
                Mistake::new(
                    format!("there is no workflow named `{name}`"),
                    mcpramp_model::mistake::suggest(name, &known),
                )
            };
            known.iter().position(|known| *known == name).ok_or_else(unknown)
        });
        let index = index.map_err(Error::Usage)?;
        let setup = set_up(&mut fleet, &mut plan, &mut cancels).await?;
        let steps = if setup.failure().is_none() && cancels.count.get() == 0 {
            plan.workflows[index].steps.as_slice()
        } else {
            &[]
        };
        let row = plan.row_sources()[index]
            .map_or(&[][..], |source| source.row(&plan, 0, Pick { workflow: index, deck: 0, card: 0 }));
        let instance = cancels.up_to(2, walk(&mut fleet, &plan.context, steps, row)).await;
        let teardown = cancels.up_to(2, walk(&mut fleet, &plan.context, &plan.teardown, b"")).await?;
        if steps.is_empty() && setup.failure().is_none() {
            return Err(Error::Cancelled);
        }
        Ok(Trial::new(&plan.run_id, &plan.workflows[index].name, [&setup, &instance?, &teardown]))
    })
    .await
}
