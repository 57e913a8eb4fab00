//! What a scenario's steps hold or obtain that no output may show.

use serde_json::json;

use crate::support::Bench;
use crate::support::scripted::Scripted;
use crate::workflows::{api, run, write};

/// Every secret of these tests has "hush" in it.
fn assert_masked(bench: &Bench, code: i32, mask: &str) {
    for command in ["try s.yaml", "run s.yaml -n 1 --json"] {
        let shown = bench.cli(command);
        let said = shown.stdout + &shown.stderr;
        let is_masked = said.contains(mask) && !said.contains("hush");
        assert!(shown.code == Some(code) && is_masked, "{}: {said}", bench.read("s.yaml"));
    }
}

#[test]
fn a_token_that_an_error_quotes_is_masked() {
    let bench = Bench::new();
    let keys = format!("server: {}\nsteps:", bench.http_server(""));
    for step in [
        "get: /token, expect: {values: {$.access_token: other}}",
        "get: /token, expect: {values: {$: other}}",
        r#"tool: fail, args: {text: 'bad: {"access_token": "hush-hush-hush"}'}"#,
    ] {
        let report = run(&api(), &format!("{keys} [{{{step}}}]"), "-n 1", 2);
        assert!(report.errors[0].message.contains("***") && !report.errors[0].message.contains("hush"), "{step}");
    }
}

#[test]
fn a_secret_is_masked_in_whatever_form_a_step_holds_it() {
    let api = Scripted::start(|exchange| {
        let request = &exchange.request;
        exchange.reply("400 No", format!("{} {} {:?}", request.path, request.text, request.headers));
    });
    for step in [
        "json: {password: 'hush-${n}'}",
        "form: {api_key: '${n}hu$hush'}",
        "headers: {X-Key: 'hush-${n}'}",
        "headers: {Authorization: 'Bearer hush-${uuid}'}",
        r#"body: '{"n": ${n}, "list": ["a", {"password": "hush\"it"}]}'"#,
        r#"body: '{"password": "${row.word}"}'"#,
        "body: 'user=a&password=hush%40it'",
        "body: '<a> <ns:Password type=\"x\">hush</ns:Password></a>'",
    ] {
        let bench = Bench::new();
        bench.write("rows.csv", "word\nhush\n");
        let data = if step.contains("row.") { "data: rows.csv" } else { "" };
        write(&bench, &api, &format!("steps: [{{post: /a, {step}}}]\n{data}"));
        assert_masked(&bench, 2, "***");
    }
}

#[test]
fn the_fixed_text_of_an_ordinary_header_is_no_secret() {
    let report = run(&api(), "name: users\nsteps: [{get: /a, headers: {X-User: 'user${n}'}}]", "-n 1", 0);
    assert_eq!(report.run.name, "users");
}

#[test]
fn no_name_shows_a_secret() {
    let (mut bench, api) = (Bench::new(), api());
    bench.env.push(("WORD", "hush-hush"));
    let step = format!("[get: '{}/a']", api.origin().replace("//", "//jo:hush-too@"));
    write(&bench, &api, &format!("name: of-${{env.WORD}}\nsetup: {step}\nsteps: [get: /b]\nteardown: {step}"));
    assert_masked(&bench, 0, "jo:***@");
}

#[test]
fn try_masks_a_credential_that_is_typed_as_a_number_or_into_a_path() {
    let (bench, api) = (Bench::new(), api());
    write(&bench, &api, "steps: [{post: '/a?page=1000&api_key=hush-hush', json: {password: 87654321}}]");
    let shown = bench.cli("try s.yaml").stdout;
    assert!(shown.contains("/a?page=1000&api_key=***") && !shown.contains("87654321"), "{shown}");
    assert_eq!(api.requests_to("/a?page=1000&api_key=hush-hush")[0].body, json!({"password": 87654321}));
}
