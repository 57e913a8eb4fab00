//! The report on one screen, in plain text that can be pasted anywhere.

use std::fmt::{self, Display, Formatter};

use crate::document::*;
use crate::table::Align::{Left, Right};
use crate::table::{Table, line_width, write_labelled, write_paragraph};
use crate::text::{FEW_SAMPLES, LOWER_BOUND, clipped, count, marked_time, optional_time, printable, size};
use crate::{Outcome, Percentile, Stats, breakdown};

const MOST_STEPS: usize = 12;
const MOST_ERRORS: usize = 6;
const MOST_TRACES: usize = 3;
const MOST_AGENTS: usize = 8;
const NAME_WIDTH: usize = 24;
const SHORTEST_MESSAGE: usize = 30;
const SHOWN: [Percentile; 5] = [Percentile::P50, Percentile::P95, Percentile::P99, Percentile::P999, Percentile::Max];
const MOST_BREAKDOWNS: usize = 4;

impl Display for Report {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        self.write_verdict(f)?;
        self.write_observations(f, |level| level != Level::Warning)?;
        writeln!(f)?;
        breakdown::setting(self).iter().try_for_each(|(label, line)| write_labelled(f, label, line))?;
        let (steps, agents) = (self.step_table(MOST_STEPS), self.agent_table());
        if self.has_workflows() {
            self.workflow_table().write_apart(f)?;
            write_rest(f, self.workflows.len(), MOST_STEPS)?;
        }
        steps.write_apart(f)?;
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
        self.write_traces(f)?;
        agents.write_apart(f)?;
        write_rest(f, self.agents.len(), MOST_AGENTS)?;
        let notes = [
            (steps.has(FEW_SAMPLES) || agents.has(FEW_SAMPLES)).then(|| format!("{FEW_SAMPLES} too few samples")),
            steps.has(LOWER_BOUND).then(|| format!("{LOWER_BOUND} among timeouts or drops")),
            self.discovery.as_ref().map(|_| format!("~ {}", printable(&self.token_method))),
            self.workflows
                .iter()
                .any(|workflow| self.has_workflows() && workflow.tokens_per_task.is_some())
                .then(|| "a task's tokens are an estimate".into()),
        ];
        write_paragraph(f, &notes.into_iter().flatten().collect::<Vec<_>>().join("   "))?;
        let Run { id, seed, started_at, version, .. } = &self.run;
        write_paragraph(f, &printable(&format!("mcpramp {version}, run {id}, seed {seed}, {started_at}")))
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
        let label = if self.outcome() == Outcome::Invalid { "Result".into() } else { self.verdict().to_uppercase() };
        write_labelled(f, &label, &self.summary())?;
        self.failures.iter().try_for_each(|failure| write_labelled(f, "", &printable(failure)))?;
        for GateResult { expression, shown, passed, .. } in &self.gates {
            write_labelled(
                f,
                if *passed { "Gate held" } else { "Gate FAILED" },
                &printable(&format!("{expression}: {shown}")),
            )?;
        }
        self.write_observations(f, |level| level == Level::Warning)
    }

    fn write_observations(&self, f: &mut Formatter<'_>, is_wanted: impl Fn(Level) -> bool) -> fmt::Result {
        self.further_observations().filter(|observation| is_wanted(observation.level)).try_for_each(|observation| {
            let sentences: Vec<_> =
                [&observation.text].into_iter().chain(&observation.advice).map(|text| printable(text)).collect();
            write_labelled(f, observation.level.title(), &sentences.join(" "))
        })
    }

    fn write_traces(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let mut table = Table::new([("Slowest traced", Right), ("Name", Left), ("Outcome", Left), ("Trace id", Left)]);
        let traced = self.slowest(|record| record.trace_id.is_some(), MOST_TRACES);
        for record in &traced {
            let cells = [
                optional_time(record.latency_ms),
                clipped(&record.workflow, NAME_WIDTH),
                record.outcome.as_str().into(),
            ];
            table.push(cells.into_iter().chain(record.trace_id.map(String::from)));
        }
        if traced.is_empty() { Ok(()) } else { table.write_apart(f) }
    }

    pub(crate) fn step_table(&self, most: usize) -> Table {
        let (has_workflows, has_drops) = (self.has_workflows(), self.instances.dropped > 0 && !self.has_workflows());
        let titles = ["Calls", "Failed", "Skipped", "Dropped", "Samples"]
            .map(String::from)
            .into_iter()
            .chain(SHOWN.map(Percentile::label));
        let figures = titles.chain(["Share", "Reply", "~Tokens"].map(String::from)).map(|title| (title, Right));
        let mut table =
            Table::new(std::iter::once((if has_workflows { "Step" } else { "Tool" }.to_owned(), Left)).chain(figures));
        let mut push =
            |name: &str, [calls, ok, skipped, dropped]: [u64; 4], latency: &Stats, rest: [Option<String>; 3]| {
                let unusual = [(skipped > 0).then(|| count(skipped)), has_drops.then(|| count(dropped))]
                    .map(Option::unwrap_or_default);
                let counts = [clipped(name, NAME_WIDTH), count(calls), count(calls.saturating_sub(ok))]
                    .into_iter()
                    .chain(unusual)
                    .chain([count(latency.count)]);
                table.push(
                    counts
                        .chain(SHOWN.map(|percentile| marked_time(latency, percentile)))
                        .chain(rest.map(Option::unwrap_or_default)),
                );
            };
        for step in self.steps.iter().take(most) {
            let dropped = self
                .workflows
                .iter()
                .find(|workflow| workflow.name == step.workflow)
                .map_or(0, |workflow| workflow.instances.dropped);
            let share = step.time_share.filter(|_| has_workflows).map(|share| format!("{:.0}%", share * 100.0));
            let rest =
                [share, step.response_bytes.mean.map(size), step.tokens.mean.map(|tokens| count(tokens.ceil() as u64))];
            push(&step.name, [step.count, step.ok, step.skipped, dropped], &step.latency_ms, rest);
        }
        if self.steps.len() > 1 && !has_workflows {
            let Instances { succeeded, partial, failed, dropped, ref latency_ms, .. } = self.instances;
            push("all", [succeeded + partial + failed, succeeded, 0, dropped], latency_ms, [None, None, None]);
        }
        table
    }

    /// A workflow's latency is that of its steps together, without think times.
    fn workflow_table(&self) -> Table {
        let titles = ["Instances", "Succeeded", "Partial", "Failed", "Dropped", "p50", "p95", "p99", "~Tokens a task"];
        let mut table = Table::new(std::iter::once(("Workflow", Left)).chain(titles.map(|title| (title, Right))));
        let each = self
            .workflows
            .iter()
            .take(MOST_STEPS)
            .map(|workflow| (workflow.name.as_str(), &workflow.instances, workflow.tokens_per_task));
        for (name, instances, tokens) in
            each.chain((self.workflows.len() > 1).then_some(("all", &self.instances, None)))
        {
            let counts = [instances.scheduled, instances.succeeded, instances.partial, instances.failed].map(count);
            let times = [Percentile::P50, Percentile::P95, Percentile::P99]
                .map(|percentile| marked_time(&instances.latency_ms, percentile));
            let [dropped, tokens] = [Some(instances.dropped).filter(|dropped| *dropped > 0), tokens]
                .map(|number| number.map(count).unwrap_or_default());
            table.push(
                [clipped(name, NAME_WIDTH)].into_iter().chain(counts).chain([dropped]).chain(times).chain([tokens]),
            );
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
        let classes_width = shown.iter().map(|(_, class, _)| class.len().min(NAME_WIDTH)).max().unwrap_or(0);
        // With too little room beside the others, the messages go below them.
        let [beside, below] = [names + classes_width + 15, 11].map(|taken| line_width(f).saturating_sub(taken));
        let room = if beside >= SHORTEST_MESSAGE { beside } else { below };
        let mut table = Table::new([
            ("Errors", Right),
            (if self.has_workflows() { "Step" } else { "Tool" }, Left),
            ("Class", Left),
            ("Commonest message", Left),
        ]);
        for (step, class, number) in shown {
            let example = self.errors.iter().find(|group| group.step == **step && group.class == **class);
            let message = example.map(|group| clipped(&group.message, room)).unwrap_or_default();
            table.push([count(*number), clipped(step, NAME_WIDTH), clipped(class, NAME_WIDTH), message]);
        }
        table.write_apart(f)?;
        write_rest(f, classes.len(), MOST_ERRORS)
    }

    fn agent_table(&self) -> Table {
        let figures = [
            if self.has_workflows() { "Instances" } else { "Calls" },
            "p50",
            "p99",
            "Lag p99",
            "CPU used",
            "Workers",
            "CPUs",
        ]
        .map(|title| (title, Right));
        let mut table =
            Table::new([("Agent", Left), ("Status", Left)].into_iter().chain(figures).chain([("OS", Left)]));
        let mut agents: Vec<_> = self.agents.iter().collect();
        agents.sort_by_key(|agent| agent.status != AgentStatus::Lost);
        for agent @ Agent { name, status, instances, workers, cpus, os, lag_ms, latency_ms, .. } in
            agents.into_iter().take(MOST_AGENTS)
        {
            let [p50, p99] = [Percentile::P50, Percentile::P99].map(|percentile| marked_time(latency_ms, percentile));
            let host = [self.cpu_used(agent), count(*workers), cpus.to_string(), clipped(os, NAME_WIDTH)];
            table.push(
                [clipped(name, 30), status.as_str().into(), count(*instances), p50, p99, optional_time(lag_ms.p99)]
                    .into_iter()
                    .chain(host),
            );
        }
        table
    }
}
