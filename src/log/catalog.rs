//! Which logs a directory holds: adding them, removing them, and freeing their extents.

use std::io;
use std::ops::ControlFlow;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use super::format::{self, ReplicaId, put_number, state};
use super::replica::Replica;
use super::summary::Summary;
use super::{Log, LogDir, LogError};
use crate::store::{Family, WriteBatch};
use crate::types::{Offset, PartitionId};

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

    /// Adds an empty log for each partition, durably.
    pub(crate) async fn create(
        self: &Arc<Self>,
        partitions: Vec<PartitionId>,
        metadata_version: u64,
    ) -> Result<Vec<Log>, LogError> {
        let created = self.blocking(move |dir| {
            let mut next_id = dir.next_replica_id.lock();
            let mut write = WriteBatch::default();
            let mut created = Vec::new();
            for partition in partitions {
                let id = ReplicaId(*next_id);
                *next_id += 1;
                write.put(
                    Family::State,
                    &state::replica(id),
                    &[&format::encode_partition(partition)],
                );
                created.push(Arc::new(Replica::new(
                    id,
                    partition,
                    Summary::default(),
                    0,
                    Offset(0),
                )));
            }
            put_number(&mut write, Family::State, state::next_replica_id(), *next_id);
            put_number(&mut write, Family::State, state::metadata_version(), metadata_version);
            dir.write_synced(&write)?;
            dir.replicas.lock().extend(created.iter().map(|replica| (replica.id, replica.clone())));
            Ok(created)
        });
        Ok(created.await?.into_iter().map(|replica| Log { dir: self.clone(), replica }).collect())
    }

    /// Removes those of `logs` that are in this directory, durably, and frees their space.
    pub(crate) async fn remove(self: &Arc<Self>, logs: &[Log]) -> Result<(), LogError> {
        let mut write = WriteBatch::default();
        let mut ids = Vec::new();
        for Log { replica, .. } in logs.iter().filter(|log| Arc::ptr_eq(&log.dir, self)) {
            replica.close().await?;
            ids.push(replica.id);
            for key in [state::replica, state::checkpoint, state::commit_mark, state::unsynced_mark]
            {
                write.delete(Family::State, &key(replica.id));
            }
            self.durability.forget_checkpoint(replica.id);
            if replica.stored.borrow().bytes > 0 {
                write.delete_range(Family::Log, replica.id.keys().range());
                write.delete_range(Family::Time, replica.id.keys().range());
            }
        }
        if ids.is_empty() {
            return Ok(());
        }
        self.blocking(move |dir| {
            // No sweep may act on this removal before it is durable.
            let turn = dir.sweeping.lock();
            ids.iter().for_each(|id| drop(dir.replicas.lock().remove(id)));
            dir.write_synced(&write)?;
            drop(turn);
            dir.sweep()
        })
        .await
    }

    /// Durably marks those of `logs` that are in this directory, before they take unsynced writes.
    pub(crate) async fn mark_unsynced(self: &Arc<Self>, logs: &[Log]) -> Result<(), LogError> {
        let mut write = WriteBatch::default();
        for Log { replica, .. } in logs.iter().filter(|log| Arc::ptr_eq(&log.dir, self)) {
            if !replica.is_marked_unsynced.swap(true, Ordering::AcqRel) {
                write.put(Family::State, &state::unsynced_mark(replica.id), &[]);
            }
        }
        if write.is_empty() {
            return Ok(());
        }
        self.blocking(move |dir| dir.write_synced(&write)).await
    }

    /// Deletes the extents that no log uses.
    pub(super) fn sweep(&self) -> io::Result<()> {
        let _turn = self.sweeping.lock();
        let first_open = self.first_open_extent();
        for extent in self.extents.list()?.into_iter().filter(|&extent| extent < first_open) {
            let users = state::extent_users(extent);
            let mut is_used = false;
            self.store.try_scan(Family::State, users.range(), |key, _| {
                is_used = self.replicas.lock().contains_key(&ReplicaId(format::key_suffix(key)?));
                Ok(if is_used { ControlFlow::Break(()) } else { ControlFlow::Continue(()) })
            })?;
            if !is_used {
                let mut write = WriteBatch::default();
                write.delete_range(Family::State, users.range());
                self.store.write(&write)?;
                self.extents.remove(extent)?;
            }
        }
        Ok(())
    }

    fn write_synced(&self, write: &WriteBatch) -> io::Result<()> {
        self.store.write(write)?;
        self.sync_store()
    }
}
