//! What is read from a sample.

use std::time::SystemTime;

use serde_json::Value;

use super::rig::Sample;
use crate::Outcome;

/// Of the runs whose pacing is measured.
const PACED_INTERVAL_US: f64 = 500.0;

#[derive(Clone, Copy)]
pub(super) enum Figure {
    CpuPerCall,
    /// Over stdio the server is a child, whose time must not count. So this goes by the report.
    OwnCpuPerCall,
    CallsPerSecond,
    OffSchedule,
    ReportedLatency,
    PeakMemory,
    ShareOfCore,
    WallTime,
    UntilFirstCall,
    AfterLastCall,
}

pub(super) fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values.get(values.len() / 2).copied().unwrap_or(f64::NAN)
}

fn millis(from: Option<SystemTime>, to: Option<SystemTime>) -> Option<f64> {
    Some(to?.duration_since(from?).ok()?.as_secs_f64() * 1000.0)
}

impl Figure {
    pub(super) fn unit(self) -> &'static str {
        match self {
            Self::CpuPerCall | Self::OwnCpuPerCall | Self::OffSchedule | Self::ReportedLatency => "µs",
            Self::CallsPerSecond => "/s",
            Self::PeakMemory => "MiB",
            Self::ShareOfCore => "%",
            Self::WallTime | Self::UntilFirstCall | Self::AfterLastCall => "ms",
        }
    }

    pub(super) fn read(self, sample: &Sample) -> Outcome<f64> {
        let (truth, json) = (&sample.truth, serde_json::from_str(&sample.stdout).unwrap_or(Value::Null));
        let number = |pointer: &str| json.pointer(pointer).and_then(Value::as_f64);
        if number("/instances/failed") > Some(0.0) {
            return Err(format!("calls failed: {}", json["errors"]).into());
        }
        let (calls, wall_ms) = (truth.calls as f64, millis(Some(sample.started), Some(sample.ended)));
        let value = match self {
            Self::CpuPerCall => Some(sample.cpu_s * 1e6 / calls),
            Self::OwnCpuPerCall => {
                number("/agents/0/cpu_s").zip(number("/instances/succeeded")).map(|(cpu_s, calls)| cpu_s * 1e6 / calls)
            }
            Self::CallsPerSecond => millis(truth.first_call, truth.last_call).map(|millis| 1000.0 * calls / millis),
            Self::OffSchedule => {
                let offsets = Vec::from_iter(
                    truth.arrivals_us.iter().zip(0..).map(|(at, n)| at - f64::from(n) * PACED_INTERVAL_US),
                );
                let origin = median(offsets.clone());
                Some(median(offsets.iter().map(|offset| (offset - origin).abs()).collect()))
            }
            Self::ReportedLatency => number("/instances/latency_ms/p50")
                .map(|millis| millis * 1e3)
                .or(number("/latencyPercentiles/p50").map(|s| s * 1e6)),
            Self::PeakMemory => Some(sample.peak_mib),
            Self::ShareOfCore => wall_ms.map(|wall_ms| 1e5 * sample.cpu_s / wall_ms),
            Self::WallTime => wall_ms,
            Self::UntilFirstCall => millis(Some(sample.started), truth.first_call),
            Self::AfterLastCall => millis(truth.last_call, Some(sample.ended)),
        };
        Ok(value.filter(|value| value.is_finite()).ok_or("the command gave no figure, or made no call")?)
    }
}
