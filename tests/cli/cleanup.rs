//! Removing what a run left behind. `examples` does that for a whole scenario.

use serde_json::json;

use crate::support::Bench;
use crate::support::scripted::Scripted;
use crate::workflows::write;

#[test]
fn cleanup_masks_the_tokens_of_every_page() {
    let id = "0123456789abcdef";
    let api = Scripted::start(move |exchange| {
        let (token, next) =
            if exchange.request.path == "/a?at=" { ("hush-1", json!("b")) } else { ("hush-2", json!(null)) };
        exchange.reply("200 OK", json!({"items": [{"token": token, "of": id}], "next": next}))
    });
    let (bench, find) = (Bench::new(), "{get: '/a?at=${next}', capture: {items: $.items, next: $.next}}");
    write(
        &bench,
        &api,
        &format!("steps: [get: /a]\ncleanup: {{find: [{find}], remove: {{delete: '/k/${{item.token}}'}}}}"),
    );
    let shown = bench.cli(&format!("cleanup s.yaml --run {id} --dry-run")).stdout;
    assert_eq!(shown.matches("/k/***").count(), 2, "{shown}");
}

#[test]
fn cleanup_tells_items_apart_that_differ_only_in_a_header() {
    let id = "0123456789abcdef";
    let api =
        Scripted::start(move |exchange| exchange.reply("200 OK", json!([{"id": 1, "of": id}, {"id": 2, "of": id}])));
    let (bench, remove) = (Bench::new(), "{delete: /t, headers: {x-id: '${item.id}'}}");
    write(
        &bench,
        &api,
        &format!("steps: [{{get: /a}}]\ncleanup: {{find: [{{get: /a, capture: {{items: $}}}}], remove: {remove}}}"),
    );
    bench.cli(&format!("cleanup s.yaml --run {id}")).exited(0);
    assert_eq!(api.requests_to("/t").len(), 2);
}

#[test]
fn cleanup_does_not_take_a_missed_cursor_for_the_end_of_the_list() {
    let id = "0123456789abcdef";
    let api = Scripted::start(move |exchange| match exchange.request.path.as_str() {
        "/a?at=" => exchange
            .reply("200 OK", json!({"items": [{"id": 1}], "page": {"nextCursor": "b"}, "facets": {"has_more": false}})),
        "/synced?at=" => exchange.reply("200 OK", json!({"items": [{"next": 3}], "next": "", "nextSyncToken": "c"})),
        "/linked?at=" => exchange.reply("200 OK\r\nLink: </a?at=b>; rel=\"next\"", json!({"items": [{"id": 1}]})),
        _ => {
            let items = json!([{"id": 2, "of": id, "next": 3}]);
            exchange.reply("200 OK", json!({"items": items, "has_more": false, "next_offset": 2}))
        }
    });
    for (path, next, code, said) in [
        ("/a", "next: $.page.next_cursor", 2, "$.page.nextCursor tells of a further page"),
        ("/a", "", 2, "$.page.nextCursor tells of a further page"),
        ("/synced", "next: $.next", 0, "Removed 0 items"),
        ("/linked", "next: $.next", 2, "the header Link tells of a further page"),
        ("/a", "next: $.page.nextCursor", 0, "Removed 1 item"),
    ] {
        let find = format!("{{get: '{path}?at=${{next}}', capture: {{items: $.items, {next}}}}}");
        let bench = Bench::new();
        write(
            &bench,
            &api,
            &format!("steps: [get: /a]\ncleanup: {{find: [{find}], remove: {{delete: '/t/${{item.id}}'}}}}"),
        );
        let swept = bench.cli(&format!("cleanup s.yaml --run {id}"));
        assert!(swept.code == Some(code) && swept.stdout.contains(said), "{next}: {}{}", swept.stdout, swept.stderr);
    }
}
