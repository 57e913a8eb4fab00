//! Walks through a server's JSON once, and builds none of it. Of a member that stands twice the last counts, as it does
//! for the SDKs' clients.

use std::error::Error;

use jiter::{Jiter, Peek};

/// Why a text is not the JSON that was expected.
pub(super) type Flaw = Box<dyn Error>;

/// A null stands for a member that is not there.
#[inline]
pub(super) fn optional<'a, T, E: Into<Flaw>>(
    json: &mut Jiter<'a>,
    read: impl FnOnce(&mut Jiter<'a>) -> Result<T, E>,
) -> Result<Option<T>, Flaw> {
    if json.peek()? == Peek::Null {
        json.known_null()?;
        return Ok(None);
    }
    read(json).map(Some).map_err(Into::into)
}

/// The next value as it was written.
pub(super) fn raw<'a>(json: &mut Jiter<'a>) -> Result<&'a [u8], Flaw> {
    let (kind, start) = (json.peek()?, json.current_index());
    json.known_skip(kind)?;
    Ok(json.slice_to_current(start))
}

#[inline]
pub(super) fn each_item<'a>(
    json: &mut Jiter<'a>,
    mut read: impl FnMut(&mut Jiter<'a>) -> Result<(), Flaw>,
) -> Result<(), Flaw> {
    let mut item = json.next_array()?;
    while item.is_some() {
        read(json)?;
        item = json.array_step()?;
    }
    Ok(())
}

/// The length of the next string once its escapes are undone.
pub(super) fn string_length(json: &mut Jiter<'_>) -> Result<usize, Flaw> {
    let string = json.next_bytes()?;
    // A long text may have no escape at all. Where it has one, the next is usually too near for `memchr` to pay.
    let (mut length, mut rest) = (string.len(), &string[memchr::memchr(b'\\', string).unwrap_or(string.len())..]);
    while let Some(backslash) = rest.iter().position(|byte| *byte == b'\\') {
        // Each half of a surrogate pair stands for two of its four bytes.
        let (written, meant) = escaped_unit(&rest[backslash..])
            .map_or((2, 1), |unit| (6, char::from_u32(unit.into()).map_or(2, char::len_utf8)));
        (length, rest) = (length - written + meant, &rest[backslash + written..]);
    }
    Ok(length)
}

/// The UTF-16 unit of the `\u` escape that `json` begins with.
#[inline]
fn escaped_unit(json: &[u8]) -> Option<u16> {
    u16::from_str_radix(str::from_utf8(json.strip_prefix(b"\\u")?.get(..4)?).ok()?, 16).ok()
}

/// A JavaScript server that shortens a text may leave half a surrogate pair. That is valid JSON, but no Rust string can
/// hold it, so it becomes U+FFFD as it would in UTF-8. `None` if there is no such half.
#[cold]
pub(super) fn mend_surrogates(json: &str) -> Option<String> {
    let (mut mended, mut rest) = (String::new(), json);
    while let Some((before, escape)) = rest.find('\\').map(|at| rest.split_at(at)) {
        let units = (escaped_unit(escape.as_bytes()), escape.as_bytes().get(6..).and_then(escaped_unit));
        let (length, is_whole) = match units {
            (Some(0xd800..0xdc00), Some(0xdc00..0xe000)) => (12, true),
            (Some(0xd800..0xe000), _) => (6, false),
            _ => (escape.ceil_char_boundary(2), true),
        };
        mended.extend([before, if is_whole { &escape[..length] } else { r"\ufffd" }]);
        rest = &escape[length..];
    }
    Some(mended + rest).filter(|mended| mended != json)
}
