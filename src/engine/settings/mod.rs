//! All that a user can set. Flags are read into these types, a scenario file fills in what they leave open, and one
//! path leads from there to a scenario.

mod calls;
mod fleet;
mod http;
mod load;
mod target;
mod tokens;
mod watch;

use mcpramp_model::gate::Gate;
use mcpramp_model::mistake::Mistake;
use mcpramp_model::quantity::parse_count;
use mcpramp_model::random::Seed;
use mcpramp_model::rows::RowOrder;
use mcpramp_model::scenario::{Caps, Scenario, Sessions, Watch};
use mcpramp_model::step::Step;

pub use calls::{CallSettings, InputSettings};
pub use fleet::{FleetSettings, parse_threads};
pub(super) use fleet::{parse_agent, parse_agent_count};
pub use http::HttpSettings;
pub use load::LoadSettings;
pub(super) use target::Opened;
pub use target::{TargetSettings, is_scenario_file, looks_like_url};
pub use tokens::TokenSettings;
pub use watch::WatchSettings;

use super::{Agents, Error, new_seed};

#[derive(clap::Args, Clone, Default)]
pub struct Settings {
    /// A name for the run [default: the scenario's or the tool's]
    #[arg(long)]
    pub name: Option<String>,
    /// Decides every random choice [default: random, and printed]
    #[arg(long, value_name = "N")]
    pub seed: Option<u64>,
    /// A limit that the run must keep, like 'p95<200ms' or 'search.errorRate<1%'; repeatable
    #[arg(long, value_name = "GATE")]
    pub fail_on: Vec<Gate>,
    /// Stop once a gate can no longer hold, to spare the target
    #[arg(long)]
    pub abort_on_fail: bool,
    #[command(flatten)]
    pub calls: CallSettings,
    /// The order of data rows; unique refuses to use one twice [default: shuffled]
    #[arg(long, value_name = "shuffled|sequential|unique")]
    pub row_order: Option<RowOrder>,
    #[command(flatten)]
    pub load: LoadSettings,
    /// Use at most this many connections for calls, over all agents; waiting for one is latency
    #[arg(long, value_name = "N", value_parser = parse_count)]
    pub connections: Option<u64>,
    /// Sessions to share the calls among, over all agents; or a new one for each [default: one a user, or 8]
    #[arg(long, value_name = "N|per-instance")]
    pub sessions: Option<Sessions>,
    /// Processes of a stdio server to share the calls among, on each agent [default: 1]
    #[arg(long, value_name = "N", value_parser = parse_count)]
    pub processes: Option<u64>,
    #[command(flatten)]
    pub target: TargetSettings,
    #[command(flatten)]
    pub watch: WatchSettings,
    #[command(flatten)]
    pub tokens: TokenSettings,
    #[command(flatten)]
    pub fleet: FleetSettings,
}

impl Settings {
    /// `opened` is what [`TargetSettings::open`] gave.
    pub(super) fn scenario(&mut self, opened: &mut Opened) -> Result<(Scenario, Agents), Error> {
        let Opened { run_id, scope, file, .. } = opened;
        let (mut load, flags_name_calls) = (self.load.options(), !self.calls.names_nothing());
        if let Some(file) = file {
            load = load.over(file.fill_run(self, scope)?);
        }
        // The file's own load is sound, and a flag may be at odds with one of its keys.
        let with_file = |mistake: Mistake| {
            file.iter().fold(mistake, |mistake, file| {
                mistake.at(format!("the flags, with the keys of {}", file.path.display()))
            })
        };
        let (load, seed) = (
            load.resolve().map_err(with_file).map_err(Error::Usage)?,
            self.seed.map_or_else(new_seed, |seed| Ok(Seed(seed)))?,
        );
        scope.reseed(seed);
        let mut context = self.target.context(scope)?;
        let (mut workflows, mut tables) = self.calls.workflows(context.timeout, scope)?;
        let (answers, mut setup, mut teardown) = (self.calls.input.answers(scope)?, Vec::new(), Vec::new());
        if let Some(file) = file {
            let mut compiler = file.compiler(scope, &mut context, &self.target, &answers);
            setup = compiler.setup()?;
            if workflows.is_empty() {
                (workflows, tables) = compiler.workflows(&mut self.calls.data)?;
            }
            teardown = compiler.teardown()?;
            // It is not run now, but this is the time to learn that it would not work.
            compiler.cleanup(run_id, true)?;
        }
        let uses_data = workflows.iter().flat_map(|workflow| &workflow.steps).any(Step::uses_columns);
        if let Some(data) = self.calls.data.as_ref().filter(|_| !uses_data && !flags_name_calls) {
            let remedy = "Write ${row.COLUMN} in a step, or give it as --args-file if each row is a call's arguments.";
            return Err(Error::Input(Mistake::new("no step uses this data", remedy).at(data.display())));
        }
        let target_metrics = self.watch.metrics_server(&self.target.http, &context, scope)?;
        (context.secrets, context.tokens) = (scope.secrets.clone(), scope.tokens.clone());
        let Self { connections, sessions, processes, .. } = *self;
        let scenario = Scenario {
            name: self.name.clone(),
            caps: Caps { max_in_flight: self.load.max_in_flight, connections, sessions, processes },
            watch: Watch { cooldown: self.watch.cooldown.unwrap_or_default(), ..Watch::default() },
            target_metrics,
            workflows,
            answers,
            setup,
            teardown,
            tables,
            row_order: self.row_order.unwrap_or_default(),
            parameters: scope.parameters(),
            gates: self.fail_on.clone(),
            aborts_on_fail: self.abort_on_fail,
            token_method: self.tokens.method(),
            validates: !self.calls.input.no_validate,
            ..Scenario::new(run_id.clone(), seed, context, load)
        };
        Ok((scenario, self.fleet.agents()?))
    }
}
