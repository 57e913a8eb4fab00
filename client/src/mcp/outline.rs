//! What is read from every result. All else is skipped without being built.

use jiter::Jiter;
use mcpramp_model::content::decoded_size;

use super::json::{Flaw, each_item, optional, raw, string_length};

#[derive(Default)]
pub(super) struct Outline {
    result_type: Option<ResultType>,
    pub(super) is_error: bool,
    pub(super) next_cursor: Option<String>,
    /// Where 2025-11-25 puts the handle of a task.
    has_task: bool,
    blocks: Option<Content>,
    messages: Option<Content>,
    structured_bytes: Option<usize>,
    /// Of the items of a list.
    listed_bytes: Option<usize>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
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

impl Outline {
    pub(super) fn read(json: &mut Jiter<'_>) -> Result<Self, Flaw> {
        let (mut outline, mut member) = (Self::default(), json.next_object()?);
        while let Some(name) = member {
            match name {
                "resultType" => outline.result_type = optional(json, read_result_type)?,
                "isError" => outline.is_error = optional(json, Jiter::next_bool)? == Some(true),
                "nextCursor" => outline.next_cursor = optional(json, |json| json.next_str().map(String::from))?,
                "task" => outline.has_task = optional(json, Jiter::next_skip)?.is_some(),
                "content" | "contents" => {
                    outline.blocks = optional(json, |json| sum(json, |json| read_block(json, false)))?
                }
                "messages" => outline.messages = optional(json, |json| sum(json, read_prompt_message))?,
                "structuredContent" => outline.structured_bytes = optional(json, raw)?.map(<[u8]>::len),
                "tools" | "resources" | "resourceTemplates" | "prompts" => {
                    outline.listed_bytes = optional(json, raw)?.map(<[u8]>::len)
                }
                _ => json.next_skip()?,
            }
            member = json.next_key()?;
        }
        Ok(outline)
    }

    pub(super) fn result_type(&self) -> ResultType {
        let is_legacy_task = self.has_task && self.blocks.unwrap_or_default() == Content::default();
        self.result_type.unwrap_or(if is_legacy_task { ResultType::Task } else { ResultType::Complete })
    }

    /// `None` if the result has no content of any kind.
    pub(super) fn content(&self) -> Option<Content> {
        let blocks = self.blocks.or(self.messages);
        // Servers repeat structured content as text, and a model is given only one of the two.
        match self.structured_bytes.or(self.listed_bytes).filter(|_| blocks.is_none_or(|blocks| blocks.text_bytes == 0))
        {
            Some(bytes) => Some(Content { text_bytes: bytes as u64, ..blocks.unwrap_or_default() }),
            None => blocks,
        }
    }
}

fn sum(json: &mut Jiter<'_>, read_item: impl Fn(&mut Jiter<'_>) -> Result<Content, Flaw>) -> Result<Content, Flaw> {
    let mut sum = Content::default();
    each_item(json, |json| read_item(json).map(|content| sum += content))?;
    Ok(sum)
}

fn read_result_type(json: &mut Jiter<'_>) -> Result<ResultType, Flaw> {
    match json.next_str()? {
        "complete" => Ok(ResultType::Complete),
        "input_required" => Ok(ResultType::InputRequired),
        "task" => Ok(ResultType::Task),
        _ => Err("its resultType is unknown".into()),
    }
}

/// A resource that is embedded in a block has the members of a block, and embeds none itself.
fn read_block(json: &mut Jiter<'_>, is_embedded: bool) -> Result<Content, Flaw> {
    let (mut content, mut resource, mut member) = (Content::default(), None, json.next_object()?);
    while let Some(name) = member {
        match name {
            "text" => content.text_bytes = optional(json, string_length)?.unwrap_or(0) as u64,
            "data" | "blob" => content.media_bytes = decoded_size(optional(json, string_length)?.unwrap_or(0)),
            "resource" if !is_embedded => resource = optional(json, |json| read_block(json, true))?,
            _ => json.next_skip()?,
        }
        member = json.next_key()?;
    }
    Ok(resource.unwrap_or(content))
}

fn read_prompt_message(json: &mut Jiter<'_>) -> Result<Content, Flaw> {
    let (mut content, mut member) = (None, json.next_object()?);
    while let Some(name) = member {
        match name {
            "content" => content = Some(read_block(json, false)?),
            _ => json.next_skip()?,
        }
        member = json.next_key()?;
    }
    content.ok_or_else(|| "a prompt's message has no content".into())
}

#[cfg(test)]
mod tests {
    use mcpramp_model::content::visible_text;
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;

    fn content(result: &str) -> Option<(u64, u64)> {
        Outline::read(&mut Jiter::new(result.as_bytes()))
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
                r#"{"content":[{"type":"resource","resource":{"uri":"a:b","text":"cut \ud83d\ude00"}}],"isError":null}"#,
                Some((8, 0)),
            ),
            (r#"{"contents":[{"uri":"a:b","text":"ab"},{"uri":"a:c","blob":"AAAA"}]}"#, Some((2, 3))),
            (r#"{"messages":[{"role":"user","content":{"type":"text","text":"hello"}}]}"#, Some((5, 0))),
            (r#"{"content":[],"structuredContent":{"a":1},"tools":[]}"#, Some((7, 0))),
            (r#"{"content":[{"text":"ab"}],"content":[{"text":"c"}]}"#, Some((1, 0))),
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
            let block = |text: &String| match text.len() % 3 {
                0 => json!({"type": "text", "text": text}),
                1 => json!({"type": "text", "text": text, "resource": null, "data": null}),
                _ => json!({"type": "resource", "text": null, "resource": {"text": text}}),
            };
            let blocks: Vec<_> = texts.iter().map(block).collect();
            let result = json!({"content": blocks, "structuredContent": {"texts": texts}});
            prop_assert_eq!(content(&result.to_string()), Some((visible_text(&result).len() as u64, 0)));
        }
    }
}
