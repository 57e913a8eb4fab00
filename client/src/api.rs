//! Plain HTTP requests, for the steps of a workflow that are not MCP.

use std::cell::RefCell;
use std::time::Instant;

use http::header::{COOKIE, HOST};
use http::{HeaderName, HeaderValue, Method};
use mcpramp_model::measure::ErrorClass;
use mcpramp_model::secrets::Secrets;
use mcpramp_model::step::HttpRequest;
use mcpramp_model::target::HttpServer;
use mcpramp_model::template::Template;
use url::Url;

use crate::call_log::{CallLog, Keep};
use crate::fault::Fault;
use crate::http::{CookieJar, Headers, HttpClient, HttpOptions, Lane, Request, Response, path_of};
use crate::mcp::Options;

/// The way to one origin.
#[derive(Clone)]
pub struct Api {
    http: HttpClient,
    server: HttpServer,
}

/// A request, compiled once into all that stays the same from call to call.
#[derive(Clone)]
pub struct ApiOperation {
    http: HttpClient,
    origin: Url,
    method: Method,
    fixed: Headers,
    /// The headers whose values each call supplies. A `Cookie` is always one, to be joined with the jar's.
    varying: Vec<(HeaderName, Template)>,
    is_link: bool,
    keeps_headers: bool,
}

/// One instance's cookies.
#[derive(Default)]
pub struct Cookies(RefCell<CookieJar>);

/// A whole reply, whatever its status.
pub struct ApiReply(Response);

impl Api {
    pub async fn new(server: &HttpServer, options: &Options) -> Result<Self, Fault> {
        let host = server.headers.iter().find(|header| *header.name == HOST).map(|header| header.value.as_str());
        let options =
            HttpOptions { host, version: server.version, connections: options.connections, log: options.log.clone() };
        Ok(Self { http: HttpClient::new(&server.url, &server.tls, options).await?, server: server.clone() })
    }

    /// Opens enough connections for this many calls at once.
    pub async fn connect(&self, calls: usize) -> Result<(), Fault> {
        self.http.connect(calls).await
    }

    /// One request to the server's own URL, with its headers: a POST if there is a body, and else a GET.
    pub async fn fetch(&self, body: Option<&[u8]>) -> Result<ApiReply, Fault> {
        let method = if body.is_some() { "POST" } else { "GET" }.into();
        let request =
            HttpRequest { method, origin: 0, target: Template::default(), is_link: false, headers: Vec::new() };
        let (operation, mut log) = (self.operation(&request, false)?, CallLog::default());
        let values: Vec<_> =
            operation.varying_headers().map(|value| value.constant().unwrap_or_default().into()).collect();
        operation
            .send(path_of(&self.server.url), &values, body.unwrap_or_default(), &Cookies::default(), &mut log)
            .await
    }

    /// The request's own headers take the place of the origin's of the same name.
    pub fn operation(&self, request: &HttpRequest, keeps_headers: bool) -> Result<ApiOperation, Fault> {
        let invalid = || Fault::protocol("a request has a method or a header that HTTP cannot carry");
        let inherited = self
            .server
            .headers
            .iter()
            .filter(|header| *header.name != HOST && request.headers.iter().all(|(name, _)| *name != header.name));
        let inherited = inherited.map(|header| (header.name.clone(), Template::verbatim(&header.value)));
        let (mut fixed, mut varying) = (Vec::new(), Vec::new());
        for (name, value) in request.headers.iter().cloned().chain(inherited) {
            match value.constant().ok().filter(|_| *name != COOKIE) {
                Some(value) => fixed.push((name, value)),
                None => varying.push((name.parse().map_err(|_| invalid())?, value)),
            }
        }
        let mut fixed =
            Headers::common("*/*").overridden_by(fixed.iter().map(|(name, value)| (name.as_str(), value.as_str())))?;
        fixed =
            fixed.fields().iter().filter(|(name, _)| varying.iter().all(|(other, _)| other != name)).cloned().collect();
        let (http, origin, method) =
            (self.http.clone(), self.server.url.clone(), request.method.parse().map_err(|_| invalid())?);
        Ok(ApiOperation { http, origin, method, fixed, varying, is_link: request.is_link, keeps_headers })
    }
}

impl ApiOperation {
    /// The same request as part of a trace.
    pub fn traced(&self, traceparent: &str) -> Self {
        let mut traced = self.clone();
        traced.fixed.trace(traceparent);
        traced
    }

    /// The templates of the values that [`ApiOperation::send`] needs, in order.
    pub fn varying_headers(&self) -> impl Iterator<Item = &Template> {
        self.varying.iter().map(|(_, value)| value)
    }

    /// A link that a server gave is followed only within the origin, where the credentials belong.
    fn resolve(&self, target: &str) -> Result<Url, Fault> {
        let url = self.origin.join(target).ok().filter(|url| url.origin() == self.origin.origin());
        url.ok_or_else(|| Fault::new(ErrorClass::Capture, "a captured link leads to another origin than base_url"))
    }

    /// The request line's URL and all the headers, as [`ApiOperation::send`] would send them now.
    pub fn describe(&self, target: &str, values: &[Vec<u8>], cookies: &Cookies) -> (String, Vec<(String, String)>) {
        let varying = self.headers(target, values, cookies).unwrap_or_default();
        let text = |(name, value): &(HeaderName, HeaderValue)| {
            (name.to_string(), String::from_utf8_lossy(value.as_bytes()).into())
        };
        (
            self.resolve(target).map_or_else(|_| target.into(), String::from),
            self.fixed.fields().iter().chain(varying.fields()).map(text).collect(),
        )
    }

    fn headers(&self, target: &str, values: &[Vec<u8>], cookies: &Cookies) -> Result<Headers, Fault> {
        let (mut headers, jar) = (Headers::default(), cookies.0.borrow());
        let mut cookie = if jar.is_empty() { Vec::new() } else { jar.pairs(&self.resolve(target)?).into_bytes() };
        let mut push = |name: &HeaderName, value: &[u8]| {
            let value = HeaderValue::from_bytes(value)
                .map_err(|_| Fault::new(ErrorClass::Capture, format!("the header {name} cannot carry its value")));
            value.map(|value| headers.push(name.clone(), value))
        };
        for ((name, _), value) in self.varying.iter().zip(values) {
            match *name == COOKIE {
                true if cookie.is_empty() => cookie.clone_from(value),
                true => cookie = [value.as_slice(), b"; ", &cookie].concat(),
                false => push(name, value)?,
            }
        }
        if !cookie.is_empty() {
            push(&COOKIE, &cookie)?;
        }
        Ok(headers)
    }

    /// `target` is the path and the query. No redirect is followed.
    pub async fn send(
        &self,
        target: &str,
        values: &[Vec<u8>],
        body: &[u8],
        cookies: &Cookies,
        log: &mut CallLog,
    ) -> Result<ApiReply, Fault> {
        let (link, varying) =
            (self.is_link.then(|| self.resolve(target)).transpose()?, self.headers(target, values, cookies)?);
        let request = Request {
            method: &self.method,
            path: link.as_ref().map_or(target, path_of),
            headers: &[&self.fixed, &varying],
            body: &[body],
            lane: Lane::Load { keeps_headers: self.keeps_headers || log.keep == Keep::Legs },
        };
        let mut response = self.http.send(&request, log).await?;
        let began_at = response.received_at;
        if response.head.header("set-cookie").is_some() {
            cookies.0.borrow_mut().take_from(&response.head, &self.resolve(target)?);
        }
        response.read_to_end().await?;
        log.note_response(began_at, response.received_at);
        Ok(ApiReply(response))
    }
}

impl Cookies {
    pub fn add_secrets(&self, secrets: &mut Secrets) {
        self.0.borrow().add_secrets(secrets);
    }
}

impl ApiReply {
    pub fn status(&self) -> u16 {
        self.0.head.status
    }

    /// With names in lower case. A success has them only if the operation keeps them.
    pub fn headers(&self) -> &[(String, String)] {
        self.0.head.kept()
    }

    pub fn body(&self) -> &[u8] {
        &self.0.body
    }

    pub fn completed_at(&self) -> Instant {
        self.0.received_at
    }

    /// The fault that the status stands for, quoting the body.
    pub fn fault(&self) -> Fault {
        self.0.status_fault(&String::from_utf8_lossy(self.body()))
    }
}
