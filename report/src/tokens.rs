//! What text costs a model. Bytes are measured; tokens are estimated from them, or counted by a tokenizer.

use mcpramp_model::measure::StepTally;
use mcpramp_model::tokens::{TokenMethod, Tokenizer};

use crate::Stats;

/// The tokenizer's regular expression gives up on a very long run of one kind of character.
const LONGEST_PIECE: usize = 16 << 10;

pub(crate) fn in_text(method: TokenMethod, mut text: &str) -> u64 {
    let vocabulary = match method {
        TokenMethod::Estimate { bytes_per_token } => return (text.len() as f64 / bytes_per_token).ceil() as u64,
        TokenMethod::Count(Tokenizer::O200k) => tiktoken_rs::o200k_base_singleton(),
        TokenMethod::Count(Tokenizer::Cl100k) => tiktoken_rs::cl100k_base_singleton(),
    };
    let mut tokens = 0;
    while !text.is_empty() {
        let most = text.floor_char_boundary(LONGEST_PIECE);
        // No token holds a letter and the space after it, so a cut between the two changes no count.
        let word_end =
            || text.as_bytes()[..most].windows(2).rposition(|pair| pair[0].is_ascii_alphanumeric() && pair[1] == b' ');
        let (piece, rest) = text.split_at(if most == text.len() { most } else { word_end().map_or(most, |at| at + 1) });
        tokens += vocabulary.count_ordinary(piece) as u64;
        text = rest;
    }
    tokens
}

/// A count is over the sample of results, and says so by its `count`. But a sample may miss the few results that are
/// large, so the largest is counted too, and the mean is that of all bytes at the sample's tokens a byte.
pub(crate) fn in_results(method: TokenMethod, step: &StepTally) -> Stats {
    if let TokenMethod::Estimate { bytes_per_token } = method {
        return Stats::new(&step.text_bytes, bytes_per_token);
    }
    let texts = step.texts.texts();
    let sample = Stats::new(&texts.iter().map(|text| in_text(method, text)).collect(), 1.0);
    let (sampled_bytes, bytes) =
        (texts.iter().map(String::len).sum::<usize>() as f64, Stats::new(&step.text_bytes, 1.0));
    let max = sample.max.map(|max| max.max(in_text(method, &step.largest_text.0) as f64));
    let scale = bytes.mean.filter(|_| sampled_bytes > 0.0 && sample.count < bytes.count);
    let scale = scale.map_or(1.0, |mean| mean * sample.count as f64 / sampled_bytes);
    Stats { mean: sample.mean.zip(max).map(|(mean, max)| (mean * scale).min(max)), max, ..sample }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_text_counts_the_same_in_pieces_as_whole() {
        let text = "The größe of 1,024 requests:\n  {\"a\": [1, 2]}  isn't known. ".repeat(900);
        let whole = tiktoken_rs::cl100k_base_singleton().count_ordinary(&text) as u64;
        assert_eq!(in_text(TokenMethod::Count(Tokenizer::Cl100k), &text), whole);
        assert_eq!(in_text(TokenMethod::Estimate { bytes_per_token: 2.5 }, "eleven byte"), 5);
    }
}
