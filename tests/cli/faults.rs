//! Servers that misbehave, and the class that each fault is counted under.

use std::collections::HashSet;
use std::time::Duration;

use serde_json::json;

use crate::support::scripted::Scripted;
use crate::support::{Bench, errors};

#[test]
fn every_reply_is_classed_and_no_call_is_sent_again() {
    let server = Scripted::modern(|call| match call.ordinal {
        0 => call.reply("200 OK", call.response(json!({"content": [{"type": "text", "text": "no"}], "isError": true}))),
        1 => call.reply("200 OK", call.error(-32603, "Internal error")),
        2 => call.reply("400 Bad Request", call.error(-32602, "Invalid params")),
        3 => call.reply("429 Too Many Requests", call.error(-32000, "Slow down")),
        4 => call.reply("503 Service Unavailable", "<h1>Down</h1>"),
        5 => call.reply("307 Temporary Redirect\r\nlocation: /mcp", ""),
        6 => call.reply("200 OK", json!({"jsonrpc": "2.0", "id": 999, "result": {"content": []}})),
        7 => call.reply("200 OK", "{\"jsonrpc\":"),
        8 => call.reply("202 Accepted", ""),
        9 => _ = (call.begin_events(), call.chunk(": nothing\n\n"), call.chunk("")),
        10 => _ = call.write("SSH-2.0-OpenSSH\r\n"),
        11 => call.hang_up(),
        12 => _ = (call.write("HTTP/1.1 200 OK\r\ncontent-length: 99\r\n\r\n{"), call.hang_up()),
        13 => _ = call.write("HTTP/1.1 200 OK\r\ncontent-length: 99999999999\r\n\r\n"),
        _ => call.reply("200 OK", call.success()),
    });
    let report = Bench::new().load(&format!("{} --tool t -n 16", server.url), 0);
    let expected = [
        ("connect", 2),
        ("http:307", 1),
        ("http:503", 1),
        ("jsonrpc:-32602", 1),
        ("jsonrpc:-32603", 1),
        ("protocol", 5),
        ("rate_limited", 1),
        ("too_large", 1),
        ("tool_error", 1),
    ];
    assert_eq!((errors(&report), server.requests("tools/call").len()), (expected.to_vec(), 16));
    assert_eq!((report.steps[0].latency_ms.count, report.steps[0].failure_latency_ms.count), (2, 14));
}

#[test]
fn keep_alives_and_progress_do_not_extend_a_timeout() {
    let server = Scripted::modern(|call| {
        call.begin_events();
        while call.chunk(": ping\n\ndata: {\"jsonrpc\":\"2.0\",\"method\":\"notifications/progress\"}\n\n") {
            std::thread::sleep(Duration::from_millis(20));
        }
    });
    let report = Bench::new().load(&format!("{} --tool t -n 2 -c 2 --timeout 300ms", server.url), 2);
    assert_eq!(errors(&report), [("timeout", 2)]);
    assert!(report.steps[0].latency_ms.min >= Some(300.0));
}

#[test]
fn a_call_ends_at_its_response_and_not_at_the_end_of_the_stream() {
    let server =
        Scripted::modern(|call| _ = (call.begin_events(), call.chunk(&format!("data: {}\n\n", call.success()))));
    assert_eq!(Bench::new().load(&format!("{} --tool t -n 5", server.url), 0).instances.succeeded, 5);
}

#[test]
fn a_connection_that_the_server_closed_is_not_used_again() {
    let server = Scripted::modern(|call| {
        call.reply("200 OK\r\nconnection: close", call.success());
        call.hang_up();
    });
    assert_eq!(Bench::new().load(&format!("{} --tool t -n 20", server.url), 0).instances.succeeded, 20);
}

#[test]
fn a_lost_session_is_its_own_class_and_is_renewed() {
    for refusal in ["404 Not Found", "400 Bad Request"] {
        let server = Scripted::start(move |exchange| match exchange.rpc_method() {
            "tools/call" if exchange.ordinal == 3 => {
                exchange.reply(refusal, exchange.error(-32000, "No valid session ID"))
            }
            _ => exchange.answer_as_legacy(),
        });
        let report = Bench::new().load(&format!("{} --tool t -n 6", server.url), 0);
        assert_eq!((errors(&report), report.instances.succeeded), (vec![("session_lost", 1)], 5));
        let sessions: Vec<_> =
            server.requests("tools/call").iter().map(|call| call.headers["mcp-session-id"].clone()).collect();
        assert_eq!(sessions, ["s1", "s1", "s1", "s1", "s2", "s2"]);
        assert!(server.requests("initialize").iter().all(|request| !request.headers.contains_key("mcp-session-id")));
    }
}

#[test]
fn no_id_is_used_twice_in_a_session_and_the_era_is_probed_once() {
    let (server, bench) = (Scripted::start(|exchange| exchange.answer_as_legacy()), Bench::new());
    bench.load(&format!("{} --tool t -n 120 -c 12 --sessions 3 {}", server.url, bench.agents(2)), 0);
    let calls = server.requests("tools/call");
    let distinct: HashSet<_> =
        calls.iter().map(|call| (&call.headers["mcp-session-id"], call.body["id"].as_u64())).collect();
    assert_eq!(
        (distinct.len(), server.requests("initialize").len(), server.requests("server/discover").len()),
        (120, 4, 1)
    );
}

#[test]
fn every_page_of_the_tool_list_is_read_and_a_circle_is_refused() {
    for (last_cursor, code) in [(json!(null), 0), (json!(""), 3)] {
        let server = Scripted::start(move |exchange| {
            match (exchange.rpc_method(), exchange.request.body["params"]["cursor"].as_str()) {
                ("tools/list", None) => {
                    exchange.reply("200 OK", exchange.response(json!({"tools": [], "nextCursor": "", "ttlMs": 9000})))
                }
                ("tools/list", _) => {
                    let page = json!({"tools": [{"name": "t"}], "nextCursor": last_cursor, "ttlMs": 5000});
                    exchange.reply("200 OK", exchange.response(page));
                }
                _ => exchange.answer_as_modern(),
            }
        });
        let finished = Bench::new().start_load(&format!("{} -n 3", server.url)).finish();
        if code == 0 {
            let report = finished.report(0);
            let list = report.discovery.unwrap().tools_list;
            assert_eq!((list.tools, list.pages, list.ttl_ms, list.latency_ms.count), (1, 2, Some(5000), 2));
            assert_eq!((report.steps[0].name.as_str(), report.steps[0].round_trips), ("tools/list", 6));
        } else {
            assert!(finished.exited(code).contains("circle"));
        }
    }
}

#[test]
fn a_call_that_times_out_does_not_dilute_the_throughput() {
    let server = Scripted::modern(|exchange| {
        if exchange.ordinal > 0 {
            exchange.reply("200 OK", exchange.success());
        }
    });
    let report = Bench::new().load(&format!("{} --tool t --rate 100 --duration 300ms --timeout 4s", server.url), 0);
    assert_eq!(errors(&report), [("timeout", 1)]);
    assert!(report.instances.per_s > 29.0 / 3.9, "{}", report.instances.per_s);
}

#[test]
fn an_event_that_is_not_json_is_passed_over() {
    let server = Scripted::modern(|exchange| {
        exchange.begin_events();
        exchange.chunk(&format!("data: keep-alive\n\ndata: {}\n\n", exchange.success()));
        exchange.chunk("");
    });
    assert_eq!(Bench::new().load(&format!("{} --tool t -n 3", server.url), 0).instances.succeeded, 3);
}
