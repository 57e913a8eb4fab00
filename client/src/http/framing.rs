//! HTTP/1.1 messages to and from bytes (RFC 9112). No I/O.

use std::mem::MaybeUninit;
use std::time::Duration;

use http::Method;
use mcpramp_model::limits;

use super::{Head, Request};
use crate::fault::Fault;

const LONGEST_HEAD: usize = 256 << 10;
const MOST_HEADERS: usize = 256;

pub(super) fn encode(request: &Request<'_>, authority: &str, out: &mut Vec<u8>) {
    let mut put = |bytes: &[u8]| out.extend_from_slice(bytes);
    put(request.method.as_str().as_bytes());
    put(b" ");
    put(request.path.as_bytes());
    put(b" HTTP/1.1\r\nhost: ");
    put(authority.as_bytes());
    put(b"\r\n");
    request.headers.iter().for_each(|headers| put(headers.lines()));
    let length: usize = request.body.iter().map(|part| part.len()).sum();
    if length > 0 || [Method::POST, Method::PUT, Method::PATCH].contains(request.method) {
        put(b"content-length: ");
        put(itoa::Buffer::new().format(length).as_bytes());
        put(b"\r\n");
    }
    put(b"\r\n");
    request.body.iter().for_each(|part| put(part));
}

/// Reads one reply.
#[derive(Debug, Default)]
pub(super) struct Decoder {
    state: State,
    keeps_all_headers: bool,
    /// The start of a head or of a line whose end has not come yet.
    partial: Vec<u8>,
    /// Set when the head has been read, for the caller to take.
    pub(super) head: Option<Head>,
    pub(super) reuse: Reuse,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Reuse {
    #[default]
    Never,
    /// With the time for which the server says that it keeps an idle connection.
    Allowed(Option<Duration>),
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum State {
    #[default]
    Head,
    Body {
        left: usize,
    },
    BodyUntilClose,
    ChunkSize,
    Chunk {
        left: usize,
    },
    ChunkEnd,
    Trailers,
    Complete,
}

fn malformed(what: impl std::fmt::Display) -> Fault {
    Fault::protocol(format!("the reply is not valid HTTP/1.1: {what}"))
}

impl Decoder {
    pub(super) fn new(keeps_all_headers: bool) -> Self {
        Self { keeps_all_headers, ..Self::default() }
    }

    pub(super) fn is_complete(&self) -> bool {
        self.state == State::Complete
    }

    /// Takes all of `input`, and appends what it holds of the body.
    pub(super) fn feed(&mut self, mut input: &[u8], body: &mut Vec<u8>) -> Result<(), Fault> {
        while !input.is_empty() {
            match self.state {
                State::Body { left } | State::Chunk { left } => {
                    let (data, rest) = input.split_at(left.min(input.len()));
                    body.reserve(if matches!(self.state, State::Body { .. }) { left } else { input.len() });
                    body.extend_from_slice(data);
                    input = rest;
                    self.state = match (self.state, left - data.len()) {
                        (State::Body { .. }, 0) => State::Complete,
                        (State::Body { .. }, left) => State::Body { left },
                        (_, 0) => State::ChunkEnd,
                        (_, left) => State::Chunk { left },
                    };
                }
                State::BodyUntilClose => body.extend_from_slice(std::mem::take(&mut input)),
                State::Complete => {
                    // Bytes that nobody asked for would be taken for the next reply.
                    self.reuse = Reuse::Never;
                    break;
                }
                _ => input = self.feed_framing(input)?,
            }
        }
        Ok(())
    }

    /// The connection has closed.
    pub(super) fn finish(&mut self) -> Result<(), Fault> {
        match self.state {
            State::BodyUntilClose | State::Complete => self.state = State::Complete,
            State::Head if self.partial.is_empty() => {
                return Err(Fault::connect("the server closed the connection without a reply"));
            }
            _ => return Err(Fault::connect("the server closed the connection in the middle of a reply")),
        }
        Ok(())
    }

    /// Reads a head or a line, in place unless it was cut. Returns what follows it.
    fn feed_framing<'a>(&mut self, input: &'a [u8]) -> Result<&'a [u8], Fault> {
        let mut partial = std::mem::take(&mut self.partial);
        let held = partial.len();
        let window = &input[..input.len().min(LONGEST_HEAD - held)];
        if held > 0 {
            partial.extend_from_slice(window);
        }
        let text = if held > 0 { &partial } else { window };
        let length = if self.state == State::Head { self.read_head(text)? } else { self.read_line(text)? };
        match length {
            Some(length) => Ok(&input[length - held..]),
            None if text.len() == LONGEST_HEAD => Err(malformed("its headers have no end")),
            None => {
                self.partial = if held > 0 { partial } else { window.to_vec() };
                Ok(&[])
            }
        }
    }

    fn read_line(&mut self, text: &[u8]) -> Result<Option<usize>, Fault> {
        let Some(end) = memchr::memchr(b'\n', text) else { return Ok(None) };
        let line = &text[..=end];
        self.state = match (self.state, line) {
            (State::ChunkSize, _) => match httparse::parse_chunk_size(line) {
                Ok(httparse::Status::Complete((_, size))) if line[0].is_ascii_hexdigit() => match size {
                    0 => State::Trailers,
                    _ => State::Chunk { left: size.try_into().unwrap_or(usize::MAX) },
                },
                _ => return Err(malformed("a chunk has no size")),
            },
            (State::ChunkEnd, b"\r\n") => State::ChunkSize,
            (State::ChunkEnd, _) => return Err(malformed("a chunk is longer than its size")),
            (_, b"\r\n" | b"\n") => State::Complete,
            _ => State::Trailers,
        };
        Ok(Some(line.len()))
    }

    fn read_head(&mut self, text: &[u8]) -> Result<Option<usize>, Fault> {
        let (mut reply, mut headers) =
            (httparse::Response::new(&mut []), [const { MaybeUninit::uninit() }; MOST_HEADERS]);
        let parsed =
            httparse::ParserConfig::default().parse_response_with_uninit_headers(&mut reply, text, &mut headers);
        let httparse::Status::Complete(length) = parsed.map_err(malformed)? else { return Ok(None) };
        let status = reply.code.unwrap_or_default();
        if status < 200 {
            // An interim reply; the real one follows.
            return Ok(Some(length));
        }
        let (mut head, mut framing) = (Head::new(status, self.keeps_all_headers), Framing::default());
        for header in reply.headers.iter() {
            head.take_header(header.name, header.value);
            framing.take_header(header.name, header.value)?;
        }
        self.state = match (framing.is_chunked, framing.length) {
            _ if status == 204 || status == 304 => State::Complete,
            (Some(true), _) => State::ChunkSize,
            (Some(false), _) | (None, None) => State::BodyUntilClose,
            (None, Some(0)) => State::Complete,
            (None, Some(left)) if left > limits::REPLY_BYTES => return Err(Fault::too_large()),
            (None, Some(left)) => State::Body { left },
        };
        let stays_open = framing.stays_open.unwrap_or(reply.version == Some(1)) && self.state != State::BodyUntilClose;
        self.reuse = if stays_open { Reuse::Allowed(framing.idle_limit) } else { Reuse::Never };
        self.head = Some(head);
        Ok(Some(length))
    }
}

/// What the headers say about the end of the body and of the connection.
#[derive(Default)]
struct Framing {
    length: Option<usize>,
    is_chunked: Option<bool>,
    stays_open: Option<bool>,
    idle_limit: Option<Duration>,
}

impl Framing {
    fn take_header(&mut self, name: &str, value: &[u8]) -> Result<(), Fault> {
        let mut items = value.split(|byte| *byte == b',').map(<[u8]>::trim_ascii);
        if name.eq_ignore_ascii_case("content-length") {
            for length in items.map(decimal) {
                if length.is_none()
                    || *self.length.get_or_insert(length.unwrap_or_default()) != length.unwrap_or_default()
                {
                    return Err(malformed("its Content-Length is not one number"));
                }
            }
        } else if name.eq_ignore_ascii_case("transfer-encoding") {
            self.is_chunked = items.next_back().map(|coding| coding.eq_ignore_ascii_case(b"chunked"));
        } else if name.eq_ignore_ascii_case("connection") {
            for option in items {
                if option.eq_ignore_ascii_case(b"close") {
                    self.stays_open = Some(false);
                } else if option.eq_ignore_ascii_case(b"keep-alive") {
                    self.stays_open.get_or_insert(true);
                }
            }
        } else if name.eq_ignore_ascii_case("keep-alive") {
            let seconds = items.find_map(|item| decimal(item.strip_prefix(b"timeout=")?));
            self.idle_limit = seconds.map(|seconds| Duration::from_secs(seconds as u64));
        }
        Ok(())
    }
}

fn decimal(digits: &[u8]) -> Option<usize> {
    let push = |value: usize, digit: &u8| value.checked_mul(10)?.checked_add(char::from(*digit).to_digit(10)? as usize);
    digits.first().and(digits.iter().try_fold(0, push))
}

/// Decodes a reply that is followed by the end of the connection.
#[cfg(any(test, feature = "fuzzing"))]
pub(crate) fn decode<'a>(pieces: impl IntoIterator<Item = &'a [u8]>) -> Result<(Head, Vec<u8>, Reuse), Fault> {
    let (mut decoder, mut body) = (Decoder::new(true), Vec::new());
    pieces.into_iter().try_for_each(|piece| decoder.feed(piece, &mut body))?;
    decoder.finish()?;
    Ok((decoder.head.expect("a whole reply has a head"), body, decoder.reuse))
}

#[cfg(test)]
mod tests;
