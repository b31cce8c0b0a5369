//! Groups under the classic and the consumer protocol, and their offsets, as a pure state machine.
//!
//! Invariant: an assignment is stored before any member hears of it. Each key of the log has one
//! place in the state, so a compacted log loads to the same state as a whole one.

mod census;
mod classic;
mod consumer;
mod delete;
mod describe;
mod embedded;
mod error;
mod migration;
mod offsets;
mod record;
mod retention;
mod staged;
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
pub(crate) use census::{GroupStatistics, GroupSummary};
use classic::ClassicGroup;
pub(crate) use classic::{JoinRequest, Joined, SyncRequest, Synced};
pub(crate) use consumer::{
    ConsumerDescription, Heartbeat, Partitions, Standing, by_topic, compile_pattern,
};
use consumer::{ConsumerGroup, Fingerprint};
pub(crate) use describe::{Description, Listing};
pub(crate) use error::GroupError;
pub(crate) use offsets::{CommitKind, CommitRequest, Committed};
use record::Record;
use retention::Sweep;
use staged::Staged;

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
    alarms: BTreeSet<(Instant, String)>,
    fingerprint: Fingerprint,
    sweep: Option<Sweep>,
    /// The offsets in each open transaction, by group.
    stagers: BTreeMap<ProducerId, BTreeMap<String, BTreeSet<OffsetKey>>>,
}

/// Between steps at most one of the two protocols has any state. The offsets outlive a change from
/// one to the other. A group that has only offsets counts as an empty classic one.
struct Group {
    classic: ClassicGroup,
    consumer: ConsumerGroup,
    offsets: BTreeMap<OffsetKey, Committed>,
    staged: Staged,
    alarm: Option<Instant>,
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
            alarms: BTreeSet::new(),
            fingerprint: Fingerprint::default(),
            sweep: None,
            stagers: BTreeMap::new(),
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
    fn consumer(&self, id: &str) -> Option<&ConsumerGroup> {
        self.groups.get(id)?.consumer()
    }

    fn check_room_for(&self, id: &str) -> Result<(), GroupError> {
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
                staged: Staged::default(),
                alarm: None,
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
                && group.staged.is_empty()
        };
        if self.groups.get(id).is_some_and(is_unused) {
            self.move_alarm(id, None);
            self.groups.remove(id);
        }
    }

    /// Files a group under its next deadline. Call this after anything that may bring one forward.
    fn set_alarm(&mut self, id: &str) {
        let Some(Group { classic, consumer, .. }) = self.groups.get(id) else { return };
        let next = classic.next_deadline().into_iter().chain(consumer.next_deadline()).min();
        self.move_alarm(id, next);
    }

    fn move_alarm(&mut self, id: &str, next: Option<Instant>) {
        let Some(group) = self.groups.get_mut(id) else { return };
        if let Some(old) = std::mem::replace(&mut group.alarm, next) {
            self.alarms.remove(&(old, id.to_owned()));
        }
        self.alarms.extend(next.map(|at| (at, id.to_owned())));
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
                group.staged.overtake(&key);
                group.offsets.insert(key, committed);
            }
            // As in Kafka, a group outlives its last offset until it is deleted or swept.
            Record::Offset { group, topic, partition, committed: None } => {
                if let Some(group) = self.groups.get_mut(&group) {
                    let key = (topic, partition);
                    group.staged.remove(&key);
                    group.offsets.remove(&key);
                }
            }
            Record::Generation { group, generation: Some(generation) } => {
                self.get_or_create(&group).classic.apply(generation);
                self.set_alarm(&group);
            }
            Record::Generation { group, generation: None } => {
                self.get_or_create(&group).classic = ClassicGroup::new(group.clone());
                self.remove_if_unused(&group);
            }
            Record::Consumer { group, change } => {
                self.get_or_create(&group).consumer.apply(change);
                self.remove_if_unused(&group);
            }
        }
    }

    fn stage(&mut self, producer: ProducerId, record: Record) {
        if Rule::StageOffsets.holds() {
            self.stage_offset(producer, record)
        } else {
            self.apply(record)
        }
    }

    fn settle(&mut self, producer: ProducerId, verdict: TransactionResult) {
        self.settle_offsets(producer, verdict);
    }

    fn resume(&mut self, step: &mut Step) {
        for id in self.groups.keys().cloned().collect::<Vec<_>>() {
            self.get_or_create(&id).classic.resume(step);
            self.resume_consumers(step, &id);
            self.set_alarm(&id);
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
        let alarm = self.alarms.first().map(|&(at, _)| at);
        alarm.into_iter().chain(self.sweep.as_ref().map(|sweep| sweep.due)).min()
    }

    fn expire(&mut self, step: &mut Step) {
        let due: Vec<_> = self
            .alarms
            .iter()
            .take_while(|(at, _)| *at <= step.now)
            .map(|(_, id)| id.clone())
            .collect();
        for id in due {
            self.get_or_create(&id).classic.expire(step);
            step.apply_to(self);
            self.expire_consumers(step, &id);
            self.set_alarm(&id);
            self.remove_if_unused(&id);
        }
        self.continue_sweep(step);
    }
}
