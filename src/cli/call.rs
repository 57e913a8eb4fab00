//! `mcpramp call`

use mcpramp::engine::settings::{InputSettings, TargetSettings, TokenSettings};
use mcpramp::engine::{Error, Visit};
use mcpramp::model::measure::ErrorClass;
use mcpramp::model::step::{Action, Step};
use mcpramp::model::template::Scope;

use super::output::print_as;
use super::scenario::ask;
use super::{Exit, note, signals};

/// Make one call, and print its content
#[derive(clap::Args)]
#[command(after_help = "Example:\n  mcpramp call http://127.0.0.1:8000/mcp --tool search --args '{\"q\":\"tea\"}'")]
#[command(group = clap::ArgGroup::new("what").required(true))]
pub(super) struct Call {
    /// The tool to call
    #[arg(long, value_name = "NAME", group = "what")]
    tool: Option<String>,
    /// Or the prompt to get
    #[arg(long, value_name = "NAME", group = "what")]
    prompt: Option<String>,
    /// Or the resource to read
    #[arg(long, value_name = "URI", group = "what", conflicts_with = "args")]
    resource: Option<String>,
    /// The arguments [default: what the schema offers]
    #[arg(long, value_name = "JSON|@FILE")]
    args: Option<String>,
    #[command(flatten)]
    input: InputSettings,
    /// Succeed only if the server answers with an error; the arguments go out unchecked
    #[arg(long)]
    expect_error: bool,
    /// Print the result as the server gave it
    #[arg(long, conflicts_with = "json")]
    raw: bool,
    /// Print one line of JSON: the result, with its timing and cost
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    target: TargetSettings,
    #[command(flatten)]
    tokens: TokenSettings,
}

impl Call {
    fn step(&self, scope: &mut Scope) -> Result<Step, Error> {
        let (timeout, answers) = (self.target.timeout(), self.input.answers(scope)?);
        let action = match (&self.tool, &self.prompt) {
            (Some(name), _) => Action::tool(name),
            (_, Some(name)) => Action::Prompt { name: name.clone() },
            _ => {
                return Ok(Step {
                    answers,
                    ..InputSettings::resource(&self.resource.as_deref().unwrap_or_default().into(), timeout, scope)?
                });
            }
        };
        let input = self.args.as_ref().map(|args| InputSettings::arguments(args, &action, scope)).transpose()?;
        Ok(Step { answers, ..Step::new(action, input, timeout) })
    }

    pub(super) async fn execute(self) -> Result<Exit, Error> {
        let (visit, step) = Visit::open_with(&self.target, ask, |scope| self.step(scope))?;
        let validates = !self.input.no_validate && !self.expect_error;
        let (call, failure) = visit.call(step, validates, self.tokens.method(), signals::cancels()?).await?;
        if self.raw { print_as(&call.result, true) } else { print_as(&call, self.json) }?;
        note(&call.summary());
        Ok(match failure {
            None if self.expect_error => {
                note("An error was expected.");
                Exit::Failed
            }
            None => Exit::Passed,
            Some(failure) if failure.class.is_answer_of_the_protocol() => {
                if self.expect_error {
                    Exit::Passed
                } else {
                    Exit::ToolError
                }
            }
            Some(failure) if matches!(failure.class, ErrorClass::Connect | ErrorClass::Http(401 | 403)) => {
                Exit::Unreachable
            }
            Some(_) => Exit::Failed,
        })
    }
}
