//! OAuth's client credentials grant.

use serde::{Deserialize, Serialize};
use url::Url;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct OAuth {
    /// The only party that the proof goes to. Without it, discovery says whom the server points to, and stops.
    pub issuer: Option<String>,
    pub client_id: String,
    pub proof: Proof,
    /// Left open, it is what the server asks for.
    pub scope: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Proof {
    Secret(String),
    /// Signs a JWT for each token request (RFC 7523).
    Key {
        pem: String,
        key_id: Option<String>,
    },
}

/// How to ask for a token, as discovery found it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Grant {
    /// As the issuer itself spells it.
    pub issuer: String,
    pub token_endpoint: Url,
    pub resource: String,
    pub scope: Option<String>,
    /// Whether a secret goes in the form, and not in a Basic header.
    pub posts_secret: bool,
}
