//! Some of a step's results, for a tokenizer to count after the run. They are never stored.

use super::Merge;

const MOST_TEXTS: usize = 2000;
const MOST_BYTES: usize = 8 << 20;

/// Stays spread over the whole run: when it is full, every other text goes, and it takes half as many from then on.
#[derive(Clone, Default, PartialEq)]
pub struct TextSample {
    texts: Vec<String>,
    bytes: usize,
    offered: u64,
    halvings: u32,
}

impl std::fmt::Debug for TextSample {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} texts", self.texts.len())
    }
}

impl TextSample {
    pub fn offer(&mut self, text: &str) {
        if self.offered.trailing_zeros() >= self.halvings {
            self.bytes += text.len();
            self.texts.push(text.into());
        }
        self.offered += 1;
        if self.texts.len() > MOST_TEXTS || self.bytes > MOST_BYTES && self.texts.len() > 1 {
            self.texts = std::mem::take(&mut self.texts).into_iter().step_by(2).collect();
            self.bytes = self.texts.iter().map(String::len).sum();
            self.halvings += 1;
        }
    }

    pub fn texts(&self) -> &[String] {
        &self.texts
    }
}

impl Merge for TextSample {
    fn merge(&mut self, other: &Self) {
        other.texts.iter().for_each(|text| self.offer(text));
    }
}

/// A sample would miss the one result that is too large.
#[derive(Clone, Default, PartialEq)]
pub struct LargestText(pub String);

impl std::fmt::Debug for LargestText {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} bytes", self.0.len())
    }
}

impl LargestText {
    pub fn offer(&mut self, text: &str) {
        if text.len() > self.0.len() {
            self.0 = text.into();
        }
    }
}

impl Merge for LargestText {
    fn merge(&mut self, other: &Self) {
        self.offer(&other.0);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_run_is_sampled_evenly_within_bounds() {
        let mut sample = TextSample::default();
        (0..10_000).for_each(|index| sample.offer(&index.to_string()));
        assert_eq!(sample.texts(), (0..10_000).step_by(8).map(|index| index.to_string()).collect::<Vec<_>>());
    }
}
