//! What is read from every result. All else is skipped without being built.

use std::fmt;
use std::marker::PhantomData;

use mcpramp_model::content::decoded_size;
use serde::de::{Error, IgnoredAny, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", expecting = "a result object")]
pub(super) struct Outline<'a> {
    result_type: Option<ResultType>,
    pub(super) is_error: Option<bool>,
    pub(super) next_cursor: Option<String>,
    /// Where 2025-11-25 puts the handle of a task.
    task: Option<IgnoredAny>,
    #[serde(alias = "contents")]
    content: Option<Sum<Block>>,
    messages: Option<Sum<PromptMessage>>,
    #[serde(borrow)]
    structured_content: Option<&'a RawValue>,
    #[serde(borrow, alias = "resources", alias = "resourceTemplates", alias = "prompts")]
    tools: Option<&'a RawValue>,
}

/// Any other type makes a result invalid.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum ResultType {
    Complete,
    InputRequired,
    Task,
}

/// What a model would be given.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Content {
    pub text_bytes: u64,
    /// Images, audio and other binary content, decoded.
    pub media_bytes: u64,
}

impl std::ops::AddAssign for Content {
    fn add_assign(&mut self, other: Self) {
        self.text_bytes += other.text_bytes;
        self.media_bytes += other.media_bytes;
    }
}

impl Outline<'_> {
    pub(super) fn result_type(&self) -> ResultType {
        let is_legacy_task =
            self.task.is_some() && self.content.as_ref().is_none_or(|blocks| blocks.0 == Content::default());
        self.result_type.unwrap_or(if is_legacy_task { ResultType::Task } else { ResultType::Complete })
    }

    /// `None` if the result has no content of any kind.
    pub(super) fn content(&self) -> Option<Content> {
        let blocks = self.content.as_ref().map(|blocks| blocks.0).or(self.messages.as_ref().map(|messages| messages.0));
        // Servers repeat structured content as text, and a model is given only one of the two.
        match self.structured_content.or(self.tools).filter(|_| blocks.is_none_or(|blocks| blocks.text_bytes == 0)) {
            Some(json) => Some(Content { text_bytes: json.get().len() as u64, ..blocks.unwrap_or_default() }),
            None => blocks,
        }
    }
}

#[derive(Deserialize)]
#[serde(expecting = "a content block")]
struct Block {
    text: Option<Length>,
    #[serde(alias = "blob")]
    data: Option<Length>,
    resource: Option<Box<Block>>,
}

#[derive(Deserialize)]
#[serde(expecting = "a prompt's message")]
struct PromptMessage {
    content: Block,
}

impl From<Block> for Content {
    fn from(block: Block) -> Self {
        let [text, base64] = [block.text, block.data].map(|length| length.map_or(0, |length| length.0));
        block
            .resource
            .map_or(Self { text_bytes: text as u64, media_bytes: decoded_size(base64) }, |resource| (*resource).into())
    }
}

impl From<PromptMessage> for Content {
    fn from(message: PromptMessage) -> Self {
        message.content.into()
    }
}

/// The content of all the items of a list.
struct Sum<Item>(Content, PhantomData<Item>);

impl<'de, Item: Deserialize<'de> + Into<Content>> Deserialize<'de> for Sum<Item> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_seq(Self(Content::default(), PhantomData))
    }
}

impl<'de, Item: Deserialize<'de> + Into<Content>> Visitor<'de> for Sum<Item> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a list")
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut items: A) -> Result<Self, A::Error> {
        while let Some(item) = items.next_element::<Item>()? {
            self.0 += item.into();
        }
        Ok(self)
    }
}

/// The length of a string once its escapes are undone.
struct Length(usize);

impl<'de> Deserialize<'de> for Length {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        // Read raw, which copies nothing. It also lets through the half of a surrogate pair that a JavaScript server
        // leaves when it shortens a text.
        let json = <&RawValue>::deserialize(deserializer)?.get();
        let string =
            json.strip_prefix('"').ok_or_else(|| D::Error::custom("a block's text or data is not a string"))?;
        let (mut length, mut escape_end) = (string.len() - 1, 0);
        for backslash in memchr::memchr_iter(b'\\', string.as_bytes()) {
            if backslash >= escape_end {
                let (written, meant) = match string[backslash + 1..].strip_prefix('u') {
                    // Each half of a surrogate pair stands for two of its four bytes.
                    Some(hex) => {
                        (6, u32::from_str_radix(&hex[..4], 16).ok().and_then(char::from_u32).map_or(2, char::len_utf8))
                    }
                    None => (2, 1),
                };
                (length, escape_end) = (length - written + meant, backslash + written);
            }
        }
        Ok(Self(length))
    }
}

#[cfg(test)]
mod tests {
    use mcpramp_model::content::visible_text;
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;

    fn content(result: &str) -> Option<(u64, u64)> {
        serde_json::from_str::<Outline>(result)
            .unwrap()
            .content()
            .map(|content| (content.text_bytes, content.media_bytes))
    }

    #[test]
    fn only_what_a_model_is_given_is_counted_and_media_apart() {
        for (result, sizes) in [
            (r#"{"content":[{"type":"text","text":"a\"\u00e9"},{"type":"image","data":"AAAAAAAA"}]}"#, Some((4, 6))),
            (r#"{"content":[{"type":"text","text":"abc"}],"structuredContent":{"result":"abc"}}"#, Some((3, 0))),
            (r#"{"content":[],"structuredContent":{"a":1}}"#, Some((7, 0))),
            (
                r#"{"content":[{"type":"resource","resource":{"uri":"a:b","text":"cut \ud83d"}}],"isError":null}"#,
                Some((6, 0)),
            ),
            (r#"{"contents":[{"uri":"a:b","text":"ab"},{"uri":"a:c","blob":"AAAA"}]}"#, Some((2, 3))),
            (r#"{"messages":[{"role":"user","content":{"type":"text","text":"hello"}}]}"#, Some((5, 0))),
            (r#"{"prompts":[]}"#, Some((2, 0))),
            ("{}", None),
        ] {
            assert_eq!(content(result), sizes, "{result}");
        }
    }

    proptest! {
        #![proptest_config(crate::testing::seeded(256))]

        #[test]
        fn the_count_agrees_with_the_text_that_a_tokenizer_gets(texts in prop::collection::vec("[\\\\u\"\n\u{1}a-fé😀0-9]{0,12}", 0..3)) {
            let blocks: Vec<_> = texts.iter().map(|text| json!({"type": "text", "text": text})).collect();
            let result = json!({"content": blocks, "structuredContent": {"texts": texts}});
            prop_assert_eq!(content(&result.to_string()), Some((visible_text(&result).len() as u64, 0)));
        }
    }
}
