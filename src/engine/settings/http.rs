//! Settings for a server that is reached over HTTP: headers, TLS and OAuth.

use std::path::{Path, PathBuf};

use mcpramp_model::target::{Header, HttpServer, HttpVersion, Identity, OAuth, Proof, Tls, Url, parse_url};
use mcpramp_model::template::{Scope, Text};

use crate::engine::{Error, files};

#[derive(clap::Args, Clone, Default, PartialEq)]
#[command(next_help_heading = "HTTP")]
pub struct HttpSettings {
    /// A header for every request, like 'Authorization: Bearer ${env.TOKEN}'; repeatable
    #[arg(short = 'H', long = "header", value_name = "NAME: VALUE")]
    pub headers: Vec<String>,
    #[arg(skip)]
    pub headers_in_file: Vec<(String, String)>,
    /// The version of HTTP [default: what TLS negotiates, and 1.1 in clear text]
    #[arg(long, value_name = "1.1|2")]
    pub http: Option<HttpVersion>,
    /// Ask for compressed replies
    #[arg(long)]
    pub compressed: bool,
    /// Also trust the certificates in this PEM file
    #[arg(long, value_name = "FILE", conflicts_with = "insecure")]
    pub cacert: Option<PathBuf>,
    /// A client certificate, in PEM
    #[arg(long, value_name = "FILE")]
    pub cert: Option<PathBuf>,
    /// Its private key [default: in the file of --cert]
    #[arg(long, value_name = "FILE")]
    pub key: Option<PathBuf>,
    /// Do not check the server's certificate
    #[arg(long)]
    pub insecure: bool,
    /// Get tokens with OAuth client credentials, as this client
    #[arg(long, value_name = "ID")]
    pub oauth_client_id: Option<Text>,
    /// Its secret, like '${env.CLIENT_SECRET}'
    #[arg(long, value_name = "SECRET", group = "proof", allow_hyphen_values = true)]
    pub oauth_client_secret: Option<Text>,
    /// Or its private key in PEM, to sign a JWT with
    #[arg(long, value_name = "FILE", group = "proof")]
    pub oauth_key: Option<PathBuf>,
    /// The id by which the issuer knows that key
    #[arg(long, value_name = "KID")]
    pub oauth_key_id: Option<String>,
    /// The only issuer that these credentials may go to
    #[arg(long, value_name = "URL")]
    pub oauth_issuer: Option<String>,
    /// The scopes to ask for [default: those that the server asks for]
    #[arg(long, value_name = "SCOPES")]
    pub oauth_scope: Option<String>,
}

impl HttpSettings {
    pub(super) fn is_used(&self) -> bool {
        *self != Self::default()
    }

    /// The flags' headers come before a server's own, and those before the scenario's.
    fn headers(&self, of_server: &[(String, String)], scope: &mut Scope) -> Result<Vec<Header>, Error> {
        let header = |line: &String| {
            let (name, value) = line.split_once(':').unwrap_or(("", line));
            Header::new(name, &scope.expand(&value.into())?)
        };
        let mut headers = self
            .headers
            .iter()
            .map(header)
            .collect::<Result<Vec<_>, _>>()
            .map_err(|mistake| Error::Usage(mistake.at("--header")))?;
        let compression = self.compressed.then_some(("accept-encoding", "gzip, deflate, br, zstd"));
        for (name, value) in of_server
            .iter()
            .chain(&self.headers_in_file)
            .map(|(name, value)| (name.as_str(), value.as_str()))
            .chain(compression)
        {
            if !headers.iter().any(|header| header.name.eq_ignore_ascii_case(name)) {
                headers.push(Header::new(name, value).map_err(Error::Input)?);
            }
        }
        Ok(headers)
    }

    /// Where plain HTTP steps go. Headers may hold credentials, so only the origin of `base_url` gets them.
    pub(in crate::engine) fn origin(&self, url: Url, is_base: bool, scope: &mut Scope) -> Result<HttpServer, Error> {
        let headers = if is_base { self.headers(&[], scope)? } else { Vec::new() };
        Ok(HttpServer {
            version: self.http,
            ..HttpServer::new(url, headers, self.tls()?, &mut scope.secrets).map_err(Error::Usage)?
        })
    }

    pub(super) fn mcp_server(
        &self,
        url: &str,
        own_headers: &[(String, String)],
        scope: &mut Scope,
    ) -> Result<HttpServer, Error> {
        let (url, headers) = (parse_url(url).map_err(Error::Usage)?, self.headers(own_headers, scope)?);
        let server = HttpServer::new(url, headers, self.tls()?, &mut scope.secrets).map_err(Error::Usage)?;
        let oauth = self.oauth(scope)?;
        if oauth.is_some() && server.headers.iter().any(|header| header.name == "authorization") {
            return Err(Error::usage("an Authorization header contradicts --oauth-client-id", "Keep one."));
        }
        Ok(HttpServer { version: self.http, oauth, ..server })
    }

    fn tls(&self) -> Result<Tls, Error> {
        if self.key.is_some() && self.cert.is_none() {
            return Err(Error::usage("--key needs --cert", "Give the certificate too."));
        }
        let identity = |cert: &Path| {
            Ok(Identity {
                certificates: files::read_certificates(cert)?,
                key: files::read_private_key(self.key.as_deref().unwrap_or(cert))?,
            })
        };
        let extra_roots = self.cacert.as_deref().map(files::read_certificates).transpose()?;
        Ok(Tls { extra_roots, identity: self.cert.as_deref().map(identity).transpose()?, insecure: self.insecure })
    }

    fn oauth(&self, scope: &mut Scope) -> Result<Option<OAuth>, Error> {
        let (client_id, proof) = match (&self.oauth_client_id, &self.oauth_client_secret, &self.oauth_key) {
            (None, None, None) if self.oauth_issuer.is_none() && self.oauth_scope.is_none() => return Ok(None),
            (Some(id), None, Some(path)) => {
                (id, Proof::Key { pem: files::read_private_key(path)?, key_id: self.oauth_key_id.clone() })
            }
            (Some(id), Some(secret), None) => {
                let secret = scope.expand(secret).map_err(Error::Usage)?;
                scope.secrets.add(&secret);
                (id, Proof::Secret(secret))
            }
            _ => {
                return Err(Error::usage(
                    "the OAuth client is incomplete",
                    "Give --oauth-client-id, and either --oauth-client-secret or --oauth-key.",
                ));
            }
        };
        let client_id = scope.expand(client_id).map_err(Error::Usage)?;
        Ok(Some(OAuth { issuer: self.oauth_issuer.clone(), client_id, proof, scope: self.oauth_scope.clone() }))
    }
}
