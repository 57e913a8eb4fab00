//! Dealings with a server that need no load: what it offers, one call, and how soon it answers.

use futures_util::{Stream, StreamExt};
use mcpramp_controller::Fleet;
use mcpramp_model::context::Context;
use mcpramp_model::discovery::{Discovery, lists_needed};
use mcpramp_model::measure::Failure;
use mcpramp_model::mistake::Mistake;
use mcpramp_model::step::{List, Step};
use mcpramp_model::template::Scope;
use mcpramp_model::tokens::TokenMethod;
use mcpramp_model::walk::{Sequel, Transcript, Walk};
use mcpramp_report::{Call, Inspection, Pings};

use super::agents::Recruiting;
use super::settings::TargetSettings;
use super::{Agents, Ask, Error, new_run_id, schemas};

pub struct Visit {
    pub(super) context: Context,
    pub(super) agents: Agents,
}

pub(super) async fn discover(fleet: &mut Fleet, context: &Context, lists: &[List]) -> Result<Discovery, Error> {
    let transcript = fleet.walk(Walk::through_lists(context, lists)).await;
    let discovery = transcript.and_then(|transcript| Discovery::new(lists, transcript)).map_err(Error::Unreachable)?;
    let verdict = &discovery.opening.verdict;
    tracing::info!(revision = %verdict.revision, transport = verdict.transport(), tools = discovery.tools.len(), "discovered");
    Ok(discovery)
}

impl Visit {
    /// A visit to the MCP server that the settings name, be that through a scenario file.
    pub fn open(settings: &TargetSettings, ask: Ask) -> Result<Self, Error> {
        Self::open_with(settings, ask, |_| Ok(())).map(|(visit, ())| visit)
    }

    /// `compile` may fill in templates of its own.
    pub fn open_with<T>(
        settings: &TargetSettings,
        ask: Ask,
        compile: impl FnOnce(&mut Scope) -> Result<T, Error>,
    ) -> Result<(Self, T), Error> {
        let mut settings = settings.clone();
        let mut opened = settings.open(new_run_id()?, ask)?;
        Self::new(&settings, &mut opened.scope, compile).map_err(|error| opened.locate(error))
    }

    pub(super) fn new<T>(
        settings: &TargetSettings,
        scope: &mut Scope,
        compile: impl FnOnce(&mut Scope) -> Result<T, Error>,
    ) -> Result<(Self, T), Error> {
        let (context, compiled) = (settings.context(scope)?, compile(scope)?);
        if context.target.is_none() {
            return Err(Error::usage("the scenario has no MCP server", "For HTTP steps, use `mcpramp try`."));
        }
        Ok((
            Self {
                context: Context { secrets: scope.secrets.clone(), ..context },
                agents: Agents::Embedded { threads: None },
            },
            compiled,
        ))
    }

    async fn with_fleet<T>(
        &self,
        mut cancels: impl Stream<Item = ()> + Unpin,
        ask: impl AsyncFnOnce(&mut Fleet) -> Result<T, Error>,
    ) -> Result<T, Error> {
        let conduct = async |recruiting: Recruiting<'_>| {
            let asked = async { ask(&mut recruiting.greet(&new_run_id()?).await?).await };
            tokio::select! {
                answer = asked => answer,
                Some(()) = cancels.next() => Err(Error::Cancelled),
            }
        };
        self.agents.with(conduct).await
    }

    /// Takes a walk, whose MCP steps are first checked against the server and completed from its definitions.
    pub(super) async fn walk(
        &self,
        mut walk: Walk,
        validates: bool,
        cancels: impl Stream<Item = ()> + Unpin,
    ) -> Result<Transcript, Error> {
        self.context.check(walk.all_steps()).map_err(Error::Usage)?;
        let ask = async |fleet: &mut Fleet| {
            if let Some(target) =
                self.context.target.as_ref().filter(|_| walk.all_steps().any(|step| step.action().is_some()))
            {
                let discovery = discover(fleet, &self.context, &lists_needed(walk.all_steps())).await?;
                let remove =
                    if let Some(Sequel::Sweep(sweep)) = &mut walk.sequel { Some(&mut sweep.remove) } else { None };
                for step in walk.steps.iter_mut().chain(remove) {
                    discovery.complete(step, target).map_err(Error::Usage)?;
                }
                let checked: Vec<_> = walk.all_steps().filter(|_| validates).map(|step| (step, None)).collect();
                for warning in schemas::preflight(&checked, &discovery, &self.context)? {
                    tracing::warn!("{warning}");
                }
                walk.context.verdict = Some(discovery.opening.verdict);
            }
            fleet.walk(walk).await.map_err(Error::Unreachable)
        };
        self.with_fleet(cancels, ask).await
    }

    pub async fn inspect(
        &self,
        tokens: TokenMethod,
        cancels: impl Stream<Item = ()> + Unpin,
    ) -> Result<Inspection, Error> {
        let discovery =
            self.with_fleet(cancels, async |fleet| discover(fleet, &self.context, &List::ALL).await).await?;
        Ok(Inspection::new(&discovery, tokens, &self.context.secrets.redactor(), schemas::problems))
    }

    /// Each ping is on a new connection, or a new process.
    pub async fn ping(&self, count: u32, cancels: impl Stream<Item = ()> + Unpin) -> Result<Pings, Error> {
        let transcript = self
            .walk(Walk::new(&self.context, Vec::new(), Some(Sequel::Reopen(count.saturating_sub(1)))), false, cancels)
            .await?;
        Pings::new(&transcript).ok_or_else(incomplete)
    }

    /// Returns the call, and how it failed if it did.
    pub async fn call(
        &self,
        step: Step,
        validates: bool,
        tokens: TokenMethod,
        cancels: impl Stream<Item = ()> + Unpin,
    ) -> Result<(Call, Option<Failure>), Error> {
        let transcript = self.walk(Walk::new(&self.context, vec![step], None), validates, cancels).await?;
        Ok((
            Call::new(&transcript, tokens).ok_or_else(incomplete)?,
            transcript.failure().map(|(_, failure)| failure.clone()),
        ))
    }
}

fn incomplete() -> Error {
    Error::Internal(Mistake::between_versions("the agent's transcript is incomplete"))
}
