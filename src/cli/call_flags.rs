//! Flags that say what to call.

use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::ArgMatches;
use mcpramp::engine::{Error, files};
use mcpramp::model::answers::Answers;
use mcpramp::model::mistake::Mistake;
use mcpramp::model::mix::Weight;
use mcpramp::model::rows::Rows;
use mcpramp::model::step::{Action, Input, List, Step};
use mcpramp::model::template::{Scope, Template, Typing};

use super::usage;

#[derive(clap::Args)]
#[command(next_help_heading = "What to call")]
pub(super) struct CallFlags {
    /// A tool to call; repeat it for a weighted mix [default: the read-only tools that need no arguments from you]
    #[arg(long = "tool", value_name = "NAME[=WEIGHT]", value_parser = weighted_name)]
    tools: Vec<(String, Weight)>,
    /// A prompt to get; repeatable
    #[arg(long = "prompt", value_name = "NAME[=WEIGHT]", value_parser = weighted_name)]
    prompts: Vec<(String, Weight)>,
    /// A resource to read, with variables as in --args; repeatable
    #[arg(long = "resource", value_name = "URI")]
    resources: Vec<String>,
    /// A list to read, with all its pages; repeatable
    #[arg(long = "probe", value_name = "LIST", value_enum)]
    probes: Vec<Probe>,
    /// Arguments, with ${n} and ${run} in their strings; once for all tools and prompts, or once for each
    #[arg(long, value_name = "JSON|@FILE", conflicts_with = "args_files")]
    args: Vec<String>,
    /// Arguments as JSON Lines, a row for each call; once for all tools and prompts, or once for each
    #[arg(long = "args-file", value_name = "FILE")]
    args_files: Vec<PathBuf>,
    #[command(flatten)]
    pub(super) input: InputFlags,
}

/// What `run` and `call` have in common.
#[derive(clap::Args)]
pub(super) struct InputFlags {
    /// What to fill the server's forms with, like '{"approval":{"sure":true}}' [default: their own defaults]
    #[arg(long, value_name = "JSON|@FILE")]
    answers: Option<String>,
    /// Send arguments even if they do not fit the schema
    #[arg(long)]
    pub(super) no_validate: bool,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Probe {
    #[value(name = "listTools")]
    Tools,
    #[value(name = "listResources")]
    Resources,
    #[value(name = "listResourceTemplates")]
    ResourceTemplates,
    #[value(name = "listPrompts")]
    Prompts,
}

fn weighted_name(text: &str) -> Result<(String, Weight), Mistake> {
    match text.rsplit_once('=') {
        Some((name, weight)) => Ok((name.into(), weight.parse()?)),
        None => Ok((text.into(), Weight::default())),
    }
}

/// Compiles the JSON that a flag holds, or that is in the file which it names after an `@`.
fn json_or_file<T>(flag: &str, value: &str, compile: impl FnOnce(&str) -> Result<T, Mistake>) -> Result<T, Error> {
    match value.strip_prefix('@') {
        Some(path) => compile(&files::read_text(path.as_ref())?).map_err(|mistake| Error::Input(mistake.at(path))),
        None => compile(value).map_err(|mistake| Error::Usage(mistake.at(flag))),
    }
}

pub(super) fn arguments(args: &str, action: &Action, scope: &mut Scope) -> Result<Input, Error> {
    let typing = if matches!(action, Action::Prompt { .. }) { Typing::Strings } else { Typing::OfValues };
    json_or_file("--args", args, |json| Template::json_object(json, typing, scope)).map(Input::Template)
}

pub(super) fn resource_step(uri: &str, timeout: Duration, scope: &mut Scope) -> Result<Step, Error> {
    let template = Template::json_string(uri, scope).map_err(|mistake| Error::Usage(mistake.at("--resource")))?;
    Ok(Step {
        name: scope.secrets.redactor().redact(uri).into(),
        ..Step::new(Action::Resource, Some(Input::Template(template)), timeout)
    })
}

impl InputFlags {
    pub(super) fn answers(&self, scope: &mut Scope) -> Result<Answers, Error> {
        let compile = |json: &str| Answers::new(Template::json_object(json, Typing::OfValues, scope)?.constant()?);
        self.answers.as_ref().map_or(Ok(Answers::default()), |answers| json_or_file("--answers", answers, compile))
    }
}

impl CallFlags {
    pub(super) fn input_paths(&self) -> impl Iterator<Item = &Path> {
        let documents =
            self.args.iter().chain(&self.input.answers).filter_map(|value| value.strip_prefix('@')).map(Path::new);
        documents.chain(self.args_files.iter().map(PathBuf::as_path))
    }

    pub(super) fn tables(&self) -> Result<Vec<Rows>, Error> {
        self.args_files.iter().map(|path| files::read_rows(path)).collect()
    }

    /// `matches` tell the order of tools and prompts among each other, which their arguments follow.
    pub(super) fn steps(
        &self,
        matches: &ArgMatches,
        timeout: Duration,
        scope: &mut Scope,
    ) -> Result<Vec<(Weight, Step)>, Error> {
        let positions = |flag| matches.indices_of(flag).into_iter().flatten();
        let tools = self.tools.iter().map(|(name, weight)| (*weight, Action::tool(name)));
        let prompts = self.prompts.iter().map(|(name, weight)| (*weight, Action::Prompt { name: name.clone() }));
        let mut called: Vec<_> = positions("tools").zip(tools).chain(positions("prompts").zip(prompts)).collect();
        called.sort_by_key(|(position, _)| *position);

        let given = self.args.len() + self.args_files.len();
        if given > 0 && called.is_empty() {
            return Err(usage("there are arguments, but nothing to pass them to", "Name a --tool or a --prompt."));
        }
        if given > 1 && given != called.len() {
            let cause = format!(
                "arguments are given {given} times, for {}",
                mcpramp::report::text::counted(called.len() as u64, "tool")
            );
            return Err(usage(&cause, "Give them once for all tools, or once for each, in the same order."));
        }
        let mut steps = Vec::new();
        for (index, (_, (weight, action))) in called.into_iter().enumerate() {
            let index = if given == 1 { 0 } else { index };
            let row = self.args_files.get(index).map(|_| Input::Row { table: index, is_shared: given == 1 });
            let input = self.args.get(index).map(|args| arguments(args, &action, scope)).transpose()?.or(row);
            steps.push((weight, Step::new(action, input, timeout)));
        }
        for uri in &self.resources {
            steps.push((Weight::default(), resource_step(uri, timeout, scope)?));
        }
        steps.extend(
            self.probes.iter().map(|probe| (Weight::default(), Step::list(List::ALL[*probe as usize], timeout))),
        );
        let answers = self.input.answers(scope)?;
        Ok(steps.into_iter().map(|(weight, step)| (weight, Step { answers: answers.clone(), ..step })).collect())
    }
}
