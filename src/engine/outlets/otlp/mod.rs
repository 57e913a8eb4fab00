//! Exports merged metrics and sampled traces to an OpenTelemetry collector, from threads of their own.

mod delivery;
mod messages;
mod settings;

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use mcpramp_model::measure::Record;
use mcpramp_report::Prologue;
use mcpramp_report::metrics::Metrics;
use mcpramp_report::text::count;
use tokio::sync::{mpsc, oneshot, watch};

use crate::engine::{Error, background};
use delivery::Delivery;
use messages::Source;
pub use settings::Otlp;

/// Of traces, which come once a second. A collector that is further behind does not get the newer ones.
const MOST_BATCHES_WAITING: usize = 32;
/// Keeps a message well under the 4 MiB that gRPC servers take.
const SPANS_A_MESSAGE: usize = 2000;
/// How long the end of a run waits for its collector.
const LAST_EXPORT_LIMIT: Duration = Duration::from_secs(5);

pub(super) struct Exporter {
    /// When the measured duration began.
    pub(super) origin: SystemTime,
    metrics: watch::Sender<Option<Arc<Metrics>>>,
    traces: mpsc::Sender<(Vec<Record>, SystemTime)>,
    traces_offered: u64,
    /// Why the last export failed, if it did.
    metrics_outcome: Option<oneshot::Receiver<Option<String>>>,
    /// How many were delivered, and why others were not.
    traces_outcome: Option<oneshot::Receiver<(u64, Option<String>)>>,
}

impl Exporter {
    pub(super) fn start(otlp: &Otlp, prologue: &Prologue) -> Result<Self, Error> {
        let ((metrics, latest), (traces, batches)) = (watch::channel(None), mpsc::channel(MOST_BATCHES_WAITING));
        let (source, interval) = (Source::new(prologue, &otlp.resource), otlp.interval);
        let metrics_outcome = otlp.metrics.clone().map(|collector| {
            let source = source.clone();
            background::spawn("otlp-metrics", move || {
                let delivery =
                    Delivery::new(collector, "/opentelemetry.proto.collector.metrics.v1.MetricsService/Export");
                export_metrics(delivery, source, latest, interval)
            })
        });
        let traces_outcome = otlp.traces.clone().map(|collector| {
            background::spawn("otlp-traces", move || {
                export_traces(
                    Delivery::new(collector, "/opentelemetry.proto.collector.trace.v1.TraceService/Export"),
                    source,
                    batches,
                )
            })
        });
        let (metrics_outcome, traces_outcome) = (metrics_outcome.transpose()?, traces_outcome.transpose()?);
        Ok(Self { origin: SystemTime::now(), metrics, traces, traces_offered: 0, metrics_outcome, traces_outcome })
    }

    pub(super) fn publish(&self, metrics: Arc<Metrics>) {
        self.metrics.send_replace(Some(metrics));
    }

    pub(super) fn add_traces(&mut self, records: &[Record]) {
        if !records.is_empty() {
            self.traces_offered += records.len() as u64;
            _ = self.traces.try_send((records.into(), self.origin));
        }
    }

    /// Returns what did not get through.
    pub(super) async fn finish(self, last: Arc<Metrics>) -> Vec<String> {
        self.publish(last);
        drop((self.metrics, self.traces));
        let (deadline, slow) =
            (tokio::time::Instant::now() + LAST_EXPORT_LIMIT, || Some("the collector was too slow".into()));
        let mut problems = Vec::new();
        if let Some(outcome) = self.metrics_outcome {
            let problem =
                tokio::time::timeout_at(deadline, outcome).await.ok().and_then(Result::ok).unwrap_or_else(slow);
            problems.extend(problem.map(|cause| format!("the final metrics were not all exported: {cause}")));
        }
        if let Some(outcome) = self.traces_outcome {
            problems.extend(match tokio::time::timeout_at(deadline, outcome).await {
                Ok(Ok((delivered, _))) if delivered == self.traces_offered => None,
                Ok(Ok((delivered, cause))) => cause.or_else(slow).map(|cause| {
                    format!(
                        "{} of {} traces were not exported: {cause}",
                        count(self.traces_offered - delivered),
                        count(self.traces_offered)
                    )
                }),
                _ => slow().map(|cause| format!("not all traces were exported: {cause}")),
            });
        }
        problems
    }
}

/// Each export has the whole run so far, so one that fails is made good by the next.
async fn export_metrics(
    mut delivery: Delivery,
    source: Source,
    mut latest: watch::Receiver<Option<Arc<Metrics>>>,
    interval: Duration,
) -> Option<String> {
    let mut stamp = SystemTime::UNIX_EPOCH;
    _ = latest.changed().await;
    loop {
        let (is_last, metrics) = (latest.has_changed().is_err(), latest.borrow().clone()?);
        // Prometheus refuses two values for one millisecond.
        stamp = SystemTime::now().max(stamp + Duration::from_millis(1));
        let is_delivered = delivery.send(source.metrics(&metrics, stamp)).await == Some(0);
        if is_last {
            return delivery.problem.filter(|_| !is_delivered);
        }
        _ = tokio::time::timeout(interval, latest.wait_for(|_| false)).await;
    }
}

async fn export_traces(
    mut delivery: Delivery,
    source: Source,
    mut batches: mpsc::Receiver<(Vec<Record>, SystemTime)>,
) -> (u64, Option<String>) {
    let mut delivered = 0;
    while let Some((records, origin)) = batches.recv().await {
        let longest = records.iter().map(|record| record.steps.len() + 1).max().unwrap_or(1);
        for records in records.chunks(SPANS_A_MESSAGE.div_ceil(longest)) {
            // Each span that is refused spoils at most one trace.
            let refused = delivery.send(source.traces(records, origin)).await;
            delivered += refused.map_or(0, |spans| (records.len() as u64).saturating_sub(spans));
        }
    }
    (delivered, delivery.problem)
}
