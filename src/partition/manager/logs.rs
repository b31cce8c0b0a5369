//! Every log of this broker, whichever directory it is in.
//!
//! A directory that fails here is offline, and its partitions report that to their clients.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::sync::Arc;

use anyhow::bail;

use crate::base::types::{BrokerId, Offset, PartitionId};
use crate::cluster::metadata::Image;
use crate::storage::{Log, LogDir};

pub(super) struct Logs {
    dirs: Vec<Arc<LogDir>>,
    by_partition: BTreeMap<PartitionId, Log>,
}

impl Logs {
    /// Takes over the stored logs that `image` gives to broker `own`, and removes the rest.
    pub(super) async fn adopt(
        dirs: Vec<Arc<LogDir>>,
        image: &Image,
        own: BrokerId,
    ) -> anyhow::Result<Self> {
        let mut stored: Vec<_> = dirs.iter().flat_map(LogDir::logs).collect();
        // A move that was cut short leaves two, and so does a directory that was offline for a while.
        stored.sort_by_key(|log| {
            std::cmp::Reverse((log.log_end_offset() > Offset(0), log.generation()))
        });
        let (mut by_partition, mut strays) = (BTreeMap::<_, Log>::new(), Vec::new());
        for log in stored {
            let id = log.partition();
            match by_partition.entry(id) {
                // It was deleted or moved away, and the last run ended before it could act on that.
                _ if !image.partition(id).is_some_and(|state| state.replicas.contains(&own)) => {
                    strays.push(log)
                }
                Entry::Vacant(place) => drop(place.insert(log)),
                Entry::Occupied(kept)
                    if log.log_end_offset() > Offset(0)
                        && kept.get().generation() == log.generation() =>
                {
                    bail!("partition {id} has records in two of log.dirs")
                }
                Entry::Occupied(_) => strays.push(log),
            }
        }
        if !strays.is_empty() {
            tracing::info!(logs = strays.len(), "removing logs that the metadata no longer has");
        }
        let logs = Self { dirs, by_partition };
        logs.erase(&strays).await;
        Ok(logs)
    }

    pub(super) fn get(&self, id: PartitionId) -> Option<&Log> {
        self.by_partition.get(&id)
    }

    pub(super) fn replace(&mut self, log: Log) {
        self.by_partition.insert(log.partition(), log);
    }

    /// Gives each partition that has no log one, in the directory with room that has the fewest.
    pub(super) async fn create(&mut self, partitions: Vec<PartitionId>, metadata_version: u64) {
        let online = self.dirs.iter().filter(|dir| dir.check_online().is_ok());
        let mut shares: Vec<_> = online.map(|dir| (dir, dir.log_count(), Vec::new())).collect();
        for partition in partitions.into_iter().filter(|id| !self.by_partition.contains_key(id)) {
            if let Some((_, _, share)) = shares
                .iter_mut()
                .min_by_key(|(dir, count, share)| (!dir.has_room(), count + share.len()))
            {
                share.push(partition);
            }
        }
        for (dir, _, share) in shares.into_iter().filter(|(_, _, share)| !share.is_empty()) {
            let created = dir.create(share, metadata_version).await.unwrap_or_default();
            self.by_partition.extend(created.into_iter().map(|log| (log.partition(), log)));
        }
    }

    pub(super) async fn mark_unsynced(&self, partitions: Vec<PartitionId>) {
        let logs = partitions.into_iter().filter_map(|id| self.get(id));
        let logs: Vec<_> = logs.filter(|log| !log.is_marked_unsynced()).cloned().collect();
        for dir in &self.dirs {
            let _offline = dir.mark_unsynced(&logs).await;
        }
    }

    pub(super) async fn remove(&mut self, partitions: Vec<PartitionId>) {
        let logs: Vec<_> =
            partitions.iter().filter_map(|id| self.by_partition.remove(id)).collect();
        self.erase(&logs).await;
    }

    /// A directory that is offline keeps its logs until the next start finds them stray.
    async fn erase(&self, logs: &[Log]) {
        for dir in &self.dirs {
            let _offline = dir.remove(logs).await;
        }
    }
}
