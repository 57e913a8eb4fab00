//! Which charts a report has, and what is in each.

use super::chart::{Axis, Chart, Series, bytes, highest, number};
use super::slices::{Slice, slices};
use crate::Report;
use crate::assemble::distribution;

const STEPS_TO_A_NINE: u32 = 40;

fn series(
    label: &'static str,
    class: &'static str,
    slices: &[&Slice],
    value: impl Fn(&Slice) -> Option<f64>,
) -> Series {
    Series { label, class, points: slices.iter().map(|slice| (slice.middle_s(), value(slice))).collect() }
}

fn time_axis(slices: &[Slice]) -> Axis {
    Axis::time(slices.last().map_or(1.0, |slice| slice.end_s))
}

/// A sliver at the end has too few instances to give a rate or a percentile.
fn whole(slices: &[Slice]) -> Vec<&Slice> {
    let width = |slice: &Slice| slice.end_s - slice.start_s;
    slices.iter().filter(|slice| width(slice) >= width(&slices[0]) / 2.0).collect()
}

/// Those that need nothing but the timeline.
pub(super) fn over_time(slices: &[Slice]) -> Vec<Chart> {
    let (time, all, whole) = (time_axis(slices), Vec::from_iter(slices), whole(slices));
    [timeline(&time, &all), rates(&time, &whole), percentiles(&time, &whole)].into_iter().flatten().collect()
}

pub(super) fn charts(report: &Report) -> Vec<Chart> {
    let slices = slices(report);
    let (time, all) = (time_axis(&slices), Vec::from_iter(&slices));
    let rest =
        [latency_by_rate(report, &whole(&slices)), percentile_curve(report), memory(&time, &all), cpu(&time, &all)];
    over_time(&slices).into_iter().chain(rest.into_iter().flatten()).collect()
}

fn timeline(time: &Axis, slices: &[&Slice]) -> Option<Chart> {
    let cumulative = |label, class, count: fn(&Slice) -> u64| {
        let sums = slices.iter().scan(0.0, |sum, slice| {
            *sum += count(slice) as f64;
            Some((slice.end_s, Some(*sum)))
        });
        Series { label, class, points: slices.first().map(|_| (0.0, Some(0.0))).into_iter().chain(sums).collect() }
    };
    let sums = [
        cumulative("Succeeded", "green", |slice| slice.point.succeeded),
        cumulative("Failed, partial or dropped", "red", |slice| slice.point.failed),
    ];
    let active = [series("Active (right)", "blue dashed", slices, |slice| Some(slice.point.active as f64))];
    let left = Axis::linear(highest(&sums), 1.0, number);
    let chart =
        Chart::new("Timeline", "Successes and failures so far, and how many were in flight.", time, &left, &sums)?;
    Some(chart.with_right(time, &Axis::beside(&left, highest(&active), number), &active[0]))
}

fn rates(time: &Axis, slices: &[&Slice]) -> Option<Chart> {
    let rates = [
        series("Achieved", "green", slices, |slice| Some(slice.per_s(slice.point.succeeded))),
        series("Offered", "grey dashed", slices, |slice| Some(slice.per_s(slice.point.offered))),
    ];
    let caption = "Per second. Successes trail offers by as long as they take, think time included; any further gap is failures or a backlog.";
    Chart::new("Offered and achieved rate", caption, time, &Axis::linear(highest(&rates), 0.01, number), &rates)
}

fn percentiles(time: &Axis, slices: &[&Slice]) -> Option<Chart> {
    let times = [
        series("p50", "blue", slices, |slice| slice.point.p50_ms),
        series("p95", "amber", slices, |slice| slice.point.p95_ms),
        series("p99", "violet", slices, |slice| slice.point.p99_ms),
    ];
    Chart::new(
        "Percentiles over time",
        "Of the successes and timeouts that ended then.",
        time,
        &Axis::latency(&times),
        &times,
    )
}

fn latency_by_rate(report: &Report, slices: &[&Slice]) -> Option<Chart> {
    let under_load = || slices.iter().filter(|slice| slice.point.offered > 0);
    let dots = |label, class, value: fn(&Slice) -> Option<f64>| Series {
        label,
        class,
        points: under_load().map(|slice| (slice.per_s(slice.point.offered), value(slice))).collect(),
    };
    let times =
        [dots("p50", "blue dots", |slice| slice.point.p50_ms), dots("p95", "amber dots", |slice| slice.point.p95_ms)];
    let top = under_load().map(|slice| slice.per_s(slice.point.offered)).fold(0.0, f64::max);
    let rates = Axis::linear(top * 1.02, 0.01, |rate| format!("{}/s", number(rate)));
    let caption = match report.plan.stages.iter().any(|stage| stage.from_per_s != stage.to_per_s) {
        true => "Each dot is a moment of the run. Where they turn upward, the target is full.",
        false => "Each dot is a moment of the run. A ramped rate would spread them into a curve.",
    };
    Chart::new("Latency against rate", caption, &rates, &Axis::latency(&times), &times)
}

/// Each step to the right is another nine, as far as there are samples for it.
fn percentile_curve(report: &Report) -> Option<Chart> {
    let latency = distribution(report.histograms.latency_us.as_ref());
    let nines = latency.count().checked_ilog10()?.clamp(1, 5);
    let point = |step: u32| {
        let nine = f64::from(step) / f64::from(STEPS_TO_A_NINE);
        let rank = (latency.count() as f64 * (1.0 - 0.1f64.powf(nine)) - 1e-6).ceil() as u64;
        (nine, latency.at_rank(rank).map(|micros| micros as f64 / 1000.0))
    };
    let curve =
        [Series { label: "Latency", class: "blue", points: (0..=nines * STEPS_TO_A_NINE).map(point).collect() }];
    let labels = ["min", "p90", "p99", "p99.9", "p99.99", "p99.999"];
    let axis = Axis::with_ticks((0..=nines).map(f64::from).zip(labels.map(String::from)).collect());
    Chart::new("Percentile curve", "The whole run, with its tail spread out.", &axis, &Axis::latency(&curve), &curve)
}

fn memory(time: &Axis, slices: &[&Slice]) -> Option<Chart> {
    let memory =
        [series("Memory", "violet", slices, |slice| slice.point.target_memory_bytes.map(|bytes| bytes as f64))];
    Chart::new(
        "The target's memory",
        "Through the load and any cooldown.",
        time,
        &Axis::linear(highest(&memory), 1.0, bytes),
        &memory,
    )
}

fn cpu(time: &Axis, slices: &[&Slice]) -> Option<Chart> {
    let cpu = [series("CPU", "amber", slices, |slice| slice.point.target_cores.map(|cores| cores * 100.0))];
    let axis = Axis::linear(highest(&cpu), 1.0, |percent| format!("{percent}%"));
    Chart::new("The target's CPU", "100% is one core.", time, &axis, &cpu)
}
