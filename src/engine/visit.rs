//! Questions to a server that need no load: what it offers, one call, and how long it takes to answer at all.

use std::time::Duration;

use futures_util::{Stream, StreamExt};
use mcpramp_controller::Fleet;
use mcpramp_model::discovery::{Discovery, lists_needed};
use mcpramp_model::measure::Failure;
use mcpramp_model::mistake::Mistake;
use mcpramp_model::scenario::setup_timeout;
use mcpramp_model::secrets::Secrets;
use mcpramp_model::step::{List, Step};
use mcpramp_model::target::Target;
use mcpramp_model::tokens::TokenMethod;
use mcpramp_model::walk::Walk;
use mcpramp_report::{Call, Inspection, Pings};

use super::{Agents, Error, new_run_id, schemas};

pub struct Visit {
    pub target: Target,
    pub secrets: Secrets,
    pub timeout: Duration,
    pub agents: Agents,
}

pub(super) async fn discover(
    fleet: &mut Fleet,
    target: &Target,
    secrets: &Secrets,
    timeout: Duration,
    lists: &[List],
) -> Result<Discovery, Error> {
    let transcript = fleet.walk(Walk::through_lists(target, secrets, setup_timeout(timeout), lists)).await;
    let discovery = transcript.and_then(|transcript| Discovery::new(lists, transcript)).map_err(Error::Unreachable)?;
    let verdict = &discovery.opening.verdict;
    tracing::info!(revision = %verdict.revision, transport = verdict.transport(), tools = discovery.tools.len(), "discovered");
    Ok(discovery)
}

impl Visit {
    async fn with_fleet<T>(
        &self,
        mut cancels: impl Stream<Item = ()> + Unpin,
        ask: impl AsyncFnOnce(&mut Fleet) -> Result<T, Error>,
    ) -> Result<T, Error> {
        let conduct = async |addresses| {
            let asked =
                async { ask(&mut Fleet::greet(addresses, &new_run_id()?).await.map_err(Error::Unreachable)?).await };
            tokio::select! {
                answer = asked => answer,
                Some(()) = cancels.next() => Err(Error::Cancelled),
            }
        };
        self.agents.with(conduct).await
    }

    fn walk(&self, steps: Vec<Step>) -> Walk {
        Walk::new(&self.target, &self.secrets, setup_timeout(self.timeout), steps)
    }

    pub async fn inspect(
        &self,
        tokens: TokenMethod,
        cancels: impl Stream<Item = ()> + Unpin,
    ) -> Result<Inspection, Error> {
        let discovery = self
            .with_fleet(cancels, async |fleet| {
                discover(fleet, &self.target, &self.secrets, self.timeout, &List::ALL).await
            })
            .await?;
        Ok(Inspection::new(&discovery, tokens, &self.secrets.redactor(), schemas::problems))
    }

    /// Each ping is on a new connection, or a new process.
    pub async fn ping(&self, count: u32, cancels: impl Stream<Item = ()> + Unpin) -> Result<Pings, Error> {
        let walk = Walk { reopenings: count.saturating_sub(1), ..self.walk(Vec::new()) };
        let transcript =
            self.with_fleet(cancels, async |fleet| fleet.walk(walk).await.map_err(Error::Unreachable)).await?;
        Ok(Pings::new(&transcript, &self.secrets.redactor()))
    }

    /// Returns the call, and how it failed if it did.
    pub async fn call(
        &self,
        mut step: Step,
        validates: bool,
        tokens: TokenMethod,
        cancels: impl Stream<Item = ()> + Unpin,
    ) -> Result<(Call, Option<Failure>), Error> {
        let redactor = self.secrets.redactor();
        let ask = async |fleet: &mut Fleet| {
            let discovery = discover(fleet, &self.target, &self.secrets, self.timeout, &lists_needed([&step])).await?;
            discovery.complete(&mut step, &self.target).map_err(Error::Usage)?;
            if validates && let Some(warning) = schemas::preflight(&step, &[], &discovery, &redactor)? {
                tracing::warn!("{warning}");
            }
            fleet
                .walk(Walk { verdict: Some(discovery.opening.verdict), ..self.walk(vec![step]) })
                .await
                .map_err(Error::Unreachable)
        };
        let mut transcript = self.with_fleet(cancels, ask).await?;
        let record = transcript
            .steps
            .pop()
            .ok_or_else(|| Error::Internal(Mistake::new("the agent made no call", "Try again.")))?;
        let failure = record.failure.clone();
        Ok((Call::new(&transcript.opening, record, tokens, &redactor), failure))
    }
}
