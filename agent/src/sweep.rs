//! Removes what a run left on the target.

use std::collections::HashSet;

use futures_util::{StreamExt, stream};
use mcpramp_model::checks::Seen;
use mcpramp_model::limits;
use mcpramp_model::measure::{ErrorClass, Failure};
use mcpramp_model::mistake::folded;
use mcpramp_model::walk::{StepRecord, Sweep, Swept};
use serde_json::Value;
use serde_json::value::RawValue;

use crate::executor::Executor;
use crate::sequence::Program;
use crate::step::{Draft, State};
use crate::walk::Scribe;

const REMOVALS_AT_ONCE: usize = 8;
/// Whole names, since a last page may well have the like of `nextSyncToken`.
const CURSORS: &[&str] = &[
    "next",
    "nextcursor",
    "nextlink",
    "nextoffset",
    "nextpage",
    "nextpagetoken",
    "nexttoken",
    "nexturl",
    "@odata.nextlink",
];
/// These have the last word in their object, since some lists give a cursor even on their last page.
const FLAGS: &[&str] = &["hasmore", "hasnext", "hasnextpage"];

struct Sweeper<'a> {
    order: &'a Sweep,
    program: &'a Program,
    executor: &'a Executor,
    /// The requests, with their header values, that remove the items seen. Other members may change between listings.
    seen: HashSet<(String, Vec<Vec<u8>>)>,
    swept: Swept,
}

/// The program ends with the step that lists and the step that removes.
pub(crate) async fn sweep(
    order: &Sweep,
    first_page: &StepRecord,
    program: &Program,
    executor: &Executor,
    state: &mut State<'_>,
) -> Swept {
    let mut sweeper = Sweeper { order, program, executor, seen: HashSet::new(), swept: Swept::default() };
    sweeper.swept.failure = sweeper.sweep(first_page.clone(), state).await.err();
    sweeper.swept
}

impl Sweeper<'_> {
    /// Pages shift as items go, so all are read before any is removed. And a list may show only its first items, so it
    /// is read again until it has nothing new.
    async fn sweep(&mut self, mut first_page: StepRecord, state: &mut State<'_>) -> Result<(), Failure> {
        loop {
            let mut fresh = Vec::new();
            let last_page = self.read_pages(first_page, state, &mut fresh).await;
            let is_last_round = fresh.is_empty() || self.order.is_dry_run;
            let (sweeper, shared) = (&*self, &*state);
            let removals = stream::iter(fresh)
                .map(|(request, item)| async move { (request, sweeper.remove(item, shared).await.err()) });
            let removed: Vec<_> = removals.buffered(REMOVALS_AT_ONCE).collect().await;
            self.swept.items.extend(removed);
            if is_last_round || last_page.is_err() {
                return check_is_last(&last_page?);
            }
            state.values.set(self.order.next_slot, None);
            first_page = self.list(state).await?;
        }
    }

    /// Returns the last page.
    async fn read_pages(
        &mut self,
        mut page: StepRecord,
        state: &mut State<'_>,
        fresh: &mut Vec<(String, String)>,
    ) -> Result<StepRecord, Failure> {
        let mut cursors = HashSet::new();
        self.swept.others = 0;
        while let Some(cursor) = self.read_page(state, fresh) {
            let endless = |reason: &str| Failure {
                class: ErrorClass::Protocol,
                message: format!("the pages have no end: {reason}"),
            };
            if !cursors.insert(cursor) {
                return Err(endless("`next` came twice"));
            }
            if cursors.len() == limits::CLEANUP_PAGES {
                return Err(endless(&format!("there are over {}", limits::CLEANUP_PAGES)));
            }
            page = self.list(state).await?;
        }
        Ok(page)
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
                // Each item's own secrets, since those of all pages together could be very many.
                let mut secrets = state.secrets(&self.program.tokens);
                secrets.add_named_in(&serde_json::from_str(item).unwrap_or_default());
                fresh.push((secrets.redactor().redact(&request).into(), item.into()));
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
        self.run(self.program.steps.len() - 1, &mut own).await.map(drop)
    }

    async fn list(&self, state: &mut State<'_>) -> Result<StepRecord, Failure> {
        self.run(self.program.steps.len() - 2, state).await
    }

    async fn run(&self, index: usize, state: &mut State<'_>) -> Result<StepRecord, Failure> {
        let mut scribe = Scribe::new(self.program);
        self.program.run(index..index + 1, self.executor, state, self.executor.clock.now(), &mut scribe).await;
        let mut record = scribe.records.pop().unwrap_or_default();
        record.failure.take().map_or(Ok(record), Err)
    }
}

/// A `next` that is mistyped or left out finds nothing, as it does on a last page. Only the page can tell them apart.
fn check_is_last(page: &StepRecord) -> Result<(), Failure> {
    let seen =
        page.reply.as_ref().map_or_else(|| Seen::mcp(&page.result), |reply| Seen::http(reply.body.as_bytes(), &[]));
    let is_link_to_more =
        |(name, value): &(String, String)| name == "link" && value.replace('"', "").contains("rel=next");
    let link =
        page.reply.iter().flat_map(|reply| &reply.headers).any(is_link_to_more).then(|| "the header Link".into());
    let Some(sign) = seen.json().and_then(|json| sign_of_more("$", json)).or(link) else { return Ok(()) };
    let message =
        format!("{sign} tells of a further page, but `next` has no value; capture the next page's cursor as `next`");
    Err(Failure { class: ErrorClass::Capture, message })
}

/// The path of a member that tells of a further page. The items are in a list, and are not looked into.
fn sign_of_more(path: &str, json: &Value) -> Option<String> {
    let members = json.as_object()?;
    let named = |names: &'static [&str]| members.iter().filter(move |(name, _)| names.contains(&folded(name).as_str()));
    let is_set = |value: &Value| value.as_u64() > Some(0) || value.as_str().is_some_and(|text| !text.is_empty());
    let own = match named(FLAGS).find(|(_, value)| value.is_boolean()) {
        Some((name, has_more)) => return (*has_more == true).then(|| format!("{path}.{name}")),
        None => named(CURSORS).find(|(_, value)| is_set(value)).map(|(name, _)| format!("{path}.{name}")),
    };
    own.or_else(|| members.iter().find_map(|(name, value)| sign_of_more(&format!("{path}.{name}"), value)))
}
