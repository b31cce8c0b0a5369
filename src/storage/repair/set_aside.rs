//! Keeps a damaged store, with its extents, while a new one takes its place.
//!
//! The replica that a log is copied from may be damaged too, so the old copy can hold the last good
//! bytes of a batch. Invariant: the old copy is deleted only once every log in it has a complete
//! replacement.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;

use super::salvage::Salvage;
use super::stored_log::StoredLog;
use crate::base::types::{BrokerId, Offset, PartitionId};
use crate::protocol::batch::Batch;
use crate::storage::dir::{LockedDirectory, STORE};
use crate::storage::journal::OnDamage;
use crate::storage::log::{Log, LogDir, OldCopy};
use crate::storage::maintenance::EDIT_BYTES;
use crate::storage::state::LogError;

#[derive(Default)]
struct StoredLogs {
    by_partition: BTreeMap<PartitionId, StoredLog>,
    /// Whether part of the copy cannot be read, so that it may hold further logs.
    may_lack_some: bool,
}

/// A data directory as it was when it was found damaged. It lies inside that directory.
pub(crate) struct SetAside {
    parent: LockedDirectory,
    node: BrokerId,
    path: PathBuf,
    /// Opened at the first use.
    logs: Mutex<Option<StoredLogs>>,
}

impl SetAside {
    /// Finds the copies in `dirs`, and lets the logs of each directory read from them. This blocks.
    pub(crate) fn find(dirs: &[Arc<LogDir>], node: BrokerId) -> io::Result<Vec<Arc<Self>>> {
        let mut found = Vec::new();
        for dir in dirs {
            for path in dir.locked_directory().list_set_aside()?.into_values() {
                let parent = dir.locked_directory().clone();
                let logs = Mutex::default();
                found.push(Arc::new(Self { parent, node, path, logs }));
            }
        }
        // A partition's new log need not be in the directory that held its old one.
        for dir in dirs {
            dir.set_old_copies(found.iter().map(|copy| copy.clone() as Arc<dyn OldCopy>).collect());
        }
        Ok(found)
    }

    pub(crate) fn path(&self) -> &Path {
        &self.path
    }

    /// Deletes the copy unless it is still needed for a partition, which is then returned.
    /// `replicated` has every log of the broker, and says whether its partition has other replicas.
    /// This blocks.
    pub(crate) fn delete_if_replaced(
        &self,
        replicated: &[(Log, bool)],
        exists: impl Fn(PartitionId) -> bool,
    ) -> io::Result<Option<PartitionId>> {
        let mut cached = self.logs.lock();
        // Take the open store out, so that it closes again and an operator can read it with `klamm
        // storage dump`.
        let old_logs = cached.take().map_or_else(|| self.open(), Ok)?;
        for (log, has_other_replicas) in replicated {
            let is_needed = match old_logs.by_partition.get(&log.partition()) {
                Some(old) => !(*has_other_replicas && log.replaces(old)?),
                // Nothing can have replaced the log of a partition that has only this replica.
                None => old_logs.may_lack_some && !has_other_replicas,
            };
            if is_needed {
                return Ok(Some(log.partition()));
            }
        }
        // A partition that has left this broker cannot be compared any more.
        let local: BTreeSet<_> = replicated.iter().map(|(log, _)| log.partition()).collect();
        if let Some(&id) =
            old_logs.by_partition.keys().find(|&&id| exists(id) && !local.contains(&id))
        {
            return Ok(Some(id));
        }
        drop(old_logs);
        if self.exists()? {
            self.parent.disk.rename(&self.path.join(STORE), &self.path.join("deleted"))?;
            self.parent.disk.remove_dir(&self.path)?;
        }
        Ok(None)
    }

    /// An operator may have deleted it. Any other error must not make it look empty.
    fn exists(&self) -> io::Result<bool> {
        match self.parent.disk.list(&self.path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(false),
            names => Ok(names?.iter().any(|name| name == STORE)),
        }
    }

    fn open(&self) -> io::Result<StoredLogs> {
        if !self.exists()? {
            return Ok(StoredLogs::default());
        }
        let locked = LockedDirectory::take(self.parent.disk.clone(), &self.path, self.node);
        let locked = locked.map_err(io::Error::other)?;
        let Salvage { store, is_complete, .. } = Salvage::open(&locked, OnDamage::Skip)?;
        let by_partition = StoredLog::all_in(&locked, store)?;
        Ok(StoredLogs { may_lack_some: !is_complete || by_partition.is_empty(), by_partition })
    }
}

impl OldCopy for SetAside {
    fn continuation_of(&self, log: &Log) -> io::Result<Vec<Batch>> {
        let mut cached = self.logs.lock();
        let old_logs = match &mut *cached {
            Some(old_logs) => old_logs,
            None => cached.insert(self.open()?),
        };
        old_logs
            .by_partition
            .get(&log.partition())
            .map_or(Ok(Vec::new()), |old| log.continuation_in(old))
    }
}

impl Log {
    /// The batches that continue this log in a copy that was set aside, for a follower whose leader
    /// cannot read them. Its next fetch shows whether they diverge from the leader's log.
    pub(crate) async fn read_set_aside(&self) -> Result<Vec<Batch>, LogError> {
        for copy in self.dir.old_copies().iter().rev() {
            let copy = copy.clone();
            let batches = self.on_disk(move |log| copy.continuation_of(log)).await?;
            if !batches.is_empty() {
                return Ok(batches);
            }
        }
        Ok(Vec::new())
    }

    /// The batches of `old` that follow the end of this log. They have no gap, and are all of one
    /// leader epoch.
    fn continuation_in(&self, old: &StoredLog) -> io::Result<Vec<Batch>> {
        let (end, last_epoch) = self.end_and_epoch();
        // The old log may hold records whose tombstones this one will never get.
        let tombstone_horizon = self.offsets().cleanup.tombstone_horizon;
        if end < tombstone_horizon && old.cleanup_offsets()?.first_dirty_offset < tombstone_horizon
        {
            return Ok(Vec::new());
        }
        let Some(first) = old.header_at(end)? else { return Ok(Vec::new()) };
        // Two logs that have the same epoch at one offset are the same up to there (KIP-101).
        let previous = old.header_at(Offset(end.0 - 1))?.map(|header| header.leader_epoch());
        if last_epoch.is_some() && ![previous, Some(first.leader_epoch())].contains(&last_epoch) {
            return Ok(Vec::new());
        }
        let mut batches = Vec::new();
        let mut next = first.base_offset();
        let mut bytes = 0;
        old.scan(end, |batch| {
            let header = batch.header;
            // A batch without records may stand for some that a repair has given up.
            let continues = header.base_offset() == next
                && header.leader_epoch() == first.leader_epoch()
                && header.record_count() > 0;
            if continues {
                next = header.last_offset().next();
                bytes += batch.size();
                batches.push(batch);
            }
            continues && bytes < EDIT_BYTES
        })?;
        Ok(batches)
    }

    /// Whether this log has every committed record of `old`, apart from those that retention or
    /// compaction has removed.
    fn replaces(&self, old: &StoredLog) -> io::Result<bool> {
        let offsets = self.offsets().cleanup;
        let end = old.high_watermark()?;
        if end <= offsets.log_start_offset {
            return Ok(true);
        }
        let last = Offset(end.0 - 1);
        let Some(epoch) = self.epoch_at(last) else { return Ok(false) };
        if old.header_at(last)?.is_some_and(|header| header.leader_epoch() != epoch) {
            return Ok(false);
        }
        let mut next = offsets.log_start_offset.max(offsets.first_dirty_offset);
        self.scan(next..Offset::MAX, |entry| {
            let is_whole = entry.header.base_offset() <= next && entry.header.record_count() > 0;
            if is_whole {
                next = entry.header.last_offset().next();
            }
            is_whole && next < end
        })?;
        Ok(next >= end)
    }
}
