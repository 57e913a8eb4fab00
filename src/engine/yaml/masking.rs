//! A mistake may come to light before the secrets on its line are known, so they are told by their looks.

use std::sync::LazyLock;

use mcpramp_model::mistake::is_misspelling;
use mcpramp_model::secrets::names_a_credential;
use regex::{Captures, Regex};

/// The login and the query values of a URL, a header's credentials, and cookies. Each has a mark and a secret.
static MARKED: LazyLock<Regex> = LazyLock::new(|| {
    let patterns = [
        r"(://)([^/@\s]+)@",
        r#"([?&][^=&\s]+=|\b(?i:bearer|basic) +)((?:\$\{[^}]*\}|[^&\s"',}])+)"#,
        r#"((?i:cookie)["']?: *)((?:\$\{[^}]*\}|[^,}])+)"#,
    ];
    Regex::new(&patterns.join("|")).expect("the tests compile it")
});

/// Up to the next member of a map in braces.
static MEMBER: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"(?:\$\{|[^,{])+").expect("the tests compile it"));

static VARIABLE_OR_LETTER: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r#"(\$\{[\w.(), \[\]-]*\}|\$env\.\w+)|[^ "',{}\[\]]"#).expect("the tests compile it"));

/// A variable only names a secret. Columns stay where they are.
fn starred(value: &str) -> String {
    let star = |found: &Captures<'_>| found.get(1).map_or("*", |variable| variable.as_str()).to_owned();
    VARIABLE_OR_LETTER.replace_all(value, star).into()
}

/// The mistake may be this very key.
fn is_secret_key(key: &str) -> bool {
    let last_word = key.rsplit(['_', '-', ' ']).next().unwrap_or_default();
    names_a_credential(key) || ["secret", "token", "password"].iter().any(|word| is_misspelling(last_word, word))
}

/// The map in braces after `headers` or `env`, and a name with its value.
static FLOW_MAP: LazyLock<[Regex; 2]> = LazyLock::new(|| {
    [r#"\b(?:headers?|env)["']?: *(?:&\S+ +)?\{(?:\$\{[^}]*\}|[^}])*"#, r"([{,][^{,:]*:)((?:\$\{[^}]*\}|[^,])*)"]
        .map(|pattern| Regex::new(pattern).expect("the tests compile it"))
});

/// Every value of `headers` and of `env` is secret.
pub(super) fn line_without_secrets(text: &str, index: usize) -> String {
    let (line, indentation) =
        (text.lines().nth(index).unwrap_or_default(), |line: &str| line.len() - line.trim_start().len());
    let above = text.lines().take(index).filter(|above| above.trim().starts_with(|first| first != '#'));
    let parent =
        above.filter(|above| indentation(above) < indentation(line)).last().and_then(|parent| parent.split_once(':'));
    match (parent.map(|(key, _)| key.trim_matches([' ', '-', '"'])), line.split_once(':')) {
        (Some("header" | "headers" | "env"), Some((name, value))) => format!("{name}:{}", starred(value)),
        _ => {
            let [map, member] = &*FLOW_MAP;
            let mask_member = |found: &Captures<'_>| format!("{}{}", &found[1], starred(&found[2]));
            without_secrets(
                &map.replace_all(line, |found: &Captures<'_>| member.replace_all(&found[0], mask_member).into_owned()),
            )
        }
    }
}

fn without_secrets(line: &str) -> String {
    let mask_member = |member: &str| {
        let mut colons = member.match_indices(':').map(|(at, _)| member.split_at(at + 1));
        let secret = colons.find(|(key, _)| is_secret_key(key.trim_matches([':', ' ', '"', '\''])));
        secret.map_or_else(|| member.into(), |(key, value)| format!("{key}{}", starred(value)))
    };
    let mask_marked = |found: &Captures<'_>| {
        let (whole, [mark, secret]) = found.extract();
        format!("{mark}{}{}", starred(secret), &whole[mark.len() + secret.len()..])
    };
    MEMBER.replace_all(&MARKED.replace_all(line, mask_marked), |found: &Captures<'_>| mask_member(&found[0])).into()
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
            ("{X-Who: Bearer hush, Cookie: a=b; c=d, x: 1}", "{X-Who: Bearer ****, Cookie: **** ***, x: 1}"),
            ("oauth_client_secert: hush", "oauth_client_secert: ****"),
            ("{bearer: hush${abc, X-Key: hu$h-${n}}", "{bearer: *****{***, X-Key: *****${n}}"),
            ("headers:\n  A: b\n\n  X-Pass: *hush", "  X-Pass: *****"),
            ("headers: &h # ours\n# off\n  X-Pass: *hush", "  X-Pass: *****"),
            ("- {headers: {A: ${b}, X-Pass: *hush}, get: /}", "- {headers: {A: ${b}, X-Pass: *****}, get: /}"),
            ("bearer: ${a.b-c[0]}", "bearer: ${a.b-c[0]}"),
            ("headers:\n  A: b\ntool: *hush", "tool: *hush"),
            ("- {tool: search, token: $env.TOKEN}", "- {tool: search, token: $env.TOKEN}"),
        ] {
            assert_eq!(line_without_secrets(line, line.lines().count() - 1), shown);
        }
    }
}
