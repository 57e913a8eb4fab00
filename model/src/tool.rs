//! A tool as its server defines it, and what a caller can learn from its schema.

use std::str::FromStr;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

/// Bounds the walk through a schema whose references go in a circle or fan out.
const MOST_SCHEMA_VISITS: u32 = 200;

#[derive(Clone, Debug, PartialEq)]
pub struct Tool {
    pub name: String,
    pub definition: Value,
}

/// An argument that a modern HTTP request repeats in the header `Mcp-Param-{name}`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct HeaderParam {
    pub name: String,
    /// The keys that lead to the argument.
    pub path: Vec<String>,
}

impl Tool {
    pub fn new(definition: Value) -> Option<Self> {
        Some(Self { name: definition["name"].as_str()?.into(), definition })
    }

    pub fn input_schema(&self) -> &Value {
        &self.definition["inputSchema"]
    }

    pub(crate) fn is_read_only(&self) -> bool {
        self.definition["annotations"]["readOnlyHint"] == true
    }

    /// The parts of the definition that a host puts before a model on every turn.
    pub fn as_model_sees_it(&self) -> String {
        let part = |key: &str| Some((key.to_owned(), self.definition.get(key)?.clone()));
        Value::Object(["name", "description", "inputSchema"].into_iter().filter_map(part).collect()).to_string()
    }

    /// A value for each required argument, taken from the schema itself; or the name of one that it has none for.
    pub(crate) fn sample_arguments(&self) -> Result<Value, String> {
        let (root, mut visits_left) = (self.input_schema(), MOST_SCHEMA_VISITS);
        sample_required(root, root, &mut visits_left)
    }

    /// Whether the argument at the end of these keys may be a string. It may if the schema is silent.
    pub(crate) fn takes_string(&self, path: &[String]) -> bool {
        let (root, mut visits_left) = (self.input_schema(), MOST_SCHEMA_VISITS);
        takes_string(root, path, root, &mut visits_left).unwrap_or(true)
    }

    /// The `x-mcp-header` annotations, or why they make the tool unfit to call over HTTP.
    pub fn header_params(&self) -> Result<Vec<HeaderParam>, String> {
        let mut params = Vec::new();
        collect_header_params(self.input_schema(), Some(&[]), &mut params)?;
        Ok(params)
    }
}

fn sample_required(schema: &Value, root: &Value, visits_left: &mut u32) -> Result<Value, String> {
    let required = schema["required"].as_array().into_iter().flatten().filter_map(Value::as_str);
    let sampled = required.map(|name| match sample(&schema["properties"][name], root, visits_left) {
        Some(value) => Ok((name.to_owned(), value)),
        None => Err(name.to_owned()),
    });
    sampled.collect::<Result<Map<_, _>, _>>().map(Value::Object)
}

fn sample(schema: &Value, root: &Value, visits_left: &mut u32) -> Option<Value> {
    *visits_left = visits_left.checked_sub(1)?;
    let offered =
        [&schema["const"], &schema["default"], &schema["examples"][0], &schema["example"], &schema["enum"][0]];
    if let Some(value) = offered.into_iter().find(|value| !value.is_null()) {
        return Some(value.clone());
    }
    let from_elsewhere = alternatives(schema, root).find_map(|other| sample(other, root, visits_left));
    from_elsewhere.or_else(|| (schema["type"] == "object").then(|| sample_required(schema, root, visits_left).ok())?)
}

/// The schemas that this one refers to, or offers a choice of.
fn alternatives<'a>(schema: &'a Value, root: &'a Value) -> impl Iterator<Item = &'a Value> {
    let referred = schema["$ref"].as_str().and_then(|reference| root.pointer(reference.strip_prefix('#')?));
    referred
        .into_iter()
        .chain(["anyOf", "oneOf", "allOf"].into_iter().filter_map(|keyword| schema[keyword].as_array()).flatten())
}

fn takes_string(schema: &Value, path: &[String], root: &Value, visits_left: &mut u32) -> Option<bool> {
    *visits_left = visits_left.checked_sub(1)?;
    let own = match path.split_first() {
        Some((key, rest)) => schema["properties"]
            .get(key)
            .or(schema.get("items"))
            .and_then(|inner| takes_string(inner, rest, root, visits_left)),
        None => schema
            .get("type")
            .map(|kind| kind == "string" || kind.as_array().is_some_and(|kinds| kinds.contains(&"string".into())))
            .or_else(|| Some(schema["enum"].as_array()?.iter().any(Value::is_string)))
            .or_else(|| schema.get("const").map(Value::is_string)),
    };
    own.or_else(|| alternatives(schema, root).filter_map(|other| takes_string(other, path, root, visits_left)).max())
}

/// `path` is `None` below any keyword but `properties`, where the annotation is forbidden.
fn collect_header_params(schema: &Value, path: Option<&[String]>, params: &mut Vec<HeaderParam>) -> Result<(), String> {
    if let Some(items) = schema.as_array() {
        return items.iter().try_for_each(|item| collect_header_params(item, None, params));
    }
    for (keyword, value) in schema.as_object().into_iter().flatten() {
        match keyword.as_str() {
            "x-mcp-header" => params.push(header_param(schema, path, params)?),
            "properties" => {
                for (key, property) in value.as_object().into_iter().flatten() {
                    let path = path.map(|path| [path, std::slice::from_ref(key)].concat());
                    collect_header_params(property, path.as_deref(), params)?;
                }
            }
            // These hold data, not schemas.
            "const" | "default" | "enum" | "examples" => {}
            _ => collect_header_params(value, None, params)?,
        }
    }
    Ok(())
}

fn header_param(property: &Value, path: Option<&[String]>, earlier: &[HeaderParam]) -> Result<HeaderParam, String> {
    let name = property["x-mcp-header"].as_str().unwrap_or_default();
    let kinds = property["type"].as_array().map_or(std::slice::from_ref(&property["type"]), Vec::as_slice);
    let is_primitive = |kind: &Value| matches!(kind.as_str(), Some("string" | "boolean" | "integer"));
    let flaw = match path {
        None | Some([]) => "is not on a plain property",
        _ if http::HeaderName::from_str(name).is_err() => "is not a valid header name",
        _ if earlier.iter().any(|other| other.name.eq_ignore_ascii_case(name)) => "stands twice",
        _ if !kinds.iter().any(is_primitive) || !kinds.iter().all(|kind| is_primitive(kind) || kind == "null") => {
            "is not on a string, boolean or integer"
        }
        Some(path) => return Ok(HeaderParam { name: name.into(), path: path.to_vec() }),
    };
    Err(format!("its x-mcp-header `{name}` {flaw}"))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn tool(schema: Value) -> Tool {
        Tool::new(json!({"name": "t", "inputSchema": schema})).unwrap()
    }

    #[test]
    fn required_arguments_come_from_the_schema() {
        let schema = json!({
            "$defs": {"Unit": {"enum": ["kg", "lb"]}},
            "required": ["a", "b", "c", "d", "e"],
            "properties": {
                "a": {"default": 5}, "b": {"examples": ["tea"]}, "c": {"const": false},
                "d": {"anyOf": [{"type": "null"}, {"$ref": "#/$defs/Unit"}]},
                "e": {"type": "object", "required": ["f"], "properties": {"f": {"example": 1}}},
                "optional": {"default": 1},
            },
        });
        assert_eq!(
            tool(schema).sample_arguments(),
            Ok(json!({"a": 5, "b": "tea", "c": false, "d": "kg", "e": {"f": 1}}))
        );
    }

    #[test]
    fn an_argument_without_a_value_is_named_even_in_a_circular_schema() {
        let circular = json!({"anyOf": [{"$ref": "#/properties/q"}, {"$ref": "#/properties/q"}]});
        for property in [json!({"type": "string"}), circular] {
            assert_eq!(
                tool(json!({"required": ["q"], "properties": {"q": property}})).sample_arguments(),
                Err("q".into())
            );
        }
    }

    #[test]
    fn header_annotations_are_found_below_properties_only() {
        let region = json!({"type": "string", "x-mcp-header": "Region"});
        let nested = tool(json!({"properties": {"place": {"properties": {"region": region}}}}));
        assert_eq!(
            nested.header_params(),
            Ok(vec![HeaderParam { name: "Region".into(), path: vec!["place".into(), "region".into()] }])
        );
        for properties in [
            json!({"a": {"items": region}}),
            json!({"a": {"anyOf": [region]}}),
            json!({"a": region, "b": {"type": "string", "x-mcp-header": "REGION"}}),
            json!({"a": {"type": "number", "x-mcp-header": "A"}}),
            json!({"a": {"type": "string", "x-mcp-header": "A B"}}),
            json!({"a": {"type": "string", "x-mcp-header": ""}}),
        ] {
            assert!(tool(json!({"properties": properties})).header_params().is_err(), "{properties}");
        }
    }

    #[test]
    fn a_choice_of_numbers_asks_for_a_number_even_without_a_type() {
        let properties =
            json!({"a": {"enum": [1, 2]}, "b": {"enum": [1, "2"]}, "c": {"anyOf": [{"const": 1}]}, "d": {}});
        let tool = Tool::new(json!({"name": "t", "inputSchema": {"properties": properties}})).unwrap();
        assert_eq!(["a", "b", "c", "d"].map(|name| tool.takes_string(&[name.into()])), [false, true, false, true]);
    }
}
