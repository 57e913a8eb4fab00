//! What a server must offer, which needs no load to find out.

use mcpramp_model::mistake::Mistake;
use mcpramp_model::quantity::parse_count;
use mcpramp_model::template::Scope;
use mcpramp_report::text::count;
use mcpramp_report::{Check, CheckStatus, Inspection, Offer};

use super::file::read;
use super::keys::Expect;
use crate::engine::yaml::Texts;

pub(super) struct Expectations {
    tools: Vec<String>,
    resources: Vec<String>,
    prompts: Vec<String>,
    schemas_valid: bool,
    tool_list_tokens: Option<u64>,
}

impl Expect {
    pub(super) fn is_empty(&self) -> bool {
        let mut names = [&self.tools, &self.resources, &self.prompts].into_iter().flatten().flat_map(Texts::texts);
        names.next().is_none() && self.schemas_valid != Some(true) && self.tool_list_tokens.is_none()
    }
}

/// A resource goes by its URI or by its name.
pub(super) fn presence(name: String, wanted: &str, offers: &[Offer]) -> Check {
    let is_there = offers.iter().any(|offer| offer.cost.name == wanted || offer.definition["name"] == wanted);
    Check::new(name, "present", if is_there { "present" } else { "missing" }, CheckStatus::of(is_there))
}

impl Expectations {
    pub(super) fn new(expect: &Expect, scope: &mut Scope) -> Result<Self, Mistake> {
        let [tools, resources, prompts] = [&expect.tools, &expect.resources, &expect.prompts]
            .map(|key| key.iter().flat_map(Texts::texts).map(|text| text.value).collect());
        let tool_list_tokens = read(&expect.tool_list_tokens, scope, parse_count)?;
        Ok(Self { tools, resources, prompts, schemas_valid: expect.schemas_valid == Some(true), tool_list_tokens })
    }

    pub(super) fn judge(&self, found: &Inspection) -> Vec<Check> {
        let kinds = [
            ("tools", &self.tools, &found.tools),
            ("resources", &self.resources, &found.resources),
            ("prompts", &self.prompts, &found.prompts),
        ];
        let present = kinds.into_iter().flat_map(|(kind, names, offers)| {
            names.iter().map(move |name| presence(format!("{kind}/{name}"), name, offers))
        });
        let schemas = self.schemas_valid.then(|| {
            let tools = found.tools.iter().filter(|tool| self.tools.is_empty() || self.tools.contains(&tool.cost.name));
            let problems: Vec<_> =
                tools.filter_map(|tool| Some(format!("{}: {}", tool.cost.name, tool.problems.first()?))).collect();
            let actual = if problems.is_empty() { "valid".into() } else { problems.join("; ") };
            Check::new("schemasValid", "valid", actual, CheckStatus::of(problems.is_empty()))
        });
        let tokens = found.discovery.tools_list.tokens;
        let budget = self.tool_list_tokens.map(|limit| {
            Check::new(
                "toolListTokens",
                format!("toolListTokens<={limit}"),
                count(tokens),
                CheckStatus::of(tokens <= limit),
            )
        });
        present.chain(schemas).chain(budget).collect()
    }
}
