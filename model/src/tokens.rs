//! How bytes of text become a number of tokens.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::mistake::Mistake;
use crate::quantity::parse_millionths;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum TokenMethod {
    Estimate { bytes_per_token: f64 },
    Count(Tokenizer),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Tokenizer {
    O200k,
    Cl100k,
}

impl Default for TokenMethod {
    /// About right for English and JSON in the tokenizers of current models.
    fn default() -> Self {
        Self::Estimate { bytes_per_token: 4.0 }
    }
}

impl TokenMethod {
    pub fn parse_estimate(text: &str) -> Result<Self, Mistake> {
        let millionths = parse_millionths(text).filter(|millionths| (100_000..=100_000_000).contains(millionths));
        let refusal =
            || Mistake::new(format!("`{text}` is not a size of a token"), "Use a number from 0.1 to 100, like 3.5.");
        millionths.map(|millionths| Self::Estimate { bytes_per_token: millionths as f64 / 1e6 }).ok_or_else(refusal)
    }
}

impl FromStr for Tokenizer {
    type Err = Mistake;

    fn from_str(text: &str) -> Result<Self, Mistake> {
        match text.to_lowercase().trim_end_matches("_base") {
            "o200k" => Ok(Self::O200k),
            "cl100k" => Ok(Self::Cl100k),
            _ => Err(Mistake::new(format!("`{text}` is not a known tokenizer"), "Use o200k or cl100k.")),
        }
    }
}

impl fmt::Display for TokenMethod {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Estimate { bytes_per_token } => write!(f, "estimate: {bytes_per_token} bytes a token"),
            Self::Count(Tokenizer::O200k) => write!(f, "count: o200k"),
            Self::Count(Tokenizer::Cl100k) => write!(f, "count: cl100k"),
        }
    }
}
