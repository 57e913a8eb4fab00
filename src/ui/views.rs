//! The page and its parts. The templates escape all that they are given, other than the report crate's charts.

use std::time::{Duration, Instant};

use askama::Template;
use mcpramp::engine::{Phase, Progress};
use mcpramp::model::load::{Length, Load, Users};
use mcpramp::model::measure::AgentTotals;
use mcpramp::model::quantity::show_duration;
use mcpramp::model::scenario::Scenario;
use mcpramp::report::text::{count, counted, optional_time, printable};
use mcpramp::report::{Entry, Listing, Trial, fragments};

use super::Folder;

const MOST_AGENTS: usize = 100;
/// News comes each second, unless the controller is waiting for an agent.
const SILENCE: Duration = Duration::from_secs(3);

pub(super) fn page(token: &str, folder: &Folder) -> String {
    #[derive(Template)]
    #[template(path = "page.html")]
    struct Page<'a> {
        token: &'a str,
        scenarios: Vec<String>,
        servers: Result<Vec<String>, String>,
    }
    Page { token, scenarios: folder.scenarios(), servers: folder.servers() }.to_string()
}

pub(super) fn preview(scenario: &Scenario, line: &str) -> String {
    #[derive(Template)]
    #[template(path = "preview.html")]
    struct Preview<'a> {
        total: String,
        load: &'a Load,
        chart: Option<String>,
        line: &'a str,
    }
    let load = &scenario.load;
    let instances = match load {
        Load::Open(schedule) => {
            Some(schedule.timetable(scenario.seed).measured()).map(|numbers| numbers.end - numbers.start)
        }
        Load::Closed(Users { length: Length::Instances(count), .. }) => Some(*count),
        Load::Closed(_) => None,
    };
    let lengths = || scenario.workflows.iter().map(|workflow| workflow.steps.len() as u64);
    let total = match (instances, lengths().max().unwrap_or(1)) {
        (None, _) => "As many calls as the target answers".into(),
        (Some(instances), 1) => counted(instances, "call"),
        (Some(instances), longest) => {
            let bound = if lengths().all(|length| length == longest) { "" } else { "up to " };
            format!("{}, {bound}{}", counted(instances, "instance"), counted(instances.saturating_mul(longest), "call"))
        }
    };
    Preview { total, load, chart: fragments::load_chart(load), line }.to_string()
}

pub(super) fn trial(trial: &Trial) -> String {
    #[derive(Template)]
    #[template(path = "trial.html")]
    struct Walked<'a> {
        trial: &'a Trial,
    }
    Walked { trial }.to_string()
}

pub(super) fn history(listing: &Listing) -> String {
    #[derive(Template)]
    #[template(path = "history.html")]
    struct History<'a> {
        runs: &'a [Entry],
    }
    History { runs: &listing.runs }.to_string()
}

fn tone(verdict: &str) -> &'static str {
    match verdict {
        "completed" | "passed" => "green",
        "failed" | "unreadable" => "red",
        "running" => "blue",
        "cancelled" => "grey",
        _ => "amber",
    }
}

#[derive(Default, Template)]
#[template(path = "live.html")]
pub(super) struct Live {
    pub(super) name: String,
    pub(super) subject: String,
    /// Since the warm-up began, or the measured run.
    seconds: u64,
    progress: Option<Progress>,
    heard_at: Option<Instant>,
    pub(super) is_stopping: bool,
    pub(super) charts: String,
    pub(super) agents: Vec<AgentState>,
}

pub(super) struct AgentState {
    name: String,
    loss: Option<String>,
    ended: u64,
    workers: usize,
    reconnections: u64,
}

impl AgentState {
    pub(super) fn new(&AgentTotals { ref name, ref loss, ended, workers, reconnections, .. }: &AgentTotals) -> Self {
        Self { name: name.clone(), loss: loss.clone(), ended, workers, reconnections }
    }
}

fn clock(time: Duration) -> String {
    show_duration(Duration::from_secs(time.as_secs()))
}

impl Live {
    pub(super) fn advance(&mut self, progress: &Progress) {
        let was_warming_up = self.progress.as_ref().is_some_and(|before| before.phase == Phase::Warmup);
        self.seconds = if was_warming_up && progress.phase != Phase::Warmup { 1 } else { self.seconds + 1 };
        (self.progress, self.heard_at) = (Some(progress.clone()), Some(Instant::now()));
    }

    fn trouble(&self) -> Option<String> {
        let lost = self.agents.iter().filter(|agent| agent.loss.is_some()).count();
        match self.heard_at?.elapsed() {
            silence if silence > SILENCE => {
                Some(format!("No news for {}. An agent may be out of reach.", clock(silence)))
            }
            _ => (lost > 0).then(|| {
                format!(
                    "Lost: {} of {}. The report will say what is missing.",
                    lost,
                    counted(self.agents.len() as u64, "agent")
                )
            }),
        }
    }

    fn phase(&self, progress: &Progress) -> &'static str {
        match progress.phase {
            _ if self.is_stopping => "Stopping",
            Phase::Warmup => "Warming up",
            Phase::Measuring => "Running",
            Phase::Draining => "Waiting for the last replies",
            Phase::Cooldown => "Cooling down",
        }
    }

    /// Each has a label, a figure and a colour.
    fn cards(&self, progress: &Progress) -> Vec<(&'static str, String, &'static str)> {
        let latency =
            |permille| optional_time(progress.latency.permille(permille).map(|micros| micros as f64 / 1000.0));
        vec![
            ("Elapsed", clock(Duration::from_secs(self.seconds)), ""),
            ("Remaining", progress.time_left.map_or_else(|| "-".into(), clock), ""),
            ("Completed", count(progress.succeeded + progress.unsuccessful), ""),
            ("Succeeded", count(progress.succeeded), "green"),
            ("Failed", count(progress.unsuccessful), if progress.unsuccessful > 0 { "red" } else { "" }),
            ("Active", count(progress.active), ""),
            ("Offered", format!("{}/s", count(progress.offered_per_s)), ""),
            ("Achieved", format!("{}/s", count(progress.succeeded_per_s)), ""),
            ("p50, last 5s", latency(500), ""),
            ("p95, last 5s", latency(950), ""),
            ("p99, last 5s", latency(990), ""),
            ("Max, last 5s", latency(1000), ""),
        ]
    }
}
