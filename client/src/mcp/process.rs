//! A server's process, together with whatever it starts.

use std::io;
use std::process::{ExitStatus, Stdio};
use std::time::Duration;

use mcpramp_model::target::Command;
use process_wrap::tokio::{ChildWrapper, CommandWrap, ProcessGroup};
use rustix::process::Signal;
use tokio::process::{ChildStderr, ChildStdin, ChildStdout};
use tokio::time::timeout;

/// All that a server gets of this process's environment, which may hold anyone's credentials.
const INHERITED: [&str; 10] = ["HOME", "LANG", "LC_ALL", "LOGNAME", "PATH", "SHELL", "TERM", "TMPDIR", "TZ", "USER"];
/// How long a server has to exit after the end of its input, and again after SIGTERM.
const TIME_TO_EXIT: Duration = Duration::from_secs(1);

/// The leader of a process group, so that a Ctrl-C meant for us does not reach it. Dropping this kills the group.
pub(super) struct Process(Box<dyn ChildWrapper>);

pub(super) struct Pipes {
    pub(super) stdin: ChildStdin,
    pub(super) stdout: ChildStdout,
    pub(super) stderr: ChildStderr,
}

impl Process {
    pub(super) fn spawn(command: &Command) -> io::Result<(Self, Pipes)> {
        let inherited = INHERITED.into_iter().filter_map(|name| Some((name, std::env::var_os(name)?)));
        let mut wrapped = CommandWrap::with_new(&command.program, |child| {
            child.args(&command.args).env_clear().envs(inherited).envs(command.env.iter().cloned());
            command.working_folder.iter().for_each(|folder| _ = child.current_dir(folder));
            child.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        });
        wrapped.wrap(ProcessGroup::leader());
        mcpramp_platform::tie_to_this_thread(&mut wrapped)?;
        let mut process = Self(wrapped.spawn()?);
        match (process.0.stdin().take(), process.0.stdout().take(), process.0.stderr().take()) {
            (Some(stdin), Some(stdout), Some(stderr)) => Ok((process, Pipes { stdin, stdout, stderr })),
            _ => Err(io::Error::other("the process has no pipes")),
        }
    }

    pub(super) fn id(&self) -> Option<u32> {
        self.0.id()
    }

    pub(super) async fn exit(&mut self) -> Option<ExitStatus> {
        self.0.inner_mut().wait().await.ok()
    }

    /// Ends a server whose input has been closed, with no more force than it takes.
    pub(super) async fn end(mut self) -> Option<ExitStatus> {
        for signal in [Signal::TERM, Signal::KILL] {
            if let Ok(status) = timeout(TIME_TO_EXIT, self.exit()).await {
                return status;
            }
            _ = self.0.signal(signal.as_raw());
        }
        timeout(TIME_TO_EXIT, self.exit()).await.ok()?
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        _ = self.0.start_kill();
    }
}
