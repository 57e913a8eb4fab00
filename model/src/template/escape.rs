//! Writes a value, given as JSON text, for the place where it lands.

use std::borrow::Cow;

use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};
use serde::{Deserialize, Serialize};

use crate::secrets::URL_COMPONENT;

/// What may not stand in a request's target even as its author's own text.
const NOT_IN_URL: &AsciiSet = &CONTROLS.add(b' ').add(b'"').add(b'<').add(b'>').add(b'`').add(b'#').add(b'{').add(b'}');

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Escape {
    /// A whole JSON value.
    Json,
    /// The same, but text that spells a number or a boolean becomes one.
    JsonScalar,
    /// Inside a JSON string.
    JsonString,
    Path,
    Query,
    Header,
    None,
}

/// A string's own text, and any other value's JSON.
pub(crate) fn plain_text(json: &str) -> Cow<'_, str> {
    match json.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')) {
        Some(inner) if inner.contains('\\') => serde_json::from_str::<String>(json).map_or(inner.into(), Cow::Owned),
        inner => inner.unwrap_or(json).into(),
    }
}

/// The JSON number or boolean that a text spells. Spreadsheets write `TRUE`, and people `007` or `.5`.
pub(crate) fn as_scalar(text: &str) -> Option<String> {
    let text = text.trim().to_lowercase();
    let (sign, digits) = text.strip_prefix('-').map_or(("", text.as_str()), |digits| ("-", digits));
    let unpadded = digits.trim_start_matches('0');
    let number =
        format!("{sign}{}{unpadded}", if unpadded.starts_with(|c: char| c.is_ascii_digit()) { "" } else { "0" });
    match text.as_str() {
        "true" | "false" => Some(text),
        _ if digits.starts_with(|c: char| c.is_ascii_digit() || c == '.')
            && number.parse::<serde_json::Number>().is_ok() =>
        {
            // Exports write 5.0 for 5 and 1E+06 for a million, which a server that wants an integer may refuse.
            let whole = number.split_once('.').filter(|(_, fraction)| fraction.bytes().all(|digit| digit == b'0'));
            let is_exact =
                |value: &f64| number.contains('e') && value.fract() == 0.0 && (1.0..1e15).contains(&value.abs());
            let spelt_out = number.parse().ok().filter(is_exact).map(|value: f64| value.to_string());
            spelt_out.or_else(|| Some(whole.map_or(number.as_str(), |(whole, _)| whole).into()))
        }
        _ => None,
    }
}

pub(crate) fn in_json_string(text: &str) -> String {
    let quoted = serde_json::Value::from(text).to_string();
    quoted[1..quoted.len() - 1].into()
}

pub(super) fn in_query(text: &str) -> Cow<'_, str> {
    utf8_percent_encode(text, URL_COMPONENT).into()
}

pub(super) fn literal_in_url(text: &str) -> Cow<'_, str> {
    utf8_percent_encode(text, NOT_IN_URL).into()
}

impl Escape {
    /// Returns false for a value that would change which resource a path names.
    pub(super) fn write(self, json: &str, out: &mut Vec<u8>) -> bool {
        let mut put = |text: &str| out.extend_from_slice(text.as_bytes());
        match self {
            Self::Json => put(json),
            Self::JsonScalar => {
                put(json.starts_with('"').then(|| as_scalar(&plain_text(json))).flatten().as_deref().unwrap_or(json))
            }
            Self::JsonString => match json.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')) {
                Some(inner) => put(inner),
                None if json.starts_with(['{', '[']) => put(&in_json_string(json)),
                None => put(json),
            },
            Self::Path if matches!(&*plain_text(json), "" | "." | "..") => return false,
            Self::Path | Self::Query => put(&in_query(&plain_text(json))),
            // A header has no escapes of its own, and only these could end its line.
            Self::Header => {
                for piece in plain_text(json).split_inclusive(|c: char| c.is_ascii_control()) {
                    let text = piece.trim_end_matches(|c: char| c.is_ascii_control());
                    put(text);
                    put(&in_query(&piece[text.len()..]));
                }
            }
            Self::None => put(&plain_text(json)),
        }
        true
    }
}
