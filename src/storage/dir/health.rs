//! Whether a directory is online, and what damage it has met.
//!
//! Invariant: the first write or sync that fails takes the directory offline until a restart, and
//! none is attempted after it. The kernel reports a lost page only once, so a second sync could
//! succeed although the data is gone. A failed read leaves the directory online.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use super::catalog::Catalog;
use super::metrics::DirMetrics;
use crate::base::env::LogRateLimiter;
use crate::storage::state::LogError;
use crate::storage::store::Store;

/// Damage that only a restart can repair, with its cause.
#[derive(Clone, Debug)]
pub(crate) enum Damage {
    /// A file of the store is corrupt. The store must be rebuilt.
    Store(String),
    /// Other brokers must replace what the logs lack, or all of them.
    Logs(String),
}

impl Damage {
    pub(crate) fn cause(&self) -> &str {
        let (Self::Store(cause) | Self::Logs(cause)) = self;
        cause
    }
}

pub(crate) struct Health {
    path: PathBuf,
    store: Arc<dyn Store>,
    catalog: Arc<Catalog>,
    metrics: Arc<DirMetrics>,
    offline: CancellationToken,
    /// The same as `offline`, which every append would have to lock.
    is_offline: AtomicBool,
    is_stalled: AtomicBool,
    damage: watch::Sender<Option<Damage>>,
    /// A consumer retries an unreadable offset at once, and must not flood the broker's log by
    /// that.
    read_reports: LogRateLimiter,
}

impl Health {
    pub(crate) fn new(
        path: PathBuf,
        store: Arc<dyn Store>,
        catalog: Arc<Catalog>,
        metrics: Arc<DirMetrics>,
    ) -> Self {
        Self {
            path,
            store,
            catalog,
            metrics,
            offline: CancellationToken::new(),
            is_offline: AtomicBool::new(false),
            is_stalled: AtomicBool::new(false),
            damage: watch::Sender::default(),
            read_reports: LogRateLimiter::default(),
        }
    }

    pub(crate) fn check_online(&self) -> Result<(), LogError> {
        if self.is_offline.load(Ordering::SeqCst) { Err(LogError::Offline) } else { Ok(()) }
    }

    /// Runs a write or a sync, unless the directory is offline. A failure takes it offline.
    pub(crate) fn attempt<T>(&self, action: impl FnOnce() -> io::Result<T>) -> io::Result<T> {
        self.check_online().map_err(io::Error::other)?;
        let result = action();
        if let Err(error) = &result {
            self.go_offline(error);
        }
        result
    }

    /// Halts every log, which answers whoever waits for one.
    pub(crate) fn go_offline(&self, error: &io::Error) {
        self.note_store_damage();
        self.catalog.while_unchanged(|logs| {
            if self.is_offline.swap(true, Ordering::SeqCst) {
                return;
            }
            let dir = self.path.display();
            tracing::error!(%dir, %error, "the data directory is offline; repair or free the disk, then restart");
            self.metrics.online.set(0);
            self.offline.cancel();
            for log in logs.values() {
                log.halt(LogError::Offline);
            }
        });
    }

    pub(crate) async fn await_offline(&self) {
        self.offline.cancelled().await;
    }

    pub(crate) fn is_stalled(&self) -> bool {
        self.is_stalled.load(Ordering::Relaxed)
    }

    /// Logs a change.
    pub(crate) fn set_stalled(&self, is_stalled: bool) {
        if self.is_stalled.swap(is_stalled, Ordering::Relaxed) == is_stalled {
            return;
        }
        self.metrics.stalled.set(u8::from(is_stalled));
        let dir = self.path.display();
        if is_stalled {
            tracing::error!(%dir, "writes to the data directory are stalled; check the disk and what else uses it");
        } else {
            tracing::info!(%dir, "writes to the data directory go on again");
        }
    }

    pub(crate) fn report_unreadable(&self, partition: Option<String>, error: &io::Error) {
        self.metrics.read_errors.increment(1);
        self.note_store_damage();
        if self.read_reports.is_due() {
            tracing::error!(dir = %self.path.display(), partition, %error, "cannot read stored records");
        }
    }

    /// Only the first cause is kept.
    pub(crate) fn note_damage(&self, damage: Damage) {
        self.damage.send_modify(|first| {
            first.get_or_insert(damage);
        });
    }

    fn note_store_damage(&self) {
        if let Some(cause) = self.store.damage() {
            self.note_damage(Damage::Store(cause));
        }
    }

    pub(crate) async fn await_damage(&self) -> Damage {
        let mut damage = self.damage.subscribe();
        let cause = damage.wait_for(Option::is_some).await.expect("`self` holds the sender");
        cause.clone().expect("it was waited for")
    }
}
