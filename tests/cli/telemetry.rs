//! What a collector gets, read with OpenTelemetry's own definitions of the messages.

use std::collections::BTreeSet;
use std::sync::mpsc;

use opentelemetry_proto::tonic::collector::metrics::v1::ExportMetricsServiceRequest;
use opentelemetry_proto::tonic::collector::trace::v1::trace_service_server::{TraceService, TraceServiceServer};
use opentelemetry_proto::tonic::collector::trace::v1::{ExportTraceServiceRequest, ExportTraceServiceResponse};
use opentelemetry_proto::tonic::metrics::v1::{metric::Data, number_data_point::Value};
use opentelemetry_proto::tonic::trace::v1::Span;
use prost::Message;

use crate::support::scripted::Scripted;
use crate::support::{Bench, NUMBERED};

fn spans(requests: impl IntoIterator<Item = ExportTraceServiceRequest>) -> Vec<Span> {
    let resources = requests.into_iter().flat_map(|request| request.resource_spans);
    resources.flat_map(|resource| resource.scope_spans).flat_map(|scope| scope.spans).collect()
}

fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

#[test]
fn exported_spans_are_the_parents_that_the_target_saw() {
    let mut bench = Bench::new();
    bench.env =
        vec![("KEY", "hush-5ecre7"), ("OTEL_SERVICE_NAME", "nightly"), ("OTEL_EXPORTER_OTLP_HEADERS", "x-team=a%20b")];
    let target = Scripted::start(|exchange| match exchange.request.path.as_str() {
        "/item" => exchange.reply("500 Internal Server Error", &exchange.request.headers["x-key"]),
        _ => exchange.answer_as_modern(),
    });
    let collector = Scripted::start(|exchange| exchange.reply("200 OK", ""));
    let steps = "[{tool: t}, {name: item, get: /item, headers: {X-Key: $env.KEY}}]";
    bench.write("s.yaml", format!("server: {}\nbase_url: {}\nsteps: {steps}", target.url, target.origin()));
    let report =
        bench.load(&format!("s.yaml --rate 100 --duration 2s --otlp {} {}", collector.origin(), bench.agents(2)), 2);

    let calls = target.requests("tools/call");
    assert!(calls.iter().all(|call| call.headers.get("traceparent").map(String::as_str)
        == call.body["params"]["_meta"]["traceparent"].as_str()));
    let seen: BTreeSet<_> = calls
        .iter()
        .chain(&target.requests_to("/item"))
        .filter_map(|call| call.headers.get("traceparent").cloned())
        .collect();
    let exports = collector.requests_to("/v1/traces");
    let all = spans(exports.iter().map(|export| Message::decode(export.bytes.as_slice()).unwrap()));
    let (roots, steps): (Vec<_>, Vec<_>) = all.iter().partition(|span| span.parent_span_id.is_empty());
    assert_eq!(
        steps
            .iter()
            .map(|span| format!("00-{}-{}-01", hex(&span.trace_id), hex(&span.span_id)))
            .collect::<BTreeSet<_>>(),
        seen
    );
    assert_eq!((roots.len(), steps.len()), (30, 60), "ten at once, and then ten a second");
    for step in &steps {
        let root = roots.iter().find(|root| root.span_id == step.parent_span_id).unwrap();
        assert!(
            root.start_time_unix_nano <= step.start_time_unix_nano
                && step.start_time_unix_nano < step.end_time_unix_nano
        );
        assert_eq!(
            step.status.as_ref().map(|status| status.message.ends_with("***")),
            (step.name == "GET item").then_some(true)
        );
    }
    assert!(roots.iter().any(|root| report.to_string().contains(&hex(&root.trace_id))), "the slowest are listed");
    assert!(exports.iter().all(|export| export.headers["x-team"] == "a b"
        && export.text.contains("nightly")
        && !export.text.contains("5ecre7")));

    let exports = collector.requests_to("/v1/metrics");
    let last = ExportMetricsServiceRequest::decode(exports.last().unwrap().bytes.as_slice()).unwrap();
    let Some(Data::Sum(instances)) = &last.resource_metrics[0].scope_metrics[0].metrics[0].data else {
        panic!("{last:?}")
    };
    let counts: Vec<_> = instances.data_points.iter().filter_map(|point| point.value).collect();
    assert_eq!((counts, exports.len() > 1), ([0, 200, 0, 0, 0, 0].map(Value::AsInt).into(), true));
}

struct GrpcCollector(mpsc::Sender<ExportTraceServiceRequest>);

#[tonic::async_trait]
impl TraceService for GrpcCollector {
    async fn export(
        &self,
        request: tonic::Request<ExportTraceServiceRequest>,
    ) -> tonic::Result<tonic::Response<ExportTraceServiceResponse>> {
        request.metadata().get("x-team").ok_or_else(|| tonic::Status::unauthenticated("no team"))?;
        self.0.send(request.into_inner()).unwrap();
        Ok(tonic::Response::new(Default::default()))
    }
}

#[tokio::test]
async fn the_standard_variables_alone_send_every_trace_over_grpc() {
    let (listener, (sender, exports)) = (tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap(), mpsc::channel());
    let mut bench = Bench::new();
    bench.env = vec![
        ("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", format!("http://{}", listener.local_addr().unwrap()).leak()),
        ("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc"),
        ("OTEL_EXPORTER_OTLP_COMPRESSION", "gzip"),
        ("OTEL_EXPORTER_OTLP_HEADERS", "X-Team=a"),
        ("OTEL_TRACES_SAMPLER", "parentbased_always_on"),
    ];
    let service =
        TraceServiceServer::new(GrpcCollector(sender)).accept_compressed(tonic::codec::CompressionEncoding::Gzip);
    tokio::spawn(
        tonic::transport::Server::builder()
            .serve_with_incoming(service, tonic::transport::server::TcpIncoming::from(listener)),
    );
    let run = move || bench.load(&format!("{NUMBERED} -n 60 -- {}", bench.stdio_server("--newest 2025-06-18")), 0);
    let report = tokio::task::spawn_blocking(run).await.unwrap();
    let exported: BTreeSet<_> = spans(exports.try_iter()).iter().map(|span| hex(&span.trace_id)).collect();
    assert_eq!(exported, report.records.iter().map(|record| record.trace_id.unwrap().to_string()).collect());
    assert_eq!((exported.len(), report.instances.succeeded), (60, 60));
}

#[test]
fn a_collector_that_hangs_or_refuses_costs_only_a_warning() {
    let mut bench = Bench::new();
    bench.env = vec![
        ("OTEL_EXPORTER_OTLP_HEADERS", "authorization=Bearer hush-5ecre7"),
        ("OTEL_EXPORTER_OTLP_TIMEOUT", "3600000"),
    ];
    let hanging = Scripted::start(|_| {});
    let refusing =
        Scripted::start(|exchange| exchange.reply("401 Unauthorized", &exchange.request.headers["authorization"]));
    let url = bench.http_server("");
    let runs = [&hanging, &refusing].map(|collector| {
        bench.start_load(&format!("{url} {NUMBERED} --rate 50 --duration 2s --otlp {}", collector.origin()))
    });
    for (run, said) in runs.into_iter().zip(["too slow", "401"]) {
        let finished = run.finish();
        assert_eq!(finished.report(0).instances.succeeded, 100);
        let warnings = finished.stderr.lines().filter(|line| line.starts_with("warning") && line.contains(said));
        assert!(warnings.count() == 2 && !finished.stderr.contains("5ecre7"), "{}", finished.stderr);
    }
}

#[test]
fn a_collector_that_refuses_a_part_is_not_said_to_have_lost_all() {
    // In protobuf: a partial success with one span or data point rejected.
    let (bench, collector) = (Bench::new(), Scripted::start(|exchange| exchange.reply("200 OK", "\x0a\x02\x08\x01")));
    let run = format!("{} {NUMBERED} -n 8 --otlp {}", bench.http_server(""), collector.origin());
    let said = bench.start_load(&run).finish().stderr;
    let lost = format!("{} of 8 traces", collector.requests_to("/v1/traces").len());
    assert!(said.contains(&lost) && said.contains("it refused 1 and took the rest"), "{said}");
}
