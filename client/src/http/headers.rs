//! Request headers, compiled once.

use http::{HeaderName, HeaderValue};

#[derive(Clone, Debug, Default)]
pub(crate) struct Headers {
    fields: Vec<(HeaderName, HeaderValue)>,
    /// The same as HTTP/1.1 has them.
    lines: Vec<u8>,
}

impl Headers {
    pub(crate) fn push(&mut self, name: HeaderName, value: HeaderValue) {
        self.lines.extend([name.as_str().as_bytes(), b": ", value.as_bytes(), b"\r\n"].concat());
        self.fields.push((name, value));
    }

    pub(crate) fn has(&self, name: &HeaderName) -> bool {
        self.fields.iter().any(|(known, _)| known == name)
    }

    pub(crate) fn lines(&self) -> &[u8] {
        &self.lines
    }
}

impl FromIterator<(HeaderName, HeaderValue)> for Headers {
    fn from_iter<Fields: IntoIterator<Item = (HeaderName, HeaderValue)>>(fields: Fields) -> Self {
        let mut headers = Self::default();
        fields.into_iter().for_each(|(name, value)| headers.push(name, value));
        headers
    }
}
