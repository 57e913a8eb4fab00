//! `mcpramp check`

use std::path::PathBuf;

use mcpramp::engine::files::Claims;
use mcpramp::engine::settings::{
    FleetSettings, Settings, TargetSettings, TokenSettings, is_scenario_file, looks_like_url,
};
use mcpramp::engine::{Assertions, Error};
use mcpramp::report::Checklist;

use super::output::{HistoryFlags, Outputs, VerdictFlags};
use super::scenario::{ask, in_series};
use super::{Exit, conclude};

/// Run an assertions file: what a server must offer, and how fast it must be
#[derive(clap::Args)]
#[command(after_help = "Example:\n  mcpramp check --junit junit.xml")]
#[command(mut_args(|arg| match arg.get_id().as_str() {
    "target" => arg.value_name("FILE").help("The assertions [default: mcpramp.yaml, or mcp-vitals.yaml, .yml or .json]"),
    _ => arg,
}))]
pub(super) struct Check {
    /// Send arguments even if they do not fit the schema
    #[arg(long)]
    no_validate: bool,
    #[command(flatten)]
    output: VerdictFlags,
    #[command(flatten)]
    history: HistoryFlags,
    #[command(flatten)]
    target: TargetSettings,
    #[command(flatten)]
    tokens: TokenSettings,
    #[command(flatten)]
    fleet: FleetSettings,
}

impl Check {
    pub(super) async fn execute(self) -> Result<Exit, Error> {
        let Self { no_validate, output, history, mut target, tokens, fleet } = self;
        if let Some(url) =
            target.target.take_if(|word| looks_like_url(word) && !is_scenario_file(word) && target.url.is_none())
        {
            target.url = Some(url.as_str().into());
        }
        let path = target.target.take().map_or_else(Assertions::find, |path| Ok(PathBuf::from(path)))?;
        let mut settings = Settings { target, tokens, fleet, ..Settings::default() };
        settings.calls.input.no_validate = no_validate;
        let assertions = Assertions::read(&path, &settings, ask)?;
        let mut claims = Claims::new([]);
        let outputs = Outputs::claim(output.wanted(Checklist::to_markdown, Checklist::to_junit), &mut claims)?;
        let (checklist, ending) = in_series(&history, async |series| assertions.run(series).await).await?;
        let mut outcomes = outputs.write(&checklist);
        outcomes.insert(0, ending);
        Ok(conclude(outcomes, checklist.outcome().into()))
    }
}
