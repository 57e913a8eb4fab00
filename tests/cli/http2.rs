//! HTTP/2 in clear text: limits on streams, GOAWAY and resets.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use bytes::Bytes;
use h2::Reason;
use h2::server::SendResponse;
use serde_json::{Value, json};
use tokio::net::{TcpListener, TcpStream};

use crate::support::scripted::Scripted;
use crate::support::{Bench, NUMBERED, errors};

#[derive(Clone, Copy)]
struct Habits {
    streams: u32,
    requests_per_connection: usize,
    /// Every third call is reset with this.
    reset: Option<Reason>,
}

const CALM: Habits = Habits { streams: 100, requests_per_connection: usize::MAX, reset: None };

/// The connection and the arguments of each call that was begun, and how many calls came.
type Seen = Arc<Mutex<(Vec<(usize, String)>, usize)>>;

fn serve(habits: Habits) -> (String, Seen) {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let (listener, seen) = (runtime.block_on(TcpListener::bind("127.0.0.1:0")).unwrap(), Seen::default());
    let (url, log) = (format!("http://{}/mcp", listener.local_addr().unwrap()), seen.clone());
    std::thread::spawn(move || {
        runtime.block_on(async {
            for number in 0.. {
                tokio::spawn(converse(listener.accept().await.unwrap().0, number, habits, log.clone()));
            }
        })
    });
    (format!("{url} --http 2 {NUMBERED}"), seen)
}

async fn converse(tcp: TcpStream, number: usize, habits: Habits, seen: Seen) -> Result<(), h2::Error> {
    tcp.set_nodelay(true).unwrap();
    let (mut connection, mut requests) =
        (h2::server::Builder::new().max_concurrent_streams(habits.streams).handshake(tcp).await?, 0);
    while let Some((request, reply)) = connection.accept().await.transpose()? {
        tokio::spawn(answer(request.into_body(), reply, number, habits, seen.clone()));
        requests += 1;
        if requests == habits.requests_per_connection {
            connection.graceful_shutdown();
        }
    }
    Ok(())
}

async fn answer(
    mut body: h2::RecvStream,
    mut reply: SendResponse<Bytes>,
    connection: usize,
    habits: Habits,
    seen: Seen,
) -> Result<(), h2::Error> {
    let mut bytes = Vec::new();
    while let Some(data) = body.data().await.transpose()? {
        body.flow_control().release_capacity(data.len())?;
        bytes.extend(data);
    }
    let request: Value = serde_json::from_slice(&bytes).unwrap();
    if request["method"] == "tools/call" {
        let (begun, count) = &mut *seen.lock().unwrap();
        *count += 1;
        let reset = habits.reset.filter(|_| count.is_multiple_of(3));
        if reset != Some(Reason::REFUSED_STREAM) {
            begun.push((connection, request["params"]["arguments"].to_string()));
        }
        if let Some(reason) = reset {
            reply.send_reset(reason);
            return Ok(());
        }
    }
    tokio::time::sleep(Duration::from_millis(10)).await;
    let result = json!({"supportedVersions": ["2026-07-28"], "tools": [{"name": "echo"}], "content": []});
    let response = json!({"jsonrpc": "2.0", "id": request["id"], "result": result}).to_string();
    reply.send_response(http::Response::new(()), false)?.send_data(response.into(), true)
}

/// How many calls were begun, how many of them differ, and on how many connections.
fn tally(seen: &Seen) -> [usize; 3] {
    let begun = &seen.lock().unwrap().0;
    let (connections, arguments): (std::collections::HashSet<_>, std::collections::HashSet<_>) =
        begun.iter().cloned().unzip();
    [begun.len(), arguments.len(), connections.len()]
}

#[test]
fn the_sdks_server_is_reached_in_both_eras_with_large_replies() {
    let bench = Bench::new();
    bench.write("big.json", json!({"text": "x".repeat(300_000)}).to_string());
    for options in ["", "--json", "--newest 2025-11-25"] {
        let report =
            bench.load(&format!("{} --http 2 --tool echo --args @big.json -n 12 -c 4", bench.http_server(options)), 0);
        assert_eq!(
            (report.server.as_ref().unwrap().transport.as_str(), report.steps[0].ok, report.steps[0].text_bytes.min),
            ("http/2", 12, Some(300_000.0))
        );
    }
}

#[test]
fn more_connections_open_when_streams_run_out_unless_they_are_capped() {
    for (flags, connections) in [("", 4), ("--connections 2", 2)] {
        let (target, seen) = serve(Habits { streams: 5, ..CALM });
        let report = Bench::new().load(&format!("{target} -n 600 -c 20 --threads 1 {flags}"), 0);
        assert_eq!((report.steps[0].ok, tally(&seen), report.connections.resent), (600, [600, 600, connections], 0));
    }
}

#[test]
fn goaway_causes_no_error_and_no_call_is_begun_twice() {
    let (target, seen) = serve(Habits { requests_per_connection: 15, ..CALM });
    let report = Bench::new().load(&format!("{target} -n 300 -c 10 --threads 1"), 0);
    assert!(
        matches!((report.steps[0].ok, report.steps[0].round_trips, tally(&seen)), (300, 300, [300, 300, 5..=300])),
        "{report}"
    );
}

#[test]
fn only_a_stream_that_was_refused_unread_is_sent_again() {
    let (target, seen) = serve(Habits { reset: Some(Reason::REFUSED_STREAM), ..CALM });
    let report = Bench::new().load(&format!("{target} -n 30"), 0);
    assert_eq!((report.steps[0].ok, tally(&seen), report.connections.resent), (30, [30, 30, 1], 14));

    let (target, seen) = serve(Habits { reset: Some(Reason::INTERNAL_ERROR), ..CALM });
    let report = Bench::new().load(&format!("{target} -n 30"), 0);
    assert_eq!((errors(&report), tally(&seen), report.connections.resent), (vec![("connect", 10)], [30, 30, 1], 0));
}

#[test]
fn a_server_without_http2_is_named_as_such() {
    let server = Scripted::modern(|_| {});
    assert!(Bench::new().cli(&format!("run {} --http 2", server.url)).exited(3).contains("leave out --http 2"));
}
