//! The two halves of a connection.

use std::io;
use std::net::SocketAddr;
use std::ops::Range;
use std::os::fd::BorrowedFd;
use std::task::{Context, Poll};

use tokio::io::{AsyncRead, AsyncWrite, WriteHalf};

pub(crate) struct Socket {
    pub(crate) reader: Box<dyn AsyncRead + Send + Unpin>,
    pub(crate) writer: Box<dyn SocketWriter>,
    pub(crate) local: SocketAddr,
    pub(crate) peer: SocketAddr,
}

pub(crate) trait SocketWriter: AsyncWrite + Send + Unpin {
    /// Writes a range of a file with `sendfile`, which only plain TCP supports. The call blocks on
    /// the disk unless those bytes are in the page cache.
    fn poll_send_file(
        &mut self,
        _cx: &mut Context<'_>,
        _file: BorrowedFd<'_>,
        _range: Range<u64>,
    ) -> Poll<io::Result<usize>> {
        Poll::Ready(Err(io::ErrorKind::Unsupported.into()))
    }
}

impl<S: AsyncWrite + Send> SocketWriter for WriteHalf<S> {}

/// The addresses of a socket whose bytes go through another layer, such as TLS.
pub(crate) struct Ends(SocketAddr, SocketAddr);

impl Socket {
    pub(crate) fn into_stream(self) -> (impl AsyncRead + AsyncWrite + Send + Unpin + use<>, Ends) {
        (tokio::io::join(self.reader, self.writer), Ends(self.local, self.peer))
    }
}

impl Ends {
    pub(crate) fn around(self, stream: impl AsyncRead + AsyncWrite + Send + 'static) -> Socket {
        let (reader, writer) = tokio::io::split(stream);
        Socket { reader: Box::new(reader), writer: Box::new(writer), local: self.0, peer: self.1 }
    }
}
