//! The command line: a thin file for each subcommand, and one for each group of flags that they share.

mod agent;
mod call;
mod capacity;
mod certs;
mod check;
mod cleanup;
mod compare;
mod completions;
mod demo;
mod forgotten_dashes;
mod history;
mod inspect;
mod listen;
mod logs;
mod output;
mod ping;
mod progress;
mod report;
mod run;
mod scenario;
mod schema;
mod signals;
mod try_once;
mod ui;

use std::ffi::OsString;
use std::io::Write;

use clap::{ArgMatches, CommandFactory, FromArgMatches, Parser, Subcommand};
use mcpramp::engine::{Error, block_on};
use mcpramp::model::mistake::Mistake;
use mcpramp::report::Outcome;
use mcpramp::report::text::printable;

/// A distributed load tester for Model Context Protocol (MCP) servers.
#[derive(Parser)]
#[command(
    version,
    max_term_width = 100,
    after_help = "Start with `mcpramp demo`. Test only servers that you may test."
)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    logs: logs::LogFlags,
}

#[derive(Subcommand)]
enum Command {
    Demo(Box<demo::Demo>),
    #[command(visible_alias = "bench")]
    Run(Box<run::Run>),
    Capacity(Box<capacity::Capacity>),
    Check(Box<check::Check>),
    Compare(compare::Compare),
    Try(Box<try_once::Try>),
    Cleanup(Box<cleanup::Cleanup>),
    Report(report::Report),
    #[command(subcommand)]
    History(history::History),
    Ui(ui::Ui),
    Inspect(Box<inspect::Inspect>),
    Call(Box<call::Call>),
    Ping(Box<ping::Ping>),
    Agent(agent::Agent),
    Certs(certs::Certs),
    Schema(schema::Schema),
    Completions(completions::Completions),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Exit {
    Passed = 0,
    Internal = 1,
    Failed = 2,
    Unreachable = 3,
    Usage = 4,
    ToolError = 5,
    Input = 6,
    Invalid = 7,
    Cancelled = 130,
}

impl From<Outcome> for Exit {
    fn from(outcome: Outcome) -> Self {
        match outcome {
            Outcome::Passed => Self::Passed,
            Outcome::Failed => Self::Failed,
            Outcome::Invalid => Self::Invalid,
            Outcome::Cancelled => Self::Cancelled,
        }
    }
}

pub(crate) fn main() -> Exit {
    let words: Vec<OsString> = std::env::args_os().collect();
    if let Some(mistake) = forgotten_dashes::find(&Cli::command(), &words) {
        return complain(&Error::Usage(mistake));
    }
    match Cli::command().try_get_matches_from(words).and_then(|matches| Ok((Cli::from_arg_matches(&matches)?, matches)))
    {
        Ok((cli, matches)) => cli.execute(&matches).unwrap_or_else(|error| complain(&error)),
        Err(message) => match output::printed(message.print()) {
            _ if message.use_stderr() => Exit::Usage,
            Err(error) => complain(&error),
            Ok(()) => Exit::Passed,
        },
    }
}

impl Cli {
    fn execute(self, matches: &ArgMatches) -> Result<Exit, Error> {
        self.logs.start();
        let matches = matches.subcommand().map_or(matches, |(_, of_subcommand)| of_subcommand);
        block_on(async {
            match self.command {
                Command::Demo(demo) => demo.execute().await,
                Command::Run(run) => run.execute(matches).await,
                Command::Capacity(capacity) => capacity.execute(matches).await,
                Command::Check(check) => check.execute().await,
                Command::Compare(compare) => compare.execute(),
                Command::Try(trial) => trial.execute(matches).await,
                Command::Cleanup(cleanup) => cleanup.execute().await,
                Command::Report(report) => report.execute(),
                Command::History(history) => history.execute(),
                Command::Ui(ui) => ui.execute().await,
                Command::Certs(certs) => certs.execute(),
                Command::Schema(schema) => schema.execute(),
                Command::Completions(completions) => completions.execute(Self::command()),
                Command::Inspect(inspect) => inspect.execute().await,
                Command::Call(call) => call.execute().await,
                Command::Ping(ping) => ping.execute().await,
                Command::Agent(agent) => agent.execute().await,
            }
        })?
    }
}

/// Tells of each failure. Without any, the exit is as given.
fn conclude(outcomes: Vec<Result<(), Error>>, exit: Exit) -> Exit {
    outcomes.iter().fold(exit, |exit, outcome| outcome.as_ref().map_or_else(complain, |()| exit))
}

fn complain(error: &Error) -> Exit {
    let (exit, mistake) = match error {
        Error::Usage(mistake) => (Exit::Usage, mistake),
        Error::Input(mistake) | Error::Scenario { mistake, .. } => (Exit::Input, mistake),
        Error::Unreachable(mistake) => (Exit::Unreachable, mistake),
        Error::Internal(mistake) => (Exit::Internal, mistake),
        Error::Cancelled => {
            note("Cancelled.");
            return Exit::Cancelled;
        }
    };
    let (Mistake { cause, remedy, .. }, excerpt) =
        (mistake, if let Error::Scenario { excerpt, .. } = error { format!("{excerpt}\n") } else { String::new() });
    note(&format!("error: {}\n{excerpt}  {}", printable(cause), printable(remedy)));
    exit
}

/// A line on stderr. Nobody can be told if that is closed.
fn note(line: &str) {
    _ = writeln!(std::io::stderr(), "{line}");
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_command_has_an_example_that_it_accepts() {
        let cli = Cli::command();
        for command in cli.get_subcommands().flat_map(|command| command.get_subcommands().chain([command])) {
            let help = command.get_after_help().map(ToString::to_string).unwrap_or_default();
            let examples: Vec<_> = help.lines().filter(|line| line.starts_with("  mcpramp ")).collect();
            assert!(examples.iter().any(|line| line.contains(command.get_name())), "{command} has no example");
            for line in examples {
                let words = shell_words::split(line).unwrap().into_iter().take_while(|word| word != ">");
                assert!(Cli::try_parse_from(words).is_ok(), "{line}");
            }
        }
    }
}
