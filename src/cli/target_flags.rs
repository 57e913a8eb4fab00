//! Flags that say which server to test, and how to reach it.

use std::path::PathBuf;
use std::time::Duration;

use mcpramp::engine::{Error, files};
use mcpramp::model::mistake::Mistake;
use mcpramp::model::quantity::parse_duration;
use mcpramp::model::target::{Command, Header, HttpServer, Revision, Server, Target, Tls, parse_url};
use mcpramp::model::template::Scope;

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
    /// A header for every request, like 'Authorization: Bearer ${env.TOKEN}'; repeatable
    #[arg(short = 'H', long = "header", value_name = "NAME: VALUE")]
    headers: Vec<String>,
    /// A variable for a stdio server; a name alone passes on its value here; repeatable
    #[arg(long, value_name = "NAME[=VALUE]")]
    env: Vec<String>,
    /// Speak this revision of MCP [default: the newest that the server speaks]
    #[arg(long, value_name = "REVISION")]
    protocol: Option<Revision>,
    /// Give up on a call this long after it was due [default: 30s]
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    pub(super) timeout: Option<Duration>,
    /// Also trust the certificates in this PEM file
    #[arg(long, value_name = "FILE", conflicts_with = "insecure")]
    cacert: Option<PathBuf>,
    /// Do not check the server's certificate
    #[arg(long)]
    insecure: bool,
}

/// Without a scheme, it takes a port or a domain with a path to tell a URL from a program such as `server.py`.
pub(super) fn looks_like_url(word: &str) -> bool {
    let (authority, path) = word.split_once('/').map_or((word, None), |(authority, path)| (authority, Some(path)));
    let has_port = authority.rsplit_once(':').is_some_and(|(_, port)| port.parse::<u16>().is_ok());
    let has_domain = authority.split('.').count() > 1 && !authority.starts_with('.') && path.is_some();
    !authority.contains(' ') && (word.contains("://") || has_port || has_domain || authority == "localhost")
}

fn usage(cause: &str, remedy: &str) -> Error {
    Error::Usage(Mistake::new(cause, remedy))
}

impl TargetFlags {
    pub(super) fn target(&self, scope: &mut Scope) -> Result<Target, Error> {
        let urls: Vec<_> = self.target.iter().chain(&self.url).collect();
        let server = match (urls.as_slice(), &self.spawn, self.command.as_slice()) {
            ([url], None, []) => Server::Http(self.http_server(url, scope)?),
            ([], None, [_, ..]) => Server::Stdio(self.stdio_server(self.command.clone(), scope)?),
            ([], Some(line), []) => {
                let words = shell_words::split(line)
                    .map_err(|error| usage(&format!("--spawn: {error}"), "Quote it as for a shell."))?;
                Server::Stdio(self.stdio_server(words, scope)?)
            }
            ([], None, []) => return Err(usage("no server is named", "Give its URL, or its command after `--`.")),
            _ => return Err(usage("more than one server is named", "Give one URL or one command.")),
        };
        Ok(Target { server, revision: self.protocol })
    }

    fn http_server(&self, url: &str, scope: &mut Scope) -> Result<HttpServer, Error> {
        if !self.env.is_empty() {
            return Err(usage("--env is for a stdio server", "Pass values to an HTTP server with --header."));
        }
        let tls = Tls {
            extra_roots: self.cacert.as_deref().map(files::read_certificates).transpose()?,
            insecure: self.insecure,
        };
        let mut header = |line: &String| {
            let (name, value) = line.split_once(':').unwrap_or(("", line));
            Header::new(name, &scope.expand(value)?)
        };
        let headers = self
            .headers
            .iter()
            .map(&mut header)
            .collect::<Result<_, _>>()
            .map_err(|mistake| Error::Usage(mistake.at("--header")))?;
        let url = scope.expand(url).and_then(|url| parse_url(&url)).map_err(Error::Usage)?;
        HttpServer::new(url, headers, tls, &mut scope.secrets).map_err(Error::Usage)
    }

    fn stdio_server(&self, words: Vec<String>, scope: &mut Scope) -> Result<Command, Error> {
        if !self.headers.is_empty() || self.cacert.is_some() || self.insecure {
            return Err(usage(
                "headers and certificates are for an HTTP server",
                "Pass values to a stdio server with --env.",
            ));
        }
        let variable = |setting: &String| match setting.split_once('=') {
            Some(("", _)) => Err(Mistake::new("a variable has no name", "Write NAME=VALUE.")),
            Some((name, value)) => Ok((name.into(), scope.expand(value)?)),
            None => Ok((setting.clone(), scope.environment_variable(setting)?)),
        };
        let env = self
            .env
            .iter()
            .map(variable)
            .collect::<Result<_, _>>()
            .map_err(|mistake| Error::Usage(mistake.at("--env")))?;
        Command::new(words, env, &mut scope.secrets).map_err(Error::Usage)
    }
}
