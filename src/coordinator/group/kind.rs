//! A group is of one kind at a time, and its records decide which.
//!
//! Records are replayed one at a time, and compaction leaves gaps between them. So during a replay,
//! a group can be incomplete, or have records of two kinds:
//!
//! - A consumer group's members may come before its epoch record, which is rewritten more often.
//! - If the log is compacted while it is being loaded, the old value of a key may be read, and the
//!   tombstone that followed it be gone. The key's later value then puts things right.
//!
//! The rule is that a group becomes a consumer group or a Streams group with that kind's epoch
//! record, and a classic one again with its tombstone. What is known of the other kinds waits in
//! [`InactiveKinds`], until further records delete it or make it current.

use std::collections::BTreeMap;
use std::mem::discriminant;

use tokio::time::Instant;

use super::classic::ClassicGroup;
use super::consumer::{Change, ConsumerGroup};
use super::record::{GroupMetadata, Record};
use super::streams::{StreamsChange, StreamsGroup};
use super::{Groups, Step};

/// The membership of a group, under the rebalance protocol that it uses.
pub(super) enum GroupKind {
    /// A group that has only offsets is an empty classic group, as in Kafka.
    Classic(ClassicGroup),
    Consumer(ConsumerGroup),
    Streams(Box<StreamsGroup>),
}

impl GroupKind {
    pub(super) fn member_count(&self) -> usize {
        match self {
            Self::Classic(group) => group.members.len(),
            Self::Consumer(group) => group.members.len(),
            Self::Streams(group) => group.members.len(),
        }
    }

    pub(super) fn next_deadline(&self) -> Option<Instant> {
        match self {
            Self::Classic(group) => group.next_deadline(),
            Self::Consumer(group) => group.modern.timers.next_deadline(),
            Self::Streams(group) => group.modern.timers.next_deadline(),
        }
    }

    /// The tombstones that delete the membership of the group `id`.
    pub(super) fn tombstones(&self, id: &str) -> Vec<Record> {
        let group = || id.to_owned();
        match self {
            Self::Classic(_) => vec![Record::GroupMetadata { group: group(), metadata: None }],
            Self::Consumer(it) => {
                it.tombstones().map(|change| Record::Consumer { group: group(), change }).collect()
            }
            Self::Streams(it) => {
                it.tombstones().map(|change| Record::Streams { group: group(), change }).collect()
            }
        }
    }

    /// Whether no record has a value for it.
    fn is_blank(&self) -> bool {
        match self {
            Self::Classic(group) => group.is_unused(),
            Self::Consumer(group) => group.is_blank(),
            Self::Streams(group) => group.is_blank(),
        }
    }
}

/// Replayed state of the kinds that a group does not have at present, by group id. It is empty
/// between steps, and once a whole log is loaded.
#[derive(Default)]
pub(super) struct InactiveKinds(BTreeMap<String, Vec<GroupKind>>);

impl InactiveKinds {
    pub(super) fn contains(&self, id: &str) -> bool {
        self.0.contains_key(id)
    }

    /// Removes and returns what is known of the kind of `blank`, or else returns `blank`.
    fn take(&mut self, id: &str, blank: GroupKind) -> GroupKind {
        let Some(mut kinds) = self.0.remove(id) else { return blank };
        let found = kinds.extract_if(.., |it| discriminant(it) == discriminant(&blank)).next();
        kinds.into_iter().for_each(|other| self.keep(id, other));
        found.unwrap_or(blank)
    }

    /// Keeps `kind` for later records, unless it holds nothing.
    fn keep(&mut self, id: &str, kind: GroupKind) {
        if !kind.is_blank() {
            self.0.entry(id.to_owned()).or_default().push(kind);
        }
    }
}

fn blank_classic(id: &str) -> GroupKind {
    GroupKind::Classic(ClassicGroup::new(id.to_owned()))
}

impl Groups {
    /// Replays the one record of a classic group. `None` is its tombstone.
    pub(super) fn apply_classic_record(&mut self, id: &str, metadata: Option<GroupMetadata>) {
        match (&mut self.get_or_create(id).kind, metadata) {
            (GroupKind::Classic(group), Some(metadata)) => {
                group.apply(metadata);
                self.schedule_wakeup(id);
            }
            (kind @ GroupKind::Classic(_), None) => {
                *kind = blank_classic(id);
                self.remove_if_unused(id);
            }
            (_, metadata) => {
                let mut kind = self.inactive_kinds.take(id, blank_classic(id));
                if let (GroupKind::Classic(group), Some(metadata)) = (&mut kind, metadata) {
                    group.apply(metadata);
                    self.inactive_kinds.keep(id, kind);
                }
            }
        }
    }

    pub(super) fn apply_consumer_record(&mut self, id: &str, change: Change) {
        self.apply_modern_record(id, GroupKind::Consumer(ConsumerGroup::default()), |kind| {
            let GroupKind::Consumer(group) = kind else {
                unreachable!("it is of the blank's kind")
            };
            group.apply(change);
            group.modern.has_epoch()
        });
    }

    pub(super) fn apply_streams_record(&mut self, id: &str, change: StreamsChange) {
        self.apply_modern_record(id, GroupKind::Streams(Box::default()), |kind| {
            let GroupKind::Streams(group) = kind else { unreachable!("it is of the blank's kind") };
            group.apply(change);
            group.modern.has_epoch()
        });
    }

    /// Runs `apply` on the group's state of the kind of `blank`. It returns whether that state has an
    /// epoch afterwards, which decides the group's kind.
    fn apply_modern_record(
        &mut self,
        id: &str,
        blank: GroupKind,
        apply: impl FnOnce(&mut GroupKind) -> bool,
    ) {
        let current = &mut self.get_or_create(id).kind;
        if discriminant(current) == discriminant(&blank) {
            if apply(current) {
                return;
            }
            let classic = self.inactive_kinds.take(id, blank_classic(id));
            self.change_kind(id, classic);
        } else {
            let mut kind = self.inactive_kinds.take(id, blank);
            if apply(&mut kind) {
                self.change_kind(id, kind);
            } else {
                self.inactive_kinds.keep(id, kind);
            }
        }
        self.remove_if_unused(id);
    }

    /// Deletes the records whose tombstones were compacted away while the log was loading. Their
    /// members would otherwise return, without session timers, when the group changes its kind.
    pub(super) fn delete_inactive_kinds(&self, step: &mut Step) {
        for (id, kinds) in &self.inactive_kinds.0 {
            // The epoch's tombstone must come first, or the others would make the kind current.
            step.records
                .extend(kinds.iter().flat_map(|kind| kind.tombstones(id).into_iter().rev()));
        }
    }

    fn change_kind(&mut self, id: &str, kind: GroupKind) {
        let previous = std::mem::replace(&mut self.get_or_create(id).kind, kind);
        self.inactive_kinds.keep(id, previous);
    }
}
