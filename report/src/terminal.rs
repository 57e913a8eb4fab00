//! The report on one screen, in plain text that can be pasted anywhere.

use std::fmt::{self, Display, Formatter};

use crate::document::*;
use crate::table::Align::{Left, Right};
use crate::table::{Table, WIDTH, write_labelled};
use crate::text::{
    self, FEW_SAMPLES, LOWER_BOUND, clipped, count, counted, figure, marked_time, optional_time, percent, printable,
    size,
};
use crate::{Percentile, Stats, breakdown};

const MOST_STEPS: usize = 12;
const MOST_ERRORS: usize = 6;
const MOST_AGENTS: usize = 8;
const NAME_WIDTH: usize = 24;
const SHOWN: [Percentile; 5] = [Percentile::P50, Percentile::P95, Percentile::P99, Percentile::P999, Percentile::Max];
const MOST_BREAKDOWNS: usize = 4;

impl Display for Report {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        self.write_verdict(f)?;
        writeln!(f)?;
        self.write_setting(f)?;
        let (steps, agents) = (self.step_table(), self.agent_table());
        write!(f, "\n{steps}")?;
        write_rest(f, self.steps.len(), MOST_STEPS)?;
        let breakdowns = self
            .steps
            .iter()
            .filter_map(|step| Some(format!("{}: {}", clipped(&step.name, NAME_WIDTH), breakdown::step(step)?)));
        for (index, line) in breakdowns.take(MOST_BREAKDOWNS).enumerate() {
            f.write_str(if index == 0 { "\n" } else { "" })?;
            write_labelled(f, if index == 0 { "Medians" } else { "" }, &line)?;
        }
        self.write_errors(f)?;
        write!(f, "\n{agents}")?;
        write_rest(f, self.agents.len(), MOST_AGENTS)?;
        let notes = [
            (steps.has(FEW_SAMPLES) || agents.has(FEW_SAMPLES)).then(|| format!("{FEW_SAMPLES} too few samples")),
            steps.has(LOWER_BOUND).then(|| format!("{LOWER_BOUND} among timeouts or drops")),
            Some(format!("~ {}", printable(&self.token_method))),
        ];
        writeln!(f, "\n{}", notes.into_iter().flatten().collect::<Vec<_>>().join("   "))?;
        let Run { id, seed, started_at, version, .. } = &self.run;
        writeln!(f, "{}", printable(&format!("mcpramp {version}, run {id}, seed {seed}, {started_at}")))
    }
}

fn write_rest(f: &mut Formatter<'_>, all: usize, shown: usize) -> fmt::Result {
    if all > shown { writeln!(f, "and {} more, which --json lists", all - shown) } else { Ok(()) }
}

impl Report {
    fn write_verdict(&self, f: &mut Formatter<'_>) -> fmt::Result {
        for problem in &self.validity_problems {
            write_labelled(f, "INVALID", &printable(problem))?;
        }
        let Instances { scheduled, succeeded, partial, failed, dropped, interrupted, lost, per_s, .. } = self.instances;
        let mut summary = format!(
            "{} of {} succeeded ({}), {}/s",
            count(succeeded),
            counted(scheduled, "call"),
            percent(succeeded, scheduled),
            figure(per_s)
        );
        let others = [
            (partial, "partial"),
            (failed, "failed"),
            (dropped, "dropped"),
            (interrupted, "interrupted"),
            (lost, "lost"),
        ];
        summary.extend(
            others
                .iter()
                .filter(|(number, _)| *number > 0)
                .map(|(number, fate)| format!("; {} {fate}", count(*number))),
        );
        let label = match self.outcome() {
            Outcome::Passed => "COMPLETED",
            Outcome::Failed => "FAILED",
            Outcome::Invalid => "Result",
            Outcome::Cancelled => "CANCELLED",
        };
        write_labelled(f, label, &summary)?;
        self.failures.iter().try_for_each(|failure| write_labelled(f, "", &printable(failure)))?;
        let mut warnings = self.observations.iter().filter(|observation| observation.level == Level::Warning);
        warnings.try_for_each(|warning| write_labelled(f, "Warning", &printable(&warning.text)))
    }

    fn write_setting(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let Self { plan, server, discovery, warmup, lag_ms, .. } = self;
        write_labelled(f, "Target", &format!("{} ({server})", printable(&plan.target)))?;
        let mut load = format!("{}; peak of {} in flight", printable(&plan.load), count(self.instances.peak_active));
        if warmup.scheduled > 0 {
            let failed = warmup.scheduled.saturating_sub(warmup.succeeded);
            let failed = if failed > 0 { format!(" ({} failed)", count(failed)) } else { String::new() };
            load += &format!("; {} of warm-up{failed} left out", counted(warmup.scheduled, "call"));
        }
        write_labelled(f, "Load", &load)?;
        if let Some((chosen, skipped)) = plan.choice.as_ref().map(text::choice) {
            write_labelled(f, "Chosen", &chosen)?;
            skipped.into_iter().try_for_each(|skipped| write_labelled(f, "Skipped", &skipped))?;
        }

        let [cold_start, tool_list] = discovery.lines(server);
        write_labelled(f, "Cold start", &cold_start)?;
        write_labelled(f, "First call", &optional_time(warmup.first_call_ms))?;
        write_labelled(f, "Tool list", &tool_list)?;
        let sessions = if server.transport == "stdio" { "Processes" } else { "Sessions" };
        for (label, line) in [("Connections", breakdown::connections(self)), (sessions, breakdown::sessions(self))] {
            line.into_iter().try_for_each(|line| write_labelled(f, label, &line))?;
        }
        let lags = [Percentile::P50, Percentile::P99, Percentile::Max]
            .map(|at| format!("{} {}", at.label(), optional_time(lag_ms.at(at))));
        write_labelled(f, "Lag", &format!("{} (how late calls started; part of their latency)", lags.join(", ")))
    }

    fn step_table(&self) -> Table {
        let titles = ["Calls", "Failed", "Samples"].map(String::from).into_iter().chain(SHOWN.map(Percentile::label));
        let figures = titles.chain(["Size".into(), "~Tokens".into()]).map(|title| (title, Right));
        let mut table = Table::new(std::iter::once(("Tool".to_owned(), Left)).chain(figures));
        let mut push = |name: &str, calls: u64, ok: u64, latency: &Stats, sizes: [Option<String>; 2]| {
            let counts =
                [clipped(name, NAME_WIDTH), count(calls), count(calls.saturating_sub(ok)), count(latency.count)];
            let times = SHOWN.map(|percentile| marked_time(latency, percentile));
            table.push(counts.into_iter().chain(times).chain(sizes.map(Option::unwrap_or_default)));
        };
        for step in self.steps.iter().take(MOST_STEPS) {
            let sizes =
                [step.response_bytes.mean.map(size), step.tokens.mean.map(|tokens| count(tokens.ceil() as u64))];
            push(&step.name, step.count, step.ok, &step.latency_ms, sizes);
        }
        if self.steps.len() > 1 {
            let Instances { succeeded, partial, failed, latency_ms, .. } = &self.instances;
            push("all", succeeded + partial + failed, *succeeded, latency_ms, [None, None]);
        }
        table
    }

    /// One row for each step and class, with its commonest message.
    fn write_errors(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let by_step = self
            .steps
            .iter()
            .flat_map(|step| step.errors.iter().map(move |(class, number)| (&step.name, class, *number)));
        let mut classes: Vec<_> = by_step.collect();
        if classes.is_empty() {
            return Ok(());
        }
        classes.sort_by_key(|(.., number)| std::cmp::Reverse(*number));
        let shown = &classes[..classes.len().min(MOST_ERRORS)];
        let names = shown.iter().map(|(step, ..)| step.len().min(NAME_WIDTH)).max().unwrap_or(0).max(4);
        let room =
            WIDTH - names - shown.iter().map(|(_, class, _)| class.len().min(NAME_WIDTH)).max().unwrap_or(0) - 15;
        let mut table = Table::new([("Errors", Right), ("Tool", Left), ("Class", Left), ("Commonest message", Left)]);
        for (step, class, number) in shown {
            let example = self.errors.iter().find(|group| group.step == **step && group.class == **class);
            let message = example.map(|group| clipped(&group.message, room)).unwrap_or_default();
            table.push([count(*number), clipped(step, NAME_WIDTH), clipped(class, NAME_WIDTH), message]);
        }
        write!(f, "\n{table}")?;
        write_rest(f, classes.len(), MOST_ERRORS)
    }

    fn agent_table(&self) -> Table {
        let figures = ["Calls", "p50", "p99", "Lag p99", "Workers", "CPUs"].map(|title| (title, Right));
        let mut table =
            Table::new([("Agent", Left), ("Status", Left)].into_iter().chain(figures).chain([("OS", Left)]));
        let mut agents: Vec<_> = self.agents.iter().collect();
        agents.sort_by_key(|agent| agent.status != AgentStatus::Lost);
        for Agent { name, status, instances, workers, cpus, os, lag_ms, latency_ms } in
            agents.into_iter().take(MOST_AGENTS)
        {
            let status = if *status == AgentStatus::Lost { "lost" } else { "finished" };
            let [p50, p99] = [Percentile::P50, Percentile::P99].map(|percentile| marked_time(latency_ms, percentile));
            let host = [count(*workers), cpus.to_string(), clipped(os, NAME_WIDTH)];
            table.push(
                [clipped(name, 30), status.into(), count(*instances), p50, p99, optional_time(lag_ms.p99)]
                    .into_iter()
                    .chain(host),
            );
        }
        table
    }
}
