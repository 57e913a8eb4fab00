//! OAuth's client credentials grant: finding the token endpoint, and keeping a token fresh.

mod grant;
mod keeper;

use http::Method;
use mcpramp_model::target::{HttpServer, Tls};
use url::Url;

pub(crate) use grant::{describe_authority, find_grant};
pub(crate) use keeper::TokenKeeper;

use crate::call_log::CallLog;
use crate::fault::Fault;
use crate::http::{Headers, HttpClient, HttpOptions, Lane, Request, Response, path_of};

/// What the user said about the target's certificate, and the client's own, holds for the target's host alone.
async fn client_for(url: &Url, server: &HttpServer) -> Result<HttpClient, Fault> {
    let elsewhere = Tls { extra_roots: server.tls.extra_roots.clone(), ..Tls::default() };
    HttpClient::new(url, if url.host() == server.url.host() { &server.tls } else { &elsewhere }, HttpOptions::default())
        .await
}

/// Posts `body`, or gets if there is none, and reads the whole reply.
async fn fetch(http: &HttpClient, url: &Url, headers: &Headers, body: &str) -> Result<Response, Fault> {
    let (method, common) =
        (if body.is_empty() { Method::GET } else { Method::POST }, Headers::common("application/json"));
    let request = Request {
        method: &method,
        path: path_of(url),
        headers: &[&common, headers],
        body: &[body.as_bytes()],
        lane: Lane::Upkeep,
    };
    let mut response = http.send(&request, &mut CallLog::default()).await?;
    response.read_to_end().await?;
    Ok(response)
}
