//! The run second by second, in a bounded number of points.

use serde::{Deserialize, Serialize};

use super::{Distribution, Interval, Merge, merge_fields};

const MOST_POINTS: usize = 1200;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Timeline {
    /// How often neighbours have been merged.
    halvings: u8,
    points: Vec<Point>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Point {
    pub offered: u64,
    pub succeeded: u64,
    pub unsuccessful: u64,
    pub latency: Distribution,
    pub peak_active: u64,
    pub peak_target_memory_bytes: Option<u64>,
    target_millicore_sum: u64,
    target_cpu_readings: u64,
}

merge_fields!(Point {
    offered, succeeded, unsuccessful, latency, target_millicore_sum, target_cpu_readings;
    max: peak_active, peak_target_memory_bytes
});

impl Timeline {
    pub fn seconds_per_point(&self) -> i64 {
        1 << self.halvings.min(52)
    }

    /// Adds what the whole fleet measured in one second of the measured duration, or after it.
    pub(super) fn add(&mut self, interval: &Interval) {
        let Ok(second) = u32::try_from(interval.second).map(i64::from) else { return };
        while second / self.seconds_per_point() >= MOST_POINTS as i64 {
            self.halvings += 1;
            self.points = self.points.chunks(2).map(Point::sum).collect();
        }
        let (index, instances) = ((second / self.seconds_per_point()) as usize, interval.measured.instances());
        if index >= self.points.len() {
            self.points.last_mut().into_iter().for_each(|finished| finished.latency.pack());
            self.points.resize_with(index + 1, Point::default);
        }
        self.points[index].merge(&Point {
            offered: instances.offered,
            succeeded: instances.succeeded,
            unsuccessful: instances.unsuccessful(),
            latency: instances.latency,
            peak_active: interval.activity.peak(),
            peak_target_memory_bytes: interval.target.memory_bytes,
            target_millicore_sum: interval.target.millicores.unwrap_or(0),
            target_cpu_readings: interval.target.millicores.is_some().into(),
        });
    }

    /// Each point, with the seconds that it covers.
    pub fn points(&self) -> impl Iterator<Item = (std::ops::Range<i64>, &Point)> {
        let width = self.seconds_per_point();
        (0..MOST_POINTS as i64).map(move |index| index * width..(index + 1) * width).zip(&self.points)
    }
}

impl Point {
    fn sum(points: &[Self]) -> Self {
        let mut sum = Self::default();
        points.iter().for_each(|point| sum.merge(point));
        sum.latency.pack();
        sum
    }

    pub fn mean_target_millicores(&self) -> Option<u64> {
        self.target_millicore_sum.checked_div(self.target_cpu_readings)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::measure::InstanceTally;

    #[test]
    fn a_long_run_is_coarsened_by_merging_histograms() {
        let mut timeline = Timeline::default();
        for second in 0..2500 {
            let latency = Distribution::from_iter([second as u64 % 4 * 100]);
            let mut interval = Interval { second, ..Default::default() };
            interval.measured.workflows.push(InstanceTally { succeeded: 1, latency, ..Default::default() });
            (interval.activity.worker_peak, interval.target.millicores) =
                (second as u64, Some(second as u64 % 2 * 100));
            timeline.add(&interval);
        }
        let (seconds, point) = timeline.points().nth(10).unwrap();
        assert_eq!((seconds, point.succeeded, point.peak_active), (40..44, 4, 43));
        assert_eq!([500, 1000].map(|permille| point.latency.permille(permille)), [Some(100), Some(300)]);
        assert_eq!(point.mean_target_millicores(), Some(50));
        assert_eq!(timeline.points().map(|(_, point)| point.succeeded).sum::<u64>(), 2500);
    }
}
