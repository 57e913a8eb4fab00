//! The report as one page, which needs no script, font or network. The templates escape all that they are given.

mod capacity;
mod chart;
pub mod fragments;
mod plots;
mod slices;

use askama::Template;
use mcpramp_model::measure::SLOWEST_RECORDS;

use crate::listing::moment;
use crate::text::{
    self, FEW_SAMPLES, LOWER_BOUND, count, figure, marked_time, optional_time, percent, printable, size,
};
use crate::{
    Agent, AgentStatus, Cost, Instances, NamedRecord, Observation, Outcome, Percentile, Report, Stats, Step, breakdown,
};
use chart::Chart;

const MOST_AGENTS: usize = 100;
const MOST_ERRORS: usize = 50;
const MOST_DEFINITIONS: usize = 10;

#[derive(Template)]
#[template(path = "report.html")]
struct Page<'a> {
    report: &'a Report,
    charts: Vec<Chart>,
}

struct Card {
    label: &'static str,
    value: String,
    note: String,
    /// A colour of the style sheet, or none.
    tone: &'static str,
}

struct Bar {
    name: String,
    /// Of the longest, in percent.
    length: String,
    text: String,
}

fn bars(rows: Vec<(&str, f64, String)>) -> Vec<Bar> {
    let longest = rows.iter().map(|(_, value, _)| *value).fold(f64::MIN_POSITIVE, f64::max);
    rows.into_iter()
        .map(|(name, value, text)| Bar {
            name: printable(name),
            length: format!("{:.1}", 100.0 * value / longest),
            text,
        })
        .collect()
}

/// A sentence in pieces, each with whether it stood between backticks.
fn marked_up(text: &str) -> Vec<(String, bool)> {
    let is_paired = text.matches('`').count().is_multiple_of(2);
    text.split(|c| is_paired && c == '`').map(printable).zip([false, true].into_iter().cycle()).collect()
}

impl Report {
    pub fn to_html(&self) -> String {
        Page { report: self, charts: plots::charts(self) }.to_string()
    }
}

impl Page<'_> {
    fn tone(&self) -> &'static str {
        match self.report.outcome() {
            Outcome::Passed
                if self.observations().iter().all(|observation| observation.level != crate::Level::Warning) =>
            {
                "green"
            }
            Outcome::Failed => "red",
            Outcome::Cancelled => "grey",
            _ => "amber",
        }
    }

    fn observations(&self) -> Vec<&Observation> {
        self.report.further_observations().collect()
    }

    fn cards(&self) -> Vec<Card> {
        let all @ Instances { scheduled, latency_ms: latency, .. } = &self.report.instances;
        let card = |label, value, note: &str| Card { label, value, note: note.into(), tone: "" };
        let share = |label, number: u64, tone| Card {
            tone: if number > 0 { tone } else { "" },
            ..card(label, count(number), &percent(number, *scheduled))
        };
        let at = |label, percentile| {
            let value = marked_time(latency, percentile);
            let note = if value.contains(LOWER_BOUND) {
                "a lower bound"
            } else if value.contains(FEW_SAMPLES) {
                "too few samples"
            } else {
                ""
            };
            card(label, value, note)
        };
        let bounded = |label, millis: Option<f64>, is_lower_bound| match millis {
            Some(millis) if is_lower_bound => {
                card(label, format!("{LOWER_BOUND}{}", text::time(millis)), "a lower bound")
            }
            _ => card(label, optional_time(millis), ""),
        };
        let unsent = all.outcomes().into_iter().skip(3).filter(|(_, number)| *number > 0);
        let unsent: Vec<_> = unsent.map(|(outcome, number)| format!("{} {outcome}", count(number))).collect();
        vec![
            card(
                "Total",
                count(*scheduled),
                &if unsent.is_empty() { format!("{}s", self.report.unit()) } else { unsent.join(", ") },
            ),
            share("Succeeded", all.succeeded, "green"),
            share("Failed", all.failed, "red"),
            share("Partial", all.partial, "amber"),
            card("Throughput", format!("{}/s", figure(all.per_s)), "successes"),
            card("Peak active", count(all.peak_active), "in flight"),
            bounded("Min", latency.min, all.succeeded == 0),
            at("Median", Percentile::P50),
            bounded("Mean", latency.mean, !latency.lower_bounds.is_empty()),
            at("p95", Percentile::P95),
            at("p99", Percentile::P99),
            at("Max", Percentile::Max),
        ]
    }

    fn step_bars(&self) -> Vec<Bar> {
        let bar = |(step, share): (&'_ Step, f64)| {
            let mean = step.latency_ms.mean.map(|mean| format!("mean {}", text::time(mean)));
            format!("{:.0}% · {}", share * 100.0, mean.unwrap_or_else(|| "no success".into()))
        };
        bars(self.report.time_shares().map(|each| (each.0.name.as_str(), each.1, bar(each))).collect())
    }

    fn result_bars(&self) -> Vec<Bar> {
        let row = |step: &'_ Step| {
            Some((
                step.tokens.mean?,
                format!("~{} · {}", count(step.tokens.mean?.ceil() as u64), size(step.text_bytes.mean?)),
            ))
        };
        bars(
            self.report
                .steps
                .iter()
                .filter_map(|step| row(step).map(|(tokens, text)| (step.name.as_str(), tokens, text)))
                .collect(),
        )
    }

    fn definition_bars(&self) -> Vec<Bar> {
        let mut costs: Vec<&Cost> =
            self.report.discovery.iter().flat_map(|found| &found.tools_list.definitions).collect();
        costs.sort_by_key(|cost| std::cmp::Reverse(cost.tokens));
        let largest = costs.into_iter().take(MOST_DEFINITIONS);
        bars(
            largest
                .map(|cost| {
                    (
                        cost.name.as_str(),
                        cost.tokens as f64,
                        format!("~{} · {}", count(cost.tokens), size(cost.bytes as f64)),
                    )
                })
                .collect(),
        )
    }

    fn times(&self, stats: &Stats) -> [String; 4] {
        [Percentile::P50, Percentile::P95, Percentile::P99, Percentile::Max]
            .map(|percentile| marked_time(stats, percentile))
    }

    fn agents(&self) -> Vec<&Agent> {
        let mut agents: Vec<_> = self.report.agents.iter().collect();
        agents.sort_by_key(|agent| agent.status != AgentStatus::Lost);
        agents.truncate(MOST_AGENTS);
        agents
    }

    fn clock(&self, agent: &Agent) -> String {
        let sign = if agent.clock_offset_ms < 0.0 { '-' } else { '+' };
        format!("{sign}{} ±{}", text::time(agent.clock_offset_ms.abs()), text::time(agent.clock_uncertainty_ms))
    }

    fn slowest(&self) -> [(&'static str, Vec<&NamedRecord>); 2] {
        [
            ("Slowest", self.report.slowest(|_| true, SLOWEST_RECORDS / 2)),
            ("Slowest of those traced", self.report.slowest(|record| record.trace_id.is_some(), SLOWEST_RECORDS / 2)),
        ]
    }

    /// What is left to say of a record: its error, or else the step that took longest.
    fn remark(&self, record: &NamedRecord) -> String {
        let failed = record.steps.iter().find_map(|step| Some(format!("{} in {}", step.error?, step.name)));
        let longest =
            record.steps.iter().filter(|_| record.steps.len() > 1).max_by(|a, b| a.latency_ms.total_cmp(&b.latency_ms));
        let longest = longest.map(|step| format!("{} in {}", text::time(step.latency_ms), step.name));
        printable(
            &[Some(record.outcome.as_str().into()), failed.or(longest)]
                .into_iter()
                .flatten()
                .collect::<Vec<_>>()
                .join(": "),
        )
    }

    fn breakdowns(&self) -> Vec<(String, String)> {
        self.report.steps.iter().filter_map(|step| Some((printable(&step.name), breakdown::step(step)?))).collect()
    }
}

#[cfg(test)]
mod tests {
    use mcpramp_model::measure::{ErrorClass, ErrorGroup, Failure};

    use crate::simulation::Simulation;

    #[test]
    fn what_a_target_or_a_user_wrote_stays_text() {
        let hostile = "</style></title><img src=x onerror='alert(1)'>\u{202e}";
        let mut run = Simulation::new("10 2s").with_steps(&[hostile]);
        run.plan.name = hostile.into();
        let page = run
            .run(|call| call.failure = (call.n > 9).then(|| (ErrorClass::ToolError, hostile.into())))
            .report()
            .to_html();
        assert!(page.contains("[10]") && page.contains("alert(1)"));
        assert!(!page.contains("<img") && !page.contains('\u{202e}') && page.matches("</style>").count() == 1);
    }

    #[test]
    fn neither_a_day_nor_a_million_messages_make_a_large_report() {
        let mut run = Simulation::new("1/m 24h").run(|_| {});
        let [json, html] = [serde_json::to_string(&run.report()).unwrap().len(), run.report().to_html().len()];
        for index in 0..1_000_000u32 {
            let message =
                [0, 5, 10, 15].map(|shift| char::from(b'A' + (index >> shift & 31) as u8)).into_iter().collect();
            let example = Failure { class: ErrorClass::ToolError, message };
            run.totals.measured.errors.add(ErrorGroup { step: 0, example, count: 1 });
        }
        let report = run.report();
        assert_eq!((report.errors.len(), report.errors.iter().map(|group| group.count).sum::<u64>()), (200, 1_000_000));
        assert!(
            html < 200_000
                && report.to_html().len() < html + 10_000
                && serde_json::to_string(&report).unwrap().len() < json + 20_000
        );
    }

    #[test]
    fn the_lines_of_a_short_run_come_from_its_records_and_add_up() {
        let report = Simulation::new("400 1s")
            .run(|call| call.failure = call.n.is_multiple_of(4).then(|| (ErrorClass::Expect, "no".into())))
            .report();
        let slices = super::slices::slices(&report);
        let sum = |of: fn(&crate::Point) -> u64| slices.iter().map(|slice| of(&slice.point)).sum::<u64>();
        assert_eq!(
            (slices.len(), sum(|point| point.offered), sum(|point| point.succeeded), sum(|point| point.failed)),
            (30, 400, 300, 100)
        );
    }
}
