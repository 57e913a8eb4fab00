//! Lets in only the page that this process printed the address of.

use std::net::IpAddr;

use axum::extract::{Request, State};
use axum::http::uri::Authority;
use axum::http::{HeaderValue, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use subtle::ConstantTimeEq;

use super::Shared;

/// A report's bars have their lengths in style attributes.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self' 'unsafe-inline'; connect-src 'self'; \
                      img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'";

/// Any other name may be one that a foreign site has pointed at this machine. A tunnel may change the port.
fn is_loopback(host: &str) -> bool {
    let is_ours = |name: &str| {
        name == "localhost" || name.trim_matches(['[', ']']).parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
    };
    !host.contains('@') && host.parse().is_ok_and(|authority: Authority| is_ours(authority.host()))
}

fn refusal(request: &Request, token: &str) -> Option<&'static str> {
    let header = |name| request.headers().get(name).map(|value| value.to_str().unwrap_or_default());
    let Some(host) = header(header::HOST).filter(|host| is_loopback(host)) else {
        return Some("This page answers only to a loopback address. Open the one that `mcpramp ui` printed.\n");
    };
    if header(header::ORIGIN).is_some_and(|origin| origin.strip_prefix("http://") != Some(host)) {
        return Some("This request came from another site.\n");
    }
    // A cookie would also go to every other server on this machine, such as the one under test.
    let mut given = request.uri().query().unwrap_or_default().split('&').filter_map(|pair| pair.strip_prefix("token="));
    (!given.next().is_some_and(|given| given.as_bytes().ct_eq(token.as_bytes()).into())).then_some(
        "The token is missing, or is that of an earlier start. Open the whole address that `mcpramp ui` printed.\n",
    )
}

pub(super) async fn admit(State(app): Shared, request: Request, next: Next) -> Response {
    let mut response = match refusal(&request, &app.token) {
        Some(reason) => (StatusCode::FORBIDDEN, reason).into_response(),
        None => next.run(request).await,
    };
    response.headers_mut().extend(
        [
            (header::CONTENT_SECURITY_POLICY, POLICY),
            (header::REFERRER_POLICY, "same-origin"),
            (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
            (header::CACHE_CONTROL, "no-store"),
        ]
        .map(|(name, value)| (name, HeaderValue::from_static(value))),
    );
    response
}
