//! What stands between a client and a server: redirects, compression, idle limits and refusals.

use std::io::Write;
use std::time::Duration;

use flate2::Compression;
use flate2::write::GzEncoder;

use crate::support::Bench;
use crate::support::scripted::Scripted;

#[test]
fn a_redirect_is_resolved_once_and_only_within_the_origin() {
    let elsewhere = Scripted::modern(|_| {});
    let foreign = elsewhere.url.clone();
    let server = Scripted::start(move |exchange| match exchange.request.path.as_str() {
        "/mcp/" => exchange.reply("307 Temporary Redirect\r\nlocation: /mcp", ""),
        "/away" => exchange.reply(&format!("308 Permanent Redirect\r\nlocation: {foreign}"), ""),
        "/circle" => exchange.reply("307 Temporary Redirect\r\nlocation: /circle", ""),
        _ => exchange.answer_as_modern(),
    });
    let bench = Bench::new();
    assert_eq!(
        bench.load(&format!("{}/ --tool t -n 9 -c 3 {}", server.url, bench.agents(2)), 0).steps[0].round_trips,
        9
    );
    assert_eq!(server.requests_to("/mcp/").len(), 1);
    assert!(bench.cli(&format!("run {}/away", server.origin())).exited(3).contains(&elsewhere.url));
    assert!(elsewhere.requests_to("/mcp").is_empty());
    bench.cli(&format!("run {}/circle", server.origin())).exited(3);
}

#[test]
fn an_event_in_a_compressed_stream_counts_before_the_stream_ends() {
    let server = Scripted::modern(|call| {
        assert!(call.request.headers["accept-encoding"].contains("gzip"));
        let mut gzip = GzEncoder::new(Vec::new(), Compression::fast());
        write!(gzip, "data: {}\n\n", call.success()).and_then(|()| gzip.flush()).unwrap();
        call.write("HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ncontent-encoding: gzip\r\n\r\n");
        call.write(gzip.get_ref());
    });
    assert_eq!(Bench::new().load(&format!("{} --tool t -n 3 --compressed", server.url), 0).steps[0].ok, 3);
}

#[test]
fn a_connection_is_retired_before_the_idle_time_that_the_server_announces() {
    let server = Scripted::modern(|call| call.reply("200 OK\r\nkeep-alive: timeout=0", call.success()));
    let report = Bench::new().load(&format!("{} --tool t -n 4", server.url), 0);
    assert_eq!(server.requests("tools/call").iter().map(|call| call.connection).collect::<Vec<_>>(), [1, 2, 3, 4]);
    assert_eq!((report.connections.opened, report.connections.requests, report.connections.reused), (5, 6, 2));
}

#[test]
fn time_is_split_into_wait_transfer_and_the_servers_own_phases() {
    let server = Scripted::modern(|call| {
        let (body, pause) = (call.success().to_string(), |millis| std::thread::sleep(Duration::from_millis(millis)));
        let timing = format!("server-timing: db;dur=12.5, zone{};dur=1", call.ordinal);
        call.write(format!("HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\n{timing}\r\n\r\n: thinking\n\n"));
        _ = (pause(100), call.write("data: "), pause(200), call.write(format!("{body}\n\n")), call.hang_up());
    });
    let report =
        Bench::new().load(&format!("{} --tool t -n 40 -c 40", server.url.replace("127.0.0.1", "localhost")), 0);
    let step = &report.steps[0];
    assert!(step.wait_ms.min >= Some(100.0) && step.transfer_ms.max > Some(0.0), "{step:?}");
    assert!((step.wait_ms.mean.unwrap() + step.transfer_ms.mean.unwrap() - step.service_ms.mean.unwrap()).abs() < 0.01);
    let db = &step.server_timing[0];
    assert_eq!((db.name.as_str(), db.ms.count, db.ms.p50, step.server_timing.len()), ("db", 40, Some(12.5), 16));
    assert!(
        report.connections.dns_ms.count > 0
            && report.connections.connect_ms.count > 0
            && report.connections.tls_ms.count == 0
    );
}

#[test]
fn statuses_that_puzzle_people_are_explained() {
    for (status, explanation) in [("406 X", "Accept header"), ("413 X", "larger than"), ("421 X", "Host header")] {
        let (at_discovery, in_load) =
            (Scripted::start(|exchange| exchange.reply(status, "")), Scripted::modern(|call| call.reply(status, "")));
        assert!(Bench::new().cli(&format!("run {}", at_discovery.url)).exited(3).contains(explanation));
        assert!(
            Bench::new().load(&format!("{} --tool t -n 1", in_load.url), 2).errors[0].message.contains(explanation)
        );
    }
}

#[test]
fn a_refusal_that_comes_while_the_request_is_still_going_out_is_heard() {
    let bench = Bench::new();
    bench.write("big.json", format!(r#"{{"text":"{}"}}"#, "x".repeat(30 << 20)));
    let report = bench.load(&format!("{} --tool echo --args @big.json -n 1 --no-validate", bench.http_server("")), 2);
    assert_eq!(report.errors[0].class, "http:413");
}
