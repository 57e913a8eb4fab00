//! Intervals as a busy agent would send them.

use mcpramp_model::measure::{Distribution, ErrorClass, Interval, Shape};

fn packed(values: impl Iterator<Item = u64>) -> Distribution {
    let mut distribution: Distribution = values.collect();
    distribution.pack();
    distribution
}

/// Of one workflow, in which one instance fails at its last step. Times have a long tail, from 2 ms to some seconds, and
/// so fill many buckets. Each variant has other ones.
pub(crate) fn interval(shape: Shape, instances: u64, variant: u64) -> Interval {
    let micros = |instance: u64| 2000 * 1_000_003 / (1 + (variant * instances + instance) * 7919 % 1_000_003).max(500);
    let (times, small) = (packed((1..instances).map(micros)), packed(0..instances));
    let mut interval = Interval::new(shape, 0);
    let (measured, all) = (&mut interval.measured.steps, &mut interval.measured.workflows[0]);
    (all.offered, all.succeeded, all.failed, all.latency) = (instances, instances - 1, 1, times.clone());
    for step in measured.iter_mut() {
        step.ok = instances;
        [&mut step.latency, &mut step.service, &mut step.wait].into_iter().for_each(|series| series.clone_from(&times));
        [&mut step.transfer, &mut step.response_bytes, &mut step.text_bytes]
            .into_iter()
            .for_each(|series| series.clone_from(&small));
    }
    measured[shape.steps - 1].ok -= 1;
    measured[shape.steps - 1].errors.add(ErrorClass::ToolError, 1);
    (interval.measured.lag, interval.activity.samples) = (small, vec![1; 10]);
    interval
}
