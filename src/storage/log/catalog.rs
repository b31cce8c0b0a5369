//! Finds and creates the logs of a directory. `maintenance/deletion.rs` removes them.

use std::sync::Arc;

use super::Log;
use super::dir::LogDir;
use crate::base::types::PartitionId;
use crate::storage::index::{CatalogEntry, LogId, put_directory_number, state_key};
use crate::storage::state::{LogError, LogInner};
use crate::storage::store::WriteBatch;

impl LogDir {
    pub(crate) fn logs(self: &Arc<Self>) -> Vec<Log> {
        self.handles(self.catalog.all())
    }

    pub(crate) fn log_count(&self) -> usize {
        self.catalog.len()
    }

    pub(in crate::storage) fn log(self: &Arc<Self>, id: LogId) -> Option<Log> {
        Some(Log { dir: self.clone(), inner: self.catalog.get(id)? })
    }

    pub(in crate::storage) fn handles(self: &Arc<Self>, logs: Vec<Arc<LogInner>>) -> Vec<Log> {
        logs.into_iter().map(|inner| Log { dir: self.clone(), inner }).collect()
    }

    /// Adds an empty log for each partition, durably.
    pub(crate) async fn create(
        self: &Arc<Self>,
        partitions: Vec<PartitionId>,
        metadata_version: u64,
    ) -> Result<Vec<Log>, LogError> {
        let generation = Some(metadata_version << 16);
        let entries =
            partitions.into_iter().map(|partition| CatalogEntry { partition, generation });
        self.add(entries.collect(), Some(metadata_version)).await
    }

    pub(in crate::storage) async fn add(
        self: &Arc<Self>,
        entries: Vec<CatalogEntry>,
        metadata_version: Option<u64>,
    ) -> Result<Vec<Log>, LogError> {
        let added = self.blocking(move |dir| {
            dir.catalog.add(entries, |mut write| {
                if let Some(version) = metadata_version {
                    put_directory_number(&mut write, state_key::metadata_version(), version);
                }
                dir.writer.write_synced(write)
            })
        });
        Ok(self.handles(added.await?))
    }

    /// Durably marks those of `logs` that are in this directory, before they take unsynced writes.
    /// A mark that is still there at the next start says that the log may have lost records.
    pub(crate) async fn mark_unsynced(self: &Arc<Self>, logs: &[Log]) -> Result<(), LogError> {
        let mut write = WriteBatch::default();
        for log in logs {
            if log.is_in(self) && log.inner.mark_unsynced() {
                log.inner.id.put_unsynced_flag(&mut write);
            }
        }
        if write.is_empty() {
            return Ok(());
        }
        self.blocking(move |dir| dir.writer.write_synced(write)).await
    }
}
