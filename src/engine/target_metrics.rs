//! The target's own account of its memory and CPU, from its Prometheus endpoint.

use std::time::{Duration, Instant};

use futures_util::Stream;
use mcpramp_client::{Api, Options};
use mcpramp_model::measure::{Failure, Usage};
use mcpramp_model::mistake::Mistake;
use mcpramp_model::secrets::Redactor;
use mcpramp_model::target::{HttpServer, show_url};
use tokio::sync::mpsc;
use tokio::time::MissedTickBehavior;

use super::{Error, background};

const PERIOD: Duration = Duration::from_secs(1);
const READ_LIMIT: Duration = Duration::from_secs(10);

/// The ends of names, best first: of Prometheus's own clients, OpenTelemetry, .NET and Micrometer.
const MEMORY: [(&str, f64); 4] = [
    ("process_resident_memory_bytes", 1.0),
    ("process_memory_usage_bytes", 1.0),
    ("process_memory_working_set_bytes", 1.0),
    ("jvm_memory_used_bytes", 1.0),
];
const CPU_SECONDS: [(&str, f64); 3] =
    [("process_cpu_seconds_total", 1.0), ("process_cpu_time_seconds_total", 1.0), ("process_cpu_time_ns_total", 1e-9)];

#[derive(Clone, Copy)]
struct Reading {
    at: Instant,
    memory_bytes: Option<f64>,
    cpu_s: Option<f64>,
}

/// The sum over all the labels of the first of these metrics that the page has.
fn total(page: &str, names: &[(&str, f64)]) -> Option<f64> {
    let value_of = |line: &str, wanted: &str| {
        let (name, rest) = line.split_at(line.find(['{', ' ', '\t'])?);
        // An exemplar has braces of its own.
        let after_labels = || rest.split(" # {").next()?.rsplit('}').next()?.split_whitespace().next();
        name.ends_with(wanted).then(after_labels)??.parse::<f64>().ok().filter(|value| value.is_finite())
    };
    names.iter().find_map(|(name, unit)| {
        Some(page.lines().filter_map(|line| value_of(line, name)).reduce(|a, b| a + b)? * unit)
    })
}

async fn read(api: &Api) -> Result<Reading, String> {
    let reply = tokio::time::timeout(READ_LIMIT, api.fetch(None))
        .await
        .map_err(|_| "it did not answer")?
        .map_err(|fault| fault.message)?;
    if reply.status() != 200 {
        return Err(reply.fault().message);
    }
    let page = String::from_utf8_lossy(reply.body());
    match (total(&page, &MEMORY), total(&page, &CPU_SECONDS)) {
        (None, None) => Err(format!("it has neither {} nor {}", MEMORY[0].0, CPU_SECONDS[0].0)),
        (memory_bytes, cpu_s) => Ok(Reading { at: reply.completed_at(), memory_bytes, cpu_s }),
    }
}

impl Reading {
    fn since(&self, before: &Self) -> Usage {
        // A server that was started anew has less than before.
        let spent = self.cpu_s.zip(before.cpu_s).map(|(now, then)| now - then).filter(|spent| *spent >= 0.0);
        let millicores = spent.map(|spent| (1000.0 * spent / (self.at - before.at).as_secs_f64()).round() as u64);
        Usage { memory_bytes: self.memory_bytes.map(|bytes| bytes as u64), millicores }
    }
}

/// Fails if the first reading does. A later one that fails leaves a gap.
pub(super) async fn watch(
    server: HttpServer,
    redactor: &Redactor,
) -> Result<impl Stream<Item = Usage> + Unpin + use<>, Error> {
    let (place, (sender, mut readings)) = (format!("--target-metrics {}", show_url(&server.url)), mpsc::channel(1));
    let failure = background::spawn("target-metrics", async move || {
        let api = tokio::time::timeout(READ_LIMIT, Api::new(&server, &Options::default())).await;
        let api = api.map_err(|_| "it did not answer")?.map_err(|fault| fault.message)?;
        let (mut before, mut usage) = (read(&api).await?, Usage::default());
        // Half a period off the start of the load, so that each of its seconds gets one reading.
        let mut ticks = tokio::time::interval_at((before.at + PERIOD / 2).into(), PERIOD);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Skip);
        while sender.send(usage).await.is_ok() {
            ticks.tick().await;
            usage = read(&api).await.map(|now| now.since(&std::mem::replace(&mut before, now))).unwrap_or_default();
        }
        Ok::<_, String>(())
    })?;
    if readings.recv().await.is_none() {
        let cause = failure.await.ok().and_then(Result::err).unwrap_or_default();
        let cause = Failure::new(mcpramp_model::measure::ErrorClass::Other, &cause, redactor).message;
        return Err(Error::Unreachable(
            Mistake::new(cause, "Give the URL of the target's Prometheus metrics, with those of its process.")
                .at(place),
        ));
    }
    Ok(futures_util::stream::poll_fn(move |context| readings.poll_recv(context)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_metric_is_summed_over_its_labels_whatever_surrounds_it() {
        let page = "# HELP process_resident_memory_bytes 5 things\r\n\
            jvm_memory_used_bytes 1\r\n\
            app_process_resident_memory_bytes{worker=\"a} b\"} 1.5e3 1700000000000\r\n\
            app_process_resident_memory_bytes{worker=\"c\"} 500 # {trace_id=\"1\"} 9\r\n\
            process_resident_memory_bytes_max 77\r\n\
            process_cpu_time_ns_total 2e9\r\nprocess_cpu_seconds_total NaN\r\n";
        assert_eq!(
            (total(page, &MEMORY), total(page, &CPU_SECONDS), total("<html>", &MEMORY)),
            (Some(2000.0), Some(2.0), None)
        );
    }
}
