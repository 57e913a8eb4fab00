//! Settings that say how much load there is.

use std::time::Duration;

use mcpramp_model::load::{LoadOptions, Spacing, Stage, Warmup};
use mcpramp_model::quantity::{Rate, parse_count, parse_duration};

#[derive(clap::Args, Clone, Default)]
#[command(next_help_heading = "Load")]
pub struct LoadSettings {
    /// Calls to start, whatever the target does: 50, 0.5/s, 600/m [default: 10/s]
    #[arg(long, allow_negative_numbers = true)]
    pub rate: Option<Rate>,
    /// How long to measure, ramps included [default: 10s]
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    pub duration: Option<Duration>,
    /// Rise from zero for this long at the start, and fall to zero at the end
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    pub ramp: Option<Duration>,
    /// Only rise
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    pub ramp_up: Option<Duration>,
    /// Only fall
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    pub ramp_down: Option<Duration>,
    /// A straight line from the previous rate, the first from zero; repeatable
    #[arg(long = "stage", value_name = "TIME:RATE")]
    pub stages: Vec<Stage>,
    /// How calls are spaced [default: even]
    #[arg(long, value_name = "even|poisson")]
    pub arrivals: Option<Spacing>,
    /// Users who each wait for their reply, in place of a rate
    #[arg(short, long, value_name = "N", value_parser = parse_count)]
    pub concurrency: Option<u64>,
    /// Calls in all, in place of a duration
    #[arg(short = 'n', long, value_name = "N", value_parser = parse_count)]
    pub requests: Option<u64>,
    /// Load that comes first and is reported apart: a time like 10s, or a count [default: a tenth of the run, at most 10s]
    #[arg(short, long, value_name = "TIME|N")]
    pub warmup: Option<Warmup>,
    /// Drop a call that would be one more than this in flight, over all agents [default: 10,000 an agent]
    #[arg(long, value_name = "N", value_parser = parse_count)]
    pub max_in_flight: Option<u64>,
}

impl LoadSettings {
    pub(in crate::engine) fn options(&self) -> LoadOptions {
        let Self { rate, duration, ramp, ramp_up, ramp_down, arrivals, concurrency, requests, warmup, .. } = *self;
        LoadOptions {
            rate,
            stages: self.stages.clone(),
            arrivals,
            concurrency,
            requests,
            duration,
            ramp,
            ramp_up,
            ramp_down,
            warmup,
        }
    }
}
