//! `mcpramp completions`

use clap::builder::PossibleValuesParser;
use clap::{Arg, Command, ValueHint};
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

/// A shell offers files unless it is told otherwise. The name of a flag's value says what it takes.
fn with_hint(flag: Arg) -> Arg {
    let Some([name]) = flag.get_value_names().filter(|_| !flag.is_positional() && flag.get_action().takes_values())
    else {
        return flag;
    };
    let words: Vec<_> = name.split('|').filter(|word| !word.contains(char::is_uppercase)).map(String::from).collect();
    match name.as_str() {
        "FILE" => flag.value_hint(ValueHint::FilePath),
        "DIR" => flag.value_hint(ValueHint::DirPath),
        _ if words.is_empty() => flag.value_hint(ValueHint::Other),
        _ => flag.value_parser(PossibleValuesParser::new(words)),
    }
}

impl Completions {
    pub(super) fn execute(self, cli: Command) -> Result<Exit, Error> {
        let (mut cli, mut script) = (cli.mut_subcommands(|command| command.mut_args(with_hint)), Vec::new());
        clap_complete::generate(self.shell, &mut cli, "mcpramp", &mut script);
        print(&String::from_utf8_lossy(&script)).map(|()| Exit::Passed)
    }
}
