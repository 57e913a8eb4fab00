//! Metrics and records as OTLP has them.

use std::collections::BTreeMap;
use std::time::{SystemTime, UNIX_EPOCH};

use mcpramp_model::measure::{Outcome, Record};
use mcpramp_report::metrics::{BOUNDS_S, Family, Metrics, Value};
use mcpramp_report::{PlanSummary, Prologue, StepSummary};
use opentelemetry_proto::tonic::collector::metrics::v1::ExportMetricsServiceRequest;
use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceRequest;
use opentelemetry_proto::tonic::common::v1::{AnyValue, InstrumentationScope, KeyValue, any_value};
use opentelemetry_proto::tonic::metrics::v1::{
    AggregationTemporality, Gauge, Histogram, HistogramDataPoint, Metric, NumberDataPoint, ResourceMetrics,
    ScopeMetrics, Sum, metric::Data, number_data_point,
};
use opentelemetry_proto::tonic::resource::v1::Resource;
use opentelemetry_proto::tonic::trace::v1::{
    ResourceSpans, ScopeSpans, Span, Status, span::SpanKind, status::StatusCode,
};

const SAMPLED: u32 = 1;

/// What all the messages of one run have in common.
#[derive(Clone)]
pub(super) struct Source {
    resource: Resource,
    scope: InstrumentationScope,
    started_at: SystemTime,
    plan: PlanSummary,
    steps: Vec<StepSummary>,
}

fn attribute(key: &str, value: any_value::Value) -> KeyValue {
    KeyValue { key: key.into(), value: Some(AnyValue { value: Some(value) }), ..Default::default() }
}

fn text(key: &str, value: &str) -> KeyValue {
    attribute(key, any_value::Value::StringValue(value.into()))
}

fn nanos(time: SystemTime) -> u64 {
    time.duration_since(UNIX_EPOCH).unwrap_or_default().as_nanos() as u64
}

fn error(message: &str) -> Status {
    Status { code: StatusCode::Error.into(), message: message.into() }
}

impl Source {
    /// Of attributes of one name, the last counts.
    pub(super) fn new(Prologue { run, plan, .. }: &Prologue, given: &[(String, String)]) -> Self {
        let ours = [("service.name", "mcpramp"), ("service.version", &run.version), ("service.instance.id", &run.id)];
        let all: BTreeMap<_, _> =
            ours.into_iter().chain(given.iter().map(|(key, value)| (key.as_str(), value.as_str()))).collect();
        Self {
            resource: Resource {
                attributes: all.into_iter().map(|(key, value)| text(key, value)).collect(),
                ..Default::default()
            },
            scope: InstrumentationScope { name: "mcpramp".into(), version: run.version.clone(), ..Default::default() },
            started_at: SystemTime::now(),
            plan: plan.clone(),
            steps: plan.steps().cloned().collect(),
        }
    }

    pub(super) fn metrics(&self, metrics: &Metrics, now: SystemTime) -> ExportMetricsServiceRequest {
        let metrics = metrics.families.iter().map(|family| self.metric(family, now)).collect();
        let scope_metrics = vec![ScopeMetrics { scope: Some(self.scope.clone()), metrics, ..Default::default() }];
        let resource = Some(self.resource.clone());
        ExportMetricsServiceRequest {
            resource_metrics: vec![ResourceMetrics { resource, scope_metrics, ..Default::default() }],
        }
    }

    fn metric(&self, Family { metric, series }: &Family, now: SystemTime) -> Metric {
        let (start_time_unix_nano, time_unix_nano) = (nanos(self.started_at), nanos(now));
        let (mut numbers, mut histograms) = (Vec::new(), Vec::new());
        for (labels, value) in series {
            let attributes = labels.iter().map(|(name, value)| text(name, value)).collect();
            let number = |attributes, value| NumberDataPoint {
                attributes,
                start_time_unix_nano,
                time_unix_nano,
                value: Some(value),
                ..Default::default()
            };
            match value {
                Value::Counter(count) => {
                    numbers.push(number(attributes, number_data_point::Value::AsInt(*count as i64)))
                }
                Value::Gauge(level) => numbers.push(number(attributes, number_data_point::Value::AsDouble(*level))),
                Value::Histogram { cumulative, sum_s } => histograms.push(HistogramDataPoint {
                    attributes,
                    start_time_unix_nano,
                    time_unix_nano,
                    count: cumulative.last().copied().unwrap_or(0),
                    sum: Some(*sum_s),
                    bucket_counts: cumulative
                        .iter()
                        .zip([&0].into_iter().chain(cumulative))
                        .map(|(within, below)| within - below)
                        .collect(),
                    explicit_bounds: BOUNDS_S.into(),
                    ..Default::default()
                }),
            }
        }
        let aggregation_temporality = AggregationTemporality::Cumulative.into();
        let data = match series.first() {
            Some((_, Value::Counter(_))) => {
                Data::Sum(Sum { data_points: numbers, aggregation_temporality, is_monotonic: true })
            }
            Some((_, Value::Histogram { .. })) => {
                Data::Histogram(Histogram { data_points: histograms, aggregation_temporality })
            }
            _ => Data::Gauge(Gauge { data_points: numbers }),
        };
        Metric {
            name: metric.name.into(),
            description: metric.help.into(),
            unit: metric.unit.into(),
            data: Some(data),
            ..Default::default()
        }
    }

    /// Offsets count from `origin`.
    pub(super) fn traces(&self, records: &[Record], origin: SystemTime) -> ExportTraceServiceRequest {
        let spans = records.iter().filter_map(|record| self.spans(record, nanos(origin))).flatten().collect();
        let scope_spans = vec![ScopeSpans { scope: Some(self.scope.clone()), spans, ..Default::default() }];
        let resource = Some(self.resource.clone());
        ExportTraceServiceRequest {
            resource_spans: vec![ResourceSpans { resource, scope_spans, ..Default::default() }],
        }
    }

    /// One for the instance, and under it one for each step, which is the parent that the target was told of.
    fn spans(&self, record: &Record, origin: u64) -> Option<Vec<Span>> {
        let (id, at) = (record.trace_id?, |seconds: f64| origin.saturating_add((seconds * 1e9) as u64));
        let root = Span {
            trace_id: id.0.to_be_bytes().into(),
            span_id: id.span(None).to_be_bytes().into(),
            flags: SAMPLED,
            name: self.plan.workflows.get(record.workflow)?.name.clone(),
            kind: SpanKind::Internal.into(),
            start_time_unix_nano: at(record.due_s),
            end_time_unix_nano: at(record.end_s()),
            attributes: vec![
                attribute("mcpramp.n", any_value::Value::IntValue(record.n as i64)),
                text("mcpramp.outcome", record.outcome.as_str()),
            ],
            status: (record.outcome != Outcome::Succeeded).then(|| error(record.outcome.as_str())),
            ..Default::default()
        };
        let steps = record.steps.iter().filter_map(|step| {
            let planned = self.steps.get(step.name)?;
            let method = if planned.path.is_some() { "http.request.method" } else { "mcp.method.name" };
            let callee = if planned.method == "tools/call" { "gen_ai.tool.name" } else { "gen_ai.prompt.name" };
            let mut attributes = vec![text("mcpramp.step", &planned.name), text(method, &planned.method)];
            attributes.extend(planned.callee.as_ref().map(|name| text(callee, name)));
            attributes.extend(step.error.map(|class| text("error.type", &class.to_string())));
            Some(Span {
                span_id: id.span(Some(step.name)).to_be_bytes().into(),
                parent_span_id: root.span_id.clone(),
                name: format!("{} {}", planned.method, planned.callee.as_ref().unwrap_or(&planned.name)),
                kind: SpanKind::Client.into(),
                start_time_unix_nano: at(step.due_s),
                end_time_unix_nano: at(step.due_s + step.latency_ms / 1000.0),
                attributes,
                status: step.message.as_deref().map(error),
                ..root.clone()
            })
        });
        Some(steps.chain([root.clone()]).collect())
    }
}
