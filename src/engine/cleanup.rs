//! Removes what a run has left behind, by the `cleanup` of its scenario file.

use futures_util::Stream;
use mcpramp_model::answers::Answers;
use mcpramp_model::mistake::Mistake;
use mcpramp_model::walk::{Sequel, Walk};
use mcpramp_report::Cleanup;

use super::settings::{FleetSettings, Opened, TargetSettings};
use super::{Ask, Error, Visit};

/// A cleanup that needs only to be started.
pub struct Cleaner {
    visit: Visit,
    walk: Walk,
    opened: Opened,
}

fn compile(settings: &TargetSettings, opened: &mut Opened, is_dry_run: bool) -> Result<Walk, Error> {
    let Opened { run_id, scope, file, .. } = opened;
    let file =
        file.as_ref().ok_or_else(|| Error::usage("a cleanup needs the scenario file of the run", "Name it first."))?;
    let mut context = settings.context(scope)?;
    let compiled = file.compiler(scope, &mut context, settings, &Answers::default()).cleanup(run_id, is_dry_run)?;
    let no_cleanup = || file.blame(Mistake::new("it has no `cleanup`", "Add one, with `find` and `remove`."));
    let (find, sweep) = compiled.ok_or_else(no_cleanup)?;
    (context.secrets, context.tokens) = (scope.secrets.clone(), scope.tokens.clone());
    // The first page has no cursor.
    context.captured = (0..=sweep.next_slot).map(|slot| (slot == sweep.next_slot).then(|| "\"\"".into())).collect();
    Ok(Walk::new(&context, find, Some(Sequel::Sweep(Box::new(sweep)))))
}

impl Cleaner {
    pub fn new(
        mut settings: TargetSettings,
        fleet: &FleetSettings,
        run_id: String,
        is_dry_run: bool,
        ask: Ask,
    ) -> Result<Self, Error> {
        let mut opened = settings.open(run_id, ask)?;
        let walk = compile(&settings, &mut opened, is_dry_run).map_err(|error| opened.locate(error))?;
        Ok(Self { visit: Visit { context: walk.context.clone(), agents: fleet.agents()? }, walk, opened })
    }

    pub async fn run(self, cancels: impl Stream<Item = ()> + Unpin) -> Result<Cleanup, Error> {
        let is_dry_run = matches!(&self.walk.sequel, Some(Sequel::Sweep(sweep)) if sweep.is_dry_run);
        let transcript = self.visit.walk(self.walk, true, cancels).await.map_err(|error| self.opened.locate(error))?;
        Ok(Cleanup::new(&self.opened.run_id, is_dry_run, &transcript))
    }
}
