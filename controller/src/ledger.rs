//! Merges agents' intervals into the totals of the run.

use std::collections::BTreeMap;
use std::time::Duration;

use mcpramp_model::load::Pass;
use mcpramp_model::measure::{
    AgentTotals, Collator, ErrorClass, Interval, Merge, SAMPLES_PER_SECOND, Second, Shape, Totals, Usage,
};
use mcpramp_model::plan::Plan;
use mcpramp_model::quantity::Offset;

const SATURATED_PERCENT: u32 = 90;

pub struct Ledger<'a> {
    plan: &'a Plan,
    shape: Shape,
    pass: Pass,
    collator: Collator,
    /// These two are by second, until that is closed.
    ended: BTreeMap<i64, Vec<u64>>,
    readings: BTreeMap<i64, Usage>,
    pub totals: Totals,
}

impl<'a> Ledger<'a> {
    pub fn new(plan: &'a Plan, agents: Vec<AgentTotals>) -> Self {
        let (shape, collator) = (plan.shape(), Collator::new(0, 0));
        let (ended, readings, totals) =
            (BTreeMap::new(), BTreeMap::new(), Totals::new(shape, plan.first_records(), agents));
        Self { plan, shape, pass: Pass::Warmup, collator, ended, readings, totals }
    }

    pub fn begin(&mut self, pass: Pass) {
        self.pass = pass;
        self.collator = Collator::new(self.totals.agents.len(), self.plan.load.first_second(pass));
        self.readings.clear();
    }

    /// An interval that is refused leaves no trace.
    pub fn add(&mut self, index: usize, interval: Interval) -> Result<(), String> {
        if !interval.fits(self.shape) {
            return Err("an interval does not fit the plan".into());
        }
        let (instances, lag) = (interval.measured.instances(), interval.measured.lag.clone());
        let starved: u64 = interval.measured.steps.iter().map(|step| step.errors.of(ErrorClass::Generator)).sum();
        let covered = Duration::from_secs(1) * interval.activity.samples.len() as u32 / SAMPLES_PER_SECOND as u32;
        let Interval { second, busy_percent, generator, .. } = interval;
        self.collator.add(index, interval).map_err(|error| error.to_string())?;
        self.ended.entry(second).or_insert_with(|| vec![0; self.totals.agents.len()])[index] = instances.ended();
        let agent = &mut self.totals.agents[index];
        agent.instances.merge(&instances);
        agent.lag.merge(&lag);
        agent.starved.merge(&starved);
        if self.pass == Pass::Main && second >= 0 {
            agent.reported_until = Some(Offset::from_seconds(second) + covered);
            agent.effort.get_or_insert_default().merge(&generator);
        }
        if instances.offered > 0 {
            agent.intervals += 1;
            agent.saturated_intervals += u64::from(busy_percent > SATURATED_PERCENT);
        }
        Ok(())
    }

    /// What the target itself said of its use in this second.
    pub(crate) fn add_reading(&mut self, second: i64, usage: Usage) {
        self.readings.insert(second, usage);
    }

    /// The agent has no more intervals for this pass.
    pub fn retire(&mut self, index: usize) {
        self.collator.retire(index);
    }

    /// Books the next second that all agents have reported, and returns it.
    pub fn close_second(&mut self) -> Option<Second> {
        let mut interval = self.collator.pop()?;
        interval.target = self.readings.get(&interval.second).copied().unwrap_or(interval.target);
        self.readings.retain(|second, _| *second > interval.second);
        let ended = self.ended.remove(&interval.second).unwrap_or_default();
        let second = Second { pass: self.pass, interval, ended };
        self.totals.book(&second);
        Some(second)
    }
}
