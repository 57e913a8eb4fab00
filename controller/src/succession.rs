//! Who takes over the places of an agent that is lost.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use mcpramp_model::assignment::{PLACES_PER_WORKER, Tenure, Tenures};
use mcpramp_model::quantity::Offset;

pub(crate) struct Succession {
    /// By worker: its agent, and the places that it has, each with the offset that it has it from.
    workers: Vec<(usize, Vec<(u32, Offset)>)>,
    moved: Tenures,
}

impl Succession {
    /// With the numbers of each agent's workers, which together are all those below their count.
    pub(crate) fn new<'a>(agents: impl Iterator<Item = &'a [u32]>) -> Self {
        let mut owners: Vec<_> = agents
            .enumerate()
            .flat_map(|(agent, workers)| workers.iter().map(move |worker| (*worker, agent)))
            .collect();
        owners.sort_unstable();
        let count = owners.len() as u32;
        let dealt = |worker| (0..PLACES_PER_WORKER).map(|round| (worker + round * count, Offset::EVER)).collect();
        Self {
            workers: owners.into_iter().map(|(worker, agent)| (agent, dealt(worker))).collect(),
            moved: Tenures::new(),
        }
    }

    /// Gives each of the agent's places to the worker with the fewest, from the end of the agent's lease. Returns all
    /// that has moved so far, unless nothing more could be.
    pub(crate) fn hand_over(
        &mut self,
        lost: usize,
        lease_end: Offset,
        may_inherit: impl Fn(usize) -> bool,
    ) -> Option<Tenures> {
        let heirs = self.workers.iter().enumerate().filter(|(_, (agent, _))| may_inherit(*agent));
        let mut heirs: BinaryHeap<_> = heirs.map(|(worker, (_, places))| Reverse((places.len(), worker))).collect();
        let estates = self.workers.iter_mut().filter(|(agent, _)| *agent == lost);
        let estate: Vec<_> = estates.flat_map(|(_, places)| std::mem::take(places)).collect();
        estate.first()?;
        for (place, since) in estate {
            // The owner before may hold the place for longer than the one that is lost now.
            let (Reverse((places, worker)), from) = (heirs.pop()?, since.max(lease_end));
            self.workers[worker].1.push((place, from));
            self.moved.insert(place, Tenure { worker: worker as u32, from });
            heirs.push(Reverse((places + 1, worker)));
        }
        Some(self.moved.clone())
    }
}
