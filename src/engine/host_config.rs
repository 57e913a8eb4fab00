//! A server as an MCP host's configuration file describes it.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use mcpramp_model::mistake::{Mistake, suggest};
use mcpramp_model::template::Scope;
use serde::Deserialize;
use serde_json::Value;

use super::{Error, files};

/// With the host's variables filled in.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct HostedServer {
    pub url: Option<String>,
    pub headers: Vec<(String, String)>,
    /// The program and its arguments; empty if there is a URL.
    pub command: Vec<String>,
    pub env: Vec<(String, String)>,
    pub working_folder: Option<PathBuf>,
}

/// Other entries are not read, so that one of them cannot stand in the way.
#[derive(Deserialize)]
struct Config {
    #[serde(rename = "mcpServers", alias = "servers")]
    servers: BTreeMap<String, Value>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Entry {
    #[serde(alias = "serverUrl", alias = "httpUrl")]
    url: Option<String>,
    headers: BTreeMap<String, Value>,
    command: Option<String>,
    args: Vec<Value>,
    env: BTreeMap<String, Value>,
    #[serde(rename = "envFile")]
    env_file: Option<String>,
    cwd: Option<String>,
}

pub const USUAL_FILE: &str = ".mcp.json";

/// Editors allow comments and trailing commas in it.
fn read_config(path: &Path) -> Result<Config, Error> {
    let refuse = |cause: String| {
        let remedy = r#"Write it as JSON, like {"mcpServers": {"NAME": {"command": ...}}}."#;
        Error::Input(Mistake::new(cause, remedy).at(path.display()))
    };
    let json = jsonc_parser::parse_to_serde_value(&files::read_text(path)?, &Default::default());
    let json: Value = json.map_err(|error| refuse(error.to_string()))?;
    // VS Code's settings have the list one level down.
    Config::deserialize(&json)
        .or_else(|_| Config::deserialize(&json["mcp"]))
        .map_err(|_| refuse("it has no list of servers".into()))
}

pub fn names(path: &Path) -> Result<Vec<String>, Error> {
    Ok(read_config(path)?.servers.into_keys().collect())
}

pub fn read(path: &Path, name: &str, scope: &mut Scope) -> Result<HostedServer, Error> {
    let mut config = read_config(path)?;
    let Some(entry) = config.servers.remove(name) else {
        let known: Vec<_> = config.servers.keys().map(String::as_str).collect();
        return Err(Error::Usage(Mistake::new(
            format!("{} has no server named `{name}`", path.display()),
            suggest(name, &known),
        )));
    };
    resolve(entry, &project_of(path), scope).map_err(|mistake| Error::Input(mistake.at(name).at(path.display())))
}

/// The folder that holds the file, or that holds its `.vscode` or `.cursor`. A file in the home folder is for whichever
/// project is open, which here is the working folder.
fn project_of(config: &Path) -> PathBuf {
    let config = std::path::absolute(config).unwrap_or_else(|_| config.into());
    let folder = config.parent().unwrap_or(&config);
    let is_editors = folder.ends_with(".vscode") || folder.ends_with(".cursor");
    match folder.parent().filter(|_| is_editors).unwrap_or(folder) {
        home if Some(home) == std::env::home_dir().as_deref() => std::env::current_dir().unwrap_or_else(|_| ".".into()),
        project => project.into(),
    }
}

fn resolve(entry: Value, project: &Path, scope: &mut Scope) -> Result<HostedServer, Mistake> {
    // serde's own message may quote a value, and this file often holds secrets.
    let entry =
        serde_json::from_value(entry).ok().filter(|entry: &Entry| entry.url.is_some() != entry.command.is_some());
    let Entry { url, headers, command, args, env, env_file, cwd } = entry.ok_or_else(|| {
        Mistake::new(
            "the entry is not that of a server",
            "Give it a `command` with a list of `args` and a map `env`, or a `url` with a map of `headers`.",
        )
    })?;
    let (folder, home) = (project.to_string_lossy(), std::env::home_dir().unwrap_or_default());
    let of_editors = [
        ("${workspaceFolder}", &*folder),
        ("${userHome}", &home.to_string_lossy()),
        ("${pathSeparator}", "/"),
        ("${/}", "/"),
    ];
    let mut text = |value: Value| {
        let text = value.as_str().map_or_else(|| value.to_string(), String::from);
        expand(&of_editors.iter().fold(text, |text, (variable, value)| text.replace(variable, value)), scope)
    };
    let command = command.map(Value::from).into_iter().chain(args).map(&mut text).collect::<Result<_, _>>()?;
    let [url, env_file, working_folder] =
        [url, env_file, cwd].map(|value| value.map(Value::from).map(&mut text).transpose());
    // A null stands for one that is not set.
    let [headers, env] = [headers, env].map(|pairs| {
        let set = pairs.into_iter().filter(|(_, value)| !value.is_null());
        set.map(|(name, value)| Ok((name, text(value)?))).collect::<Result<_, Mistake>>()
    });
    Ok(HostedServer {
        url: url?,
        headers: headers?,
        command,
        env: [env_file?.map_or(Ok(Vec::new()), |file| read_env_file(&project.join(file)))?, env?].concat(),
        working_folder: working_folder?.map(|folder| project.join(folder)),
    })
}

/// The reader's own message would quote the line.
fn read_env_file(path: &Path) -> Result<Vec<(String, String)>, Mistake> {
    let text = files::read_text(path).map_err(|error| match error {
        Error::Input(mistake) => mistake,
        other => Mistake::new(other.to_string(), "Check `envFile`."),
    })?;
    // Hosts take a `$` as it stands, and passwords have them. The reader cannot be told so, and no value has a NUL.
    let text = text.replace('$', "\0").replace("\\\0", "\\$");
    dotenvy::from_read_iter(text.as_bytes())
        .map(|variable| variable.map(|(name, value)| (name, value.replace('\0', "$"))))
        .collect::<Result<_, _>>()
        .map_err(|_| {
            Mistake::new("a line is not NAME=VALUE", "Put quotes around a value that has spaces.").at(path.display())
        })
}

/// Hosts write a variable of the environment as `${NAME}`, `${NAME:-default}` or `${env:NAME}`.
pub(super) fn expand(mut text: &str, scope: &mut Scope) -> Result<String, Mistake> {
    let mut expanded = String::new();
    while let Some((before, (variable, after))) =
        text.split_once("${").and_then(|(before, rest)| Some((before, rest.split_once('}')?)))
    {
        let (name, default) =
            variable.split_once(":-").map_or((variable, None), |(name, default)| (name, Some(default)));
        let value = match name.strip_prefix("env:").or(name.strip_prefix("env.")).unwrap_or(name) {
            "workspaceFolder" => ".".into(),
            name if name.contains(':') => {
                return Err(Mistake::new(
                    format!("only the host itself can fill in ${{{name}}}"),
                    "Use a variable of the environment: ${NAME}.",
                ));
            }
            name => scope.environment_variable(name).or_else(|unset| default.map(String::from).ok_or(unset))?,
        };
        expanded.extend([before, &value]);
        text = after;
    }
    Ok(expanded + text)
}

#[cfg(test)]
mod tests {
    use mcpramp_model::random::Seed;
    use serde_json::json;

    use super::*;

    fn resolved(entry: Value) -> Result<HostedServer, Mistake> {
        resolve(entry, Path::new("/project"), &mut Scope::new("run", Seed(0), [("KEY".into(), "k-123".into())].into()))
    }

    #[test]
    fn the_hosts_variables_are_filled_in() {
        let entry = json!({"type": "stdio", "command": "node", "args": ["${DIR:-dist}/a.js", 80], "env": {"A": "${env:KEY}", "B": "$5 ${KEY}", "C": null}});
        let (command, env) = (
            ["node", "dist/a.js", "80"].map(String::from).into(),
            vec![("A".into(), "k-123".into()), ("B".into(), "$5 k-123".into())],
        );
        assert_eq!(resolved(entry), Ok(HostedServer { command, env, ..HostedServer::default() }));
    }

    #[test]
    fn what_cannot_be_filled_in_is_named() {
        let cause = |entry| resolved(entry).unwrap_err().cause;
        assert_eq!(cause(json!({"url": "${GONE}"})), "the environment variable GONE is not set");
        assert_eq!(cause(json!({"url": "${input:key}"})), "only the host itself can fill in ${input:key}");
        assert_eq!(cause(json!({"command": "a", "args": "b"})), "the entry is not that of a server");
    }

    #[test]
    fn a_file_of_the_user_is_for_the_working_folder() {
        let global = std::env::home_dir().unwrap().join(".cursor/mcp.json");
        assert_eq!(project_of(&global), std::env::current_dir().unwrap());
        assert_eq!(project_of(Path::new("/a/b/.cursor/mcp.json")), Path::new("/a/b"));
    }
}
