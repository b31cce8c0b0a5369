//! A data directory's life: opening, going offline, closing.

use std::collections::BTreeMap;
use std::io;
use std::path::Path;
use std::sync::atomic::Ordering;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use parking_lot::{Mutex, RwLock};
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use super::recover::Recovery;
use super::{Log, LogError};
use crate::base::clock::{Clock, Time};
use crate::base::env::{Env, LogRateLimiter, Tasks};
use crate::base::metrics::Metrics;
use crate::base::types::{PartitionId, Timestamp};
use crate::config::Config;
use crate::storage::dir::{
    DirMetrics, DirectoryIdentity, DiskWatch, LockedDirectory, ProducerLimit,
};
use crate::storage::extent::Extents;
use crate::storage::index::{FAMILIES, LogId, Position, load_number, state_key};
use crate::storage::maintenance::{Garbage, LogQueue};
use crate::storage::repair::SetAside;
use crate::storage::state::{LogInner, TailCache, UnsavedMarks};
use crate::storage::store::{Family, Store, StoreOptions, StoreStats, WriteBatch};
use crate::storage::write::{Append, Durability, StageQueue};

#[derive(Clone, Debug)]
pub(crate) struct DirSettings {
    pub(in crate::storage) extent_threshold_bytes: Option<usize>,
    pub(in crate::storage) extent_bytes: u32,
    pub(in crate::storage) tail_cache_bytes: usize,
    pub(in crate::storage) accept_loss: bool,
    pub(in crate::storage) producer_expiry: Duration,
    pub(in crate::storage) max_producers: usize,
    pub(in crate::storage) key_map_bytes: usize,
    pub(in crate::storage) min_free_bytes: i64,
}

impl From<&Config> for DirSettings {
    fn from(config: &Config) -> Self {
        Self {
            extent_threshold_bytes: config.extent_threshold_bytes,
            extent_bytes: 64 << 20,
            tail_cache_bytes: config.tail_cache_bytes,
            accept_loss: config.accept_loss,
            producer_expiry: config.producer_expiry,
            max_producers: config.max_producers / config.log_dirs.len(),
            key_map_bytes: config.key_map_bytes / config.log_dirs.len(),
            min_free_bytes: config.min_free_bytes,
        }
    }
}

pub(crate) struct LogDir {
    pub(in crate::storage) env: Env,
    pub(in crate::storage) clock: Arc<Clock>,
    pub(in crate::storage) settings: DirSettings,
    pub(in crate::storage) store: Arc<dyn Store>,
    pub(in crate::storage) extents: Extents,
    pub(in crate::storage) queues: [StageQueue<Append>; 3],
    pub(in crate::storage) durability: Durability,
    pub(in crate::storage) unsaved_marks: UnsavedMarks,
    pub(in crate::storage) tail_cache: TailCache,
    pub(in crate::storage) replicas: Mutex<BTreeMap<LogId, Arc<LogInner>>>,
    pub(in crate::storage) metrics: DirMetrics,
    pub(in crate::storage) next_log_id: Mutex<u64>,
    /// Held by whatever changes stored entries other than by appending. True once the directory is
    /// closed.
    pub(in crate::storage) editing: Mutex<bool>,
    /// Held, within `editing`, while the store has a step's entries and the logs still show their
    /// old sizes. Retention waits for this alone, or it would queue behind each move of live bytes.
    pub(in crate::storage) resizing: Mutex<()>,
    /// Shared by those who are between reading an entry and reading its body.
    pub(in crate::storage) reading: RwLock<()>,
    pub(in crate::storage) to_trim: LogQueue,
    pub(in crate::storage) to_compact: LogQueue,
    pub(in crate::storage) to_mend: LogQueue,
    pub(in crate::storage) crowd: ProducerLimit,
    pub(in crate::storage) garbage: Garbage,
    pub(in crate::storage) disk_watch: DiskWatch,
    /// The damaged copies in all directories of this broker, oldest first in each.
    pub(in crate::storage) set_aside: OnceLock<Vec<Arc<SetAside>>>,
    offline: CancellationToken,
    /// The first damage that no single log can be cured of.
    damage: watch::Sender<Option<String>>,
    /// A consumer retries an unreadable offset at once, and must not fill the broker's log by that.
    read_reports: LogRateLimiter,
    stopped_cleanly: bool,
    metadata_version: u64,
    /// Last, so that the lock outlives the store.
    pub(in crate::storage) locked: LockedDirectory,
}

impl LogDir {
    /// Opens and recovers a directory, or sets up a new one under `identity`. This blocks.
    pub(crate) fn open(
        env: Env,
        clock: Arc<Clock>,
        locked: LockedDirectory,
        identity: DirectoryIdentity,
        settings: DirSettings,
        metrics: &Metrics,
    ) -> io::Result<Arc<Self>> {
        let is_new = locked.identity.is_none();
        let options =
            StoreOptions { families: FAMILIES, create: is_new, accept_loss: settings.accept_loss };
        let store = locked.disk.open_store(&locked.path.join("db"), options)?;
        let number = |key| load_number(&*store, key);
        let synced = Position::from_number(number(state_key::synced_position())?);
        let next_log_id = number(state_key::next_log_id())?;
        let metadata_version = number(state_key::metadata_version())?;
        let stopped_cleanly =
            is_new || store.get(Family::State, &state_key::clean_stop())?.is_some();
        let extents = Extents::open(
            locked.disk.clone(),
            locked.path.join("extents"),
            settings.extent_bytes,
            synced,
        )?;

        let mut repairs = WriteBatch::default();
        let replicas = Recovery {
            store: &*store,
            extents: &extents,
            synced,
            accept_loss: settings.accept_loss,
            repairs: &mut repairs,
        }
        .run()?;
        if is_new {
            locked.stamp(identity)?;
        } else {
            repairs.delete(Family::State, &state_key::clean_stop());
            store.write_synced(&repairs)?;
        }
        let dir = Arc::new(Self {
            env,
            clock,
            store,
            extents,
            queues: Default::default(),
            durability: Durability::default(),
            unsaved_marks: UnsavedMarks::default(),
            tail_cache: TailCache::new(settings.tail_cache_bytes),
            settings,
            replicas: Mutex::new(replicas),
            metrics: DirMetrics::new(metrics, &locked.path),
            next_log_id: Mutex::new(next_log_id),
            editing: Mutex::default(),
            resizing: Mutex::default(),
            reading: RwLock::default(),
            to_trim: LogQueue::default(),
            to_compact: LogQueue::default(),
            to_mend: LogQueue::default(),
            crowd: ProducerLimit::default(),
            garbage: Garbage::default(),
            disk_watch: DiskWatch::new(),
            set_aside: OnceLock::new(),
            offline: CancellationToken::new(),
            damage: watch::Sender::default(),
            read_reports: LogRateLimiter::default(),
            stopped_cleanly,
            metadata_version,
            locked,
        });
        dir.locked.disk.space(dir.path()).into_iter().for_each(|space| dir.note_space(space));
        Ok(dir)
    }

    /// Starts the directory's background work. It ends when the directory goes offline.
    pub(crate) fn start(self: &Arc<Self>, tasks: &Tasks) {
        let dir = self.clone();
        for Log { inner, .. } in self.logs() {
            // The last run may have ended between moving a start and deleting what lies before it.
            let cleanup = inner.cleanup_state();
            if cleanup.deleted_before < cleanup.offsets.log_start_offset {
                self.to_trim.push(&inner);
            }
        }
        tasks.spawn("a data directory's background work", async move {
            let _offline = tokio::try_join!(
                biased;
                dir.clone().sync_in_background(),
                dir.clone().save_marks_in_background(),
                dir.clone().watch_space(),
                dir.clone().bound_producers(),
                dir.clone().trim_in_background(),
                dir.to_compact.serve(&dir, Log::compact),
                dir.clone().reclaim_in_background(),
            );
            Ok(())
        });
    }

    pub(crate) fn path(&self) -> &Path {
        &self.locked.path
    }

    pub(crate) fn claim(&self) -> &LockedDirectory {
        &self.locked
    }

    pub(crate) fn tail_cache_bytes(&self) -> usize {
        self.tail_cache.bytes()
    }

    /// This blocks.
    pub(crate) fn store_stats(&self) -> Option<StoreStats> {
        self.store.stats()
    }

    pub(crate) fn stopped_cleanly(&self) -> bool {
        self.stopped_cleanly
    }

    /// The newest version of the metadata that the directory had acted on when it was opened.
    pub(crate) fn metadata_version(&self) -> u64 {
        self.metadata_version
    }

    /// Stores what is queued, syncs it, and only then marks the stop as clean. That erases the
    /// traces of an earlier crash, so a broker that has not reported them must not call this.
    pub(crate) async fn close(self: &Arc<Self>) -> Result<(), LogError> {
        let logs = self.logs();
        for log in &logs {
            log.inner.close().await?;
        }
        self.blocking(move |dir| {
            *dir.editing.lock() = true;
            dir.sync_all()?;
            dir.save_marks()?;
            let forget_before = dir.producer_cutoff(dir.clock.read());
            let mut write = WriteBatch::default();
            for Log { inner, .. } in logs {
                if inner.is_marked_unsynced.load(Ordering::Acquire) {
                    write.delete(Family::State, &state_key::unsynced_flag(inner.id));
                }
                inner.open_usage.lock().close(&mut write);
                let mut head = inner.head.lock();
                if head.clean_at != Some(head.state.batches)
                    && head.state.end <= inner.high_watermark()
                {
                    inner.id.put_checkpoint(&mut write, &head.checkpoint(forget_before));
                }
            }
            write.put(Family::State, &state_key::clean_stop(), &[]);
            dir.store.write(&write)?;
            dir.store.flush()
        })
        .await
    }

    /// Runs `action` on a thread that may block. A failure takes the directory offline.
    pub(in crate::storage) async fn blocking<T: Send + 'static>(
        self: &Arc<Self>,
        action: impl FnOnce(&Self) -> io::Result<T> + Send + 'static,
    ) -> Result<T, LogError> {
        let dir = self.clone();
        self.env.blocking(move || dir.attempt(|| action(&dir))).await.map_err(|_| LogError::Offline)
    }

    pub(crate) fn check_online(&self) -> Result<(), LogError> {
        if self.offline.is_cancelled() { Err(LogError::Offline) } else { Ok(()) }
    }

    /// Completes once the directory is offline.
    pub(crate) async fn failure(&self) {
        self.offline.cancelled().await;
    }

    /// Completes once the directory has damage that only a new start from nothing can cure.
    pub(crate) async fn damage(&self) -> String {
        let mut damage = self.damage.subscribe();
        damage.wait_for(Option::is_some).await.ok().and_then(|it| it.clone()).unwrap_or_default()
    }

    pub(crate) fn note_damage(&self, cause: String) {
        self.damage.send_modify(|first| _ = first.get_or_insert(cause));
    }

    pub(in crate::storage) fn go_offline(&self, error: &io::Error) {
        self.store.damage().into_iter().for_each(|cause| self.note_damage(cause));
        let replicas = self.replicas.lock();
        if !self.offline.is_cancelled() {
            let dir = self.path().display();
            tracing::error!(%dir, %error, "the data directory is offline; repair or free the disk, then restart");
            self.metrics.online.set(0);
            self.offline.cancel();
            replicas.values().for_each(|inner| inner.halt(LogError::Offline));
        }
    }

    pub(in crate::storage) fn report_unreadable(
        &self,
        partition: Option<PartitionId>,
        error: &io::Error,
    ) {
        self.metrics.read_errors.increment(1);
        self.store.damage().into_iter().for_each(|cause| self.note_damage(cause));
        if self.read_reports.is_due() {
            let partition = partition.map(tracing::field::display);
            tracing::error!(dir = %self.path().display(), partition, %error, "cannot read stored records");
        }
    }

    /// A producer that has not written since this time has expired.
    pub(in crate::storage) fn producer_cutoff(&self, now: Time) -> Timestamp {
        now.cutoff(self.settings.producer_expiry)
    }
}
