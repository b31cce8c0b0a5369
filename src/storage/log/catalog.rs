//! Which logs a directory holds: adding and removing them.

use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use super::dir::LogDir;
use super::{Log, LogError};
use crate::base::types::{Offset, PartitionId};
use crate::storage::index::{CatalogEntry, LogId, put_number, state_key};
use crate::storage::state::{CleanupState, LogInner, LogState};
use crate::storage::store::{Family, WriteBatch};

/// Long enough for a script's deletions to share one look for their space.
const RECLAIM_WITHIN: Duration = Duration::from_secs(1);

impl LogDir {
    pub(crate) fn logs(self: &Arc<Self>) -> Vec<Log> {
        self.replicas
            .lock()
            .values()
            .map(|inner| Log { dir: self.clone(), inner: inner.clone() })
            .collect()
    }

    pub(crate) fn log_count(&self) -> usize {
        self.replicas.lock().len()
    }

    pub(in crate::storage) fn log(self: &Arc<Self>, id: LogId) -> Option<Log> {
        Some(Log { dir: self.clone(), inner: self.replicas.lock().get(&id)?.clone() })
    }

    /// Adds an empty log for each partition, durably.
    pub(crate) async fn create(
        self: &Arc<Self>,
        partitions: Vec<PartitionId>,
        metadata_version: u64,
    ) -> Result<Vec<Log>, LogError> {
        let catalog_entries = partitions
            .into_iter()
            .map(|partition| CatalogEntry { partition, generation: Some(metadata_version << 16) });
        self.add(catalog_entries.collect(), Some(metadata_version)).await
    }

    pub(in crate::storage) async fn add(
        self: &Arc<Self>,
        catalog_entries: Vec<CatalogEntry>,
        metadata_version: Option<u64>,
    ) -> Result<Vec<Log>, LogError> {
        let created = self.blocking(move |dir| {
            let mut next_id = dir.next_log_id.lock();
            let mut write = WriteBatch::default();
            let mut created = Vec::new();
            for catalog_entry in catalog_entries {
                let (id, empty) = (LogId(*next_id), LogState::empty_at(Offset(0)));
                *next_id += 1;
                catalog_entry.put(&mut write, id);
                created.push(Arc::new(LogInner::new(
                    id,
                    catalog_entry,
                    empty,
                    CleanupState::default(),
                    0,
                    Offset(0),
                )));
            }
            put_number(&mut write, Family::State, state_key::next_log_id(), *next_id);
            if let Some(version) = metadata_version {
                put_number(&mut write, Family::State, state_key::metadata_version(), version);
            }
            dir.write_synced(&write)?;
            dir.replicas.lock().extend(created.iter().map(|inner| (inner.id, inner.clone())));
            Ok(created)
        });
        Ok(created.await?.into_iter().map(|inner| Log { dir: self.clone(), inner }).collect())
    }

    /// Removes those of `logs` that are in this directory, durably. Their space comes back soon after.
    pub(crate) async fn remove(self: &Arc<Self>, logs: &[Log]) -> Result<(), LogError> {
        let mut replicas = Vec::new();
        for Log { inner, .. } in logs.iter().filter(|log| log.is_in(self)) {
            inner.close().await?;
            replicas.push(inner.clone());
        }
        if replicas.is_empty() {
            return Ok(());
        }
        self.blocking(move |dir| {
            // Nothing may take their extents for dead before the removal is durable.
            let _turn = dir.editing.lock();
            let (mut write, mut dead_bytes) = (WriteBatch::default(), 0);
            for inner in replicas {
                let stored = *inner.stored.borrow();
                dir.replicas.lock().remove(&inner.id);
                dir.durability.forget_checkpoint(inner.id);
                delete_log(
                    &mut write,
                    inner.id,
                    (stored.bytes > 0).then(|| inner.cleanup_state().deleted_before),
                );
                inner.tail.clear();
                dead_bytes += stored.size();
            }
            dir.write_synced(&write)?;
            dir.note_garbage(dead_bytes, dead_bytes, RECLAIM_WITHIN);
            Ok(())
        })
        .await
    }

    /// Durably marks those of `logs` that are in this directory, before they take unsynced writes.
    pub(crate) async fn mark_unsynced(self: &Arc<Self>, logs: &[Log]) -> Result<(), LogError> {
        let mut write = WriteBatch::default();
        for Log { inner, .. } in logs.iter().filter(|log| log.is_in(self)) {
            if !inner.is_marked_unsynced.swap(true, Ordering::AcqRel) {
                write.put(Family::State, &state_key::unsynced_flag(inner.id), &[]);
            }
        }
        if write.is_empty() {
            return Ok(());
        }
        self.blocking(move |dir| dir.write_synced(&write)).await
    }

    fn write_synced(&self, write: &WriteBatch) -> io::Result<()> {
        self.store.write(write)?;
        self.sync_store()
    }
}

/// Deletes all that the store holds of a log. `first_entry` is `None` if it never had one.
pub(super) fn delete_log(write: &mut WriteBatch, id: LogId, first_entry: Option<Offset>) {
    let keys = [
        state_key::catalog_entry,
        state_key::checkpoint,
        state_key::high_watermark,
        state_key::unsynced_flag,
        state_key::cleanup_state,
    ];
    keys.iter().for_each(|key| write.delete(Family::State, &key(id)));
    write.delete(Family::Time, &id.spare_catalog_key());
    if let Some(first) = first_entry {
        id.delete_entries(write, first);
    }
}
