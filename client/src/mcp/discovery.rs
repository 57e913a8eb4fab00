//! Everything that is found out once: the token endpoint, the URL behind a redirect, the transport and the era.

use std::rc::Rc;
use std::time::Instant;

use mcpramp_model::measure::ErrorClass;
use mcpramp_model::target::{HttpServer, HttpVerdict, Revision, Server, Target, Verdict};
use mcpramp_model::walk::Opening;
use url::Url;

use super::client::{Client, Options, Route};
use super::dialect::Dialect;
use super::endpoint::Endpoint;
use super::opening::{self, Opened};
use super::session::Session;
use crate::fault::Fault;
use crate::oauth::{self, TokenKeeper};

const MOST_REDIRECTS: usize = 5;

pub(super) async fn discover(target: &Target, options: Rc<Options>) -> Result<(Session, Opening), Fault> {
    let dialect = Dialect::new(target, target.revision.unwrap_or(Revision::NEWEST));
    let client = |route| Client { route, dialect: dialect.clone(), options: options.clone() };
    let mut started = Instant::now();
    let (mut client, opened, http) = match &target.server {
        Server::Stdio(command) => {
            let client = client(Route::Stdio(Rc::new(command.clone())));
            let opened = opening::open(&client, target.revision).await?;
            (client, opened, None)
        }
        Server::Http(server) => {
            let mut endpoint = Endpoint::new(server, server.version, options.connections, options.log.clone()).await?;
            started = endpoint.http.began_at();
            let mut grant = None;
            if let Some(oauth) = &server.oauth {
                let challenge = challenge(&client(Route::Streamable(Rc::new(endpoint.clone())))).await?;
                let grant = grant.insert(oauth::find_grant(server, oauth, &challenge).await?);
                endpoint.token = Some(Rc::new(TokenKeeper::start(server, oauth, grant, options.log.clone()).await?));
                // Getting a token is no part of the server's cold start.
                endpoint.http.close_idle();
                started = Instant::now();
            }
            let (client, opened) = open_http(&mut endpoint, server, target.revision, client).await?;
            let is_old_sse = matches!(client.route, Route::OldSse(_));
            (
                client,
                opened,
                Some(HttpVerdict { version: endpoint.http.version(), url: endpoint.url, is_old_sse, grant }),
            )
        }
    };
    let Opened { link, greeting, ready_at } = opened;
    link.listen().await;
    client.dialect.revision = greeting.revision;
    let opening = Opening {
        verdict: Verdict { revision: greeting.revision, http },
        cold_start: ready_at - started,
        leg: greeting.leg,
    };
    Ok((Session::new(client, link), opening))
}

/// What the server asks of a client that has no token. Some let anyone discover them, and so ask nothing.
async fn challenge(client: &Client) -> Result<String, Fault> {
    match opening::discover(&client.new_link(Revision::NEWEST).await?, &client.dialect).await {
        Err(fault) if matches!(fault.class, ErrorClass::Connect | ErrorClass::Generator) => Err(fault),
        answer => Ok(answer.err().map(|fault| fault.challenge().into()).unwrap_or_default()),
    }
}

/// Leaves `endpoint` at the URL that answered.
async fn open_http(
    endpoint: &mut Endpoint,
    server: &HttpServer,
    pinned: Option<Revision>,
    client: impl Fn(Route) -> Client,
) -> Result<(Client, Opened), Fault> {
    let mut redirects = 0;
    loop {
        let streamable = client(Route::Streamable(Rc::new(endpoint.clone())));
        let mut fault = match opening::open(&streamable, pinned).await {
            Ok(opened) => return Ok((streamable, opened)),
            Err(fault) => fault,
        };
        if matches!(fault.status(), Some(400 | 404 | 405))
            && !opening::is_modern_refusal(&fault)
            && !pinned.is_some_and(Revision::is_modern)
        {
            let old = client(Route::OldSse(Rc::new(endpoint.clone())));
            match opening::open_legacy(&old, pinned).await {
                Ok(opened) => return Ok((old, opened)),
                // If there is no such stream either, the first refusal says more.
                Err(Fault { class: ErrorClass::Http(400 | 404..) | ErrorClass::JsonRpc(_), .. }) => {}
                Err(other) => fault = other,
            }
        }
        match redirect_within_origin(&fault, &endpoint.url) {
            Some(url) if redirects < MOST_REDIRECTS => (endpoint.url, redirects) = (url, redirects + 1),
            _ if fault.status() == Some(401) && server.oauth.is_none() => {
                return Err(oauth::describe_authority(fault, server).await);
            }
            _ => return Err(fault),
        }
    }
}

/// Credentials must not follow a redirect to anywhere else.
fn redirect_within_origin(fault: &Fault, from: &Url) -> Option<Url> {
    let head = fault.head.as_ref().filter(|head| matches!(head.status, 301 | 302 | 307 | 308))?;
    from.join(head.header("location")?).ok().filter(|to| to.origin() == from.origin())
}
