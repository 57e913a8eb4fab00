//! Which workflow each instance runs.

use std::num::NonZeroU64;
use std::ops::Range;

use crate::limits;
use crate::mistake::Mistake;
use crate::quantity::parse_millionths;
use crate::random::{Purpose, Seed};

/// Deals workflows like cards: each deck holds exactly their weights, in a shuffled order.
#[derive(Clone, Debug)]
pub struct Mix {
    /// Each workflow's cards.
    cards: Vec<Range<u64>>,
    seed: Seed,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Pick {
    pub workflow: usize,
    pub deck: u64,
    /// Among this workflow's cards in the deck.
    pub card: u64,
}

impl Mix {
    pub fn new(weights: impl IntoIterator<Item = NonZeroU64>, seed: Seed) -> Self {
        let mut end = 0;
        let cards = weights.into_iter().map(|weight| {
            end += weight.get();
            end - weight.get()..end
        });
        Self { cards: cards.collect(), seed: seed.for_purpose(Purpose::Mix) }
    }

    pub(crate) fn deck_size(&self) -> u64 {
        self.cards.last().map_or(1, |cards| cards.end)
    }

    pub fn pick(&self, n: u64) -> Pick {
        if self.cards.len() <= 1 {
            return Pick { workflow: 0, deck: n, card: 0 };
        }
        let card = self.seed.shuffled(n, self.deck_size());
        let workflow = self.cards.partition_point(|cards| cards.end <= card);
        Pick { workflow, deck: n / self.deck_size(), card: card - self.cards[workflow].start }
    }

    /// How many of these instances each workflow gets.
    pub(crate) fn count(&self, instances: Range<u64>) -> Vec<u64> {
        let below = |end: u64| {
            let decks = end / self.deck_size();
            let mut counts: Vec<_> = self.cards.iter().map(|cards| decks * (cards.end - cards.start)).collect();
            (decks * self.deck_size()..end).for_each(|n| counts[self.pick(n).workflow] += 1);
            counts
        };
        below(instances.end).into_iter().zip(below(instances.start)).map(|(end, start)| end - start).collect()
    }
}

/// A workflow's share as typed, in millionths.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Weight(NonZeroU64);

impl Default for Weight {
    fn default() -> Self {
        Self(const { NonZeroU64::new(1_000_000).unwrap() })
    }
}

impl std::str::FromStr for Weight {
    type Err = Mistake;

    fn from_str(text: &str) -> Result<Self, Mistake> {
        parse_millionths(text)
            .and_then(|millionths| NonZeroU64::new(millionths.try_into().ok()?))
            .map(Self)
            .ok_or_else(|| Mistake::new(format!("`{text}` is not a weight"), "Use a number above 0, like 9 or 0.25."))
    }
}

/// The smallest whole numbers in the same proportions.
pub(crate) fn reduce(weights: &[Weight]) -> Result<Vec<NonZeroU64>, Mistake> {
    fn common_divisor(a: u64, b: u64) -> u64 {
        if b == 0 { a } else { common_divisor(b, a % b) }
    }
    let divisor = weights.iter().fold(0, |divisor, weight| common_divisor(divisor, weight.0.get()));
    let reduced: Vec<_> = weights.iter().filter_map(|weight| NonZeroU64::new(weight.0.get() / divisor)).collect();
    check_total(reduced.iter().copied())?;
    Ok(reduced)
}

pub fn check_total(weights: impl Iterator<Item = NonZeroU64>) -> Result<(), Mistake> {
    if weights.map(|weight| u128::from(weight.get())).sum::<u128>() > limits::TOTAL_WEIGHT.into() {
        let remedy = format!("Use whole numbers that add up to at most {}.", limits::TOTAL_WEIGHT);
        return Err(Mistake::new("the weights are too fine", remedy));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn mix(weights: &[u64], seed: u64) -> Mix {
        Mix::new(weights.iter().map(|weight| NonZeroU64::new(*weight).unwrap()), Seed(seed))
    }

    proptest! {
        #![proptest_config(crate::seeded(64))]

        #[test]
        fn whole_decks_number_each_workflow_without_gaps(weights in prop::collection::vec(1..20u64, 2..5), seed: u64) {
            let mix = mix(&weights, seed);
            let mut ordinals = vec![Vec::new(); weights.len()];
            for pick in (0..7 * weights.iter().sum::<u64>()).map(|n| mix.pick(n)) {
                ordinals[pick.workflow].push(pick.deck * weights[pick.workflow] + pick.card);
            }
            for (mut ordinals, weight) in ordinals.into_iter().zip(weights) {
                ordinals.sort_unstable();
                prop_assert_eq!(ordinals, (0..7 * weight).collect::<Vec<_>>());
            }
        }

        #[test]
        fn counting_agrees_with_picking(
            weights in prop::collection::vec(1..20u64, 1..5), seed: u64, start in 0..300u64, length in 0..300u64,
        ) {
            let mix = mix(&weights, seed);
            let mut picked = vec![0; weights.len()];
            (start..start + length).for_each(|n| picked[mix.pick(n).workflow] += 1);
            prop_assert_eq!(mix.count(start..start + length), picked);
        }
    }

    #[test]
    fn weights_reduce_to_small_whole_numbers() {
        let reduced = reduce(&["0.75".parse().unwrap(), "0.25".parse().unwrap()]).unwrap();
        assert_eq!(reduced.iter().map(|weight| weight.get()).collect::<Vec<_>>(), [3, 1]);
        assert!("0".parse::<Weight>().is_err());
    }
}
