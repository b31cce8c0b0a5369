//! The group coordinator: groups and their committed offsets, as a pure state machine.
//!
//! [`Groups`] holds the groups of one partition of `__consumer_offsets`. A [`Group`] has its
//! offsets, and a membership of one kind, which its rebalance protocol decides.
//!
//! | Subject | Modules |
//! |---|---|
//! | The classic protocol, in which a member assigns | `classic`, `embedded` |
//! | The consumer protocol, in which the coordinator assigns | `consumer`, built on `modern` |
//! | Share groups, whose members share partitions | `share`, built on `modern` |
//! | Streams groups, whose members run tasks | `streams`, built on `modern` |
//! | From one protocol to the other | `migration`, `kind` |
//! | Offsets | `offsets`, `pending_offsets`, `retention` |
//! | Administration and monitoring | `describe`, `delete`, `statistics` |
//! | Shared by all | `record`, `wakeups`, `progress`, `counts`, `error` |
//!
//! Invariant: an assignment is committed to the log before any member hears of it.
//!
//! Invariant: each record key has one place in the state, and a record replaces what was there. So
//! a compacted log loads to the same state as a complete one.

mod classic;
mod consumer;
mod counts;
mod delete;
mod describe;
mod embedded;
mod error;
mod kind;
mod migration;
mod mirrored;
mod modern;
mod offsets;
mod pending_offsets;
mod progress;
mod record;
mod retention;
mod share;
mod statistics;
mod streams;
#[cfg(test)]
mod tests;
mod wakeups;

use std::collections::{BTreeMap, BTreeSet};
use std::io;

use tokio::time::Instant;

use crate::base::env::when_testing_without;
use crate::base::types::{ProducerId, Timestamp};
use crate::config::GroupConfig;
use crate::coordinator::runtime::{KeyValue, Machine};
use crate::protocol::batch::TransactionResult;
use classic::ClassicGroup;
pub(crate) use classic::{JoinRequest, Joined, SyncRequest, Synced};
use consumer::ConsumerGroup;
pub(crate) use consumer::{
    ConsumerDescription, Heartbeat, HeartbeatResult, Partitions, by_topic, compile_pattern,
};
pub(crate) use describe::{Description, GroupListing};
pub(crate) use error::GroupError;
use kind::{GroupKind, InactiveKinds};
use modern::TopicsFingerprint;
pub(crate) use offsets::{CommitKind, CommitRequest, CommittedOffset};
use pending_offsets::PendingOffsets;
use progress::Rebalances;
pub(crate) use progress::{GroupProgress, Position};
use record::Record;
use retention::Sweep;
use share::ShareGroups;
pub(crate) use share::{
    Initialization, ShareDescription, ShareHeartbeat, ShareHeartbeatResult, StateDeletion,
};
pub(crate) use statistics::{GroupStatistics, GroupSummary, MAX_SHOWN_ID_BYTES};
pub(crate) use streams::{
    EndpointPartitions, StatusCode, StreamsDescription, StreamsHeartbeat, StreamsHeartbeatResult,
    StreamsMemberDescription, Task, TaskId, TaskOffsets, TaskRole, Tasks, Topology, by_subtopology,
};

/// The most groups in one partition of `__consumer_offsets`.
const MAX_GROUPS: usize = 100_000;
/// The limit on the metadata of all members of one group together. All of it may have to be stored
/// in one batch, or sent to the group's leader in one reply.
const MAX_METADATA_BYTES: usize = 64 << 20;

type Step = crate::coordinator::runtime::Step<Record>;
type Responder<T> = crate::coordinator::runtime::Responder<Result<T, GroupError>>;
/// A topic's name and a partition's index.
type OffsetKey = (String, i32);

/// The member that a request says it comes from.
#[derive(Clone, Debug)]
pub(crate) struct MemberIdentity {
    pub(crate) member_id: String,
    pub(crate) instance_id: Option<String>,
}

/// The groups of one partition of `__consumer_offsets`.
pub(crate) struct Groups {
    config: GroupConfig,
    groups: BTreeMap<String, Group>,
    /// No id is both here and in `groups`. A share group has no offsets, and never changes its kind.
    share: ShareGroups,
    /// When to look at each group next, earliest first.
    wakeups: BTreeSet<(Instant, String)>,
    fingerprint: TopicsFingerprint,
    inactive_kinds: InactiveKinds,
    /// The retention sweep that is under way.
    sweep: Option<Sweep>,
    /// For each producer with an open transaction: the partitions that have its pending offsets, by
    /// group id.
    open_transactions: BTreeMap<ProducerId, BTreeMap<String, BTreeSet<OffsetKey>>>,
}

/// The offsets belong to the group id, and outlive a change of the group's kind.
struct Group {
    id: String,
    kind: GroupKind,
    offsets: BTreeMap<OffsetKey, CommittedOffset>,
    /// For the offsets that have been committed again unchanged: when they were first.
    first_committed: BTreeMap<OffsetKey, Timestamp>,
    rebalances: Rebalances,
    pending_offsets: PendingOffsets,
    /// This group's entry in [`Groups::wakeups`].
    wakeup: Option<Instant>,
}

impl Group {
    fn new(id: &str) -> Self {
        Self {
            id: id.to_owned(),
            kind: GroupKind::Classic(ClassicGroup::new(id.to_owned())),
            offsets: BTreeMap::new(),
            first_committed: BTreeMap::new(),
            rebalances: Rebalances::default(),
            pending_offsets: PendingOffsets::default(),
            wakeup: None,
        }
    }

    fn has_members(&self) -> bool {
        self.kind.member_count() > 0
    }

    /// Whether the log holds nothing for the group, and nobody is joining it.
    fn is_unused(&self) -> bool {
        matches!(&self.kind, GroupKind::Classic(group) if group.is_unused())
            && self.offsets.is_empty()
            && self.pending_offsets.is_empty()
    }

    /// `None` if the members' metadata does not say, as in a Kafka Connect group.
    fn subscribed_topics(&self) -> Option<BTreeSet<String>> {
        match &self.kind {
            GroupKind::Classic(group) => group.subscribed_topics(),
            GroupKind::Consumer(group) => Some(group.subscribed_topics().cloned().collect()),
            GroupKind::Streams(group) => Some(group.subscribed_topics()),
        }
    }
}

impl Groups {
    pub(crate) fn new(config: GroupConfig) -> Self {
        Self {
            config,
            groups: BTreeMap::new(),
            share: ShareGroups::default(),
            wakeups: BTreeSet::new(),
            fingerprint: TopicsFingerprint::default(),
            inactive_kinds: InactiveKinds::default(),
            sweep: None,
            open_transactions: BTreeMap::new(),
        }
    }

    /// The classic group of a request that only a member can make.
    fn classic_for_member(&mut self, id: &str) -> Result<&mut ClassicGroup, GroupError> {
        if id.is_empty() {
            return Err(GroupError::InvalidGroupId);
        }
        self.find_classic_group_mut(id).ok_or(GroupError::UnknownMember)
    }

    fn find_classic_group(&self, id: &str) -> Option<&ClassicGroup> {
        match &self.groups.get(id)?.kind {
            GroupKind::Classic(group) => Some(group),
            GroupKind::Consumer(_) | GroupKind::Streams(_) => None,
        }
    }

    fn find_classic_group_mut(&mut self, id: &str) -> Option<&mut ClassicGroup> {
        match &mut self.groups.get_mut(id)?.kind {
            GroupKind::Classic(group) => Some(group),
            GroupKind::Consumer(_) | GroupKind::Streams(_) => None,
        }
    }

    /// The classic group with this id, which is created if need be. The caller has already deleted
    /// any group of another kind.
    fn get_or_create_classic(&mut self, id: &str) -> &mut ClassicGroup {
        match &mut self.get_or_create(id).kind {
            GroupKind::Classic(group) => group,
            _ => unreachable!("the step has deleted the group of another kind"),
        }
    }

    fn find_consumer_group(&self, id: &str) -> Option<&ConsumerGroup> {
        match &self.groups.get(id)?.kind {
            GroupKind::Consumer(group) => Some(group),
            GroupKind::Classic(_) | GroupKind::Streams(_) => None,
        }
    }

    fn check_group_limit(&self, id: &str) -> Result<(), GroupError> {
        if self.groups.len() + self.share.len() < MAX_GROUPS || self.groups.contains_key(id) {
            Ok(())
        } else {
            Err(GroupError::TooManyGroups)
        }
    }

    fn get_or_create(&mut self, id: &str) -> &mut Group {
        // The entry API would allocate a copy of the id on every call.
        if !self.groups.contains_key(id) {
            self.groups.insert(id.to_owned(), Group::new(id));
        }
        self.groups.get_mut(id).expect("the group exists by now")
    }

    fn remove_if_unused(&mut self, id: &str) {
        if self.groups.get(id).is_some_and(Group::is_unused) && !self.inactive_kinds.contains(id) {
            self.set_wakeup(id, None);
            self.groups.remove(id);
        }
    }
}

impl Machine for Groups {
    type Record = Record;

    fn encode(&self, record: &Record) -> KeyValue {
        record.encode()
    }

    fn decode(key: &[u8], value: Option<&[u8]>) -> io::Result<Record> {
        Record::decode(key, value)
    }

    fn apply(&mut self, record: Record) {
        match record {
            Record::Offset { group, topic, partition, committed: Some(committed) } => {
                let group = self.get_or_create(&group);
                let key = (topic, partition);
                group.pending_offsets.supersede(&key);
                group.store_offset(key, committed);
            }
            // As in Kafka, a group outlives its last offset until it is deleted or swept.
            Record::Offset { group, topic, partition, committed: None } => {
                if let Some(group) = self.groups.get_mut(&group) {
                    let key = (topic, partition);
                    group.pending_offsets.remove(&key);
                    group.offsets.remove(&key);
                    group.first_committed.remove(&key);
                }
            }
            Record::GroupMetadata { group, metadata } => {
                self.apply_classic_record(&group, metadata)
            }
            Record::Consumer { group, change } => self.apply_consumer_record(&group, change),
            Record::Streams { group, change } => self.apply_streams_record(&group, change),
            Record::Share { group, change } => self.share.apply(group, change),
        }
    }

    fn apply_transactional(&mut self, producer: ProducerId, record: Record) {
        when_testing_without!(StageOffsets, { return self.apply(record) });
        self.add_pending_offset(producer, record);
    }

    fn complete_transaction(&mut self, producer: ProducerId, result: TransactionResult) {
        self.complete_pending_offsets(producer, result);
    }

    fn on_loaded(&mut self, step: &mut Step) {
        self.delete_inactive_kinds(step);
        self.start_share_timers(step);
        for id in self.groups.keys().cloned().collect::<Vec<_>>() {
            match &mut self.get_or_create(&id).kind {
                GroupKind::Classic(group) => group.start_timers(step),
                GroupKind::Consumer(_) => self.start_member_timers(step, &id),
                GroupKind::Streams(_) => self.resume_streams_group(step, &id),
            }
            self.schedule_wakeup(&id);
        }
    }

    fn forget_deleted_topics(&mut self, step: &mut Step) {
        let stale = self.groups.values().flat_map(|group| group.stale_offsets(&step.image));
        step.records.extend(stale);
        self.forget_deleted_share_topics(step);
    }

    fn sweep(&mut self, step: &mut Step) {
        self.sweep.get_or_insert_with(|| Sweep::from_the_start(step.now));
    }

    fn next_deadline(&self) -> Option<Instant> {
        let wakeup = self.wakeups.first().map(|&(at, _)| at);
        let sweep = self.sweep.as_ref().map(|sweep| sweep.due);
        [wakeup, self.share.next_deadline(), sweep].into_iter().flatten().min()
    }

    fn expire(&mut self, step: &mut Step) {
        self.wake_due_groups(step);
        self.expire_share_members(step);
        self.continue_sweep(step);
    }
}
