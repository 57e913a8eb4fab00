//! A search for capacity as one page.

use askama::Template;

use super::chart::{self, Axis, Chart, Series};
use crate::text::printable;
use crate::{Capacity, Limit, RateTrial, Verdict};

#[derive(Template)]
#[template(path = "capacity.html")]
struct Page<'a> {
    capacity: &'a Capacity,
    tone: &'static str,
    charts: Vec<Chart>,
}

impl Capacity {
    pub fn to_html(&self) -> String {
        let tone = match (self.sustained_per_s, self.limited_by) {
            (Some(_), Some(Limit::Target | Limit::MaxRate)) => "green",
            (None, Some(Limit::Target)) => "red",
            _ => "amber",
        };
        Page { capacity: self, tone, charts: self.charts() }.to_string()
    }

    fn charts(&self) -> Vec<Chart> {
        let mut trials: Vec<_> = self.trials.iter().filter(|trial| trial.verdict != Verdict::Generator).collect();
        trials.sort_by(|a, b| a.rate_per_s.total_cmp(&b.rate_per_s));
        let series = |label, class, value: fn(&RateTrial) -> Option<f64>| Series {
            label,
            class,
            points: trials.iter().map(|trial| (trial.rate_per_s, value(trial))).collect(),
        };
        let latency = [
            series("p50", "blue", |trial| trial.latency_ms.p50),
            series("p99", "violet", |trial| trial.latency_ms.p99),
            series("Held", "green dots", |trial| trial.latency_ms.p99.filter(|_| trial.verdict == Verdict::Held)),
            series("Failed", "red dots", |trial| trial.latency_ms.p99.filter(|_| trial.verdict == Verdict::Failed)),
        ];
        let rates = [
            series("Offered", "grey dashed", |trial| Some(trial.rate_per_s)),
            series("Achieved", "blue", |trial| Some(trial.achieved_per_s)),
            series("Held", "green dots", |trial| (trial.verdict == Verdict::Held).then_some(trial.achieved_per_s)),
            series("Failed", "red dots", |trial| (trial.verdict == Verdict::Failed).then_some(trial.achieved_per_s)),
        ];
        let rate = Axis::linear(chart::highest(&rates), 0.001, chart::number);
        [
            Chart::new(
                "Latency against rate",
                "Each trial, by the rate that it offered a second.",
                &rate,
                &Axis::latency(&latency),
                &latency,
            ),
            Chart::new(
                "Achieved against offered",
                "Successes a second. The lines part where the target falls behind.",
                &rate,
                &rate,
                &rates,
            ),
        ]
        .into_iter()
        .flatten()
        .collect()
    }
}
