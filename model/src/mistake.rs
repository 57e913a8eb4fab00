//! Bad input, told in a way that lets its author fix it.

use unicode_normalization::UnicodeNormalization;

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

    pub fn bug(cause: &str) -> Self {
        Self::new(cause, "This is a bug in mcpramp; please report it.")
    }

    /// For what a controller and an agent of one version would agree on.
    pub fn between_versions(cause: impl Into<String>) -> Self {
        Self::new(cause, "Use one version of mcpramp throughout.")
    }

    pub fn too_many(things: &str, limit: usize) -> Self {
        Self::new(format!("there are too many {things}"), format!("The limit is {limit}."))
    }

    pub(crate) fn not_json(error: &serde_json::Error, remedy: &str) -> Self {
        Self::new(format!("line {}, column {}: {}", error.line(), error.column(), json_complaint(error)), remedy)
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

fn likeness(word: &str, other: &str) -> f64 {
    strsim::jaro_winkler(&word.to_lowercase(), &other.to_lowercase())
}

/// Whether the word is so near to the name that it was hardly meant as another.
pub fn is_misspelling(word: &str, name: &str) -> bool {
    strsim::damerau_levenshtein(&folded(word), &folded(name)) <= name.len().min(8) / 4
}

/// A name without its case, spaces, hyphens and underscores, and with one way to write each accent.
pub fn folded(name: &str) -> String {
    name.to_lowercase().nfc().filter(|letter| ![' ', '-', '_'].contains(letter)).collect()
}

/// The remedy for a name that is not among `known`: the nearest one if any is near, and else the choices.
pub fn suggest(word: &str, known: &[&str]) -> String {
    const LISTED: usize = 12;
    match known.iter().max_by(|a, b| likeness(word, a).total_cmp(&likeness(word, b))) {
        None => "There are none to choose from.".into(),
        Some(nearest) if likeness(word, nearest) >= 0.75 => format!("Did you mean `{nearest}`?"),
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

    #[test]
    fn a_slip_of_the_fingers_is_told_from_another_word() {
        let slips = [("limt", "limit"), ("txet", "text"), ("maxHits", "max_hits"), ("Q", "q")];
        let others = [("note", "name"), ("id", "q"), ("user_id", "user_name"), ("comment", "content_type")];
        assert!(slips.iter().all(|(word, name)| is_misspelling(word, name)));
        assert!(!others.iter().any(|(word, name)| is_misspelling(word, name)));
    }
}
