//! Gets the newest assignment to every agent. Each has one update on its way at a time, so a slow one skips versions.

use std::collections::HashMap;
use std::sync::Arc;

use mcpramp_model::assignment::{Assignment, Tenures, Update};
use mcpramp_proto::Receipt;

pub struct Publisher {
    newest: Arc<Assignment>,
    /// To the newest, by the version that each is from. Most agents need the same one.
    updates: HashMap<Option<u64>, Update>,
    subscribers: Vec<Subscriber>,
}

struct Subscriber {
    takes_deltas: bool,
    /// `None` where that is in doubt.
    has: Option<Arc<Assignment>>,
    on_its_way: Option<Arc<Assignment>>,
    nacks_in_a_row: u32,
}

impl Publisher {
    /// With, for each agent, whether to send it deltas. Only the stress test, which compares the two ways, says no.
    pub fn new(takes_deltas: impl IntoIterator<Item = bool>) -> Self {
        let newest = Arc::<Assignment>::default();
        let subscriber =
            |takes_deltas| Subscriber { takes_deltas, has: Some(newest.clone()), on_its_way: None, nacks_in_a_row: 0 };
        Self { subscribers: takes_deltas.into_iter().map(subscriber).collect(), updates: HashMap::new(), newest }
    }

    pub fn newest(&self) -> &Arc<Assignment> {
        &self.newest
    }

    pub fn publish(&mut self, tenures: Tenures) {
        self.newest = Assignment::new(self.newest.version + 1, tenures).into();
        self.updates.clear();
    }

    pub fn is_up_to_date(&self, agent: usize) -> bool {
        self.subscribers[agent].has.as_ref().is_some_and(|has| has.version == self.newest.version)
    }

    /// What to send the agent now, if anything.
    pub fn poll_update(&mut self, agent: usize) -> Option<Update> {
        if self.is_up_to_date(agent) || self.subscribers[agent].on_its_way.is_some() {
            return None;
        }
        let subscriber = &mut self.subscribers[agent];
        subscriber.on_its_way = Some(self.newest.clone());
        let base = subscriber.has.as_deref().filter(|_| subscriber.takes_deltas);
        Some(self.updates.entry(base.map(|base| base.version)).or_insert_with(|| self.newest.update_from(base)).clone())
    }

    /// Returns how many NACKs the agent has given in a row. An ACK of the wrong hash is one.
    pub fn handle_receipt(&mut self, agent: usize, receipt: Receipt) -> u32 {
        let subscriber = &mut self.subscribers[agent];
        if let Some(sent) = subscriber.on_its_way.take_if(|sent| sent.version == receipt.version) {
            subscriber.has = Some(sent).filter(|sent| receipt.hash == Some(sent.hash));
            subscriber.nacks_in_a_row = if subscriber.has.is_some() { 0 } else { subscriber.nacks_in_a_row + 1 };
        }
        subscriber.nacks_in_a_row
    }

    /// Nobody knows what became of an update that was on the old stream.
    pub(crate) fn handle_reconnection(&mut self, agent: usize) {
        let subscriber = &mut self.subscribers[agent];
        if subscriber.on_its_way.take().is_some() {
            subscriber.has = None;
        }
    }
}

#[cfg(test)]
mod tests {
    use mcpramp_model::assignment::Tenure;
    use mcpramp_model::quantity::Offset;

    use super::*;

    #[test]
    fn a_slow_agent_gets_only_the_newest_and_a_nack_gets_it_whole() {
        let mut publisher = Publisher::new([true]);
        let publish = |publisher: &mut Publisher, places| {
            publisher.publish((0..places).map(|place| (place, Tenure { worker: 1, from: Offset::ZERO })).collect())
        };
        publish(&mut publisher, 1);
        let first = publisher.poll_update(0).unwrap();
        [2, 3].into_iter().for_each(|places| publish(&mut publisher, places));
        assert_eq!(publisher.poll_update(0), None);
        publisher.handle_receipt(0, Receipt { version: 1, hash: Some(first.hash) });
        let shape = |update: Option<Update>| update.map(|update| (update.base, update.version, update.set.len()));
        assert_eq!(shape(publisher.poll_update(0)), Some((Some(1), 3, 2)));
        assert_eq!(publisher.handle_receipt(0, Receipt { version: 3, hash: None }), 1);
        assert_eq!(shape(publisher.poll_update(0)), Some((None, 3, 3)));
    }
}
