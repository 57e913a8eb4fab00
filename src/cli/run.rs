//! `mcpramp run`

use clap::ArgMatches;
use mcpramp::engine::{self, Agents, Error};
use mcpramp::model::quantity::parse_count;
use mcpramp::model::random::Seed;
use mcpramp::model::scenario::{Caps, Scenario, Sessions};

use super::call_flags::CallFlags;
use super::fleet_flags::FleetFlags;
use super::load_flags::LoadFlags;
use super::output::{OutputFlags, Outputs};
use super::progress::Display;
use super::target_flags::{self, TargetFlags};
use super::token_flags::TokenFlags;
use super::{Exit, note, signals};

const EXAMPLES: &str = r#"Examples:
  mcpramp run http://127.0.0.1:8000/mcp --tool search --args-file queries.jsonl --rate 500 --duration 1m --ramp 10s
  mcpramp run --tool search --args '{"q":"item-${n}"}' -n 200 -c 10 -- npx my-server"#;

/// Run a load test
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(super) struct Run {
    /// A name for the run [default: the tool's]
    #[arg(long)]
    name: Option<String>,
    /// Decides the order of rows, the mix and Poisson arrivals [default: random, and printed]
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
    #[command(flatten)]
    calls: CallFlags,
    #[command(flatten)]
    load: LoadFlags,
    /// Use at most this many connections for calls, over all agents; waiting for one is latency
    #[arg(long, value_name = "N", value_parser = parse_count)]
    connections: Option<u64>,
    /// Sessions to share the calls among, over all agents; or a new one for each [default: one a user, or 8]
    #[arg(long, value_name = "N|per-instance")]
    sessions: Option<Sessions>,
    /// Processes of a stdio server to share the calls among, on each agent [default: 1]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..=1024))]
    processes: Option<u64>,
    #[command(flatten)]
    target: TargetFlags,
    #[command(flatten)]
    tokens: TokenFlags,
    #[command(flatten)]
    fleet: FleetFlags,
    #[command(flatten)]
    output: OutputFlags,
    /// Keep no copy of the run beyond the outputs named here
    #[arg(long, hide = true)]
    no_history: bool,
}

impl Run {
    pub(super) async fn execute(self, matches: &ArgMatches) -> Result<Exit, Error> {
        let (run_id, seed) = (engine::new_run_id()?, self.seed.map_or_else(engine::new_seed, |seed| Ok(Seed(seed)))?);
        let (mut scope, timeout) = (target_flags::scope(&run_id, seed), self.target.timeout());
        let outputs =
            self.output.claim(&self.calls.input_paths().chain(self.target.input_paths()).collect::<Vec<_>>())?;
        let Self { connections, sessions, processes, .. } = self;
        let scenario = Scenario {
            run_id,
            name: self.name,
            seed,
            caps: Caps { max_in_flight: self.load.max_in_flight, connections, sessions, processes },
            load: self.load.options().resolve().map_err(Error::Usage)?,
            target: self.target.target(&mut scope)?,
            timeout,
            steps: self.calls.steps(matches, timeout, &mut scope)?,
            answers: self.calls.input.answers(&mut scope)?,
            tables: self.calls.tables()?,
            token_method: self.tokens.method(),
            validates: !self.calls.input.no_validate,
            secrets: scope.secrets,
        };
        run_and_report(scenario, &self.fleet.agents(), &outputs).await
    }
}

pub(super) async fn run_and_report(scenario: Scenario, agents: &Agents, outputs: &Outputs) -> Result<Exit, Error> {
    let display = Display::new();
    let report = engine::run(scenario, agents, signals::cancels()?, move |event| display.show(event)).await?;
    note("");
    outputs.write(&report)?;
    Ok(report.outcome().into())
}
