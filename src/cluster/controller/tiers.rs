//! Decides which uploads count, and restores topics and settings from a bucket.
//!
//! Invariant: only a partition's current leader changes its remote tier, and only from the state that
//! it has seen. So a deposed leader, or a request that is delivered twice, changes nothing.

use prost::{Message, Oneof};

use super::partitions::PartitionChange;
use super::{Layout, MetadataDelta, NewTopic, TopicError};
use crate::base::env::when_testing_without;
use crate::base::internal_topics::is_internal_topic;
use crate::base::types::{BrokerId, LeaderEpoch, PartitionId, TopicId};
use crate::cluster::metadata::{
    Changes, FolderState, Image, KEPT_SNAPSHOTS, Record, RemoteLogChange, SecurityRecord,
    SnapshotId,
};
use crate::config::{Overrides, check_tiering, is_tiered};
use crate::storage::remote::{ObjectId, RemoteLog, Segment};

/// A snapshot of the metadata must fit into one request, and a segment takes about 90 bytes of it.
pub(crate) const MAX_SEGMENTS: usize = 750_000;

/// A broker's call about tiered storage. Add fields, and never reuse a tag.
#[derive(Message)]
pub(crate) struct TierCall {
    #[prost(oneof = "TierRequest", tags = "1, 2, 3")]
    pub(crate) request: Option<TierRequest>,
}

#[derive(Oneof)]
pub(crate) enum TierRequest {
    #[prost(message, tag = "1")]
    Propose(TierProposals),
    #[prost(message, tag = "2")]
    BeginSnapshot(NewSnapshot),
    #[prost(message, tag = "3")]
    Restore(Restoration),
}

#[derive(Message)]
pub(crate) struct TierProposals {
    #[prost(int32, tag = "1")]
    pub(crate) leader: i32,
    #[prost(message, repeated, tag = "2")]
    pub(crate) proposals: Vec<TierProposal>,
}

#[derive(Clone, Message)]
pub(crate) struct TierProposal {
    #[prost(int32, tag = "1")]
    pub(crate) leader_epoch: i32,
    /// It has at most one segment.
    #[prost(message, required, tag = "2")]
    pub(crate) change: RemoteLogChange,
    /// The objects of the segments that the new one replaces, in order.
    #[prost(message, repeated, tag = "3")]
    pub(crate) replaces: Vec<ObjectId>,
}

#[derive(Message)]
pub(crate) struct NewSnapshot {
    /// The folder that the sender takes to be the cluster's. Nothing happens if it is not.
    #[prost(fixed64, optional, tag = "1")]
    pub(crate) known_folder: Option<u64>,
    /// If this is another, the cluster writes there from now on.
    #[prost(fixed64, tag = "2")]
    pub(crate) folder: u64,
    #[prost(fixed64, tag = "3")]
    pub(crate) nonce: u64,
    /// Raises [`FolderState::fenced_before`].
    #[prost(uint64, tag = "4")]
    pub(crate) fenced_before: u64,
}

/// One topic of a snapshot, or the settings of its cluster.
#[derive(Message)]
pub(crate) struct Restoration {
    #[prost(fixed64, tag = "1")]
    pub(crate) folder: u64,
    #[prost(message, required, tag = "2")]
    pub(crate) snapshot: SnapshotId,
    /// Records that apply to an empty image.
    #[prost(message, required, tag = "3")]
    pub(crate) records: Changes,
    /// The topic's name here.
    #[prost(string, tag = "4")]
    pub(crate) name: String,
}

impl MetadataDelta {
    /// `new_id` is for a topic that is restored. The sender learns from the image whether a proposal
    /// or a snapshot was accepted.
    pub(crate) fn decide_on_tiers(
        &mut self,
        request: TierRequest,
        new_id: TopicId,
    ) -> Result<(), TopicError> {
        self.check_all_nodes_know_it()?;
        match request {
            TierRequest::Propose(TierProposals { leader, proposals }) => {
                for proposal in proposals {
                    if self.is_acceptable(BrokerId(leader), &proposal) {
                        self.push(Record::RemoteLog(proposal.change));
                    }
                }
            }
            TierRequest::BeginSnapshot(new) => self.begin_snapshot(&new),
            TierRequest::Restore(restoration) => self.restore(restoration, new_id)?,
        }
        Ok(())
    }

    fn is_acceptable(&self, sender: BrokerId, proposal: &TierProposal) -> bool {
        let TierProposal { leader_epoch, change, replaces } = proposal;
        let id = change.partition.into();
        let Some(state) = self.image.partition(id) else { return false };
        let is_leader = state.leader == Some(sender) && state.leader_epoch.0 == *leader_epoch;
        let nothing = RemoteLog::default();
        let log = self.image.tiers.logs.get(&id).map_or(&nothing, |log| log);
        is_leader
            && is_tiered(&self.image.topics[&id.topic].overrides)
            && change.compaction.as_ref().is_none_or(|it| it.covers(&log.compaction))
            && match &change.segments[..] {
                [] => change.start > log.start.0 || change.compaction.is_some(),
                [segment] => self.is_current(segment.object) && self.fits(log, segment, replaces),
                _ => false,
            }
    }

    fn is_current(&self, object: ObjectId) -> bool {
        self.image.tiers.folder.as_ref().is_some_and(|state| {
            let mut fenced_before = state.fenced_before;
            when_testing_without!(FenceSweptObjects, { fenced_before = 0 });
            object.folder() == state.folder() && object.version >= fenced_before
        })
    }

    fn fits(&self, log: &RemoteLog, segment: &Segment, replaces: &[ObjectId]) -> bool {
        let offsets = segment.offsets();
        let replaced = log.overlapping(offsets.clone());
        let Some((first, last)) = replaced.first().zip(replaced.last()) else {
            return replaces.is_empty()
                && offsets.end > log.end()
                && (log.segments.is_empty() || offsets.start == log.end())
                && self.image.tiers.segment_count < MAX_SEGMENTS;
        };
        replaced.iter().map(|it| &it.object).eq(replaces)
            && (first.offsets().start..last.offsets().end) == offsets
    }

    fn begin_snapshot(&mut self, new: &NewSnapshot) {
        let current = self.image.tiers.folder.clone();
        if current.as_ref().map(|state| state.id) != new.known_folder {
            return;
        }
        let mut state = current.filter(|state| state.id == new.folder).unwrap_or_default();
        if state.snapshots.iter().any(|it| it.nonce == new.nonce) {
            return;
        }
        state.id = new.folder;
        // An upload that begins after this record must not be fenced.
        state.fenced_before =
            state.fenced_before.max(new.fenced_before.min(self.image.version + 1));
        let number = state.snapshots.last().map_or(1, |last| last.number + 1);
        state.snapshots.push(SnapshotId { number, nonce: new.nonce });
        state.snapshots.drain(..state.snapshots.len().saturating_sub(KEPT_SNAPSHOTS));
        self.push(Record::Folder(state));
    }

    fn restore(&mut self, restoration: Restoration, new_id: TopicId) -> Result<(), TopicError> {
        let Restoration { folder, snapshot, records, name } = restoration;
        let is_swept = |own: &FolderState| own.id == folder && !own.snapshots.contains(&snapshot);
        if self.image.tiers.folder.as_ref().is_some_and(is_swept) {
            return Err(TopicError::Request("The snapshot is too old, and is being deleted."));
        }
        let saved = records.apply_to(Image::default(), 0);
        let saved = saved.map_err(|_| TopicError::Request("The snapshot cannot be read."))?;
        match saved.topics.keys().next() {
            Some(&old_id) => self.restore_topic(&saved, old_id, (name, new_id)),
            None => {
                self.restore_settings(&saved);
                Ok(())
            }
        }
    }

    fn restore_topic(
        &mut self,
        saved: &Image,
        old_id: TopicId,
        (name, id): (String, TopicId),
    ) -> Result<(), TopicError> {
        if self
            .image
            .topic(&name)
            .is_some_and(|topic| self.image.tiers.restored_from.get(&topic.id) == Some(&old_id))
        {
            return Ok(());
        }
        if self.image.tiers.segment_count + saved.tiers.segment_count > MAX_SEGMENTS {
            return Err(TopicError::Request("The cluster would have too many remote segments."));
        }
        let old = &saved.topics[&old_id];
        // The throttles name the lost cluster's brokers.
        let settings =
            old.overrides.iter().filter(|(name, _)| !name.ends_with("throttled.replicas"));
        let replicas = old.partitions.first().map_or(1, |state| state.replication_factor());
        self.create_topic(NewTopic {
            id,
            name,
            layout: Layout::Counts {
                partitions: old.partitions.len() as i32,
                replication_factor: replicas.min(self.image.staying_brokers().count()) as i16,
            },
            settings: settings.map(|(name, value)| (name.clone(), Some(value.clone()))).collect(),
        })?;
        self.push(Record::RestoredFrom(id, old_id));
        for (PartitionId { index, .. }, state) in old.partitions_by_id() {
            let partition = PartitionId { topic: id, index };
            // New records must have later epochs than the restored ones.
            let at_least = LeaderEpoch(state.leader_epoch.0 + 1);
            self.change_partition(partition, PartitionChange::NewEpoch { at_least });
            if let Some(log) = saved.tiers.logs.get(&PartitionId { topic: old_id, index }) {
                self.push(Record::RemoteLog(RemoteLogChange::whole(partition, log)));
            }
        }
        Ok(())
    }

    /// Adds what this cluster lacks, and changes nothing that it has.
    fn restore_settings(&mut self, saved: &Image) {
        for record in saved.to_records() {
            let image = &self.image;
            match record {
                Record::BrokerSettings(None, mut settings) => {
                    settings.extend(image.broker_settings.get(&None).cloned().unwrap_or_default());
                    self.push(Record::BrokerSettings(None, settings));
                    self.reevaluate_partitions();
                }
                Record::GroupSettings(ref id, _) if !image.group_settings.contains_key(id) => {
                    self.push(record);
                }
                Record::Subscription(ref name, _) if !image.subscriptions.contains_key(name) => {
                    self.push(record);
                }
                Record::Security(record) if image.lacks(&record) => self.push_security(record),
                _ => {}
            }
        }
    }

    /// Checks the settings for tiered storage that a topic is to get.
    pub(super) fn check_tiering(
        &self,
        topic: &str,
        old: &Overrides,
        new: &Overrides,
    ) -> Result<(), TopicError> {
        check_tiering(old, new).map_err(TopicError::Setting)?;
        if !is_tiered(new) || is_tiered(old) {
            return Ok(());
        }
        if is_internal_topic(topic) {
            return Err(TopicError::Setting("An internal topic cannot be tiered.".to_owned()));
        }
        if let Some(broker) = self.image.live_brokers().find(|it| !it.has_remote_storage) {
            return Err(TopicError::Setting(format!(
                "Tiered storage is off on broker {}; set remote.log.storage.url and restart it.",
                broker.id
            )));
        }
        self.check_all_nodes_know_it()
    }
}

impl Image {
    fn lacks(&self, record: &SecurityRecord) -> bool {
        match record {
            SecurityRecord::Credential(user, hash, Some(_)) => {
                self.security.users.by_name().get(user).is_none_or(|it| !it.contains_key(hash))
            }
            SecurityRecord::Acl(acl) => !self.security.acls.contains(acl),
            SecurityRecord::Quotas(entity, _) => !self.security.quotas.contains_key(entity),
            _ => false,
        }
    }
}
