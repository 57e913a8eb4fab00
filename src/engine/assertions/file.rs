//! Turns the entries of an assertions file into runs.

use std::path::PathBuf;
use std::time::Duration;

use mcpramp_model::context::Context;
use mcpramp_model::gate::{Gate, Metric, Unit};
use mcpramp_model::load::Warmup;
use mcpramp_model::mistake::Mistake;
use mcpramp_model::quantity::{Rate, parse_count, parse_duration, parse_millionths};
use mcpramp_model::secrets::Redactor;
use mcpramp_model::step::List;
use mcpramp_model::template::{Node, Scope, Text};

use super::keys::{Defaults, Entry, Keys};
use crate::engine::host_config::{HostedServer, expand};
use crate::engine::settings::{LoadSettings, Settings, TargetSettings};
use crate::engine::yaml::{Pairs, Placed, Scalar, YamlFile};
use crate::engine::{Ask, Error, Prepared, Visit, new_run_id};

const DEFAULT_ITERATIONS: u64 = 50;
const DEFAULT_WARMUP: Warmup = Warmup::Instances(1);

pub(super) type File = YamlFile<Keys>;

fn text(Scalar(text): &Scalar, scope: &mut Scope) -> Result<String, Mistake> {
    expand(&text.value, scope).map_err(|mistake| text.blame(mistake))
}

/// Reads a value, in which the environment may stand.
pub(super) fn read<T>(
    key: &Option<Scalar>,
    scope: &mut Scope,
    parse: impl Fn(&str) -> Result<T, Mistake>,
) -> Result<Option<T>, Mistake> {
    key.as_ref().map(|key| parse(text(key, scope)?.trim()).map_err(|mistake| key.0.blame(mistake))).transpose()
}

/// In arguments, a variable in capitals is one of the environment.
fn with_environment(node: &Node) -> Node {
    let rewritten = |text: &str| {
        let mut pieces = text.split("${");
        let start = pieces.next().unwrap_or_default().to_owned();
        pieces.fold(start, |text, piece| {
            let is_capitals =
                |name: &str| name.chars().all(|c| c.is_ascii_uppercase() || c.is_ascii_digit() || c == '_');
            let is_variable = !text.ends_with('$') && piece.split_once('}').is_some_and(|(name, _)| is_capitals(name));
            text + if is_variable { "${env." } else { "${" } + piece
        })
    };
    match node {
        Node::Text(text) => Node::Text(Text { value: rewritten(&text.value), ..text.clone() }),
        Node::List(items) => Node::List(items.iter().map(with_environment).collect()),
        Node::Map(members) => {
            Node::Map(members.iter().map(|(key, value)| (key.clone(), with_environment(value))).collect())
        }
        Node::Literal(_) => node.clone(),
    }
}

/// A bare number is milliseconds.
fn with_unit(time: &str) -> String {
    if parse_millionths(time).is_some() { format!("{}ms", time.replace(',', "")) } else { time.into() }
}

fn parse_millis(time: &str) -> Result<Duration, Mistake> {
    parse_duration(&with_unit(time))
}

fn gates(entry: &Entry, scope: &mut Scope) -> Result<Vec<Gate>, Mistake> {
    let limits = Metric::ALL.into_iter().zip(entry.limits()).map(|((name, metric), key)| {
        let sign = if metric.higher_is_better() { ">=" } else { "<=" };
        read(key, scope, |limit| {
            // JSON may have a number as 1e-2.
            let limit = &limit.parse().map_or_else(|_| limit.to_owned(), |number: f64| number.to_string());
            format!("{name}{sign}{}", if metric.unit() == Unit::Ms { with_unit(limit) } else { limit.into() }).parse()
        })
    });
    limits.filter_map(Result::transpose).collect()
}

/// In whole milliseconds, where that loses no call.
fn time_for(calls: u64, rate: Rate) -> Duration {
    let exact = Duration::try_from_secs_f64(calls as f64 / rate.as_per_second()).unwrap_or_default();
    let nanos = if rate <= Rate::per_second(1000) {
        exact.subsec_millis() * 1_000_000
    } else {
        exact.subsec_nanos().saturating_sub(1)
    };
    Duration::new(exact.as_secs(), nanos)
}

/// The defaults are for single calls. A scenario has a load of its own.
fn load(entry: &Entry, defaults: &Defaults, scope: &mut Scope) -> Result<LoadSettings, Mistake> {
    let mut load = LoadSettings {
        rate: read(&entry.rate, scope, str::parse::<Rate>)?,
        duration: read(&entry.duration, scope, parse_duration)?,
        requests: read(&entry.iterations, scope, parse_count)?,
        concurrency: read(&entry.concurrency, scope, parse_count)?,
        warmup: read(&entry.warmup, scope, str::parse)?,
        ..LoadSettings::default()
    };
    if let (Some(rate), Some(requests), None) = (load.rate, load.requests, load.duration) {
        (load.requests, load.duration) = (None, Some(time_for(requests, rate)));
    }
    if entry.scenario.is_none() {
        load.warmup = load.warmup.or(read(&defaults.warmup, scope, str::parse)?).or(Some(DEFAULT_WARMUP));
        if load.rate.is_none() {
            load.concurrency = load.concurrency.or(read(&defaults.concurrency, scope, parse_count)?).or(Some(1));
            let iterations = read(&defaults.iterations, scope, parse_count)?.unwrap_or(DEFAULT_ITERATIONS);
            load.requests = load.requests.or(load.duration.is_none().then_some(iterations));
        }
    }
    let in_keys =
        |text: String| text.replace("--requests", "iterations").replace(" -n", " iterations").replace("--", "");
    load.options().resolve().map_err(|mistake| Mistake::new(in_keys(mistake.cause), in_keys(mistake.remedy)))?;
    Ok(load)
}

impl File {
    /// Gives the server to a target that has none yet. Returns how long its opening may take.
    fn fill_target(&self, target: &mut TargetSettings, scope: &mut Scope) -> Result<Option<Duration>, Mistake> {
        let server = self.keys.server.as_ref();
        let timeouts =
            [server.map(|own| &own.value.timeout_ms), self.keys.defaults.as_ref().map(|all| &all.timeout_ms)];
        for key in timeouts.into_iter().flatten() {
            target.timeout = target.timeout.or(read(key, scope, parse_millis)?);
        }
        let Some(Placed { value: server, position }) = server else { return Ok(None) };
        if server.url.is_some() == server.command.is_some() {
            let remedy = "Write {url: ...} or {command: ..., args: [...]}.";
            return Err(Mistake::new("a server has either a url or a command", remedy).pointing_at(*position));
        }
        if target.server_in_file.is_none() && target.names_no_server() {
            let mut pairs = |pairs: &Option<Pairs<Scalar>>| {
                let each = pairs.iter().flat_map(|pairs| &pairs.0);
                each.map(|(name, value)| Ok((name.value.clone(), text(value, scope)?))).collect::<Result<_, Mistake>>()
            };
            let words = server.command.iter().chain(server.args.iter().flatten());
            target.server_in_file = Some(HostedServer {
                headers: pairs(&server.headers)?,
                env: pairs(&server.env)?,
                url: read(&server.url, scope, |url| mcpramp_model::target::parse_url(url).map(String::from))?,
                command: words.map(|word| text(word, scope)).collect::<Result<_, _>>()?,
                working_folder: Some(".".into()),
            });
        }
        read(&server.connect_timeout_ms, scope, parse_millis)
    }

    /// Also lends the scope, for what is expected of the server.
    pub(super) fn visit<T>(
        &self,
        settings: &Settings,
        expect: impl FnOnce(&mut Scope) -> Result<T, Mistake>,
    ) -> Result<(Visit, T), Error> {
        let mut target = settings.target.clone();
        let mut scope = target.open(new_run_id()?, |_| None)?.scope;
        let opening = self.fill_target(&mut target, &mut scope).map_err(|mistake| self.blame(mistake))?;
        if target.server_in_file.is_none() && target.names_no_server() {
            return Err(
                self.blame(Mistake::new("it names no server", "Add `server`, or give --url or a command after `--`."))
            );
        }
        let (mut visit, expected) =
            Visit::new(&target, &mut scope, |scope| expect(scope).map_err(|mistake| self.blame(mistake)))?;
        allow_opening(&mut visit.context, opening);
        Ok((Visit { agents: settings.fleet.agents()?, ..visit }, expected))
    }

    fn fill_calls(&self, entry: &Entry, settings: &mut Settings, scope: &mut Scope) -> Result<(), Mistake> {
        if [&entry.tool, &entry.probe, &entry.scenario].into_iter().flatten().count() > 1 {
            return Err(Mistake::new("an entry has one of tool, probe and scenario", "Make an entry for each."));
        }
        let calls = &mut settings.calls;
        match (&entry.tool, &entry.scenario) {
            (Some(Scalar(tool)), _) => {
                calls.tools = vec![tool.clone()];
                calls.args_in_file = entry.args.iter().map(|json| with_environment(&json.0)).collect();
            }
            (None, _) if entry.args.is_some() && entry.probe.is_none() => {
                return Err(Mistake::new(
                    "the entry has args, but no tool",
                    "Name the tool. A scenario has args in its steps.",
                ));
            }
            (None, None) => calls.probes = vec![read(&entry.probe, scope, str::parse)?.unwrap_or(List::Tools)],
            (None, Some(_)) => {}
        }
        settings.load = load(entry, self.keys.defaults.as_ref().unwrap_or(&Defaults::default()), scope)?;
        Ok(())
    }

    fn scenario_path(&self, entry: &Entry) -> Option<PathBuf> {
        entry.scenario.as_ref().map(|Scalar(path)| self.beside(&path.value))
    }

    pub(super) fn prepare(&self, entry: &Placed<Entry>, settings: &Settings, ask: Ask) -> Result<Prepared, Error> {
        let (Placed { value: entry, position }, mut settings) = (entry, settings.clone());
        settings.name = Some(entry.id.0.value.clone());
        settings.target.target = self.scenario_path(entry).map(|path| path.display().to_string());
        let (mut opening, mut own_gates) = (None, Vec::new());
        let prepared = Prepared::adjusted(&settings, ask, |settings, opened| {
            let mut fill = || {
                opening = self.fill_target(&mut settings.target, &mut opened.scope)?;
                own_gates = gates(entry, &mut opened.scope)?;
                self.fill_calls(entry, settings, &mut opened.scope)
            };
            fill().map_err(|mistake| self.blame(mistake.pointing_at(*position)))
        });
        let mut prepared = prepared.map_err(|error| self.locate(error, &Redactor::default()))?;
        prepared.scenario.gates.extend(own_gates);
        allow_opening(&mut prepared.scenario.context, opening);
        Ok(prepared)
    }
}

/// The steps have their own timeouts by now.
fn allow_opening(context: &mut Context, time: Option<Duration>) {
    context.timeout = context.timeout.max(time.unwrap_or_default());
}
