//! Compiles what a step expects of its reply, and what it captures from it.

use mcpramp_model::checks::{self, Amount, Capture, Expect, Source};
use mcpramp_model::mistake::Mistake;
use mcpramp_model::template::{Escape, Template, Text, Typing};

use super::fill::read;
use super::keys;
use super::steps::Compiler;
use crate::engine::yaml::{Form, Placed, Scalar};

impl Compiler<'_> {
    pub(super) fn expect(&mut self, keys: &Placed<Form<keys::Expect>>, is_mcp: bool) -> Result<Expect, Mistake> {
        let (mut expect, mut statuses) = (Expect::default(), keys.texts());
        expect.tool_error = statuses.pop_if(|word| ["error", "tool_error"].contains(&word.value.as_str())).is_some();
        if let Form::Long(long) = &keys.value {
            (expect.tool_error, statuses) =
                (long.error == Some(true), long.status.iter().flat_map(Placed::texts).collect());
            expect.contains = long
                .contains
                .as_ref()
                .map(|Scalar(text)| Template::text(text, Escape::None, self.scope))
                .transpose()?;
            for (path, value) in long.values.iter().flat_map(|values| &values.0) {
                checks::json_path(&path.value).map_err(|mistake| path.blame(mistake))?;
                expect.values.push((path.value.clone(), Template::json(&value.0, Typing::OfValues, self.scope)?));
            }
        }
        expect.statuses =
            statuses.iter().map(|status| read(status, self.scope, parse_statuses)).collect::<Result<_, _>>()?;
        match (is_mcp, expect.tool_error, expect.statuses.is_empty()) {
            (true, _, false) => {
                Err(Mistake::new("an MCP step has no status", "For a tool that should fail, write expect: error."))
            }
            (false, true, _) => {
                Err(Mistake::new("an HTTP step has no tool error", "Expect a status, like 404 or 4xx."))
            }
            _ => Ok(expect),
        }
    }

    pub(super) fn capture(
        &mut self,
        name: &Text,
        keys: &Placed<Form<keys::Capture>>,
        is_mcp: bool,
    ) -> Result<Capture, Mistake> {
        let text = |key: &Option<Scalar>| key.as_ref().map(|Scalar(text)| text.clone());
        let (path, header, regex, all) = match (&keys.value, keys.texts().as_slice()) {
            (Form::Long(long), _) => (text(&long.path), text(&long.header), text(&long.regex), long.all == Some(true)),
            (_, [path]) => (Some(path.clone()), None, None, false),
            _ => (None, None, None, false),
        };
        regex
            .iter()
            .try_for_each(|regex| checks::regex(&regex.value).map(drop).map_err(|mistake| regex.blame(mistake)))?;
        let source = match (path, header) {
            (Some(path), None) => checks::json_path(&path.value)
                .map(|_| Source::JsonPath(path.value.clone()))
                .map_err(|mistake| path.blame(mistake))?,
            (None, Some(_)) if is_mcp => {
                return Err(Mistake::new("an MCP step has no headers", "Capture by a JSONPath or a regex."));
            }
            (None, Some(header)) => Source::Header(header.value.to_lowercase()),
            (None, None) if regex.is_some() => Source::Text,
            _ => {
                return Err(Mistake::new(
                    "a capture has one source",
                    "Write a JSONPath like $.id, or {header: NAME}, or {regex: PATTERN}.",
                ));
            }
        };
        let slot = self.scope.capture(&name.value).map_err(|mistake| name.blame(mistake))?;
        Ok(Capture {
            name: name.value.clone(),
            slot,
            source,
            regex: regex.map(|regex| regex.value),
            amount: if all { Amount::All } else { Amount::One },
        })
    }
}

/// `201`, or `4xx`.
fn parse_statuses(text: &str) -> Result<std::ops::RangeInclusive<u16>, Mistake> {
    let range = match text.to_lowercase().strip_suffix("xx") {
        Some(hundreds) => {
            hundreds.parse::<u8>().ok().map(|hundreds| u16::from(hundreds) * 100).map(|first| first..=first + 99)
        }
        None => text.parse().ok().map(|status| status..=status),
    };
    range.filter(|range| (200..600).contains(range.start())).ok_or_else(|| {
        Mistake::new(format!("`{text}` is not a status"), "Write it like 201 or 4xx, or write the word error.")
    })
}
