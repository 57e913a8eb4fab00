//! What YAML makes of a value without quotes, where that is not what its author sees.

use std::collections::BTreeMap;

use mcpramp_model::mistake::{Mistake, Position};
use serde_saphyr::granit_parser::{Event, Marker, Parser};

/// Below these, a null is a value like any other.
const HOLD_JSON: [&str; 5] = ["answers", "args", "json", "params", "values"];
/// These are empty once all their entries have been commented out. Not `steps`, since tools would be chosen instead.
const HOLD_ENTRIES: &[&str] = &[
    "agent",
    "agents",
    "capture",
    "cleanup",
    "defaults",
    "env",
    "expect",
    "fail_on",
    "form",
    "header",
    "headers",
    "latency",
    "prompts",
    "query",
    "resources",
    "setup",
    "stage",
    "stages",
    "teardown",
    "tools",
];

/// How each scalar that may be a number was written.
pub(super) type Spellings = BTreeMap<Position, String>;

enum Within {
    List,
    /// With the key whose value comes next, if one does.
    Map(Option<(String, Position)>),
}

fn position(marker: Marker) -> Position {
    Position { line: marker.line() as u32, column: marker.col() as u32 + 1 }
}

/// The text must be valid YAML. A key without a value is refused, since it would read as one that was left out.
pub(super) fn scan(text: &str) -> Result<Spellings, Mistake> {
    let (lines, mut path, mut spellings) = (Vec::from_iter(text.lines()), Vec::new(), Spellings::new());
    for (event, span) in Parser::new_from_str(text).map_while(Result::ok) {
        let (at, mut scalar) = (position(span.start), String::new());
        match event {
            Event::MappingStart { .. } | Event::SequenceStart { .. } => {
                path.push(if matches!(event, Event::MappingStart { .. }) { Within::Map(None) } else { Within::List });
                continue;
            }
            Event::MappingEnd { .. } | Event::SequenceEnd { .. } => _ = path.pop(),
            Event::Scalar { value, .. }
                if value == "~" && span.slice(text).is_none_or(|written| !written.contains('~')) =>
            {
                check_empty(&path, at, &lines)?
            }
            Event::Scalar { value, .. } => scalar = value.into(),
            Event::Alias { .. } => {}
            _ => continue,
        }
        if scalar.starts_with(|first: char| first.is_ascii_digit() || "+-.TF".contains(first)) {
            spellings.insert(at, scalar.clone());
        }
        if let Some(Within::Map(key)) = path.last_mut() {
            *key = key.is_none().then_some((scalar, at));
        }
    }
    Ok(spellings)
}

fn check_empty(path: &[Within], at: Position, lines: &[&str]) -> Result<(), Mistake> {
    let key_of = |within| if let &Within::Map(Some((ref key, at))) = within { Some((key.as_str(), at)) } else { None };
    let own_key = path.last().and_then(key_of);
    let at = own_key.map_or(at, |(_, at)| at);
    // Such a value cannot stand between brackets, so its key or its dash begins the line.
    let line = lines.get(at.line as usize - 1).map_or("", |line| line.trim_start_matches([' ', '-']));
    let value = if own_key.is_some() { line.split_once(": ").map_or("", |(_, value)| value) } else { line };
    let is_hashtag = value.trim_start().strip_prefix('#').is_some_and(|word| word.starts_with(char::is_alphanumeric));
    let is_json = path.iter().filter_map(key_of).any(|(key, _)| HOLD_JSON.contains(&key));
    let mistake = match own_key {
        Some((key, _)) if !is_json && HOLD_ENTRIES.contains(&key) => return Ok(()),
        _ if is_hashtag => Mistake::new(
            "the # begins a comment, which leaves no value",
            "Put quotes around a value that begins with #, or a space after the # of a comment.",
        ),
        Some((key, _)) if !is_json => Mistake::new(format!("`{key}` has no value"), "Give it one, or remove the key."),
        _ => return Ok(()),
    };
    Err(mistake.pointing_at(Some(at)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_that_has_gone_missing_is_refused_unless_it_may_be_meant() {
        for (text, refusal) in [
            ("latency:\n- id: a\n  p95:\n  p99: 5\n", Some(("`p95` has no value", 3))),
            ("steps: [{get: /, bearer: }]", Some(("`bearer` has no value", 1))),
            ("a: &a [1]\nb: *a\nc:", Some(("`c` has no value", 3))),
            ("args:\n  channel: #general\n  b: 1\n", Some(("the # begins", 2))),
            ("args:\n  channels:\n  - a\n  - #general\n  - b\n", Some(("the # begins", 4))),
            ("headers:\n  # a: b\nparams:\n  tenant: # asked for\nargs: {a: [{b: }]}\n", None),
            ("headers: #none yet\nstages:\n#  - 1s:1\njson: {a: 'issue #12', b: }\n", None),
            ("bearer: ~\nname: '~'\nseed: null\nheaders: #all of them\n  a: b\n", None),
        ] {
            let found = scan(text).err().map(|mistake| (mistake.cause, mistake.position.unwrap().line));
            let is_as_expected =
                |((cause, line), (start, at)): (&(String, u32), (&str, u32))| cause.starts_with(start) && *line == at;
            assert!(
                found.as_ref().zip(refusal).map_or(found.is_none() && refusal.is_none(), is_as_expected),
                "{text}: {found:?}"
            );
        }
    }
}
