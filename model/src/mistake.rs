//! Bad input, told in a way that lets its author fix it.

/// Something that a user asked for and that cannot be done.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{cause}. {remedy}")]
pub struct Mistake {
    pub cause: String,
    pub remedy: String,
    /// Where it is in the scenario file, if it is in one.
    pub position: Option<Position>,
}

/// Both count from 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Position {
    pub line: u32,
    pub column: u32,
}

impl Mistake {
    pub fn new(cause: impl Into<String>, remedy: impl Into<String>) -> Self {
        Self { cause: cause.into(), remedy: remedy.into(), position: None }
    }

    /// Keeps a position that it already has, which is the more exact.
    pub fn pointing_at(self, position: Option<Position>) -> Self {
        Self { position: self.position.or(position), ..self }
    }

    /// Puts the place of the mistake, such as a flag or a line, before its cause.
    pub fn at(self, place: impl std::fmt::Display) -> Self {
        Self { cause: format!("{place}: {}", self.cause), ..self }
    }
}

/// The remedy for a name that is not among `known`: the nearest one if any is near, and else the choices.
pub fn suggest(word: &str, known: &[&str]) -> String {
    const LISTED: usize = 12;
    let likeness = |other: &str| strsim::jaro_winkler(&word.to_lowercase(), &other.to_lowercase());
    match known.iter().max_by(|a, b| likeness(a).total_cmp(&likeness(b))) {
        None => "There are none to choose from.".into(),
        Some(nearest) if likeness(nearest) >= 0.75 => format!("Did you mean `{nearest}`?"),
        Some(_) if known.len() > LISTED => {
            format!("Choose from: {}, and {} more.", known[..LISTED].join(", "), known.len() - LISTED)
        }
        Some(_) => format!("Choose from: {}.", known.join(", ")),
    }
}

/// What serde_json says of an error, without the position that it appends.
pub(crate) fn json_complaint(error: &serde_json::Error) -> String {
    let text = error.to_string();
    text.rsplit_once(" at line ").map_or(text.as_str(), |(complaint, _)| complaint).to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_near_name_is_suggested_and_a_far_one_gets_the_list() {
        assert_eq!(suggest("ecko", &["sleep", "echo"]), "Did you mean `echo`?");
        assert_eq!(suggest("SEARCH", &["fetch", "search"]), "Did you mean `search`?");
        assert_eq!(suggest("zzz", &["sleep", "echo"]), "Choose from: sleep, echo.");
    }
}
