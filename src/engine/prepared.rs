//! The way into the engine for all that sends load: from settings to a report.

use std::path::Path;

use futures_util::Stream;
use mcpramp_model::scenario::Scenario;
use mcpramp_report::{Report, Trial};

use super::outlets::Outlets;
use super::planning::with_plan;
use super::settings::{Opened, Settings};
use super::{Agents, Error, Event, new_run_id, run, trial};

/// Asks the user for a parameter that has no value.
pub type Ask = fn(&str) -> Option<String>;

/// A run that needs only to be started.
pub struct Prepared {
    pub scenario: Scenario,
    agents: Agents,
    opened: Opened,
}

impl Prepared {
    /// Reads the files that the settings name. The server is not contacted yet.
    pub fn new(settings: &Settings, ask: Ask) -> Result<Self, Error> {
        let mut typed_base = None;
        let prepared = Self::adjusted(settings, ask, |Settings { target, .. }, opened| {
            if target.base_url.as_ref().is_some_and(|url| url.position.is_none()) {
                typed_base = target.base_url(&mut opened.scope)?;
            }
            Ok(())
        })?;
        // Whoever types it means to send the load there, and not to where the scenario would.
        let origins = &prepared.scenario.context.origins;
        if typed_base.is_some_and(|base| origins.iter().all(|origin| origin.url.origin() != base.origin())) {
            let flag = if settings.target.base_url.is_some() { "--base-url" } else { "--url" };
            let remedy =
                "Only an HTTP step with a path would. An MCP step goes to the scenario's `server`, or to --url.";
            return Err(Error::usage(format!("no step goes to {flag}"), remedy));
        }
        Ok(prepared)
    }

    /// `adjust` comes after any scenario file has been read, and before its load and its calls are.
    pub(super) fn adjusted(
        settings: &Settings,
        ask: Ask,
        adjust: impl FnOnce(&mut Settings, &mut Opened) -> Result<(), Error>,
    ) -> Result<Self, Error> {
        let mut settings = settings.clone();
        let mut opened = settings.target.open(new_run_id()?, ask)?;
        let made = adjust(&mut settings, &mut opened).and_then(|()| settings.scenario(&mut opened));
        let (scenario, agents) = made.map_err(|error| opened.locate(error))?;
        Ok(Self { scenario, agents, opened })
    }

    /// The scenario file, if it has a `cleanup`.
    pub fn cleanup_file(&self) -> Option<&Path> {
        self.opened.file.as_ref().filter(|file| file.has_cleanup()).map(|file| file.path.as_path())
    }

    /// Whether the parameter has its value from the user, and not from the scenario file.
    pub fn was_given(&self, parameter: &str) -> bool {
        self.opened.set.iter().any(|(name, _)| name == parameter) || self.opened.scope.was_asked_for(parameter)
    }

    /// Once the load has started there is always a report, whatever goes wrong or is cancelled. The outlets are then to
    /// be given that report.
    pub async fn run(
        self,
        outlets: &mut Outlets,
        cancels: impl Stream<Item = ()> + Unpin,
        observe: impl Fn(Event<'_>),
    ) -> Result<Report, Error> {
        run::run(self.scenario, &self.agents, outlets, cancels, observe)
            .await
            .map_err(|error| self.opened.locate(error))
    }

    /// Walks one instance of a workflow, by default the first.
    pub async fn try_once(
        self,
        workflow: Option<&str>,
        cancels: impl Stream<Item = ()> + Unpin,
        observe: impl Fn(Event<'_>),
    ) -> Result<Trial, Error> {
        let walked = with_plan(self.scenario, &self.agents, cancels, &observe, async |planned| {
            trial::try_once(planned, workflow).await
        });
        walked.await.map_err(|error| self.opened.locate(error))
    }
}
