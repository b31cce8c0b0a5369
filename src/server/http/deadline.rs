//! Closes an HTTP connection that is idle, or whose request or reply makes no progress.
//!
//! Such connections would otherwise use up the listener's quota of file descriptors, and
//! health checks would fail.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::time::{Instant, Sleep, sleep};

use crate::base::env::Socket;

/// From the first byte of a request to the first byte of its reply. The console allows its slowest
/// call 30 seconds.
const MAX_REQUEST_TIME: Duration = Duration::from_secs(45);
/// Long enough for Prometheus to reuse its connection at scrape intervals of 15 and 30 seconds.
const MAX_IDLE: Duration = Duration::from_secs(45);

pub(super) struct WithDeadline {
    socket: Socket,
    deadline: Pin<Box<Sleep>>,
    max_idle: Duration,
    /// Nothing has been read since the last write.
    is_idle: bool,
}

impl WithDeadline {
    /// `max_idle` is `connections.max.idle.ms`, which applies if it is shorter than [`MAX_IDLE`].
    pub(super) fn new(socket: Socket, max_idle: Option<Duration>) -> Self {
        let max_idle = max_idle.unwrap_or(MAX_IDLE).min(MAX_IDLE);
        Self { socket, deadline: Box::pin(sleep(max_idle)), max_idle, is_idle: true }
    }

    fn allow(&mut self, time: Duration) {
        self.deadline.as_mut().reset(Instant::now() + time);
    }

    fn poll_deadline<T>(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<T>> {
        ready!(self.deadline.as_mut().poll(cx));
        Poll::Ready(Err(io::ErrorKind::TimedOut.into()))
    }
}

impl AsyncRead for WithDeadline {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let read = Pin::new(&mut self.socket.reader).poll_read(cx, buffer);
        if read.is_pending() {
            return self.poll_deadline(cx);
        }
        // Only the first bytes of a request extend the deadline. Otherwise a client could keep the
        // connection forever by sending slowly.
        if self.is_idle {
            self.is_idle = false;
            self.allow(MAX_REQUEST_TIME);
        }
        read
    }
}

impl AsyncWrite for WithDeadline {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        let written = Pin::new(&mut self.socket.writer).poll_write(cx, bytes);
        if written.is_pending() {
            return self.poll_deadline(cx);
        }
        self.is_idle = true;
        let max_idle = self.max_idle;
        self.allow(max_idle);
        written
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.socket.writer).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.socket.writer).poll_shutdown(cx)
    }
}

#[cfg(test)]
mod tests {
    use axum::Router;
    use axum::routing::get;
    use tokio::io::{AsyncReadExt, AsyncWriteExt};

    use super::*;
    use crate::base::env::Pipe;
    use crate::server::http::connection::HttpServer;

    const PAGE_BYTES: usize = 1 << 20;

    async fn connect() -> Socket {
        let (pipe, listener) = Pipe::new();
        let slow_page = async || {
            sleep(Duration::from_secs(30)).await;
            "x".repeat(PAGE_BYTES)
        };
        let routes = Router::new().route("/", get(slow_page));
        let server = HttpServer { routes, tls: None, max_idle: Some(Duration::from_mins(10)) };
        tokio::spawn(server.run(listener));
        pipe.connect().await.unwrap()
    }

    /// How many bytes arrive before the connection is closed, and how many seconds that takes.
    async fn read_until_closed(socket: &mut Socket) -> (usize, u64) {
        let (began, mut bytes) = (Instant::now(), Vec::new());
        let read = socket.reader.read_to_end(&mut bytes);
        tokio::time::timeout(Duration::from_hours(1), read).await.unwrap().unwrap();
        (bytes.len(), began.elapsed().as_secs())
    }

    #[tokio::test(start_paused = true)]
    async fn a_silent_connection_is_closed() {
        assert_eq!(read_until_closed(&mut connect().await).await, (0, 45));
    }

    #[tokio::test(start_paused = true)]
    async fn a_late_and_slow_request_is_answered_and_then_the_connection_idles() {
        let mut socket = connect().await;
        sleep(Duration::from_secs(44)).await;
        socket.writer.write_all(b"GET / HTTP/1.1\r\n\r\n").await.unwrap();
        let (bytes, seconds) = read_until_closed(&mut socket).await;
        assert!(bytes > PAGE_BYTES);
        assert_eq!(seconds, 30 + 45);
    }

    #[tokio::test(start_paused = true)]
    async fn a_request_that_trickles_in_gains_no_time() {
        let mut socket = connect().await;
        for piece in ["GET", " /", " HTTP", "/1.1"] {
            socket.writer.write_all(piece.as_bytes()).await.unwrap();
            sleep(Duration::from_secs(10)).await;
        }
        assert_eq!(read_until_closed(&mut socket).await, (0, 5));
    }

    #[tokio::test(start_paused = true)]
    async fn a_reply_that_nobody_reads_is_given_up() {
        let mut socket = connect().await;
        socket.writer.write_all(b"GET / HTTP/1.1\r\n\r\n").await.unwrap();
        sleep(Duration::from_secs(30 + 46)).await;
        let (bytes, seconds) = read_until_closed(&mut socket).await;
        assert!(bytes < PAGE_BYTES);
        assert_eq!(seconds, 0);
    }
}
