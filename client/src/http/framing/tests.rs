use http_body_util::{BodyExt, Empty};
use mcpramp_model::measure::ErrorClass;
use proptest::prelude::*;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::*;
use crate::testing::{cut, cuts, seeded};

fn decode_with_hyper(reply: &[u8]) -> Option<(u16, Vec<u8>)> {
    tokio::runtime::Builder::new_current_thread().build().unwrap().block_on(async {
        let (ours, mut theirs) = tokio::io::duplex(1 << 20);
        let (mut sender, connection) =
            hyper::client::conn::http1::handshake(hyper_util::rt::TokioIo::new(ours)).await.ok()?;
        tokio::spawn(connection);
        let response = sender.send_request(http::Request::new(Empty::<bytes::Bytes>::new()));
        theirs.read_buf(&mut Vec::with_capacity(1024)).await.ok()?;
        theirs.write_all(reply).await.ok()?;
        drop(theirs);
        let (head, body) = response.await.ok()?.into_parts();
        Some((head.status.as_u16(), body.collect().await.ok()?.to_bytes().to_vec()))
    })
}

fn replies() -> impl Strategy<Value = Vec<u8>> {
    let head = "(HTTP/1\\.1 100 Continue\r\n\r\n)?HTTP/1\\.1 (200 OK|202 |404 Not Found|204 No Content)\r\n\
                (Content-Type: text/event-stream; charset=utf-8\r\n|Connection: close\r\n|Keep-Alive: timeout=5\r\n|X: \r\n){0,3}";
    let chunks = prop::collection::vec(("[a-z0\r\n]{1,40}", "(;ext=1)?"), 0..5);
    (head, chunks, 0..3, "(Trailer: yes\r\n)?").prop_map(|(head, chunks, framing, trailer)| {
        let body: String = chunks.iter().map(|(data, _)| data.as_str()).collect();
        let chunk = |(data, extension): &(String, String)| format!("{:X}{extension}\r\n{data}\r\n", data.len());
        let chunked: String = chunks.iter().map(chunk).collect();
        match framing {
            _ if head.contains(" 204 ") => format!("{head}\r\n"),
            0 => format!("{head}Content-Length: {}\r\n\r\n{body}", body.len()),
            1 => format!("{head}transfer-encoding: Chunked\r\n\r\n{chunked}0\r\n{trailer}\r\n"),
            _ => format!("{head}\r\n{body}"),
        }
        .into_bytes()
    })
}

proptest! {
    #![proptest_config(seeded(512))]

    #[test]
    fn a_reply_whole_or_cut_short_reads_as_it_does_in_hyper(reply in replies(), end: Option<prop::sample::Index>) {
        let reply = &reply[..end.map_or(reply.len(), |end| end.index(reply.len()))];
        let ours = decode([reply]).ok().map(|(head, body, _)| (head.status, body));
        prop_assert_eq!(ours, decode_with_hyper(reply));
    }

    #[test]
    fn a_reply_whole_or_damaged_does_not_depend_on_where_the_bytes_are_cut(
        mut reply in replies(), damage: Option<(prop::sample::Index, u8)>, cuts in cuts(),
    ) {
        if let Some((at, byte)) = damage {
            *at.get_mut(&mut reply) = byte;
        }
        prop_assert_eq!(decode(cut(&reply, &cuts)), decode([reply.as_slice()]));
    }
}

#[test]
fn a_connection_is_reused_only_when_that_is_safe() {
    for (reply, reuse) in [
        ("HTTP/1.1 200 OK\r\ncontent-length: 1\r\n\r\nx", Reuse::Allowed(None)),
        ("HTTP/1.1 204 OK\r\nKeep-Alive: timeout=5, max=9\r\n\r\n", Reuse::Allowed(Some(Duration::from_secs(5)))),
        ("HTTP/1.0 204 OK\r\nConnection: Keep-Alive\r\n\r\n", Reuse::Allowed(None)),
        ("HTTP/1.0 204 OK\r\n\r\n", Reuse::Never),
        ("HTTP/1.1 204 OK\r\nConnection: close\r\n\r\n", Reuse::Never),
        ("HTTP/1.1 200 OK\r\n\r\nx", Reuse::Never),
        ("HTTP/1.1 200 OK\r\ncontent-length: 1\r\n\r\nxy", Reuse::Never),
    ] {
        assert_eq!(decode([reply.as_bytes()]).unwrap().2, reuse, "{reply}");
    }
}

#[test]
fn broken_framing_is_a_fault_of_its_own_class() {
    let endless = format!("HTTP/1.1 200 OK\r\nx: {}", "x".repeat(LONGEST_HEAD));
    for (reply, class) in [
        ("SSH-2.0-OpenSSH\r\n", ErrorClass::Protocol),
        ("HTTP/1.1 200 OK\r\ncontent-length: 1\r\ncontent-length: 2\r\n\r\nxy", ErrorClass::Protocol),
        ("HTTP/1.1 200 OK\r\ncontent-length: -1\r\n\r\n", ErrorClass::Protocol),
        ("HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n1\r\nxy\r\n0\r\n\r\n", ErrorClass::Protocol),
        (&endless, ErrorClass::Protocol),
        ("HTTP/1.1 200 OK\r\ncontent-length: 99999999999\r\n\r\n", ErrorClass::TooLarge),
        ("HTTP/1.1 200 OK\r\ncontent-length: 5\r\n\r\nxy", ErrorClass::Connect),
    ] {
        assert_eq!(decode([reply.as_bytes()]).unwrap_err().class, class, "{reply:.80}");
    }
}
