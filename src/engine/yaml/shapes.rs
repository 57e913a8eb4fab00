//! The shapes that a file's values take, each remembering where it was written.

use std::borrow::Cow;
use std::fmt;
use std::marker::PhantomData;

use mcpramp_model::mistake::Position;
use mcpramp_model::template::{Node, Text};
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::de::value::MapAccessDeserializer;
use serde::de::{Error, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_saphyr::{Location, Spanned};

pub(super) fn position(location: Location) -> Option<Position> {
    (location.line() > 0).then(|| Position { line: location.line() as u32, column: location.column() as u32 })
}

pub(in crate::engine) struct Placed<T> {
    pub(in crate::engine) value: T,
    pub(in crate::engine) position: Option<Position>,
}

/// Any scalar, as its text: `20`, `20/s` and `"20"` are all read by whoever knows what they stand for.
pub(in crate::engine) struct Scalar(pub(in crate::engine) Text);

/// Any value, to become JSON.
pub(in crate::engine) struct Json(pub(in crate::engine) Node);

/// A map, in the order in which it was written.
pub(in crate::engine) struct Pairs<T>(pub(in crate::engine) Vec<(Text, T)>);

/// A value with a short form and a long one.
pub(in crate::engine) enum Form<Long> {
    Texts(Vec<Text>),
    Long(Long),
}

/// One scalar, or a list of them.
pub(in crate::engine) type Texts = Placed<Form<NoMap>>;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(inline)]
pub(in crate::engine) struct NoMap {}

impl<Long> Placed<Form<Long>> {
    /// None for the long form.
    pub(in crate::engine) fn texts(&self) -> Vec<Text> {
        let Form::Texts(texts) = &self.value else { return Vec::new() };
        texts.iter().map(|text| Text { position: text.position.or(self.position), ..text.clone() }).collect()
    }
}

impl<T> Default for Pairs<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for Placed<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Spanned::deserialize(deserializer)
            .map(|spanned| Self { value: spanned.value, position: position(spanned.defined) })
    }
}

impl<'de> Deserialize<'de> for Scalar {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Placed::deserialize(deserializer).map(|Placed { value, position }| Self(Text { value, position }))
    }
}

impl<'de> Deserialize<'de> for Json {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Bare(Node);
        impl<'de> Deserialize<'de> for Bare {
            fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                deserializer.deserialize_any(NodeVisitor).map(Self)
            }
        }
        Ok(Self(match Placed::deserialize(deserializer)? {
            Placed { value: Bare(Node::Text(text)), position } => Node::Text(Text { position, ..text }),
            Placed { value: Bare(other), .. } => other,
        }))
    }
}

/// Gives every kind of scalar to `Self::scalar` as its text, and says whether it is a string.
macro_rules! visit_scalars {
    () => {
        fn visit_str<E>(self, text: &str) -> Result<Self::Value, E> {
            Ok(Self::scalar(text, true))
        }

        fn visit_bool<E>(self, value: bool) -> Result<Self::Value, E> {
            Ok(Self::scalar(&value.to_string(), false))
        }

        fn visit_i64<E>(self, value: i64) -> Result<Self::Value, E> {
            Ok(Self::scalar(&value.to_string(), false))
        }

        fn visit_u64<E>(self, value: u64) -> Result<Self::Value, E> {
            Ok(Self::scalar(&value.to_string(), false))
        }

        fn visit_f64<E: Error>(self, value: f64) -> Result<Self::Value, E> {
            let number = serde_json::Number::from_f64(value).ok_or_else(|| E::custom("JSON has no such number"))?;
            Ok(Self::scalar(&number.to_string(), false))
        }
    };
}

struct NodeVisitor;

impl NodeVisitor {
    fn scalar(text: &str, is_string: bool) -> Node {
        if is_string { Node::Text(text.into()) } else { Node::Literal(text.into()) }
    }
}

impl<'de> Visitor<'de> for NodeVisitor {
    type Value = Node;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a value that JSON can hold")
    }

    visit_scalars!();

    fn visit_unit<E>(self) -> Result<Node, E> {
        Ok(Node::Literal("null".into()))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Node, A::Error> {
        std::iter::from_fn(|| items.next_element().transpose())
            .map(|item| item.map(|Json(node)| node))
            .collect::<Result<_, _>>()
            .map(Node::List)
    }

    fn visit_map<A: MapAccess<'de>>(self, members: A) -> Result<Node, A::Error> {
        Ok(Node::Map(
            Pairs::default().visit_map(members)?.0.into_iter().map(|(key, Json(value))| (key, value)).collect(),
        ))
    }
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for Pairs<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self::default())
    }
}

impl<'de, T: Deserialize<'de>> Visitor<'de> for Pairs<T> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a map")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut members: A) -> Result<Self, A::Error> {
        while let Some((Scalar(key), value)) = members.next_entry()? {
            self.0.push((key, value));
        }
        Ok(self)
    }
}

struct FormVisitor<Long>(PhantomData<Long>);

impl<Long> FormVisitor<Long> {
    fn scalar(text: &str, _is_string: bool) -> Form<Long> {
        Form::Texts(vec![text.into()])
    }
}

impl<'de, Long: Deserialize<'de>> Deserialize<'de> for Form<Long> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(FormVisitor(PhantomData))
    }
}

impl<'de, Long: Deserialize<'de>> Visitor<'de> for FormVisitor<Long> {
    type Value = Form<Long>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a value")
    }

    visit_scalars!();

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Self::Value, A::Error> {
        std::iter::from_fn(|| items.next_element().transpose())
            .map(|item| item.map(|Scalar(text)| text))
            .collect::<Result<_, _>>()
            .map(Form::Texts)
    }

    fn visit_map<A: MapAccess<'de>>(self, members: A) -> Result<Self::Value, A::Error> {
        Long::deserialize(MapAccessDeserializer::new(members)).map(Form::Long)
    }
}

macro_rules! inline_schema {
    ($name:ident $(<$inner:ident>)?, |$generator:pat_param| $schema:expr) => {
        impl $(<$inner: JsonSchema>)? JsonSchema for $name $(<$inner>)? {
            fn schema_name() -> Cow<'static, str> {
                stringify!($name).into()
            }

            fn inline_schema() -> bool {
                true
            }

            fn json_schema($generator: &mut SchemaGenerator) -> Schema {
                $schema
            }
        }
    };
}

inline_schema!(Placed<T>, |generator| generator.subschema_for::<T>());
inline_schema!(Scalar, |_| json_schema!({"type": ["string", "number", "boolean"]}));
inline_schema!(Json, |_| json_schema!({}));
inline_schema!(
    Pairs<T>,
    |generator| json_schema!({"type": "object", "additionalProperties": generator.subschema_for::<T>()})
);
inline_schema!(Form<T>, |generator| {
    let scalar = generator.subschema_for::<Scalar>();
    json_schema!({"anyOf": [scalar, {"type": "array", "items": scalar}, generator.subschema_for::<T>()]})
});
