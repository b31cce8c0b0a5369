//! A group is of one kind at a time, and its records decide which.
//!
//! Records are replayed one at a time, and compaction leaves gaps between them. So during a replay,
//! a group can be incomplete, or have records of both kinds:
//!
//! - A consumer group's members may come before its epoch record, which is rewritten more often.
//! - If the log is compacted while it is being loaded, the old value of a key may be read, and the
//!   tombstone that followed it be gone. The key's later value then puts things right.
//!
//! The rule is that a group is a consumer group exactly while it has an epoch record. What is known
//! of the other kind waits in [`InactiveKinds`], until further records delete it or make it
//! current.

use std::collections::BTreeMap;

use tokio::time::Instant;

use super::classic::ClassicGroup;
use super::consumer::{Change, ConsumerGroup};
use super::record::{GroupMetadata, Record};
use super::{Groups, Step};

/// The membership of a group, under the rebalance protocol that it uses.
pub(super) enum GroupKind {
    /// A group that has only offsets is an empty classic group, as in Kafka.
    Classic(ClassicGroup),
    Consumer(ConsumerGroup),
}

impl GroupKind {
    pub(super) fn member_count(&self) -> usize {
        match self {
            Self::Classic(group) => group.members.len(),
            Self::Consumer(group) => group.members.len(),
        }
    }

    pub(super) fn next_deadline(&self) -> Option<Instant> {
        match self {
            Self::Classic(group) => group.next_deadline(),
            Self::Consumer(group) => group.modern.timers.next_deadline(),
        }
    }
}

/// Replayed state of the kind that its group does not have at present, by group id. It is empty
/// between steps, and once a whole log is loaded.
#[derive(Default)]
pub(super) struct InactiveKinds {
    classic: BTreeMap<String, ClassicGroup>,
    consumer: BTreeMap<String, ConsumerGroup>,
}

impl InactiveKinds {
    pub(super) fn contains(&self, id: &str) -> bool {
        self.classic.contains_key(id) || self.consumer.contains_key(id)
    }
}

impl Groups {
    /// Replays the one record of a classic group. `None` is its tombstone.
    pub(super) fn apply_classic_record(&mut self, id: &str, metadata: Option<GroupMetadata>) {
        let new_group = || ClassicGroup::new(id.to_owned());
        match (&mut self.get_or_create(id).kind, metadata) {
            (GroupKind::Classic(group), Some(metadata)) => {
                group.apply(metadata);
                self.schedule_wakeup(id);
            }
            (GroupKind::Classic(group), None) => {
                *group = new_group();
                self.remove_if_unused(id);
            }
            (GroupKind::Consumer(_), Some(metadata)) => {
                let group =
                    self.inactive_kinds.classic.entry(id.to_owned()).or_insert_with(new_group);
                group.apply(metadata);
            }
            (GroupKind::Consumer(_), None) => {
                self.inactive_kinds.classic.remove(id);
            }
        }
    }

    /// Replays one record of a consumer group. Its epoch record changes the group's kind.
    pub(super) fn apply_consumer_record(&mut self, id: &str, change: Change) {
        match &mut self.get_or_create(id).kind {
            GroupKind::Consumer(group) => {
                group.apply(change);
                if group.modern.has_epoch() {
                    return;
                }
                let classic = self.inactive_kinds.classic.remove(id);
                let classic = classic.unwrap_or_else(|| ClassicGroup::new(id.to_owned()));
                self.change_kind(id, GroupKind::Classic(classic));
            }
            GroupKind::Classic(_) => {
                let mut group = self.inactive_kinds.consumer.remove(id).unwrap_or_default();
                group.apply(change);
                if group.modern.has_epoch() {
                    self.change_kind(id, GroupKind::Consumer(group));
                } else {
                    self.keep_inactive(id, GroupKind::Consumer(group));
                }
            }
        }
        self.remove_if_unused(id);
    }

    /// Deletes the classic records whose tombstones were compacted away while the log was loading.
    /// Their members would otherwise return, without session timers, when the consumer group ends.
    pub(super) fn delete_inactive_classic_groups(&self, step: &mut Step) {
        for id in self.inactive_kinds.classic.keys() {
            step.records.push(Record::GroupMetadata { group: id.clone(), metadata: None });
        }
    }

    fn change_kind(&mut self, id: &str, kind: GroupKind) {
        let previous = std::mem::replace(&mut self.get_or_create(id).kind, kind);
        self.keep_inactive(id, previous);
    }

    /// Keeps `kind` for later records, unless it holds nothing.
    fn keep_inactive(&mut self, id: &str, kind: GroupKind) {
        match kind {
            GroupKind::Classic(group) if !group.is_unused() => {
                self.inactive_kinds.classic.insert(id.to_owned(), group);
            }
            GroupKind::Consumer(group) if !group.is_blank() => {
                self.inactive_kinds.consumer.insert(id.to_owned(), group);
            }
            GroupKind::Classic(_) | GroupKind::Consumer(_) => {}
        }
    }
}
