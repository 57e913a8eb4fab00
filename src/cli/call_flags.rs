//! Flags that say what to call.

use std::path::{Path, PathBuf};

use mcpramp::engine::{Error, files};
use mcpramp::model::mistake::Mistake;
use mcpramp::model::mix::Weight;
use mcpramp::model::rows::Rows;
use mcpramp::model::scenario::{Calls, ToolCall};
use mcpramp::model::step::{Arguments, List};
use mcpramp::model::template::{Scope, Template};

#[derive(clap::Args)]
#[command(next_help_heading = "What to call")]
pub(super) struct CallFlags {
    /// A tool to call; repeat it for a weighted mix [default: the read-only tools that need no arguments from you]
    #[arg(long = "tool", value_name = "NAME[=WEIGHT]", value_parser = weighted_tool)]
    tools: Vec<(String, Weight)>,
    /// Arguments, with ${n} and ${run} in their strings; once for all tools, or once for each
    #[arg(long, value_name = "JSON|@FILE", requires = "tools", conflicts_with = "args_files")]
    args: Vec<String>,
    /// Arguments as JSON Lines, a row for each call; once for all tools, or once for each
    #[arg(long = "args-file", value_name = "FILE", requires = "tools")]
    args_files: Vec<PathBuf>,
    /// List the tools, in place of calling one
    #[arg(long, value_enum, conflicts_with = "tools")]
    probe: Option<Probe>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
#[value(rename_all = "camelCase")]
enum Probe {
    ListTools,
}

fn weighted_tool(text: &str) -> Result<(String, Weight), Mistake> {
    match text.rsplit_once('=') {
        Some((name, weight)) => Ok((name.into(), weight.parse()?)),
        None => Ok((text.into(), Weight::default())),
    }
}

/// Reads the value of `--args`.
pub(super) fn template(args: &str, scope: &mut Scope) -> Result<Template, Error> {
    match args.strip_prefix('@') {
        Some(path) => Template::json_object(&files::read_text(path.as_ref())?, scope)
            .map_err(|mistake| Error::Input(mistake.at(path))),
        None => Template::json_object(args, scope).map_err(|mistake| Error::Usage(mistake.at("--args"))),
    }
}

impl CallFlags {
    pub(super) fn input_paths(&self) -> Vec<&Path> {
        let templates = self.args.iter().filter_map(|args| args.strip_prefix('@')).map(Path::new);
        templates.chain(self.args_files.iter().map(PathBuf::as_path)).collect()
    }

    pub(super) fn calls(&self, scope: &mut Scope) -> Result<(Calls, Vec<Rows>), Error> {
        let (given, tools) = (self.args.len() + self.args_files.len(), self.tools.len());
        if given > 1 && given != tools {
            let cause = format!(
                "arguments are given {given} times, for {}",
                mcpramp::report::text::counted(tools as u64, "tool")
            );
            return Err(Error::Usage(Mistake::new(
                cause,
                "Give them once for all tools, or once for each, in the same order.",
            )));
        }
        let mut arguments = self
            .args
            .iter()
            .map(|args| template(args, scope).map(Arguments::Template))
            .collect::<Result<Vec<_>, _>>()?;
        arguments.extend((0..self.args_files.len()).map(|table| Arguments::Row { table, is_shared: given == 1 }));
        let tables = self.args_files.iter().map(|path| files::read_rows(path)).collect::<Result<_, _>>()?;

        let mut arguments = arguments.iter().cycle();
        let call = |(name, weight): &(String, Weight)| ToolCall {
            name: name.clone(),
            weight: *weight,
            arguments: arguments.next().cloned(),
        };
        let calls = match self.probe {
            Some(Probe::ListTools) => Calls::List(List::Tools),
            None if self.tools.is_empty() => Calls::ReadOnlyTools,
            None => Calls::Tools(self.tools.iter().map(call).collect()),
        };
        Ok((calls, tables))
    }
}
