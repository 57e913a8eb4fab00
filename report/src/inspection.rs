//! What a server offers, and what each definition costs a model.

use std::fmt::{self, Display, Formatter};

use mcpramp_model::discovery;
use mcpramp_model::secrets::Redactor;
use mcpramp_model::step::List;
use mcpramp_model::tokens::TokenMethod;
use mcpramp_model::tool::Tool;
use serde::Serialize;
use serde_json::Value;

use crate::contact::{Cost, Discovery, Server};
use crate::table::Align::{Left, Right};
use crate::table::{Table, write_labelled};
use crate::text::{clipped, count, counted, printable};

#[derive(Clone, Debug, Serialize)]
pub struct Inspection {
    pub server: Server,
    pub capabilities: Value,
    /// What the server tells a model about itself.
    pub instructions: Option<Offer>,
    pub token_method: String,
    pub discovery: Discovery,
    pub tools: Vec<Offer>,
    pub resources: Vec<Offer>,
    pub resource_templates: Vec<Offer>,
    pub prompts: Vec<Offer>,
    /// Whether no tool has a problem.
    pub schemas_valid: bool,
}

#[derive(Clone, Debug, Serialize)]
pub struct Offer {
    #[serde(flatten)]
    pub cost: Cost,
    /// What is wrong with its schemas.
    pub problems: Vec<String>,
    pub definition: Value,
}

impl Inspection {
    pub fn new(
        found: &discovery::Discovery,
        method: TokenMethod,
        redactor: &Redactor,
        problems: impl Fn(&Tool) -> Vec<String>,
    ) -> Self {
        let (greeting, discovery) = (&found.opening.leg.result, Discovery::new(found, method, redactor));
        let offer = |name: &str, text: &str, definition: &Value| Offer {
            cost: Cost::new(name, text, method, redactor),
            problems: Vec::new(),
            definition: redactor.redact_json(definition),
        };
        let offers = |list, key: &str| {
            found
                .items(list)
                .iter()
                .map(|item| offer(item[key].as_str().unwrap_or_default(), &item.to_string(), item))
                .collect()
        };
        let tool = |(tool, cost): (&Tool, &Cost)| Offer {
            cost: cost.clone(),
            problems: problems(tool).iter().map(|problem| redactor.redact(problem).into()).collect(),
            definition: redactor.redact_json(&tool.definition),
        };
        let tools: Vec<_> = found.tools.iter().zip(&discovery.tools_list.definitions).map(tool).collect();
        Self {
            server: Server::new(&found.opening, redactor),
            capabilities: redactor.redact_json(&greeting["capabilities"]),
            instructions: greeting["instructions"]
                .as_str()
                .map(|text| offer("instructions", text, &greeting["instructions"])),
            token_method: method.to_string(),
            discovery,
            schemas_valid: tools.iter().all(|tool| tool.problems.is_empty()),
            tools,
            resources: offers(List::Resources, "uri"),
            resource_templates: offers(List::ResourceTemplates, "uriTemplate"),
            prompts: offers(List::Prompts, "name"),
        }
    }
}

/// The names of a tool's or a prompt's arguments, with a question mark after each that is optional.
fn arguments(definition: &Value) -> String {
    let (schema, mark) =
        (&definition["inputSchema"], |name: &str, is_required| format!("{name}{}", if is_required { "" } else { "?" }));
    let is_required =
        |name: &str| schema["required"].as_array().is_some_and(|required| required.iter().any(|item| item == name));
    let of_tool = schema["properties"].as_object().into_iter().flatten().map(|(name, _)| mark(name, is_required(name)));
    let of_prompt = definition["arguments"].as_array().into_iter().flatten();
    let of_prompt =
        of_prompt.filter_map(|argument| Some(mark(argument["name"].as_str()?, argument["required"] == true)));
    of_tool.chain(of_prompt).collect::<Vec<_>>().join(" ")
}

fn write_offers(
    f: &mut Formatter<'_>,
    titles: [&str; 3],
    offers: &[Offer],
    details: impl Fn(&Value) -> [String; 2],
) -> fmt::Result {
    let [kind, first, second] = titles;
    let mut table = Table::new([(kind, Left), ("Bytes", Right), ("~Tokens", Right), (first, Left), (second, Left)]);
    for Offer { cost, definition, .. } in offers {
        let [first, second] = details(definition);
        // The name is what a user copies into the next command, so it is never cut.
        table.push([
            printable(&cost.name),
            count(cost.bytes),
            count(cost.tokens),
            clipped(&first, 24),
            clipped(&second, 40),
        ]);
    }
    if offers.is_empty() { Ok(()) } else { table.write_apart(f) }
}

impl Display for Inspection {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let [cold_start, tool_list] = self.discovery.lines(&self.server);
        write_labelled(f, "Server", &self.server.to_string())?;
        write_labelled(f, "Declares", &printable(&self.discovery.discover.capabilities.join(", ")))?;
        write_labelled(f, "Cold start", &cold_start)?;
        write_labelled(f, "Tool list", &tool_list)?;
        if let Some(Offer { cost, .. }) = &self.instructions {
            write_labelled(f, "", &format!("and ~{} of instructions", counted(cost.tokens, "token")))?;
        }
        let text = |definition: &Value, key: &str| definition[key].as_str().unwrap_or_default().to_owned();
        let read_only =
            |tool: &Value| if tool["annotations"]["readOnlyHint"] == true { "yes" } else { "no" }.to_owned();
        write_offers(f, ["Tool", "Read-only", "Arguments"], &self.tools, |tool| [read_only(tool), arguments(tool)])?;
        for (kind, offers) in [("Resource", &self.resources), ("Resource template", &self.resource_templates)] {
            write_offers(f, [kind, "Type", ""], offers, |resource| [text(resource, "mimeType"), String::new()])?;
        }
        write_offers(f, ["Prompt", "Arguments", ""], &self.prompts, |prompt| [arguments(prompt), String::new()])?;
        writeln!(f)?;
        for Offer { cost, problems, .. } in &self.tools {
            problems.iter().try_for_each(|problem| {
                write_labelled(f, "INVALID", &clipped(&format!("{}: {problem}", cost.name), 400))
            })?;
        }
        writeln!(f, "{}~ {}", if self.schemas_valid { "Every schema is valid.   " } else { "" }, self.token_method)
    }
}
