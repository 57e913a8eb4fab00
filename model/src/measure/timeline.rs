//! The run second by second, in a bounded number of points.

use super::{Distribution, InstanceTally, Merge, Summary};

const MOST_POINTS: usize = 1200;

#[derive(Clone, Debug)]
pub struct Timeline {
    seconds_per_point: i64,
    points: Vec<Point>,
}

#[derive(Clone, Debug, Default)]
pub struct Point {
    pub offered: u64,
    pub succeeded: u64,
    pub unsuccessful: u64,
    pub peak_active: u64,
    /// Encoded, which is a hundredth of the size.
    latency: Option<(Vec<u8>, Summary)>,
}

impl Default for Timeline {
    fn default() -> Self {
        Self { seconds_per_point: 1, points: Vec::new() }
    }
}

impl Timeline {
    /// Adds what the whole fleet measured in one second of the measured duration.
    pub fn add(&mut self, second: i64, instances: &InstanceTally, peak_active: u64) {
        while second / self.seconds_per_point >= MOST_POINTS as i64 {
            self.seconds_per_point *= 2;
            self.points = self.points.chunks(2).map(Point::sum).collect();
        }
        let Ok(index) = usize::try_from(second.div_euclid(self.seconds_per_point)) else { return };
        self.points.resize_with(self.points.len().max(index + 1), Point::default);
        let InstanceTally { offered, succeeded, .. } = *instances;
        let latency = instances.latency.encode();
        self.points[index].merge(&Point {
            offered,
            succeeded,
            unsuccessful: instances.unsuccessful(),
            peak_active,
            latency,
        });
    }

    /// Each point, with the seconds that it covers.
    pub fn points(&self) -> impl Iterator<Item = (std::ops::Range<i64>, &Point)> {
        let width = self.seconds_per_point;
        (0..).map(move |index| index * width..(index + 1) * width).zip(&self.points)
    }
}

impl Point {
    fn sum(points: &[Self]) -> Self {
        let mut sum = Self::default();
        points.iter().for_each(|point| sum.merge(point));
        sum
    }

    pub fn latency(&self) -> Distribution {
        self.latency
            .as_ref()
            .and_then(|(bytes, summary)| Distribution::decode(bytes, *summary).ok())
            .unwrap_or_default()
    }
}

impl Merge for Point {
    fn merge(&mut self, other: &Self) {
        self.offered.merge(&other.offered);
        self.succeeded.merge(&other.succeeded);
        self.unsuccessful.merge(&other.unsuccessful);
        self.peak_active = self.peak_active.max(other.peak_active);
        let mut latency = self.latency();
        latency.merge(&other.latency());
        self.latency = latency.encode();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_run_is_coarsened_by_merging_histograms() {
        let mut timeline = Timeline::default();
        for second in 0..2500 {
            let latency = Distribution::from_iter([second as u64 % 4 * 100]);
            timeline.add(second, &InstanceTally { succeeded: 1, latency, ..Default::default() }, second as u64);
        }
        let (seconds, point) = timeline.points().nth(10).unwrap();
        assert_eq!((seconds, point.succeeded, point.peak_active), (40..44, 4, 43));
        assert_eq!([500, 1000].map(|permille| point.latency().permille(permille)), [Some(100), Some(300)]);
        assert_eq!(timeline.points().map(|(_, point)| point.succeeded).sum::<u64>(), 2500);
    }
}
