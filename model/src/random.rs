//! Randomness without state: each value is a function of a seed and a position, so any agent can compute any of it.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Seed(pub u64);

/// What a value is drawn for. Keeps an instance's time, workflow, row and values independent of one another.
#[derive(Clone, Copy)]
pub(crate) enum Purpose {
    Spacing = 1,
    Mix,
    Rows,
    Values,
    Think,
}

impl Seed {
    /// A seed that is unrelated to that of any other text.
    pub fn of_text(text: &str) -> Self {
        text.bytes().fold(Self(0), |seed, byte| seed.derive(byte.into()))
    }

    pub(crate) fn for_purpose(self, purpose: Purpose) -> Self {
        self.derive(purpose as u64)
    }

    pub(crate) fn derive(self, label: u64) -> Self {
        Self(self.bits(label))
    }

    /// Output number `position` of the SplitMix64 generator.
    pub(crate) fn bits(self, position: u64) -> u64 {
        let mut bits = self.0.wrapping_add(position.wrapping_add(1).wrapping_mul(0x9e37_79b9_7f4a_7c15));
        bits = (bits ^ (bits >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        bits = (bits ^ (bits >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        bits ^ (bits >> 31)
    }

    /// Uniform in `0.0..1.0`.
    pub fn fraction(self, position: u64) -> f64 {
        (self.bits(position) >> 11) as f64 / (1u64 << 53) as f64
    }

    /// Uniform in `0..bound`.
    pub(crate) fn below(self, position: u64, bound: u128) -> u64 {
        ((u128::from(self.bits(position)) * bound) >> 64) as u64
    }

    /// Item number `position` of an endless run of shuffles of `0..size`: each comes once before any comes again.
    pub(crate) fn shuffled(self, position: u64, size: u64) -> u64 {
        if size <= 1 {
            return 0;
        }
        let key = self.derive(position / size);
        let half_bits = (size - 1).ilog2() / 2 + 1;
        let mask = (1 << half_bits) - 1;
        // A Feistel network permutes a range of under four times the size; repeating it walks back into `0..size`.
        let mut item = position % size;
        loop {
            let (mut left, mut right) = (item >> half_bits, item & mask);
            for round in 0..4 {
                (left, right) = (right, left ^ (key.bits(right << 2 | round) & mask));
            }
            item = left << half_bits | right;
            if item < size {
                // Tiny networks favour some orders; a random rotation evens out what comes first.
                return (item + key.below(u64::MAX - 1, size.into())) % size;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded(64))]

        #[test]
        fn each_pass_of_a_shuffle_has_every_item_once(seed: u64, size in 1..700u64, pass in 0..1000u64) {
            let mut items: Vec<_> = (0..size).map(|index| Seed(seed).shuffled(pass * size + index, size)).collect();
            items.sort_unstable();
            prop_assert_eq!(items, (0..size).collect::<Vec<_>>());
        }
    }

    #[test]
    fn a_shuffle_changes_with_the_seed_and_the_pass() {
        let pass =
            |seed, pass: u64| (0..50).map(|index| Seed(seed).shuffled(pass * 50 + index, 50)).collect::<Vec<_>>();
        assert_ne!(pass(1, 0), pass(2, 0));
        assert_ne!(pass(1, 0), pass(1, 1));
    }
}
