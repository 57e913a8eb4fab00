//! Flags that say how text becomes a number of tokens.

use mcpramp::model::tokens::{TokenMethod, Tokenizer};

#[derive(clap::Args)]
#[command(next_help_heading = "Tokens")]
pub(super) struct TokenFlags {
    /// Estimate tokens from bytes at this ratio [default: 4]
    #[arg(long, value_name = "N", value_parser = TokenMethod::parse_estimate, conflicts_with = "tokenizer")]
    bytes_per_token: Option<TokenMethod>,
    /// Count tokens with this vocabulary; in a run, on a sample of the results
    #[arg(long, value_name = "o200k|cl100k")]
    tokenizer: Option<Tokenizer>,
}

impl TokenFlags {
    pub(super) fn method(&self) -> TokenMethod {
        self.tokenizer.map(TokenMethod::Count).or(self.bytes_per_token).unwrap_or_default()
    }
}
