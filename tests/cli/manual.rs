//! The examples in the manual, run against servers on loopback and for a shorter time.

use std::path::{Path, PathBuf};
use std::time::Duration;

use regex::Regex;
use serde_json::json;

use crate::support::Bench;
use crate::support::scripted::Scripted;

const ROOT: &str = env!("CARGO_MANIFEST_DIR");
const SEARCH: &str = "server: URL\nsteps: [{tool: search, args: {q: tea}}]\n";

fn pages() -> impl Iterator<Item = (PathBuf, String)> {
    let entries = [".", "docs"].into_iter().flat_map(|folder| std::fs::read_dir(Path::new(ROOT).join(folder)).unwrap());
    let paths = entries.map(|entry| entry.unwrap().path()).filter(|path| path.extension() == Some("md".as_ref()));
    paths.map(|path| (path.clone(), std::fs::read_to_string(path).unwrap()))
}

/// Each with its language.
fn blocks(page: &str) -> impl Iterator<Item = (&str, &str)> {
    page.split("```").skip(1).step_by(2).filter_map(|block| block.split_once('\n'))
}

/// Someone who follows one page, with all that it takes for granted.
struct Reader {
    bench: Bench,
    /// What stands in for each server, address and time of an example.
    stand_ins: Vec<(Regex, String)>,
    _others: Scripted,
}

/// A REST API, an issuer of tokens, a collector and a page of metrics.
fn other_servers() -> Scripted {
    Scripted::start(|exchange| {
        let origin = format!("http://{}", exchange.request.headers["host"]);
        let all = json!({
            "id": 1, "items": [{"id": 2}], "note": "shipped, code 7", "access_token": "a-token", "token_type": "Bearer",
            "issuer": origin, "token_endpoint": format!("{origin}/token"),
        });
        match exchange.request.path.as_str() {
            "/metrics" => exchange.reply("200 OK", "process_resident_memory_bytes 1000\n"),
            _ => exchange.reply("200 OK\r\nlocation: /tickets/1", all),
        }
    })
}

impl Reader {
    fn new() -> Self {
        let (mut bench, others) = (Bench::new(), other_servers());
        bench.env.extend([("TOKEN", "a-token"), ("SECRET", "a-secret")]);
        let (url, stdio) = (bench.http_server(""), bench.stdio_server(""));
        let stand_ins = [
            (r"\bURL\b|(https?://)?(localhost:8000|staging\.example\.com|search\.staging:8000)/mcp", url),
            (r"http://localhost:(8000|4318)|https://auth\.example\.com|\bAPI\b", others.origin().into()),
            (r"0\.0\.0\.0:7070|127\.0\.0\.1:9464", "127.0.0.1:0".into()),
            (r"node server\.js", stdio.clone()),
            (
                r"command: node, args: \[dist/server\.js\]",
                format!("command: {}]", stdio.replacen(' ', ", args: [", 1).replace("--log ", "--log, ")),
            ),
            (r"(--duration |duration: )\w+", "${1}300ms".into()),
            (r"(--ramp |--cooldown |--stage |think: )\d+[sm]+(\.\.3s)?", "${1}100ms".into()),
        ];
        let stand_ins = stand_ins.into_iter().map(|(pattern, text)| (Regex::new(pattern).unwrap(), text)).collect();
        let reader = Self { bench, stand_ins, _others: others };
        reader.bench.write("queries.csv", "q,query\ntea,tea\n");
        reader.bench.write("client.pem", rcgen::KeyPair::generate().unwrap().serialize_pem());
        reader.bench.write("soak.yaml", reader.local(SEARCH));
        reader.bench.write("mcpramp.yaml", reader.local("server: {url: URL}\nexpect: {tools: [search]}"));
        reader
    }

    fn local(&self, example: &str) -> String {
        let text = self
            .stand_ins
            .iter()
            .fold(example.to_owned(), |text, (pattern, local)| pattern.replace_all(&text, local).into());
        let hosts = Regex::new(r"://([^/:\s]+)|([^/\s]+):\d{4}").unwrap();
        let is_ours = |found: regex::Captures<'_>| found[0].contains("127.0.0.1") || found[0].contains("${");
        assert!(hosts.captures_iter(&text).all(is_ours), "a host of the example would be called: {text}");
        text
    }

    fn yaml(&self, block: &str) {
        let (name, text, command) = match block.split(':').next().unwrap() {
            // This one is cert-manager's.
            "apiVersion" => return,
            "capture" => {
                ("step.yaml", format!("base_url: API\nsteps:\n- get: /\n  {}", block.replace('\n', "\n  ")), "try")
            }
            "params" => {
                let steps = "base_url: API\nsteps: [get: '/?tenant=${tenant}&q=${row.q}']";
                ("params.yaml", format!("{steps}\n{block}"), "try --set tenant=acme")
            }
            "cleanup" => ("tickets.yaml", format!("base_url: API\nsteps: [get: /]\n{block}"), "try"),
            _ if block.contains("latency:") => ("mcpramp.yaml", block.into(), "check"),
            _ => ("search.yaml", block.into(), "try"),
        };
        self.bench.write(name, self.local(&text));
        self.command(&format!("mcpramp {command} {name}"));
    }

    fn command(&self, example: &str) {
        let mut line = example.split("   #").next().unwrap().trim_end().to_owned();
        for host in ["one:7070", "two:7070", "HOST:7070"].into_iter().filter(|host| example.contains(host)) {
            if !self.bench.path("certs").exists() {
                self.bench.cli("certs certs").exited(0);
            }
            line = line.replace(
                host,
                &self.bench.keep(self.bench.start("agent --listen 127.0.0.1:0 --fleet-tls certs/agent")),
            );
        }
        let (name, says) = (example.split(' ').nth(1).unwrap(), |words: &str| example.contains(words));
        let is_timed = !["--duration", "--stage", " -n "].into_iter().any(says);
        let added = [
            (says("--tool search") && !says("--args"), r#"--args '{"q":"tea"}'"#),
            (["run", "capacity"].contains(&name) && is_timed, "--duration 300ms"),
            (name == "capacity", "--max-rate 100"),
        ];
        let added: Vec<_> = added.into_iter().filter(|(is_needed, _)| *is_needed).map(|(_, flags)| flags).collect();
        let line =
            self.local(&line).replacen(&format!("mcpramp {name}"), &format!("mcpramp {name} {}", added.join(" ")), 1);
        if ["agent", "ui"].contains(&name) {
            if name == "agent" && !self.bench.path("certs").exists() {
                self.bench.cli("certs certs").exited(0);
            }
            return assert!(
                self.bench.start(&line["mcpramp".len()..]).first_line().starts_with("listening on"),
                "{line}"
            );
        }
        self.bench.write("line", format!("mcpramp() {{ {} \"$@\"; }}\n{line}", env!("CARGO_BIN_EXE_mcpramp")));
        let done = self.bench.spawn("sh", "line").finish();
        // On a busy machine, a time may miss its gate and a run may lag.
        let is_timed = ["run", "capacity", "compare", "check"].contains(&name);
        assert!(
            done.code == Some(0) || is_timed && matches!(done.code, Some(2 | 7)),
            "{line}\n{}{}",
            done.stdout,
            done.stderr
        );
        assert!(!done.stdout.contains("missing"), "{line}\n{}", done.stdout);
        if is_timed && self.bench.cli("history list").stdout.contains("completed") {
            let last: mcpramp::report::Report =
                serde_json::from_str(&self.bench.cli("report last --json").stdout).unwrap();
            assert!(last.instances.succeeded > 0 && last.errors.is_empty(), "{line}\n{last}");
        }
    }
}

#[test]
fn every_command_and_every_file_works_as_written() {
    let mut commands = 0;
    for (_, page) in pages().filter(|(_, page)| page.contains("```")) {
        let reader = Reader::new();
        for (language, block) in blocks(&page) {
            match language {
                "yaml" => reader.yaml(block),
                "sh" => {
                    let ours = block
                        .lines()
                        .filter(|line| line.trim_start_matches("tail -n 1 run.log | ").starts_with("mcpramp "));
                    commands += ours.map(|line| reader.command(line)).count();
                }
                _ => {}
            }
        }
    }
    assert!(commands > 40, "only {commands} were found");
}

#[tokio::test]
async fn search_is_fast() -> Result<(), Box<dyn std::error::Error>> {
    let bench = Bench::new();
    let report = mcpramp::LoadTest::url(&bench.http_server(""))
        .tool("search", serde_json::json!({"q": "tea ${n}"}))
        .rate(50)
        .duration(Duration::from_secs(5))
        .fail_on("p95<200ms")?
        .run()
        .await?;
    assert_eq!((report.instances.succeeded, report.gates.len()), (250, 1));

    let (_, example) = blocks(include_str!("../../docs/gates.md")).find(|(language, _)| *language == "rust").unwrap();
    let calls = example.lines().map(str::trim).filter(|line| line.starts_with('.'));
    assert_eq!(calls.filter(|call| include_str!("manual.rs").contains(&call.replace("std::time::", ""))).count(), 6);
    Ok(())
}

#[test]
fn every_link_leads_somewhere_and_every_page_is_listed() {
    let link = Regex::new(r"\]\(([^):#]*)#?([^):]*)\)").unwrap();
    for (path, page) in pages() {
        for (_, [file, anchor]) in link.captures_iter(&page).map(|found| found.extract()) {
            let target = if file.is_empty() { path.clone() } else { path.with_file_name(file) };
            let is_heading = |line: &str| {
                let title = line.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
                line.starts_with('#') && title.replace(|c: char| !c.is_alphanumeric() && c != '-', "") == anchor
            };
            let is_there = target.exists()
                && (anchor.is_empty() || std::fs::read_to_string(&target).unwrap().lines().any(is_heading));
            assert!(is_there, "{}: {file}#{anchor}", path.display());
        }
        let name = path.file_name().unwrap().to_str().unwrap();
        assert!(name == "README.md" || include_str!("../../README.md").contains(&format!("{name})")), "{name}");
    }
}
