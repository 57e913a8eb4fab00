//! A rate that is piecewise linear in time, and its integral turned around.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::quantity::{Offset, Rate};

/// A stretch over which the rate goes in a straight line.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Segment {
    pub duration: Duration,
    pub from: Rate,
    pub to: Rate,
}

/// The area of one arrival. Doubled, so that a trapezoid needs no division.
const ARRIVAL_AREA: u128 = 2 * Rate::TICK_NANOS_PER_ARRIVAL;

impl Segment {
    pub(super) fn steady(rate: Rate, duration: Duration) -> Self {
        Self { duration, from: rate, to: rate }
    }

    fn area(&self) -> u128 {
        (self.from.ticks() + self.to.ticks()) * self.duration.as_nanos()
    }
}

/// Answers when the integral of the rate reaches a given count.
#[derive(Clone, Debug)]
pub(super) struct Curve {
    pieces: Vec<Piece>,
    area: u128,
}

/// A segment that has arrivals in it, in the units that [`Curve::time_of`] works in.
#[derive(Clone, Debug)]
struct Piece {
    start: Offset,
    last_instant: Offset,
    count_before: f64,
    per_s: f64,
    slope_per_s2: f64,
}

fn as_count(area: u128) -> f64 {
    (area / ARRIVAL_AREA) as f64 + (area % ARRIVAL_AREA) as f64 / ARRIVAL_AREA as f64
}

impl Curve {
    pub(super) fn new(mut start: Offset, segments: &[Segment]) -> Self {
        let mut curve = Self { pieces: Vec::new(), area: 0 };
        for segment in segments {
            let end = start + segment.duration;
            if segment.area() > 0 {
                let per_s = segment.from.as_per_second();
                curve.pieces.push(Piece {
                    start,
                    last_instant: end - Duration::from_nanos(1),
                    count_before: as_count(curve.area),
                    per_s,
                    slope_per_s2: (segment.to.as_per_second() - per_s) / segment.duration.as_secs_f64(),
                });
            }
            curve.area += segment.area();
            start = end;
        }
        curve
    }

    /// How many whole numbers lie below the integral. Computed in integers, so that 1.1/s for 100 s is 110.
    pub(super) fn arrivals(&self) -> u64 {
        self.area.div_ceil(ARRIVAL_AREA) as u64
    }

    pub(super) fn integral(&self) -> f64 {
        as_count(self.area)
    }

    /// When the integral reaches `count`, for `0 <= count < self.integral()`.
    pub(super) fn time_of(&self, count: f64) -> Offset {
        let after = self.pieces.partition_point(|piece| piece.count_before <= count);
        let Some(piece) = self.pieces[..after].last() else { return Offset::NEVER };
        let count = count - piece.count_before;
        if count == 0.0 {
            return piece.start;
        }
        // Solves count = rate*t + slope*t²/2 in the form that stays accurate as the slope nears zero.
        let per_s_then = (piece.per_s * piece.per_s + 2.0 * piece.slope_per_s2 * count).max(0.0).sqrt();
        let nanos = 2e9 * count / (piece.per_s + per_s_then);
        Offset(piece.start.0.saturating_add((nanos + 0.5) as i64)).min(piece.last_instant)
    }
}
