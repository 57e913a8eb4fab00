//! The geometry of a chart. Positions are in percent, so a chart stretches to any width while its text keeps its size.

use std::fmt::Write;

use askama::Template;

use crate::text::{clock, figure};

const TICKS: f64 = 5.0;

#[derive(Template)]
#[template(path = "chart.html")]
pub(super) struct Chart {
    title: &'static str,
    caption: String,
    x_ticks: Vec<Tick>,
    y_ticks: Vec<Tick>,
    right_ticks: Vec<Tick>,
    lines: Vec<Line>,
}

struct Tick {
    at: String,
    label: String,
}

struct Line {
    label: &'static str,
    class: &'static str,
    path: String,
}

pub(super) struct Series {
    pub(super) label: &'static str,
    /// Its colour and dashes in the style sheet. With `dots`, its points are not joined.
    pub(super) class: &'static str,
    /// One without a value breaks the line.
    pub(super) points: Vec<(f64, Option<f64>)>,
}

pub(super) struct Axis {
    /// Rising. The first and the last are its ends.
    ticks: Vec<(f64, String)>,
    end: f64,
    is_logarithmic: bool,
}

fn round_step(least: f64) -> f64 {
    let power = 10f64.powf(least.log10().floor());
    [1.0, 2.0, 5.0].into_iter().map(|digit| digit * power).find(|step| *step >= least).unwrap_or(10.0 * power)
}

/// Without the zeros that [`figure`] keeps.
fn plain(value: f64) -> String {
    let text = figure(value);
    if text.contains('.') { text.trim_end_matches('0').trim_end_matches('.').into() } else { text }
}

fn scaled(value: f64, units: &[(f64, &str)]) -> String {
    let unit = units.iter().rfind(|(size, _)| value >= *size * 0.999).or(units.first());
    unit.filter(|_| value > 0.0).map_or_else(|| "0".into(), |(size, name)| format!("{}{name}", plain(value / size)))
}

pub(super) fn number(value: f64) -> String {
    scaled(value, &[(1.0, ""), (1e3, "k"), (1e6, "M"), (1e9, "G")])
}

pub(super) fn millis(value: f64) -> String {
    scaled(value, &[(0.001, "µs"), (1.0, "ms"), (1e3, "s")])
}

pub(super) fn bytes(value: f64) -> String {
    scaled(value, &[(1.0, "B"), (1e3, "kB"), (1e6, "MB"), (1e9, "GB")])
}

impl Axis {
    pub(super) fn with_ticks(ticks: Vec<(f64, String)>) -> Self {
        Self { end: ticks.last().map_or(1.0, |(end, _)| *end), ticks, is_logarithmic: false }
    }

    fn stepped(step: f64, steps: f64, label: impl Fn(f64) -> String) -> Self {
        Self::with_ticks(
            (0..=steps.min(2.0 * TICKS) as u32)
                .map(|index| f64::from(index) * step)
                .map(|at| (at, label(at)))
                .collect(),
        )
    }

    /// From zero, with ticks no closer than `finest`.
    pub(super) fn linear(highest: f64, finest: f64, label: impl Fn(f64) -> String) -> Self {
        let step = round_step((highest / TICKS).max(finest));
        Self::stepped(step, (highest / step).ceil().max(1.0), label)
    }

    /// Has its ticks where those of `other` are.
    pub(super) fn beside(other: &Self, highest: f64, label: impl Fn(f64) -> String) -> Self {
        let steps = (other.ticks.len() - 1) as f64;
        Self::stepped(round_step((highest / steps).max(1.0)), steps, label)
    }

    /// Logarithmic, if the short times would otherwise be a flat line.
    pub(super) fn latency(series: &[Series]) -> Self {
        let (lowest, highest) = (values(series).fold(f64::MAX, f64::min).max(0.001), highest(series));
        if highest < 30.0 * lowest {
            return Self::linear(highest, 0.001, millis);
        }
        let powers =
            (lowest.log10().floor() as i32..=highest.log10().ceil().min(12.0) as i32).map(|power| 10f64.powi(power));
        Self { is_logarithmic: true, ..Self::with_ticks(powers.map(|at| (at, millis(at))).collect()) }
    }

    pub(super) fn time(end_s: f64) -> Self {
        const STEPS_S: [f64; 16] = [
            1.0, 2.0, 5.0, 10.0, 15.0, 30.0, 60.0, 120.0, 300.0, 600.0, 900.0, 1800.0, 3600.0, 7200.0, 21_600.0,
            43_200.0,
        ];
        let least = end_s / TICKS;
        let step = match STEPS_S.into_iter().find(|step| *step >= least) {
            _ if least <= 0.5 => round_step(least.max(1e-6)),
            step => step.unwrap_or_else(|| 86_400.0 * round_step(least / 86_400.0).max(1.0)),
        };
        let label = |at: f64| if step < 1.0 || at == 0.0 { millis(at * 1000.0) } else { clock(at) };
        Self { end: end_s, ..Self::stepped(step, (end_s / step + 1e-9).floor(), label) }
    }

    /// From 0 to 1.
    fn place(&self, value: f64) -> f64 {
        let start = self.ticks.first().map_or(0.0, |(start, _)| *start);
        let place = if self.is_logarithmic {
            (value / start).ln() / (self.end / start).ln()
        } else {
            (value - start) / (self.end - start)
        };
        if place.is_nan() { 0.0 } else { place.clamp(0.0, 1.0) }
    }

    fn marks(&self, percent: fn(f64) -> f64) -> Vec<Tick> {
        self.ticks
            .iter()
            .map(|(at, label)| Tick { at: format!("{:.2}%", percent(self.place(*at))), label: label.clone() })
            .collect()
    }
}

fn values(series: &[Series]) -> impl Iterator<Item = f64> {
    series.iter().flat_map(|series| &series.points).filter_map(|(_, value)| *value)
}

pub(super) fn highest(series: &[Series]) -> f64 {
    values(series).fold(0.0, f64::max)
}

impl Line {
    /// In thousandths. Each stretch begins with a stroke of no length, so that a lone point shows.
    fn new(series: &Series, x: &Axis, y: &Axis) -> Self {
        let (mut path, mut is_joined) = (String::new(), false);
        for &(at, value) in &series.points {
            if let Some(value) = value {
                let [across, down] = [x.place(at), 1.0 - y.place(value)].map(|place| (place * 10_000.0).round() / 10.0);
                _ = if is_joined { write!(path, "L{across} {down}") } else { write!(path, "M{across} {down}h.01") };
            }
            is_joined = value.is_some() && !series.class.contains("dots");
        }
        Self { label: series.label, class: series.class, path }
    }
}

fn upward(place: f64) -> f64 {
    100.0 * (1.0 - place)
}

impl Chart {
    /// `None` if there is nothing to draw.
    pub(super) fn new(title: &'static str, caption: &str, x: &Axis, y: &Axis, series: &[Series]) -> Option<Self> {
        values(series).next().map(|_| Self {
            title,
            caption: [caption, if y.is_logarithmic { " The scale is logarithmic." } else { "" }].concat(),
            x_ticks: x.marks(|place| 100.0 * place),
            y_ticks: y.marks(upward),
            right_ticks: Vec::new(),
            lines: series.iter().map(|series| Line::new(series, x, y)).collect(),
        })
    }

    pub(super) fn with_right(mut self, x: &Axis, right: &Axis, series: &Series) -> Self {
        self.right_ticks = right.marks(upward);
        self.lines.insert(0, Line::new(series, x, right));
        self
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn labels(axis: &Axis) -> String {
        axis.ticks.iter().map(|(_, label)| label.as_str()).collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn ticks_are_round_at_any_size() {
        assert_eq!(labels(&Axis::time(0.037)), "0 10ms 20ms 30ms");
        assert_eq!(labels(&Axis::time(420.0)), "0 2m 4m 6m");
        assert_eq!(labels(&Axis::time(86_400.0)), "0 6h 12h 18h 1day");
        assert_eq!(labels(&Axis::linear(2100.0, 1.0, number)), "0 500 1k 1.5k 2k 2.5k");
        assert_eq!(labels(&Axis::linear(0.0, 1.0, number)), "0 1");
    }

    #[test]
    fn a_line_is_drawn_to_scale_and_breaks_at_a_gap() {
        let points = vec![(0.0, Some(1.0)), (1.0, Some(10.0)), (2.0, None), (4.0, Some(100.0))];
        let series = [Series { label: "", class: "", points }];
        assert_eq!(
            Line::new(&series[0], &Axis::time(4.0), &Axis::latency(&series)).path,
            "M0 1000h.01L250 500M1000 0h.01"
        );
    }
}
