//! Compiles a file's steps, each in the scope of what the steps before it have captured.

use std::collections::HashSet;
use std::path::PathBuf;

use mcpramp_model::answers::Answers;
use mcpramp_model::checks::{self, Amount, Capture, Expect, Source};
use mcpramp_model::context::Context;
use mcpramp_model::mistake::Mistake;
use mcpramp_model::mix::Weight;
use mcpramp_model::quantity::parse_duration;
use mcpramp_model::rows::Rows;
use mcpramp_model::scenario::Workflow;
use mcpramp_model::step::{Action, Input, Step};
use mcpramp_model::template::{Escape, Scope, Template, Text, Typing, Variable};
use mcpramp_model::walk::Sweep;

use super::fill::read;
use super::yaml::{Form, Placed, Scalar};
use super::{ScenarioFile, keys};
use crate::engine::settings::{InputSettings, TargetSettings};
use crate::engine::{Error, files};

pub(in crate::engine) struct Compiler<'a> {
    file: &'a ScenarioFile,
    pub(super) scope: &'a mut Scope,
    pub(super) context: &'a mut Context,
    pub(super) target: &'a TargetSettings,
    /// For steps that have none of their own.
    answers: &'a Answers,
}

/// A mistake in a step, or one in a file that a step leads to.
pub(super) type Compiled<T> = Result<T, Error>;

pub(super) fn wrong(cause: impl Into<String>, remedy: &str, at: Option<mcpramp_model::mistake::Position>) -> Error {
    Error::Input(Mistake::new(cause, remedy).pointing_at(at))
}

impl keys::Step {
    fn is_mcp(&self) -> bool {
        [&self.tool, &self.resource, &self.prompt, &self.list].iter().any(|key| key.is_some())
    }
}

impl ScenarioFile {
    pub(in crate::engine) fn compiler<'a>(
        &'a self,
        scope: &'a mut Scope,
        context: &'a mut Context,
        target: &'a TargetSettings,
        answers: &'a Answers,
    ) -> Compiler<'a> {
        Compiler { file: self, scope, context, target, answers }
    }

    pub(super) fn calls_mcp(&self) -> bool {
        let keys = &self.keys;
        let in_workflows =
            keys.workflows.iter().flat_map(|workflows| &workflows.value).flat_map(|workflow| &workflow.value.steps);
        let in_cleanup =
            keys.cleanup.iter().flat_map(|cleanup| cleanup.value.find.iter().chain([&cleanup.value.remove]));
        let once = [&keys.setup, &keys.teardown].into_iter().flatten().flatten().chain(in_cleanup);
        let mut steps = keys.steps.iter().flat_map(|steps| &steps.value).chain(in_workflows).chain(once);
        steps.any(|step| step.value.is_mcp())
            || [&keys.tool, &keys.prompt, &keys.resource, &keys.probe].iter().any(|calls| calls.is_some())
    }
}

impl Compiler<'_> {
    /// What it captures stays in scope.
    pub(in crate::engine) fn setup(&mut self) -> Compiled<Vec<Step>> {
        self.steps(self.file.keys.setup.as_deref().unwrap_or_default(), &mut HashSet::new())
    }

    pub(in crate::engine) fn teardown(&mut self) -> Compiled<Vec<Step>> {
        let steps = self.steps(self.file.keys.teardown.as_deref().unwrap_or_default(), &mut HashSet::new())?;
        // Each removes something of its own, so one that fails must not keep the others from running.
        Ok(steps.into_iter().map(|step| Step { always: true, ..step }).collect())
    }

    pub(in crate::engine) fn workflows(
        &mut self,
        data: &mut Option<PathBuf>,
    ) -> Compiled<(Vec<Workflow<Weight>>, Vec<Rows>)> {
        let (keys, rows) = (&self.file.keys, data.as_deref().map(files::read_rows).transpose()?);
        self.scope.columns = rows.as_ref().map(Rows::columns);
        let only_name = keys.name.as_ref().map_or_else(|| "main".into(), |Scalar(name)| name.clone());
        let only = keys.steps.iter().map(|steps| (&only_name, None, &steps.value, steps.position));
        let several = keys.workflows.iter().flat_map(|workflows| &workflows.value);
        let several =
            several.map(|Placed { value, position }| (&value.name.0, value.weight.as_ref(), &value.steps, *position));

        let (mut workflows, mut names, from_setup) =
            (Vec::<Workflow<_>>::new(), HashSet::new(), self.scope.captured.clone());
        for (name, weight, steps, position) in only.chain(several) {
            if steps.is_empty() {
                return Err(wrong(format!("the workflow `{}` has no steps", name.value), "Add one.", position));
            }
            if workflows.iter().any(|other| other.name == name.value) {
                return Err(wrong(
                    format!("two workflows are named `{}`", name.value),
                    "Give each its own name.",
                    position,
                ));
            }
            let weight = weight
                .map(|Scalar(weight)| read(weight, self.scope, str::parse))
                .transpose()
                .map_err(Error::Input)?
                .unwrap_or_default();
            let steps = self.steps(steps, &mut names)?;
            let table = steps
                .iter()
                .flat_map(Step::variables)
                .any(|variable| matches!(variable, Variable::Column(_)))
                .then_some(0);
            workflows.push(Workflow { name: name.value.clone(), weight, steps, table });
            self.scope.captured.clone_from(&from_setup);
        }
        if let (Some(list), true) = (&keys.workflows, workflows.is_empty()) {
            return Err(wrong("there are no workflows", "Add one, with a name and steps.", list.position));
        }
        self.scope.columns = None;
        let rows = rows.filter(|_| workflows.iter().any(|workflow| workflow.table.is_some()));
        Ok((
            workflows,
            rows.iter()
                .map(|rows| rows.with_only(self.scope.columns_in_use()))
                .collect::<Result<_, _>>()
                .map_err(Error::Input)?,
        ))
    }

    /// The steps that find a run's items, and the order to remove them. `None` if the file has no cleanup.
    pub(in crate::engine) fn cleanup(
        &mut self,
        run_id: &str,
        is_dry_run: bool,
    ) -> Compiled<Option<(Vec<Step>, Sweep)>> {
        let Some(Placed { value: keys::Cleanup { find, remove }, position }) = &self.file.keys.cleanup else {
            return Ok(None);
        };
        // A cleanup comes long after its run, and has nothing that setup captured.
        self.scope.captured.clear();
        let [next_slot, items_slot] = ["next", "items"].map(|name| self.scope.capture(name).map_err(Error::Input));
        let (next_slot, items_slot) = (next_slot?, items_slot?);
        self.scope.captured.pop();
        self.scope.pinned = vec![next_slot, items_slot];
        let mut steps = self.steps(find, &mut HashSet::new())?;
        let last_captures = steps.last_mut().map_or(&mut [][..], |step| &mut step.captures);
        if !last_captures.iter().any(|capture| capture.slot == items_slot) {
            return Err(wrong(
                "the last step of `find` does not capture `items`",
                "Add capture: {items: $.items}.",
                find.last().map_or(*position, |step| step.position),
            ));
        }
        for capture in last_captures {
            capture.amount = [(items_slot, Amount::All), (next_slot, Amount::AtMostOne)]
                .into_iter()
                .find(|(slot, _)| *slot == capture.slot)
                .map_or(capture.amount, |(_, amount)| amount);
        }
        let item_slot = self.scope.capture("item").map_err(Error::Input)?;
        let step = self.step(remove)?;
        if !step.variables().any(|variable| matches!(variable, Variable::Slot { slot, .. } if *slot == item_slot)) {
            return Err(wrong(
                "`remove` does not use ${item}, so it could remove anything",
                "Name the item, like /tickets/${item.id}.",
                remove.position,
            ));
        }
        Ok(Some((steps, Sweep { run_id: run_id.into(), items_slot, next_slot, item_slot, remove: step, is_dry_run })))
    }

    /// `names` are those that are taken.
    fn steps(&mut self, steps: &[Placed<keys::Step>], names: &mut HashSet<String>) -> Compiled<Vec<Step>> {
        let step = |placed: &Placed<keys::Step>| match &placed.value.name {
            Some(Scalar(name)) if !names.insert(name.value.clone()) => Err(wrong(
                format!("two steps are named `{}`", name.value),
                "Figures and gates go by name, so give each its own.",
                name.position,
            )),
            _ => self.step(placed),
        };
        steps.iter().map(step).collect()
    }

    fn step(&mut self, Placed { value: keys, position }: &Placed<keys::Step>) -> Compiled<Step> {
        let kinds = [
            &keys.tool,
            &keys.resource,
            &keys.prompt,
            &keys.list,
            &keys.get,
            &keys.post,
            &keys.put,
            &keys.patch,
            &keys.delete,
        ];
        let [Scalar(subject)] = kinds.into_iter().flatten().collect::<Vec<_>>()[..] else {
            return Err(wrong(
                "a step makes exactly one call",
                "Give it one of: tool, resource, prompt, list, get, post, put, patch, delete.",
                *position,
            ));
        };
        let for_http = [
            ("headers", keys.headers.is_some()),
            ("bearer", keys.bearer.is_some()),
            ("query", keys.query.is_some()),
            ("json", keys.json.is_some()),
            ("form", keys.form.is_some()),
            ("body", keys.body.is_some()),
        ];
        let for_mcp = [
            ("args", keys.args.is_some() && keys.tool.is_none() && keys.prompt.is_none()),
            ("answers", keys.answers.is_some() && !keys.is_mcp()),
        ];
        if let Some((key, _)) =
            for_http.into_iter().filter(|_| keys.is_mcp()).chain(for_mcp).find(|(_, is_given)| *is_given)
        {
            return Err(wrong(
                format!("`{key}` does not go with this kind of step"),
                "A tool or a prompt takes args; an HTTP request takes headers, bearer, query, json, form or body.",
                *position,
            ));
        }
        let step = if keys.is_mcp() {
            self.mcp_step(keys, subject).map_err(Error::Input)?
        } else {
            self.http_step(keys, subject)?
        };
        self.finish(Step { position: subject.position, ..step }, keys)
            .map_err(|mistake| Error::Input(mistake.pointing_at(*position)))
    }

    fn mcp_step(&mut self, keys: &keys::Step, subject: &Text) -> Result<Step, Mistake> {
        let action = match (&keys.tool, &keys.prompt, &keys.list) {
            (Some(_), ..) => Action::tool(&self.scope.expand(subject)?),
            (_, Some(_), _) => Action::Prompt { name: self.scope.expand(subject)? },
            (.., Some(_)) => Action::List(read(subject, self.scope, str::parse)?),
            _ => Action::Resource,
        };
        let input = match action {
            Action::Resource => Some(Input::Template(Template::uri(subject, self.scope)?)),
            _ => keys
                .args
                .as_ref()
                .map(|args| InputSettings::compile_arguments(&args.0, &action, self.scope))
                .transpose()?,
        };
        let answers =
            keys.answers.as_ref().map(|answers| InputSettings::compile_answers(&answers.0, self.scope)).transpose()?;
        Ok(Step {
            answers: answers.unwrap_or_else(|| self.answers.clone()),
            ..Step::new(action, input, self.context.timeout)
        })
    }

    /// Adds what every kind of step may have. Its own captures come into scope last.
    fn finish(&mut self, mut step: Step, keys: &keys::Step) -> Result<Step, Mistake> {
        step.name = keys.name.as_ref().map_or(step.name, |Scalar(name)| name.value.clone());
        step.always = keys.always == Some(true);
        if let Some(Scalar(timeout)) = &keys.timeout {
            step.timeout = read(timeout, self.scope, parse_duration)?;
        }
        if let Some(think) = &keys.think {
            let value = think.texts().into_iter().map(|bound| bound.value).collect::<Vec<_>>().join("..");
            step.think = Some(read(&Text { value, position: think.position }, self.scope, str::parse)?);
        }
        if let Some(expect) = &keys.expect {
            step.expect = self.expect(expect, keys.is_mcp()).map_err(|mistake| mistake.pointing_at(expect.position))?;
        }
        for (name, source) in keys.capture.iter().flat_map(|captures| &captures.0) {
            step.captures.push(
                self.capture(name, source, keys.is_mcp()).map_err(|mistake| mistake.pointing_at(source.position))?,
            );
        }
        Ok(step)
    }

    fn expect(&mut self, keys: &Placed<Form<keys::Expect>>, is_mcp: bool) -> Result<Expect, Mistake> {
        let (mut expect, mut statuses) = (Expect::default(), keys.texts());
        expect.tool_error = statuses.pop_if(|word| ["error", "tool_error"].contains(&word.value.as_str())).is_some();
        if let Form::Long(long) = &keys.value {
            (expect.tool_error, statuses) =
                (long.error == Some(true), long.status.iter().flat_map(Placed::texts).collect());
            expect.contains = long
                .contains
                .as_ref()
                .map(|Scalar(text)| Template::text(text, Escape::None, self.scope))
                .transpose()?;
            for (path, value) in long.values.iter().flat_map(|values| &values.0) {
                checks::json_path(&path.value).map_err(|mistake| path.blame(mistake))?;
                expect.values.push((path.value.clone(), Template::json(&value.0, Typing::OfValues, self.scope)?));
            }
        }
        expect.statuses =
            statuses.iter().map(|status| read(status, self.scope, parse_statuses)).collect::<Result<_, _>>()?;
        match (is_mcp, expect.tool_error, expect.statuses.is_empty()) {
            (true, _, false) => {
                Err(Mistake::new("an MCP step has no status", "For a tool that should fail, write expect: error."))
            }
            (false, true, _) => {
                Err(Mistake::new("an HTTP step has no tool error", "Expect a status, like 404 or 4xx."))
            }
            _ => Ok(expect),
        }
    }

    fn capture(&mut self, name: &Text, keys: &Placed<Form<keys::Capture>>, is_mcp: bool) -> Result<Capture, Mistake> {
        let text = |key: &Option<Scalar>| key.as_ref().map(|Scalar(text)| text.clone());
        let (path, header, regex, all) = match (&keys.value, keys.texts().as_slice()) {
            (Form::Long(long), _) => (text(&long.path), text(&long.header), text(&long.regex), long.all == Some(true)),
            (_, [path]) => (Some(path.clone()), None, None, false),
            _ => (None, None, None, false),
        };
        regex
            .iter()
            .try_for_each(|regex| checks::regex(&regex.value).map(drop).map_err(|mistake| regex.blame(mistake)))?;
        let source = match (path, header) {
            (Some(path), None) => checks::json_path(&path.value)
                .map(|_| Source::JsonPath(path.value.clone()))
                .map_err(|mistake| path.blame(mistake))?,
            (None, Some(_)) if is_mcp => {
                return Err(Mistake::new("an MCP step has no headers", "Capture by a JSONPath or a regex."));
            }
            (None, Some(header)) => Source::Header(header.value.to_lowercase()),
            (None, None) if regex.is_some() => Source::Text,
            _ => {
                return Err(Mistake::new(
                    "a capture has one source",
                    "Write a JSONPath like $.id, or {header: NAME}, or {regex: PATTERN}.",
                ));
            }
        };
        let slot = self.scope.capture(&name.value).map_err(|mistake| name.blame(mistake))?;
        Ok(Capture {
            name: name.value.clone(),
            slot,
            source,
            regex: regex.map(|regex| regex.value),
            amount: if all { Amount::All } else { Amount::One },
        })
    }
}

/// `201`, or `4xx`.
fn parse_statuses(text: &str) -> Result<std::ops::RangeInclusive<u16>, Mistake> {
    let range = match text.to_lowercase().strip_suffix("xx") {
        Some(hundreds) => {
            hundreds.parse::<u8>().ok().map(|hundreds| u16::from(hundreds) * 100).map(|first| first..=first + 99)
        }
        None => text.parse().ok().map(|status| status..=status),
    };
    range.filter(|range| (200..600).contains(range.start())).ok_or_else(|| {
        Mistake::new(format!("`{text}` is not a status"), "Write it like 201 or 4xx, or write the word error.")
    })
}
