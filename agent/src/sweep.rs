//! Removes what a run left on the target.

use std::collections::HashSet;

use futures_util::{StreamExt, stream};
use mcpramp_model::limits;
use mcpramp_model::measure::{ErrorClass, Failure};
use mcpramp_model::walk::{Sweep, Swept};
use serde_json::value::RawValue;

use crate::executor::Executor;
use crate::sequence::Program;
use crate::step::{Draft, State};
use crate::walk::Scribe;

const REMOVALS_AT_ONCE: usize = 8;

struct Sweeper<'a> {
    order: &'a Sweep,
    program: &'a Program,
    executor: &'a Executor,
    /// The requests, with their header values, that remove the items seen. Other members may change between listings.
    seen: HashSet<(String, Vec<Vec<u8>>)>,
    swept: Swept,
}

/// The program ends with the step that lists and the step that removes. The first page has been listed.
pub(crate) async fn sweep(order: &Sweep, program: &Program, executor: &Executor, state: &mut State<'_>) -> Swept {
    let mut sweeper = Sweeper { order, program, executor, seen: HashSet::new(), swept: Swept::default() };
    sweeper.swept.failure = sweeper.sweep(state).await.err();
    sweeper.swept
}

impl Sweeper<'_> {
    /// Pages shift as items go, so all are read before any is removed. And a list may show only its first items, so it
    /// is read again until it has nothing new.
    async fn sweep(&mut self, state: &mut State<'_>) -> Result<(), Failure> {
        loop {
            let (mut fresh, mut cursors) = (Vec::new(), HashSet::new());
            self.swept.others = 0;
            let listed = async {
                while let Some(cursor) = self.read_page(state, &mut fresh) {
                    if !cursors.insert(cursor) || cursors.len() == 100 * limits::LIST_PAGES {
                        return Err(Failure {
                            class: ErrorClass::Protocol,
                            message: "the pages have no end: `next` came twice".into(),
                        });
                    }
                    self.run(self.program.steps.len() - 2, state).await?;
                }
                Ok(())
            };
            let listed = listed.await;
            let is_last_round = fresh.is_empty() || self.order.is_dry_run;
            let (sweeper, shared) = (&*self, &*state);
            let removals = stream::iter(fresh)
                .map(|(request, item)| async move { (request, sweeper.remove(item, shared).await.err()) });
            let removed: Vec<_> = removals.buffered(REMOVALS_AT_ONCE).collect().await;
            self.swept.items.extend(removed);
            if is_last_round || listed.is_err() {
                return listed;
            }
            state.values.set(self.order.next_slot, None);
            self.run(self.program.steps.len() - 2, state).await?;
        }
    }

    /// Adds the run's items that are new, each with the request that removes it. Returns the cursor of the next page.
    fn read_page(&mut self, state: &mut State<'_>, fresh: &mut Vec<(String, String)>) -> Option<String> {
        let (page, remove) = (state.values.get(self.order.items_slot)?.to_owned(), self.program.steps.last()?);
        for item in serde_json::from_str::<Vec<&RawValue>>(&page).unwrap_or_default().into_iter().map(RawValue::get) {
            if !item.contains(&self.order.run_id) {
                self.swept.others += 1;
                continue;
            }
            state.values.set(self.order.item_slot, Some(item.into()));
            let request = remove.draft(state).map(|()| remove.describe(state));
            let request = request.map_or_else(
                |_| item.into(),
                |request| format!("{} {}", request.line, request.body).trim_end().to_owned(),
            );
            if self.seen.insert((request.clone(), state.draft.header_values.clone())) {
                fresh.push((request, item.into()));
            }
        }
        state.values.set(self.order.items_slot, None);
        state.values.get(self.order.next_slot).filter(|cursor| !["\"\"", "false"].contains(cursor)).map(String::from)
    }

    async fn remove(&self, item: String, state: &State<'_>) -> Result<(), Failure> {
        if self.order.is_dry_run {
            return Ok(());
        }
        let mut own = State { values: state.values.clone(), draft: &mut Draft::default(), ..*state };
        own.values.set(self.order.item_slot, Some(item));
        self.run(self.program.steps.len() - 1, &mut own).await
    }

    async fn run(&self, index: usize, state: &mut State<'_>) -> Result<(), Failure> {
        let mut scribe = Scribe::new(self.program);
        self.program.run(index..index + 1, self.executor, state, self.executor.clock.now(), &mut scribe).await;
        scribe.records.pop().and_then(|record| record.failure).map_or(Ok(()), Err)
    }
}
