//! From a server's challenge to its issuer's token endpoint (RFC 9728 and RFC 8414).

use mcpramp_model::measure::ErrorClass;
use mcpramp_model::target::{Grant, HttpServer, OAuth, is_loopback};
use serde_json::Value;
use url::Url;

use super::{client_for, fetch};
use crate::fault::Fault;
use crate::http::{Headers, challenge_parameter};

fn refuse(message: String, remedy: &'static str) -> Fault {
    Fault { remedy: Some(remedy), ..Fault::new(ErrorClass::Http(401), message) }
}

fn is_private(url: &Url) -> bool {
    url.scheme() == "https" || url.scheme() == "http" && is_loopback(url)
}

fn strings(list: &Value) -> Vec<&str> {
    list.as_array().into_iter().flatten().filter_map(Value::as_str).collect()
}

fn is_same(one: &str, other: &str) -> bool {
    one.trim_end_matches('/') == other.trim_end_matches('/')
}

/// The first of these that is a JSON object. No credentials are sent.
async fn first_document(urls: impl IntoIterator<Item = Url>, server: &HttpServer) -> Result<Option<Value>, Fault> {
    for url in urls {
        let response = fetch(&client_for(&url, server).await?, &url, &Headers::default(), "").await?;
        if let Some(document) = serde_json::from_slice(&response.body)
            .ok()
            .filter(|document: &Value| response.head.is_success() && document.is_object())
        {
            return Ok(Some(document));
        }
    }
    Ok(None)
}

fn at_paths<const N: usize>(base: &Url, paths: [String; N]) -> Vec<Url> {
    let mut urls: Vec<_> =
        paths.iter().filter_map(|path| base.join(path).ok()).filter(|url| url.origin() == base.origin()).collect();
    urls.dedup();
    urls
}

/// Null if the server publishes none, as under 2025-03-26.
async fn resource_metadata(server: &HttpServer, challenge: &str) -> Result<Value, Fault> {
    const WELL_KNOWN: &str = "/.well-known/oauth-protected-resource";
    let named = challenge_parameter(challenge, "resource_metadata").and_then(|url| Url::parse(url).ok());
    let urls = match named.filter(|url| {
        url.origin() == server.url.origin() || url.scheme() == "https" || is_private(url) && is_loopback(&server.url)
    }) {
        Some(url) => vec![url],
        None => at_paths(
            &server.url,
            [format!("{WELL_KNOWN}{}", server.url.path().trim_end_matches('/')), WELL_KNOWN.into()],
        ),
    };
    Ok(first_document(urls, server).await?.unwrap_or_default())
}

/// Adds to a 401 whom the server takes tokens from, if it says so.
pub(crate) async fn describe_authority(mut fault: Fault, server: &HttpServer) -> Fault {
    let metadata = resource_metadata(server, fault.challenge()).await.unwrap_or_default();
    let issuers = strings(&metadata["authorization_servers"]);
    if !issuers.is_empty() {
        fault.message = format!("it takes tokens from {}, and answers {}", issuers.join(" or "), fault.message);
        fault.remedy = Some(
            "Pass a token with -H 'Authorization: Bearer ${env.TOKEN}', or get one with --oauth-issuer, \
             --oauth-client-id and --oauth-client-secret.",
        );
    }
    fault
}

/// `challenge` is the server's `WWW-Authenticate`, or empty.
pub(crate) async fn find_grant(server: &HttpServer, oauth: &OAuth, challenge: &str) -> Result<Grant, Fault> {
    let metadata = resource_metadata(server, challenge).await?;
    let issuers = strings(&metadata["authorization_servers"]);
    let named = match &oauth.issuer {
        Some(named) if issuers.is_empty() || issuers.iter().any(|issuer| is_same(issuer, named)) => named,
        _ if issuers.is_empty() => {
            return Err(refuse("it does not say who issues its tokens".into(), "Name the issuer with --oauth-issuer."));
        }
        _ => {
            let remedy =
                "Credentials go only to an issuer that you name. If you trust that one, pass it as --oauth-issuer.";
            let fault = refuse(format!("it points to the issuer {}", issuers.join(" or ")), remedy);
            return Err(Fault { data: Some(Box::new(issuers.into())), ..fault });
        }
    };
    let resource = resource(server, metadata["resource"].as_str())?;
    let (issuer, token_endpoint, methods) = issuer_metadata(named, server).await?;
    let supported = Some(strings(&metadata["scopes_supported"]).join(" ")).filter(|scope| !scope.is_empty());
    let scope = oauth.scope.clone().or(challenge_parameter(challenge, "scope").map(String::from)).or(supported);
    let methods = strings(&methods);
    let posts_secret = methods.contains(&"client_secret_post") && !methods.contains(&"client_secret_basic");
    Ok(Grant { issuer, token_endpoint, resource, scope, posts_secret })
}

/// A server must not talk us into getting a token that is good for another.
fn resource(server: &HttpServer, claimed: Option<&str>) -> Result<String, Fault> {
    let ours = format!("{}{}", server.url.origin().ascii_serialization(), server.url.path().trim_end_matches('/'));
    let Some(claimed) = claimed else { return Ok(ours) };
    let covers_ours = |url: Url| format!("{ours}/").starts_with(&format!("{}/", url.as_str().trim_end_matches('/')));
    if !Url::parse(claimed).is_ok_and(covers_ours) {
        return Err(refuse(
            format!("its metadata describes another resource, {claimed}"),
            "Use that URL, or mend the metadata.",
        ));
    }
    Ok(claimed.into())
}

/// The issuer as it spells itself, its token endpoint, and the ways of authenticating there.
async fn issuer_metadata(named: &str, server: &HttpServer) -> Result<(String, Url, Value), Fault> {
    const REMEDY: &str = "Check --oauth-issuer.";
    let in_the_clear =
        |what: &str| refuse(format!("{what} is not an https URL, so credentials cannot go there"), REMEDY);
    let issuer = Url::parse(named).ok().filter(is_private).ok_or_else(|| in_the_clear(named))?;
    let path = issuer.path().trim_end_matches('/');
    let paths = [
        format!("/.well-known/oauth-authorization-server{path}"),
        format!("/.well-known/openid-configuration{path}"),
        format!("{path}/.well-known/openid-configuration"),
    ];
    let Some(mut metadata) = first_document(at_paths(&issuer, paths), server).await? else {
        // 2025-03-26 lets a server be its own issuer without any metadata.
        let default = issuer.join("/token").ok().filter(|_| issuer.origin() == server.url.origin());
        return default
            .map(|url| (named.into(), url, Value::Null))
            .ok_or_else(|| refuse(format!("{named} publishes no OAuth metadata"), REMEDY));
    };
    let spelling = metadata["issuer"].as_str().filter(|spelling| is_same(spelling, named));
    let spelling =
        spelling.ok_or_else(|| refuse(format!("the metadata at {named} is that of {}", metadata["issuer"]), REMEDY))?;
    let endpoint = metadata["token_endpoint"].as_str().and_then(|url| Url::parse(url).ok()).filter(is_private);
    let endpoint =
        endpoint.ok_or_else(|| in_the_clear(&format!("the token endpoint {}", metadata["token_endpoint"])))?;
    Ok((spelling.into(), endpoint, metadata["token_endpoint_auth_methods_supported"].take()))
}
