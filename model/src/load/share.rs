//! The part of the instances, or of the users, that one worker owns.

/// The numbers whose residue modulo `place_count` is one of `places`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Share {
    places: Vec<u32>,
    place_count: u32,
}

impl Share {
    /// `None` unless there are places, and they rise and are all below `place_count`.
    pub fn new(places: Vec<u32>, place_count: u32) -> Option<Self> {
        let is_sound = places.is_sorted_by(|a, b| a < b) && *places.last()? < place_count;
        is_sound.then_some(Self { places, place_count })
    }

    pub fn places(&self) -> &[u32] {
        &self.places
    }

    pub fn place_count(&self) -> u32 {
        self.place_count
    }

    /// Of all the instances, from 0 to 1.
    pub fn part(&self) -> f64 {
        self.places.len() as f64 / f64::from(self.place_count)
    }

    /// The numbers of this share, rising from the lowest that is not below `start`, without end.
    pub fn numbers_from(&self, start: u64) -> impl Iterator<Item = u64> + '_ {
        let rounds = (start - start % u64::from(self.place_count)..).step_by(self.place_count as usize);
        rounds
            .flat_map(|round| self.places.iter().map(move |place| round + u64::from(*place)))
            .skip_while(move |n| *n < start)
    }
}
