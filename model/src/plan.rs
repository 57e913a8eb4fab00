//! A scenario after checking: complete, and ready to send to agents.

use std::collections::BTreeMap;
use std::num::NonZeroU64;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::choice::Choice;
use crate::context::Context;
use crate::discovery::Discovery;
use crate::gate::Gate;
use crate::limits;
use crate::load::Load;
use crate::measure::{Shape, first_records};
use crate::mistake::{Mistake, suggest};
use crate::mix::{self, Mix, Pick, Weight};
use crate::random::Seed;
use crate::rows::{RowOrder, Rows};
use crate::scenario::{self, Caps, Scenario, Watch};
use crate::step::{Action, Input, List, Step};
use crate::tokens::TokenMethod;

pub type Workflow = scenario::Workflow<NonZeroU64>;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Plan {
    pub run_id: String,
    pub name: String,
    pub seed: Seed,
    pub context: Context,
    pub load: Load,
    pub caps: Caps,
    pub watch: Watch,
    pub workflows: Vec<Workflow>,
    pub setup: Vec<Step>,
    pub teardown: Vec<Step>,
    /// Set if the user named no tool.
    pub choice: Option<Choice>,
    pub row_order: RowOrder,
    pub first_number: u64,
    pub parameters: BTreeMap<String, serde_json::Value>,
    pub gates: Vec<Gate>,
    pub token_method: TokenMethod,
    /// What looked wrong before the load, but is no reason to refuse it.
    pub warnings: Vec<String>,
    /// These travel beside the rest, in chunks.
    #[serde(skip)]
    pub tables: Arc<[Rows]>,
    /// For each table, the first that has the same rows, if in other types. Those are drawn from as one.
    pub table_sources: Vec<usize>,
}

impl Plan {
    /// `discovery` is `None` where there is no MCP server.
    pub fn new(scenario: Scenario, discovery: Option<&Discovery>) -> Result<Self, Mistake> {
        let Scenario {
            run_id,
            name,
            seed,
            mut context,
            load,
            caps,
            mut workflows,
            answers,
            mut setup,
            mut teardown,
            mut tables,
            ..
        } = scenario;
        let mut table_sources: Vec<_> = (0..tables.len()).collect();
        let choice = discovery.filter(|_| workflows.is_empty()).map(Choice::new);
        if let Some(choice) = &choice {
            let call = |name: &String| Step {
                answers: answers.clone(),
                ..Step::new(Action::tool(name), None, context.timeout)
            };
            let steps = choice
                .chosen
                .iter()
                .map(call)
                .chain(choice.chosen.is_empty().then(|| Step::list(List::Tools, context.timeout)));
            workflows.extend(steps.map(|step| scenario::Workflow::of_one(step, Weight::default())));
        }
        if let Some((discovery, target)) = discovery.zip(context.target.as_ref()) {
            let steps = setup
                .iter_mut()
                .chain(workflows.iter_mut().flat_map(|workflow| &mut workflow.steps))
                .chain(&mut teardown);
            steps.into_iter().try_for_each(|step| discovery.complete(step, target))?;
            for workflow in &mut workflows {
                if let Some((table, fitted)) = workflow
                    .table
                    .and_then(|table| Some((table, discovery.fit_rows(workflow.steps.first()?, &tables[table])?)))
                {
                    workflow.table = Some(tables.len());
                    tables.push(fitted);
                    table_sources.push(table);
                }
            }
            context.verdict = Some(discovery.opening.verdict.clone());
        }
        mask_names(&mut workflows, &context);
        number_namesakes(&mut workflows);
        let name = name.unwrap_or_else(|| match workflows.as_slice() {
            [only] => only.name.clone(),
            all => format!("a mix of {}", all.len()),
        });
        let weights = mix::reduce(&workflows.iter().map(|workflow| workflow.weight).collect::<Vec<_>>())?;
        let weighed = |(scenario::Workflow { name, steps, table, .. }, weight)| Workflow { name, weight, steps, table };
        let workflows = workflows.into_iter().zip(weights).map(weighed).collect();
        let Scenario { watch, row_order, first_number, parameters, gates, token_method, .. } = scenario;
        let (tables, warnings) = (tables.into(), Vec::new());
        let plan = Self {
            run_id,
            name,
            seed,
            context,
            load,
            caps,
            watch,
            workflows,
            setup,
            teardown,
            choice,
            row_order,
            first_number,
            parameters,
            gates,
            token_method,
            warnings,
            tables,
            table_sources,
        };
        plan.check()?;
        plan.check_gates()?;
        Ok(plan)
    }

    /// Holds for every plan made here. An agent asks again, since it relies on this and has the plan from a peer.
    pub fn check(&self) -> Result<(), Mistake> {
        self.load.check()?;
        if self.first_number > limits::INSTANCES {
            return Err(Mistake::new(
                "the runs have too many instances",
                format!("The limit is {}.", limits::INSTANCES),
            ));
        }
        self.context.check(self.steps())?;
        mix::check_total(self.workflows.iter().map(|workflow| workflow.weight))?;
        if !(1..=limits::STEPS).contains(&self.steps().count())
            || self.workflows.iter().any(|workflow| workflow.steps.is_empty())
        {
            return Err(Mistake::new("there are no steps, or too many", format!("The limit is {}.", limits::STEPS)));
        }
        let lacks_its_rows = |workflow: &Workflow| match workflow.table {
            Some(table) => table >= self.tables.len().min(self.table_sources.len()),
            None => workflow.steps.iter().any(|step| step.input == Some(Input::Row)),
        };
        if self.workflows.iter().any(lacks_its_rows) || self.context.target.is_some() != self.context.verdict.is_some()
        {
            return Err(Mistake::new("the plan lacks its data or its discovery", "Give it a data file."));
        }
        Ok(())
    }

    fn check_gates(&self) -> Result<(), Mistake> {
        let known: Vec<_> = self.steps().map(|step| step.name.as_str()).collect();
        match self
            .gates
            .iter()
            .find_map(|gate| Some((gate, gate.step.as_deref().filter(|step| !known.contains(step))?)))
        {
            Some((gate, step)) => {
                Err(Mistake::new(format!("the gate {} names no step", gate.expression), suggest(step, &known))
                    .pointing_at(gate.position))
            }
            None => Ok(()),
        }
    }

    /// Refuses a cell that would be sent as a number, where it is in doubt as which.
    pub fn check_numbers(&self) -> Result<(), Mistake> {
        for (workflow, table) in self.workflows.iter().filter_map(|workflow| Some((workflow, workflow.table?))) {
            for input in workflow.steps.iter().filter_map(|step| step.input.as_ref()) {
                match input {
                    Input::Row => self.tables[table].check_numbers(None)?,
                    Input::Template(template) => template
                        .columns_of_numbers()
                        .try_for_each(|column| self.tables[table].check_numbers(Some(column)))?,
                }
            }
        }
        Ok(())
    }

    /// Refuses a load that would use a row twice, where each may be used only once.
    pub fn check_unique_rows(&self) -> Result<(), Mistake> {
        let mut sources = self.row_sources().into_iter().flatten().filter(|_| self.row_order == RowOrder::Unique);
        sources.try_for_each(|RowSource { table, cards, .. }| {
            let (rows, deck) = (&self.tables[table], self.mix().deck_size());
            let instances = self.load.instances().ok_or_else(|| {
                Mistake::new(
                    "unique rows need a known number of instances",
                    "Use a rate, or --requests with a warm-up that is a count.",
                )
            })?;
            let instances = self.first_number + instances;
            let needed = if cards == deck { instances } else { instances.div_ceil(deck) * cards };
            if needed > rows.count() {
                let cause = format!(
                    "with its warm-up the run needs {needed} unique rows, but {} has {}",
                    rows.file(),
                    rows.count()
                );
                return Err(Mistake::new(cause, "Add rows, or shorten the run or its warm-up."));
            }
            Ok(())
        })
    }

    /// The steps of all workflows, in the order in which measurements hold them.
    pub fn steps(&self) -> impl Iterator<Item = &Step> {
        self.workflows.iter().flat_map(|workflow| &workflow.steps)
    }

    /// Where each workflow's steps lie among [`Plan::steps`].
    pub fn step_ranges(&self) -> Vec<std::ops::Range<usize>> {
        let lengths = self.workflows.iter().map(|workflow| workflow.steps.len());
        lengths.scan(0, |next, length| Some(std::mem::replace(next, *next + length)..*next)).collect()
    }

    /// The longest that one instance can take over those of its steps that `counts` picks.
    pub fn longest_instance(&self, counts: impl Fn(&Step) -> bool) -> Duration {
        let length = |workflow: &Workflow| workflow.steps.iter().filter(|step| counts(step)).map(Step::longest).sum();
        self.workflows.iter().map(length).max().unwrap_or_default()
    }

    pub fn mix(&self) -> Mix {
        Mix::new(self.workflows.iter().map(|workflow| workflow.weight), self.seed)
    }

    /// For each workflow, where its rows come from.
    pub fn row_sources(&self) -> Vec<Option<RowSource>> {
        let source = |(index, workflow): (usize, &Workflow)| {
            let table = workflow.table?;
            let shares_it = |other: &&Workflow| {
                other.table.map(|table| self.table_sources[table]) == Some(self.table_sources[table])
            };
            let cards_of =
                |workflows: &[Workflow]| workflows.iter().filter(shares_it).map(|workflow| workflow.weight.get()).sum();
            let is_for_all = self.workflows.iter().all(|other| shares_it(&other));
            let (cards, deck): (u64, u64) =
                (cards_of(&self.workflows), self.workflows.iter().map(|each| each.weight.get()).sum());
            Some(RowSource {
                table,
                first: self.first_number / deck * cards,
                cards,
                cards_before: cards_of(&self.workflows[..index]),
                is_for_all,
            })
        };
        self.workflows.iter().enumerate().map(source).collect()
    }

    pub fn shape(&self) -> Shape {
        Shape { workflows: self.workflows.len(), steps: self.steps().count() }
    }

    pub fn first_records(&self) -> usize {
        first_records(self.workflows.iter().map(|workflow| workflow.steps.len()))
    }
}

/// Numbers the instances that draw on one table without gaps, so that no row is spent on a workflow that has no use
/// for it.
#[derive(Clone, Copy, Debug)]
pub struct RowSource {
    table: usize,
    /// How many rows earlier runs have drawn.
    first: u64,
    /// In each deck of the mix: of all the workflows that draw on the table, and of those before this one.
    cards: u64,
    cards_before: u64,
    is_for_all: bool,
}

impl RowSource {
    pub fn row(self, plan: &Plan, n: u64, pick: Pick) -> &[u8] {
        let position = if self.is_for_all { n } else { pick.deck * self.cards + self.cards_before + pick.card };
        plan.tables[self.table].draw(plan.row_order, plan.seed, self.first + position)
    }
}

fn mask_names(workflows: &mut [scenario::Workflow<Weight>], context: &Context) {
    let redactor = context.secrets.redactor();
    for scenario::Workflow { name, steps, .. } in workflows {
        let names = steps.iter_mut().map(|step| &mut step.name).chain([name]);
        names.for_each(|name| *name = redactor.redact_name(name));
    }
}

/// A tool may be called twice with different arguments, and series are keyed by name.
fn number_namesakes(workflows: &mut [scenario::Workflow<Weight>]) {
    let mut uses = std::collections::HashMap::new();
    for scenario::Workflow { name, steps, .. } in workflows {
        let is_named_after_its_step = matches!(steps.as_slice(), [only] if only.name == *name);
        for step in steps {
            let count = uses.entry(step.name.clone()).and_modify(|count| *count += 1).or_insert(1);
            if *count > 1 {
                step.name = format!("{}#{count}", step.name);
            }
            if is_named_after_its_step {
                name.clone_from(&step.name);
            }
        }
    }
}

/// A plan for tests in this crate and beyond: one workflow that gets a page of a server on loopback.
#[cfg(any(test, feature = "samples"))]
impl Plan {
    pub fn sample(load: &crate::load::LoadOptions) -> Result<Self, Mistake> {
        use crate::target::{HttpServer, parse_url};
        let origin = HttpServer::new(parse_url("localhost")?, Vec::new(), Default::default(), &mut Default::default())?;
        let context = Context { origins: vec![origin], timeout: scenario::DEFAULT_TIMEOUT, ..Context::default() };
        let request = crate::step::HttpRequest {
            method: "GET".into(),
            origin: 0,
            target: Default::default(),
            is_link: false,
            headers: Vec::new(),
        };
        let step = Step::new(crate::step::Request::Http(request), None, context.timeout);
        let workflows = vec![scenario::Workflow::of_one(step, Weight::default())];
        Self::new(
            Scenario { workflows, ..Scenario::new("0123456789abcdef".into(), Seed(1), context, load.resolve()?) },
            None,
        )
    }
}
