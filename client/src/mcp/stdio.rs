//! The stdio transport: one message a line, with many calls in flight.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::rc::Rc;
use std::time::{Duration, Instant};

use mcpramp_model::limits;
use mcpramp_model::target::Command;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};
use tokio::process::ChildStdin;
use tokio::sync::Notify;
use tokio::task::JoinSet;

use super::client::Options;
use super::mailbox::Mailbox;
use super::message::Answer;
use super::operation::Outgoing;
use super::process::{Pipes, Process};
use crate::call_log::{CallLog, TransportLog};
use crate::fault::Fault;

const READ_SIZE: usize = 64 << 10;
/// Calls wait once this much is unwritten, so that a server that stops reading does not fill our memory.
const MOST_UNWRITTEN: usize = 8 << 20;
const STDERR_LINES_KEPT: usize = 5;
/// A longer line is left out and not cut, since a secret could not be masked once it was cut in two.
const LONGEST_ASIDE: usize = 16 << 10;
/// How long the pipes of a process that has ended are read for its last words.
const LAST_WORDS_LIMIT: Duration = Duration::from_millis(200);

pub(super) struct Stdio {
    pub(super) process_id: Option<u32>,
    shared: Rc<Shared>,
    supervisor: RefCell<JoinSet<()>>,
}

struct Shared {
    log: TransportLog,
    mailbox: Mailbox,
    unwritten: RefCell<Vec<u8>>,
    has_unwritten: Notify,
    has_room: Notify,
    is_closing: Cell<bool>,
    stderr_tail: RefCell<VecDeque<String>>,
    latest_aside: Rc<RefCell<String>>,
}

impl Stdio {
    pub(super) fn spawn(command: &Command, options: Rc<Options>) -> Result<Self, Fault> {
        let (process, pipes) = Process::spawn(command).map_err(|error| {
            let missing = command.working_folder.as_ref().filter(|folder| !folder.is_dir());
            let place = missing.map(|folder| format!(" in the folder {}", folder.display())).unwrap_or_default();
            Fault::io(format_args!("cannot start `{}`{place}", command.program), &error)
        })?;
        let shared = Rc::new(Shared {
            log: options.log.clone(),
            latest_aside: options.latest_aside.clone(),
            mailbox: Mailbox::new(options),
            unwritten: RefCell::default(),
            has_unwritten: Notify::new(),
            has_room: Notify::new(),
            is_closing: Cell::new(false),
            stderr_tail: RefCell::default(),
        });
        let (process_id, mut supervisor) = (process.id(), JoinSet::new());
        supervisor.spawn_local(shared.clone().supervise(process, pipes));
        Ok(Self { process_id, shared, supervisor: RefCell::new(supervisor) })
    }

    pub(super) async fn exchange(&self, request: &Outgoing<'_>, log: &mut CallLog) -> Result<Answer, Fault> {
        while self.shared.unwritten.borrow().len() > MOST_UNWRITTEN && !self.is_lost() {
            log.is_queued = true;
            self.shared.has_room.notified().await;
            log.is_queued = false;
        }
        let answer = self.shared.mailbox.expect(request)?;
        self.shared.queue(&request.parts(&mut itoa::Buffer::new()));
        log.note_send(Instant::now());
        answer.await
    }

    /// Sends a notification.
    pub(super) fn tell(&self, message: &str) {
        self.shared.queue_if_room(message);
    }

    pub(super) fn is_lost(&self) -> bool {
        self.shared.mailbox.has_ended()
    }

    pub(super) async fn close(&self) {
        self.shared.is_closing.set(true);
        self.shared.has_unwritten.notify_waiters();
        self.supervisor.take().join_next().await;
    }
}

impl Shared {
    fn queue(&self, parts: &[&[u8]]) {
        let mut unwritten = self.unwritten.borrow_mut();
        if unwritten.is_empty() {
            // The writer runs after all that is due in this turn of the loop, which then goes out in one write.
            self.has_unwritten.notify_waiters();
        }
        parts.iter().for_each(|part| unwritten.extend_from_slice(part));
        unwritten.push(b'\n');
    }

    /// For what cannot wait, as calls do. A server that is this far behind has stopped reading.
    fn queue_if_room(&self, message: &str) {
        if self.unwritten.borrow().len() < MOST_UNWRITTEN + limits::EXPANDED_BYTES {
            self.queue(&[message.as_bytes()]);
        }
    }

    async fn supervise(self: Rc<Self>, mut process: Process, Pipes { stdin, stdout, stderr }: Pipes) {
        let (mut writer, mut reader, mut stderr_reader) = (JoinSet::new(), JoinSet::new(), JoinSet::new());
        writer.spawn_local(self.clone().write(stdin));
        reader.spawn_local(self.clone().read_messages(stdout));
        stderr_reader.spawn_local(self.clone().read_stderr(stderr));
        let closing = async {
            while !self.is_closing.get() {
                self.has_unwritten.notified().await;
            }
        };
        tokio::select! {
            _ = process.exit() => {}
            _ = reader.join_next() => {}
            () = closing => {}
        }
        let was_closed = self.is_closing.replace(true);
        self.log.note(|tally| *if was_closed { &mut tally.sessions_closed } else { &mut tally.sessions_lost } += 1);
        self.has_unwritten.notify_waiters();
        let status = process.end().await.map_or_else(|| "no status".into(), |status| status.to_string());
        _ = tokio::time::timeout(LAST_WORDS_LIMIT, async {
            (reader.join_next().await, stderr_reader.join_next().await)
        })
        .await;
        let tail = Vec::from(self.stderr_tail.take());
        let last_words = if tail.is_empty() { self.latest_aside.borrow().clone() } else { tail.join("\n") };
        let colon = if last_words.is_empty() { "" } else { ", saying:\n" };
        self.mailbox.end(Fault::connect(format!("the server's process ended ({status}){colon}{last_words}")));
        self.has_room.notify_waiters();
    }

    /// Returning closes the server's input.
    async fn write(self: Rc<Self>, mut stdin: ChildStdin) {
        let mut batch = Vec::new();
        loop {
            std::mem::swap(&mut batch, &mut self.unwritten.borrow_mut());
            if batch.is_empty() {
                if self.is_closing.get() {
                    return;
                }
                self.has_unwritten.notified().await;
                continue;
            }
            if batch.len() > MOST_UNWRITTEN {
                self.has_room.notify_waiters();
            }
            if stdin.write_all(&batch).await.is_err() {
                return;
            }
            batch.clear();
        }
    }

    async fn read_messages(self: Rc<Self>, stdout: impl AsyncRead + Unpin) {
        read_lines(stdout, limits::REPLY_BYTES, |line, received_at| match line {
            Ok(line) => {
                if !self.mailbox.deliver(line, received_at, |response| self.queue_if_room(&response)) {
                    self.log.note(|tally| tally.skipped_lines += 1);
                    self.note_aside(line);
                }
            }
            Err([head, tail]) => self.mailbox.deliver_oversized(head, tail),
        })
        .await;
    }

    /// A server whose stderr is not read stops once the pipe is full.
    async fn read_stderr(self: Rc<Self>, stderr: impl AsyncRead + Unpin) {
        read_lines(stderr, LONGEST_ASIDE, |line, _| {
            let (Ok(line), mut tail) = (line, self.stderr_tail.borrow_mut()) else { return };
            self.note_aside(line);
            tail.push_back(String::from_utf8_lossy(line).into());
            if tail.len() > STDERR_LINES_KEPT {
                tail.pop_front();
            }
        })
        .await;
    }

    fn note_aside(&self, line: &[u8]) {
        if line.len() <= LONGEST_ASIDE {
            self.latest_aside.borrow_mut().replace_range(.., &String::from_utf8_lossy(line));
        }
    }
}

/// Passes on each line that is not blank, with the time at which it came. Of one over the limit, only the two ends.
async fn read_lines(
    mut pipe: impl AsyncRead + Unpin,
    limit: usize,
    mut each: impl FnMut(Result<&[u8], [&[u8]; 2]>, Instant),
) {
    const END: usize = 256;
    let (mut buffer, mut is_overlong) = (Vec::new(), false);
    loop {
        let searched = buffer.len();
        buffer.reserve(READ_SIZE);
        let is_at_end = !matches!(pipe.read_buf(&mut buffer).await, Ok(1..));
        if is_at_end {
            buffer.push(b'\n');
        }
        let (received_at, mut start) = (Instant::now(), 0);
        for end in memchr::memchr_iter(b'\n', &buffer[searched..]).map(|end| searched + end) {
            let line = buffer[start..end].trim_ascii();
            if std::mem::take(&mut is_overlong) || line.len() > limit {
                each(Err([&line[..END.min(line.len())], &line[line.len().saturating_sub(END)..]]), received_at);
            } else if !line.is_empty() {
                each(Ok(line), received_at);
            }
            start = end + 1;
        }
        buffer.drain(..start);
        if buffer.len() > limit {
            (buffer, is_overlong) = ([&buffer[..END], &buffer[buffer.len() - END..]].concat(), true);
        }
        if is_at_end {
            return;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_server_that_keeps_asking_and_never_reads_does_not_fill_our_memory() {
        // Each response repeats the id of a million bytes.
        let ask = r#"printf '{"jsonrpc":"2.0","method":"ping","id":"%1000000s"}\n' ."#;
        let args = vec!["-c".into(), format!("for i in $(seq 100); do {ask}; done; exec sleep 600")];
        let command = Command { program: "sh".into(), args, env: Vec::new(), working_folder: None };
        let unwritten = async {
            let (options, mut asked) = (Rc::new(Options::default()), 0);
            let stdio = Stdio::spawn(&command, options.clone()).unwrap();
            while asked < 100 && !stdio.is_lost() {
                tokio::time::sleep(Duration::from_millis(10)).await;
                asked += options.log.take().server_requests;
            }
            stdio.shared.unwritten.borrow().len()
        };
        let cap = MOST_UNWRITTEN + limits::EXPANDED_BYTES;
        assert!((cap..cap + 1_000_100).contains(&mcpramp_platform::block_on(unwritten).unwrap()));
    }
}
