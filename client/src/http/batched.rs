//! A stream that sends all that one turn of the loop has written in one write.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll};

use tokio::io::{AsyncRead, AsyncWrite, BufWriter, ReadBuf};

const BATCH_BYTES: usize = 64 << 10;

/// h2 flushes after each body of over 256 bytes. Here a flush does nothing. A write wakes the connection's task again,
/// which always reads when it runs, and the batch goes out before that read.
pub(super) struct Batched<Stream> {
    stream: BufWriter<Stream>,
    is_unflushed: bool,
}

impl<Stream: AsyncWrite> Batched<Stream> {
    pub(super) fn new(stream: Stream) -> Self {
        Self { stream: BufWriter::with_capacity(BATCH_BYTES, stream), is_unflushed: false }
    }
}

impl<Stream: AsyncRead + AsyncWrite + Unpin> AsyncRead for Batched<Stream> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        // Reading goes on even if this fails: a server that has hung up may have said which requests it did not begin.
        if self.is_unflushed && Pin::new(&mut self.stream).poll_flush(context).is_ready() {
            self.is_unflushed = false;
        }
        Pin::new(&mut self.stream).poll_read(context, buffer)
    }
}

impl<Stream: AsyncWrite + Unpin> AsyncWrite for Batched<Stream> {
    fn poll_write(mut self: Pin<&mut Self>, context: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        if !std::mem::replace(&mut self.is_unflushed, true) {
            context.waker().wake_by_ref();
        }
        Pin::new(&mut self.stream).poll_write(context, bytes)
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(context)
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;
    use tokio::io::{AsyncReadExt, AsyncWriteExt};

    use super::*;

    #[test]
    fn flushed_writes_go_out_together_before_the_next_read_however_narrow_the_pipe() {
        let (ours, mut theirs) = tokio::io::duplex(4);
        let (mut ours, mut arrived) = (Batched::new(ours), Vec::new());
        for word in ["one", "two"] {
            ours.write_all(word.as_bytes()).now_or_never().unwrap().unwrap();
            ours.flush().now_or_never().unwrap().unwrap();
        }
        assert!(theirs.read_buf(&mut arrived).now_or_never().is_none());
        for so_far in ["onet", "onetwo"] {
            assert!(ours.read_u8().now_or_never().is_none());
            theirs.read_buf(&mut arrived).now_or_never().unwrap().unwrap();
            assert_eq!(arrived, so_far.as_bytes());
        }
    }
}
