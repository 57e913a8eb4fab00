//! Bytes and tokens, and the check of arguments before the load.

use serde_json::json;

use crate::support::scripted::Scripted;
use crate::support::{Bench, errors};

#[test]
fn tokens_are_labelled_and_leave_out_the_envelope_and_the_images() {
    let bench = Bench::new();
    let url = bench.http_server("");
    for (flags, method, tokens) in [
        ("", "estimate: 4 bytes a token", 2.75),
        ("--bytes-per-token 2.2", "estimate: 2.2 bytes a token", 5.0),
        ("--tokenizer o200k", "count: o200k", 2.0),
    ] {
        let report = bench.load(&format!("{url} --tool picture -n 5 {flags}"), 0);
        let (step, list) = (&report.steps[0], &report.discovery.as_ref().unwrap().tools_list);
        assert_eq!((report.token_method.as_str(), step.tokens.mean, step.tokens.count), (method, Some(tokens), 5));
        assert_eq!((step.text_bytes.mean, step.media_bytes.mean), (Some(11.0), Some(3000.0)));
        assert_eq!(list.tokens, list.definitions.iter().map(|definition| definition.tokens).sum::<u64>());
        assert!(list.definitions.iter().map(|definition| definition.bytes).sum::<u64>() < list.bytes);
    }
}

#[test]
fn a_tokenizer_sees_only_a_sample() {
    let bench = Bench::new();
    let report = bench
        .load(&format!("--tool picture --rate 200 --duration 1s --tokenizer cl100k -- {}", bench.stdio_server("")), 0);
    let step = &report.steps[0];
    assert!(step.text_bytes.count == 200 && (1..200).contains(&step.tokens.count), "{step:?}");
}

#[test]
fn a_tokenizer_counts_the_one_large_result_that_its_sample_misses() {
    let bench = Bench::new();
    let row = |index| format!("{{\"text\":\"{}\"}}\n", " tea".repeat(if index == 170 { 5000 } else { 10 }));
    bench.write("rows.jsonl", String::from_iter((0..200).map(row)));
    let calls = "--tool echo --args-file rows.jsonl --row-order sequential -n 200 -c 4 --tokenizer o200k";
    let report = bench.load(&format!("{calls} --fail-on 'maxTokens<=1500' -- {}", bench.stdio_server("")), 2);
    let tokens = &report.steps[0].tokens;
    assert!(tokens.max == Some(5000.0) && (tokens.mean.unwrap() - 34.95).abs() < 0.01, "{tokens:?}");
}

#[test]
fn arguments_that_do_not_fit_go_out_only_on_request() {
    let bench = Bench::new();
    let report =
        bench.load(&format!(r#"{} --tool echo --args '{{"text":5}}' -n 2 --no-validate"#, bench.http_server("")), 2);
    assert_eq!(errors(&report), [("tool_error", 2)]);
}

#[test]
fn a_misspelt_argument_is_refused_and_a_further_one_or_an_unusable_schema_is_a_warning() {
    let bystander = Scripted::modern(|_| {});
    let remote = json!({"type": "object", "properties": {"a": {"$ref": bystander.url}}});
    let tools = json!([{"name": "t", "inputSchema": {"type": "object", "properties": {"limit": {}}}}, {"name": "u", "inputSchema": remote}]);
    let server = Scripted::start(move |exchange| match exchange.rpc_method() {
        "tools/list" => exchange.reply("200 OK", exchange.response(json!({"tools": tools}))),
        _ => exchange.answer_as_modern(),
    });
    let line = |name| format!(r#"{} --tool t --tool u --args '{{"{name}":5}}' -n 2"#, server.url);
    assert!(Bench::new().cli(&format!("run {}", line("limt"))).exited(4).contains("Did you mean `limit`?"));
    let report = Bench::new().load(&line("note"), 0);
    let warnings: Vec<_> = report.observations.iter().filter(|observation| observation.rule == "preflight").collect();
    assert!(warnings[0].text.contains("It has no `note`") && warnings[1].text.contains("not checked"), "{warnings:?}");
    assert!(bystander.requests_to("/mcp").is_empty());
}
