//! One load test, from its plan to its report.

use std::cell::Cell;
use std::time::SystemTime;

use futures_util::{Stream, StreamExt};
use mcpramp_controller::News;
use mcpramp_model::measure::{Abort, Ending, Totals, Usage};
use mcpramp_model::mistake::Mistake;
use mcpramp_model::scenario::Scenario;
use mcpramp_model::target::HttpServer;
use mcpramp_report::{Prologue, Report, Watchdog};

use super::outlets::Outlets;
use super::planning::{Cancels, Planned, with_plan};
use super::{Agents, Error, Event, target_metrics};

/// What the controller alone watches during the load.
struct Lookout {
    metrics_server: Option<HttpServer>,
    aborts_on_fail: bool,
}

pub(super) async fn run(
    mut scenario: Scenario,
    agents: &Agents,
    outlets: &mut Outlets,
    cancels: impl Stream<Item = ()> + Unpin,
    observe: impl Fn(Event<'_>),
) -> Result<Report, Error> {
    outlets.fit(&mut scenario);
    let lookout = Lookout { metrics_server: scenario.target_metrics.take(), aborts_on_fail: scenario.aborts_on_fail };
    with_plan(scenario, agents, cancels, &observe, async |mut planned| {
        let plan = &mut planned.plan;
        plan.check_unique_rows().map_err(Error::Input)?;
        if lookout.aborts_on_fail && plan.load.scheduled(plan.seed, &plan.mix(), None).is_none() {
            let reason = "users with a duration may make any number of calls";
            plan.warnings
                .push(format!("--abort-on-fail can stop only for a maximum or an error rate of 0, since {reason}"));
        }
        let load = set_up_and_load(&mut planned, lookout, outlets, &observe).await;
        let teardown = planned.tear_down().await.map_err(|error| error.to_string());
        let (prologue, totals) = load.inspect_err(|_| {
            let reason = teardown.as_ref().map_or_else(
                |reason| Some(reason.clone()),
                |done| done.failure().map(|(step, failure)| format!("{step}: {failure}")),
            );
            if let Some(reason) = reason {
                observe(Event::NotTornDown(Mistake::new(reason, format!("The run's id was {}.", planned.plan.run_id))));
            }
        })?;
        Ok(Report::new(&prologue, &totals, &teardown))
    })
    .await
}

async fn set_up_and_load(
    planned: &mut Planned<'_>,
    Lookout { metrics_server, aborts_on_fail }: Lookout,
    outlets: &mut Outlets,
    observe: &impl Fn(Event<'_>),
) -> Result<(Prologue, Totals), Error> {
    let setup = planned.set_up().await?;
    let Planned { fleet, plan, discovery, cancels, .. } = planned;
    if let Some((step, failure)) = setup.failure() {
        return Err(Error::Unreachable(Mistake::new(
            format!("the setup step `{step}` failed: {failure}"),
            format!("See it in full with `mcpramp try`. For a cleanup, the run's id is {}.", plan.run_id),
        )));
    }
    let prepared = async {
        // Counting tokens may take a while, and connections that are left idle are closed.
        let prologue = Prologue::new(plan, discovery.as_ref(), &setup);
        fleet.prepare(plan).await.map_err(Error::Unreachable)?;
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
    observe(Event::Starting(plan));
    let tell = |news: News<'_>| match news {
        News::Progress(progress) => observe(Event::Progress(&progress)),
        News::Second { totals, .. } => {
            observe(Event::Measured(&prologue, totals));
            outlets.take(&prologue, news);
        }
        news => outlets.take(&prologue, news),
    };
    let watchdog = aborts_on_fail.then(|| Watchdog::new(&prologue));
    let totals = send_load(planned, watchdog, readings, tell, observe).await;
    Ok((prologue, totals))
}

/// A gate that the watchdog gives up on ends it as a first cancel would.
async fn send_load(
    Planned { fleet, plan, cancels: Cancels { stream, count }, .. }: &mut Planned<'_>,
    watchdog: Option<Watchdog<'_>>,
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
