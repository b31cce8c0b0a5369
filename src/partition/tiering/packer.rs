//! Puts new segments into objects, and proposes them to the controller once their object is durable.

use std::collections::BTreeSet;
use std::io;
use std::sync::Arc;

use super::RemoteLogManager;
use crate::base::env::when_testing_without;
use crate::base::types::{Offset, PartitionId};
use crate::cluster::controller::{MAX_SEGMENTS, TierProposal};
use crate::cluster::metadata::RemoteLogChange;
use crate::partition::replica::Partition;
use crate::storage::remote::{ObjectId, ObjectWriter, Segment};

/// A segment of this size gets an object to itself, which can then be deleted with it.
pub(super) const LARGE_SEGMENT_BYTES: u64 = 32 << 20;
/// An object of smaller segments ends when it reaches one of these.
const SHARED_OBJECT_BYTES: u64 = 60 << 20;
const SEGMENTS_PER_OBJECT: usize = 10_000;

pub(super) struct Packer<'a> {
    manager: &'a RemoteLogManager,
    object: Option<ObjectWriter>,
    /// The segments in `object`.
    packed: Vec<(Partition, TierProposal)>,
    has_large_segment: bool,
    refused: BTreeSet<PartitionId>,
}

impl<'a> Packer<'a> {
    pub(super) fn new(manager: &'a RemoteLogManager) -> Self {
        let refused = BTreeSet::new();
        Self { manager, object: None, packed: Vec::new(), has_large_segment: false, refused }
    }

    /// The object for a segment of about `bytes`.
    pub(super) async fn object_for(&mut self, bytes: u64) -> io::Result<&mut ObjectWriter> {
        let is_full = self.has_large_segment
            || self.packed.len() >= SEGMENTS_PER_OBJECT
            || self.object.as_ref().is_some_and(|object| object.bytes() >= SHARED_OBJECT_BYTES);
        if is_full || bytes >= LARGE_SEGMENT_BYTES {
            self.flush().await?;
        }
        let RemoteLogManager { tier, bucket, env, .. } = self.manager;
        let image = tier.controller_client.image();
        let state = image.tiers.folder.as_ref();
        let state = state.ok_or(io::Error::other("the cluster has no folder in the bucket yet"))?;
        Ok(self.object.get_or_insert_with(|| {
            let id = ObjectId::new(state.folder(), image.version, env.random() as u64);
            ObjectWriter::new(bucket.clone(), id)
        }))
    }

    /// Takes a segment that was just written to the object. It continues the partition's remote
    /// tier, or takes the place of `replaces`.
    pub(super) fn add(
        &mut self,
        partition: &Partition,
        segment: Segment,
        replaces: &[Arc<Segment>],
    ) {
        self.has_large_segment |= segment.bytes >= LARGE_SEGMENT_BYTES;
        let nothing = RemoteLogChange::starting_at(partition.log.partition(), Offset(0));
        let proposal = TierProposal {
            replaces: replaces.iter().map(|segment| segment.object).collect(),
            ..partition.proposal(RemoteLogChange { segments: vec![segment], ..nothing })
        };
        self.packed.push((partition.clone(), proposal));
    }

    /// Returns the partitions of which a segment was not accepted.
    pub(super) async fn finish(mut self) -> io::Result<BTreeSet<PartitionId>> {
        self.flush().await?;
        Ok(self.refused)
    }

    async fn flush(&mut self) -> io::Result<()> {
        let packed = std::mem::take(&mut self.packed);
        self.has_large_segment = false;
        let Some(object) = self.object.take().filter(|_| !packed.is_empty()) else { return Ok(()) };
        let object_bytes = object.bytes();
        let mut stored = object.finish().await;
        when_testing_without!(StoreBeforeListing, { stored = Ok(()) });
        stored?;

        let mut proposals = Vec::new();
        for (partition, proposal) in &packed {
            let mut proposal = proposal.clone();
            let segment = &mut proposal.change.segments[0];
            segment.object_bytes = object_bytes;
            // Until a topic is tiered, its records are deleted without the controller. A first
            // segment must not bring back any that went while it was uploaded.
            let is_first = partition.remote_log().is_none_or(|log| log.segments.is_empty());
            if is_first {
                proposal.change.start = partition.local_log_start_offset().0;
            }
            proposals.push(proposal);
        }
        let image = self.manager.tier.controller_client.propose_tiers(proposals).await;
        for (partition, TierProposal { change, replaces, .. }) in packed {
            let id = partition.log.partition();
            let segment = &change.segments[0];
            let listed = image.tiers.logs.get(&id).map(|log| log.overlapping(segment.offsets()));
            if listed.and_then(<[_]>::first).is_some_and(|it| it.object == segment.object) {
                continue;
            }
            if replaces.is_empty() && image.tiers.segment_count >= MAX_SEGMENTS {
                return Err(io::Error::other(format!(
                    "the cluster has {MAX_SEGMENTS} remote segments, which is the limit; raise \
                     segment.bytes or lower the retention of some topics"
                )));
            }
            self.refused.insert(id);
        }
        Ok(())
    }
}
