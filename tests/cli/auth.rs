//! OAuth client credentials.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use serde_json::json;

use crate::support::scripted::{Exchange, Scripted};
use crate::support::{Bench, errors};

const LIFETIME: Duration = Duration::from_secs(3);
const CREDENTIALS: &str = "--oauth-client-id load --oauth-client-secret client-5ecre7";

/// When each token was issued.
type Tokens = Arc<Mutex<HashMap<String, Instant>>>;

fn origin(exchange: &Exchange) -> String {
    format!("http://{}", exchange.request.headers["host"])
}

fn issuer(tokens: Tokens, method: &'static str) -> Scripted {
    Scripted::start(move |exchange| match exchange.request.path.as_str() {
        "/.well-known/openid-configuration/tenant" => {
            let (issuer, endpoint) = (format!("{}/tenant", origin(exchange)), format!("{}/token", origin(exchange)));
            exchange.reply("200 OK", json!({"issuer": issuer, "token_endpoint": endpoint, "token_endpoint_auth_methods_supported": [method]}));
        }
        "/token" if exchange.request.text.contains("wrong") => {
            exchange.reply("401 No", json!({"error": "invalid_client", "error_description": exchange.request.text}))
        }
        "/token" => {
            let mut tokens = tokens.lock().unwrap();
            let token = format!("token-5ecre7-{}x", tokens.len());
            tokens.insert(token.clone(), Instant::now());
            exchange.reply(
                "200 OK",
                json!({"access_token": token, "token_type": "Bearer", "expires_in": LIFETIME.as_secs()}),
            );
        }
        _ => exchange.reply("404 Not Found", ""),
    })
}

/// Returns the issuer, the flag that names it, and a server that takes its tokens.
fn protected(
    method: &'static str,
    on_call: impl Fn(&Exchange, &Tokens) + Send + Sync + 'static,
) -> (Scripted, String, Scripted) {
    let tokens = Tokens::default();
    let issuer = issuer(tokens.clone(), method);
    let name = format!("{}/tenant", issuer.origin());
    let flag = format!("--oauth-issuer {name}");
    let server = Scripted::start(move |exchange| {
        let token = exchange.request.headers.get("authorization").and_then(|header| header.strip_prefix("Bearer "));
        let is_valid = token
            .and_then(|token| tokens.lock().unwrap().get(token).copied())
            .is_some_and(|issued| issued.elapsed() < LIFETIME);
        if exchange.request.path == "/metadata" {
            exchange.reply(
                "200 OK",
                json!({"resource": format!("{}/mcp", origin(exchange)), "authorization_servers": [name]}),
            );
        } else if !is_valid {
            exchange.reply(
                &format!(
                    "401 No\r\nwww-authenticate: Bearer resource_metadata=\"{}/metadata\", scope=\"tools\"",
                    origin(exchange)
                ),
                "",
            );
        } else if exchange.rpc_method() == "tools/call" {
            on_call(exchange, &tokens);
        } else {
            exchange.answer_as_modern();
        }
    });
    (issuer, flag, server)
}

#[test]
fn a_run_that_outlasts_three_lifetimes_of_a_token_sees_no_401() {
    let ((issuer, flag, server), bench) =
        (protected("client_secret_basic", |call, _| call.answer_as_modern()), Bench::new());
    let report = bench
        .load(&format!("{} --tool t --rate 40 --duration 10s {CREDENTIALS} {flag} {}", server.url, bench.agents(2)), 0);
    assert_eq!(
        (report.instances.succeeded, report.steps[0].round_trips, server.requests("tools/call").len()),
        (400, 400, 400)
    );
    let requests = issuer.requests_to("/token");
    assert!((9..30).contains(&report.auth.tokens_fetched), "{:?}", report.auth);
    assert_eq!(requests[0].headers["authorization"], "Basic bG9hZDpjbGllbnQtNWVjcmU3");
    let resource = server.url.replace(':', "%3A").replace('/', "%2F");
    assert_eq!(requests[0].text, format!("grant_type=client_credentials&resource={resource}&scope=tools"));
}

#[test]
fn credentials_go_only_to_an_issuer_that_the_user_named() {
    let ((issuer, _, server), other) = (protected("client_secret_basic", |_, _| {}), Scripted::modern(|_| {}));
    for flags in [String::new(), CREDENTIALS.into(), format!("{CREDENTIALS} --oauth-issuer {}", other.origin())] {
        let message = Bench::new().cli(&format!("run {} {flags}", server.url)).exited(3);
        assert!(
            message.contains(&format!("{}/tenant", issuer.origin())) && message.contains("--oauth-issuer"),
            "{message}"
        );
        assert!(!flags.is_empty() || message.contains(r#"scope="tools""#), "{message}");
    }
    assert!(issuer.requests_to("/token").is_empty() && other.requests_to("/token").is_empty());
}

#[test]
fn neither_a_token_nor_the_secret_shows_when_it_is_echoed() {
    let (_issuer, flag, server) = protected("client_secret_post", |call, _| {
        let text = &call.request.headers["authorization"];
        call.reply("200 OK", call.response(json!({"content": [{"type": "text", "text": text}], "isError": true})));
    });
    for (line, code) in [("run -n 2 --json", 2), ("call --raw", 5), ("run --oauth-scope wrong", 3)] {
        let finished = Bench::new().cli(&format!("{line} {} --tool t {CREDENTIALS} {flag}", server.url));
        let all = finished.stdout.clone() + &finished.exited(code);
        assert!(all.contains("***") && !all.contains("5ecre7"), "{all}");
    }
}

#[test]
fn a_token_that_is_revoked_costs_counted_failures_until_it_is_replaced() {
    let (issuer, flag, server) = protected("client_secret_basic", |call, tokens| {
        if call.ordinal == 0 {
            tokens.lock().unwrap().values_mut().for_each(|issued| *issued -= LIFETIME);
        }
        call.answer_as_modern();
    });
    let bench = Bench::new();
    bench.write("key.pem", rcgen::KeyPair::generate_for(&rcgen::PKCS_ECDSA_P384_SHA384).unwrap().serialize_pem());
    let report = bench.load(
        &format!("{} --tool t -c 1 --duration 3s --oauth-client-id load --oauth-key key.pem {flag}", server.url),
        0,
    );
    assert!(matches!(errors(&report)[..], [("http:401", _)]) && report.steps[0].ok > 1);
    assert!(issuer.requests_to("/token")[0].text.contains("client_assertion=ey"));
}
