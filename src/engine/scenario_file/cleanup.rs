//! Compiles a file's `cleanup`.

use std::collections::HashSet;

use mcpramp_model::checks::Amount;
use mcpramp_model::step::Step;
use mcpramp_model::template::Variable;
use mcpramp_model::walk::Sweep;

use super::steps::{Compiled, Compiler, wrong};
use super::{ScenarioFile, keys};
use crate::engine::Error;
use crate::engine::yaml::Placed;

impl ScenarioFile {
    pub(in crate::engine) fn has_cleanup(&self) -> bool {
        self.keys.cleanup.is_some()
    }
}

impl Compiler<'_> {
    /// The steps that find a run's items, and the order to remove them. `None` if the file has no cleanup.
    pub(in crate::engine) fn cleanup(
        &mut self,
        run_id: &str,
        is_dry_run: bool,
    ) -> Compiled<Option<(Vec<Step>, Sweep)>> {
        let Some(Placed { value: keys::Cleanup { find, remove }, position }) = &self.file.keys.cleanup else {
            return Ok(None);
        };
        // A cleanup comes long after its run, and has nothing that setup captured.
        self.scope.captured.clear();
        let [next_slot, items_slot] = ["next", "items"].map(|name| self.scope.capture(name).map_err(Error::Input));
        let (next_slot, items_slot) = (next_slot?, items_slot?);
        self.scope.captured.pop();
        self.scope.pinned = vec![next_slot, items_slot];
        let mut steps = self.steps(find, &mut HashSet::new())?;
        let last_captures = steps.last_mut().map_or(&mut [][..], |step| &mut step.captures);
        if !last_captures.iter().any(|capture| capture.slot == items_slot) {
            return Err(wrong(
                "the last step of `find` does not capture `items`",
                "Add capture: {items: $.items}.",
                find.last().map_or(*position, |step| step.position),
            ));
        }
        for capture in last_captures {
            capture.amount = [(items_slot, Amount::All), (next_slot, Amount::AtMostOne)]
                .into_iter()
                .find(|(slot, _)| *slot == capture.slot)
                .map_or(capture.amount, |(_, amount)| amount);
        }
        let item_slot = self.scope.capture("item").map_err(Error::Input)?;
        let step = self.step(remove)?;
        if !step.variables().any(|variable| matches!(variable, Variable::Slot { slot, .. } if *slot == item_slot)) {
            return Err(wrong(
                "`remove` does not use ${item}, so it could remove anything",
                "Name the item, like /tickets/${item.id}.",
                remove.position,
            ));
        }
        Ok(Some((steps, Sweep { run_id: run_id.into(), items_slot, next_slot, item_slot, remove: step, is_dry_run })))
    }
}
