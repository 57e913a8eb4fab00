//! From the names that a user gave to agents that have been greeted.

use std::collections::{BTreeMap, BTreeSet};
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use futures_util::{StreamExt, stream};
use mcpramp_model::limits;
use mcpramp_model::mistake::Mistake;
use mcpramp_model::quantity::show_duration;
use tokio::time::Instant;
use tokio_rustls::rustls::ClientConfig;

use crate::line::Route;
use crate::member::Member;

/// More would wait on one another, and their clocks be read the worse for it.
const GREETINGS_AT_ONCE: usize = 32;
const RETRY_PAUSE: Duration = Duration::from_millis(500);
const MOST_NAMED: usize = 6;

/// Separate agents.
#[derive(Clone, Debug, Default)]
pub struct Roster {
    /// Each is `HOST:PORT`, and every address of a host is an agent.
    pub names: Vec<String>,
    pub tls: Option<Arc<ClientConfig>>,
    /// How many to wait for, and how long. Without this, every one must answer at once.
    pub expected: Option<(usize, Duration)>,
}

/// Who has answered so far, by the place of its name in the roster; and why others have not.
#[derive(Default)]
struct Roll {
    present: BTreeMap<(usize, SocketAddr), Member>,
    absent: BTreeMap<String, Mistake>,
}

impl Roster {
    pub async fn muster(&self, run_id: &str) -> Result<Vec<Member>, Mistake> {
        let mut roll = Roll::default();
        let Some((count, patience)) = self.expected else {
            self.call(&mut roll, run_id).await;
            let first = roll.absent.first_key_value().map(|(_, first)| Mistake::new(roll.absences(), &first.remedy));
            return first.map_or_else(|| Ok(roll.present.into_values().collect()), Err);
        };
        let (deadline, mut told) = (Instant::now() + patience, BTreeSet::new());
        let calls = async {
            loop {
                self.call(&mut roll, run_id).await;
                // One that came early may have gone again.
                let mut answers = join_all(roll.present.values_mut().map(Member::is_responsive)).await.into_iter();
                roll.present.retain(|_, _| answers.next() == Some(true));
                for (name, Mistake { cause, .. }) in
                    roll.absent.iter().filter(|(name, why)| told.insert((name.to_string(), why.cause.clone())))
                {
                    tracing::warn!(agent = name, reason = cause, "an agent is missing");
                }
                if roll.present.len() >= count {
                    return;
                }
                tokio::time::sleep(RETRY_PAUSE).await;
            }
        };
        _ = tokio::time::timeout_at(deadline, calls).await;
        if roll.present.len() >= count {
            return Ok(roll.present.into_values().collect());
        }
        let why = if roll.absent.is_empty() {
            format!("no more addresses were found for {}", self.names.join(", "))
        } else {
            roll.absences()
        };
        let remedy =
            roll.absent.values().next().map_or("Start the others, or lower --expect-agents.", |first| &first.remedy);
        Err(Mistake::new(
            format!(
                "only {} of {count} agents were there after {}: {why}",
                roll.present.len(),
                show_duration(patience)
            ),
            remedy,
        ))
    }

    /// Greets those that have not answered yet. A name with addresses of both kinds stands for the IPv4 ones, or, if none of
    /// those answers, for the IPv6 ones: the two are usually the same machines.
    async fn call(&self, roll: &mut Roll, run_id: &str) {
        let resolved = join_all(self.names.iter().map(|name| resolve(name))).await;
        roll.absent.clear();
        let mut families = Vec::new();
        for (index, (name, addresses)) in self.names.iter().zip(resolved).enumerate() {
            match addresses {
                Ok(addresses) => {
                    families.push((index, addresses.into_iter().partition::<Vec<_>, _>(SocketAddr::is_ipv4)))
                }
                Err(mistake) => _ = roll.absent.insert(name.clone(), mistake),
            }
        }
        let first = families
            .iter()
            .map(|(index, (v4, v6))| (*index, if v4.is_empty() || roll.has(*index, v6) { v6 } else { v4 }));
        self.greet(first.collect(), roll, run_id).await;
        families.retain(|(index, (v4, v6))| !v4.is_empty() && !roll.has(*index, v4) && !roll.has(*index, v6));
        let mut second = Roll::default();
        self.greet(families.iter().map(|(index, (_, v6))| (*index, v6)).collect(), &mut second, run_id).await;
        for (index, (v4, _)) in families.iter().filter(|(index, (_, v6))| second.has(*index, v6)) {
            v4.iter().for_each(|address| _ = roll.absent.remove(&self.label(*index, v4, *address)));
            roll.absent.append(&mut second.absent.clone());
        }
        roll.present.append(&mut second.present);
    }

    fn label(&self, index: usize, all: &[SocketAddr], address: SocketAddr) -> String {
        if all.len() == 1 && self.expected.is_none() { self.names[index].clone() } else { address.to_string() }
    }

    async fn greet(&self, groups: Vec<(usize, &Vec<SocketAddr>)>, roll: &mut Roll, run_id: &str) {
        let each = groups.into_iter().flat_map(|(index, all)| {
            all.iter().map(move |address| ((index, *address), self.label(index, all, *address)))
        });
        let uncalled: Vec<_> =
            each.filter(|(key, _)| !roll.present.contains_key(key)).take(limits::AGENTS - roll.present.len()).collect();
        // One that is still being called when the time is up has to be named too.
        roll.absent.extend(uncalled.iter().map(|(_, name)| (name.clone(), crate::line::too_late().into())));
        let greet = async |(key @ (_, address), name): ((usize, SocketAddr), String)| {
            let greeted = match self.tls.is_some() || address.ip().is_loopback() {
                true => Member::dial(name.clone(), Route { address, tls: self.tls.clone() }, run_id).await,
                false => Err(Mistake::new(
                    "it is on another machine, and the target's credentials would go there in clear text",
                    "Make certificates with `mcpramp certs`, and add --fleet-tls.",
                )),
            };
            (key, name, greeted)
        };
        let mut answers = stream::iter(uncalled).map(greet).buffer_unordered(GREETINGS_AT_ONCE);
        while let Some((key, name, greeted)) = answers.next().await {
            roll.absent.remove(&name);
            match greeted {
                Ok(member) => _ = roll.present.insert(key, member),
                Err(mistake) => _ = roll.absent.insert(name, mistake),
            }
        }
    }
}

impl Roll {
    fn has(&self, index: usize, addresses: &[SocketAddr]) -> bool {
        addresses.iter().any(|address| self.present.contains_key(&(index, *address)))
    }

    fn absences(&self) -> String {
        let named = self.absent.iter().take(MOST_NAMED).map(|(name, why)| format!("agent {name}: {}", why.cause));
        let rest = self.absent.len().checked_sub(MOST_NAMED + 1).map(|more| format!("and {} more", more + 1));
        named.chain(rest).collect::<Vec<_>>().join("; ")
    }
}

async fn resolve(name: &str) -> Result<BTreeSet<SocketAddr>, Mistake> {
    let addresses = tokio::net::lookup_host(name).await;
    addresses
        .map(Iterator::collect)
        .map_err(|error| Mistake::new(format!("cannot resolve it: {error}"), "Check the name."))
}
