//! The values of headers that are lists with parameters (RFC 9110, section 5.6).

use std::time::Duration;

fn split_outside_quotes(text: &str, separator: char) -> impl Iterator<Item = &str> {
    let (mut is_quoted, mut is_escaped) = (false, false);
    let splits = move |c| {
        if !std::mem::take(&mut is_escaped) {
            is_escaped = is_quoted && c == '\\';
            is_quoted ^= c == '"';
        }
        c == separator && !is_quoted
    };
    text.split(splits).map(str::trim)
}

fn parameter<'a>(mut items: impl Iterator<Item = &'a str>, name: &str) -> Option<&'a str> {
    items.find_map(|item| {
        let (key, value) = item.split_once('=')?;
        // The first parameter of a challenge has the scheme before it.
        key.split_whitespace().next_back()?.eq_ignore_ascii_case(name).then(|| value.trim().trim_matches('"'))
    })
}

/// A parameter of a `WWW-Authenticate` header.
pub(crate) fn challenge_parameter<'a>(challenge: &'a str, name: &str) -> Option<&'a str> {
    parameter(split_outside_quotes(challenge, ','), name)
}

/// The metrics of a `Server-Timing` header that have a duration.
pub(super) fn server_timing(header: &str) -> impl Iterator<Item = (String, Duration)> {
    split_outside_quotes(header, ',').filter_map(|metric| {
        let mut parts = split_outside_quotes(metric, ';');
        let name = parts.next().filter(|name| !name.is_empty())?;
        let millis: f64 = parameter(parts, "dur")?.parse().ok()?;
        Some((name.into(), Duration::try_from_secs_f64(millis / 1000.0).ok()?))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn separators_inside_quotes_do_not_split() {
        let challenge = r#"Basic realm="a\", scope=x", Bearer resource_metadata="https://h/m?a=1,2", scope=read"#;
        assert_eq!(
            ["resource_metadata", "scope"].map(|name| challenge_parameter(challenge, name)),
            [Some("https://h/m?a=1,2"), Some("read")]
        );
        let metrics: Vec<_> =
            server_timing(r#"miss, db;desc="a,b;dur=9";dur=2.5, app ; DUR = "40", odd;dur=-1"#).collect();
        assert_eq!(metrics, [("db".into(), Duration::from_micros(2500)), ("app".into(), Duration::from_millis(40))]);
    }
}
