//! Every log of this broker, whichever data directory it is in. This is the part of Kafka's
//! `LogManager` that places, creates and removes logs.
//!
//! Errors of a directory are not handled here. A directory that fails goes offline, and its
//! partitions then report that to their clients.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::bail;

use crate::base::types::{BrokerId, Offset, PartitionId};
use crate::cluster::metadata::Image;
use crate::storage::{Log, LogDir};

pub(super) struct Logs {
    dirs: Vec<Arc<LogDir>>,
    by_partition: BTreeMap<PartitionId, Log>,
}

/// The new logs that one directory is to get.
struct Placement<'a> {
    dir: &'a Arc<LogDir>,
    is_cordoned: bool,
    existing_logs: usize,
    new_partitions: Vec<PartitionId>,
}

impl Logs {
    /// Takes over the stored logs that `image` assigns to this broker, and removes the rest.
    pub(super) async fn load(
        dirs: Vec<Arc<LogDir>>,
        image: &Image,
        own_id: BrokerId,
    ) -> anyhow::Result<Self> {
        // A partition can have two logs: after a move that was interrupted, or after its directory
        // was offline for a while. The one to keep comes first: a log with records before an empty
        // one, and then the later generation.
        let has_records = |log: &Log| log.head_offset() > Offset(0);
        let mut stored: Vec<_> = dirs.iter().flat_map(LogDir::logs).collect();
        stored.sort_by_key(|log| Reverse((has_records(log), log.generation())));

        let mut by_partition = BTreeMap::<PartitionId, Log>::new();
        let mut strays = Vec::new();
        for log in stored {
            let id = log.partition();
            let is_assigned =
                image.partition(id).is_some_and(|state| state.replicas.contains(&own_id));
            if !is_assigned {
                // The partition was deleted or reassigned, and the broker stopped before it had
                // removed the log.
                strays.push(log);
            } else if let Some(kept) = by_partition.get(&id) {
                if has_records(&log) && log.generation() == kept.generation() {
                    let topic = image.topic_name(id.topic);
                    bail!("partition {topic}-{} has records in two of log.dirs", id.index);
                }
                strays.push(log);
            } else {
                by_partition.insert(id, log);
            }
        }
        if !strays.is_empty() {
            tracing::info!(logs = strays.len(), "removing logs that the metadata no longer has");
        }
        let logs = Self { dirs, by_partition };
        logs.remove_from_disk(&strays).await;
        Ok(logs)
    }

    pub(super) fn get(&self, id: PartitionId) -> Option<&Log> {
        self.by_partition.get(&id)
    }

    /// Puts a log that has moved to another directory in the place of its original.
    pub(super) fn replace(&mut self, log: Log) {
        self.by_partition.insert(log.partition(), log);
    }

    /// Creates a log for each of `partitions` that has none. Each goes to the directory with the
    /// fewest logs, and to a full directory only if all are full. A cordoned one is the very last
    /// resort, for a replica that the controller assigned before it knew of the cordon.
    pub(super) async fn create_missing(
        &mut self,
        partitions: Vec<PartitionId>,
        metadata_version: u64,
        is_cordoned: impl Fn(&LogDir) -> bool,
    ) {
        let mut placements: Vec<_> = self
            .dirs
            .iter()
            .filter(|dir| dir.check_online().is_ok())
            .map(|dir| Placement {
                dir,
                is_cordoned: is_cordoned(dir),
                existing_logs: dir.log_count(),
                new_partitions: Vec::new(),
            })
            .collect();
        for id in partitions {
            if self.by_partition.contains_key(&id) {
                continue;
            }
            let best = placements.iter_mut().min_by_key(|placement| {
                let is_full = !placement.dir.has_room();
                (
                    placement.is_cordoned,
                    is_full,
                    placement.existing_logs + placement.new_partitions.len(),
                )
            });
            if let Some(placement) = best {
                placement.new_partitions.push(id);
            }
        }
        for Placement { dir, is_cordoned, new_partitions, .. } in placements {
            if new_partitions.is_empty() {
                continue;
            }
            if is_cordoned {
                let (dir, logs) = (dir.path().display(), new_partitions.len());
                tracing::warn!(%dir, logs, "a cordoned directory gets new replicas, since no other is usable");
            }
            for log in dir.create(new_partitions, metadata_version).await.unwrap_or_default() {
                self.by_partition.insert(log.partition(), log);
            }
        }
    }

    /// Records on disk that these logs are about to take writes without an fsync.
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
        self.remove_from_disk(&logs).await;
    }

    /// A directory that is offline keeps its logs, until the next start removes them as strays.
    async fn remove_from_disk(&self, logs: &[Log]) {
        for dir in &self.dirs {
            let _offline = dir.remove(logs).await;
        }
    }
}
