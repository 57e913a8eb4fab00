//! Saved runs, a line each.

use std::fmt::{self, Display, Formatter};

use serde::{Deserialize, Serialize};

use crate::table::Align::{Left, Right};
use crate::table::Table;
use crate::text::{clipped, count, optional_time};
use crate::{Prologue, Report};

/// Newest first.
#[derive(Debug, Serialize)]
pub struct Listing {
    pub runs: Vec<Entry>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    pub id: String,
    pub name: String,
    /// That of its report; or `running`; or `unreadable`, and then `problem` says why.
    pub status: String,
    pub verdict: Option<String>,
    pub started_at: String,
    pub target: String,
    pub scheduled: Option<u64>,
    pub succeeded: Option<u64>,
    pub p95_ms: Option<f64>,
    pub problem: Option<String>,
}

impl Entry {
    pub const RUNNING: &str = "running";

    pub fn of(report: &Report) -> Self {
        Self {
            id: report.run.id.clone(),
            name: report.run.name.clone(),
            status: report.run.status.as_str().into(),
            verdict: Some(report.verdict().into()),
            started_at: report.run.started_at.clone(),
            target: report.plan.target.clone(),
            scheduled: Some(report.instances.scheduled),
            succeeded: Some(report.instances.succeeded),
            p95_ms: report.instances.latency_ms.p95,
            problem: None,
        }
    }

    /// To the second, in UTC.
    pub fn started(&self) -> String {
        moment(&self.started_at)
    }

    pub fn running(Prologue { run, plan, .. }: &Prologue) -> Self {
        let [id, name, started_at, target] = [&run.id, &run.name, &run.started_at, &plan.target].map(String::clone);
        Self { id, name, status: Self::RUNNING.into(), started_at, target, ..Self::default() }
    }

    pub fn unreadable(problem: String, written_at: std::time::SystemTime) -> Self {
        let started_at = humantime::format_rfc3339_millis(written_at.max(std::time::UNIX_EPOCH)).to_string();
        Self { status: "unreadable".into(), started_at, problem: Some(problem), ..Self::default() }
    }
}

/// An instant of RFC 3339, to the second.
pub(crate) fn moment(started_at: &str) -> String {
    clipped(started_at.get(..19).unwrap_or(started_at), 19).replace('T', " ")
}

impl Report {
    pub fn export_name(&self) -> String {
        let safe = |text: &str| text.chars().map(|c| if c.is_alphanumeric() { c } else { '-' }).collect::<String>();
        let (name, id) = (safe(&self.run.name), safe(&self.run.id));
        let stamp = moment(&self.run.started_at).replace(['-', ':'], "");
        // A file's name has at most 255 bytes.
        let [name, id] = [(&name, 120), (&id, 64)].map(|(text, most)| &text[..text.floor_char_boundary(most)]);
        format!("loadtest_{name}_{}_{id}.json", safe(&stamp).replace('-', "_"))
    }
}

impl Display for Listing {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        if self.runs.is_empty() {
            return writeln!(f, "There are no saved runs. Each `mcpramp run` saves one.");
        }
        let words = ["Id", "Started (UTC)", "Name", "Status", "Verdict"].map(|title| (title, Left));
        let mut table = Table::new(words.into_iter().chain([("Succeeded", Right), ("p95", Right)]));
        for run in &self.runs {
            let verdict = run.verdict.as_deref().filter(|verdict| *verdict != run.status).unwrap_or_default();
            let succeeded =
                run.succeeded.zip(run.scheduled).map(|(part, all)| format!("{}/{}", count(part), count(all)));
            let [id, name, status, verdict] = [&run.id, &run.name, &run.status, verdict].map(|text| clipped(text, 20));
            table.push([
                id,
                moment(&run.started_at),
                name,
                status,
                verdict,
                succeeded.unwrap_or_default(),
                optional_time(run.p95_ms),
            ]);
        }
        table.write(f)
    }
}
