//! Flags that say which server to test, and how to reach it.

use std::path::{Path, PathBuf};
use std::time::Duration;

use mcpramp::engine::host_config::{self, HostedServer};
use mcpramp::engine::{self, Agents, Error, Visit};
use mcpramp::model::mistake::Mistake;
use mcpramp::model::quantity::parse_duration;
use mcpramp::model::random::Seed;
use mcpramp::model::scenario::DEFAULT_TIMEOUT;
use mcpramp::model::target::{Capabilities, Command, Revision, Server, Target};
use mcpramp::model::template::Scope;

use super::http_flags::HttpFlags;
use super::usage;

#[derive(clap::Args)]
#[command(next_help_heading = "Target")]
pub(super) struct TargetFlags {
    /// The URL of the server
    #[arg(value_name = "TARGET")]
    target: Option<String>,
    /// The command of a stdio server
    #[arg(last = true, value_name = "COMMAND")]
    command: Vec<String>,
    /// The URL of the server, as a flag
    #[arg(long)]
    url: Option<String>,
    /// The command of a stdio server, as one string
    #[arg(long, value_name = "COMMAND LINE")]
    spawn: Option<String>,
    /// A server from an MCP host's configuration
    #[arg(long, value_name = "NAME")]
    server: Option<String>,
    /// That configuration [default: .mcp.json]
    #[arg(long, value_name = "FILE", requires = "server")]
    config: Option<PathBuf>,
    /// A variable for a stdio server; a name alone passes on its value here; repeatable
    #[arg(long, value_name = "NAME[=VALUE]")]
    env: Vec<String>,
    /// Speak this revision of MCP [default: the newest that the server speaks]
    #[arg(long, value_name = "REVISION")]
    protocol: Option<Revision>,
    /// What to offer the server: none, or some of elicitation,sampling,roots,tasks,progress [default: all]
    #[arg(long, value_name = "LIST")]
    capabilities: Option<Capabilities>,
    /// Give up on a call this long after it was due [default: 30s]
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    timeout: Option<Duration>,
    #[command(flatten)]
    http: HttpFlags,
}

/// Without a scheme, it takes a port or a domain with a path to tell a URL from a program such as `server.py`.
pub(super) fn looks_like_url(word: &str) -> bool {
    let (authority, path) = word.split_once('/').map_or((word, None), |(authority, path)| (authority, Some(path)));
    let has_port = authority.rsplit_once(':').is_some_and(|(_, port)| port.parse::<u16>().is_ok());
    let has_domain = authority.split('.').count() > 1 && !authority.starts_with('.') && path.is_some();
    word.starts_with('$')
        || !authority.contains(' ') && (word.contains("://") || has_port || has_domain || authority == "localhost")
}

/// A scope over this process's environment.
pub(super) fn scope(run_id: &str, seed: Seed) -> Scope {
    let environment =
        std::env::vars_os().filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()));
    Scope::new(run_id, seed, environment.collect())
}

/// Splits as a shell would, except that a program whose path has spaces in it is found even without quotes.
fn split_command_line(line: &str) -> Result<Vec<String>, Error> {
    let line = line.trim();
    let ends = line.match_indices(' ').map(|(at, _)| at).chain([line.len()]);
    let (program, rest) = line.split_at(
        ends.into_iter().find(|end| line[..*end].contains('/') && Path::new(&line[..*end]).is_file()).unwrap_or(0),
    );
    let arguments =
        shell_words::split(rest).map_err(|error| usage(&format!("--spawn: {error}"), "Quote it as for a shell."))?;
    Ok(Some(program).filter(|program| !program.is_empty()).map(String::from).into_iter().chain(arguments).collect())
}

impl TargetFlags {
    pub(super) fn timeout(&self) -> Duration {
        self.timeout.unwrap_or(DEFAULT_TIMEOUT)
    }

    pub(super) fn input_paths(&self) -> impl Iterator<Item = &Path> {
        self.server.iter().map(|_| self.config_path()).chain(self.http.input_paths())
    }

    fn config_path(&self) -> &Path {
        self.config.as_deref().unwrap_or(Path::new(".mcp.json"))
    }

    /// For a command that sends no load. `compile` may fill in templates of its own.
    pub(super) fn visit<T>(&self, compile: impl FnOnce(&mut Scope) -> Result<T, Error>) -> Result<(Visit, T), Error> {
        let mut scope = scope(&engine::new_run_id()?, engine::new_seed()?);
        let (target, compiled) = (self.target(&mut scope)?, compile(&mut scope)?);
        Ok((
            Visit {
                target,
                secrets: scope.secrets,
                timeout: self.timeout(),
                agents: Agents::Embedded { threads: None },
            },
            compiled,
        ))
    }

    pub(super) fn target(&self, scope: &mut Scope) -> Result<Target, Error> {
        let urls: Vec<_> = self.target.iter().chain(&self.url).collect();
        let named = match (urls.as_slice(), &self.spawn, self.command.as_slice(), &self.server) {
            ([url], None, [], None) => {
                HostedServer { url: Some(scope.expand(url).map_err(Error::Usage)?), ..HostedServer::default() }
            }
            ([], Some(line), [], None) => {
                HostedServer { command: split_command_line(line)?, ..HostedServer::default() }
            }
            ([], None, [_, ..], None) => HostedServer { command: self.command.clone(), ..HostedServer::default() },
            ([], None, [], Some(name)) => host_config::read(self.config_path(), name, scope)?,
            ([], None, [], None) => {
                return Err(usage("no server is named", "Give its URL, its command after `--`, or --server NAME."));
            }
            _ => return Err(usage("more than one server is named", "Give one URL, one command or one --server.")),
        };
        let server = match &named.url {
            Some(_) if !self.env.is_empty() => {
                return Err(usage("--env is for a stdio server", "Pass values to an HTTP server with --header."));
            }
            Some(url) => self.http.server(url, &named.headers, scope)?.into(),
            None if self.http.is_used() => {
                return Err(usage(
                    "headers, TLS and OAuth are for an HTTP server",
                    "Pass values to a stdio server with --env.",
                ));
            }
            None => Server::Stdio(self.stdio_server(named, scope).map_err(Error::Usage)?),
        };
        Ok(Target { server, revision: self.protocol, capabilities: self.capabilities.clone().unwrap_or_default() })
    }

    fn stdio_server(&self, named: HostedServer, scope: &mut Scope) -> Result<Command, Mistake> {
        let HostedServer { command, mut env, working_folder, .. } = named;
        for setting in &self.env {
            let variable = match setting.split_once('=') {
                Some(("", _)) => Err(Mistake::new("a variable has no name", "Write NAME=VALUE.")),
                Some((name, value)) => scope.expand(value).map(|value| (name.into(), value)),
                None => scope.environment_variable(setting).map(|value| (setting.clone(), value)),
            };
            env.push(variable.map_err(|mistake| mistake.at("--env"))?);
        }
        Ok(Command { working_folder, ..Command::new(command, env, &mut scope.secrets)? })
    }
}
