//! What changed from a baseline, and whether gates allow it. The run is the unit: requests are never pooled.

mod caveats;
mod change;
mod render;
#[cfg(test)]
mod tests;

use mcpramp_model::gate::{ChangeGate, Metric, Unit};
use mcpramp_model::mistake::suggest;
use serde::Serialize;

use crate::gates::percentile_of;
use crate::{Check, CheckStatus, Checklist, Outcome, Report};
use change::Change;

const FEWEST_SAMPLES: u64 = 20;
const OF_STEPS: [Metric; 7] = [
    Metric::Mean,
    Metric::Permille(500),
    Metric::Permille(950),
    Metric::Permille(990),
    Metric::ErrorRate,
    Metric::Throughput,
    Metric::Tokens,
];

#[derive(Clone, Debug, Serialize)]
pub struct Comparison {
    pub baseline: Side,
    pub current: Side,
    /// Why the runs cannot be compared, if they cannot.
    pub problems: Vec<String>,
    pub warnings: Vec<String>,
    pub rows: Vec<Row>,
    pub gates: Vec<Check>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Side {
    pub name: String,
    pub load: String,
    /// Their ids.
    pub runs: Vec<String>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Row {
    /// `None` for the whole run.
    pub step: Option<String>,
    pub metric: &'static str,
    pub unit: Unit,
    pub baseline: Figure,
    pub current: Figure,
    #[serde(flatten)]
    pub change: Option<Change>,
    /// Why the baseline has no say in this metric.
    pub skipped: Option<&'static str>,
    #[serde(skip)]
    is_gated: bool,
}

/// One side of a row.
#[derive(Clone, Debug, Serialize)]
pub struct Figure {
    /// The mean over the runs. `None` if any of them has no samples.
    pub value: Option<f64>,
    pub is_lower_bound: bool,
    pub has_few_samples: bool,
    #[serde(skip)]
    each_run: Vec<f64>,
}

impl Figure {
    /// `None` if a run has nothing that the metric is about.
    fn read(runs: &[Report], step: Option<&str>, metric: Metric) -> Option<Self> {
        let readings: Vec<_> = runs.iter().map(|run| run.reading(step, metric)).collect::<Option<_>>()?;
        let each_run: Vec<_> = readings.iter().map(|reading| reading.value).collect::<Option<_>>().unwrap_or_default();
        let needed = percentile_of(metric).map_or(0, |percentile| percentile.samples_needed()).max(FEWEST_SAMPLES);
        Some(Self {
            value: change::mean(&each_run),
            is_lower_bound: readings.iter().any(|reading| reading.is_lower_bound),
            has_few_samples: readings.iter().any(|reading| reading.samples.is_some_and(|samples| samples < needed)),
            each_run,
        })
    }

    const NONE: Self = Self { value: None, is_lower_bound: false, has_few_samples: false, each_run: Vec::new() };
}

impl Row {
    fn new([baseline, current]: [&[Report]; 2], step: Option<&str>, metric: Metric, is_gated: bool) -> Self {
        let [before, after] = [baseline, current].map(|runs| Figure::read(runs, step, metric));
        let skipped = before.is_none().then_some("the baseline predates it");
        let [before, after] = [before, after].map(|figure| figure.unwrap_or(Figure::NONE));
        let own_variation = || change::own_variation(baseline.iter().chain(current), step, metric);
        let change = Change::between(&before.each_run, &after.each_run, own_variation)
            .filter(|_| metric.unit() != Unit::Tokens || caveats::count_tokens_alike(baseline, current));
        let (step, unit) = (step.map(String::from), metric.unit());
        Self { step, metric: metric.name(), unit, baseline: before, current: after, change, skipped, is_gated }
    }

    fn judge(&self, ChangeGate { gate, is_relative }: &ChangeGate) -> (String, CheckStatus) {
        match (&self.change, self.skipped) {
            _ if self.current.value.is_none() => ("no samples".into(), CheckStatus::Failed),
            _ if self.current.is_lower_bound => ("among timeouts or drops".into(), CheckStatus::Failed),
            (_, Some(reason)) => (reason.into(), CheckStatus::Skipped),
            (None, _) if self.baseline.value.is_none() => ("the baseline has no samples".into(), CheckStatus::Invalid),
            (None, _) => ("the sides count tokens differently".into(), CheckStatus::Invalid),
            (Some(change), _) if self.baseline.is_lower_bound && !gate.allows(change.measured(*is_relative)) => {
                ("the baseline is among timeouts or drops".into(), CheckStatus::Invalid)
            }
            (Some(change), _) => {
                let is_within_limit = gate.allows(change.measured(*is_relative));
                let may_be_noise = change.interval.is_some() && change.within_noise;
                let excuse = if may_be_noise && !is_within_limit { ", but within the noise between runs" } else { "" };
                (change.shown(self.unit, *is_relative) + excuse, CheckStatus::of(is_within_limit || may_be_noise))
            }
        }
    }
}

impl Side {
    fn new(runs: &[Report]) -> Self {
        let (name, load) =
            runs.first().map(|first| (first.run.name.clone(), first.plan.load.clone())).unwrap_or_default();
        Self { name, load, runs: runs.iter().map(|run| run.run.id.clone()).collect() }
    }
}

impl Comparison {
    pub fn new(baseline: &[Report], current: &[Report], gates: &[ChangeGate]) -> Self {
        let (sides, mut problems) = ([baseline, current], caveats::problems(baseline, current));
        let mut steps = vec![None];
        for step in current.iter().chain(baseline).flat_map(|run| &run.steps).map(|step| Some(step.name.as_str())) {
            if !steps.contains(&step) {
                steps.push(step);
            }
        }
        let mut rows = Vec::new();
        for (step, (_, metric)) in steps.into_iter().flat_map(|step| Metric::ALL.map(|metric| (step, metric))) {
            let is_gated =
                gates.iter().any(|ChangeGate { gate, .. }| gate.step.as_deref() == step && gate.metric == metric);
            if is_gated || OF_STEPS.contains(&metric) || metric.is_of_discovery() && step.is_none() {
                let row = Row::new(sides, step, metric, is_gated);
                rows.extend((is_gated || row.baseline.value.or(row.current.value).is_some()).then_some(row));
            }
        }
        for step in gates.iter().filter_map(|change| change.gate.step.as_deref()) {
            let mut names = current.iter().map(|run| Vec::from_iter(run.steps.iter().map(|step| step.name.as_str())));
            let lacking = names.find(|known| !known.contains(&step));
            problems.extend(
                lacking.map(|known| format!("The current run has no step `{step}`. {}", suggest(step, &known))),
            );
        }
        problems.dedup();
        let judge = |change: &ChangeGate| {
            let gate = &change.gate;
            let row = rows.iter().find(|row| row.step == gate.step && row.metric == gate.metric.name());
            let (actual, status) = match row.filter(|_| problems.is_empty()) {
                Some(row) => row.judge(change),
                None => ("the runs cannot be compared".into(), CheckStatus::Invalid),
            };
            Check::new(gate.subject(), &gate.expression, actual, status)
        };
        // Against a baseline that is as bad, such a run would keep every gate.
        let failure = current.iter().flat_map(|run| &run.failures).next();
        let failure =
            failure.map(|failure| Check::new("current", "a run that did not fail", failure, CheckStatus::Failed));
        let (gates, warnings) =
            (gates.iter().map(judge).chain(failure).collect(), caveats::warnings(baseline, current, &rows));
        Self { baseline: Side::new(baseline), current: Side::new(current), problems, warnings, rows, gates }
    }

    pub fn checklist(&self) -> Checklist {
        let comparable = match self.problems.as_slice() {
            [] => Check::new("runs", "comparable", "comparable", CheckStatus::Passed),
            problems => Check::new("runs", "comparable", problems.join(" "), CheckStatus::Invalid),
        };
        Checklist::new(&self.current.name, [comparable].into_iter().chain(self.gates.iter().cloned()).collect())
    }

    pub fn outcome(&self) -> Outcome {
        self.checklist().outcome()
    }
}
