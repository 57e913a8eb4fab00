//! Holds a token, and replaces it ahead of its expiry, so that no call waits for one.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::rc::Rc;
use std::time::{Duration, SystemTime};

use base64::prelude::{BASE64_STANDARD, Engine};
use http::HeaderValue;
use http::header::{AUTHORIZATION, CONTENT_TYPE};
use jsonwebtoken::{Algorithm, EncodingKey};
use mcpramp_model::limits;
use mcpramp_model::measure::ErrorClass;
use mcpramp_model::secrets::Secrets;
use mcpramp_model::target::{Grant, HttpServer, OAuth, Proof};
use serde_json::{Value, json};
use tokio::sync::Notify;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep_until, timeout};
use url::form_urlencoded::{Serializer, byte_serialize};

use super::{client_for, fetch};
use crate::call_log::TransportLog;
use crate::fault::Fault;
use crate::http::{Headers, HttpClient};

const FETCH_LIMIT: Duration = Duration::from_secs(10);
/// After a failure or a 401, so that an issuer does not get a load test of its own.
const RETRY_PAUSE: Duration = Duration::from_secs(1);
const SHORTEST_USE: Duration = Duration::from_millis(200);
/// A slow call may still echo a token that has since been replaced.
const TOKENS_REMEMBERED: usize = 8;

pub(crate) struct TokenKeeper {
    shared: Rc<Shared>,
    _renewer: JoinSet<()>,
}

struct Shared {
    http: HttpClient,
    oauth: OAuth,
    grant: Grant,
    log: TransportLog,
    header: RefCell<Rc<Headers>>,
    recent: RefCell<VecDeque<String>>,
    was_rejected: Notify,
}

impl TokenKeeper {
    pub(crate) async fn start(
        server: &HttpServer,
        oauth: &OAuth,
        grant: &Grant,
        log: TransportLog,
    ) -> Result<Self, Fault> {
        let (http, oauth, grant) = (client_for(&grant.token_endpoint, server).await?, oauth.clone(), grant.clone());
        let shared = Rc::new(Shared {
            http,
            oauth,
            grant,
            log,
            header: RefCell::default(),
            recent: RefCell::default(),
            was_rejected: Notify::new(),
        });
        let (usable, mut renewer) = (shared.fetch().await?, JoinSet::new());
        renewer.spawn_local(shared.clone().renew(usable));
        Ok(Self { shared, _renewer: renewer })
    }

    pub(crate) fn header(&self) -> Rc<Headers> {
        self.shared.header.borrow().clone()
    }

    /// The call that got the 401 stays a failure, but later ones get a new token.
    pub(crate) fn note_rejection(&self) {
        self.shared.was_rejected.notify_one();
    }

    pub(crate) fn add_secrets(&self, secrets: &mut Secrets) {
        self.shared.recent.borrow().iter().for_each(|token| secrets.add(token));
    }
}

fn random() -> u64 {
    getrandom::u64().unwrap_or_default()
}

impl Shared {
    async fn renew(self: Rc<Self>, mut usable: Duration) {
        loop {
            let fetched_at = Instant::now();
            if timeout(usable, self.was_rejected.notified()).await.is_ok() {
                sleep_until(fetched_at + RETRY_PAUSE.min(usable)).await;
            }
            usable = match timeout(FETCH_LIMIT, self.fetch()).await {
                Ok(Ok(usable)) => usable,
                _ => {
                    self.log.note(|tally| tally.token_failures += 1);
                    RETRY_PAUSE
                }
            };
        }
    }

    /// Gets a token, and returns how long to use it.
    async fn fetch(&self) -> Result<Duration, Fault> {
        let mut secrets = Secrets::default();
        let (headers, form) = self.request(&mut secrets)?;
        let response = fetch(&self.http, &self.grant.token_endpoint, &headers, &form).await?;
        let reply: Value = serde_json::from_slice(&response.body).unwrap_or_default();
        let token = reply["access_token"].as_str().filter(|_| response.head.is_success());
        let Some((token, header)) = token.and_then(|token| Some((token, format!("Bearer {token}").parse().ok()?)))
        else {
            let said =
                ["error", "error_description"].map(|member| reply[member].as_str().unwrap_or_default()).join(" ");
            let message = format!(
                "the issuer gave no token, but status {} {}",
                response.head.status,
                secrets.redactor().redact(said.trim())
            );
            let remedy = Some("Check the client's id, its secret or key, and --oauth-scope.");
            return Err(Fault { remedy, ..Fault::new(ErrorClass::Http(response.head.status), message) });
        };
        self.header.replace(Rc::new(Headers::from_iter([(AUTHORIZATION, header)])));
        let mut recent = self.recent.borrow_mut();
        recent.truncate(TOKENS_REMEMBERED - 1);
        recent.push_front(token.into());
        self.log.note(|tally| tally.tokens_fetched += 1);

        // Between 40% and 60% of its life, so that workers do not all renew at once, and there is time to try again.
        let seconds = reply["expires_in"].as_f64().or_else(|| reply["expires_in"].as_str()?.parse().ok());
        let usable = seconds
            .and_then(|seconds| Duration::try_from_secs_f64(seconds * (0.4 + (random() % 200) as f64 / 1000.0)).ok());
        Ok(usable.unwrap_or(limits::DURATION).clamp(SHORTEST_USE, limits::DURATION))
    }

    fn request(&self, secrets: &mut Secrets) -> Result<(Headers, String), Fault> {
        let (OAuth { client_id, proof, .. }, Grant { resource, scope, posts_secret, .. }) = (&self.oauth, &self.grant);
        let mut headers =
            Headers::from_iter([(CONTENT_TYPE, HeaderValue::from_static("application/x-www-form-urlencoded"))]);
        let mut form = Serializer::new(String::new());
        form.append_pair("grant_type", "client_credentials").append_pair("resource", resource);
        form.extend_pairs(scope.iter().map(|scope| ("scope", scope)));
        match proof {
            Proof::Secret(secret) if *posts_secret => {
                _ = form.append_pair("client_id", client_id).append_pair("client_secret", secret)
            }
            Proof::Secret(secret) => {
                // RFC 6749, section 2.3.1, has both parts form-encoded first.
                let pair =
                    [client_id, secret].map(|part| byte_serialize(part.as_bytes()).collect::<String>()).join(":");
                let credentials = BASE64_STANDARD.encode(pair);
                secrets.add(&credentials);
                format!("Basic {credentials}").parse().into_iter().for_each(|value| headers.push(AUTHORIZATION, value));
            }
            Proof::Key { pem, key_id } => {
                let assertion = self.assertion(pem, key_id.clone())?;
                secrets.add(&assertion);
                form.append_pair("client_id", client_id).append_pair("client_assertion", &assertion);
                form.append_pair("client_assertion_type", "urn:ietf:params:oauth:client-assertion-type:jwt-bearer");
            }
        }
        Ok((headers, form.finish()))
    }

    /// Signs with the one algorithm that suits the key.
    fn assertion(&self, pem: &str, key_id: Option<String>) -> Result<String, Fault> {
        let (client, now) = (&self.oauth.client_id, SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs());
        let id = format!("{:016x}{:016x}", random(), random());
        let claims =
            json!({"iss": client, "sub": client, "aud": self.grant.issuer, "iat": now, "exp": now + 300, "jti": id});
        let keys = [
            (Algorithm::ES256, EncodingKey::from_ec_pem(pem.as_bytes())),
            (Algorithm::ES384, EncodingKey::from_ec_pem(pem.as_bytes())),
            (Algorithm::RS256, EncodingKey::from_rsa_pem(pem.as_bytes())),
            (Algorithm::EdDSA, EncodingKey::from_ed_pem(pem.as_bytes())),
        ];
        let sign = |(algorithm, key): (Algorithm, Result<EncodingKey, _>)| {
            let mut header = jsonwebtoken::Header::new(algorithm);
            header.kid = key_id.clone();
            jsonwebtoken::encode(&header, &claims, &key.ok()?).ok()
        };
        keys.into_iter().find_map(sign).ok_or_else(|| Fault {
            remedy: Some("Give an RSA, P-256, P-384 or Ed25519 key in PKCS #8: openssl pkcs8 -topk8 -nocrypt -in KEY."),
            ..Fault::connect("the key of --oauth-key cannot sign")
        })
    }
}
