//! Runs one command on one core against a new target on another, and says what it cost.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, SystemTime};

use rustix::process::{Pid, Signal, kill_process_group};
use tempfile::TempDir;

use crate::Outcome;
use crate::target::Truth;

const TARGET_CORE: &str = "0";
const GENERATOR_CORE: &str = "1";
const FILES: [(&str, &str); 9] = [
    ("call.json", include_str!("../../peers/call.json")),
    ("call.js", include_str!("../../peers/call.js")),
    ("call.lua", include_str!("../../peers/call.lua")),
    ("tickets.js", include_str!("../../peers/tickets.js")),
    ("tickets.yaml", include_str!("../../peers/tickets.yaml")),
    ("nginx.conf", include_str!("../../peers/nginx.conf")),
    ("commands.sh", include_str!("../../peers/commands.sh")),
    ("watch.py", include_str!("../../peers/watch.py")),
    ("watched.yaml", include_str!("../../peers/watched.yaml")),
];

pub(super) struct Rig {
    folder: TempDir,
    environment: Vec<(&'static str, String)>,
}

pub(super) struct Sample {
    pub(super) exit: Option<i32>,
    pub(super) stdout: String,
    pub(super) started: SystemTime,
    pub(super) ended: SystemTime,
    pub(super) cpu_s: f64,
    pub(super) peak_mib: f64,
    pub(super) truth: Truth,
}

/// Ends with all its children when dropped.
struct Background(Child);

impl Drop for Background {
    fn drop(&mut self) {
        _ = (kill_process_group(Pid::from_child(&self.0), Signal::KILL), self.0.wait());
    }
}

impl Rig {
    pub(super) fn new(mcpramp: &Path, seconds: u32) -> Outcome<Self> {
        let mcpramp = mcpramp
            .canonicalize()
            .map_err(|error| format!("{}: {error}; run `cargo build --release`", mcpramp.display()))?;
        let folder = tempfile::tempdir()?;
        FILES.iter().try_for_each(|(name, contents)| std::fs::write(folder.path().join(name), contents))?;
        let environment = vec![
            ("MCPRAMP", mcpramp.display().to_string()),
            ("MCPRAMP_HOME", folder.path().join("home").display().to_string()),
            ("BENCH", std::env::current_exe()?.display().to_string()),
            ("TARGET_CORE", TARGET_CORE.into()),
            ("LENGTH", seconds.to_string()),
        ];
        Ok(Self { folder, environment })
    }

    /// A line of shell, with the functions of `commands.sh`, behind the given words.
    fn shell(&self, before: &[&str], line: &str) -> Command {
        let mut command = Command::new("env");
        command.args(before).args(["sh", "-c", &format!(". ./commands.sh; {line}")]);
        command.current_dir(&self.folder).envs(self.environment.iter().cloned()).stdin(Stdio::null());
        command
    }

    pub(super) fn prepare(&self, line: &str) -> Outcome {
        let output = self.shell(&[], line).output()?;
        if output.status.success() {
            Ok(())
        } else {
            Err(format!("{line}: {}", String::from_utf8_lossy(&output.stderr)).into())
        }
    }

    fn serve(&self, line: &str) -> Outcome<Background> {
        Ok(Background(
            self.shell(&["taskset", "-c", TARGET_CORE], line).process_group(0).stdout(Stdio::piped()).spawn()?,
        ))
    }

    /// Returns its address too.
    fn put_behind_nginx(&self, upstream: &str) -> Outcome<(Background, String)> {
        let address = TcpListener::bind("127.0.0.1:0")?.local_addr()?.to_string();
        let mut nginx = self.serve(&format!("gateway {address} {upstream}"))?;
        while TcpStream::connect(&address).is_err() {
            nginx.0.try_wait()?.map_or(Ok(()), |_| Err("nginx did not start"))?;
            std::thread::sleep(Duration::from_millis(10));
        }
        Ok((nginx, address))
    }

    /// `target` is flags of the target, or `tls` for a plain one behind nginx.
    pub(super) fn measure(&self, target: &str, line: &str) -> Outcome<Sample> {
        let (mut server, mut address) =
            (self.serve(&format!("exec \"$BENCH\" target {}", target.replace("tls", "")))?, String::new());
        BufReader::new(server.0.stdout.take().ok_or("the target has no output")?).read_line(&mut address)?;
        let gateway = (target == "tls").then(|| self.put_behind_nginx(address.trim())).transpose()?;
        let base = gateway
            .as_ref()
            .map_or_else(|| format!("http://{}", address.trim()), |(_, front)| format!("https://{front}"));

        let started = SystemTime::now();
        let timed = ["taskset", "-c", GENERATOR_CORE, "time", "-q", "-o", "usage", "-f", "%U %S %M"];
        let (output, ended) = (self.shell(&timed, line).env("BASE", base).output()?, SystemTime::now());
        // A run that saturates its worker is invalid, and here that is what is being measured.
        if !matches!(output.status.code(), Some(0 | 7)) {
            return Err(format!("{line}: {}\n{}", output.status, String::from_utf8_lossy(&output.stderr)).into());
        }
        let usage = std::fs::read_to_string(self.folder.path().join("usage"))?;
        let usage = usage.split_whitespace().map(str::parse).collect::<Result<Vec<f64>, _>>()?;
        let [user_s, system_s, peak_kib] = usage[..] else { return Err("this needs GNU time".into()) };
        let (exit, stdout) = (output.status.code(), String::from_utf8(output.stdout)?);
        Ok(Sample {
            exit,
            stdout,
            started,
            ended,
            cpu_s: user_s + system_s,
            peak_mib: peak_kib / 1024.0,
            truth: truth(address.trim())?,
        })
    }
}

fn truth(address: &str) -> Outcome<Truth> {
    let (mut stream, mut reply) = (TcpStream::connect(address)?, String::new());
    stream.write_all(b"GET /truth HTTP/1.1\r\n\r\n")?;
    stream.shutdown(std::net::Shutdown::Write)?;
    stream.read_to_string(&mut reply)?;
    Ok(serde_json::from_str(reply.split_once("\r\n\r\n").ok_or("the target did not answer")?.1)?)
}
