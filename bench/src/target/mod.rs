//! A server that is quick enough to leave the generator as the limit, and that counts what arrives.

mod answers;

use std::cell::RefCell;
use std::io::{BufRead, BufReader, Write};
use std::rc::Rc;
use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpSocket, TcpStream};

use crate::Outcome;
use answers::Answers;
pub(crate) use answers::Truth;

/// Serve MCP, and a ticket API, for the other benchmarks; GET /truth says what arrived
#[derive(Clone, clap::Args)]
pub(crate) struct Target {
    #[arg(long)]
    stdio: bool,
    /// Answer calls with an event stream
    #[arg(long)]
    sse: bool,
    /// Speak 2025-11-25, with sessions
    #[arg(long)]
    legacy: bool,
    /// The size of a result, in place of the call's arguments
    #[arg(long)]
    bytes: Option<usize>,
    #[arg(long, default_value_t = 0)]
    delay_ms: u64,
    #[arg(long, default_value_t = 1)]
    tools: usize,
    /// How many objects /api/left lists
    #[arg(long, default_value_t = 0)]
    left: usize,
}

impl Target {
    pub(crate) async fn run(self) -> Outcome {
        if self.stdio {
            return self.serve_stdio();
        }
        let socket = TcpSocket::new_v4()?;
        socket.bind(([127, 0, 0, 1], 0).into())?;
        let (listener, answers) = (socket.listen(65_535)?, Rc::new(RefCell::new(Answers::new(self.clone()))));
        println!("{}", listener.local_addr()?);
        let serve = async {
            loop {
                let (stream, _) = listener.accept().await?;
                tokio::task::spawn_local(self.clone().converse(stream, answers.clone()));
            }
        };
        tokio::task::LocalSet::new().run_until(serve).await
    }

    fn serve_stdio(self) -> Outcome {
        let (mut input, mut answers) = (BufReader::with_capacity(1 << 16, std::io::stdin()), Answers::new(self));
        let (mut line, mut ready) = (Vec::new(), Vec::new());
        while input.read_until(b'\n', &mut line)? > 0 {
            answers.mcp(&line, &mut ready)?;
            ready.extend(ready.last().is_some_and(|last| *last != b'\n').then_some(b'\n'));
            line.clear();
            if !input.buffer().contains(&b'\n') {
                std::io::stdout().write_all(&ready)?;
                ready.clear();
            }
        }
        Ok(())
    }

    async fn converse(self, mut stream: TcpStream, answers: Rc<RefCell<Answers>>) -> Outcome {
        stream.set_nodelay(true)?;
        let (mut input, mut body, mut output) = (Vec::with_capacity(1024), Vec::new(), Vec::new());
        while stream.read_buf(&mut input).await? > 0 {
            let mut headers = [httparse::EMPTY_HEADER; 32];
            let mut head = httparse::Request::new(&mut headers);
            let httparse::Status::Complete(start) = head.parse(&input)? else { continue };
            let length = head.headers.iter().find(|header| header.name.eq_ignore_ascii_case("content-length"));
            let end = start + length.map_or(Ok(0), |header| String::from_utf8_lossy(header.value).parse())?;
            let Some(content) = input.get(start..end) else { continue };
            let (method, path) = (head.method.unwrap_or_default(), head.path.unwrap_or_default());
            let (status, is_call) = answers.borrow_mut().http(method, path, content, &mut body)?;
            self.frame(status, is_call, &body, &mut output)?;
            if is_call && self.delay_ms > 0 {
                tokio::time::sleep(Duration::from_millis(self.delay_ms)).await;
            }
            stream.write_all(&output).await?;
            input.drain(..end);
            body.clear();
            output.clear();
        }
        Ok(())
    }

    fn frame(&self, status: u16, is_call: bool, body: &[u8], output: &mut Vec<u8>) -> std::io::Result<()> {
        write!(
            output,
            "HTTP/1.1 {status} Status\r\n{}",
            if self.legacy && !is_call { "mcp-session-id: 1\r\n" } else { "" }
        )?;
        let (kind, before, after) = match self.sse && is_call {
            true => ("text/event-stream", "event: message\ndata: ", "\n\n"),
            false => ("application/json", "", ""),
        };
        let length = before.len() + body.len() + after.len();
        match self.sse && is_call {
            true => write!(output, "content-type: {kind}\r\ntransfer-encoding: chunked\r\n\r\n{length:x}\r\n{before}")?,
            false => write!(output, "content-type: {kind}\r\ncontent-length: {length}\r\n\r\n")?,
        }
        output.extend(body);
        if after.is_empty() { Ok(()) } else { write!(output, "{after}\r\n0\r\n\r\n") }
    }
}
