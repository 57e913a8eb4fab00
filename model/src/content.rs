//! What a model is given of a result.

use serde_json::Value;

use crate::step::List;

/// The content blocks of a tool's result, of a resource, or of a prompt's messages.
pub fn blocks(result: &Value) -> impl Iterator<Item = &Value> {
    let items = |member: &str| result[member].as_array().into_iter().flatten();
    let messages = items("messages").map(|message| &message["content"]);
    let blocks = items("content").chain(items("contents")).chain(messages);
    blocks.map(|block| if block["resource"].is_null() { block } else { &block["resource"] })
}

pub fn texts(result: &Value) -> impl Iterator<Item = &str> {
    blocks(result).filter_map(|block| block["text"].as_str())
}

/// The text of the blocks; failing that, the structured content or the list.
pub fn visible_text(result: &Value) -> String {
    let text: String = texts(result).collect();
    let mut others = std::iter::once("structuredContent").chain(List::ALL.map(List::member));
    match others.find_map(|member| result.get(member).filter(|value| !value.is_null())) {
        Some(other) if text.is_empty() => other.to_string(),
        _ => text,
    }
}

/// The decoded size of Base64 of this length, to within its padding.
pub fn decoded_size(base64_length: usize) -> u64 {
    base64_length as u64 / 4 * 3
}
