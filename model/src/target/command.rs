//! A server that is started, and spoken to over stdio.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use url::Url;

use super::Header;
use super::http::add_secrets_in_url;
use crate::mistake::Mistake;
use crate::secrets::{Secrets, names_a_credential};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Command {
    pub program: String,
    pub args: Vec<String>,
    pub env: Vec<(String, String)>,
    pub working_folder: Option<PathBuf>,
}

impl Command {
    pub fn new(words: Vec<String>, env: Vec<(String, String)>, secrets: &mut Secrets) -> Result<Self, Mistake> {
        let [program, args @ ..] = words.as_slice() else {
            return Err(Mistake::new("the server's command is empty", "Name a program, like -- node server.js."));
        };
        // Neither is quoted back, since it may well hold a credential.
        if program.split('/').next().is_some_and(|start| start.contains('=')) {
            return Err(Mistake::new("the server's command begins with a variable", "Pass it with --env NAME=VALUE."));
        }
        if program.contains(" --") {
            return Err(Mistake::new(
                "the server's program and its arguments are one word",
                "Give them apart, or as --spawn 'COMMAND LINE'.",
            ));
        }
        env.iter().for_each(|(_, value)| secrets.add(value));
        // Arguments are never stored, but a server that fails to start may print them, or a part of them.
        let may_carry_a_secret = |flag: &str| {
            ["key", "token", "secret", "pass", "auth"].iter().any(|word| flag.to_lowercase().contains(word))
        };
        for (before, argument) in words.iter().zip(args) {
            let (flag, value) =
                argument.split_once('=').filter(|(flag, _)| !flag.contains([' ', ':'])).unwrap_or((before, argument));
            match value.split_once(':') {
                Some((name, value)) if ["--header", "-H"].contains(&flag) => {
                    Header::new(name, value).iter().for_each(|header| header.add_secrets(secrets))
                }
                _ if may_carry_a_secret(flag)
                    && (flag != before || before.starts_with('-') && !before.contains('=')) =>
                {
                    secrets.add(value)
                }
                _ => {}
            }
        }
        let values = args
            .iter()
            .flat_map(|argument| argument.splitn(2, '=').skip(1).chain([argument.as_str()]))
            .chain(env.iter().map(|(_, value)| value.as_str()));
        for value in values {
            secrets.add_quoted_in(value);
            Url::parse(value)
                .iter()
                .filter(|url| url.has_host())
                .for_each(|url| add_secrets_in_url(url, names_a_credential, secrets));
        }
        Ok(Self { program: program.clone(), args: args.to_vec(), env, working_folder: None })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn arguments_that_look_like_credentials_are_secret() {
        let words = [
            "node",
            "server.js",
            "--api-key",
            "k3y-1",
            "--token=t0k-2",
            "postgres://app:pw-3x@db/main",
            "--dsn=redis://:pw-4x@db",
            "https://host/mcp?api_key=k3y-7&schema=public",
            r#"--config={"apiKey": "k3y-8"}"#,
            "--header",
            "Authorization: Bearer t0k-5",
        ];
        let (env, mut secrets) = (
            vec![("DB".into(), "postgres://app:pw-6x@db".into()), ("DEBUG".into(), "true".into())],
            Secrets::default(),
        );
        Command::new(words.map(String::from).into(), env, &mut secrets).unwrap();
        assert_eq!(
            secrets.redactor().redact("server.js k3y-1 t0k-2 pw-3x pw-4x t0k-5 pw-6x k3y-7 k3y-8 true api_key public"),
            "server.js *** *** *** *** *** *** *** *** true api_key public"
        );
    }
}
