//! Calls that take more than one round trip: pages, requests for input, and tasks.

use std::collections::HashSet;
use std::rc::Rc;
use std::time::Duration;

use mcpramp_model::limits;
use mcpramp_model::measure::ErrorClass;
use serde_json::{Map, Value, json};

use super::dialect::Dialect;
use super::link::Link;
use super::message::{self, Answer};
use super::operation::Operation;
use super::outline::ResultType;
use super::session::Reply;
use crate::call_log::{CallLog, Keep};
use crate::fault::Fault;

const DEFAULT_POLL_INTERVAL: Duration = Duration::from_millis(500);
const SHORTEST_POLL_INTERVAL: Duration = Duration::from_millis(10);

/// One logical call.
pub(super) struct Rounds<'a> {
    pub(super) link: &'a Rc<Link>,
    pub(super) dialect: &'a Dialect,
    pub(super) operation: &'a Operation,
    pub(super) input: &'a [u8],
    pub(super) log: &'a mut CallLog,
    /// Of all the responses so far.
    pub(super) bytes: u64,
}

impl Rounds<'_> {
    async fn exchange(&mut self, operation: &Operation, input: &[u8], additions: &str) -> Result<Answer, Fault> {
        let answer = self.link.exchange(operation, input, additions, self.log).await?;
        self.bytes += answer.bytes;
        Ok(answer)
    }

    /// Goes on from a first answer that was not the last.
    pub(super) async fn finish(mut self, mut answer: Answer) -> Result<Reply, Fault> {
        for round in 1..=limits::INPUT_ROUNDS {
            let interim = match answer.result_type {
                ResultType::Complete => return self.read_remaining_pages(answer).await,
                _ => answer.result.take().unwrap_or_default(),
            };
            if answer.result_type == ResultType::Task {
                let outcome = self.follow_task(*interim).await?;
                let result = outcome.result.filter(|_| self.log.keep != Keep::Nothing);
                return Reply::new(Answer { bytes: self.bytes, result, ..outcome });
            }
            if round == limits::INPUT_ROUNDS {
                break;
            }
            let mut additions = String::new();
            if let Some(requests) = interim["inputRequests"].as_object().filter(|requests| !requests.is_empty()) {
                additions = self.input_responses(requests.iter())?;
            }
            // Echoed only if this very result had one.
            if let Some(state) = interim.get("requestState").filter(|state| !state.is_null()) {
                additions += &format!(r#","requestState":{state}"#);
            }
            if additions.is_empty() {
                return Err(Fault::protocol("the server requires input, but has neither requests nor state"));
            }
            answer = self.exchange(self.operation, self.input, &additions).await?;
        }
        Err(Fault::protocol(format!("the server still requires input after {} rounds", limits::INPUT_ROUNDS)))
    }

    fn input_responses<'a>(&self, requests: impl Iterator<Item = (&'a String, &'a Value)>) -> Result<String, Fault> {
        let respond = |(key, request): (&String, &Value)| {
            let response = self.operation.answers.respond(
                Some(key),
                request["method"].as_str().unwrap_or_default(),
                &request["params"],
            );
            Ok((
                key.clone(),
                response
                    .ok_or_else(|| Fault::protocol(format!("the server asks for the unknown {}", request["method"])))?,
            ))
        };
        Ok(format!(
            r#","inputResponses":{}"#,
            Value::Object(requests.map(respond).collect::<Result<Map<_, _>, Fault>>()?)
        ))
    }

    async fn read_remaining_pages(&mut self, mut page: Answer) -> Result<Reply, Fault> {
        let (mut cursors, mut content) = (HashSet::new(), page.content);
        while let Some(cursor) = page.next_cursor.take().filter(|_| self.operation.is_list()) {
            let additions = format!(r#","cursor":{}"#, json!(cursor));
            if !cursors.insert(cursor) {
                return Err(Fault::protocol("the list goes in a circle: a cursor came twice"));
            }
            if cursors.len() == limits::LIST_PAGES {
                return Err(Fault::protocol(format!("the list has more than {} pages", limits::LIST_PAGES)));
            }
            let earlier = page.result;
            page = self.exchange(self.operation, self.input, &additions).await?;
            if page.result_type != ResultType::Complete {
                return Err(Fault::protocol("a page of a list is not complete"));
            }
            content = content.zip(page.content).map(|(mut sum, more)| {
                sum += more;
                sum
            });
            if let Some((earlier, later)) = earlier.zip(page.result.as_deref_mut()) {
                prepend_items(*earlier, later);
            }
        }
        Reply::new(Answer { bytes: self.bytes, content, ..page })
    }

    /// Polls at the server's pace, and returns the task's result as if the call itself had given it.
    async fn follow_task(&mut self, mut state: Value) -> Result<Answer, Fault> {
        let is_modern = self.dialect.revision.is_modern();
        if !is_modern {
            state = state["task"].take();
        }
        let id = state["taskId"].as_str().ok_or_else(|| Fault::protocol("a task has no id"))?.to_owned();
        let (dialect, answers) = (self.dialect, &self.operation.answers);
        let [get, update, fetch, cancel] = ["tasks/get", "tasks/update", "tasks/result", "tasks/cancel"]
            .map(|method| Operation::on_task(method, &id, dialect, answers));
        let mut open = OpenTask { link: self.link, cancel: Some(cancel) };
        let (mut interval, mut answered) = (DEFAULT_POLL_INTERVAL, HashSet::new());
        let mut polled: Option<Answer> = None;
        let outcome = loop {
            let status = state["status"].as_str().unwrap_or_default();
            match (status, polled) {
                ("cancelled", _) => break Err(Fault::new(ErrorClass::ToolError, "the server cancelled the task")),
                // This waits for the end, and the server's requests come on its stream.
                ("completed" | "failed" | "input_required", _) if !is_modern => {
                    break self.exchange(&fetch, b"", "").await;
                }
                ("completed" | "failed", Some(poll)) => break message::answer_in_task(state, poll, self.log.keep),
                // The handle itself does not hold the outcome.
                ("completed" | "failed", None) => {}
                ("working" | "input_required", _) => {
                    let requests = state["inputRequests"].as_object().into_iter().flatten();
                    let fresh: Vec<_> = requests.filter(|(key, _)| answered.insert((*key).clone())).collect();
                    if !fresh.is_empty() {
                        self.exchange(&update, b"", &self.input_responses(fresh.into_iter())?).await?;
                    }
                    let asked = state["pollIntervalMs"].as_f64().or(state["pollInterval"].as_f64());
                    interval = asked.map_or(interval, |millis| Duration::from_millis(millis as u64));
                    tokio::time::sleep(interval.clamp(SHORTEST_POLL_INTERVAL, limits::DURATION)).await;
                }
                _ => return Err(Fault::protocol(format!("a task has the unknown status {}", state["status"]))),
            }
            let mut poll = self.exchange(&get, b"", "").await?;
            state = *poll.result.take().unwrap_or_default();
            polled = Some(poll);
        };
        open.cancel = None;
        outcome
    }
}

/// Makes one list of two pages.
fn prepend_items(mut earlier: Value, later: &mut Value) {
    for (member, items) in later.as_object_mut().into_iter().flatten() {
        if let (Some(Value::Array(before)), Value::Array(after)) = (earlier.get_mut(member), items) {
            before.append(after);
            std::mem::swap(before, after);
        }
    }
}

/// A task outlives its connection, so one that is given up has to be cancelled by name.
struct OpenTask<'a> {
    link: &'a Rc<Link>,
    cancel: Option<Operation>,
}

impl Drop for OpenTask<'_> {
    fn drop(&mut self) {
        if let Some(cancel) = self.cancel.take() {
            self.link.exchange_later(cancel);
        }
    }
}
