//! Spots a server's command that was typed without `--` before it, and writes the line as it was meant.

use std::ffi::OsString;

use clap::Command;
use mcpramp::engine::settings::{is_scenario_file, looks_like_url};
use mcpramp::model::mistake::Mistake;

/// This runs before clap, which would otherwise complain of the server's flags as if they were ours.
pub(super) fn find(cli: &Command, words: &[OsString]) -> Option<Mistake> {
    let words: Vec<_> = words.iter().skip(1).map(|word| word.to_str()).collect::<Option<_>>()?;
    let position = words.iter().position(|word| !word.starts_with('-'))?;
    let subcommand = cli
        .find_subcommand(words[position])
        .filter(|subcommand| subcommand.get_positionals().any(|arg| arg.is_last_set()))?;
    // What `check` takes is a file of any name.
    if words.contains(&"--") || subcommand.get_name() == "check" {
        return None;
    }
    let (mut ours, mut theirs, mut rest) =
        (words[..=position].to_vec(), Vec::new(), words[position + 1..].iter().copied());
    while let Some(word) = rest.next() {
        let (name, has_value) = word.split_once('=').map_or((word, false), |(name, _)| (name, true));
        let is_named = |arg: &&clap::Arg| match (name.strip_prefix("--"), name.strip_prefix('-')) {
            (Some(long), _) => arg.get_long() == Some(long),
            (_, Some(short)) => arg.get_short().is_some_and(|letter| short.starts_with(letter)),
            _ => false,
        };
        match subcommand.get_arguments().chain(cli.get_arguments()).find(is_named) {
            Some(_) if ["--url", "--spawn", "--server"].contains(&name) => return None,
            Some(flag) => {
                let is_value_attached = has_value || !name.starts_with("--") && name.len() > 2;
                let value = (flag.get_action().takes_values() && !is_value_attached).then(|| rest.next()).flatten();
                // The line may end up in a log.
                let is_secret =
                    flag.get_long().is_some_and(|long| ["header", "env", "set", "oauth-client-secret"].contains(&long))
                        && !value.unwrap_or(word).contains('$');
                ours.extend(
                    if is_secret {
                        [Some(if name.starts_with("--") { name } else { &name[..2] }), Some("...")]
                    } else {
                        [Some(word), value]
                    }
                    .into_iter()
                    .flatten(),
                );
            }
            None if theirs.is_empty() && (word.starts_with('-') || looks_like_url(word) || is_scenario_file(word)) => {
                return None;
            }
            None => theirs.push(word),
        }
    }
    let program = theirs.first()?;
    // A whole command line in quotes.
    let command =
        if theirs.len() == 1 && program.contains(' ') { program.to_string() } else { shell_words::join(&theirs) };
    Some(Mistake::new(
        format!("`{program}` is not a URL, and a server's command needs `--` before it"),
        format!("Try: mcpramp {} -- {command}", shell_words::join(ours)),
    ))
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    use super::*;

    fn corrected(line: &str) -> Option<String> {
        let words: Vec<_> = shell_words::split(line).unwrap().into_iter().map(OsString::from).collect();
        find(&crate::cli::Cli::command(), &words).map(|mistake| mistake.remedy)
    }

    #[test]
    fn our_flags_move_before_the_command() {
        for (typed, meant) in [
            ("mcpramp run node server.js", "run -- node server.js"),
            ("mcpramp run --env KEY=hush -Hx:hush --set a=hush node", "run --env ... -H ... --set ... -- node"),
            ("mcpramp run --tool a npx -y my-server -n5 --json", "run --tool a -n5 --json -- npx -y my-server"),
            ("mcpramp -v bench 'python -m srv' --rate=5", "-v bench '--rate=5' -- python -m srv"),
        ] {
            assert_eq!(corrected(typed), Some(format!("Try: mcpramp {meant}")));
        }
    }

    #[test]
    fn other_lines_are_left_to_clap() {
        for typed in
            ["run localhost:8000/mcp --tol a", "run --tol a", "run --tool a -- node", "run --tool a", "agent x", ""]
        {
            assert_eq!(corrected(&format!("mcpramp {typed}")), None, "{typed}");
        }
    }
}
