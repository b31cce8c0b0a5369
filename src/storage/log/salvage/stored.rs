//! Reads the batches of a directory that no broker has open, as far as they are intact.

use std::collections::BTreeMap;
use std::io;
use std::ops::Range;
use std::sync::Arc;

use crate::base::types::{Offset, PartitionId, ProducerId};
use crate::protocol::batch::{Batch, Header, TransactionResult};
use crate::storage::log::LockedDirectory;
use crate::storage::log::extents::ExtentReader;
use crate::storage::log::format::{Body, ReplicaId};
use crate::storage::log::front::{CleanupOffsets, Front};
use crate::storage::log::summary::Summary;
use crate::storage::store::Store;

#[derive(Clone)]
pub(crate) struct StoredLog {
    store: Arc<dyn Store>,
    id: ReplicaId,
    /// Greater in the later of a partition's logs on one broker.
    pub(crate) generation: u64,
    /// Last, so that the lock outlives the store.
    claim: LockedDirectory,
}

/// The transactions of a log that are aborted or still open: by producer and first offset, where each ends.
#[derive(Default)]
pub(crate) struct Uncommitted(BTreeMap<(ProducerId, Offset), Offset>);

impl StoredLog {
    /// The complete logs in `store`, which belongs to the directory of `claim`.
    pub(crate) fn all_in(
        claim: &LockedDirectory,
        store: Arc<dyn Store>,
    ) -> io::Result<BTreeMap<PartitionId, Self>> {
        let mut listings = Vec::from_iter(super::listings(&*store)?);
        listings.sort_by_key(|(_, listing)| listing.generation);
        let mut logs = BTreeMap::new();
        for (id, listing) in listings {
            if let Some(generation) = listing.generation {
                let log = Self { store: store.clone(), id, generation, claim: claim.clone() };
                logs.insert(listing.partition, log);
            }
        }
        Ok(logs)
    }

    pub(crate) fn marks(&self) -> io::Result<CleanupOffsets> {
        Ok(Front::load(&*self.store, self.id)?.marks)
    }

    /// The stored high watermark, which may lag the real one by a second.
    pub(super) fn committed(&self) -> io::Result<Offset> {
        let checkpoint = Summary::load(&*self.store, self.id)?;
        Ok(self.id.load_commit_mark(&*self.store)?.max(checkpoint.end))
    }

    /// The header of the batch that holds `offset`, unless its entry is lost.
    pub(super) fn header_at(&self, offset: Offset) -> io::Result<Option<Header>> {
        let mut found = None;
        self.id.scan(&*self.store, offset.max(Offset(0))..Offset::MAX, |entry| {
            found = Some(entry.header);
            false
        })?;
        Ok(found.filter(|header| header.base_offset() <= offset))
    }

    /// From its start to the end of its last batch.
    pub(crate) fn offsets(&self) -> io::Result<Range<Offset>> {
        let start = self.marks()?.log_start_offset;
        let mut end = start.max(Summary::load(&*self.store, self.id)?.end);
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
        let dir = self.claim.path.join("extents");
        let mut extents = ExtentReader::new(&*self.claim.disk, &dir);
        self.id.scan(&*self.store, from..Offset::MAX, |entry| {
            let body = match entry.to_owned().body {
                Body::Inline(bytes) => Ok(bytes),
                Body::InExtent(at) => extents.read(at, entry.body_bytes()),
            };
            match body.map(|body| Batch { header: entry.header, body }) {
                Ok(batch) if batch.is_intact() => visit(batch),
                _ => true,
            }
        })
    }

    pub(crate) fn uncommitted(&self) -> io::Result<Uncommitted> {
        let (mut open, mut aborted) = (BTreeMap::new(), BTreeMap::new());
        self.id.scan(&*self.store, Offset(0)..Offset::MAX, |entry| {
            let offset = entry.header.base_offset();
            if let Some(marker) = entry.marker() {
                if let Some(first) = open.remove(&marker.producer.id)
                    && marker.verdict == TransactionResult::Abort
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
