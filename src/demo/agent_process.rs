//! This program again, as an agent.

use std::io;
use std::process::Stdio;

use process_wrap::tokio::{ChildWrapper, CommandWrap, KillOnDrop, ProcessGroup};
use tokio::io::{AsyncBufReadExt, BufReader};

pub(crate) struct AgentProcess {
    pub(crate) address: String,
    child: Box<dyn ChildWrapper>,
}

impl AgentProcess {
    pub(crate) async fn start() -> io::Result<Self> {
        let mut command = CommandWrap::with_new(std::env::current_exe()?, |agent| {
            agent
                .args(["agent", "--listen", "127.0.0.1:0", "--threads", "1", "--once"])
                .stdin(Stdio::null())
                .stdout(Stdio::piped());
        });
        // In a group of its own, so that Ctrl-C cancels the run through the controller and does not end the agent.
        command.wrap(ProcessGroup::leader()).wrap(KillOnDrop);
        mcpramp_platform::tie_to_this_thread(&mut command)?;
        let (mut child, mut line) = (command.spawn()?, String::new());
        if let Some(stdout) = child.stdout().take() {
            BufReader::new(stdout).read_line(&mut line).await?;
        }
        let address = line.trim().strip_prefix("listening on ").ok_or_else(|| io::Error::other("it did not listen"))?;
        Ok(Self { address: address.into(), child })
    }

    pub(crate) async fn end(mut self) {
        _ = self.child.start_kill();
        _ = self.child.wait().await;
    }
}
