//! What the first walk learns about a server.

use serde_json::Value;

use crate::measure::TransportTally;
use crate::mistake::{Mistake, suggest};
use crate::rows::Rows;
use crate::step::{Action, Input, List, Request, Step};
use crate::target::{Capability, Revision, Target};
use crate::template::Template;
use crate::tool::{HeaderParam, Tool};
use crate::walk::{Leg, Opening, Transcript};

#[derive(Clone, Debug)]
pub struct Discovery {
    pub opening: Opening,
    pub tools: Vec<Tool>,
    listings: Vec<Listing>,
    pub transport: TransportTally,
}

#[derive(Clone, Debug)]
struct Listing {
    list: List,
    items: Vec<Value>,
    /// With the items moved out of them.
    pages: Vec<Leg>,
}

impl Discovery {
    /// Reads the transcript of a walk through these lists. One that the server does not declare may fail.
    pub fn new(lists: &[List], transcript: Transcript) -> Result<Self, Mistake> {
        let Transcript { mut openings, steps, transport, .. } = transcript;
        let opening = openings.pop().ok_or_else(|| Mistake::new("no MCP server was opened", "Name one."))?;
        let (mut listings, mut tools) = (Vec::new(), Vec::new());
        for (&list, mut step) in lists.iter().zip(steps) {
            // Servers that have resources often lack the method for templates.
            let is_declared =
                opening.leg.result["capabilities"].get(list.capability()).is_some() && list != List::ResourceTemplates;
            if let Some(failure) =
                step.failure.filter(|failure| is_declared || !failure.class.is_answer_of_the_protocol())
            {
                return Err(Mistake::new(format!("{} failed: {failure}", list.method()), "Check the server's log."));
            }
            let listed = step.legs.iter_mut().filter_map(|page| page.result.get_mut(list.member())?.as_array_mut());
            let mut items: Vec<_> = listed.flat_map(std::mem::take).collect();
            if list == List::Tools {
                tools.extend(items.drain(..).filter_map(Tool::new));
            }
            listings.push(Listing { list, items, pages: step.legs });
        }
        Ok(Self { opening, tools, listings, transport })
    }

    fn listing(&self, list: List) -> Option<&Listing> {
        self.listings.iter().find(|listing| listing.list == list)
    }

    /// Of any list but the tools.
    pub fn items(&self, list: List) -> &[Value] {
        self.listing(list).map_or(&[], |listing| &listing.items)
    }

    pub fn pages(&self, list: List) -> &[Leg] {
        self.listing(list).map_or(&[], |listing| &listing.pages)
    }

    pub fn tool(&self, name: &str) -> Result<&Tool, Mistake> {
        self.tools.iter().find(|tool| tool.name == name).ok_or_else(|| {
            let known: Vec<_> = self.tools.iter().map(|tool| tool.name.as_str()).collect();
            Mistake::new(format!("the server has no tool named `{name}`"), suggest(name, &known))
        })
    }

    pub fn prompt(&self, name: &str) -> Result<&Value, Mistake> {
        let prompts = self.items(List::Prompts);
        prompts.iter().find(|prompt| prompt["name"] == name).ok_or_else(|| {
            let known: Vec<_> = prompts.iter().filter_map(|prompt| prompt["name"].as_str()).collect();
            Mistake::new(format!("the server has no prompt named `{name}`"), suggest(name, &known))
        })
    }

    /// The arguments that calls of this tool repeat in headers, or why a client must leave the tool alone.
    pub fn header_params(&self, tool: &Tool) -> Result<Vec<HeaderParam>, String> {
        let verdict = &self.opening.verdict;
        if verdict.revision.is_modern() && verdict.http.is_some() { tool.header_params() } else { Ok(Vec::new()) }
    }

    /// Checks a step against what the server offers, and fills in what only the server's definitions can tell.
    pub fn complete(&self, step: &mut Step, target: &Target) -> Result<(), Mistake> {
        self.try_to_complete(step, target).map_err(|mistake| mistake.pointing_at(step.position))
    }

    /// The rows in the types that a step's tool asks for, if it takes them whole and they have no types of their own.
    pub(crate) fn fit_rows(&self, step: &Step, rows: &Rows) -> Option<Rows> {
        let (Some(Action::Tool { name, .. }), Some(Input::Row)) = (step.action(), &step.input) else { return None };
        let tool = self.tool(name).ok()?;
        let properties: Vec<_> = tool.input_schema()["properties"].as_object()?.keys().map(String::as_str).collect();
        rows.fitted(&properties, |name| tool.takes_string(&[name.into()]))
    }

    fn try_to_complete(&self, step: &mut Step, target: &Target) -> Result<(), Mistake> {
        let Request::Mcp(action) = &mut step.request else { return Ok(()) };
        let default_input = match action {
            Action::Tool { name, header_params, requires_task } => {
                let tool = self.tool(name)?;
                *header_params = self.header_params(tool).map_err(|flaw| {
                    Mistake::new(format!("a client may not call `{name}`: {flaw}"), "Mend the tool's input schema.")
                })?;
                *requires_task = self.opening.verdict.revision == Revision::Nov2025
                    && target.capabilities.has(Capability::Tasks)
                    && tool.definition["execution"]["taskSupport"] == "required";
                if let Some(Input::Template(arguments)) = &mut step.input {
                    arguments.fit(|path| !tool.takes_string(path));
                }
                tool.sample_arguments().map_err(|missing| {
                    Mistake::new(
                        format!("`{name}` needs the argument `{missing}`, and its schema offers no value"),
                        format!(r#"Give it in the arguments, like {{"{missing}": ...}}."#),
                    )
                })
            }
            Action::Prompt { name } => Ok(self.prompt(name).map(|_| serde_json::json!({}))?),
            Action::Resource | Action::List(_) => return Ok(()),
        };
        if step.input.is_none() {
            step.input = Some(Input::Template(Template::literal(&default_input?)));
        }
        Ok(())
    }
}

/// The lists that [`Discovery::complete`] needs for these steps.
pub fn lists_needed<'a>(steps: impl IntoIterator<Item = &'a Step>) -> Vec<List> {
    let has_prompt = steps.into_iter().any(|step| matches!(step.action(), Some(Action::Prompt { .. })));
    std::iter::once(List::Tools).chain(has_prompt.then_some(List::Prompts)).collect()
}
