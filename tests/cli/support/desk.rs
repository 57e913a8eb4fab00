//! A ticket API that keeps state. It lists three tickets to a page.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use super::scripted::{Exchange, Scripted};

pub(crate) const API_KEY: &str = "key-7f3a9c1e";
pub(crate) const TOKEN: &str = "token-b41d08e2";

pub(crate) struct Tickets {
    pub(crate) created: u64,
    pub(crate) open: BTreeMap<u64, String>,
    /// Says which requests to refuse, by method and ticket.
    pub(crate) is_locked: fn(&str, u64) -> bool,
}

pub(crate) struct Desk {
    pub(crate) server: Scripted,
    pub(crate) tickets: Arc<Mutex<Tickets>>,
}

impl Desk {
    pub(crate) fn start(is_locked: fn(&str, u64) -> bool) -> Self {
        let tickets = Arc::new(Mutex::new(Tickets { created: 0, open: BTreeMap::new(), is_locked }));
        let kept = tickets.clone();
        let server = Scripted::start(move |exchange| {
            let (status, body) = kept.lock().unwrap().answer(exchange);
            exchange.reply(status, body);
        });
        Self { server, tickets }
    }

    pub(crate) fn open(&self) -> Vec<u64> {
        self.tickets.lock().unwrap().open.keys().copied().collect()
    }
}

impl Tickets {
    fn answer(&mut self, Exchange { request, .. }: &Exchange) -> (&'static str, Value) {
        if request.path == "/auth/token" && request.body["key"] == API_KEY {
            return ("200 OK", json!({"access_token": TOKEN}));
        }
        if request.headers.get("authorization") != Some(&format!("Bearer {TOKEN}")) {
            return ("401 Unauthorized", json!({"error": "who are you?"}));
        }
        if request.path == "/tickets" {
            self.created += 1;
            self.open.insert(self.created, request.body["title"].as_str().unwrap().into());
            return ("201 Created", json!({"id": self.created}));
        }
        if let Some(after) = request.path.strip_prefix("/tickets?after=") {
            let page: Vec<_> = self.open.range(after.parse().unwrap_or(0) + 1..).take(3).collect();
            let items: Vec<_> = page.iter().map(|(id, title)| json!({"id": id, "title": title})).collect();
            return ("200 OK", json!({"items": items, "next": page.get(2).map(|(id, _)| id)}));
        }
        let id: u64 = request.path.trim_start_matches("/tickets/").parse().unwrap();
        if (self.is_locked)(&request.method, id) {
            return ("423 Locked", json!({"error": format!("ticket {id} is locked")}));
        }
        let title = if request.method == "DELETE" { self.open.remove(&id) } else { self.open.get(&id).cloned() };
        title.map_or(("404 Not Found", Value::Null), |title| ("200 OK", json!({"id": id, "title": title})))
    }
}
