//! A server that is started, and spoken to over stdio.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use url::Url;

use crate::mistake::Mistake;
use crate::secrets::Secrets;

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
        env.iter().for_each(|(_, value)| secrets.add(value));
        // Arguments are never stored, but a server that fails to start may print them.
        let names_a_secret = |flag: &str| {
            ["key", "token", "secret", "pass", "auth"].iter().any(|word| flag.to_lowercase().contains(word))
        };
        for (before, argument) in words.iter().zip(args) {
            match argument.split_once('=') {
                Some((flag, value)) if names_a_secret(flag) => secrets.add(value),
                _ if before.starts_with('-') && !before.contains('=') && names_a_secret(before) => {
                    secrets.add(argument)
                }
                _ => {}
            }
            if let Some(password) = Url::parse(argument).ok().as_ref().and_then(Url::password) {
                secrets.add(password);
            }
        }
        Ok(Self { program: program.clone(), args: args.to_vec(), env, working_folder: None })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn arguments_that_look_like_credentials_are_secret() {
        let words =
            "node server.js --api-key k3y-1 --token=t0k-2 postgres://app:pw-3x@db/main".split(' ').map(String::from);
        let mut secrets = Secrets::default();
        Command::new(words.collect(), vec![], &mut secrets).unwrap();
        assert_eq!(secrets.redactor().redact("server.js k3y-1 t0k-2 pw-3x"), "server.js *** *** ***");
    }
}
