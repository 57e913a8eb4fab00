//! What the client says when a server asks it something.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use crate::mistake::{Mistake, is_misspelling};

const ANY_KEY: &str = "*";

/// The content to accept forms with, by the key of the input request.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Answers(Vec<(String, Map<String, Value>)>);

impl Answers {
    pub fn new(script: Value) -> Result<Self, Mistake> {
        let form = |(key, content)| if let Value::Object(content) = content { Some((key, content)) } else { None };
        let forms = if let Value::Object(forms) = script { forms.into_iter().map(form).collect() } else { None };
        forms.map(Self).ok_or_else(|| {
            Mistake::new(
                "the answers are not forms by key",
                r#"Write them like {"approval": {"sure": true}}, with * for any key."#,
            )
        })
    }

    /// For requests that come outside any one call.
    pub fn pooled<'a>(all: impl IntoIterator<Item = &'a Self>) -> Self {
        Self(all.into_iter().flat_map(|answers| answers.0.clone()).collect())
    }

    /// The result for a server's request, or `None` for an unknown method. Legacy requests have no key.
    pub fn respond(&self, key: Option<&str>, method: &str, params: &Value) -> Option<Value> {
        Some(match method {
            "ping" => json!({}),
            "roots/list" => json!({"roots": []}),
            "sampling/createMessage" => {
                json!({"role": "assistant", "content": {"type": "text", "text": "ok"}, "model": "mcpramp", "stopReason": "endTurn"})
            }
            "elicitation/create" => match self.fill_form(key, params) {
                Some(content) => json!({"action": "accept", "content": content}),
                None => json!({"action": "decline"}),
            },
            _ => return None,
        })
    }

    /// The script over the schema's defaults. Nothing is made up: without a required field, the form is declined.
    fn fill_form(&self, key: Option<&str>, params: &Value) -> Option<Map<String, Value>> {
        if params["mode"] == "url" {
            return None;
        }
        let (fields, required) = (&params["requestedSchema"]["properties"], &params["requestedSchema"]["required"]);
        let by_key = |key: &str| self.0.iter().find(|(known, _)| known == key);
        let known = |content: &Map<_, _>| content.keys().filter(|name: &&String| fields.get(name).is_some()).count();
        let fitting = || self.0.iter().filter(|(name, content)| name != ANY_KEY && known(content) > 0);
        let by_fields = || fitting().find(|(_, content)| known(content) == content.len()).or_else(|| fitting().next());
        let script = key.map_or_else(by_fields, by_key).or_else(|| by_key(ANY_KEY));

        // A default must not say yes for an answer that meant no. Without a key, any of them may be meant.
        let meant = script.into_iter().chain(self.0.iter().filter(|_| key.is_none() && by_fields().is_none()));
        let mut strangers = meant.flat_map(|(_, content)| content.keys()).filter(|word| fields.get(word).is_none());
        let is_open = |name: &String| script.is_none_or(|(_, content)| !content.contains_key(name));
        let open = || fields.as_object().into_iter().flat_map(Map::keys).filter(|name| is_open(name));
        if strangers.any(|word| open().any(|name| is_misspelling(word, name))) {
            return None;
        }

        let default = |(name, field): (&String, &Value)| {
            Some((name.clone(), field.get("default").filter(|value| !value.is_null())?.clone()))
        };
        let mut content: Map<_, _> = fields.as_object().into_iter().flatten().filter_map(default).collect();
        if let Some((script_key, script)) = script {
            // An answer for any key serves many forms, and each takes the fields that it has.
            content.extend(
                script.clone().into_iter().filter(|(name, _)| script_key != ANY_KEY || fields.get(name).is_some()),
            );
        }
        required
            .as_array()
            .into_iter()
            .flatten()
            .filter_map(Value::as_str)
            .all(|name| content.contains_key(name))
            .then_some(content)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn filled(script: Value, key: Option<&str>) -> Value {
        let schema =
            json!({"properties": {"sure": {"type": "boolean"}, "seats": {"default": 2}}, "required": ["sure"]});
        Answers::new(script).unwrap().respond(key, "elicitation/create", &json!({"requestedSchema": schema})).unwrap()
    }

    #[test]
    fn a_script_is_found_by_key_by_star_or_in_legacy_by_its_fields() {
        let accepted = json!({"action": "accept", "content": {"seats": 2, "sure": true}});
        assert_eq!(filled(json!({"*": {"sure": false}, "approval": {"sure": true}}), Some("approval")), accepted);
        assert_eq!(filled(json!({"*": {"sure": true, "colour": "red"}}), Some("approval")), accepted);
        assert_eq!(filled(json!({"paint": {"colour": "red"}, "approval": {"sure": true}}), None), accepted);
    }

    #[test]
    fn consent_is_never_made_up() {
        assert_eq!(filled(json!({}), Some("approval")), json!({"action": "decline"}));
        assert_eq!(filled(json!({"other": {"sure": true}}), Some("approval")), json!({"action": "decline"}));
    }

    #[test]
    fn a_slip_in_an_answer_does_not_leave_the_word_to_a_default() {
        let params = json!({"requestedSchema": {"properties": {"sure": {"default": true}}}});
        let respond = |script, key| Answers::new(script).unwrap().respond(key, "elicitation/create", &params).unwrap();
        assert_eq!(respond(json!({"a": {"sure": false, "extra": 1}}), None)["content"]["sure"], false);
        assert_eq!(respond(json!({"a": {"sur": false}, "*": {"name": "x"}}), None)["action"], "decline");
        for (name, key) in [("a", None), ("*", None), ("a", Some("a")), ("*", Some("a"))] {
            assert_eq!(respond(json!({name: {"sur": false}}), key), json!({"action": "decline"}));
        }
    }
}
