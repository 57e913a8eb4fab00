//! Holds arguments against a server's schemas before any load, since most servers answer a typing mistake quickly and
//! with HTTP 200. Nothing is ever fetched: a schema that refers to another document cannot be used.

use jsonschema::Validator;
use mcpramp_model::context::Context;
use mcpramp_model::discovery::Discovery;
use mcpramp_model::mistake::{Mistake, is_misspelling, suggest};
use mcpramp_model::rows::Rows;
use mcpramp_model::secrets::{Redactor, Secrets};
use mcpramp_model::step::{Action, Input, Step};
use mcpramp_model::template::{Template, Values};
use mcpramp_model::tool::Tool;
use mcpramp_report::text::clipped;
use serde_json::{Map, Value, json};

use super::Error;

const INSTANCES_SAMPLED: u64 = 200;
const ROWS_SAMPLED: u64 = 10_000;
/// Over all steps, so that many steps with many rows do not cost their product.
const ROWS_SAMPLED_IN_ALL: u64 = 200_000;
/// Keeps the check short when each call's arguments are large.
const BYTES_SAMPLED: usize = 16 << 20;

fn compile(schema: &Value) -> Result<Validator, String> {
    jsonschema::options().offline().build(schema).map_err(|error| located(&error))
}

fn located(error: &jsonschema::ValidationError<'_>) -> String {
    match error.instance_path().as_str() {
        "" => error.to_string(),
        path => format!("at {path}, {error}"),
    }
}

/// What is wrong with a tool's schemas.
pub(super) fn problems(tool: &Tool) -> Vec<String> {
    let input = match tool.input_schema() {
        schema if schema["type"] != "object" => Some(r#"its root does not have the type "object""#.into()),
        schema => compile(schema).err().or_else(|| tool.header_params().err()),
    };
    let output =
        tool.definition.get("outputSchema").filter(|schema| !schema.is_null()).and_then(|schema| compile(schema).err());
    let named = [("inputSchema", input), ("outputSchema", output)];
    named.into_iter().filter_map(|(name, problem)| Some(format!("{name}: {}", problem?))).collect()
}

/// A prompt lists its arguments, which are all strings.
fn prompt_schema(prompt: &Value) -> Value {
    let arguments = prompt["arguments"]
        .as_array()
        .into_iter()
        .flatten()
        .filter_map(|argument| Some((argument["name"].as_str()?, argument)));
    let required: Vec<_> =
        arguments.clone().filter(|(_, argument)| argument["required"] == true).map(|(name, _)| name).collect();
    let properties: Map<_, _> = arguments.map(|(name, _)| (name.into(), json!({"type": "string"}))).collect();
    json!({"required": required, "properties": properties})
}

/// Refuses the first step whose sample does not fit. Returns a warning for each that looks wrong but may be meant.
pub(super) fn preflight(
    steps: &[(&Step, Option<&Rows>)],
    discovery: &Discovery,
    context: &Context,
) -> Result<Vec<String>, Error> {
    let (redactor, most) =
        (context.secrets.redactor(), ROWS_SAMPLED.min(ROWS_SAMPLED_IN_ALL / steps.len().max(1) as u64));
    let check = |&(step, rows): &(&Step, Option<&Rows>)| {
        check_step(step, sample(step, rows, most), discovery, context, &redactor)
    };
    steps.iter().map(check).filter_map(Result::transpose).collect()
}

fn check_step<'a>(
    step: &Step,
    sample: impl Iterator<Item = Sampled<'a>>,
    discovery: &Discovery,
    context: &Context,
    redactor: &Redactor,
) -> Result<Option<String>, Error> {
    let (name, schema) = match step.action() {
        Some(Action::Tool { name, .. }) => (name, discovery.tool(name).map_err(Error::Usage)?.input_schema().clone()),
        Some(Action::Prompt { name }) => (name, prompt_schema(discovery.prompt(name).map_err(Error::Usage)?)),
        _ => return Ok(None),
    };
    // Redaction comes before anything is cut.
    let safe = |text: &str| clipped(&redactor.redact(text), 400);
    let validator = match compile(&schema) {
        Ok(validator) => validator,
        Err(_) if schema.is_null() => return Ok(None),
        Err(problem) => {
            return Ok(Some(safe(&format!(
                "The arguments of {name} were not checked, because its schema is not usable: {problem}"
            ))));
        }
    };
    let (mut warning, mut bytes) = (None, 0);
    for (row, json) in sample {
        let arguments: Value = serde_json::from_slice(&json).unwrap_or_default();
        let stranger = unknown_argument(&arguments, &schema, step.input == Some(Input::Row));
        let unfit = validator
            .iter_errors(&arguments)
            .find(|error| !step.template().is_some_and(|template| may_be_a_captures(error, template)));
        let refusal = match (unfit, &stranger) {
            (Some(error), Some(stranger)) => Some((located(&error), stranger.hint() + " ")),
            (Some(error), None) => Some((located(&error), typing_hint(&error, step).into())),
            (None, Some(stranger)) if stranger.is_slip => {
                Some(("one of them is unknown".into(), stranger.hint() + " "))
            }
            (None, _) => None,
        };
        if let Some((problem, hint)) = refusal {
            let mut own = Secrets::default();
            own.add_named_in(&arguments);
            Values { row: row.map_or(&[], |(rows, index)| rows.get(index)), ..Values::default() }
                .add_secrets(&context.tokens, &mut own);
            let mistake = Mistake::new(
                safe(&own.redactor().redact(&format!("the arguments do not fit the schema of `{name}`: {problem}"))),
                safe(&format!("{hint}Mend the arguments, or send them anyway with --no-validate.")),
            );
            return Err(match row {
                Some((rows, index)) => Error::Input(mistake.at(rows.place(index))),
                None => Error::Usage(mistake.pointing_at(step.position)),
            });
        }
        warning = warning.or_else(|| Some(safe(&format!("{name} may ignore an argument. {}", stranger?.hint()))));
        bytes += json.len();
        if bytes > BYTES_SAMPLED {
            break;
        }
    }
    Ok(warning)
}

fn typing_hint(error: &jsonschema::ValidationError<'_>, step: &Step) -> &'static str {
    let is_grouped = |text: &str| text.contains(',') && text.chars().all(|c| c.is_ascii_digit() || "-,. ".contains(c));
    match error.instance().as_ref() {
        _ if error.kind().keyword() != "type" => "",
        Value::Number(_) if step.template().is_some_and(|template| template.source().contains("\"${")) => {
            r#"A string that is just one variable has that variable's type; add text to it, like "id-${n}". "#
        }
        Value::String(text) if is_grouped(text) => "Write a number with a decimal point and no comma, like 1234.5. ",
        _ => "",
    }
}

/// A capture's value is unknown before the run, so whatever stands in for it may not be held against the step.
fn may_be_a_captures(error: &jsonschema::ValidationError<'_>, template: &Template) -> bool {
    let (at, is_of_branches) = (
        error.instance_path().as_str(),
        !["required", "additionalProperties", "type"].contains(&error.kind().keyword()),
    );
    template.paths_of_captures().any(|path| {
        let pointer: String =
            path.iter().map(|key| format!("/{}", key.replace('~', "~0").replace('/', "~1"))).collect();
        pointer == at || is_of_branches && pointer.starts_with(&format!("{at}/"))
    })
}

/// An input, after the table and the index of its row if it has one.
type Sampled<'a> = (Option<(&'a Rows, usize)>, Vec<u8>);

/// Inputs from all over the run.
fn sample<'a>(step: &'a Step, rows: Option<&'a Rows>, most: u64) -> impl Iterator<Item = Sampled<'a>> {
    let uses_row = step.input == Some(Input::Row) || step.uses_columns();
    let rows = rows.filter(|_| uses_row);
    let count = rows.map_or(INSTANCES_SAMPLED, Rows::count);
    let template = step.template().map(Template::with_stand_ins);
    (0..count).step_by(count.div_ceil(most) as usize).filter_map(move |n| {
        let (row, mut json) = (rows.map_or(&[][..], |rows| rows.get(n as usize)), Vec::new());
        match &template {
            Some(template) => template.render(&Values { n, row, ..Values::default() }, &mut json).ok()?,
            None => json.extend(row),
        }
        Some((rows.map(|rows| (rows, n as usize)), json))
    })
}

/// An argument that the schema does not have.
struct Stranger<'a> {
    name: &'a str,
    known: &'a Map<String, Value>,
    /// Whether it stands in the place of one that the schema does have.
    is_slip: bool,
    /// A row with nothing known in it has most likely lost its header, or has a title for one.
    is_astray: bool,
}

impl Stranger<'_> {
    fn hint(&self) -> String {
        let choices = suggest(self.name, &self.known.keys().map(String::as_str).collect::<Vec<_>>());
        let advice = if self.is_astray {
            " The header of a CSV file, or the keys of each JSON row, must name the arguments."
        } else {
            ""
        };
        format!("It has no `{}`. {choices}{advice}", self.name)
    }
}

/// Most servers ignore an argument that they do not know, so a misspelt optional one changes the test unnoticed.
fn unknown_argument<'a>(arguments: &'a Value, schema: &'a Value, is_row: bool) -> Option<Stranger<'a>> {
    let is_open = ["additionalProperties", "patternProperties", "allOf", "anyOf", "oneOf", "$ref"]
        .iter()
        .any(|keyword| schema.get(keyword).is_some_and(|value| *value != false));
    let known = schema["properties"].as_object().filter(|known| !known.is_empty() && !is_open)?;
    let given = arguments.as_object()?;
    let strangers: Vec<_> = given.keys().filter(|name| !known.contains_key(*name)).collect();
    let is_misspelt = |word: &str| known.keys().any(|name| !given.contains_key(name) && is_misspelling(word, name));
    let misspelt = strangers.iter().find(|word| is_misspelt(word));
    let is_astray = is_row && strangers.len() == given.len();
    Some(Stranger { name: misspelt.or(strangers.first())?, known, is_slip: misspelt.is_some() || is_astray, is_astray })
}
