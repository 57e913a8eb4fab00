//! Flags for a server that is reached over HTTP: headers, TLS and OAuth.

use std::path::{Path, PathBuf};

use mcpramp::engine::{Error, files};
use mcpramp::model::mistake::Mistake;
use mcpramp::model::target::{Header, HttpServer, HttpVersion, Identity, OAuth, Proof, Tls, parse_url};
use mcpramp::model::template::Scope;

#[derive(clap::Args, Default, PartialEq)]
#[command(next_help_heading = "HTTP")]
pub(super) struct HttpFlags {
    /// A header for every request, like 'Authorization: Bearer ${env.TOKEN}'; repeatable
    #[arg(short = 'H', long = "header", value_name = "NAME: VALUE")]
    headers: Vec<String>,
    /// The version of HTTP [default: what TLS negotiates, and 1.1 in clear text]
    #[arg(long, value_name = "1.1|2")]
    http: Option<HttpVersion>,
    /// Ask for compressed replies
    #[arg(long)]
    compressed: bool,
    /// Also trust the certificates in this PEM file
    #[arg(long, value_name = "FILE", conflicts_with = "insecure")]
    cacert: Option<PathBuf>,
    /// A client certificate, in PEM
    #[arg(long, value_name = "FILE")]
    cert: Option<PathBuf>,
    /// Its private key [default: in the file of --cert]
    #[arg(long, value_name = "FILE", requires = "cert")]
    key: Option<PathBuf>,
    /// Do not check the server's certificate
    #[arg(long)]
    insecure: bool,
    /// Get tokens with OAuth client credentials, as this client
    #[arg(long, value_name = "ID", requires = "proof")]
    oauth_client_id: Option<String>,
    /// Its secret, like '${env.CLIENT_SECRET}'
    #[arg(long, value_name = "SECRET", group = "proof", requires = "oauth_client_id", allow_hyphen_values = true)]
    oauth_client_secret: Option<String>,
    /// Or its private key in PEM, to sign a JWT with
    #[arg(long, value_name = "FILE", group = "proof", requires = "oauth_client_id")]
    oauth_key: Option<PathBuf>,
    /// The id by which the issuer knows that key
    #[arg(long, value_name = "KID", requires = "oauth_key")]
    oauth_key_id: Option<String>,
    /// The only issuer that these credentials may go to
    #[arg(long, value_name = "URL", requires = "oauth_client_id")]
    oauth_issuer: Option<String>,
    /// The scopes to ask for [default: those that the server asks for]
    #[arg(long, value_name = "SCOPES", requires = "oauth_client_id")]
    oauth_scope: Option<String>,
}

impl HttpFlags {
    pub(super) fn is_used(&self) -> bool {
        *self != Self::default()
    }

    pub(super) fn input_paths(&self) -> impl Iterator<Item = &Path> {
        [&self.cacert, &self.cert, &self.key, &self.oauth_key].into_iter().filter_map(Option::as_deref)
    }

    /// A header of the flags takes the place of a configured one of the same name.
    pub(super) fn server(
        &self,
        url: &str,
        configured: &[(String, String)],
        scope: &mut Scope,
    ) -> Result<HttpServer, Error> {
        let mut header = |line: &String| {
            let (name, value) = line.split_once(':').unwrap_or(("", line));
            Header::new(name, &scope.expand(value)?)
        };
        let mut headers = self
            .headers
            .iter()
            .map(&mut header)
            .collect::<Result<Vec<_>, _>>()
            .map_err(|mistake| Error::Usage(mistake.at("--header")))?;
        let compression = self.compressed.then_some(("accept-encoding", "gzip, deflate, br, zstd"));
        for (name, value) in configured.iter().map(|(name, value)| (name.as_str(), value.as_str())).chain(compression) {
            if !headers.iter().any(|header| header.name.eq_ignore_ascii_case(name)) {
                headers.push(Header::new(name, value).map_err(Error::Input)?);
            }
        }
        let server = HttpServer::new(parse_url(url).map_err(Error::Usage)?, headers, self.tls()?, &mut scope.secrets)
            .map_err(Error::Usage)?;
        let oauth = self.oauth(scope)?;
        if oauth.is_some() && server.headers.iter().any(|header| header.name == "authorization") {
            return Err(Error::Usage(Mistake::new(
                "an Authorization header contradicts --oauth-client-id",
                "Keep one.",
            )));
        }
        Ok(HttpServer { version: self.http, oauth, ..server })
    }

    fn tls(&self) -> Result<Tls, Error> {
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
        let Some(client_id) = &self.oauth_client_id else { return Ok(None) };
        let proof = match &self.oauth_key {
            Some(path) => Proof::Key { pem: files::read_private_key(path)?, key_id: self.oauth_key_id.clone() },
            None => {
                let secret =
                    scope.expand(self.oauth_client_secret.as_deref().unwrap_or_default()).map_err(Error::Usage)?;
                scope.secrets.add(&secret);
                Proof::Secret(secret)
            }
        };
        let client_id = scope.expand(client_id).map_err(Error::Usage)?;
        Ok(Some(OAuth { issuer: self.oauth_issuer.clone(), client_id, proof, scope: self.oauth_scope.clone() }))
    }
}
