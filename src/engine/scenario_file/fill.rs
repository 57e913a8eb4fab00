//! Fills in the settings that flags left open.

use std::path::PathBuf;
use std::str::FromStr;

use mcpramp_model::gate::Gate;
use mcpramp_model::load::{LoadOptions, Stage};
use mcpramp_model::mistake::{Mistake, suggest};
use mcpramp_model::quantity::{parse_count, parse_duration};
use mcpramp_model::template::{Node, Scope, Template, Text, Typing};
use mcpramp_model::tokens::TokenMethod;
use serde_json::Value;

use super::ScenarioFile;
use crate::engine::Error;
use crate::engine::host_config::HostedServer;
use crate::engine::settings::{
    CallSettings, HttpSettings, Settings, TargetSettings, looks_like_url, parse_agent, parse_agent_count, parse_threads,
};
use crate::engine::yaml::{Form, Pairs, Scalar, Texts};

/// Reads a value, in which parameters and the environment may stand.
pub(super) fn read<T>(
    text: &Text,
    scope: &mut Scope,
    parse: impl Fn(&str) -> Result<T, Mistake>,
) -> Result<T, Mistake> {
    parse(&scope.expand(text)?).map_err(|mistake| text.blame(mistake))
}

fn fill<T>(
    setting: &mut Option<T>,
    key: &Option<Scalar>,
    scope: &mut Scope,
    parse: impl Fn(&str) -> Result<T, Mistake>,
) -> Result<(), Mistake> {
    if let (None, Some(Scalar(text))) = (&setting, key) {
        *setting = Some(read(text, scope, parse)?);
    }
    Ok(())
}

/// For a setting that is expanded where it is used.
fn fill_text(setting: &mut Option<Text>, key: &Option<Scalar>) {
    *setting = setting.take().or(key.as_ref().map(|Scalar(text)| text.clone()));
}

fn as_it_is(text: &str) -> Result<String, Mistake> {
    Ok(text.into())
}

fn texts(key: &Option<Texts>) -> Vec<Text> {
    key.iter().flat_map(Texts::texts).collect()
}

fn expanded(pairs: &Option<Pairs<Scalar>>, scope: &mut Scope) -> Result<Vec<(String, String)>, Mistake> {
    pairs
        .iter()
        .flat_map(|pairs| &pairs.0)
        .map(|(name, Scalar(value))| Ok((name.value.clone(), scope.expand(value)?)))
        .collect()
}

/// A message about flags, in the words of keys.
fn in_keys(text: &str) -> String {
    let key = |word: &str| match word.strip_prefix("--") {
        Some("rate") => "arrival_rate".into(),
        Some("stage") => "stages".into(),
        Some(flag) => flag.replace('-', "_"),
        None => word.to_owned(),
    };
    text.split(' ').map(key).collect::<Vec<_>>().join(" ")
}

impl ScenarioFile {
    /// A value from `--set` gets the type of the default that it replaces.
    pub(in crate::engine) fn define_parameters(
        &self,
        given: &[(String, String)],
        scope: &mut Scope,
    ) -> Result<(), Error> {
        let declared = self.keys.params.as_ref().map_or(&[][..], |params| &params.0);
        let known: Vec<_> = declared.iter().map(|(name, _)| name.value.as_str()).collect();
        if let Some((name, _)) = given.iter().find(|(name, _)| !known.contains(&name.as_str())) {
            return Err(Error::Usage(Mistake::new(
                format!("--set: {} has no parameter `{name}`", self.path.display()),
                suggest(name, &known),
            )));
        }
        declared
            .iter()
            .try_for_each(|(name, default)| {
                let value = match (given.iter().rfind(|(known, _)| *known == name.value), &default.0) {
                    (Some((_, text)), Node::Text(_)) => text.as_str().into(),
                    (Some((_, text)), Node::Literal(json)) if json == "null" => text.as_str().into(),
                    (Some((_, text)), _) => serde_json::from_str(text).unwrap_or_else(|_| text.as_str().into()),
                    (None, node) => Template::json(node, Typing::OfValues, scope)?
                        .constant_json()
                        .map_err(|mistake| name.blame(mistake))?,
                };
                scope
                    .define_parameter(&name.value, Some(value).filter(|value: &Value| !value.is_null()))
                    .map_err(|mistake| name.blame(mistake))
            })
            .map_err(Error::Input)
    }

    fn path_beside(&self) -> impl Fn(&str) -> Result<PathBuf, Mistake> {
        |text| Ok(self.beside(text))
    }

    pub(in crate::engine) fn fill_target(&self, target: &mut TargetSettings, scope: &mut Scope) -> Result<(), Mistake> {
        let keys = &self.keys;
        // Without an MCP server, a URL among the flags can only be meant for the HTTP steps.
        if keys.base_url.is_some()
            && keys.server.is_none()
            && keys.url.is_none()
            && keys.spawn.is_none()
            && !self.calls_mcp()
        {
            target.base_url = target.base_url.take().or(target.url.take());
        }
        fill_text(&mut target.base_url, &keys.base_url);
        if target.names_no_server() {
            self.fill_server(target, scope)?;
        }
        fill(&mut target.protocol, &keys.protocol, scope, str::parse)?;
        fill(&mut target.timeout, &keys.timeout, scope, parse_duration)?;
        if let (None, Some(list)) = (&target.capabilities, &keys.capabilities) {
            let names: Vec<_> = list.texts().into_iter().map(|name| name.value).chain(["none".into()]).collect();
            target.capabilities =
                Some(names.join(",").parse().map_err(|mistake: Mistake| mistake.pointing_at(list.position))?);
        }
        target.env_in_file = expanded(&keys.env, scope)?;
        self.fill_http(&mut target.http, scope)
    }

    fn fill_server(&self, target: &mut TargetSettings, scope: &mut Scope) -> Result<(), Mistake> {
        let keys = &self.keys;
        fill_text(&mut target.url, &keys.url);
        fill(&mut target.spawn, &keys.spawn, scope, as_it_is)?;
        fill(&mut target.config, &keys.config, scope, self.path_beside())?;
        target.working_folder = Some(self.beside("."));
        let Some(server) = &keys.server else { return Ok(()) };
        let wrong = |cause: &str| {
            Mistake::new(cause, "Write {url: ...} or {command: ..., args: [...]}.").pointing_at(server.position)
        };
        match (&server.value, server.texts().as_slice()) {
            _ if !target.names_no_server() => return Err(wrong("more than one server is named")),
            (Form::Texts(_), [text]) if looks_like_url(&text.value) => target.url = Some(text.clone()),
            (Form::Texts(_), [text]) => target.server = Some(scope.expand(text)?),
            (Form::Long(long), _) if long.url.is_some() != long.command.is_some() => {
                let words = long.command.iter().chain(long.args.iter().flatten());
                target.server_in_file = Some(HostedServer {
                    url: long
                        .url
                        .as_ref()
                        .map(|Scalar(url)| {
                            read(url, scope, |url| mcpramp_model::target::parse_url(url).map(String::from))
                        })
                        .transpose()?,
                    headers: expanded(&long.headers, scope)?,
                    command: words.map(|Scalar(word)| scope.expand(word)).collect::<Result<_, _>>()?,
                    env: expanded(&long.env, scope)?,
                    working_folder: None,
                });
            }
            _ => return Err(wrong("a server has either a url or a command")),
        }
        Ok(())
    }

    fn fill_http(&self, http: &mut HttpSettings, scope: &mut Scope) -> Result<(), Mistake> {
        let keys = &self.keys;
        http.headers_in_file = expanded(&keys.headers, scope)?;
        http.compressed |= keys.compressed == Some(true);
        http.insecure |= keys.insecure == Some(true) && http.cacert.is_none();
        fill(&mut http.http, &keys.http, scope, str::parse)?;
        for (path, key) in [(&mut http.cacert, &keys.cacert), (&mut http.cert, &keys.cert), (&mut http.key, &keys.key)]
        {
            fill(path, key, scope, self.path_beside())?;
        }
        if http.oauth_client_secret.is_none() && http.oauth_key.is_none() {
            fill_text(&mut http.oauth_client_secret, &keys.oauth_client_secret);
            fill(&mut http.oauth_key, &keys.oauth_key, scope, self.path_beside())?;
        }
        fill_text(&mut http.oauth_client_id, &keys.oauth_client_id);
        let plain = [
            (&mut http.oauth_key_id, &keys.oauth_key_id),
            (&mut http.oauth_issuer, &keys.oauth_issuer),
            (&mut http.oauth_scope, &keys.oauth_scope),
        ];
        plain.into_iter().try_for_each(|(setting, key)| fill(setting, key, scope, as_it_is))
    }

    /// Returns the file's own load, for the flags to be laid over.
    pub(in crate::engine) fn fill_run(&self, settings: &mut Settings, scope: &mut Scope) -> Result<LoadOptions, Error> {
        self.fill_rest(settings, scope)
            .and_then(|()| self.fill_calls(&mut settings.calls, scope))
            .and_then(|()| self.load(scope))
            .map_err(Error::Input)
    }

    fn fill_rest(&self, settings: &mut Settings, scope: &mut Scope) -> Result<(), Mistake> {
        let keys = &self.keys;
        fill(&mut settings.name, &keys.name, scope, as_it_is)?;
        settings.name = settings.name.take().or_else(|| Some(self.path.file_stem()?.to_string_lossy().into()));
        fill(&mut settings.seed, &keys.seed, scope, |text| {
            text.parse().map_err(|_| Mistake::new("the seed is not a whole number", "Write it like 7."))
        })?;
        fill(&mut settings.watch.cooldown, &keys.cooldown, scope, parse_duration)?;
        fill_text(&mut settings.watch.target_metrics, &keys.target_metrics);
        fill(&mut settings.row_order, &keys.row_order, scope, str::parse)?;
        fill(&mut settings.connections, &keys.connections, scope, parse_count)?;
        fill(&mut settings.sessions, &keys.sessions, scope, str::parse)?;
        fill(&mut settings.processes, &keys.processes, scope, parse_count)?;
        if settings.load.concurrency.or(settings.load.requests).is_none() {
            fill(&mut settings.load.max_in_flight, &keys.max_in_flight, scope, parse_count)?;
        }
        if settings.tokens.tokenizer.is_none() && settings.tokens.bytes_per_token.is_none() {
            fill(&mut settings.tokens.tokenizer, &keys.tokenizer, scope, str::parse)?;
            fill(&mut settings.tokens.bytes_per_token, &keys.bytes_per_token, scope, TokenMethod::parse_estimate)?;
        }
        settings.abort_on_fail |= keys.abort_on_fail == Some(true);
        if settings.fail_on.is_empty() {
            let gate = |text: &Text| Ok(Gate { position: text.position, ..read(text, scope, Gate::from_str)? });
            settings.fail_on = texts(&keys.fail_on).iter().map(gate).collect::<Result<_, Mistake>>()?;
        }
        if settings.fleet.agents.is_empty() && settings.fleet.threads.is_none() {
            settings.fleet.agents =
                texts(&keys.agent).iter().map(|text| read(text, scope, parse_agent)).collect::<Result<_, _>>()?;
            fill(&mut settings.fleet.threads, &keys.threads, scope, parse_threads)?;
            fill(&mut settings.fleet.expect_agents, &keys.expect_agents, scope, parse_agent_count)?;
            fill(&mut settings.fleet.expect_within, &keys.expect_within, scope, parse_duration)?;
        }
        if !settings.fleet.agents.is_empty() {
            fill(&mut settings.fleet.fleet_tls, &keys.fleet_tls, scope, self.path_beside())?;
        }
        Ok(())
    }

    fn fill_calls(&self, calls: &mut CallSettings, scope: &mut Scope) -> Result<(), Mistake> {
        let keys = &self.keys;
        calls.input.no_validate |= keys.no_validate == Some(true);
        calls.input.answers_in_file = keys.answers.as_ref().map(|json| json.0.clone());
        fill(&mut calls.data, &keys.data, scope, self.path_beside())?;
        if !calls.names_nothing() {
            return Ok(());
        }
        (calls.tools, calls.prompts, calls.resources) = (texts(&keys.tool), texts(&keys.prompt), texts(&keys.resource));
        calls.probes = texts(&keys.probe).iter().map(|text| read(text, scope, str::parse)).collect::<Result<_, _>>()?;
        if calls.args.is_empty() && calls.args_files.is_empty() {
            calls.args_files = texts(&keys.args_file)
                .iter()
                .map(|text| read(text, scope, self.path_beside()))
                .collect::<Result<_, _>>()?;
            calls.args_in_file = match keys.args.as_ref().map(|json| json.0.clone()) {
                Some(Node::List(each)) => each,
                one => one.into_iter().collect(),
            };
        }
        let lists = [
            keys.steps.as_ref().map(|steps| steps.position),
            keys.workflows.as_ref().map(|workflows| workflows.position),
        ];
        match lists.into_iter().flatten().collect::<Vec<_>>()[..] {
            [position] if !calls.names_nothing() => {
                Err(Mistake::new("there are both steps and a single call", "Make the call one of the steps.")
                    .pointing_at(position))
            }
            [position, _] => {
                Err(Mistake::new("there are both `steps` and `workflows`", "Make the steps one of the workflows.")
                    .pointing_at(position))
            }
            _ => Ok(()),
        }
    }

    pub(in crate::engine) fn load(&self, scope: &mut Scope) -> Result<LoadOptions, Mistake> {
        let (keys, mut load) = (&self.keys, LoadOptions::default());
        fill(&mut load.rate, &keys.arrival_rate, scope, str::parse)?;
        fill(&mut load.arrivals, &keys.arrivals, scope, str::parse)?;
        fill(&mut load.warmup, &keys.warmup, scope, str::parse)?;
        let counts = [(&mut load.concurrency, &keys.concurrency), (&mut load.requests, &keys.requests)];
        counts.into_iter().try_for_each(|(count, key)| fill(count, key, scope, parse_count))?;
        let times = [
            (&mut load.duration, &keys.duration),
            (&mut load.ramp, &keys.ramp),
            (&mut load.ramp_up, &keys.ramp_up),
            (&mut load.ramp_down, &keys.ramp_down),
        ];
        times.into_iter().try_for_each(|(time, key)| fill(time, key, scope, parse_duration))?;
        for stage in keys.stages.iter().flat_map(|stages| &stages.value) {
            if let Form::Long(long) = &stage.value {
                load.stages.push(Stage {
                    duration: read(&long.duration.0, scope, parse_duration)?,
                    rate: read(&long.rate.0, scope, str::parse)?,
                });
            }
            stage
                .texts()
                .iter()
                .try_for_each(|text| read(text, scope, str::parse).map(|stage| load.stages.push(stage)))?;
        }
        load.resolve().map_err(|Mistake { cause, remedy, .. }| {
            let (cause, at) = (in_keys(&cause), |key: &Option<Scalar>| key.as_ref().and_then(|key| key.0.position));
            let places = [
                ("arrival_rate", at(&keys.arrival_rate)),
                ("stages", keys.stages.as_ref().and_then(|stages| stages.position)),
                ("arrivals", at(&keys.arrivals)),
                ("concurrency", at(&keys.concurrency)),
                ("requests", at(&keys.requests)),
                ("duration", at(&keys.duration)),
                ("ramp", at(&keys.ramp).max(at(&keys.ramp_up)).max(at(&keys.ramp_down))),
            ];
            // The later of the keys that the message names, or else the first that shapes the load.
            let named = places.iter().filter(|(key, _)| cause.contains(key)).filter_map(|(_, place)| *place).max();
            Mistake::new(cause, in_keys(&remedy)).pointing_at(named.or(places.iter().find_map(|(_, place)| *place)))
        })?;
        Ok(load)
    }
}
