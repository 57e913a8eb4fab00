//! Compiles a file's steps, each in the scope of what the steps before it have captured.

use std::collections::HashSet;
use std::path::PathBuf;

use mcpramp_model::answers::Answers;
use mcpramp_model::context::Context;
use mcpramp_model::limits;
use mcpramp_model::mistake::{Mistake, Position};
use mcpramp_model::mix::Weight;
use mcpramp_model::quantity::parse_duration;
use mcpramp_model::rows::Rows;
use mcpramp_model::scenario::Workflow;
use mcpramp_model::step::{Action, Input, Step};
use mcpramp_model::template::{Scope, Template, Text};

use super::fill::read;
use super::{ScenarioFile, keys};
use crate::engine::settings::{InputSettings, TargetSettings};
use crate::engine::yaml::{Placed, Scalar};
use crate::engine::{Error, files};

pub(in crate::engine) struct Compiler<'a> {
    pub(super) file: &'a ScenarioFile,
    pub(super) scope: &'a mut Scope,
    pub(super) context: &'a mut Context,
    pub(super) target: &'a TargetSettings,
    /// For steps that have none of their own.
    answers: &'a Answers,
    steps_compiled: usize,
}

/// A mistake in a step, or one in a file that a step leads to.
pub(super) type Compiled<T> = Result<T, Error>;

pub(super) fn wrong(cause: impl Into<String>, remedy: &str, at: Option<Position>) -> Error {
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
        Compiler { file: self, scope, context, target, answers, steps_compiled: 0 }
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
            let table = steps.iter().any(Step::uses_columns).then_some(0);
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

    /// `names` are those that are taken.
    pub(super) fn steps(&mut self, steps: &[Placed<keys::Step>], names: &mut HashSet<String>) -> Compiled<Vec<Step>> {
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

    pub(super) fn step(&mut self, Placed { value: keys, position }: &Placed<keys::Step>) -> Compiled<Step> {
        self.steps_compiled += 1;
        if self.steps_compiled > limits::STEPS {
            return Err(Error::Input(Mistake::too_many("steps", limits::STEPS).pointing_at(*position)));
        }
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
}
