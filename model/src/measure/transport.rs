//! What it took to carry the calls: connections, sessions and tokens. These count from the first contact on.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Distribution, Merge, merge_fields};

const MOST_NAMES: usize = 16;
const LONGEST_NAME: usize = 48;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct TransportTally {
    pub dns: Distribution,
    /// One sample for each connection.
    pub connect: Distribution,
    pub tls: Distribution,
    /// Those whose other end is on the same machine.
    pub local_connections: u64,
    pub requests: u64,
    /// Those that had to wait for a connection to be made.
    pub cold_requests: u64,
    /// Those that an HTTP/2 server vouched it had not begun, and that went out on another connection.
    pub resent_requests: u64,
    pub resumed_streams: u64,
    /// Legacy sessions that the server began, or processes that answered.
    pub sessions_opened: u64,
    pub session_setup: Distribution,
    pub sessions_closed: u64,
    pub sessions_lost: u64,
    pub server_requests: u64,
    /// Lines on a stdio server's stdout that were not JSON-RPC.
    pub skipped_lines: u64,
    /// Responses on a shared stream whose id was never used.
    pub stray_responses: u64,
    pub tokens_fetched: u64,
    pub token_failures: u64,
}

merge_fields!(TransportTally {
    dns,
    connect,
    tls,
    local_connections,
    requests,
    cold_requests,
    resent_requests,
    resumed_streams,
    sessions_opened,
    stray_responses,
    session_setup,
    sessions_closed,
    sessions_lost,
    server_requests,
    skipped_lines,
    tokens_fetched,
    token_failures
});

/// Times under names that a server may choose. Only the first few in order of the alphabet are kept, so that neither
/// the number of names nor the order of merging matters.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct NamedTimes(BTreeMap<String, Distribution>);

impl NamedTimes {
    pub fn update(&mut self, name: &str, change: impl FnOnce(&mut Distribution)) {
        let name = &name[..name.floor_char_boundary(LONGEST_NAME)];
        if let Some(times) = self.0.get_mut(name) {
            return change(times);
        }
        if self.0.len() < MOST_NAMES || self.0.last_key_value().is_some_and(|(last, _)| name < last.as_str()) {
            change(self.0.entry(name.into()).or_default());
        }
        if self.0.len() > MOST_NAMES {
            self.0.pop_last();
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &Distribution)> {
        self.0.iter().map(|(name, times)| (name.as_str(), times))
    }
}

impl Merge for NamedTimes {
    fn merge(&mut self, other: &Self) {
        other.iter().for_each(|(name, times)| self.update(name, |ours| ours.merge(times)));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn endless_names_are_capped_and_the_kept_ones_lose_nothing() {
        let mut times = NamedTimes::default();
        for index in (0..1000).rev() {
            times.update(&format!("phase-{index:03}"), |times| times.record(1));
            times.update("db", |times| times.record(1));
        }
        assert_eq!(
            (times.iter().count(), times.iter().next().map(|(name, times)| (name, times.count()))),
            (MOST_NAMES, Some(("db", 1000)))
        );
    }
}
