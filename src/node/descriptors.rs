//! Shares out the process's file descriptors.
//!
//! Invariant: no number of connections leaves the data directories without one, and those of
//! clients leave some for other nodes and for health checks.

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

/// RocksDB keeps up to 512 tables open, each blocking thread an extent, and replies 64 extents.
const PER_STORE: usize = 664;
const FOR_CALLS_TO_OTHERS: usize = 256;
/// Controllers, HTTP and a listener between brokers each get this part of the rest.
const CONNECTIONS_PER_SMALL_SHARE: usize = 16;

/// The connections that some listeners may have between them.
pub(super) struct Share {
    size: usize,
    free: Arc<Semaphore>,
    reported: LogRateLimiter,
}

/// Those for clients, other brokers, other controllers and HTTP.
pub(super) fn shares(env: &Env, config: &Config) -> [Arc<Share>; 4] {
    let limit = env.descriptor_limit().unwrap_or(usize::MAX).min(Semaphore::MAX_PERMITS);
    let own = (config.log_dirs.len() + 1) * PER_STORE + FOR_CALLS_TO_OTHERS;
    let connections = limit - own.min(limit / 2);
    let small = connections.div_ceil(CONNECTIONS_PER_SMALL_SHARE);
    [connections.saturating_sub(3 * small), small, small, small].map(|size| {
        Arc::new(Share {
            size,
            free: Arc::new(Semaphore::new(size)),
            reported: LogRateLimiter::default(),
        })
    })
}

/// The listener then closes at once each connection that none of these shares has room for.
pub(super) fn limit(listener: Box<dyn Listener>, shares: &[&Arc<Share>]) -> Box<dyn Listener> {
    Box::new(Limited { listener, shares: shares.iter().copied().cloned().collect() })
}

impl Share {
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
    /// Its own comes first. It draws on the others once that is full.
    shares: Vec<Arc<Share>>,
}

impl Listener for Limited {
    fn local_address(&self) -> SocketAddr {
        self.listener.local_address()
    }

    fn accept(&self) -> BoxFuture<'_, io::Result<Socket>> {
        Box::pin(async {
            loop {
                let Socket { reader, writer, local, peer } = self.listener.accept().await?;
                match self.shares.iter().find_map(|it| it.free.clone().try_acquire_owned().ok()) {
                    Some(_place) => {
                        let reader = Box::new(Counted { reader, _place });
                        return Ok(Socket { reader, writer, local, peer });
                    }
                    None => self.shares[0].report_refusal(self.local_address()),
                }
            }
        })
    }
}

struct Counted {
    reader: Box<dyn AsyncRead + Send + Unpin>,
    _place: OwnedSemaphorePermit,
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
