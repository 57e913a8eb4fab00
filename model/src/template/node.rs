//! A JSON or YAML value as its author wrote it.

use std::fmt;

use serde::de::{MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

use crate::limits;
use crate::mistake::{Mistake, Position};

#[derive(Clone, Debug, PartialEq)]
pub enum Node {
    /// A number, a boolean or null, as JSON text, so that no number loses a digit.
    Literal(String),
    Text(Text),
    List(Vec<Node>),
    Map(Vec<(Text, Node)>),
}

/// A string, and where it stands if it is from a file.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Text {
    pub value: String,
    pub position: Option<Position>,
}

impl From<&str> for Text {
    fn from(value: &str) -> Self {
        Self { value: value.into(), position: None }
    }
}

impl std::str::FromStr for Text {
    type Err = std::convert::Infallible;

    fn from_str(value: &str) -> Result<Self, Self::Err> {
        Ok(value.into())
    }
}

impl Text {
    /// Points a mistake at this text, unless it already points at something.
    pub fn blame(&self, mistake: Mistake) -> Mistake {
        mistake.pointing_at(self.position)
    }
}

impl Node {
    pub fn json_object(source: &str) -> Result<Self, Mistake> {
        const REMEDY: &str = r#"Write a JSON object, with variables inside its strings, like '{"q":"item-${n}"}'."#;
        let not_json = |error| Mistake::not_json(&error, REMEDY);
        match Self::from_raw(serde_json::from_str(source).map_err(not_json)?, limits::DEPTH).map_err(not_json)? {
            object @ Self::Map(_) => Ok(object),
            _ => Err(Mistake::new("it is not a JSON object", REMEDY)),
        }
    }

    fn from_raw(raw: &RawValue, depth_left: usize) -> Result<Self, serde_json::Error> {
        let depth_left =
            depth_left.checked_sub(1).ok_or_else(|| serde::de::Error::custom("it is nested too deeply"))?;
        let (json, inner) = (raw.get(), |raw| Self::from_raw(raw, depth_left));
        Ok(match json.as_bytes().first() {
            Some(b'"') => Self::Text(serde_json::from_str::<String>(json)?.as_str().into()),
            Some(b'[') => {
                Self::List(serde_json::from_str::<Vec<_>>(json)?.into_iter().map(inner).collect::<Result<_, _>>()?)
            }
            Some(b'{') => {
                let members = serde_json::from_str::<Members>(json)?.0.into_iter();
                Self::Map(
                    members
                        .map(|(key, value)| Ok((key.as_ref().into(), inner(value)?)))
                        .collect::<Result<_, serde_json::Error>>()?,
                )
            }
            _ => Self::Literal(json.into()),
        })
    }

    /// The first place in a file that this covers.
    pub fn position(&self) -> Option<Position> {
        match self {
            Self::Literal(_) => None,
            Self::Text(text) => text.position,
            Self::List(items) => items.iter().find_map(Self::position),
            Self::Map(members) => members.first().and_then(|(key, _)| key.position),
        }
    }
}

/// As compact JSON.
impl fmt::Display for Node {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let quoted = |text: &Text| serde_json::Value::from(text.value.as_str());
        match self {
            Self::Literal(json) => f.write_str(json),
            Self::Text(text) => quoted(text).fmt(f),
            Self::List(items) => write!(f, "[{}]", items.iter().map(Self::to_string).collect::<Vec<_>>().join(",")),
            Self::Map(members) => {
                write!(
                    f,
                    "{{{}}}",
                    members.iter().map(|(key, value)| format!("{}:{value}", quoted(key))).collect::<Vec<_>>().join(",")
                )
            }
        }
    }
}

/// The members of a JSON object in their order, with their values unread.
#[derive(Default)]
pub(crate) struct Members<'a>(pub(crate) Vec<(std::borrow::Cow<'a, str>, &'a RawValue)>);

impl<'de> Deserialize<'de> for Members<'de> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self::default())
    }
}

impl<'de> Visitor<'de> for Members<'de> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a JSON object")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut members: A) -> Result<Self, A::Error> {
        /// serde borrows into a `Cow` only in a field that says so.
        #[derive(Deserialize)]
        struct Key<'a>(#[serde(borrow)] std::borrow::Cow<'a, str>);
        while let Some((Key(key), value)) = members.next_entry()? {
            self.0.push((key, value));
        }
        Ok(self)
    }
}
