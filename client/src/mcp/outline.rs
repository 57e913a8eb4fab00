//! What is read from every result. All else is skipped without being built.

use std::fmt;

use serde::de::{SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", expecting = "a result object")]
pub(super) struct Outline<'a> {
    /// A type that we do not know makes the result invalid.
    #[serde(rename = "resultType")]
    _result_type: Option<ResultType>,
    pub(super) is_error: Option<bool>,
    pub(super) next_cursor: Option<String>,
    content: Option<Blocks>,
    #[serde(borrow)]
    structured_content: Option<&'a RawValue>,
    #[serde(borrow)]
    tools: Option<&'a RawValue>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
enum ResultType {
    Complete,
}

impl Outline<'_> {
    /// How many bytes of text a model would be given. `None` if the result has no content of any kind.
    pub(super) fn text_bytes(&self) -> Option<u64> {
        let length = |json: &RawValue| json.get().len() as u64;
        // Servers repeat structured content as text, and a model is given only one of the two.
        let text = self.content.as_ref().map(|blocks| blocks.text_bytes);
        text.filter(|bytes| *bytes > 0).or(self.structured_content.map(length)).or(text).or(self.tools.map(length))
    }
}

/// The sum over a list of content blocks.
struct Blocks {
    text_bytes: u64,
}

#[derive(Deserialize)]
#[serde(expecting = "a content block")]
struct Block {
    text: Option<Length>,
    resource: Option<Box<Block>>,
}

impl Block {
    fn text_bytes(&self) -> u64 {
        self.text.as_ref().map_or(0, |length| length.0) + self.resource.as_deref().map_or(0, Self::text_bytes)
    }
}

impl<'de> Deserialize<'de> for Blocks {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_seq(Self { text_bytes: 0 })
    }
}

impl<'de> Visitor<'de> for Blocks {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a list of content blocks")
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut blocks: A) -> Result<Self, A::Error> {
        while let Some(block) = blocks.next_element::<Block>()? {
            self.text_bytes += block.text_bytes();
        }
        Ok(self)
    }
}

/// The length of a string once its escapes are undone.
struct Length(u64);

impl<'de> Deserialize<'de> for Length {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        // As bytes, because JavaScript servers that shorten a text leave half a surrogate pair, which is valid JSON.
        deserializer.deserialize_bytes(Self(0))
    }
}

impl Visitor<'_> for Length {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a string")
    }

    fn visit_bytes<E>(self, bytes: &[u8]) -> Result<Self, E> {
        Ok(Self(bytes.len() as u64))
    }
}
