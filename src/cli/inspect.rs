//! `mcpramp inspect`

use mcpramp::engine::settings::{TargetSettings, TokenSettings};
use mcpramp::engine::{Error, Visit};

use super::output::print_as;
use super::scenario::ask;
use super::{Exit, signals};

/// List what a server offers and what it costs a model, and check its schemas
#[derive(clap::Args)]
#[command(after_help = "Example:\n  mcpramp inspect --tokenizer o200k -- npx my-server")]
pub(super) struct Inspect {
    /// Print one line of JSON, with every definition in full
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    target: TargetSettings,
    #[command(flatten)]
    tokens: TokenSettings,
}

impl Inspect {
    pub(super) async fn execute(self) -> Result<Exit, Error> {
        let inspection = Visit::open(&self.target, ask)?.inspect(self.tokens.method(), signals::cancels()?).await?;
        print_as(&inspection, self.json)?;
        Ok(if inspection.schemas_valid { Exit::Passed } else { Exit::Failed })
    }
}
