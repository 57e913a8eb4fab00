//! Settings that say which server to test, and how to reach it.

use std::path::{Path, PathBuf};
use std::time::Duration;

use mcpramp_model::context::Context;
use mcpramp_model::load::DEFAULT_RATE;
use mcpramp_model::mistake::Mistake;
use mcpramp_model::quantity::{Rate, parse_duration};
use mcpramp_model::random::Seed;
use mcpramp_model::scenario::DEFAULT_TIMEOUT;
use mcpramp_model::target::{Capabilities, Command, Revision, Server, Target, Url, parse_url};
use mcpramp_model::template::{Scope, Text};

use super::HttpSettings;
use crate::engine::host_config::{self, HostedServer};
use crate::engine::scenario_file::ScenarioFile;
use crate::engine::{Ask, Error};

#[derive(clap::Args, Clone, Default)]
#[command(next_help_heading = "Target")]
pub struct TargetSettings {
    /// The URL of an MCP server, or a scenario file
    #[arg(value_name = "TARGET")]
    pub target: Option<String>,
    /// The command of a stdio server
    #[arg(last = true, value_name = "COMMAND")]
    pub command: Vec<String>,
    /// The URL of the server, as a flag
    #[arg(long)]
    pub url: Option<Text>,
    /// The command of a stdio server, as one string
    #[arg(long, value_name = "COMMAND LINE")]
    pub spawn: Option<String>,
    /// A server from an MCP host's configuration
    #[arg(long, value_name = "NAME")]
    pub server: Option<String>,
    /// That configuration [default: .mcp.json]
    #[arg(long, value_name = "FILE")]
    pub config: Option<PathBuf>,
    #[arg(skip)]
    pub server_in_file: Option<HostedServer>,
    /// Where a stdio server starts, unless it says otherwise.
    #[arg(skip)]
    pub working_folder: Option<PathBuf>,
    /// What the paths of a scenario's HTTP steps follow
    #[arg(long, value_name = "URL")]
    pub base_url: Option<Text>,
    /// A value for a parameter, which ${NAME} then stands for; repeatable
    #[arg(long, value_name = "NAME=VALUE")]
    pub set: Vec<String>,
    #[arg(skip)]
    pub env_in_file: Vec<(String, String)>,
    /// A variable for a stdio server; a name alone passes on its value here; repeatable
    #[arg(long, value_name = "NAME[=VALUE]")]
    pub env: Vec<String>,
    /// Speak this revision of MCP [default: the newest that the server speaks]
    #[arg(long, value_name = "REVISION")]
    pub protocol: Option<Revision>,
    /// What to offer the server: none, or some of elicitation,sampling,roots,tasks,progress [default: all]
    #[arg(long, value_name = "LIST")]
    pub capabilities: Option<Capabilities>,
    /// Give up on a call this long after it was due [default: 30s]
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    pub timeout: Option<Duration>,
    #[command(flatten)]
    pub http: HttpSettings,
}

/// Without a scheme, it takes a port or a domain with a path to tell a URL from a program such as `server.py`.
pub fn looks_like_url(word: &str) -> bool {
    let word = word.trim();
    let (authority, path) = word.split_once('/').map_or((word, None), |(authority, path)| (authority, Some(path)));
    let has_port = authority.rsplit_once(':').is_some_and(|(_, port)| port.parse::<u64>().is_ok());
    let has_domain = authority.split('.').count() > 1 && !authority.starts_with('.') && path.is_some();
    word.starts_with(['$', '['])
        || !authority.contains(' ') && (word.contains("://") || has_port || has_domain || authority == "localhost")
}

pub fn is_scenario_file(word: &str) -> bool {
    let has_ending = |ending: &str| {
        word.to_lowercase().ends_with(ending)
            && !word.contains("://")
            && (!word.contains(' ') || Path::new(word).exists())
    };
    has_ending(".yaml") || has_ending(".yml") || has_ending(".json") || word.starts_with("/dev/")
}

/// Not left to clap, whose refusal would repeat what may be a secret.
fn parse_settings(typed: &[String]) -> Result<Vec<(String, String)>, Error> {
    let parse = |(text, number): (&String, usize)| match text.split_once('=') {
        Some((name, value)) => Ok((name.trim().into(), value.into())),
        None => Err(Error::usage(format!("--set number {number} has no `=`"), "Write NAME=VALUE.")),
    };
    typed.iter().zip(1..).map(parse).collect()
}

/// A run's id, the names that its templates may use, and its scenario file if it has one.
pub(in crate::engine) struct Opened {
    pub(in crate::engine) run_id: String,
    pub(in crate::engine) scope: Scope,
    pub(in crate::engine) file: Option<ScenarioFile>,
    /// The parameters that `--set` gave, with their values.
    pub(in crate::engine) set: Vec<(String, String)>,
}

impl Opened {
    /// That of the scenario file, or else the default.
    pub(in crate::engine) fn rate(&mut self) -> Result<Rate, Error> {
        let load = self.file.as_ref().map(|file| file.load(&mut self.scope)).transpose().map_err(Error::Input)?;
        Ok(load.and_then(|load| load.rate).unwrap_or(DEFAULT_RATE))
    }

    /// Shows the line of a mistake that is in the scenario file.
    pub(in crate::engine) fn locate(&self, error: Error) -> Error {
        self.file.iter().fold(error, |error, file| file.locate(error, &self.scope.secrets.redactor()))
    }
}

/// Splits as a shell would, except that a program whose path has spaces in it is found even without quotes.
fn split_command_line(line: &str) -> Result<Vec<String>, Error> {
    let line = line.trim();
    let ends = line.match_indices(' ').map(|(at, _)| at).chain([line.len()]);
    let (program, rest) = line.split_at(
        ends.into_iter().find(|end| line[..*end].contains('/') && Path::new(&line[..*end]).is_file()).unwrap_or(0),
    );
    let arguments = shell_words::split(rest)
        .map_err(|error| Error::usage(format!("--spawn: {error}"), "Quote it as for a shell."))?;
    Ok(Some(program).filter(|program| !program.is_empty()).map(String::from).into_iter().chain(arguments).collect())
}

impl TargetSettings {
    pub fn timeout(&self) -> Duration {
        self.timeout.unwrap_or(DEFAULT_TIMEOUT)
    }

    fn scenario_path(&self) -> Option<&Path> {
        self.target.as_deref().filter(|word| is_scenario_file(word)).map(Path::new)
    }

    pub(in crate::engine) fn names_no_server(&self) -> bool {
        self.url.is_none() && self.spawn.is_none() && self.command.is_empty() && self.server.is_none()
    }

    /// Reads the scenario file, if one is named, and takes from it what the flags leave open about the target.
    /// `ask` is called for a parameter that has no value.
    pub(in crate::engine) fn open(&mut self, run_id: String, ask: Ask) -> Result<Opened, Error> {
        let environment =
            std::env::vars_os().filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()));
        let (scope, file) = (
            Scope::new(&run_id, Seed(0), environment.collect()).asking(ask),
            self.scenario_path().map(ScenarioFile::read).transpose()?,
        );
        let mut opened = Opened { run_id, scope, file, set: parse_settings(&self.set)? };
        let filled = match &opened.file {
            Some(file) => file
                .define_parameters(&opened.set, &mut opened.scope)
                .and_then(|()| file.fill_target(self, &mut opened.scope).map_err(Error::Input)),
            None => opened
                .set
                .iter()
                .try_for_each(|(name, value)| opened.scope.define_parameter(name, Some(value.as_str().into())))
                .map_err(Error::Usage),
        };
        filled.map_err(|error| opened.locate(error))?;
        Ok(opened)
    }

    pub(in crate::engine) fn base_url(&self, scope: &mut Scope) -> Result<Option<Url>, Error> {
        let read = |text: &Text| match parse_url(&scope.expand(text)?).map_err(|mistake| text.blame(mistake))? {
            url if url.query().is_some() => {
                Err(text.blame(Mistake::new("base_url has a query", "Move it to the `query` of each step.")))
            }
            url => Ok(url),
        };
        self.base_url.as_ref().map(read).transpose().map_err(Error::Usage)
    }

    /// Its origins and its secrets are added as steps are compiled.
    pub(in crate::engine) fn context(&self, scope: &mut Scope) -> Result<Context, Error> {
        if self.timeout().is_zero() {
            return Err(Error::usage("a timeout of zero lets no call through", "Give it a time, like 30s."));
        }
        let target = |server| Target {
            server,
            revision: self.protocol,
            capabilities: self.capabilities.clone().unwrap_or_default(),
        };
        let server = self.server(scope)?;
        if self.http.oauth_client_id.is_some() && server.is_none() {
            let remedy = "For HTTP steps, get a token in `setup`, and pass it as their `bearer`.";
            return Err(Error::usage("OAuth is for an MCP server over HTTP, and there is none", remedy));
        }
        Ok(Context { target: server.map(target), timeout: self.timeout(), ..Context::default() })
    }

    fn server(&self, scope: &mut Scope) -> Result<Option<Server>, Error> {
        let (typed, has_file) = (
            self.target.as_deref().filter(|word| !is_scenario_file(word)).map(Text::from),
            self.scenario_path().is_some(),
        );
        if self.config.is_some() && self.server.is_none() && self.server_in_file.is_none() && !has_file {
            return Err(Error::usage("--config needs --server", "Name one of its servers, or leave it out."));
        }
        let urls: Vec<_> = typed.iter().chain(&self.url).collect();
        let named = match (urls.as_slice(), &self.spawn, self.command.as_slice(), &self.server) {
            ([url], None, [], None) => {
                HostedServer { url: Some(scope.expand(url).map_err(Error::Usage)?), ..HostedServer::default() }
            }
            ([], Some(line), [], None) => {
                HostedServer { command: split_command_line(line)?, ..HostedServer::default() }
            }
            ([], None, [_, ..], None) => HostedServer { command: self.command.clone(), ..HostedServer::default() },
            ([], None, [], Some(name)) => {
                host_config::read(self.config.as_deref().unwrap_or(Path::new(host_config::USUAL_FILE)), name, scope)?
            }
            ([], None, [], None) if let Some(server) = &self.server_in_file => server.clone(),
            ([], None, [], None) if has_file => return Ok(None),
            ([], None, [], None) => {
                return Err(Error::usage(
                    "no server is named",
                    "Give its URL, a scenario file, a command after `--`, or --server NAME.",
                ));
            }
            _ => {
                return Err(Error::usage(
                    "more than one server is named",
                    "Give one URL, one command or one --server.",
                ));
            }
        };
        Ok(Some(match &named.url {
            Some(_) if !self.env.is_empty() => {
                return Err(Error::usage(
                    "--env is for a stdio server",
                    "Pass values to an HTTP server with --header.",
                ));
            }
            Some(url) => self.http.mcp_server(url, &named.headers, scope)?.into(),
            // A scenario's HTTP steps may still have a use for them.
            None if self.http.is_used() && !has_file => {
                return Err(Error::usage(
                    "headers, TLS and OAuth are for an HTTP server",
                    "Pass values to a stdio server with --env.",
                ));
            }
            None => Server::Stdio(self.stdio_server(named, scope).map_err(Error::Usage)?),
        }))
    }

    fn stdio_server(&self, named: HostedServer, scope: &mut Scope) -> Result<Command, Mistake> {
        let mut env = [self.env_in_file.clone(), named.env].concat();
        for setting in &self.env {
            let variable = match setting.split_once('=') {
                _ if setting.split('=').next().is_none_or(|name| name.is_empty() || name.contains([' ', ':'])) => {
                    Err(Mistake::new("a variable has no valid name", "Write NAME=VALUE."))
                }
                Some((name, value)) => scope.expand(&value.into()).map(|value| (name.into(), value)),
                None => scope.environment_variable(setting).map(|value| (setting.clone(), value)),
            };
            env.push(variable.map_err(|mistake| mistake.at("--env"))?);
        }
        let working_folder = named.working_folder.or(self.working_folder.clone());
        Ok(Command { working_folder, ..Command::new(named.command, env, &mut scope.secrets)? })
    }
}
