//! What to call, where there are no workflows.

use std::path::PathBuf;
use std::time::Duration;

use mcpramp_model::answers::Answers;
use mcpramp_model::limits;
use mcpramp_model::mistake::Mistake;
use mcpramp_model::mix::Weight;
use mcpramp_model::rows::Rows;
use mcpramp_model::scenario::Workflow;
use mcpramp_model::step::{Action, Input, List, Step};
use mcpramp_model::template::{Node, Scope, Template, Text, Typing};
use mcpramp_report::text::counted;

use crate::engine::{Error, files};

/// clap turns `{n}` into a line break, so a style that changes nothing stands inside it.
const ARGS_HELP: &str =
    "Arguments, with ${\x1b[0mn}, ${run} and more in their strings; once for all tools and prompts, or once for each";

#[derive(clap::Args, Clone, Default)]
#[command(next_help_heading = "What to call")]
pub struct CallSettings {
    /// A tool to call; repeat it for a weighted mix [default: the read-only tools that need no arguments from you]
    #[arg(long = "tool", value_name = "NAME[=WEIGHT]")]
    pub tools: Vec<Text>,
    /// A prompt to get; repeatable
    #[arg(long = "prompt", value_name = "NAME[=WEIGHT]")]
    pub prompts: Vec<Text>,
    /// Where each tool, and then each prompt, stood on the command line. Their arguments follow that order.
    #[arg(skip)]
    pub positions: Vec<usize>,
    /// A resource to read, with variables as in --args; repeatable
    #[arg(long = "resource", value_name = "URI")]
    pub resources: Vec<Text>,
    /// A list to read: listTools, listResources, listResourceTemplates or listPrompts; repeatable
    #[arg(long = "probe", value_name = "LIST")]
    pub probes: Vec<List>,
    #[arg(long, value_name = "JSON|@FILE", conflicts_with = "args_files", help = ARGS_HELP)]
    pub args: Vec<String>,
    /// The same from a scenario file.
    #[arg(skip)]
    pub args_in_file: Vec<Node>,
    /// Arguments as CSV, JSON Lines or a JSON array, a row for each call; once for all, or once for each
    #[arg(long = "args-file", value_name = "FILE")]
    pub args_files: Vec<PathBuf>,
    /// The rows for a scenario's ${row.COLUMN}, in place of its own `data`
    #[arg(long, value_name = "FILE", conflicts_with_all = ["tools", "prompts", "resources", "probes"])]
    pub data: Option<PathBuf>,
    #[command(flatten)]
    pub input: InputSettings,
}

/// What `run` and `call` have in common.
#[derive(clap::Args, Clone, Default)]
pub struct InputSettings {
    /// What to fill the server's forms with, like '{"approval":{"sure":true}}' [default: their own defaults]
    #[arg(long, value_name = "JSON|@FILE")]
    pub answers: Option<String>,
    #[arg(skip)]
    pub answers_in_file: Option<Node>,
    /// Send arguments even if they do not fit the schema
    #[arg(long)]
    pub no_validate: bool,
}

/// Compiles the JSON that a flag holds, or that is in the file which it names after an `@`.
fn json_or_file<T>(flag: &str, value: &str, compile: impl FnOnce(&Node) -> Result<T, Mistake>) -> Result<T, Error> {
    let compile = |json: &str| compile(&Node::json_object(json)?);
    match value.strip_prefix('@') {
        Some(path) => compile(&files::read_limited(path.as_ref(), limits::EXPANDED_BYTES as u64)?)
            .map_err(|mistake| Error::Input(mistake.at(path))),
        None => compile(value).map_err(|mistake| Error::Usage(mistake.at(flag))),
    }
}

fn weighted(text: &Text) -> Result<(&str, Weight), Error> {
    let Some((name, weight)) = text.value.rsplit_once('=') else { return Ok((&text.value, Weight::default())) };
    Ok((name, weight.parse().map_err(|mistake| Error::Usage(text.blame(mistake)))?))
}

impl InputSettings {
    pub(crate) fn compile_arguments(node: &Node, action: &Action, scope: &mut Scope) -> Result<Input, Mistake> {
        let typing = if matches!(action, Action::Prompt { .. }) { Typing::Strings } else { Typing::OfValues };
        match node {
            Node::Map(_) => Template::json(node, typing, scope).map(Input::Template),
            _ => {
                Err(Mistake::new("the arguments are not a map", "Write them like {q: tea}.")
                    .pointing_at(node.position()))
            }
        }
    }

    pub(crate) fn compile_answers(node: &Node, scope: &mut Scope) -> Result<Answers, Mistake> {
        let script = Template::json(node, Typing::OfValues, scope)?.constant_json();
        script.and_then(Answers::new).map_err(|mistake| mistake.pointing_at(node.position()))
    }

    /// Reads a value of `--args`.
    pub fn arguments(args: &str, action: &Action, scope: &mut Scope) -> Result<Input, Error> {
        json_or_file("--args", args, |node| Self::compile_arguments(node, action, scope))
    }

    pub fn resource(uri: &Text, timeout: Duration, scope: &mut Scope) -> Result<Step, Error> {
        Ok(Step::new(
            Action::Resource,
            Some(Input::Template(Template::uri(uri, scope).map_err(Error::Usage)?)),
            timeout,
        ))
    }

    pub fn answers(&self, scope: &mut Scope) -> Result<Answers, Error> {
        match (&self.answers, &self.answers_in_file) {
            (Some(answers), _) => json_or_file("--answers", answers, |node| Self::compile_answers(node, scope)),
            (None, Some(node)) => Self::compile_answers(node, scope).map_err(Error::Input),
            (None, None) => Ok(Answers::default()),
        }
    }
}

impl CallSettings {
    pub(crate) fn names_nothing(&self) -> bool {
        self.tools.len() + self.prompts.len() + self.resources.len() + self.probes.len() == 0
    }

    /// Each call is a workflow of one step.
    pub(super) fn workflows(
        &self,
        timeout: Duration,
        scope: &mut Scope,
    ) -> Result<(Vec<Workflow<Weight>>, Vec<Rows>), Error> {
        let tools =
            self.tools.iter().map(|text| weighted(text).map(|(name, weight)| (text, weight, Action::tool(name))));
        let prompts = self
            .prompts
            .iter()
            .map(|text| weighted(text).map(|(name, weight)| (text, weight, Action::Prompt { name: name.into() })));
        let mut called: Vec<_> = tools.chain(prompts).enumerate().collect();
        called.sort_by_key(|(index, _)| self.positions.get(*index));

        let given = self.args.len() + self.args_in_file.len() + self.args_files.len();
        if given > 0 && called.is_empty() {
            return Err(Error::usage(
                "there are arguments, but nothing to pass them to",
                "Name a --tool or a --prompt.",
            ));
        }
        if given > 1 && given != called.len() {
            let cause = format!("arguments are given {given} times, for {}", counted(called.len() as u64, "tool"));
            return Err(Error::usage(cause, "Give them once for all tools, or once for each, in the same order."));
        }
        let mut workflows = Vec::new();
        for (index, (_, call)) in called.into_iter().enumerate() {
            let ((text, weight, action), index) = (call?, if given == 1 { 0 } else { index });
            let input = match (self.args.get(index), self.args_in_file.get(index)) {
                (Some(args), _) => Some(InputSettings::arguments(args, &action, scope)?),
                (_, Some(node)) => Some(InputSettings::compile_arguments(node, &action, scope).map_err(Error::Input)?),
                _ => self.args_files.get(index).map(|_| Input::Row),
            };
            let (table, step) = (
                self.args_files.get(index).map(|_| index),
                Step { position: text.position, ..Step::new(action, input, timeout) },
            );
            workflows.push(Workflow { table, ..Workflow::of_one(step, weight) });
        }
        for uri in &self.resources {
            workflows.push(Workflow::of_one(InputSettings::resource(uri, timeout, scope)?, Weight::default()));
        }
        workflows
            .extend(self.probes.iter().map(|list| Workflow::of_one(Step::list(*list, timeout), Weight::default())));
        let answers = self.input.answers(scope)?;
        workflows.iter_mut().flat_map(|workflow| &mut workflow.steps).for_each(|step| step.answers = answers.clone());
        Ok((workflows, self.args_files.iter().map(|path| files::read_rows(path)).collect::<Result<_, _>>()?))
    }
}
