//! A data directory: how it opens, what it is made of, and how it closes.

use std::io;
use std::path::Path;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use tokio::sync::watch;

use super::Log;
use super::recover::{Recovered, recover};
use crate::base::clock::{Clock, Time};
use crate::base::env::Env;
use crate::base::metrics::Metrics;
use crate::base::types::Timestamp;
use crate::protocol::batch::Batch;
use crate::storage::dir::{
    Catalog, Damage, DirMetrics, DirSettings, DirectoryIdentity, Edits, FreeSpace, Garbage, Health,
    LockedDirectory, ProducerLimit, STORE,
};
use crate::storage::extent::Extents;
use crate::storage::index::{FAMILIES, delete_with_spare, load_number, put_with_spare, state_key};
use crate::storage::journal::{FrameMarker, Journal, Rewrites};
use crate::storage::state::LogError;
use crate::storage::store::{Family, Space, Store, StoreOptions, StoreStats, WriteBatch};
use crate::storage::write::{Writer, WriterOwner, WriterParts};

/// One entry of `log.dirs`, with the logs in it.
///
/// The fields are fixed when it opens. All that changes is inside the components, behind their own
/// locks. The overview in `storage/mod.rs` gives the order of those.
pub(crate) struct LogDir {
    pub(in crate::storage) env: Env,
    pub(in crate::storage) clock: Arc<Clock>,
    pub(in crate::storage) store: Arc<dyn Store>,
    pub(in crate::storage) extents: Arc<Extents>,
    pub(in crate::storage) catalog: Arc<Catalog>,
    pub(in crate::storage) health: Arc<Health>,
    pub(in crate::storage) free_space: Arc<FreeSpace>,
    pub(in crate::storage) metrics: Arc<DirMetrics>,
    pub(in crate::storage) writer: Writer,
    pub(in crate::storage) edits: Arc<Edits>,
    pub(in crate::storage) garbage: Arc<Garbage>,
    pub(in crate::storage) producer_limit: ProducerLimit,
    settings: DirSettings,
    old_copies: OnceLock<Vec<Arc<dyn OldCopy>>>,
    stopped_cleanly: bool,
    metadata_version: u64,
    /// Declared last, so that the directory stays locked until the store has closed.
    locked: LockedDirectory,
}

/// An earlier copy of a directory's logs, which may hold batches that no replica can read any more.
/// `repair/set_aside.rs` provides these.
pub(crate) trait OldCopy: Send + Sync {
    /// The batches of this copy that follow the end of `log`. This blocks.
    fn continuation_of(&self, log: &Log) -> io::Result<Vec<Batch>>;
}

impl WriterOwner for LogDir {
    fn writer(&self) -> &Writer {
        &self.writer
    }
}

impl LogDir {
    /// Opens and recovers a directory, or formats a new one with `identity`. This blocks.
    pub(crate) fn open(
        env: Env,
        clock: Arc<Clock>,
        locked: LockedDirectory,
        identity: DirectoryIdentity,
        settings: DirSettings,
        metrics: &Metrics,
    ) -> io::Result<Arc<Self>> {
        let is_new = locked.identity.is_none();
        let is_format_1 = locked.is_format_1()?;
        let accept_loss = settings.accept_loss;
        let options =
            StoreOptions { families: FAMILIES, create: is_new, accept_loss, has_wal: false };
        let store = locked.disk.open_store(&locked.path.join(STORE), options)?;
        let extents =
            Arc::new(Extents::new(locked.disk.clone(), &locked.path, settings.extent_bytes));
        locked.disk.create_dir(extents.folder())?;

        let Recovered { logs, synced, mut repairs } =
            recover(&*store, &extents, is_format_1, accept_loss)?;
        let next_log_id = load_number(&*store, state_key::next_log_id())?;
        let metadata_version = load_number(&*store, state_key::metadata_version())?;
        let stopped_cleanly =
            is_new || store.get(Family::State, &state_key::clean_stop())?.is_some();
        delete_with_spare(&mut repairs, state_key::clean_stop());
        repairs.delete_range(Family::State, state_key::closing_states().range());
        let marker = FrameMarker((env.random() as u64).to_be_bytes());
        let journal = Journal::begin(extents.clone(), store.clone(), marker, synced, repairs)?;
        let rewrites = Rewrites::open(extents.clone(), marker)?;
        if is_new || is_format_1 {
            locked.stamp(identity)?;
        }
        if is_format_1 {
            tracing::info!(dir = %locked.path.display(), "the data directory is migrated to format 2");
        }

        let path = &locked.path;
        let metrics = Arc::new(DirMetrics::new(metrics, path));
        let catalog = Arc::new(Catalog::new(logs, next_log_id));
        let health =
            Arc::new(Health::new(path.clone(), store.clone(), catalog.clone(), metrics.clone()));
        let free_space =
            Arc::new(FreeSpace::new(path.clone(), settings.min_free_bytes, metrics.clone()));
        let garbage = Arc::new(Garbage::new(settings.extent_bytes));
        let writer_parts = WriterParts {
            env: env.clone(),
            extents: extents.clone(),
            journal,
            rewrites,
            garbage: garbage.clone(),
            health: health.clone(),
            free_space: free_space.clone(),
            metrics: metrics.clone(),
        };
        let dir = Arc::new(Self {
            edits: Edits::new(env.clone()),
            env,
            clock,
            store,
            extents,
            catalog,
            health,
            free_space,
            metrics,
            writer: Writer::new(writer_parts, &settings),
            garbage,
            producer_limit: ProducerLimit::new(settings.max_producers),
            settings,
            old_copies: OnceLock::new(),
            stopped_cleanly,
            metadata_version,
            locked,
        });
        dir.measure_space();
        Ok(dir)
    }

    /// Stores what is queued, syncs it, and only then records a clean shutdown. That erases the
    /// traces of an earlier crash, so a broker that has not reported them must not call this.
    pub(crate) async fn close(self: &Arc<Self>) -> Result<(), LogError> {
        let logs = self.catalog.all();
        for log in &logs {
            log.close().await?;
        }
        self.edit(move |dir| {
            dir.edits.close_directory();
            dir.writer.save_high_watermarks(&dir.catalog)?;
            dir.writer.sync()?;
            let forget_before = dir.producer_cutoff(dir.clock.read());
            let mut write = WriteBatch::default();
            for log in logs {
                if log.is_marked_unsynced() {
                    delete_with_spare(&mut write, state_key::unsynced_flag(log.id));
                }
                log.open_usage().close(&mut write);
                let mut head = log.head();
                // A checkpoint must not cover batches above the high watermark.
                if head.state.end > log.high_watermark() {
                    let key = state_key::closing_state(log.id);
                    write.put(Family::State, &key, &[&head.state.encode()]);
                } else if !head.is_checkpoint_current() {
                    log.id.put_checkpoint(&mut write, &head.checkpoint(forget_before));
                }
            }
            put_with_spare(&mut write, state_key::clean_stop(), &[]);
            dir.writer.write(write)?;
            drop(dir.writer.seal_and_hold()?);
            dir.writer.flush()
        })
        .await
    }

    pub(crate) fn path(&self) -> &Path {
        &self.locked.path
    }

    pub(crate) fn locked_directory(&self) -> &LockedDirectory {
        &self.locked
    }

    pub(in crate::storage) fn settings(&self) -> &DirSettings {
        &self.settings
    }

    pub(crate) fn tail_cache_bytes(&self) -> usize {
        self.catalog.all().iter().map(|log| log.tail.bytes()).sum()
    }

    /// This blocks.
    pub(crate) fn store_stats(&self) -> Option<StoreStats> {
        self.store.stats()
    }

    /// Whether the last run ended with [`Self::close`].
    pub(crate) fn stopped_cleanly(&self) -> bool {
        self.stopped_cleanly
    }

    /// The newest version of the metadata that the directory had acted on when it was opened.
    pub(crate) fn metadata_version(&self) -> u64 {
        self.metadata_version
    }

    /// A producer that has not written since this time has expired.
    pub(in crate::storage) fn producer_cutoff(&self, now: Time) -> Timestamp {
        now.cutoff(self.settings.producer_expiry)
    }

    /// The old copies in all directories of this broker, oldest first within each directory.
    pub(in crate::storage) fn old_copies(&self) -> &[Arc<dyn OldCopy>] {
        self.old_copies.get().map_or(&[], Vec::as_slice)
    }

    /// Only the first call has an effect.
    pub(in crate::storage) fn set_old_copies(&self, copies: Vec<Arc<dyn OldCopy>>) {
        self.old_copies.get_or_init(|| copies);
    }

    /// Runs `action` on a thread that may block. A failure takes the directory offline.
    pub(in crate::storage) async fn blocking<T: Send + 'static>(
        self: &Arc<Self>,
        action: impl FnOnce(&Self) -> io::Result<T> + Send + 'static,
    ) -> Result<T, LogError> {
        let dir = self.clone();
        let result = self.env.blocking(move || dir.health.attempt(|| action(&dir))).await;
        result.map_err(|_| LogError::Offline)
    }

    /// Like [`Self::blocking`], for an edit.
    pub(in crate::storage) async fn edit<T: Send + 'static>(
        self: &Arc<Self>,
        action: impl FnOnce(&Self) -> io::Result<T> + Send + 'static,
    ) -> Result<T, LogError> {
        let dir = self.clone();
        let result = self.edits.run(move || dir.health.attempt(|| action(&dir))).await;
        result.map_err(|_| LogError::Offline)
    }
}

/// Failures.
impl LogDir {
    pub(crate) fn check_online(&self) -> Result<(), LogError> {
        self.health.check_online()
    }

    /// Completes once the directory is offline.
    pub(crate) async fn failure(&self) {
        self.health.await_offline().await;
    }

    /// Whether appends have been waiting for the disk for long, although no write has failed.
    pub(crate) fn is_stalled(&self) -> bool {
        self.health.is_stalled()
    }

    /// Completes once the directory has damage that only a restart can repair.
    pub(crate) async fn damage(&self) -> Damage {
        self.health.await_damage().await
    }

    pub(crate) fn note_damage(&self, damage: Damage) {
        self.health.note_damage(damage);
    }
}

/// Disk space.
impl LogDir {
    /// Measures the disk. What the journal has allocated ahead counts as usable.
    pub(crate) async fn space(self: &Arc<Self>) -> io::Result<Space> {
        let dir = self.clone();
        self.env.blocking(move || dir.usable_space()).await
    }

    fn usable_space(&self) -> io::Result<Space> {
        let reserved = self.writer.unused_reserve_bytes();
        let space = self.locked.disk.space(self.path())?;
        Ok(Space { usable_bytes: space.usable_bytes + reserved, ..space })
    }

    /// Changes each time that a few megabytes have been appended.
    pub(crate) fn watch_growth(&self) -> watch::Receiver<()> {
        self.free_space.watch_growth()
    }

    /// Whether producers' records may be appended.
    pub(crate) fn has_room(&self) -> bool {
        self.free_space.has_room()
    }

    /// How many more bytes of producers' records the directory accepts.
    pub(crate) fn room_bytes(&self) -> u64 {
        self.free_space.room_bytes()
    }

    /// Whether there is room for the writes that keep the broker going, such as offset commits.
    pub(crate) fn has_reserve(&self) -> bool {
        self.free_space.has_reserve_for(0)
    }

    /// Measures the disk, if it can be. This blocks.
    pub(in crate::storage) fn measure_space(&self) {
        if let Ok(space) = self.usable_space() {
            self.note_space(space);
        }
    }

    /// Takes in a measurement. A directory that has just become full collects its garbage at once.
    pub(in crate::storage) fn note_space(&self, space: Space) {
        if self.free_space.note_measurement(space) {
            self.note_garbage(0, 0, Duration::ZERO);
        }
    }

    /// See [`Garbage::note`].
    pub(in crate::storage) fn note_garbage(
        &self,
        batch_bytes: u64,
        store_bytes: u64,
        within: Duration,
    ) {
        self.garbage.note(batch_bytes, store_bytes, within, !self.has_room());
    }
}
