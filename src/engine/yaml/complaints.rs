//! What the YAML reader objects to, in words that say how to mend it.

use mcpramp_model::limits;
use mcpramp_model::mistake::{Mistake, suggest};
use mcpramp_report::text::count;
use serde_saphyr::budget::BudgetBreach;
use serde_saphyr::{Error, UserMessageFormatter};

use super::shapes::position;

pub(super) fn mistake(error: &Error, text: &str) -> Mistake {
    let (error, position) = (error.without_snippet(), error.location().and_then(position));
    let line = position.and_then(|position| text.lines().nth(position.line as usize - 1)).unwrap_or_default();
    invisible(line).unwrap_or_else(|| explain(error)).pointing_at(position)
}

/// These come from a web page or an editor, and make a line that looks right mean something else.
fn invisible(line: &str) -> Option<Mistake> {
    let indentation = &line[..line.len() - line.trim_start().len()];
    if indentation.contains('\u{a0}') || line.contains(":\u{a0}") || line.contains("-\u{a0}") {
        return Some(Mistake::new("the line has a no-break space", "Type a plain space in its place."));
    }
    indentation.contains('\t').then(|| Mistake::new("the line is indented with a tab", "YAML takes only spaces there."))
}

fn explain(error: &Error) -> Mistake {
    let over = |limit: usize, things: &str, remedy| {
        Mistake::new(format!("it is over the limit of {} {things}", count(limit as u64)), remedy)
    };
    let into_data = "Put large values into a data file.";
    let too_deep = || over(limits::DEPTH, "levels", "Nest less, or put the value into a data file.");
    match error {
        Error::AliasError { error, .. } => explain(error),
        Error::Budget { breach: BudgetBreach::Depth { .. }, .. } | Error::AliasReplayStackDepthExceeded { .. } => {
            too_deep()
        }
        Error::Budget {
            breach: BudgetBreach::Aliases { .. } | BudgetBreach::Anchors { .. } | BudgetBreach::MergeKeys { .. },
            ..
        } => over(limits::ALIASES, "aliases or anchors", "Use fewer."),
        Error::Budget {
            breach: BudgetBreach::ScalarBytes { .. } | BudgetBreach::RecordedAnchorBytes { .. }, ..
        } => over(limits::EXPANDED_BYTES >> 20, "MiB, with its aliases written out", into_data),
        Error::Budget { .. } | Error::AliasReplayLimitExceeded { .. } => {
            over(limits::VALUES, "values, with its aliases written out", into_data)
        }
        Error::SerdeUnknownField { field, expected, .. } if field == "rate" && expected.contains(&"arrival_rate") => {
            Mistake::new("`rate` is not a key here", "Did you mean `arrival_rate`?")
        }
        Error::SerdeUnknownField { expected, .. } if expected.is_empty() => {
            Mistake::new("a map cannot stand here", "Give one value, or a list.")
        }
        Error::SerdeUnknownField { field, expected, .. } => {
            Mistake::new(format!("`{field}` is not a key here"), suggest(field, expected))
        }
        Error::SerdeMissingField { field, .. } => Mistake::new(format!("the key `{field}` is missing"), "Add it."),
        // What follows the mark is not repeated, since it may be a password.
        Error::UnsupportedTag { .. } => Mistake::new(
            "a ! begins a YAML tag, and none is known here",
            "Put quotes around a value that begins with !. For the environment, write ${env.NAME}.",
        ),
        Error::UnknownAnchor { .. } => Mistake::new(
            "a * begins an alias, and no anchor above has its name",
            "Put quotes around a value that begins with *.",
        ),
        Error::DuplicateMappingKey { .. } => Mistake::new("this key stands twice in its map", "Keep one."),
        Error::MultipleDocuments { .. } => {
            Mistake::new("a second document begins here", "Remove the ---, or give each a file of its own.")
        }
        Error::InvalidBooleanStrict { .. } => Mistake::new("this is neither true nor false", "Write one of the two."),
        // The scanner looks ahead through brackets, and has only a text for this.
        other if other.to_string().contains("recursion limit") => too_deep(),
        other => {
            let said = other.render_with_formatter(&UserMessageFormatter);
            let remedy =
                "Check the indentation, and put quotes around a value that holds ${...}, a bracket or a colon.";
            Mistake::new(said.split(" at line ").next().unwrap_or_default(), remedy)
        }
    }
}
