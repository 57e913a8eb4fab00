//! A mistake may come to light before the secrets on its line are known, so they are told by their looks.

use std::sync::LazyLock;

use mcpramp_model::mistake::is_misspelling;
use mcpramp_model::secrets::names_a_secret;
use regex::{Captures, Regex};

/// The login and the query values of a URL, a header's credentials, and cookies. Each has a mark and a secret.
static MARKED: LazyLock<Regex> = LazyLock::new(|| {
    let pattern =
        r#"(://)([^/@\s]+)@|([?&][^=&\s]+=|\b(?i:bearer|basic) +)([^&\s"',}]+)|((?i:cookie)["']?: *)([^,}]+)"#;
    Regex::new(pattern).expect("the tests compile it")
});

/// A variable only names a secret. Columns stay where they are.
fn starred(value: &str) -> String {
    if value.contains('$') { value.into() } else { value.replace(|c: char| !" \"',{}[]".contains(c), "*") }
}

/// The mistake may be this very key.
fn is_secret_key(key: &str) -> bool {
    let last_word = key.rsplit(['_', '-', ' ']).next().unwrap_or_default();
    names_a_secret(key) || ["secret", "token", "password"].iter().any(|word| is_misspelling(last_word, word))
}

pub(super) fn without_secrets(line: &str) -> String {
    let mask_member = |member: &str| {
        let mut colons = member.match_indices(':').map(|(at, _)| member.split_at(at + 1));
        let secret = colons.find(|(key, _)| is_secret_key(key.trim_matches([':', ' ', '"', '\''])));
        secret.map_or_else(|| member.into(), |(key, value)| format!("{key}{}", starred(value)))
    };
    let mask_marked = |found: &Captures<'_>| {
        let (whole, [mark, secret]) = found.extract();
        format!("{mark}{}{}", starred(secret), &whole[mark.len() + secret.len()..])
    };
    MARKED.replace_all(line, mask_marked).split_inclusive([',', '{']).map(mask_member).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_looks_like_a_secret_is_starred_in_its_place() {
        for (line, shown) in [
            (
                r#"server: "http://bo:hush@host/mcp?key=hush&a=${b}" x"#,
                r#"server: "http://*******@host/mcp?key=****&a=${b}" x"#,
            ),
            ("  headers: 'X-Api-Key: hush'", "  headers: 'X-Api-Key: ****'"),
            ("{X-Auth: Bearer hush, Cookie: a=b; c=d, x: 1}", "{X-Auth: Bearer ****, Cookie: **** ***, x: 1}"),
            ("oauth_client_secert: hush", "oauth_client_secert: ****"),
            ("- {tool: search, token: $env.TOKEN}", "- {tool: search, token: $env.TOKEN}"),
        ] {
            assert_eq!(without_secrets(line), shown);
        }
    }
}
