//! Bad input: its exit code, a message that names the cause and the remedy, and no load.

use crate::support::Bench;
use crate::support::scripted::Scripted;

#[test]
fn each_mistake_is_named_before_any_load() {
    let bench = Bench::new();
    let url = bench.http_server("");
    bench.write("bad.jsonl", "{\"text\": \"a\"}\n".repeat(16) + "{\"text\": }\n");
    bench.write("latin1.jsonl", b"{}\n{\"text\": \"caf\xe9\"}\n");
    bench.write("good.jsonl", "{\"text\": \"a\"}\n");
    bench.write("unfit.jsonl", "{\"text\": \"a\"}\n\n{\"text\": null}\n");
    bench.write("commas.csv", "q;limit\na;1,5\n");
    for (flags, code, expected) in [
        ("--tool ecko", 4, "Did you mean `echo`?"),
        ("--tool echo", 4, "needs the argument `text`"),
        ("--tool echo --args '{'", 4, "--args: line 1, column 1"),
        (r#"--tool echo --args '{"text":"${m}"}'"#, 4, "${m} is not a variable"),
        ("--tool echo --args {} --args {}", 4, "given 2 times, for 1 tool"),
        ("--tool echo=0", 4, "not a weight"),
        ("--args {}", 4, "--tool"),
        (r#"--tool echo --args '{"text":5}'"#, 4, r#"at /text, 5 is not of type "string""#),
        (r#"--tool echo --args '{"txet":"a"}'"#, 4, "Did you mean `text`?"),
        ("--tool echo --args-file unfit.jsonl", 6, "unfit.jsonl: line 3: the arguments do not fit"),
        (r#"--tool search --args '{"q":"a","limt":1}'"#, 4, "Did you mean `limit`?"),
        ("--tool search --args-file commas.csv", 6, "a decimal point and no comma"),
        ("--fail-on errorRate<1", 4, "Write it like 0.01 or 1%"),
        ("--threads 0", 4, "Use 1 to 1024"),
        ("--prompt gret", 4, "Did you mean `greet`?"),
        ("--prompt greet", 4, r#""who" is a required property"#),
        ("--answers '{\"a\":1}'", 4, "forms by key"),
        ("--processes 2", 4, "for stdio servers"),
        ("--capabilities flying", 4, "elicitation,sampling"),
        ("--oauth-client-id me", 4, "--oauth-client-secret"),
        ("--cert good.jsonl", 6, "no certificate"),
        ("--rate fast", 4, "Write it like 50"),
        ("--rate -5", 4, "not a rate"),
        ("--duration 10", 4, "Write 10s"),
        ("--rate 5 -c 2", 4, "--rate contradicts --concurrency"),
        ("-c 2 --max-in-flight 5", 4, "--max-in-flight contradicts"),
        ("--duration 1s --ramp 1s", 4, "the ramps take 2s"),
        ("--connections 0", 4, "a cap of zero"),
        ("--protocol 2020-01-01", 4, "2026-07-28"),
        ("-H no-colon", 4, "--header"),
        ("--config .mcp.json", 4, "--server"),
        ("--resource doc://{id}", 4, "has not been filled in"),
        ("--env A=1", 4, "for a stdio server"),
        ("--agent nowhere", 4, "a host and a port"),
        ("--out no/such/folder.json", 4, "cannot write there"),
        ("--tool echo --args-file good.jsonl --out ./good.jsonl", 4, "would overwrite it"),
        ("-- true", 4, "more than one server"),
        ("--tool echo --args-file bad.jsonl", 6, "bad.jsonl: line 17"),
        ("--tool echo --args-file latin1.jsonl", 6, "line 2 is not UTF-8"),
        ("--tool echo --args-file gone.jsonl", 6, "gone.jsonl: cannot read it"),
        ("--cacert good.jsonl", 6, "no certificate"),
    ] {
        let message = bench.cli(&format!("run {url} {flags}")).exited(code);
        assert!(message.contains(expected), "{flags}: {message}");
    }
    assert_eq!(bench.read("calls.log").lines().count(), 1, "only the server's start is in its log");
}

#[test]
fn a_command_without_dashes_gets_the_corrected_line() {
    let message = Bench::new().cli("run --tool search npx -y my-server -n 5").exited(4);
    assert!(message.contains("mcpramp run --tool search -n 5 -- npx -y my-server"), "{message}");
}

#[test]
fn a_target_or_an_agent_that_cannot_be_used_is_explained() {
    let bench = Bench::new();
    let url = bench.http_server("");
    // Bound but not listening, so that no other test can take the port.
    let held = tokio::net::TcpSocket::new_v4().unwrap();
    held.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let closed = held.local_addr().unwrap();
    let guarded = Scripted::start(|exchange| exchange.reply("401 Unauthorized", "Who are you?"));
    for (target, expected) in [
        (format!("{closed}/mcp"), "Check that the server is running"),
        (url.replace("/mcp", "/elsewhere"), "Check the URL's path"),
        (url.replace("http:", "https:"), "start the URL with http://"),
        (guarded.url.clone(), "401 Unauthorized: Who are you?"),
        (format!("{url} --agent {closed}"), "mcpramp agent --listen"),
        (format!("{url} --agent {}", url.split('/').nth(2).unwrap()), "is no agent"),
        ("-- sh -c 'echo no key on stdout; exit 3'".into(), "saying: no key on stdout"),
        ("--timeout 1s -- sh -c 'echo log in first >&2; sleep 600'".into(), "it last said: log in first"),
        (r#"-- sh -c 'printf "{}\n{\"token\":\"%s\"}\n" 123456 >&2'"#.into(), r#"{"token":"***"}"#),
        ("-- no-such-program".into(), "cannot start `no-such-program`"),
        ("-- sh -c 'echo the key is missing >&2; exit 3'".into(), "(exit status: 3), saying: the key is missing"),
    ] {
        let message = bench.cli(&format!("run {target}")).exited(3);
        assert!(message.contains(expected), "{target}: {message}");
    }
}
