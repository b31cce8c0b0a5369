//! Which logs a directory holds: adding and removing them.

use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use super::format::{Listing, ReplicaId, put_number, state};
use super::front::Front;
use super::replica::Replica;
use super::summary::Summary;
use super::{Log, LogDir, LogError};
use crate::base::types::{Offset, PartitionId};
use crate::storage::store::{Family, WriteBatch};

/// Long enough for a script's deletions to share one look for their space.
const RECLAIM_WITHIN: Duration = Duration::from_secs(1);

impl LogDir {
    pub(crate) fn logs(self: &Arc<Self>) -> Vec<Log> {
        self.replicas
            .lock()
            .values()
            .map(|replica| Log { dir: self.clone(), replica: replica.clone() })
            .collect()
    }

    pub(crate) fn log_count(&self) -> usize {
        self.replicas.lock().len()
    }

    pub(super) fn log(self: &Arc<Self>, id: ReplicaId) -> Option<Log> {
        Some(Log { dir: self.clone(), replica: self.replicas.lock().get(&id)?.clone() })
    }

    /// Adds an empty log for each partition, durably.
    pub(crate) async fn create(
        self: &Arc<Self>,
        partitions: Vec<PartitionId>,
        metadata_version: u64,
    ) -> Result<Vec<Log>, LogError> {
        let listings = partitions
            .into_iter()
            .map(|partition| Listing { partition, generation: Some(metadata_version << 16) });
        self.add(listings.collect(), Some(metadata_version)).await
    }

    pub(super) async fn add(
        self: &Arc<Self>,
        listings: Vec<Listing>,
        metadata_version: Option<u64>,
    ) -> Result<Vec<Log>, LogError> {
        let created = self.blocking(move |dir| {
            let mut next_id = dir.next_replica_id.lock();
            let mut write = WriteBatch::default();
            let mut created = Vec::new();
            for listing in listings {
                let (id, empty) = (ReplicaId(*next_id), Summary::empty_at(Offset(0)));
                *next_id += 1;
                listing.put(&mut write, id);
                created.push(Arc::new(Replica::new(
                    id,
                    listing,
                    empty,
                    Front::default(),
                    0,
                    Offset(0),
                )));
            }
            put_number(&mut write, Family::State, state::next_replica_id(), *next_id);
            if let Some(version) = metadata_version {
                put_number(&mut write, Family::State, state::metadata_version(), version);
            }
            dir.write_synced(&write)?;
            dir.replicas.lock().extend(created.iter().map(|replica| (replica.id, replica.clone())));
            Ok(created)
        });
        Ok(created.await?.into_iter().map(|replica| Log { dir: self.clone(), replica }).collect())
    }

    /// Removes those of `logs` that are in this directory, durably. Their space comes back soon after.
    pub(crate) async fn remove(self: &Arc<Self>, logs: &[Log]) -> Result<(), LogError> {
        let mut replicas = Vec::new();
        for Log { replica, .. } in logs.iter().filter(|log| log.is_in(self)) {
            replica.close().await?;
            replicas.push(replica.clone());
        }
        if replicas.is_empty() {
            return Ok(());
        }
        self.blocking(move |dir| {
            // Nothing may take their extents for dead before the removal is durable.
            let _turn = dir.editing.lock();
            let (mut write, mut dead_bytes) = (WriteBatch::default(), 0);
            for replica in replicas {
                let stored = *replica.stored.borrow();
                dir.replicas.lock().remove(&replica.id);
                dir.durability.forget_checkpoint(replica.id);
                erase(&mut write, replica.id, (stored.bytes > 0).then(|| replica.front().dropped));
                replica.tail.clear();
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
        for Log { replica, .. } in logs.iter().filter(|log| log.is_in(self)) {
            if !replica.is_marked_unsynced.swap(true, Ordering::AcqRel) {
                write.put(Family::State, &state::unsynced_mark(replica.id), &[]);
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
pub(super) fn erase(write: &mut WriteBatch, id: ReplicaId, first_entry: Option<Offset>) {
    let keys =
        [state::replica, state::checkpoint, state::commit_mark, state::unsynced_mark, state::front];
    keys.iter().for_each(|key| write.delete(Family::State, &key(id)));
    write.delete(Family::Time, &id.spare_listing_key());
    if let Some(first) = first_entry {
        id.delete_entries(write, first);
    }
}
