//! Server-sent events, as the WHATWG HTML standard reads them (section 9.2.6).

use std::time::Duration;

use mcpramp_model::limits;

use crate::fault::Fault;

#[derive(Debug, Default)]
pub(crate) struct EventDecoder {
    /// The start of a line whose end has not come yet.
    line: Vec<u8>,
    /// Whether a line feed at the start of the next input is the second half of a CRLF.
    after_carriage_return: bool,
    is_past_first_line: bool,
    is_dispatched: bool,
    event: Event,
    position: Position,
}

/// What it takes to pick a stream up again.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
struct Position {
    /// Counts only once its event is complete.
    pending_id: Option<Vec<u8>>,
    last_id: Vec<u8>,
    retry: Option<Duration>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Event {
    /// Empty for the default, `message`.
    pub(crate) name: Vec<u8>,
    pub(crate) data: Vec<u8>,
}

impl EventDecoder {
    pub(crate) fn last_id(&self) -> Option<&[u8]> {
        Some(self.position.last_id.as_slice()).filter(|id| !id.is_empty())
    }

    pub(crate) fn retry(&self) -> Option<Duration> {
        self.position.retry
    }

    /// Forgets an event that was cut off, to read a new stream that goes on from this one.
    pub(crate) fn restart(&mut self) {
        *self =
            Self { position: Position { pending_id: None, ..std::mem::take(&mut self.position) }, ..Self::default() };
    }

    pub(crate) fn is_between_events(&self) -> bool {
        self.is_dispatched || self.line.is_empty() && self.event.data.is_empty()
    }

    /// Takes bytes off the front of `input` until an event with data is complete, or none are left.
    pub(crate) fn next(&mut self, input: &mut &[u8]) -> Result<Option<&Event>, Fault> {
        if std::mem::take(&mut self.is_dispatched) {
            self.event.clear();
        }
        while !input.is_empty() {
            if std::mem::take(&mut self.after_carriage_return) {
                *input = input.strip_prefix(b"\n").unwrap_or(input);
            }
            let end = memchr::memchr2(b'\n', b'\r', input);
            let piece = &input[..end.unwrap_or(input.len())];
            if self.line.len() + self.event.data.len() + piece.len() > limits::REPLY_BYTES {
                return Err(Fault::too_large());
            }
            let Some(end) = end else {
                self.line.extend_from_slice(std::mem::take(input));
                break;
            };
            self.after_carriage_return = input[end] == b'\r';
            *input = &input[end + 1..];
            let mut line = piece;
            if !self.line.is_empty() {
                self.line.extend_from_slice(piece);
                line = &self.line;
            }
            if !std::mem::replace(&mut self.is_past_first_line, true) {
                line = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line);
            }
            self.is_dispatched = self.event.take_line(line, &mut self.position);
            self.line.clear();
            if self.is_dispatched {
                return Ok(Some(&self.event));
            }
        }
        Ok(None)
    }
}

impl Event {
    fn clear(&mut self) {
        self.name.clear();
        self.data.clear();
    }

    /// Returns whether the line completed an event with data in it.
    fn take_line(&mut self, line: &[u8], position: &mut Position) -> bool {
        if line.is_empty() {
            if let Some(id) = position.pending_id.take() {
                position.last_id = id;
            }
            self.data.pop();
            if self.data.is_empty() {
                self.clear();
            }
            return !self.data.is_empty();
        }
        let (field, value) = match line.iter().position(|byte| *byte == b':') {
            Some(colon) => (&line[..colon], &line[colon + 1..]),
            None => (line, &[][..]),
        };
        let value = value.strip_prefix(b" ").unwrap_or(value);
        match field {
            b"data" => {
                self.data.reserve(value.len() + 1);
                self.data.extend_from_slice(value);
                self.data.push(b'\n');
            }
            b"event" if value == b"message" => self.name.clear(),
            b"event" => self.name = value.to_vec(),
            b"id" if !value.contains(&0) => position.pending_id = Some(value.to_vec()),
            b"retry" if value.iter().all(u8::is_ascii_digit) => {
                let millis = str::from_utf8(value).ok().and_then(|digits| digits.parse::<u32>().ok());
                position.retry = millis.map(|millis| Duration::from_millis(millis.into())).or(position.retry);
            }
            _ => {}
        }
        false
    }
}

#[cfg(any(test, feature = "fuzzing"))]
pub(crate) fn decode<'a>(pieces: impl IntoIterator<Item = &'a [u8]>) -> Vec<Event> {
    let (mut decoder, mut events) = (EventDecoder::default(), Vec::new());
    for mut piece in pieces {
        while let Some(event) = decoder.next(&mut piece).expect("it is under the limit") {
            events.push(event.clone());
        }
    }
    events
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::{cut, cuts, seeded};

    fn event(name: &str, data: &str) -> Event {
        Event { name: name.into(), data: data.into() }
    }

    #[test]
    fn the_standards_rules_hold() {
        let stream = "\u{feff}data: a\r\ndata:  b\r\r: comment\nevent: lost\ndata:\n\nevent: endpoint\nodd\ndata:/é\n\n\
                      event: message\ndata: c\n\ndata: cut off\n";
        assert_eq!(decode([stream.as_bytes()]), [event("", "a\n b"), event("endpoint", "/é"), event("", "c")]);
    }

    #[test]
    fn an_id_counts_once_its_event_is_complete_even_without_data() {
        let mut decoder = EventDecoder::default();
        assert_eq!(decoder.next(&mut &b"id: 1\nretry: 500\ndata:\n\nretry: soon\nid: 2\ndata: cut"[..]), Ok(None));
        decoder.restart();
        assert_eq!(decoder.next(&mut &b"data: a\n\n"[..]), Ok(Some(&event("", "a"))));
        assert_eq!((decoder.last_id(), decoder.retry()), (Some(&b"1"[..]), Some(Duration::from_millis(500))));
    }

    #[test]
    fn an_endless_event_is_refused() {
        let (mut decoder, line) = (EventDecoder::default(), format!("data: {}\n", "x".repeat(1 << 20)));
        let fault = (0..70).find_map(|_| decoder.next(&mut line.as_bytes()).err());
        assert_eq!(fault, Some(Fault::too_large()));
    }

    proptest! {
        #![proptest_config(seeded(512))]

        #[test]
        fn events_do_not_depend_on_where_the_bytes_are_cut(
            stream in "(\u{feff})?(data|event|id|:| |é|\\{\\}|\r|\n|\r\n|\n\n|\r\n\r\n|data: x){0,60}", cuts in cuts(),
        ) {
            prop_assert_eq!(decode(cut(stream.as_bytes(), &cuts)), decode([stream.as_bytes()]));
        }

        #[test]
        fn what_was_sent_is_what_is_read(
            sent in prop::collection::vec("[a-zé: ]{1,20}(\n[a-z]{0,5}){0,2}", 0..6), end in "\r|\n|\r\n", cuts in cuts(),
        ) {
            let encode = |data: &String| format!(": ping{end}data: {}{end}{end}", data.replace('\n', &format!("{end}data:")));
            let stream: String = sent.iter().map(encode).collect();
            let expected: Vec<_> = sent.iter().map(|data| event("", data)).collect();
            prop_assert_eq!(decode(cut(stream.as_bytes(), &cuts)), expected);
        }
    }
}
