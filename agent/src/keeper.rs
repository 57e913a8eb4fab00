//! Decides which instances get a record or a trace, and writes those records.

use std::sync::Arc;
use std::time::Duration;

use mcpramp_model::measure::{Record, Records};
use mcpramp_model::plan::Plan;
use mcpramp_model::quantity::Offset;
use mcpramp_model::trace::{TraceId, TraceIds};

/// No worker knows how far the others have got, so each keeps this many times its share of the first instances.
const FIRST_MARGIN: f64 = 8.0;
const CHUNK_BYTES: usize = 256 << 10;
/// As many instances may be traced at once as are allowed in this time.
const TRACE_BURST: Duration = Duration::from_secs(1);

/// What was decided about an instance when it came due.
#[derive(Clone, Copy, Default)]
pub(crate) struct Marks {
    is_among_first: bool,
    is_traced: bool,
}

pub(crate) struct Keeper {
    plan: Arc<Plan>,
    step_names: Vec<String>,
    first_left: usize,
    /// The latency that an instance must pass to be among this worker's slowest.
    slow_ms: Option<f64>,
    trace_ids: TraceIds,
    trace_spacing: Duration,
    next_trace: Offset,
    lines: Vec<u8>,
}

impl Keeper {
    /// `part` is this worker's share of the instances.
    pub(crate) fn new(plan: Arc<Plan>, part: f64) -> Self {
        let spacing =
            plan.watch.traces.and_then(|traces| Duration::try_from_secs_f64((traces.most_per_s * part).recip()).ok());
        Self {
            step_names: plan.steps().map(|step| step.name.clone()).collect(),
            first_left: (plan.first_records() as f64 * (part * FIRST_MARGIN).min(1.0)).ceil() as usize,
            slow_ms: None,
            trace_ids: TraceIds::new(&plan.run_id),
            trace_spacing: spacing.unwrap_or_default(),
            next_trace: Offset::EVER,
            lines: Vec::new(),
            plan,
        }
    }

    pub(crate) fn mark(&mut self, n: u64, due: Offset) -> Marks {
        let is_among_first = self.first_left > 0;
        self.first_left -= usize::from(is_among_first);
        let is_traced =
            self.plan.watch.traces.is_some_and(|traces| {
                due + TRACE_BURST > self.next_trace && self.trace_ids.of(n).is_within(traces.share)
            });
        if is_traced {
            self.next_trace = self.next_trace.max(due) + self.trace_spacing;
        }
        Marks { is_among_first, is_traced }
    }

    pub(crate) fn trace_id(&self, n: u64, marks: Marks) -> Option<TraceId> {
        marks.is_traced.then(|| self.trace_ids.of(n))
    }

    /// Returns lines for the controller, when there are enough of them.
    pub(crate) fn keep(&mut self, record: &Record, marks: Marks, kept: &mut Records) -> Option<Vec<u8>> {
        if marks.is_among_first {
            kept.first.push(&record.without_messages());
        }
        if marks.is_traced {
            kept.traced.push(record.clone());
        }
        if record.latency_ms > self.slow_ms {
            self.slow_ms = kept.add_slow(record.without_messages()).or(self.slow_ms);
        }
        if !self.plan.watch.streams_records {
            return None;
        }
        let named = record.named(|index| &self.plan.workflows[index].name, |index| &self.step_names[index]);
        // Neither a record nor a vector has a way to refuse.
        _ = serde_json::to_writer(&mut self.lines, &named);
        self.lines.push(b'\n');
        (self.lines.len() >= CHUNK_BYTES)
            .then(|| std::mem::replace(&mut self.lines, Vec::with_capacity(CHUNK_BYTES + 1024)))
    }

    pub(crate) fn take_lines(&mut self) -> Option<Vec<u8>> {
        Some(std::mem::take(&mut self.lines)).filter(|lines| !lines.is_empty())
    }
}

#[cfg(test)]
mod tests {
    use mcpramp_model::measure::{Merge, Outcome};
    use mcpramp_model::trace::Sampling;

    use super::*;

    fn keeper(traces: Option<Sampling>) -> Keeper {
        let mut plan = Plan::sample(&Default::default()).unwrap();
        plan.watch.traces = traces;
        Keeper::new(Arc::new(plan), 0.5)
    }

    #[test]
    fn the_slowest_of_a_run_survive_whichever_interval_they_were_in() {
        let (mut keeper, mut all) = (keeper(None), Records::default());
        for second in 0..10 {
            let mut kept = Records::default();
            for n in second * 100..(second + 1) * 100 {
                let (outcome, latency_ms) = (Outcome::Succeeded, Some((n * 617 % 1000) as f64));
                let record = Record { n, workflow: 0, due_s: 0.0, outcome, latency_ms, trace_id: None, steps: vec![] };
                keeper.keep(&record, Marks::default(), &mut kept);
            }
            all.merge(&kept);
        }
        let slowest: Vec<_> = all.slowest.iter().map(|record| record.latency_ms.unwrap() as u64).collect();
        assert_eq!(slowest, (980..1000).rev().collect::<Vec<_>>());
    }

    #[test]
    fn traces_keep_to_their_share_and_their_rate() {
        let traced = |share, most_per_s| {
            let mut keeper = keeper(Some(Sampling { share, most_per_s }));
            (0..10_000).filter(|n| keeper.mark(*n, Offset(*n as i64 * 1_000_000)).is_traced).count()
        };
        assert_eq!((traced(1.0, 10.0), traced(0.0, 10.0), traced(1.0, 5000.0)), (55, 0, 10_000));
        assert!((900..1100).contains(&traced(0.1, 5000.0)));
    }
}
