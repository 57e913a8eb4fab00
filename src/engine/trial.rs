//! One instance, walked for a user to look at.

use std::future::poll_fn;
use std::task::Poll;

use mcpramp_model::mistake::suggest;
use mcpramp_model::mix::Pick;
use mcpramp_model::walk::Walk;
use mcpramp_report::Trial;

use super::Error;
use super::planning::{Planned, take};

/// Walks one instance of a workflow, by default the first, between the setup and the teardown.
pub(super) async fn try_once(mut planned: Planned<'_>, workflow: Option<&str>) -> Result<Trial, Error> {
    let known: Vec<_> = planned.plan.workflows.iter().map(|workflow| workflow.name.as_str()).collect();
    let index = workflow.map_or(Ok(0), |name| {
        let unknown = || Error::usage(format!("there is no workflow named `{name}`"), &suggest(name, &known));
        known.iter().position(|known| *known == name).ok_or_else(unknown)
    })?;
    let setup = planned.set_up().await?;
    let Planned { fleet, plan, cancels, .. } = &mut planned;
    let instance = match setup.failure() {
        Some(_) => take(fleet, Walk::new(&plan.context, Vec::new(), None)).await,
        None if cancels.count.get() > 0 => Err(Error::Cancelled),
        None => {
            let first = Pick { workflow: index, deck: 0, card: 0 };
            let row = plan.row_sources()[index].map_or(&[][..], |source| source.row(plan, 0, first));
            let walk = Walk::new(&plan.context, plan.workflows[index].steps.clone(), None);
            let (walk, count) = (Walk { row: String::from_utf8_lossy(row).into(), ..walk }, cancels.count);
            // This needs no waker, since the work is polled again after each cancel.
            let first_cancel = poll_fn(|_| if count.get() > 0 { Poll::Ready(()) } else { Poll::Pending });
            cancels.up_to(2, async { fleet.walk_until(walk, first_cancel).await.map_err(Error::Unreachable) }).await
        }
    };
    let teardown = planned.tear_down().await?;
    let trial = Trial::new(&planned.plan.run_id, &planned.plan.workflows[index].name, [&setup, &instance?, &teardown]);
    let cancelled = planned.cancels.count.get() > 0;
    Ok(Trial { ok: trial.ok && !cancelled, cancelled, ..trial })
}
