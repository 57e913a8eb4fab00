//! The cookies of one session.

use cookie_store::CookieStore;
use http::header::COOKIE;
use mcpramp_model::secrets::Secrets;
use url::Url;

use super::{Head, Headers};

/// RFC 6265 asks for room for 50. A server that invents a name for every reply must not fill our memory.
const MOST_COOKIES: usize = 200;

#[derive(Default)]
pub(crate) struct CookieJar(Option<Box<CookieStore>>);

impl CookieJar {
    /// Starts with the pairs of a `Cookie` header, which the server may then replace.
    pub(crate) fn new(given: Option<&str>, url: &Url) -> Self {
        let mut jar = Self::default();
        given
            .into_iter()
            .flat_map(|header| header.split(';'))
            .for_each(|pair| jar.set(&format!("{pair}; Path=/"), url));
        jar
    }

    pub(crate) fn take_from(&mut self, head: &Head, url: &Url) {
        head.headers("set-cookie").for_each(|cookie| self.set(cookie, url));
    }

    fn set(&mut self, cookie: &str, url: &Url) {
        let store = self.0.get_or_insert_default();
        if store.iter_any().count() >= MOST_COOKIES {
            let kept = store.iter_unexpired().take(MOST_COOKIES / 2).cloned().map(Ok::<_, ()>);
            **store = CookieStore::from_cookies(kept, false).unwrap_or_default();
        }
        // A cookie that breaks the rules is ignored, as in a browser.
        _ = store.parse(cookie, url);
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_none()
    }

    /// The value of a `Cookie` header, which is empty if no cookie is for this URL.
    pub(crate) fn pairs(&self, url: &Url) -> String {
        let mut cookies = self.0.as_ref().map(|store| store.matches(url)).unwrap_or_default();
        // The store has no order of its own, and a changing header would defeat HTTP/2's compression.
        cookies.sort_by_key(|cookie| (std::cmp::Reverse(cookie.path.len()), cookie.name()));
        cookies.iter().map(|cookie| format!("{}={}", cookie.name(), cookie.value())).collect::<Vec<_>>().join("; ")
    }

    pub(crate) fn header(&self, url: &Url) -> Option<Headers> {
        let pairs = self.0.as_ref().map(|_| self.pairs(url)).filter(|pairs| !pairs.is_empty())?;
        Some(Headers::from_iter([(COOKIE, pairs.parse().ok()?)]))
    }

    pub(crate) fn add_secrets(&self, secrets: &mut Secrets) {
        self.0.iter().flat_map(|store| store.iter_any()).for_each(|cookie| secrets.add(cookie.value()));
    }
}
