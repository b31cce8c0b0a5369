//! Reads the batches of a directory that no broker has open, as far as they are intact.

use std::collections::BTreeMap;
use std::io;
use std::ops::Range;
use std::sync::Arc;

use super::rebuild::catalog_entries;
use crate::base::types::{Offset, PartitionId, ProducerId};
use crate::protocol::batch::{Batch, Header, TransactionResult};
use crate::storage::dir::LockedDirectory;
use crate::storage::extent::Extents;
use crate::storage::index::{Body, LogId};
use crate::storage::state::{CleanupOffsets, CleanupState, LogState};
use crate::storage::store::Store;

#[derive(Clone)]
pub(crate) struct StoredLog {
    store: Arc<dyn Store>,
    id: LogId,
    /// Greater in the later of a partition's logs on one broker.
    pub(crate) generation: u64,
    /// Last, so that the lock outlives the store.
    locked: LockedDirectory,
}

/// The transactions of a log that are aborted or still open. The key is the producer and the first
/// offset, and the value the offset of the marker, if there is one.
#[derive(Default)]
pub(crate) struct Uncommitted(BTreeMap<(ProducerId, Offset), Offset>);

impl StoredLog {
    /// The complete logs in `store`, which belongs to the directory `locked`.
    pub(crate) fn all_in(
        locked: &LockedDirectory,
        store: Arc<dyn Store>,
    ) -> io::Result<BTreeMap<PartitionId, Self>> {
        let mut catalog_entries = Vec::from_iter(catalog_entries(&*store)?);
        catalog_entries.sort_by_key(|(_, catalog_entry)| catalog_entry.generation);
        let mut logs = BTreeMap::new();
        for (id, catalog_entry) in catalog_entries {
            if let Some(generation) = catalog_entry.generation {
                let log = Self { store: store.clone(), id, generation, locked: locked.clone() };
                logs.insert(catalog_entry.partition, log);
            }
        }
        Ok(logs)
    }

    pub(crate) fn cleanup_offsets(&self) -> io::Result<CleanupOffsets> {
        Ok(CleanupState::load(&*self.store, self.id)?.offsets)
    }

    /// The stored high watermark, which may lag the real one by a second.
    pub(super) fn high_watermark(&self) -> io::Result<Offset> {
        let checkpoint = LogState::load(&*self.store, self.id)?;
        Ok(self.id.load_high_watermark(&*self.store)?.max(checkpoint.end))
    }

    /// The header of the batch that holds `offset`, unless its entry is lost.
    pub(crate) fn header_at(&self, offset: Offset) -> io::Result<Option<Header>> {
        let mut found = None;
        self.id.scan(&*self.store, offset.max(Offset(0))..Offset::MAX, |entry| {
            found = Some(entry.header);
            false
        })?;
        Ok(found.filter(|header| header.base_offset() <= offset))
    }

    /// From the log start offset to the end of the last batch.
    pub(crate) fn offsets(&self) -> io::Result<Range<Offset>> {
        let start = self.cleanup_offsets()?.log_start_offset;
        let mut end = start.max(LogState::load(&*self.store, self.id)?.end);
        self.id.scan(&*self.store, end..Offset::MAX, |entry| {
            end = entry.header.last_offset().next();
            true
        })?;
        Ok(start..end)
    }

    /// Visits the intact batches that end at `from` or later, while `visit` returns true.
    pub(crate) fn scan(
        &self,
        from: Offset,
        mut visit: impl FnMut(Batch) -> bool,
    ) -> io::Result<()> {
        let extents = Extents::to_read(self.locked.disk.clone(), &self.locked.path);
        let mut extents = extents.reader();
        self.id.scan(&*self.store, from..Offset::MAX, |entry| {
            let body = match entry.to_owned().body {
                Body::Inline(bytes) => Ok(bytes),
                Body::InExtent(at) => extents.read(at, entry.body_bytes()),
                Body::Lost => return true,
            };
            match body.map(|body| Batch { header: entry.header, body }) {
                Ok(batch) if batch.is_intact() => visit(batch),
                _ => true,
            }
        })
    }

    pub(crate) fn uncommitted(&self) -> io::Result<Uncommitted> {
        let mut open = BTreeMap::new();
        let mut aborted = BTreeMap::new();
        self.id.scan(&*self.store, Offset(0)..Offset::MAX, |entry| {
            let offset = entry.header.base_offset();
            if let Some(marker) = entry.marker() {
                if let Some(first) = open.remove(&marker.producer.id)
                    && marker.result == TransactionResult::Abort
                {
                    aborted.insert((marker.producer.id, first), offset);
                }
            } else if let Some(producer) = transactional_producer(&entry.header) {
                open.entry(producer).or_insert(offset);
            }
            true
        })?;
        aborted.extend(open.into_iter().map(|start| (start, Offset::MAX)));
        Ok(Uncommitted(aborted))
    }
}

impl Uncommitted {
    pub(crate) fn contains(&self, header: &Header) -> bool {
        let Some(producer) = transactional_producer(header) else { return false };
        let offset = header.base_offset();
        let latest = self.0.range((producer, Offset(0))..=(producer, offset)).next_back();
        latest.is_some_and(|(_, &end)| offset < end)
    }
}

fn transactional_producer(header: &Header) -> Option<ProducerId> {
    if header.is_transactional() { header.producer().map(|producer| producer.id) } else { None }
}
