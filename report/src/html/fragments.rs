//! Parts of pages, for the web page to put together under the report's style sheet.

use askama::Template;
use mcpramp_model::load::{Length, Load, Users};
use mcpramp_model::measure::Totals;

use super::chart::{Axis, Chart, Series, highest, number};
use super::plots;
use super::slices::Slice;
use crate::text::printable;
use crate::{Comparison, Prologue, Report, assemble};

pub const STYLE_SHEET: &str = include_str!("../../templates/report.css");

#[derive(Template)]
#[template(path = "comparison.html")]
struct SideBySide<'a> {
    comparison: &'a Comparison,
    sides: [(&'static str, &'a Report, Vec<Chart>); 2],
}

/// The shape of a load, unless only the run can tell how long it is.
pub fn load_chart(load: &Load) -> Option<String> {
    let (label, points) = match load {
        Load::Open(schedule) => {
            let corners = schedule.segments.iter().scan(0.0, |at_s, segment| {
                let start_s = std::mem::replace(at_s, *at_s + segment.duration.as_secs_f64());
                Some([(start_s, segment.from.as_per_second()), (*at_s, segment.to.as_per_second())])
            });
            ("Starts a second", corners.flatten().collect())
        }
        Load::Closed(Users { count, length: Length::Timed { duration, ramp_up, ramp_down }, .. }) => {
            let ([end, up, down], users) =
                ([duration, ramp_up, ramp_down].map(|time| time.as_secs_f64()), *count as f64);
            ("Users", vec![(0.0, 0.0), (up, users), (end - down, users), (end, 0.0)])
        }
        Load::Closed(_) => return None,
    };
    let series =
        [Series { label, class: "blue", points: points.into_iter().map(|(at, value)| (at, Some(value))).collect() }];
    let (time, height) = (Axis::time(load.duration()?.as_secs_f64()), Axis::linear(highest(&series), 0.01, number));
    Chart::new("Shape of the load", "The warm-up comes before this.", &time, &height, &series)
        .map(|chart| chart.to_string())
}

/// The report's charts over time, for the seconds that a run has got through.
pub fn charts_so_far(prologue: &Prologue, totals: &Totals) -> String {
    let (width, now_s) =
        (totals.timeline.seconds_per_point() as f64, mcpramp_model::measure::seconds(totals.booked_until));
    let slices = assemble::timeline(prologue, totals).into_iter().map(|point| {
        let start_s = point.t_s as f64;
        Slice { start_s, end_s: start_s + width, point }
    });
    plots::over_time(&Vec::from_iter(slices.filter(|slice| slice.end_s <= now_s)))
        .iter()
        .map(Chart::to_string)
        .collect()
}

pub fn side_by_side(baseline: &Report, current: &Report) -> String {
    let comparison = Comparison::new(std::slice::from_ref(baseline), std::slice::from_ref(current), &[]);
    let sides = [("Baseline", baseline), ("Current", current)]
        .map(|(title, run)| (title, run, plots::over_time(&super::slices::slices(run))));
    SideBySide { comparison: &comparison, sides }.to_string()
}
