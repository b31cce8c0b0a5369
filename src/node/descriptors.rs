//! Divides the process's file descriptors between the data directories and the listeners.
//!
//! Invariant: connections can never use up the descriptors that the data directories need, and
//! clients' connections can never use up those for other nodes and for health checks.

use std::io;
use std::net::SocketAddr;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use futures_util::future::BoxFuture;
use tokio::io::{AsyncRead, ReadBuf};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::base::env::{Env, Listener, LogRateLimiter, Socket};
use crate::config::Config;

/// What one store may have open: 512 RocksDB tables, an extent for each of the 64 disk threads,
/// 64 extents for replies that are being sent, and a few files more.
const PER_STORE: usize = 664;
const FOR_CALLS_TO_OTHERS: usize = 256;

/// How many connections one kind of listener may have open.
pub(super) struct Allowance {
    size: usize,
    free: Arc<Semaphore>,
    reported: LogRateLimiter,
}

/// The allowances for clients, other brokers, other controllers and HTTP, in that order. The last
/// three get a sixteenth each of what the node does not reserve for itself.
pub(super) fn allowances(env: &Env, config: &Config) -> [Arc<Allowance>; 4] {
    let limit = env.descriptor_limit().unwrap_or(usize::MAX).min(Semaphore::MAX_PERMITS);
    let own = (config.log_dirs.len() + 1) * PER_STORE + FOR_CALLS_TO_OTHERS;
    let connections = limit - own.min(limit / 2);
    let small = connections.div_ceil(16);
    [connections.saturating_sub(3 * small), small, small, small].map(|size| {
        Arc::new(Allowance {
            size,
            free: Arc::new(Semaphore::new(size)),
            reported: LogRateLimiter::default(),
        })
    })
}

/// Wraps a listener so that it closes each new connection for which none of `allowances` has room.
pub(super) fn limit(
    listener: Box<dyn Listener>,
    allowances: &[&Arc<Allowance>],
) -> Box<dyn Listener> {
    Box::new(Limited { listener, allowances: allowances.iter().copied().cloned().collect() })
}

impl Allowance {
    fn report_refusal(&self, listener: SocketAddr) {
        if self.reported.is_due() {
            tracing::warn!(
                %listener,
                connections = self.size,
                "closing new connections for lack of file descriptors; raise the limit on open files"
            );
        }
    }
}

struct Limited {
    listener: Box<dyn Listener>,
    /// The listener's own allowance comes first. The others are used once that one is spent.
    allowances: Vec<Arc<Allowance>>,
}

impl Listener for Limited {
    fn local_address(&self) -> SocketAddr {
        self.listener.local_address()
    }

    fn accept(&self) -> BoxFuture<'_, io::Result<Socket>> {
        Box::pin(async {
            loop {
                let Socket { reader, writer, local, peer } = self.listener.accept().await?;
                match self.allowances.iter().find_map(|it| it.free.clone().try_acquire_owned().ok())
                {
                    Some(_permit) => {
                        let reader = Box::new(Counted { reader, _permit });
                        return Ok(Socket { reader, writer, local, peer });
                    }
                    None => self.allowances[0].report_refusal(self.local_address()),
                }
            }
        })
    }
}

struct Counted {
    reader: Box<dyn AsyncRead + Send + Unpin>,
    _permit: OwnedSemaphorePermit,
}

impl AsyncRead for Counted {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.reader).poll_read(cx, buffer)
    }
}
