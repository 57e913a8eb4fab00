//! `mcpramp inspect`

use mcpramp::engine::settings::{TargetSettings, TokenSettings};
use mcpramp::engine::{Error, Visit};

use super::output::print_as;
use super::scenario::with_opened;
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
    pub(super) async fn execute(mut self) -> Result<Exit, Error> {
        with_opened(
            &mut self,
            |flags| &mut flags.target,
            None,
            async |flags, opened| {
                let (visit, ()) = Visit::new(&flags.target, &mut opened.scope, |_| Ok(()))?;
                let inspection = visit.inspect(flags.tokens.method(), signals::cancels()?).await?;
                print_as(&inspection, flags.json)?;
                Ok(if inspection.schemas_valid { Exit::Passed } else { Exit::Failed })
            },
        )
        .await
    }
}
