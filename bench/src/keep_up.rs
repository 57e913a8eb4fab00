//! The real controller, as a process of its own, against a large fleet of puppets.

use std::path::PathBuf;
use std::process::Stdio;
use std::sync::Arc;
use std::time::{Duration, Instant};

use mcpramp::report::Report;
use mcpramp::report::text::count;
use mcpramp_model::measure::{Interval, Shape};

use crate::puppet::{self, Strings};
use crate::{Outcome, samples};

/// Linux shows CPU time in these.
const TICKS_PER_SECOND: f64 = 100.0;

/// Measure the controller's share of a core while a large fleet reports to it every second
#[derive(clap::Args)]
pub(crate) struct KeepUp {
    /// The mcpramp binary
    #[arg(long, default_value = "target/release/mcpramp")]
    controller: PathBuf,
    #[arg(long, default_value_t = 1000)]
    agents: usize,
    #[arg(long, default_value_t = 10)]
    steps: usize,
    /// Instances a second on each agent
    #[arg(long, default_value_t = 200)]
    rate: u64,
    #[arg(long, default_value_t = 30)]
    seconds: i64,
}

struct Intervals {
    variants: Vec<Interval>,
    seconds: i64,
}

impl Strings for Intervals {
    fn interval(&self, puppet: usize, second: i64) -> Option<Interval> {
        let variant = &self.variants[(puppet + second as usize) % self.variants.len()];
        (second < self.seconds).then(|| Interval { second, ..variant.clone() })
    }
}

/// Its CPU seconds, and its peak memory in MiB.
fn usage(process: u32) -> Option<(f64, u64)> {
    let stat = std::fs::read_to_string(format!("/proc/{process}/stat")).ok()?;
    let ticks: f64 = stat
        .rsplit(')')
        .next()?
        .split_whitespace()
        .skip(11)
        .take(2)
        .filter_map(|ticks| ticks.parse::<f64>().ok())
        .sum();
    Some((ticks / TICKS_PER_SECOND, crate::day::peak_memory_mib(&process.to_string())?))
}

impl KeepUp {
    pub(crate) async fn run(self) -> Outcome {
        let Self { controller, agents, steps, rate, seconds } = self;
        let variants = (0..97).map(|variant| samples::interval(Shape { workflows: 1, steps }, rate, variant)).collect();
        let addresses = puppet::start(agents, &Arc::new(Intervals { variants, seconds })).await?;
        let (folder, named) =
            (tempfile::tempdir()?, addresses.iter().map(|address| format!("\"{address}\"")).collect::<Vec<_>>());
        let (total, list) = (rate * agents as u64, vec!["{get: /}"; steps].join(", "));
        // Puppets call nothing, so the address is never used.
        let scenario = format!(
            "base_url: {}\narrival_rate: {total}\nduration: {seconds}s\nwarmup: 0s\nsteps: [{list}]\nagents: [{}]",
            named[0],
            named.join(", ")
        );
        std::fs::write(folder.path().join("fleet.yaml"), scenario)?;

        let mut command = tokio::process::Command::new(std::fs::canonicalize(controller)?);
        command.args(["run", "fleet.yaml", "--out", "report.json"]).env("MCPRAMP_HOME", "home").current_dir(&folder);
        let (started, mut child) = (Instant::now(), command.stdout(Stdio::null()).kill_on_drop(true).spawn()?);
        let (id, third) = (child.id().ok_or("it ended at once")?, Duration::from_secs(seconds as u64) / 3);
        tokio::time::sleep(third).await;
        let before = usage(id);
        tokio::time::sleep(third * 2).await;
        let ((cpu_before, _), (cpu, peak_mib)) = before.zip(usage(id)).ok_or("it ended early")?;
        child.wait().await?;

        let report = Report::parse(&std::fs::read_to_string(folder.path().join("report.json"))?)?;
        let (cores, all) = ((cpu - cpu_before) / (third * 2).as_secs_f64(), &report.instances);
        println!(
            "{agents} agents x {steps} steps, an interval of 1 s; {} instances, {} lost",
            count(all.scheduled),
            all.lost
        );
        println!(
            "controller: {:.0}% of one core, {peak_mib} MiB; the {seconds} s run took {:.1?} in all",
            cores * 100.0,
            started.elapsed()
        );
        if all.lost == 0 && cores <= 0.5 { Ok(()) } else { Err("it lost something, or took over half a core".into()) }
    }
}
