//! The assignment protocol under stress: the controller's publisher and the agents' contracts, over real gRPC.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use fastrand::Rng;
use futures_util::{StreamExt, TryStreamExt, stream};
use mcpramp_agent::Contract;
use mcpramp_controller::{Courier, Event, Member, Publisher, Route};
use mcpramp_model::assignment::{Assignment, Tenure, Tenures, Update};
use mcpramp_model::quantity::{Offset, parse_duration};
use mcpramp_proto::{Notice, Order, Receipt};
use tokio::sync::mpsc;

use crate::Outcome;
use crate::puppet::{self, Strings};

/// Beyond the longest delay in applying.
const SILENCE_LIMIT: Duration = Duration::from_secs(60);

/// Publish random snapshots to simulated agents, and check each agent after each apply
#[derive(Clone, clap::Parser)]
pub(crate) struct Stress {
    #[arg(long, default_value_t = 1000)]
    agents: usize,
    /// Snapshots to publish
    #[arg(long, default_value_t = 100)]
    iterations: u32,
    #[arg(long, default_value_t = 1000, value_parser = clap::value_parser!(u32).range(1..))]
    places: u32,
    /// How many times the source starts over from a new random dataset
    #[arg(long, default_value_t = 4)]
    datasets: u32,
    /// The most additions, changes and removals in one snapshot
    #[arg(long, default_value_t = 50)]
    max_changes: u32,
    /// The share of updates that an agent refuses for no reason
    #[arg(long, default_value_t = 0.1, value_parser = parse_nack_rate)]
    nack_rate: f64,
    /// The share of agents that get deltas
    #[arg(long, default_value_t = 0.8)]
    incremental: f64,
    /// The share of snapshots after which the source waits for every agent to catch up
    #[arg(long, default_value_t = 0.1)]
    step_rate: f64,
    #[arg(long, default_value = "0s", value_parser = parse_duration)]
    min_update_delay: Duration,
    #[arg(long, default_value = "100ms", value_parser = parse_duration)]
    max_update_delay: Duration,
    #[arg(long, default_value = "0s", value_parser = parse_duration)]
    min_apply_delay: Duration,
    #[arg(long, default_value = "100ms", value_parser = parse_duration)]
    max_apply_delay: Duration,
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// Leave the removals out of every delta, to see the suite fail
    #[arg(long)]
    break_deltas: bool,
}

fn parse_nack_rate(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|rate| (0.0..1.0).contains(rate)).ok_or("it must be from 0 to under 1")
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Counts {
    published: u64,
    applied: u64,
    incremental: u64,
    /// These three are of the snapshots that were published.
    additions: u64,
    changes: u64,
    removals: u64,
    acks: u64,
    nacks: u64,
    /// Updates that did not give the snapshot that was published under their version.
    inconsistencies: u64,
    behind: usize,
    elapsed: Duration,
}

/// What the source and the agents both write to, beside the protocol.
#[derive(Default)]
struct Truth {
    /// By version.
    snapshots: Vec<Arc<Assignment>>,
    /// By agent.
    held: Vec<Arc<Assignment>>,
    counts: Counts,
}

struct Stage {
    settings: Stress,
    truth: Mutex<Truth>,
}

fn between(rng: &mut Rng, least: Duration, most: Duration) -> Duration {
    least + most.saturating_sub(least).mul_f64(rng.f64())
}

impl Stage {
    fn truth(&self) -> MutexGuard<'_, Truth> {
        self.truth.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Strings for Stage {
    async fn apply(&self, puppet: usize, contract: &mut Contract, update: Update) -> Receipt {
        let (Stress { seed, min_apply_delay, max_apply_delay, nack_rate, .. }, counts) =
            (&self.settings, self.truth().counts.clone());
        let mut rng = Rng::with_seed(seed ^ (puppet as u64) << 40 ^ update.version << 20 ^ counts.nacks);
        tokio::time::sleep(between(&mut rng, *min_apply_delay, *max_apply_delay)).await;
        if rng.f64() < *nack_rate {
            return Receipt { version: update.version, hash: None };
        }
        let (receipt, mut truth) = (contract.assign(&update), self.truth());
        let is_right =
            receipt.hash.is_some() && truth.snapshots.get(update.version as usize) == Some(contract.assignment());
        truth.held[puppet] = contract.assignment().clone();
        truth.counts.inconsistencies += u64::from(!is_right);
        truth.counts.applied += u64::from(is_right);
        truth.counts.incremental += u64::from(is_right && update.base.is_some());
        receipt
    }
}

struct Source {
    stage: Arc<Stage>,
    publisher: Publisher,
    couriers: Vec<Courier>,
    events: mpsc::UnboundedReceiver<(usize, Event)>,
}

impl Source {
    fn publish(&mut self, tenures: Tenures) {
        let before = self.publisher.newest().clone();
        self.publisher.publish(tenures);
        let (delta, mut truth) = (self.publisher.newest().update_from(Some(&before)), self.stage.truth());
        let changes = delta.set.keys().filter(|place| before.tenures.contains_key(place)).count() as u64;
        truth.snapshots.push(self.publisher.newest().clone());
        truth.counts.published += 1;
        truth.counts.changes += changes;
        truth.counts.additions += delta.set.len() as u64 - changes;
        truth.counts.removals += delta.removed.len() as u64;
        drop(truth);
        (0..self.couriers.len()).for_each(|agent| self.send(agent));
    }

    fn send(&mut self, agent: usize) {
        if let Some(mut update) = self.publisher.poll_update(agent) {
            update.removed.retain(|_| !self.stage.settings.break_deltas);
            self.couriers[agent].send(Order::Assign(update));
        }
    }

    /// Returns false if none came in time.
    async fn take_receipt(&mut self, deadline: Instant) -> Outcome<bool> {
        let Ok(event) = tokio::time::timeout_at(deadline.into(), self.events.recv()).await else { return Ok(false) };
        let Some((agent, Event::Heard(Notice::Receipt(receipt)))) = event else {
            return Err(format!("unexpected: {event:?}").into());
        };
        let is_nack = self.publisher.handle_receipt(agent, receipt) > 0;
        let mut truth = self.stage.truth();
        *if is_nack { &mut truth.counts.nacks } else { &mut truth.counts.acks } += 1;
        drop(truth);
        self.send(agent);
        Ok(true)
    }

    async fn wait_for_all(&mut self) -> Outcome {
        for agent in 0..self.couriers.len() {
            while !self.publisher.is_up_to_date(agent) {
                if !self.take_receipt(Instant::now() + self.stage.settings.max_apply_delay + SILENCE_LIMIT).await? {
                    return Err(format!("agent {agent} is behind, and nothing more is on its way").into());
                }
            }
        }
        Ok(())
    }
}

impl Stress {
    fn next_snapshot(&self, rng: &mut Rng, iteration: u32, mut tenures: Tenures) -> Tenures {
        let tenure = |rng: &mut Rng| Tenure { worker: rng.u32(..64), from: Offset(rng.i64(..)) };
        if iteration.is_multiple_of(self.iterations.div_ceil(self.datasets.max(1))) {
            return (0..self.places).map(|_| (rng.u32(..self.places), tenure(rng))).collect();
        }
        for _ in 0..rng.u32(..=self.max_changes) {
            let place = rng.u32(..self.places);
            _ = if tenures.contains_key(&place) && rng.bool() {
                tenures.remove(&place)
            } else {
                tenures.insert(place, tenure(rng))
            };
        }
        tenures
    }

    pub(crate) async fn run(self) -> Outcome<Counts> {
        let truth =
            Truth { snapshots: vec![Arc::default()], held: vec![Arc::default(); self.agents], ..Truth::default() };
        let (stage, mut rng) =
            (Arc::new(Stage { settings: self.clone(), truth: truth.into() }), Rng::with_seed(self.seed));
        let dials = puppet::start(self.agents, &stage)
            .await?
            .into_iter()
            .map(|address| Member::dial(address.to_string(), Route { address, tls: None }, "stress"));
        let (members, (sender, events)) =
            (stream::iter(dials).buffered(32).try_collect::<Vec<_>>().await?, mpsc::unbounded_channel());
        let couriers =
            members.into_iter().enumerate().map(|(agent, member)| member.into_courier(agent, sender.clone())).collect();
        let publisher = Publisher::new((0..self.agents).map(|_| rng.f64() < self.incremental));
        let (mut source, started) = (Source { stage: stage.clone(), publisher, couriers, events }, Instant::now());
        for iteration in 0..self.iterations {
            source.publish(self.next_snapshot(&mut rng, iteration, source.publisher.newest().tenures.clone()));
            if rng.f64() < self.step_rate {
                source.wait_for_all().await?;
            }
            let deadline = Instant::now() + between(&mut rng, self.min_update_delay, self.max_update_delay);
            while Instant::now() < deadline && source.take_receipt(deadline).await? {}
        }
        source.wait_for_all().await?;
        let truth = stage.truth();
        let behind = truth.held.iter().filter(|held| *held != source.publisher.newest()).count();
        Ok(Counts { behind, elapsed: started.elapsed(), ..truth.counts.clone() })
    }
}

impl Counts {
    pub(crate) fn conclude(&self) -> Outcome {
        let Self {
            published,
            applied,
            incremental,
            additions,
            changes,
            removals,
            acks,
            nacks,
            inconsistencies,
            behind,
            elapsed,
        } = self;
        println!(
            "published {published} snapshots in {elapsed:.1?}: {additions} additions, {changes} changes, {removals} removals"
        );
        println!("applied {applied} updates, {incremental} of them incremental; {acks} ACKs, {nacks} NACKs");
        println!("{inconsistencies} inconsistencies; {behind} agents are not on the last snapshot");
        if *inconsistencies == 0 && *behind == 0 && acks == applied {
            Ok(())
        } else {
            Err("the protocol is not consistent".into())
        }
    }
}

#[cfg(test)]
mod tests {
    use clap::Parser;

    use super::*;

    async fn small(more: &str) -> Counts {
        let flags = format!(
            "stress --agents 40 --iterations 60 --places 80 --max-update-delay 20ms --max-apply-delay 30ms {more}"
        );
        Stress::parse_from(flags.split_whitespace()).run().await.unwrap()
    }

    #[tokio::test]
    async fn every_agent_ends_on_the_last_snapshot_by_every_path() {
        let counts = small("").await;
        assert!(counts.conclude().is_ok());
        assert!(
            counts.nacks > 0 && (1..counts.applied).contains(&counts.incremental) && counts.applied < 40 * 60,
            "{counts:?}"
        );
    }

    #[tokio::test]
    async fn a_broken_delta_is_caught_and_made_good_by_the_whole_state() {
        let counts = small("--break-deltas --nack-rate 0").await;
        assert!(counts.conclude().is_err());
        assert_eq!((counts.inconsistencies, counts.behind), (counts.nacks, 0));
    }
}
