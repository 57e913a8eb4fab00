//! Settings that say how text becomes a number of tokens.

use mcpramp_model::tokens::{TokenMethod, Tokenizer};

#[derive(clap::Args, Clone, Default)]
#[command(next_help_heading = "Tokens")]
pub struct TokenSettings {
    /// Estimate tokens from bytes at this ratio [default: 4]
    #[arg(long, value_name = "N", value_parser = TokenMethod::parse_estimate, conflicts_with = "tokenizer")]
    pub bytes_per_token: Option<TokenMethod>,
    /// Count tokens with this vocabulary; in a run, on a sample of the results
    #[arg(long, value_name = "o200k|cl100k")]
    pub tokenizer: Option<Tokenizer>,
}

impl TokenSettings {
    pub fn method(&self) -> TokenMethod {
        self.tokenizer.map(TokenMethod::Count).or(self.bytes_per_token).unwrap_or_default()
    }
}
