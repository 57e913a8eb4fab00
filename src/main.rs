//! The `mcpramp` command. This is the only place that exits.

mod cli;
mod demo;
mod ui;

fn main() -> std::process::ExitCode {
    (cli::main() as u8).into()
}
