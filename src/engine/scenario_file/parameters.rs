//! A scenario's parameters, for a form that asks for them.

use std::path::Path;

use mcpramp_model::secrets::names_a_secret;
use serde::Serialize;
use serde_json::Value;

use crate::engine::Error;
use crate::engine::yaml::YamlFile;

/// The keys whose values are run as a program, given to one, or opened as a file. One parameter may fill in another.
const LOCAL_KEYS: [&str; 12] = [
    "server",
    "spawn",
    "env",
    "config",
    "data",
    "args_file",
    "cacert",
    "cert",
    "key",
    "oauth_key",
    "fleet_tls",
    "params",
];

#[derive(Debug, Serialize)]
pub struct Parameter {
    pub name: String,
    /// Its default as it was written, unless that is a secret.
    pub usual: Option<String>,
    pub is_secret: bool,
    /// Whether its value has a say in what is run or read here.
    pub reaches_this_machine: bool,
}

pub fn scenario_parameters(path: &Path) -> Result<Vec<Parameter>, Error> {
    YamlFile::read(path).map(|file| declared(file.keys))
}

/// All that stands, at any depth, under a key whose value is kept secret.
fn under_secret_keys(value: &Value) -> String {
    let is_secret = |key: &str| ["headers", "bearer", "env", "params"].contains(&key) || names_a_secret(key);
    match value {
        Value::Array(items) => items.iter().map(under_secret_keys).collect(),
        Value::Object(members) => members
            .iter()
            .map(|(key, value)| if is_secret(key) { value.to_string() } else { under_secret_keys(value) })
            .collect(),
        _ => String::new(),
    }
}

/// A mere mention between the braces counts, however it is spaced or escaped.
fn uses(text: &str, parameter: &str) -> bool {
    let mut variables = text.split("${").skip(1).filter_map(|rest| rest.split(['}', '.']).next());
    variables.any(|variable| variable == parameter || variable != "env" && variable.contains(parameter))
}

fn declared(mut keys: Value) -> Vec<Parameter> {
    let secret = under_secret_keys(&keys);
    if let Some(Value::Object(server)) = keys.get_mut("server") {
        server.retain(|key, _| key != "url" && key != "headers");
    }
    let local: String = LOCAL_KEYS.iter().map(|key| keys[key].to_string()).collect();
    let parameter = |(name, default): (&String, &Value)| {
        let is_secret = names_a_secret(name) || uses(&secret, name);
        let usual = match default {
            Value::Null => None,
            _ if is_secret => Some("***".into()),
            Value::String(text) if !text.contains(['@', '?']) => Some(text.clone()),
            Value::Number(_) | Value::Bool(_) => Some(default.to_string()),
            // A URL may hold credentials, and a map anything.
            _ => Some("as in the scenario".into()),
        };
        Parameter { name: name.clone(), usual, is_secret, reaches_this_machine: uses(&local, name) }
    };
    keys["params"].as_object().into_iter().flatten().map(parameter).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_parameter_that_is_part_of_a_command_or_a_path_is_known_as_such() {
        let keys = serde_json::json!({
            "params": {"a": null, "b": "${c}", "c": 1, "d": null, "e": "x", "api_token": "hush"},
            "server": {"command": "node", "args": ["${ a }"], "headers": {"X": "${e}"}},
            "data": "${d.file}",
            "workflows": [{"steps": [{"tool": "${b}"}]}],
        });
        let parameters = declared(keys);
        assert_eq!(
            Vec::from_iter(parameters.iter().filter(|each| each.reaches_this_machine).map(|each| &each.name)),
            ["a", "c", "d"]
        );
        assert_eq!([4, 5].map(|at| parameters[at].usual.as_deref()), [Some("***"); 2]);
    }
}
