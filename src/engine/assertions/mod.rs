//! Assertions files: what a server must offer, and runs whose gates must hold.

mod expectations;
mod file;
mod keys;

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use mcpramp_model::gate::Gate;
use mcpramp_model::mistake::Mistake;
use mcpramp_model::secrets::Redactor;
use mcpramp_model::tokens::TokenMethod;
use mcpramp_report::{Check, CheckStatus, Checklist, Inspection};

use super::series::{Partial, Series};
use super::settings::Settings;
use super::yaml::Placed;
use super::{Ask, Error, Prepared, Visit};
use expectations::{Expectations, presence};
use file::File;
use keys::{Entry, Expect};

const USUAL_FILES: [&str; 4] = ["mcpramp.yaml", "mcp-vitals.yaml", "mcp-vitals.yml", "mcp-vitals.json"];

pub struct Assertions {
    file: File,
    token_method: TokenMethod,
    /// Unless there are only scenarios, which may have no MCP server at all.
    visit: Option<(Visit, Expectations)>,
    /// One for each entry.
    runs: Vec<Prepared>,
}

impl Assertions {
    /// The first of the usual files that the working folder has.
    pub fn find() -> Result<PathBuf, Error> {
        USUAL_FILES.into_iter().map(PathBuf::from).find(|path| path.exists()).ok_or_else(|| {
            Error::Input(Mistake::new(
                format!("this folder has none of {}", USUAL_FILES.join(", ")),
                "Name the assertions file, or write one.",
            ))
        })
    }

    /// Finds every mistake that needs no server to be found. The settings override the file's server.
    pub fn read(path: &Path, settings: &Settings, ask: Ask) -> Result<Self, Error> {
        let (file, nothing) = (File::read(path)?, Expect::default());
        let (entries, expect) = (file.entries(), file.keys.expect.as_ref().unwrap_or(&nothing));
        if expect.is_empty() && !entries.iter().any(|entry| entry.value.asserts_something()) {
            return Err(
                file.blame(Mistake::new("it asserts nothing", "Add `expect`, or an entry with a limit to `latency`."))
            );
        }
        let mut ids = HashSet::new();
        if let Some(id) = entries.iter().map(|entry| &entry.value.id.0).find(|id| !ids.insert(&id.value)) {
            let twice = Mistake::new(format!("two entries have the id `{}`", id.value), "Give each its own.");
            return Err(file.blame(id.blame(twice)));
        }
        let needs_visit = !expect.is_empty() || entries.iter().any(|entry| entry.value.scenario.is_none());
        let visit = needs_visit.then(|| file.visit(settings, |scope| Expectations::new(expect, scope))).transpose()?;
        let runs = entries.iter().map(|entry| file.prepare(entry, settings, ask)).collect::<Result<_, _>>()?;
        Ok(Self { file, token_method: settings.tokens.method(), visit, runs })
    }

    /// After an error, that is a check of its own, and the entries that are left are skipped.
    pub async fn run(self, series: &mut Series<'_>) -> Partial<Checklist> {
        let (mut checks, mut found, mut ending) = (Vec::new(), None, Ok(()));
        let broken = |name: &str, error: &Error| Check::new(name, "an answer", error.to_string(), CheckStatus::Invalid);
        if let Some((visit, expectations)) = &self.visit {
            ending = visit.inspect(self.token_method, &mut series.cancels).await.map(|inspection| {
                checks = expectations.judge(found.insert(inspection));
            });
            checks.extend(ending.as_ref().err().map(|error| broken("server", error)));
        }
        for (Placed { value: entry, .. }, prepared) in self.file.entries().iter().zip(self.runs) {
            let id = &entry.id.0.value;
            let skipped = |reason: &str| Check::new(id, "-", reason, CheckStatus::Skipped);
            match entry.missing_tool(found.as_ref()) {
                _ if ending.is_err() => checks.push(skipped("not run")),
                _ if !entry.asserts_something() => checks.push(skipped("it sets no limit")),
                Some(missing) => checks.push(missing),
                None => match run_entry(id, prepared, series).await {
                    Ok(own) => checks.extend(own),
                    Err(error) => {
                        let error = self.file.locate(error, &Redactor::default());
                        checks.push(broken(id, &error));
                        ending = Err(error);
                    }
                },
            }
        }
        (Checklist::new(&self.file.path.display().to_string(), checks), ending)
    }
}

async fn run_entry(id: &str, mut prepared: Prepared, series: &mut Series<'_>) -> Result<Vec<Check>, Error> {
    let gates = &mut prepared.scenario.gates;
    let own_gates = gates.len();
    gates.extend(Gate::on_errors_beside(gates));
    let report = series.run(prepared).await?;
    // That the run went well, or kept a limit that nobody wrote, is worth a line only where there is no other.
    let is_told = |(at, check): &(usize, Check)| match at {
        _ if check.status != CheckStatus::Passed => true,
        0 => own_gates == 0 || !report.errors.is_empty(),
        _ => *at <= own_gates,
    };
    let told = report.checklist().checks.into_iter().enumerate().filter(is_told);
    Ok(told.map(|(_, check)| Check { name: format!("{id}/{}", check.name), ..check }).collect())
}

impl File {
    fn entries(&self) -> &[Placed<Entry>] {
        self.keys.latency.as_deref().unwrap_or_default()
    }
}

impl Entry {
    fn asserts_something(&self) -> bool {
        self.scenario.is_some() || self.limits().into_iter().any(Option::is_some)
    }

    fn missing_tool(&self, found: Option<&Inspection>) -> Option<Check> {
        let tool = &self.tool.as_ref()?.0.value;
        Some(presence(format!("{}/{tool}", self.id.0.value), tool, &found?.tools))
            .filter(|check| check.status == CheckStatus::Failed)
    }
}
