//! The division of one plan among the workers of a fleet.

use crate::load::{Load, Share};
use crate::plan::Plan;
use crate::scenario::Sessions;
use crate::target::{HttpServer, HttpVersion, Verdict};

pub const DEFAULT_IN_FLIGHT_PER_AGENT: u64 = 10_000;
/// One session would pin all the load to one backend behind a balancer.
const DEFAULT_SESSIONS: u64 = 8;
/// Up to this many, each user has a session of its own by default.
const MOST_USER_SESSIONS: u64 = 256;

/// Spread any thinner, a worker's connections would go idle between calls, and latency would include connecting.
const LEAST_ARRIVALS_PER_WORKER_S: f64 = 50.0;

/// What an agent has to offer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Capacity {
    pub threads: u32,
    /// How many connections it can hold before descriptors or ports run out.
    pub sockets: u64,
}

/// One worker's part of the run.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Quota {
    pub share: Share,
    pub max_in_flight: u64,
    pub connections: Option<u64>,
    /// Over stdio, these are processes. With none, each instance opens its own.
    pub sessions: u64,
}

/// The quotas of each agent's workers. An agent gets none if a cap is too small to reach it.
pub fn divide(plan: &Plan, fleet: &[Capacity]) -> Vec<Vec<Quota>> {
    let owners = deal_workers(plan, fleet);
    let workers = owners.len();
    let mut quotas = vec![Vec::new(); fleet.len()];
    let mut workers_of = vec![0; fleet.len()];
    owners.iter().for_each(|agent| workers_of[*agent] += 1);
    for (worker, agent) in owners.into_iter().enumerate() {
        let connections = plan.caps.connections.map(|cap| part(cap, worker, workers));
        let max_in_flight = match (plan.caps.max_in_flight, &plan.load) {
            (_, Load::Closed(users)) => part(users.count, worker, workers),
            (Some(cap), _) => part(cap, worker, workers),
            (None, _) => {
                let sockets = if each_call_may_need_a_socket(plan) { fleet[agent].sockets } else { u64::MAX };
                part(DEFAULT_IN_FLIGHT_PER_AGENT.min(sockets), quotas[agent].len(), workers_of[agent]).max(1)
            }
        };
        let sessions = match (plan.context.is_stdio(), plan.caps.sessions, &plan.load) {
            _ if plan.context.target.is_none() => 0,
            (true, ..) => part(plan.caps.processes.unwrap_or(1), quotas[agent].len(), workers_of[agent]),
            (_, Some(Sessions::PerInstance), _) => 0,
            (_, Some(Sessions::Pool(count)), _) => part(count, worker, workers).max(1),
            (_, None, Load::Open(_)) => part(DEFAULT_SESSIONS, worker, workers).max(1),
            (_, None, Load::Closed(users)) => part(users.count.min(MOST_USER_SESSIONS), worker, workers).max(1),
        };
        let share = Share::new(vec![worker as u32], workers as u32);
        quotas[agent].extend(share.map(|share| Quota { share, max_in_flight, connections, sessions }));
    }
    quotas
}

fn is_http1(verdict: &Verdict) -> bool {
    verdict.http.as_ref().is_some_and(|http| http.version == HttpVersion::One)
}

fn each_call_may_need_a_socket(plan: &Plan) -> bool {
    plan.caps.connections.is_none() && (!plan.context.origins.is_empty() || plan.context.verdict.iter().any(is_http1))
}

impl Quota {
    /// The descriptors that this is sure to take. A rate may take more, which the cap on calls in flight sees to.
    pub fn least_sockets(&self, plan: &Plan) -> u64 {
        const PIPES_OF_A_PROCESS: u64 = 3;
        let is_plain = |origin: &HttpServer| origin.url.scheme() == "http" && origin.version != Some(HttpVersion::Two);
        let is_http1 = plan.context.verdict.iter().any(is_http1) || plan.context.origins.iter().any(is_plain);
        let thinks = plan.steps().any(|step| step.think.is_some());
        let users = if matches!(plan.load, Load::Closed(_)) && is_http1 && !thinks { self.max_in_flight } else { 0 };
        let pipes = if plan.context.is_stdio() { self.sessions.saturating_mul(PIPES_OF_A_PROCESS) } else { 0 };
        users.min(self.connections.unwrap_or(u64::MAX)).saturating_add(pipes)
    }
}

/// The agent of each worker. Dealt in turn, so that neighbouring arrivals go to different agents.
fn deal_workers(plan: &Plan, fleet: &[Capacity]) -> Vec<usize> {
    let useful = match &plan.load {
        Load::Open(schedule) => {
            ((schedule.peak().as_per_second() / LEAST_ARRIVALS_PER_WORKER_S) as u64).max(fleet.len() as u64)
        }
        Load::Closed(users) => users.count,
    };
    let legacy_sessions = plan
        .caps
        .pooled_sessions()
        .filter(|_| plan.context.verdict.iter().any(|verdict| !verdict.revision.is_modern()));
    let most =
        [plan.caps.max_in_flight, plan.caps.connections, legacy_sessions].into_iter().flatten().fold(useful, u64::min);
    let mut per_agent = fleet.iter().map(|agent| agent.threads).max().unwrap_or(0);
    if plan.context.is_stdio() {
        // Each of the server's processes belongs to one worker.
        per_agent = u64::from(per_agent).min(plan.caps.processes.unwrap_or(1)) as u32;
    }
    let turns = (0..per_agent).flat_map(|turn| (0..fleet.len()).filter(move |agent| turn < fleet[*agent].threads));
    turns.take(most as usize).collect()
}

/// Part `index` of `total` split as evenly as can be.
fn part(total: u64, index: usize, parts: usize) -> u64 {
    total.saturating_sub(index as u64).div_ceil(parts as u64)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::load::LoadOptions;
    use crate::scenario::Caps;

    fn plan(rate: &str) -> Plan {
        Plan::sample(&LoadOptions { rate: rate.parse().ok(), ..Default::default() }).unwrap()
    }

    fn fleet(threads: &[u32]) -> Vec<Capacity> {
        threads.iter().map(|&threads| Capacity { threads, sockets: 900 }).collect()
    }

    proptest! {
        #![proptest_config(crate::seeded(128))]

        #[test]
        fn places_and_caps_are_divided_without_remainder(
            threads in prop::collection::vec(1..9u32, 1..8), in_flight in 1..100u64, connections in 1..100u64,
        ) {
            let caps = Caps { max_in_flight: Some(in_flight), connections: Some(connections), ..Caps::default() };
            let quotas = divide(&Plan { caps, ..plan("1000") }, &fleet(&threads)).concat();
            let mut places: Vec<_> = quotas.iter().flat_map(|quota| quota.share.places()).copied().collect();
            places.sort_unstable();
            prop_assert_eq!(places, (0..quotas[0].share.place_count()).collect::<Vec<_>>());
            prop_assert_eq!(quotas.iter().map(|quota| quota.max_in_flight).sum::<u64>(), in_flight);
            prop_assert_eq!(quotas.iter().filter_map(|quota| quota.connections).sum::<u64>(), connections);
            prop_assert!(quotas.iter().all(|quota| quota.max_in_flight > 0 && quota.connections > Some(0)));
        }
    }

    #[test]
    fn workers_follow_threads_unless_the_rate_is_low() {
        let workers = |rate| divide(&plan(rate), &fleet(&[4, 2])).iter().map(Vec::len).collect::<Vec<_>>();
        assert_eq!(workers("10000"), [4, 2]);
        assert_eq!(workers("0.1"), [1, 1]);
    }

    #[test]
    fn the_default_cap_yields_to_an_agents_sockets() {
        let quotas = divide(&plan("10000"), &fleet(&[2]));
        assert_eq!(quotas[0].iter().map(|quota| quota.max_in_flight).collect::<Vec<_>>(), [450, 450]);
    }
}
