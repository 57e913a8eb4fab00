//! Legacy sessions, their cookies and streams, and the processes of a stdio server.

use std::sync::Mutex;

use serde_json::Value;

use crate::support::scripted::Scripted;
use crate::support::{Bench, NUMBERED, errors};

#[test]
fn the_report_counts_the_same_sessions_as_the_server() {
    for (flag, sessions) in [("--sessions 3", 3), ("--sessions per-instance", 30)] {
        let bench = Bench::new();
        let report = bench.load(
            &format!("{} {NUMBERED} -n 30 -c 5 {flag} {}", bench.http_server("--newest 2025-11-25"), bench.agents(2)),
            0,
        );
        // Discovery has one of its own.
        assert_eq!([report.sessions.opened, report.sessions.closed, report.sessions.setup_ms.count], [sessions + 1; 3]);
        assert_eq!([bench.logged("opened").len(), bench.logged("closed").len()], [sessions as usize + 1; 2]);
        assert_eq!((report.steps[0].ok, report.steps[0].round_trips), (30, 30));
    }
}

#[test]
fn setting_up_an_instances_session_is_no_part_of_its_latency() {
    let server = Scripted::start(|exchange| match (exchange.rpc_method(), exchange.ordinal) {
        ("initialize", 2) => exchange.reply("503 Service Unavailable", "full"),
        ("initialize", 1..) => {
            std::thread::sleep(std::time::Duration::from_secs(1));
            exchange.answer_as_legacy();
        }
        _ => exchange.answer_as_legacy(),
    });
    let report = Bench::new().load(&format!("{} --tool t -n 3 --sessions per-instance", server.url), 0);
    assert_eq!(
        (errors(&report), report.errors[0].message.as_str()),
        (vec![("http:503", 1)], "no session: 503 Service Unavailable: full")
    );
    assert!(
        report.sessions.setup_ms.p50 > Some(1000.0) && report.instances.latency_ms.min < report.sessions.setup_ms.p50
    );
}

#[test]
fn each_session_keeps_its_own_cookies_and_they_are_secret() {
    let server = Scripted::start(|exchange| match exchange.rpc_method() {
        "initialize" => {
            let (ordinal, result) =
                (exchange.ordinal, exchange.response(serde_json::json!({"protocolVersion": "2025-11-25"})));
            exchange.reply(
                &format!("200 OK\r\nmcp-session-id: s{ordinal}\r\nset-cookie: route=5ecre7-s{ordinal}; Path=/"),
                result,
            );
        }
        "tools/call" => exchange.reply("200 OK", exchange.error(1, &exchange.request.headers["cookie"])),
        _ => exchange.answer_as_legacy(),
    });
    let report = Bench::new().load(&format!("{} --tool t -n 8 -c 4 -H 'Cookie: a=1'", server.url), 2);
    for call in server.requests("tools/call") {
        assert_eq!(call.headers["cookie"], format!("a=1; route=5ecre7-{}", call.headers["mcp-session-id"]));
    }
    assert_eq!((report.errors[0].message.as_str(), report.errors[0].count), ("a=1; route=***", 8));
}

#[test]
fn many_calls_that_find_their_session_lost_renew_it_once() {
    let server =
        Scripted::start(|exchange| match (exchange.rpc_method(), exchange.request.headers.get("mcp-session-id")) {
            ("tools/call", Some(session)) if session == "s1" => exchange.reply("404 Not Found", ""),
            _ => exchange.answer_as_legacy(),
        });
    let report = Bench::new().load(&format!("{} --tool t -n 80 -c 8 --sessions 1", server.url), 0);
    let sessions = &report.sessions;
    assert_eq!((sessions.opened, sessions.lost, sessions.closed, server.requests("initialize").len()), (3, 1, 2, 3));
    assert!(matches!(errors(&report)[..], [("session_lost", 1..=8)]));
}

#[test]
fn a_legacy_stream_that_breaks_is_resumed_and_the_call_is_not_repeated() {
    static OWED: Mutex<Value> = Mutex::new(Value::Null);
    let server =
        Scripted::start(|exchange| match (exchange.rpc_method(), exchange.request.headers.get("last-event-id")) {
            ("tools/call", _) => {
                *OWED.lock().unwrap() = exchange.success();
                _ = (
                    exchange.begin_events(),
                    exchange.chunk("id: e1\nretry: 50\ndata:\n\nid: e2\ndata: {\"cut"),
                    exchange.hang_up(),
                );
            }
            (_, Some(id)) if id == "e1" => {
                _ = (
                    exchange.begin_events(),
                    exchange.chunk(&format!("data: {}\n\n", OWED.lock().unwrap())),
                    exchange.chunk(""),
                )
            }
            _ => exchange.answer_as_legacy(),
        });
    let report = Bench::new().load(&format!("{} --tool t -n 3", server.url), 0);
    assert_eq!((report.steps[0].ok, report.steps[0].round_trips, report.connections.resumed_streams), (3, 6, 3));
    assert!(server.requests("tools/call").len() == 3 && report.steps[0].latency_ms.min >= Some(50.0));
}

#[test]
fn several_processes_share_the_calls_and_their_noise_is_counted() {
    let bench = Bench::new();
    let noisy = format!(
        r#"echo starting; echo "{{\"level\":30}}"; head -c 300000 /dev/zero >&2; tee -a in-$$ | {}"#,
        bench.stdio_server("")
    );
    let report = bench.load(&format!("{NUMBERED} -n 30 -c 3 --processes 3 -- sh -c '{noisy}'"), 0);
    assert_eq!(
        (report.steps[0].ok, report.sessions.opened, report.sessions.closed, report.sessions.skipped_lines),
        (30, 4, 4, 8)
    );
    let inputs = std::fs::read_dir(bench.path(""))
        .unwrap()
        .flatten()
        .filter(|file| file.file_name().to_string_lossy().starts_with("in-"));
    let mut calls: Vec<_> =
        inputs.map(|file| std::fs::read_to_string(file.path()).unwrap().matches("tools/call").count()).collect();
    calls.sort_unstable();
    assert_eq!(
        (calls, report.observations.iter().any(|observation| observation.rule == "protocol")),
        (vec![0, 10, 10, 10], true)
    );
}

#[test]
fn a_line_over_the_limit_is_a_counted_error_and_the_process_goes_on() {
    let bench = Bench::new();
    let bloat = r#"while read -r line; do case $line in *huge*) head -c 70000000 /dev/zero; echo;; *) echo "$line";; esac; done"#;
    let mix = r#"--tool echo --args '{"text":"huge"}' --tool echo --args '{"text":"small"}'"#;
    let report = bench.load(&format!("{mix} -n 4 -- sh -c '{} | {bloat}'", bench.stdio_server("")), 0);
    assert_eq!((errors(&report), report.steps[1].ok, report.sessions.lost), (vec![("too_large", 2)], 2, 0));
}

#[test]
fn a_refusal_that_only_mentions_a_session_does_not_lose_it() {
    let server = Scripted::start(|exchange| match exchange.rpc_method() {
        "tools/call" => exchange.reply("400 Bad Request", exchange.error(-32602, "session_name is required")),
        _ => exchange.answer_as_legacy(),
    });
    let report = Bench::new().load(&format!("{} --tool t -n 4", server.url), 2);
    assert_eq!((errors(&report), report.sessions.lost), (vec![("jsonrpc:-32602", 4)], 0));
}

#[test]
fn a_session_whose_handshake_never_ends_is_counted_and_closed() {
    let server = Scripted::start(|exchange| match (exchange.rpc_method(), exchange.ordinal) {
        ("notifications/initialized", 1..) => {}
        _ => exchange.answer_as_legacy(),
    });
    let report = Bench::new().load(&format!("{} --tool t -n 2 --sessions per-instance --timeout 2s", server.url), 2);
    let deleted = server.requests_to("/mcp").iter().filter(|request| request.method == "DELETE").count();
    assert_eq!((errors(&report), report.sessions.opened, deleted), (vec![("timeout", 2)], 3, 3));
}

#[test]
fn a_server_that_loses_every_session_gets_a_new_one_for_each_call() {
    let server = Scripted::start(|exchange| match exchange.rpc_method() {
        "tools/call" => exchange.reply("404 Not Found", ""),
        _ => exchange.answer_as_legacy(),
    });
    let report = Bench::new().load(&format!("{} --tool t -n 4 -c 1", server.url), 2);
    assert_eq!((errors(&report), server.requests("tools/call").len()), (vec![("session_lost", 4)], 4));
}
