//! Benchmarks, a stress suite and a simulation, all on the product's own logic. Small settings of them are tests.

mod day;
mod keep_up;
mod peers;
mod puppet;
mod samples;
mod simulation;
mod stress;
mod target;

use std::process::ExitCode;

use clap::Parser;

type Outcome<T = ()> = Result<T, Box<dyn std::error::Error>>;

/// Benchmarks, a stress suite and a simulation for mcpramp. Each exits with 1 if what it checks does not hold.
#[derive(Parser)]
enum Command {
    /// Feed a day of intervals from 50 agents through the ledger, the journal and the renderers
    Day {
        /// Keep its report
        #[arg(long)]
        out: Option<std::path::PathBuf>,
    },
    Peers(peers::Peers),
    Target(target::Target),
    KeepUp(keep_up::KeepUp),
    Simulate(simulation::Seeds),
    Stress(stress::Stress),
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    mcpramp_platform::claim_sockets();
    let outcome = match Command::parse() {
        Command::Day { out } => day::run(out).await,
        Command::Peers(peers) => peers.run(),
        Command::Target(target) => target.run().await,
        Command::KeepUp(bench) => bench.run().await,
        Command::Simulate(seeds) => seeds.run(),
        Command::Stress(stress) => stress.run().await.and_then(|counts| counts.conclude()),
    };
    outcome.inspect_err(|error| eprintln!("error: {error}")).map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}
