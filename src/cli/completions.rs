//! `mcpramp completions`

use clap_complete::Shell;
use mcpramp::engine::Error;

use super::Exit;
use super::output::print;

/// Print the script with which a shell completes commands and flags
#[derive(clap::Args)]
#[command(after_help = "Examples:
  mcpramp completions bash > ~/.local/share/bash-completion/completions/mcpramp
  mcpramp completions fish > ~/.config/fish/completions/mcpramp.fish
  mcpramp completions zsh > ~/.zfunc/_mcpramp")]
pub(super) struct Completions {
    shell: Shell,
}

impl Completions {
    pub(super) fn execute(self, mut cli: clap::Command) -> Result<Exit, Error> {
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut cli, "mcpramp", &mut script);
        print(&String::from_utf8_lossy(&script)).map(|()| Exit::Passed)
    }
}
