//! What is read from every result. All else is skipped without being built.

use std::fmt;

use serde::de::{Error, SeqAccess, Visitor};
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
        // Read raw, which copies nothing. It also lets through the half of a surrogate pair that a JavaScript server
        // leaves when it shortens a text.
        let json = <&RawValue>::deserialize(deserializer)?.get();
        let mut rest = json.strip_prefix('"').ok_or_else(|| D::Error::custom("a block's text is not a string"))?;
        let mut length = 0;
        while let Some(backslash) = memchr::memchr(b'\\', rest.as_bytes()) {
            let (written, meant) = match rest[backslash + 1..].strip_prefix('u') {
                // Each half of a surrogate pair stands for two of its four bytes.
                Some(hex) => {
                    (6, u32::from_str_radix(&hex[..4], 16).ok().and_then(char::from_u32).map_or(2, char::len_utf8))
                }
                None => (2, 1),
            };
            length += backslash + meant;
            rest = &rest[backslash + written..];
        }
        Ok(Self((length + rest.len() - 1) as u64))
    }
}
