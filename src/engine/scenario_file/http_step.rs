//! Compiles a plain HTTP step.

use mcpramp_model::mistake::Mistake;
use mcpramp_model::secrets::names_a_credential;
use mcpramp_model::step::{HttpRequest, Input, Request, Step};
use mcpramp_model::target::{Header, Url, parse_url};
use mcpramp_model::template::{Escape, Template, Text, Typing};

use super::keys;
use super::steps::{Compiled, Compiler, wrong};
use crate::engine::Error;
use crate::engine::yaml::{Pairs, Scalar, Texts};

const JSON: &str = "application/json";
const FORM: &str = "application/x-www-form-urlencoded";

struct Destination {
    origin: usize,
    /// The path and the query.
    target: Template,
    /// Whether they begin with a captured link.
    is_link: bool,
    /// From the step's own URL, and for that step alone.
    login: Option<Header>,
}

impl Compiler<'_> {
    pub(super) fn http_step(&mut self, keys: &keys::Step, url: &Text) -> Compiled<Step> {
        let methods = [
            ("GET", &keys.get),
            ("POST", &keys.post),
            ("PUT", &keys.put),
            ("PATCH", &keys.patch),
            ("DELETE", &keys.delete),
        ];
        let method = methods.iter().find(|(_, key)| key.is_some()).map_or("GET", |(method, _)| method).into();
        let Destination { origin, mut target, is_link, login } = self.destination(url)?;
        if is_link && keys.query.is_some() {
            return Err(wrong(
                "a captured link brings its own query, so `query` cannot be added to it",
                "Write the parameters after the link, or capture only its path.",
                url.position,
            ));
        }
        let mut compile = || {
            self.push_pairs(&mut target, if url.value.contains('?') { "&" } else { "?" }, &keys.query)?;
            let mut headers = self.headers(keys, login.as_ref())?;
            let given_type =
                headers.iter().find(|(name, _)| name == "content-type").map(|(_, value)| value.source().to_lowercase());
            let body = self.body(keys, given_type.as_deref().unwrap_or_default())?;
            if let (Some((_, media_type)), None) = (&body, given_type) {
                headers.push(("content-type".into(), Template::verbatim(media_type)));
            }
            Ok((headers, body.map(|(body, _)| Input::Template(body))))
        };
        let (headers, input) = compile().map_err(|mistake| Error::Input(url.blame(mistake)))?;
        Ok(Step::new(
            Request::Http(HttpRequest { method, origin, target, is_link, headers }),
            input,
            self.context.timeout,
        ))
    }

    fn destination(&mut self, url: &Text) -> Compiled<Destination> {
        let mut target = Template::url(url, self.scope).map_err(Error::Input)?;
        let (base, is_constant) = (self.target.base_url(self.scope)?, target.variables().next().is_none());
        let mut login = None;
        let origin = match (target.start_mut(), &base) {
            (Some(start), _) if start.split('?').next().is_some_and(|start| start.contains("://")) => {
                let host_end =
                    start.match_indices(['/', '?']).nth(2).map(|(at, _)| at).or(is_constant.then_some(start.len()));
                let host_end = host_end.ok_or_else(|| {
                    wrong("the host of a step cannot change between instances", "Put a / after the host.", url.position)
                })?;
                let mut origin = parse_url(&start[..host_end]).map_err(|mistake| Error::Input(url.blame(mistake)))?;
                login = Header::take_login(&mut origin, &mut self.scope.secrets);
                *start = format!("/{}", start[host_end..].trim_start_matches('/'));
                origin
            }
            (Some(start), Some(base)) => {
                let slash = if start.is_empty() || start.starts_with(['/', '?']) { "" } else { "/" };
                let path = format!("{}{slash}{start}", base.path().trim_end_matches('/'));
                *start = if path.starts_with('/') { path } else { format!("/{path}") };
                base.clone()
            }
            (None, Some(base)) => base.clone(),
            (_, None) => {
                return Err(wrong(
                    "the step has a path, but no host",
                    "Add base_url to the scenario, or write a whole URL.",
                    url.position,
                ));
            }
        };
        let origin = base.as_ref().filter(|base| base.origin() == origin.origin()).unwrap_or(&origin);
        Ok(Destination {
            origin: self.origin(origin, base.as_ref())?,
            is_link: target.start_mut().is_none(),
            target,
            login,
        })
    }

    /// Adds the origin if it is new. Only that of `base_url` gets the scenario's headers.
    fn origin(&mut self, url: &Url, base: Option<&Url>) -> Compiled<usize> {
        let origins = &mut self.context.origins;
        if let Some(known) = origins.iter().position(|known| known.url.origin() == url.origin()) {
            return Ok(known);
        }
        origins.push(self.target.http.origin(url.clone(), base == Some(url), self.scope)?);
        Ok(origins.len() - 1)
    }

    fn push_pairs(
        &mut self,
        template: &mut Template,
        first_separator: &str,
        pairs: &Option<Pairs<Texts>>,
    ) -> Result<(), Mistake> {
        let each = pairs
            .iter()
            .flat_map(|pairs| &pairs.0)
            .flat_map(|(name, values)| values.texts().into_iter().map(move |value| (name, value)));
        for (index, (name, value)) in each.enumerate() {
            let value = self.file.as_spelt(value);
            template.push_pair(if index == 0 { first_separator } else { "&" }, &name.value, &value, self.scope)?;
            self.scope.note_member(&name.value, &value);
        }
        Ok(())
    }

    fn headers(&mut self, keys: &keys::Step, login: Option<&Header>) -> Result<Vec<(String, Template)>, Mistake> {
        let authorization = Text::from("authorization");
        let bearer = keys.bearer.iter().map(|token| (&authorization, "Bearer ", token));
        let mut headers = Vec::from_iter(login.map(|login| (login.name.clone(), Template::verbatim(&login.value))));
        for (name, prefix, Scalar(value)) in
            keys.headers.iter().flat_map(|headers| &headers.0).map(|(name, value)| (name, "", value)).chain(bearer)
        {
            let header = Header::new(&name.value, &value.value).map_err(|mistake| value.blame(mistake))?;
            if header.name == "host" || headers.iter().any(|(known, _)| *known == header.name) {
                return Err(value.blame(Mistake::new(
                    format!("the header {} is set elsewhere", header.name),
                    "Set it once; a Host among the scenario's own headers.",
                )));
            }
            let template = Template::text(value, Escape::Header, self.scope)?;
            if names_a_credential(&header.name) {
                self.scope.keep_credential(value);
            } else if Header::is_secret(&header.name) {
                self.scope.keep_secret(value);
            }
            if let (Ok(value), false) = (template.constant(), value.value.contains('$')) {
                Header { value, name: header.name.clone() }.add_secrets(&mut self.scope.secrets);
            }
            headers.push((header.name, template.prefixed(prefix)));
        }
        Ok(headers)
    }

    /// The body and its media type. A `body` escapes its variables for the type that the step gives it.
    fn body(&mut self, keys: &keys::Step, given_type: &str) -> Result<Option<(Template, &'static str)>, Mistake> {
        Ok(Some(match (&keys.json, &keys.form, &keys.body) {
            (None, None, None) => return Ok(None),
            (Some(json), None, None) => (Template::json(&json.0, Typing::OfValues, self.scope)?, JSON),
            (None, Some(_), None) => {
                let mut form = Template::default();
                self.push_pairs(&mut form, "", &keys.form)?;
                (form, FORM)
            }
            (None, None, Some(Scalar(body))) => {
                let escapes = [("json", Escape::JsonString), (FORM, Escape::Query)];
                let escape = escapes
                    .into_iter()
                    .find(|(media_type, _)| given_type.contains(media_type))
                    .map_or(Escape::None, |(_, escape)| escape);
                self.scope.note_members_in(&body.value);
                (Template::text(body, escape, self.scope)?, "text/plain; charset=utf-8")
            }
            _ => return Err(Mistake::new("the step has more than one body", "Keep one of json, form and body.")),
        }))
    }
}
