//! The server under test, and how to reach it.

use std::fmt;
use std::str::FromStr;

use base64::prelude::{BASE64_STANDARD, Engine};
use http::{HeaderName, HeaderValue};
use percent_encoding::percent_decode_str;
use serde::{Deserialize, Serialize};
use url::Url;

use crate::mistake::Mistake;
use crate::secrets::{MASK, Secrets};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Target {
    pub server: Server,
    /// Set if the user pinned a revision; otherwise discovery finds one.
    pub revision: Option<Revision>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Server {
    Http(HttpServer),
    Stdio(Command),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct HttpServer {
    pub url: Url,
    pub headers: Vec<Header>,
    pub tls: Tls,
}

/// Certificates travel as PEM text, since an agent does not have the controller's files.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Tls {
    pub extra_roots: Option<String>,
    pub insecure: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Command {
    pub program: String,
    pub args: Vec<String>,
    pub env: Vec<(String, String)>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Header {
    pub name: String,
    pub value: String,
}

/// A revision of the protocol, oldest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Revision {
    Nov2024,
    Mar2025,
    Jun2025,
    Nov2025,
    Jul2026,
}

/// What discovery settled, for every agent to go by.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Verdict {
    pub revision: Revision,
    pub transport: Transport,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Transport {
    Http1,
    Stdio,
}

impl fmt::Display for Transport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Http1 => "http/1.1",
            Self::Stdio => "stdio",
        })
    }
}

impl Revision {
    pub const ALL: [Self; 5] = [Self::Nov2024, Self::Mar2025, Self::Jun2025, Self::Nov2025, Self::Jul2026];
    pub const NEWEST: Self = Self::Jul2026;
    pub const NEWEST_LEGACY: Self = Self::Nov2025;

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Nov2024 => "2024-11-05",
            Self::Mar2025 => "2025-03-26",
            Self::Jun2025 => "2025-06-18",
            Self::Nov2025 => "2025-11-25",
            Self::Jul2026 => "2026-07-28",
        }
    }

    /// Modern revisions are stateless. Legacy ones open with `initialize`.
    pub fn is_modern(self) -> bool {
        self > Self::NEWEST_LEGACY
    }
}

impl fmt::Display for Revision {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}

impl FromStr for Revision {
    type Err = Mistake;

    fn from_str(text: &str) -> Result<Self, Mistake> {
        Self::ALL.into_iter().find(|revision| revision.as_str() == text).ok_or_else(|| {
            let known = Self::ALL.map(Self::as_str).join(", ");
            Mistake::new(format!("`{text}` is not a known revision of MCP"), format!("Choose from: {known}."))
        })
    }
}

impl Header {
    pub fn new(name: &str, value: &str) -> Result<Self, Mistake> {
        const OURS: [&str; 7] = [
            "connection",
            "content-length",
            "transfer-encoding",
            "mcp-method",
            "mcp-name",
            "mcp-protocol-version",
            "mcp-session-id",
        ];
        // The text is not quoted back, since a header often holds a secret.
        let name = HeaderName::from_str(name.trim())
            .map_err(|_| Mistake::new("a header has no valid name", "Write it like 'X-Tenant: acme'."))?;
        if OURS.contains(&name.as_str()) {
            return Err(Mistake::new(format!("the header {name} follows from each request"), "Leave it out."));
        }
        HeaderValue::from_str(value.trim()).map_err(|_| {
            Mistake::new(format!("the header {name} has a line break or control character"), "Put it on one line.")
        })?;
        Ok(Self { name: name.to_string(), value: value.trim().into() })
    }

    fn add_secrets(&self, secrets: &mut Secrets) {
        if ["accept", "accept-encoding", "content-type", "host", "origin", "user-agent"].contains(&self.name.as_str()) {
            return;
        }
        secrets.add(&self.value);
        // A server may quote a token without its scheme, or one cookie out of several.
        if let Some((_, credentials)) = self.value.split_once(' ').filter(|_| self.name.ends_with("authorization")) {
            secrets.add(credentials);
        }
        if self.name == "cookie" {
            self.value.split(';').filter_map(|pair| pair.split_once('=')).for_each(|(_, value)| secrets.add(value));
        }
    }
}

/// Reads an HTTP URL. Without a scheme, this machine is taken to speak plain HTTP and any other TLS.
pub fn parse_url(text: &str) -> Result<Url, Mistake> {
    let remedy = "Write it like https://staging.example.com/mcp.";
    let parse =
        |text: &str| Url::parse(text).map_err(|error| Mistake::new(format!("the URL is not valid: {error}"), remedy));
    let text = text.trim();
    let mut url = if text.contains("://") {
        parse(text)?
    } else {
        let plain = parse(&format!("http://{text}"))?;
        if is_loopback(&plain) { plain } else { parse(&format!("https://{text}"))? }
    };
    if !["http", "https"].contains(&url.scheme()) {
        return Err(Mistake::new(format!("the URL has the scheme {}, not http or https", url.scheme()), remedy));
    }
    url.set_fragment(None);
    Ok(url)
}

pub fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(url::Host::Domain(name)) => name == "localhost" || name.ends_with(".localhost"),
        Some(url::Host::Ipv4(address)) => address.is_loopback(),
        Some(url::Host::Ipv6(address)) => address.is_loopback(),
        None => false,
    }
}

/// The URL without its credentials and the values of its query.
pub fn show_url(url: &Url) -> String {
    let keys: Vec<_> = url
        .query_pairs()
        .map(|(key, value)| if value.is_empty() { MASK.into() } else { format!("{key}={MASK}") })
        .collect();
    let query = if keys.is_empty() { String::new() } else { format!("?{}", keys.join("&")) };
    format!("{}{}{query}", url.origin().ascii_serialization(), url.path())
}

impl HttpServer {
    /// Moves credentials in the URL to where HTTP carries them.
    pub fn new(mut url: Url, mut headers: Vec<Header>, tls: Tls, secrets: &mut Secrets) -> Result<Self, Mistake> {
        if !url.username().is_empty() || url.password().is_some() {
            if headers.iter().any(|header| header.name == "authorization") {
                return Err(Mistake::new("both the URL and an Authorization header hold credentials", "Keep one."));
            }
            let [user, password] = [url.username(), url.password().unwrap_or_default()]
                .map(|part| percent_decode_str(part).decode_utf8_lossy().into_owned());
            secrets.add(if password.is_empty() { &user } else { &password });
            let credentials = BASE64_STANDARD.encode(format!("{user}:{password}"));
            headers.push(Header::new("authorization", &format!("Basic {credentials}"))?);
            _ = (url.set_username(""), url.set_password(None));
        }
        headers.iter().for_each(|header| header.add_secrets(secrets));
        url.query_pairs().for_each(|(_, value)| secrets.add(&value));
        Ok(Self { url, headers, tls })
    }
}

impl Command {
    pub fn new(words: Vec<String>, env: Vec<(String, String)>, secrets: &mut Secrets) -> Result<Self, Mistake> {
        let [program, args @ ..] = words.as_slice() else {
            return Err(Mistake::new("the server's command is empty", "Name a program, like -- node server.js."));
        };
        env.iter().for_each(|(_, value)| secrets.add(value));
        // Arguments are never stored, but a server that fails to start may print them.
        let names_a_secret = |flag: &str| {
            ["key", "token", "secret", "pass", "auth"].iter().any(|word| flag.to_lowercase().contains(word))
        };
        for (before, argument) in words.iter().zip(args) {
            match argument.split_once('=') {
                Some((flag, value)) if names_a_secret(flag) => secrets.add(value),
                _ if before.starts_with('-') && !before.contains('=') && names_a_secret(before) => {
                    secrets.add(argument)
                }
                _ => {}
            }
            if let Some(password) = Url::parse(argument).ok().as_ref().and_then(Url::password) {
                secrets.add(password);
            }
        }
        Ok(Self { program: program.clone(), args: args.to_vec(), env })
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_url_without_a_scheme_gets_tls_unless_it_is_local() {
        for (typed, read) in [
            ("localhost:8000/mcp", "http://localhost:8000/mcp"),
            ("[::1]:8000/mcp", "http://[::1]:8000/mcp"),
            ("example.com/mcp#top", "https://example.com/mcp"),
        ] {
            assert_eq!(parse_url(typed).unwrap().as_str(), read);
        }
        assert!(parse_url("ws://example.com").is_err());
    }

    #[test]
    fn credentials_in_a_url_become_a_header_and_are_secret() {
        let (url, mut secrets) =
            (parse_url("https://ann:p%40ss-1@example.com/mcp?key=k3y-2").unwrap(), Secrets::default());
        let server = HttpServer::new(url, vec![], Tls::default(), &mut secrets).unwrap();
        assert_eq!(server.headers, [Header::new("Authorization", "Basic YW5uOnBAc3MtMQ==").unwrap()]);
        assert_eq!(Server::Http(server).to_string(), "https://example.com/mcp?key=***");
        assert_eq!(secrets.redactor().redact("p@ss-1 k3y-2 YW5uOnBAc3MtMQ=="), "*** *** ***");
    }

    #[test]
    fn arguments_that_look_like_credentials_are_secret() {
        let words =
            "node server.js --api-key k3y-1 --token=t0k-2 postgres://app:pw-3x@db/main".split(' ').map(String::from);
        let mut secrets = Secrets::default();
        Command::new(words.collect(), vec![], &mut secrets).unwrap();
        assert_eq!(secrets.redactor().redact("server.js k3y-1 t0k-2 pw-3x"), "server.js *** *** ***");
    }

    #[test]
    fn a_header_cannot_break_out_of_its_line() {
        assert!(Header::new("x-a", "1\r\nx-b: 2").is_err());
        assert!(Header::new("Content-Length", "1").is_err());
    }
}
