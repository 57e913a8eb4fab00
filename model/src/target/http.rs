//! A server that is reached over HTTP.

use std::str::FromStr;

use base64::prelude::{BASE64_STANDARD, Engine};
use http::{HeaderName, HeaderValue};
use percent_encoding::percent_decode_str;
use serde::{Deserialize, Serialize};
use url::Url;

use super::OAuth;
use crate::mistake::Mistake;
use crate::secrets::{MASK, Secrets};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct HttpServer {
    pub url: Url,
    pub headers: Vec<Header>,
    pub tls: Tls,
    /// Left open, TLS negotiates it, and clear text is HTTP/1.1.
    pub version: Option<HttpVersion>,
    pub oauth: Option<OAuth>,
}

/// Certificates travel as PEM text, since an agent does not have the controller's files.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Tls {
    pub extra_roots: Option<String>,
    pub identity: Option<Identity>,
    pub insecure: bool,
}

/// A client certificate, with any intermediates, and its private key.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Identity {
    pub certificates: String,
    pub key: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Header {
    pub name: String,
    pub value: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum HttpVersion {
    One,
    Two,
}

impl FromStr for HttpVersion {
    type Err = Mistake;

    fn from_str(text: &str) -> Result<Self, Mistake> {
        match text {
            "1.1" => Ok(Self::One),
            "2" | "2.0" => Ok(Self::Two),
            _ => Err(Mistake::new(format!("`{text}` is not a version of HTTP that mcpramp speaks"), "Use 1.1 or 2.")),
        }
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
        HeaderValue::from_bytes(value.trim().as_bytes()).map_err(|_| {
            Mistake::new(format!("the header {name} has a line break or control character"), "Put it on one line.")
        })?;
        Ok(Self { name: name.to_string(), value: value.trim().into() })
    }

    /// Moves credentials in a URL to where HTTP carries them.
    pub fn take_login(url: &mut Url, secrets: &mut Secrets) -> Option<Self> {
        if url.username().is_empty() && url.password().is_none() {
            return None;
        }
        let [user, password] = [url.username(), url.password().unwrap_or_default()]
            .map(|part| percent_decode_str(part).decode_utf8_lossy().into_owned());
        _ = (url.set_username(""), url.set_password(None));
        let value = format!("Basic {}", BASE64_STANDARD.encode(format!("{user}:{password}")));
        let login = Self { name: "authorization".into(), value };
        secrets.add(if password.is_empty() { &user } else { &password });
        login.add_secrets(secrets);
        Some(login)
    }

    /// Any header may hold a credential, except these few.
    pub fn is_secret(name: &str) -> bool {
        !["accept", "accept-encoding", "content-type", "host", "origin", "user-agent"].contains(&name)
    }

    pub fn add_secrets(&self, secrets: &mut Secrets) {
        if !Self::is_secret(&self.name) {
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
    let host = text.trim().rsplit("://").next().and_then(|rest| rest.split('/').next()).unwrap_or_default();
    let remedy = match host.contains("::") && !host.contains('[') {
        true => "Put an IPv6 address in brackets, like http://[::1]:8000/mcp.",
        false => "Write it like https://staging.example.com/mcp.",
    };
    let parse =
        |text: &str| Url::parse(text).map_err(|error| Mistake::new(format!("the URL is not valid: {error}"), remedy));
    let text = text.trim();
    let mut url = if text.contains("://") {
        parse(text)?
    } else {
        let plain = parse(&format!("http://{text}"))?;
        // Servers print the address that they listen on, which as a destination is this machine.
        let is_unspecified = matches!(plain.host_str(), Some("0.0.0.0" | "[::]"));
        if is_loopback(&plain) || is_unspecified { plain } else { parse(&format!("https://{text}"))? }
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

/// A pair of the query that has no value may be a key all by itself.
pub(super) fn add_secrets_in_url(url: &Url, is_secret: fn(&str) -> bool, secrets: &mut Secrets) {
    secrets.add(url.password().unwrap_or_default());
    url.path().split('/').filter(|segment| is_opaque(segment)).for_each(|key| secrets.add(key));
    let pairs = url.query_pairs().filter(|(key, _)| is_secret(key));
    pairs.for_each(|(key, value)| secrets.add(if value.is_empty() { &key } else { &value }));
    // A server that echoes the URL does so as it was sent.
    let as_sent = url
        .query()
        .into_iter()
        .flat_map(|query| query.split('&'))
        .map(|pair| pair.split_once('=').unwrap_or((pair, pair)));
    as_sent.filter(|(key, _)| is_secret(key)).for_each(|(_, value)| secrets.add(value));
}

/// Hosted servers often have their key in the path: a long part with a stretch that is no word.
fn is_opaque(segment: &str) -> bool {
    let is_no_word = |stretch: &str| stretch.len() >= 12 && stretch.chars().skip(1).any(|c| !c.is_ascii_lowercase());
    segment.len() >= 20 && segment.split(['-', '_', '.']).any(is_no_word)
}

/// The URL without its credentials, any key in its path, and the values of its query.
pub fn show_url(url: &Url) -> String {
    let keys: Vec<_> = url
        .query_pairs()
        .map(|(key, value)| if value.is_empty() { MASK.into() } else { format!("{key}={MASK}") })
        .collect();
    let query = if keys.is_empty() { String::new() } else { format!("?{}", keys.join("&")) };
    let path: Vec<_> = url.path().split('/').map(|segment| if is_opaque(segment) { MASK } else { segment }).collect();
    format!("{}{}{query}", url.origin().ascii_serialization(), path.join("/"))
}

impl HttpServer {
    pub fn new(mut url: Url, mut headers: Vec<Header>, tls: Tls, secrets: &mut Secrets) -> Result<Self, Mistake> {
        if let Some(login) = Header::take_login(&mut url, secrets) {
            if headers.iter().any(|header| header.name == login.name) {
                return Err(Mistake::new("both the URL and an Authorization header hold credentials", "Keep one."));
            }
            headers.push(login);
        }
        headers.iter().for_each(|header| header.add_secrets(secrets));
        add_secrets_in_url(&url, |_| true, secrets);
        Ok(Self { url, headers, tls, version: None, oauth: None })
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
            (" 0.0.0.0:8000/mcp", "http://0.0.0.0:8000/mcp"),
            ("example.com/mcp#top", "https://example.com/mcp"),
        ] {
            assert_eq!(parse_url(typed).unwrap().as_str(), read);
        }
        assert!(parse_url("ws://example.com").is_err());
        assert!(parse_url("::1:8000/mcp").unwrap_err().remedy.contains("brackets"));
    }

    #[test]
    fn credentials_in_a_url_become_a_header_and_are_secret() {
        let (url, mut secrets) =
            (parse_url("https://ann:p%40ss-1@example.com/mcp?key=k3y-2").unwrap(), Secrets::default());
        let server = HttpServer::new(url, vec![], Tls::default(), &mut secrets).unwrap();
        assert_eq!(server.headers, [Header::new("Authorization", "Basic YW5uOnBAc3MtMQ==").unwrap()]);
        assert_eq!(show_url(&server.url), "https://example.com/mcp?key=***");
        assert_eq!(secrets.redactor().redact("p@ss-1 k3y-2 YW5uOnBAc3MtMQ=="), "*** *** ***");
    }

    #[test]
    fn a_query_is_secret_as_it_was_typed_too() {
        let (url, mut secrets) = (parse_url("example.com/?key=abc%2fdef%3d&baretoken").unwrap(), Secrets::default());
        HttpServer::new(url, vec![], Tls::default(), &mut secrets).unwrap();
        assert_eq!(secrets.redactor().redact("/?key=abc%2fdef%3d&baretoken"), "/?key=***&***");
    }

    #[test]
    fn a_header_cannot_break_out_of_its_line() {
        assert!(Header::new("x-a", "1\r\nx-b: 2").is_err());
        assert!(Header::new("Content-Length", "1").is_err());
    }

    #[test]
    fn a_key_in_the_path_is_secret_and_a_name_is_not() {
        for key in ["NzQ5YmE2ZDktYWJjZC00ZWY=", "3f2c9a1e-77b0-4c1d-9e55-0a1b2c3d4e5f", "sk_live_4eC39HqLyjWDarjt"] {
            let (url, mut secrets) =
                (parse_url(&format!("example.com/issue-tracker-v2-staging/{key}/mcp")).unwrap(), Secrets::default());
            assert_eq!(show_url(&url), "https://example.com/issue-tracker-v2-staging/***/mcp");
            HttpServer::new(url, vec![], Tls::default(), &mut secrets).unwrap();
            assert_eq!(secrets.redactor().redact(&format!("no /{key}/mcp")), "no /***/mcp");
        }
    }
}
