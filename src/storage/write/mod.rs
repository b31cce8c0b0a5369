//! The write path: it makes appends durable, and then publishes them.
//!
//! The rest of the storage engine uses it only through [`Writer`]. Appends go in through `submit`.
//! Edits use `write_bodies_synced` and `write_edit_synced`, and order themselves against appends
//! with `sync_all`, `hold_checkpoints`, `hold_commits` and `first_open_extent`.
//!
//! Invariant: a log publishes a batch only after its entry is in the store. If the append asked for
//! a sync, the body is synced before the entry is written, and the entry before the batch is
//! published.

mod durability;
mod group_commit;
mod high_watermarks;

use std::io;
use std::sync::Arc;

use crate::base::env::Env;
use crate::protocol::batch::Header;
use crate::storage::dir::{Catalog, DirMetrics, DirSettings, FreeSpace, Health, WorkQueue};
use crate::storage::extent::Extents;
use crate::storage::index::Position;
use crate::storage::state::TailCache;
use crate::storage::store::{Store, WriteBatch};
use durability::Durability;
pub(crate) use group_commit::Append;
use high_watermarks::UnsavedHighWatermarks;

pub(crate) struct Writer {
    env: Env,
    store: Arc<dyn Store>,
    extents: Arc<Extents>,
    catalog: Arc<Catalog>,
    health: Arc<Health>,
    free_space: Arc<FreeSpace>,
    metrics: Arc<DirMetrics>,
    extent_threshold_bytes: Option<usize>,
    /// One for each stage of a group commit. The memory leases of the requests bound their length.
    queues: [WorkQueue<Append>; 3],
    durability: Durability,
    unsaved_high_watermarks: UnsavedHighWatermarks,
    tail_cache: TailCache,
}

/// The components of a directory that its writer works with.
pub(crate) struct WriterParts {
    pub(super) env: Env,
    pub(super) store: Arc<dyn Store>,
    pub(super) extents: Arc<Extents>,
    pub(super) catalog: Arc<Catalog>,
    pub(super) health: Arc<Health>,
    pub(super) free_space: Arc<FreeSpace>,
    pub(super) metrics: Arc<DirMetrics>,
}

/// What contains a writer, and must stay alive while the writer's threads run.
pub(crate) trait WriterOwner: Send + Sync + 'static {
    fn writer(&self) -> &Writer;
}

impl Writer {
    pub(super) fn new(parts: WriterParts, settings: &DirSettings) -> Self {
        let WriterParts { env, store, extents, catalog, health, free_space, metrics } = parts;
        Self {
            env,
            store,
            extents,
            catalog,
            health,
            free_space,
            metrics,
            extent_threshold_bytes: settings.extent_threshold_bytes,
            queues: Default::default(),
            durability: Durability::default(),
            unsaved_high_watermarks: UnsavedHighWatermarks::default(),
            tail_cache: TailCache::new(settings.tail_cache_bytes),
        }
    }

    pub(super) fn tail_cache_bytes(&self) -> usize {
        self.tail_cache.bytes()
    }

    /// Puts an edit's bodies where a group commit would, durably. Returns the position of each, or
    /// `None` for a body that must stay inline in its entry.
    pub(super) fn write_bodies_synced<'a>(
        &self,
        batches: impl Iterator<Item = (&'a Header, &'a [u8])> + Clone,
    ) -> io::Result<Vec<Option<Position>>> {
        let positions = self.health.attempt(|| self.place_bodies(batches))?;
        if positions.iter().any(Option::is_some) {
            self.sync_extents()?;
        }
        Ok(positions)
    }

    /// Stores an edit's entries durably. Their bodies must be synced already.
    pub(super) fn write_edit_synced(&self, write: WriteBatch) -> io::Result<()> {
        self.health.attempt(|| self.write_commit(write, &mut []))?;
        self.sync_store()
    }
}
