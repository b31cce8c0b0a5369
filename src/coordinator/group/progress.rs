//! Notes whether groups get on with their work, for `klamm status`. None of this is stored, so a new
//! coordinator knows only what the committed offsets show.

use std::time::Duration;

use tokio::time::Instant;

use super::{CommittedOffset, Group, GroupKind, Groups, MAX_SHOWN_ID_BYTES, OffsetKey, Step};
use crate::base::types::{Offset, PartitionId};

/// Rebalances that are closer together than this belong to one series. A consumer that exceeds the
/// default `max.poll.interval.ms` causes one every five minutes.
const SERIES_GAP: Duration = Duration::from_mins(10);

/// A group's latest series of rebalances.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Rebalances {
    pub(crate) count: u32,
    /// When the first and the last of them happened.
    pub(crate) span: Option<(Instant, Instant)>,
}

impl Rebalances {
    pub(super) fn note(&mut self, now: Instant) {
        *self = match self.span {
            Some((first, last)) if now - last < SERIES_GAP => {
                Self { count: self.count.saturating_add(1), span: Some((first, now)) }
            }
            _ => Self { count: 1, span: Some((now, now)) },
        };
    }
}

pub(crate) struct GroupProgress {
    pub(crate) id: String,
    pub(crate) has_members: bool,
    pub(crate) rebalances: Rebalances,
    pub(crate) positions: Vec<Position>,
}

pub(crate) struct Position {
    pub(crate) partition: PartitionId,
    pub(crate) offset: Offset,
    /// How long ago this offset was first committed.
    pub(crate) unchanged_for: Duration,
}

impl Group {
    pub(super) fn store_offset(&mut self, key: OffsetKey, committed: CommittedOffset) {
        match self.offsets.get(&key) {
            // Java's consumer commits at an interval, whether it has moved or not.
            Some(old) if old.offset == committed.offset => {
                if !self.first_committed.contains_key(&key) {
                    self.first_committed.insert(key.clone(), old.time);
                }
            }
            _ => drop(self.first_committed.remove(&key)),
        }
        self.offsets.insert(key, committed);
    }
}

impl Groups {
    /// For the kinds of group whose epochs the coordinator raises. A classic group notes its own.
    pub(super) fn note_rebalance(&mut self, step: &Step, id: &str) {
        if let Some(group) = self.groups.get_mut(id) {
            group.rebalances.note(step.now);
        }
    }

    /// The groups' offsets, leaving out topics that their members no longer subscribe to.
    pub(crate) fn progress(&self, step: &Step) -> Vec<GroupProgress> {
        let shown = self.groups.values().filter(|group| group.id.len() <= MAX_SHOWN_ID_BYTES);
        let describe = |group: &Group| {
            let subscribed = group.subscribed_topics().filter(|_| group.has_members());
            let read = group.offsets.iter().filter(|((topic, _), committed)| {
                committed.offset.0 >= 0
                    && subscribed.as_ref().is_none_or(|all| all.contains(topic.as_str()))
            });
            let positions = read.map(|(key, committed)| {
                let since = group.first_committed.get(key).unwrap_or(&committed.time);
                let millis = step.wall_clock.0.saturating_sub(since.0).max(0);
                Position {
                    partition: PartitionId { topic: committed.topic_id, index: key.1 },
                    offset: committed.offset,
                    unchanged_for: Duration::from_millis(millis as u64),
                }
            });
            GroupProgress {
                id: group.id.clone(),
                has_members: group.has_members(),
                rebalances: match &group.kind {
                    GroupKind::Classic(classic) => classic.rebalances,
                    GroupKind::Consumer(_) | GroupKind::Streams(_) => group.rebalances,
                },
                positions: positions.collect(),
            }
        };
        shown.map(describe).collect()
    }
}
