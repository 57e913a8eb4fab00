//! What is measured, beside what, and the goal. The commands are the functions of `commands.sh`.

use super::figures::Figure::{self, *};

pub(super) struct Row {
    pub(super) title: &'static str,
    pub(super) figure: Figure,
    /// Makes its input, if that is not there yet.
    pub(super) input: &'static str,
    pub(super) ours: Contender,
    /// Each with the least that its figure over ours should be.
    pub(super) beside: Vec<(&'static str, Contender, f64)>,
    /// For our figure itself.
    pub(super) ceiling: Option<f64>,
}

#[derive(Clone, Copy)]
pub(super) struct Contender {
    pub(super) target: &'static str,
    pub(super) line: &'static str,
}

pub(super) const OURS: &str = "echo_calls -c 64";
pub(super) const WRK: &str = "by_wrk";
const K6: &str = "by_k6 call.js";

fn row(title: &'static str, figure: Figure, target: &'static str, line: &'static str) -> Row {
    Row { title, figure, input: "", ours: Contender { target, line }, beside: Vec::new(), ceiling: None }
}

impl Row {
    fn beside(self, name: &'static str, line: &'static str, goal: f64) -> Self {
        let target = self.ours.target;
        self.beside_on(name, target, line, goal)
    }

    fn beside_on(mut self, name: &'static str, target: &'static str, line: &'static str, goal: f64) -> Self {
        self.beside.push((name, Contender { target, line }, goal));
        self
    }

    fn under(self, ceiling: f64) -> Self {
        Self { ceiling: Some(ceiling), ..self }
    }

    fn given(self, input: &'static str) -> Self {
        Self { input, ..self }
    }
}

pub(super) fn all() -> Vec<Row> {
    let variant = |title, target| row(title, CpuPerCall, target, OURS).beside("wrk", WRK, 0.9).beside("k6", K6, 10.0);
    let large =
        |title, target| row(title, CpuPerCall, target, "echo_calls -c 8").beside("k6", "by_k6 call.js -e USERS=8", 5.0);
    let with =
        |title, line, allowance: f64| row(title, CpuPerCall, "", line).beside("without", OURS, 1.0 / (1.0 + allowance));
    let cleanup = "ours cleanup tickets.yaml --base-url $BASE --run 0123456789abcdef";
    let (first_call, inspect) = ("ours run $BASE/mcp --tool echo -n 1 -w 0", "ours inspect $BASE/mcp");
    vec![
        row("HTTP/1.1, small calls, CPU a call", CpuPerCall, "", OURS)
            .beside("wrk", WRK, 1.0)
            .beside("oha", "by_oha -c 64", 1.3)
            .beside("k6", K6, 20.0),
        row("With TLS", CpuPerCall, "tls", "echo_calls -c 64 --insecure --http 1.1")
            .beside("wrk", WRK, 0.9)
            .beside("k6", "GODEBUG=http2client=0 by_k6 call.js", 10.0)
            .given("certificate"),
        variant("With SSE replies", "--sse"),
        variant("With legacy sessions", "--legacy"),
        row("HTTP/2 with TLS, 100 streams", CpuPerCall, "tls", "echo_calls -c 100 --insecure --http 2")
            .beside("oha", "by_oha -c 1 -p 100 --http2", 1.0)
            .beside("h2load", "by_h2load", 1.0)
            .beside("k6", "by_k6 call.js -e USERS=100", 10.0)
            .given("certificate"),
        row("stdio, 256 in flight", OwnCpuPerCall, "", "over_stdio").beside("HTTP/1.1", OURS, 6.0),
        large("Results of 10 kB", "--bytes 10000"),
        large("Results of 100 kB", "--bytes 100000"),
        large("Results of 5 MB", "--bytes 5000000"),
        row("Five steps with captures, CPU a request", CpuPerCall, "", "load tickets.yaml --base-url $BASE -c 64")
            .beside("k6", "by_k6 tickets.js", 10.0),
        row(
            "A million data rows, with reading them",
            CpuPerCall,
            "",
            "load $BASE/mcp --tool echo --args-file rows.jsonl -c 64",
        )
        .beside("k6", "by_k6 call.js -e ROWS=rows.jsonl", 10.0)
        .given("rows"),
        row("Median distance from the schedule, 2,000/s", OffSchedule, "", "echo_calls --rate 2000")
            .beside("k6", "by_k6 call.js -e RATE=2000", 20.0)
            .beside("oha", "by_oha -c 64 -q 2000", 20.0),
        row("Median latency reported, 50,000/s", ReportedLatency, "", "echo_calls --rate 50000").beside(
            "oha",
            "by_oha -c 64 -q 50000 --latency-correction",
            4.0,
        ),
        row("Memory, 10,000 slow calls in flight", PeakMemory, "--delay-ms 1000", "echo_calls -c 10000").beside(
            "k6",
            "by_k6 call.js -e USERS=10000",
            10.0,
        ),
        row("Memory of a plain run", PeakMemory, "", OURS).beside("k6", K6, 3.0),
        row("Memory of one ten times as long", PeakMemory, "", "LENGTH=$((10 * LENGTH)) echo_calls -c 64")
            .beside("plain", OURS, 0.95),
        with("With a separate agent, CPU a call", "with_agent -c 64", 0.05),
        with("With two workers", "THREADS=2 echo_calls -c 64", 0.1),
        with("With --otlp", "echo_calls -c 64 --otlp $BASE", 0.15),
        with("With --records", "echo_calls -c 64 --records records-$$.jsonl", 0.15),
        with("With --tokenizer", "echo_calls -c 64 --tokenizer o200k", 0.15),
        with("With the web page watching", "python3 -S watch.py", 0.15),
        row("Share of a core at 100/s", ShareOfCore, "", "LENGTH=$((5 * LENGTH)) echo_calls --rate 100").under(2.0),
        row("From the command to the first call", UntilFirstCall, "", first_call).under(50.0),
        row(
            "The same with 100 MB of data",
            UntilFirstCall,
            "",
            "ours run $BASE/mcp --tool echo -n 1 -w 0 --args-file rows.jsonl",
        )
        .under(2000.0)
        .given("rows"),
        row("From the last call to the report", AfterLastCall, "", OURS),
        row("inspect, 2,000 tools", WallTime, "--tools 2000", inspect).beside_on("200", "--tools 200", inspect, 0.1),
        row("history list, 5,000 runs", WallTime, "", "MCPRAMP_HOME=home-5000 ours history list")
            .beside("500", "MCPRAMP_HOME=home-500 ours history list", 0.1)
            .given("saved_runs 500 && saved_runs 5000"),
        row("report --html, a day's run", WallTime, "", "ours report day.json --html day.html").given("day"),
        row("compare, two such runs", WallTime, "", "ours compare day.json day.json").given("day"),
        row("cleanup, 100,000 objects", WallTime, "--left 100000", cleanup).beside_on(
            "10,000",
            "--left 10000",
            cleanup,
            0.1,
        ),
    ]
}
