//! Merges agents' intervals into the totals of the run.

use mcpramp_model::load::Pass;
use mcpramp_model::measure::{AgentTotals, Collator, Interval, Merge, Tally, Totals};
use mcpramp_model::plan::Plan;

const SATURATED_PERCENT: u32 = 90;

pub(crate) struct Ledger<'a> {
    plan: &'a Plan,
    pass: Pass,
    collator: Collator,
    pub(crate) totals: Totals,
}

impl<'a> Ledger<'a> {
    pub(crate) fn new(plan: &'a Plan, agents: Vec<AgentTotals>) -> Self {
        let (warmup, measured, workflow_peak_active) =
            (Tally::new(plan), Tally::new(plan), vec![0; plan.workflows.len()]);
        let totals = Totals { warmup, measured, workflow_peak_active, agents, ..Totals::default() };
        Self { plan, pass: Pass::Warmup, collator: Collator::new(0, 0), totals }
    }

    pub(crate) fn begin(&mut self, pass: Pass) {
        self.pass = pass;
        self.collator = Collator::new(self.totals.agents.len(), self.plan.load.first_second(pass));
    }

    /// An interval that is refused leaves no trace.
    pub(crate) fn add(&mut self, index: usize, interval: &Interval) -> Result<(), String> {
        if !interval.fits(self.plan) {
            return Err("an interval does not fit the plan".into());
        }
        self.collator.add(index, interval).map_err(|error| error.to_string())?;
        let (agent, instances) = (&mut self.totals.agents[index], interval.measured.instances());
        agent.instances.merge(&instances);
        agent.lag.merge(&interval.measured.lag);
        if instances.offered > 0 {
            agent.intervals += 1;
            agent.saturated_intervals += u64::from(interval.busy_percent > SATURATED_PERCENT);
        }
        Ok(())
    }

    /// The agent has no more intervals for this pass.
    pub(crate) fn retire(&mut self, index: usize) {
        self.collator.retire(index);
    }

    /// Books the next second that all agents have reported, and returns it.
    pub(crate) fn close_second(&mut self) -> Option<Interval> {
        let (interval, totals) = (self.collator.pop()?, &mut self.totals);
        totals.warmup.merge(&interval.warmup);
        totals.measured.merge(&interval.measured);
        totals.transport.merge(&interval.transport);
        totals.first_call = totals.first_call.or(interval.first_call);
        if self.pass == Pass::Main && interval.second >= 0 {
            totals.peak_active = totals.peak_active.max(interval.activity.peak());
            for (peak, activity) in totals.workflow_peak_active.iter_mut().zip(&interval.workflow_activity) {
                *peak = activity.peak().max(*peak);
            }
            totals.timeline.add(interval.second, &interval.measured.instances(), interval.activity.peak());
        }
        Some(interval)
    }
}
