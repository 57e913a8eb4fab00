//! The timeline as charts need it: with exact ends, and finer than a second for a very short run.

use mcpramp_model::measure::{Distribution, ErrorClass, Outcome, Record};

use crate::{NamedRecord, Point, Report, Stats};

const FEW_POINTS: usize = 4;
const FINE_SLICES: usize = 30;
const LEAST_RECORDS_A_SLICE: usize = 10;

pub(super) struct Slice {
    pub(super) start_s: f64,
    pub(super) end_s: f64,
    pub(super) point: Point,
}

impl Slice {
    pub(super) fn middle_s(&self) -> f64 {
        (self.start_s + self.end_s) / 2.0
    }

    pub(super) fn per_s(&self, count: u64) -> f64 {
        count as f64 / (self.end_s - self.start_s)
    }
}

pub(super) fn slices(report: &Report) -> Vec<Slice> {
    let has_every_record = report.records.len() as u64 == report.instances.scheduled;
    let is_watched = report.timeline.iter().any(|point| point.target_memory_bytes.is_some());
    if report.timeline.len() <= FEW_POINTS && has_every_record && !is_watched {
        let fine = from_records(report);
        if fine.len() > report.timeline.len() {
            return fine;
        }
    }
    let (width, elapsed) = (report.seconds_per_point as f64, report.run.elapsed_s);
    let slice = |point: &Point| {
        let start_s = point.t_s as f64;
        let is_cut_short =
            Some(point) == report.timeline.last() && (start_s..start_s + width).contains(&elapsed) && elapsed > start_s;
        Slice { start_s, end_s: if is_cut_short { elapsed } else { start_s + width }, point: point.clone() }
    };
    report.timeline.iter().map(slice).collect()
}

fn from_records(report: &Report) -> Vec<Slice> {
    let (records, count) = (&report.records, (report.records.len() / LEAST_RECORDS_A_SLICE).clamp(1, FINE_SLICES));
    let width = records.iter().map(Record::end_s).fold(report.run.elapsed_s, f64::max).max(1e-6) / count as f64;
    let index_of = |time: f64| ((time / width) as usize).min(count - 1);
    let slice = |index: usize| {
        let (ended, start_s) =
            (|| records.iter().filter(|record| index_of(record.end_s()) == index), index as f64 * width);
        let successes = || ended().filter(|record| record.outcome == Outcome::Succeeded);
        let timed_out =
            |record: &&NamedRecord| record.steps.iter().find_map(|step| step.error) == Some(ErrorClass::Timeout);
        let times = successes()
            .chain(ended().filter(timed_out))
            .filter_map(|record| Some((record.latency_ms? * 1000.0).round() as u64));
        let latency = Stats::millis(&times.collect::<Distribution>());
        let time_in_flight =
            records.iter().map(|record| (record.end_s().min(start_s + width) - record.due_s.max(start_s)).max(0.0));
        let point = Point {
            offered: records.iter().filter(|record| index_of(record.due_s) == index).count() as u64,
            succeeded: successes().count() as u64,
            failed: ended()
                .filter(|record| !matches!(record.outcome, Outcome::Succeeded | Outcome::Interrupted))
                .count() as u64,
            active: (time_in_flight.sum::<f64>() / width - 0.05).ceil() as u64,
            p50_ms: latency.p50,
            p95_ms: latency.p95,
            p99_ms: latency.p99,
            ..Point::default()
        };
        Slice { start_s, end_s: start_s + width, point }
    };
    (0..count).map(slice).collect()
}
