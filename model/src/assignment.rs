//! Who owns which place from which instant, as versioned and hashed snapshots.
//!
//! Place `p` is first dealt to worker `p mod workers`. An assignment lists the places that have moved since.

use std::collections::{BTreeMap, BTreeSet};

use crate::load::Share;
use crate::quantity::Offset;
use crate::random::Seed;

/// Enough to spread a lost worker's evenly over two, three, four or six others.
pub const PLACES_PER_WORKER: u32 = 12;

/// The worker has the place's arrivals that are due from this offset on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Tenure {
    pub worker: u32,
    pub from: Offset,
}

/// By place.
pub type Tenures = BTreeMap<u32, Tenure>;

/// Every run starts from the default, which has version 0.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Assignment {
    pub version: u64,
    /// Of all the tenures. It is the same on every machine and in every build.
    pub hash: u64,
    pub tenures: Tenures,
}

/// An assignment on its way to an agent.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Update {
    pub version: u64,
    pub hash: u64,
    /// The version that this is a delta from. Without one, it is whole.
    pub base: Option<u64>,
    pub set: Tenures,
    pub removed: Vec<u32>,
}

impl Assignment {
    pub fn new(version: u64, tenures: Tenures) -> Self {
        let fields =
            tenures.iter().flat_map(|(place, tenure)| [(*place).into(), tenure.worker.into(), tenure.from.0 as u64]);
        Self { version, hash: fields.fold(Seed(0), Seed::derive).0, tenures }
    }

    /// What takes an agent from `base` to this.
    pub fn update_from(&self, base: Option<&Self>) -> Update {
        let is_news = |(place, tenure): &(u32, Tenure)| base.and_then(|base| base.tenures.get(place)) != Some(tenure);
        let gone = base.iter().flat_map(|base| base.tenures.keys()).filter(|place| !self.tenures.contains_key(place));
        Update {
            version: self.version,
            hash: self.hash,
            base: base.map(|base| base.version),
            set: self.tenures.iter().map(|(place, tenure)| (*place, *tenure)).filter(is_news).collect(),
            removed: gone.copied().collect(),
        }
    }

    /// `None` unless the update goes forward, follows on from this, and gives the hash that it promises.
    pub fn updated(&self, update: &Update) -> Option<Self> {
        let mut tenures = match update.base {
            None if update.version >= self.version => Tenures::new(),
            Some(base) if base == self.version && update.version > base => self.tenures.clone(),
            _ => return None,
        };
        update.removed.iter().for_each(|place| _ = tenures.remove(place));
        tenures.extend(&update.set);
        Some(Self::new(update.version, tenures)).filter(|updated| updated.hash == update.hash)
    }
}

/// The places that one worker has taken over. It loses none while its lease holds, so this only grows.
#[derive(Debug, Default)]
pub struct Inheritance(BTreeSet<u32>);

impl Inheritance {
    /// Returns what is new to the worker that was dealt `dealt`, each share with the offset that it is had from.
    pub fn take(&mut self, assignment: &Assignment, dealt: &Share) -> Vec<(Share, Offset)> {
        let mut by_start = BTreeMap::<_, Vec<_>>::new();
        for (place, tenure) in &assignment.tenures {
            if dealt.places() == [tenure.worker] && self.0.insert(*place) {
                by_start.entry(tenure.from).or_default().push(*place);
            }
        }
        let place_count = dealt.place_count().saturating_mul(PLACES_PER_WORKER);
        by_start.into_iter().filter_map(|(from, places)| Some((Share::new(places, place_count)?, from))).collect()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn assignment(version: u64) -> impl Strategy<Value = Assignment> {
        let tenure = (0..3u32, 0..3i64).prop_map(|(worker, from)| Tenure { worker, from: Offset(from) });
        prop::collection::btree_map(0..12u32, tenure, 0..10).prop_map(move |tenures| Assignment::new(version, tenures))
    }

    proptest! {
        #![proptest_config(crate::seeded(128))]

        #[test]
        fn an_update_gives_its_snapshot_or_is_refused(old in assignment(1), new in assignment(2), other in assignment(1)) {
            for base in [Some(&old), None] {
                prop_assert_eq!(old.updated(&new.update_from(base)), Some(new.clone()));
            }
            prop_assert!(other.updated(&new.update_from(Some(&old))).is_none_or(|updated| updated == new));
            prop_assert_eq!(new.updated(&old.update_from(None)), None);
        }
    }

    #[test]
    fn the_hash_is_stable() {
        assert_eq!(Assignment::new(0, Tenures::new()), Assignment::default());
        assert_eq!(Assignment::new(7, [(3, Tenure { worker: 1, from: Offset(-5) })].into()).hash, 0xafd104544cb0f152);
    }
}
