//! The status and headers of a reply.

const ALWAYS_KEPT: [&str; 3] = ["content-encoding", "server-timing", "set-cookie"];

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Head {
    pub(crate) status: u16,
    pub(crate) media: Media,
    keeps_all: bool,
    kept: Vec<(String, String)>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Media {
    Json,
    EventStream,
    #[default]
    Other,
}

impl Head {
    /// Copying headers would cost more than the rest of a small reply, so a success keeps them only on request.
    pub(crate) fn new(status: u16, keeps_all: bool) -> Self {
        Self { status, keeps_all: keeps_all || status >= 300, ..Self::default() }
    }

    pub(super) fn take_header(&mut self, name: &str, value: &[u8]) {
        if name.eq_ignore_ascii_case("content-type") {
            let media = value.split(|byte| *byte == b';').next().unwrap_or_default().trim_ascii();
            if media.eq_ignore_ascii_case(b"application/json") {
                self.media = Media::Json;
            } else if media.eq_ignore_ascii_case(b"text/event-stream") {
                self.media = Media::EventStream;
            }
        }
        if self.keeps_all || ALWAYS_KEPT.iter().any(|kept| name.eq_ignore_ascii_case(kept)) {
            self.kept.push((name.to_ascii_lowercase(), String::from_utf8_lossy(value).into_owned()));
        }
    }

    pub(crate) fn kept(&self) -> &[(String, String)] {
        &self.kept
    }

    pub(crate) fn is_success(&self) -> bool {
        (200..300).contains(&self.status)
    }

    /// `name` is in lower case.
    pub(crate) fn headers<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a str> {
        self.kept.iter().filter(move |(kept, _)| kept == name).map(|(_, value)| value.as_str())
    }

    pub(crate) fn header<'a>(&'a self, name: &'a str) -> Option<&'a str> {
        self.headers(name).next()
    }
}
