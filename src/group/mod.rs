//! Consumer groups under the classic protocol, and their offsets, as a pure state machine.
//!
//! Invariant: a generation's assignment is stored before any member hears of it, and a member of
//! an earlier generation can neither get one nor commit. The joins between two stored generations
//! live in memory only; after a restart the members join again.

mod describe;
mod join;
mod leave;
mod offsets;
mod rebalance;
mod record;
mod state;
mod sync;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};
use std::io;

use tokio::time::Instant;

use crate::config::GroupConfig;
use crate::coordinator::{CoordinatorError, Machine};
use crate::metadata::Image;
pub(crate) use describe::{Description, Listing};
pub(crate) use join::{JoinRequest, Joined};
pub(crate) use offsets::{CommitRequest, Committed};
use record::Record;
pub(crate) use state::Caller;
use state::Group;
pub(crate) use sync::{SyncRequest, Synced};

/// Per partition of the offsets topic.
const MAX_GROUPS: usize = 100_000;

type Step = crate::coordinator::Step<Record>;
type Responder<T> = crate::coordinator::Responder<Result<T, GroupError>>;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum GroupError {
    #[error("the group id is empty")]
    InvalidGroupId,
    #[error("there is no such group")]
    GroupNotFound,
    #[error("the broker holds too many groups")]
    TooManyGroups,
    #[error("the group is full")]
    GroupFull,
    #[error("the session timeout is outside the broker's bounds")]
    InvalidSessionTimeout,
    #[error("the member's protocols do not match the group's")]
    InconsistentProtocol,
    #[error("join again as member {0:?}")]
    MemberIdRequired(String),
    #[error("the group has no such member")]
    UnknownMember,
    #[error("the member was removed while it waited")]
    Removed,
    #[error("another member has taken over this instance id")]
    FencedInstance,
    #[error("the generation is not the group's current one")]
    IllegalGeneration,
    #[error("the group is rebalancing")]
    RebalanceInProgress,
    #[error("the offset's metadata exceeds offset.metadata.max.bytes")]
    MetadataTooLarge,
    #[error("the commit is too large")]
    CommitTooLarge,
    #[error(transparent)]
    Coordinator(#[from] CoordinatorError),
}

/// The groups of one partition of the offsets topic.
pub(crate) struct Groups {
    config: GroupConfig,
    groups: BTreeMap<String, Group>,
    /// When to look at each group next. A heartbeat only postpones a deadline, so it need not
    /// touch this: the group wakes early and is filed again.
    alarms: BTreeSet<(Instant, String)>,
}

impl Groups {
    pub(crate) fn new(config: GroupConfig) -> Self {
        Self { config, groups: BTreeMap::new(), alarms: BTreeSet::new() }
    }

    /// The group of a request that only its members can make.
    fn of_member(&mut self, id: &str) -> Result<&mut Group, GroupError> {
        if id.is_empty() {
            return Err(GroupError::InvalidGroupId);
        }
        self.groups.get_mut(id).ok_or(GroupError::UnknownMember)
    }

    fn check_room_for(&self, id: &str) -> Result<(), GroupError> {
        if self.groups.len() < MAX_GROUPS || self.groups.contains_key(id) {
            Ok(())
        } else {
            Err(GroupError::TooManyGroups)
        }
    }

    fn get_or_create(&mut self, id: &str) -> &mut Group {
        self.groups.entry(id.to_owned()).or_insert_with(|| Group::new(id.to_owned()))
    }

    /// Files a group under its next deadline. Call this after anything that may bring one forward.
    fn set_alarm(&mut self, id: &str) {
        let Some(group) = self.groups.get_mut(id) else { return };
        let next = group.next_deadline();
        if let Some(old) = std::mem::replace(&mut group.alarm, next) {
            self.alarms.remove(&(old, id.to_owned()));
        }
        self.alarms.extend(next.map(|at| (at, id.to_owned())));
    }
}

impl Machine for Groups {
    type Record = Record;

    fn encode(record: &Record) -> (Vec<u8>, Option<Vec<u8>>) {
        record.encode()
    }

    fn decode(key: &[u8], value: Option<&[u8]>) -> io::Result<Record> {
        Record::decode(key, value)
    }

    fn apply(&mut self, record: Record) {
        match record {
            Record::Offset { group, topic, partition, committed } => {
                let offsets = &mut self.get_or_create(&group).offsets;
                match committed {
                    Some(committed) => offsets.insert((topic, partition), committed),
                    None => offsets.remove(&(topic, partition)),
                };
            }
            Record::Generation(generation) => {
                let id = generation.group.clone();
                self.get_or_create(&id).settle(generation);
                self.set_alarm(&id);
            }
        }
    }

    fn resume(&mut self, now: Instant) {
        for id in self.groups.keys().cloned().collect::<Vec<_>>() {
            self.get_or_create(&id).members.values_mut().for_each(|member| member.heard(now));
            self.set_alarm(&id);
        }
    }

    fn forget_deleted_topics(&mut self, image: &Image, step: &mut Step) {
        step.records.extend(self.groups.values().flat_map(|group| group.stale_offsets(image)));
    }

    fn next_deadline(&self) -> Option<Instant> {
        self.alarms.first().map(|&(at, _)| at)
    }

    fn expire(&mut self, step: &mut Step) {
        let due: Vec<_> = self
            .alarms
            .iter()
            .take_while(|(at, _)| *at <= step.now)
            .map(|(_, id)| id.clone())
            .collect();
        for id in due {
            let group = self.get_or_create(&id);
            group.expire(step);
            let is_unused = group.is_unused();
            self.set_alarm(&id);
            if is_unused {
                self.groups.remove(&id);
            }
        }
    }
}
