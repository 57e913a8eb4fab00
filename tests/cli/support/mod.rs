//! A scratch folder, and the processes that a test starts in it.

pub(crate) mod desk;
pub(crate) mod relay;
pub(crate) mod scripted;
pub(crate) mod tls;

use std::cell::RefCell;
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc;
use std::time::{Duration, Instant};

use mcpramp::report::Report;
use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;

/// Far beyond what any machine needs. It only keeps a broken test from hanging.
const HUNG_AFTER: Duration = Duration::from_secs(180);
pub(crate) const NUMBERED: &str = r#"--tool echo --args '{"text":"item-${n}"}'"#;

pub(crate) struct Bench {
    folder: TempDir,
    pub(crate) env: Vec<(&'static str, &'static str)>,
    background: RefCell<Vec<Process>>,
}

/// Killed when dropped.
pub(crate) struct Process(Option<Child>);

pub(crate) struct Finished {
    pub(crate) code: Option<i32>,
    pub(crate) stdout: String,
    pub(crate) stderr: String,
}

pub(crate) fn example(name: &str) -> PathBuf {
    let path = Path::new(env!("CARGO_BIN_EXE_mcpramp")).with_file_name("examples").join(name);
    assert!(path.exists(), "build it first: cargo build --examples");
    path
}

pub(crate) fn wait_until(holds: impl Fn() -> bool) {
    let started = Instant::now();
    while !holds() {
        assert!(started.elapsed() < HUNG_AFTER, "waited in vain");
        std::thread::sleep(Duration::from_millis(10));
    }
}

/// A process that has ended but that nobody has waited for does not count.
pub(crate) fn is_running(pid: &str) -> bool {
    let state = Command::new("ps").args(["-o", "stat=", "-p", pid.trim()]).output().unwrap().stdout;
    state.trim_ascii().first().is_some_and(|state| *state != b'Z')
}

impl Bench {
    pub(crate) fn new() -> Self {
        Self { folder: TempDir::new().unwrap(), env: Vec::new(), background: RefCell::default() }
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub(crate) fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        std::fs::write(self.path(name), contents).unwrap();
    }

    pub(crate) fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.path(name)).unwrap_or_default()
    }

    pub(crate) fn spawn(&self, program: impl AsRef<Path>, line: &str) -> Process {
        let mut command = Command::new(program.as_ref());
        command
            .args(shell_words::split(line).unwrap())
            .current_dir(&self.folder)
            .env_remove("RUST_LOG")
            .env_remove("COLUMNS")
            .env_remove("OTEL_EXPORTER_OTLP_ENDPOINT")
            .env("MCPRAMP_HOME", self.path("home"))
            .envs(self.env.iter().copied());
        Process(Some(command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()))
    }

    pub(crate) fn start(&self, line: &str) -> Process {
        self.spawn(env!("CARGO_BIN_EXE_mcpramp"), line)
    }

    pub(crate) fn cli(&self, line: &str) -> Finished {
        self.start(line).finish()
    }

    pub(crate) fn cli_with_input(&self, line: &str, input: &str) -> Finished {
        self.write("input", input);
        self.spawn("sh", &format!(r#"-c '"$0" "$@" <input' {} {line}"#, env!("CARGO_BIN_EXE_mcpramp"))).finish()
    }

    /// All that has been written in the folder, the history included.
    pub(crate) fn all_files(&self) -> String {
        self.spawn("find", ". -type f -exec cat {} +").finish().stdout
    }

    pub(crate) fn start_load(&self, line: &str) -> Process {
        self.start(&format!("run --json --warmup 0s {line}"))
    }

    /// The report of a run without warm-up, which must end with this exit code.
    pub(crate) fn load(&self, line: &str, code: i32) -> Report {
        self.start_load(line).finish().report(code)
    }

    /// Keeps a process for the rest of the test, and returns the last word of its first line.
    pub(crate) fn keep(&self, mut process: Process) -> String {
        let address = process.first_line().split_whitespace().last().unwrap().to_owned();
        self.background.borrow_mut().push(process);
        address
    }

    pub(crate) fn end_background(&self) {
        self.background.take();
    }

    /// Starts the SDK's server on HTTP, and returns its URL.
    pub(crate) fn http_server(&self, options: &str) -> String {
        self.keep(self.spawn(example("sdk-server"), &format!("--http --log calls.log {options}")))
    }

    /// The command that runs the SDK's server on stdio.
    pub(crate) fn stdio_server(&self, options: &str) -> String {
        format!("{} --log calls.log {options}", example("sdk-server").display())
    }

    /// What follows `start` on each line of the server's log that begins with it.
    pub(crate) fn logged(&self, start: &str) -> Vec<String> {
        self.read("calls.log").lines().filter_map(|line| Some(line.strip_prefix(start)?.trim().into())).collect()
    }

    pub(crate) fn start_agent(&self) -> Process {
        self.start("agent --listen 127.0.0.1:0 --threads 2")
    }

    /// Starts agents, and returns the flags that name them.
    pub(crate) fn agents(&self, count: usize) -> String {
        (0..count).map(|_| format!("--agent {} ", self.keep(self.start_agent()))).collect()
    }
}

impl Process {
    pub(crate) fn first_line(&mut self) -> String {
        let mut line = String::new();
        BufReader::new(self.0.as_mut().unwrap().stdout.as_mut().unwrap()).read_line(&mut line).unwrap();
        line.trim().into()
    }

    /// Reads stderr up to a line that holds `text`.
    pub(crate) fn await_stderr(&mut self, text: &str) {
        let stderr = BufReader::with_capacity(1, self.0.as_mut().unwrap().stderr.as_mut().unwrap());
        assert!(stderr.lines().any(|line| line.unwrap().contains(text)), "it never said {text}");
    }

    pub(crate) fn close_stdout(&mut self) {
        self.0.as_mut().unwrap().stdout.take();
    }

    pub(crate) fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(self.0.as_ref().unwrap()), signal).unwrap();
    }

    pub(crate) fn finish(mut self) -> Finished {
        let (child, (_running, ended)) = (self.0.take().unwrap(), mpsc::channel::<()>());
        let id = Pid::from_child(&child);
        std::thread::spawn(move || {
            if ended.recv_timeout(HUNG_AFTER) == Err(mpsc::RecvTimeoutError::Timeout) {
                _ = kill_process(id, Signal::KILL);
            }
        });
        let output = child.wait_with_output().unwrap();
        let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        Finished { code: output.status.code(), stdout, stderr }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        if let Some(child) = &mut self.0 {
            _ = (child.kill(), child.wait());
        }
    }
}

impl Finished {
    /// Returns stderr.
    #[track_caller]
    pub(crate) fn exited(self, code: i32) -> String {
        assert_eq!(self.code, Some(code), "{}", self.stderr);
        self.stderr
    }

    #[track_caller]
    pub(crate) fn report(&self, code: i32) -> Report {
        let report: Report =
            serde_json::from_str(&self.stdout).unwrap_or_else(|_| panic!("no report: {}", self.stderr));
        let all = &report.instances;
        assert_eq!(all.scheduled, all.succeeded + all.partial + all.failed + all.dropped + all.interrupted + all.lost);
        // Tests share the machine, so a run may rightly find that it lagged. It must then be right in all else.
        let only_lagged =
            !report.valid && report.validity_problems.iter().all(|problem| problem.contains("started late"));
        let actual = match self.code {
            Some(7) if only_lagged && code != 7 => Some(if report.failures.is_empty() { 0 } else { 2 }),
            actual => actual,
        };
        assert_eq!(actual, Some(code), "{}", self.stderr);
        report
    }
}

/// The error classes of the first step, with their counts.
pub(crate) fn errors(report: &Report) -> Vec<(&str, u64)> {
    report.steps[0].errors.iter().map(|(class, count)| (class.as_str(), *count)).collect()
}
