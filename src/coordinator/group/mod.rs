//! Groups under the classic and the consumer protocol, and their offsets, as a pure state machine.
//!
//! Invariant: an assignment is stored before any member hears of it. Each key of the log has one
//! place in the state, so a compacted log loads to the same state as a whole one.

mod classic;
mod consumer;
mod delete;
mod describe;
mod embedded;
mod error;
mod migration;
mod offsets;
mod pending_offsets;
mod record;
mod retention;
mod statistics;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};
use std::io;

use tokio::time::Instant;

use crate::base::env::Rule;
use crate::base::types::ProducerId;
use crate::config::GroupConfig;
use crate::coordinator::runtime::{KeyValue, Machine};
use crate::protocol::batch::TransactionResult;
use classic::ClassicGroup;
pub(crate) use classic::{JoinRequest, Joined, SyncRequest, Synced};
pub(crate) use consumer::{
    ConsumerDescription, Heartbeat, Partitions, Standing, by_topic, compile_pattern,
};
use consumer::{ConsumerGroup, TopicsFingerprint};
pub(crate) use describe::{Description, Listing};
pub(crate) use error::GroupError;
pub(crate) use offsets::{CommitKind, CommitRequest, Committed};
use pending_offsets::PendingOffsets;
use record::Record;
use retention::Sweep;
pub(crate) use statistics::{GroupStatistics, GroupSummary};

/// Per partition of the offsets topic.
const MAX_GROUPS: usize = 100_000;
/// Of all members of a group. It may have to be stored in one batch, or sent in one reply.
const MAX_METADATA_BYTES: usize = 64 << 20;

type Step = crate::coordinator::runtime::Step<Record>;
type Responder<T> = crate::coordinator::runtime::Responder<Result<T, GroupError>>;
/// A topic's name and a partition's index.
type OffsetKey = (String, i32);

/// Who a request says it comes from.
#[derive(Clone, Debug)]
pub(crate) struct Caller {
    pub(crate) member_id: String,
    pub(crate) instance_id: Option<String>,
}

/// The groups of one partition of the offsets topic.
pub(crate) struct Groups {
    config: GroupConfig,
    groups: BTreeMap<String, Group>,
    /// When to look at each group next. A heartbeat only postpones a deadline, so it need not
    /// touch this: the group wakes early and is filed again.
    wakeups: BTreeSet<(Instant, String)>,
    fingerprint: TopicsFingerprint,
    sweep: Option<Sweep>,
    /// The offsets in each open transaction, by group.
    open_transactions: BTreeMap<ProducerId, BTreeMap<String, BTreeSet<OffsetKey>>>,
}

/// Between steps at most one of the two protocols has any state. The offsets outlive a change from
/// one to the other. A group that has only offsets counts as an empty classic one.
struct Group {
    classic: ClassicGroup,
    consumer: ConsumerGroup,
    offsets: BTreeMap<OffsetKey, Committed>,
    pending_offsets: PendingOffsets,
    wakeup: Option<Instant>,
}

impl Group {
    fn id(&self) -> &str {
        &self.classic.id
    }

    fn consumer(&self) -> Option<&ConsumerGroup> {
        self.consumer.exists().then_some(&self.consumer)
    }

    fn has_members(&self) -> bool {
        !self.classic.members.is_empty() || !self.consumer.members.is_empty()
    }
}

impl Groups {
    pub(crate) fn new(config: GroupConfig) -> Self {
        Self {
            config,
            groups: BTreeMap::new(),
            wakeups: BTreeSet::new(),
            fingerprint: TopicsFingerprint::default(),
            sweep: None,
            open_transactions: BTreeMap::new(),
        }
    }

    /// The classic group of a request that only its members can make.
    fn classic_for_member(&mut self, id: &str) -> Result<&mut ClassicGroup, GroupError> {
        if id.is_empty() {
            return Err(GroupError::InvalidGroupId);
        }
        self.groups.get_mut(id).map(|group| &mut group.classic).ok_or(GroupError::UnknownMember)
    }

    /// `None` unless the group is on the consumer protocol.
    fn find_consumer_group(&self, id: &str) -> Option<&ConsumerGroup> {
        self.groups.get(id)?.consumer()
    }

    fn check_group_limit(&self, id: &str) -> Result<(), GroupError> {
        if self.groups.len() < MAX_GROUPS || self.groups.contains_key(id) {
            Ok(())
        } else {
            Err(GroupError::TooManyGroups)
        }
    }

    fn get_or_create(&mut self, id: &str) -> &mut Group {
        // An entry would need a copy of the id each time.
        if !self.groups.contains_key(id) {
            let group = Group {
                classic: ClassicGroup::new(id.to_owned()),
                consumer: ConsumerGroup::default(),
                offsets: BTreeMap::new(),
                pending_offsets: PendingOffsets::default(),
                wakeup: None,
            };
            self.groups.insert(id.to_owned(), group);
        }
        self.groups.get_mut(id).expect("the group exists by now")
    }

    fn remove_if_unused(&mut self, id: &str) {
        let is_unused = |group: &Group| {
            group.classic.is_unused()
                && group.consumer.is_blank()
                && group.offsets.is_empty()
                && group.pending_offsets.is_empty()
        };
        if self.groups.get(id).is_some_and(is_unused) {
            self.set_wakeup(id, None);
            self.groups.remove(id);
        }
    }

    /// Files a group under its next deadline. Call this after anything that may bring one forward.
    fn schedule_wakeup(&mut self, id: &str) {
        let Some(Group { classic, consumer, .. }) = self.groups.get(id) else { return };
        let next = classic.next_deadline().into_iter().chain(consumer.next_deadline()).min();
        self.set_wakeup(id, next);
    }

    fn set_wakeup(&mut self, id: &str, next: Option<Instant>) {
        let Some(group) = self.groups.get_mut(id) else { return };
        if let Some(old) = std::mem::replace(&mut group.wakeup, next) {
            self.wakeups.remove(&(old, id.to_owned()));
        }
        self.wakeups.extend(next.map(|at| (at, id.to_owned())));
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
                let (group, key) = (self.get_or_create(&group), (topic, partition));
                group.pending_offsets.supersede(&key);
                group.offsets.insert(key, committed);
            }
            // As in Kafka, a group outlives its last offset until it is deleted or swept.
            Record::Offset { group, topic, partition, committed: None } => {
                if let Some(group) = self.groups.get_mut(&group) {
                    let key = (topic, partition);
                    group.pending_offsets.remove(&key);
                    group.offsets.remove(&key);
                }
            }
            Record::GroupMetadata { group, metadata: Some(metadata) } => {
                self.get_or_create(&group).classic.apply(metadata);
                self.schedule_wakeup(&group);
            }
            Record::GroupMetadata { group, metadata: None } => {
                self.get_or_create(&group).classic = ClassicGroup::new(group.clone());
                self.remove_if_unused(&group);
            }
            Record::Consumer { group, change } => {
                self.get_or_create(&group).consumer.apply(change);
                self.remove_if_unused(&group);
            }
        }
    }

    fn apply_transactional(&mut self, producer: ProducerId, record: Record) {
        if Rule::StageOffsets.holds() {
            self.add_pending_offset(producer, record)
        } else {
            self.apply(record)
        }
    }

    fn complete_transaction(&mut self, producer: ProducerId, result: TransactionResult) {
        self.complete_pending_offsets(producer, result);
    }

    fn on_loaded(&mut self, step: &mut Step) {
        for id in self.groups.keys().cloned().collect::<Vec<_>>() {
            self.get_or_create(&id).classic.start_timers(step);
            self.start_member_timers(step, &id);
            self.schedule_wakeup(&id);
        }
    }

    fn forget_deleted_topics(&mut self, step: &mut Step) {
        let stale = self.groups.values().flat_map(|group| group.stale_offsets(&step.image));
        step.records.extend(stale);
    }

    fn sweep(&mut self, step: &mut Step) {
        self.sweep.get_or_insert_with(|| Sweep::from_the_start(step.now));
    }

    fn next_deadline(&self) -> Option<Instant> {
        let wakeup = self.wakeups.first().map(|&(at, _)| at);
        wakeup.into_iter().chain(self.sweep.as_ref().map(|sweep| sweep.due)).min()
    }

    fn expire(&mut self, step: &mut Step) {
        let due: Vec<_> = self
            .wakeups
            .iter()
            .take_while(|(at, _)| *at <= step.now)
            .map(|(_, id)| id.clone())
            .collect();
        for id in due {
            self.get_or_create(&id).classic.expire(step);
            step.apply_to(self);
            self.expire_members(step, &id);
            self.schedule_wakeup(&id);
            self.remove_if_unused(&id);
        }
        self.continue_sweep(step);
    }
}
