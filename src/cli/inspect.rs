//! `mcpramp inspect`

use mcpramp::engine::Error;

use super::output::print_as;
use super::target_flags::TargetFlags;
use super::token_flags::TokenFlags;
use super::{Exit, signals};

/// List what a server offers and what it costs a model, and check its schemas
#[derive(clap::Args)]
#[command(after_help = "Example:\n  mcpramp inspect --tokenizer o200k -- npx my-server")]
pub(super) struct Inspect {
    /// Print one line of JSON, with every definition in full
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    target: TargetFlags,
    #[command(flatten)]
    tokens: TokenFlags,
}

impl Inspect {
    pub(super) async fn execute(self) -> Result<Exit, Error> {
        let (visit, ()) = self.target.visit(|_| Ok(()))?;
        let inspection = visit.inspect(self.tokens.method(), signals::cancels()?).await?;
        print_as(&inspection, self.json)?;
        Ok(if inspection.schemas_valid { Exit::Passed } else { Exit::Failed })
    }
}
