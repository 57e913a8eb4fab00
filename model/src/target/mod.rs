//! The server under test, and how to reach it.

mod capabilities;
mod command;
mod http;
mod oauth;
mod revision;

use std::fmt;

use serde::{Deserialize, Serialize};
pub use url::Url;

pub use self::http::{Header, HttpServer, HttpVersion, Identity, Tls, is_loopback, parse_url, show_url};
pub use capabilities::{Capabilities, Capability};
pub use command::Command;
pub use oauth::{Grant, OAuth, Proof};
pub use revision::Revision;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Target {
    pub server: Server,
    /// Set if the user pinned a revision; otherwise discovery finds one.
    pub revision: Option<Revision>,
    pub capabilities: Capabilities,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Server {
    Http(Box<HttpServer>),
    Stdio(Command),
}

/// What discovery settled, for every agent to go by.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Verdict {
    pub revision: Revision,
    /// `None` for a stdio server.
    pub http: Option<HttpVerdict>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct HttpVerdict {
    /// After any redirect within the origin.
    pub url: Url,
    pub version: HttpVersion,
    /// Whether the server has only the HTTP+SSE transport of 2024-11-05.
    pub is_old_sse: bool,
    pub grant: Option<Grant>,
}

impl Target {
    pub fn new(server: Server) -> Self {
        Self { server, revision: None, capabilities: Capabilities::default() }
    }
}

impl From<HttpServer> for Server {
    fn from(server: HttpServer) -> Self {
        Self::Http(Box::new(server))
    }
}

impl Verdict {
    pub fn transport(&self) -> &'static str {
        match &self.http {
            None => "stdio",
            Some(HttpVerdict { is_old_sse: true, .. }) => "http+sse",
            Some(HttpVerdict { version: HttpVersion::One, .. }) => "http/1.1",
            Some(HttpVerdict { version: HttpVersion::Two, .. }) => "http/2",
        }
    }
}

/// Names the server without any secret.
impl fmt::Display for Server {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Http(server) => f.write_str(&show_url(&server.url)),
            Self::Stdio(command) => f.write_str(&command.program),
        }
    }
}
