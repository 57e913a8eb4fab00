//! Request headers, compiled once.

use http::header::{ACCEPT, USER_AGENT};
use http::{HeaderName, HeaderValue};

use crate::fault::Fault;

#[derive(Clone, Debug, Default)]
pub(crate) struct Headers {
    fields: Vec<(HeaderName, HeaderValue)>,
    /// The same as HTTP/1.1 has them.
    lines: Vec<u8>,
}

impl Headers {
    pub(crate) const NONE: &Self = &Self { fields: Vec::new(), lines: Vec::new() };

    /// What every request of ours starts from.
    pub(crate) fn common(accept: &'static str) -> Self {
        let user_agent = HeaderValue::from_static(concat!("mcpramp/", env!("CARGO_PKG_VERSION")));
        Self::from_iter([(ACCEPT, HeaderValue::from_static(accept)), (USER_AGENT, user_agent)])
    }

    pub(crate) fn overridden_by<'a>(self, given: impl Iterator<Item = (&'a str, &'a str)>) -> Result<Self, Fault> {
        let given: Option<Self> =
            given.map(|(name, value)| name.parse().ok().zip(HeaderValue::from_bytes(value.as_bytes()).ok())).collect();
        let mut given = given.ok_or_else(|| Fault::protocol("a header has a character that HTTP cannot carry"))?;
        for (name, value) in self.fields {
            if !given.has(&name) {
                given.push(name, value);
            }
        }
        Ok(given)
    }

    pub(crate) fn fields(&self) -> &[(HeaderName, HeaderValue)] {
        &self.fields
    }

    pub(crate) fn push(&mut self, name: HeaderName, value: HeaderValue) {
        self.lines.extend([name.as_str().as_bytes(), b": ", value.as_bytes(), b"\r\n"].concat());
        self.fields.push((name, value));
    }

    pub(crate) fn trace(&mut self, traceparent: &str) {
        if let Ok(value) = traceparent.parse() {
            self.push(HeaderName::from_static("traceparent"), value);
        }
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
