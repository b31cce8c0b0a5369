//! The retention sweep. It deletes offsets that have outlived `offsets.retention.minutes`, and
//! groups that have nothing left (KIP-211, KIP-496).

use std::ops::Bound;
use std::time::Duration;

use tokio::time::Instant;

use super::classic::ClassicState;
use super::record::Record;
use super::{CommittedOffset, Group, GroupKind, Groups, Step};
use crate::base::types::Timestamp;

/// One step of a sweep stops at either of these limits, so that its batch stays small and requests
/// are served in between.
const GROUPS_PER_STEP: usize = 1000;
const KEY_BYTES_PER_STEP: usize = 256 << 10;
const SWEEP_PAUSE: Duration = Duration::from_millis(10);

/// A sweep that is under way.
pub(super) struct Sweep {
    /// When the next step runs.
    pub(super) due: Instant,
    /// The id of the next group.
    from: String,
}

impl Sweep {
    pub(super) fn from_the_start(now: Instant) -> Self {
        Self { due: now, from: String::new() }
    }
}

impl Groups {
    pub(super) fn continue_sweep(&mut self, step: &mut Step) {
        let Some(Sweep { from, .. }) = self.sweep.take_if(|sweep| sweep.due <= step.now) else {
            return;
        };
        let Some(now) = step.trusted_clock else { return };
        let mut key_bytes = 0;
        let rest = self.groups.range((Bound::Included(from), Bound::Unbounded));
        for (count, (id, group)) in rest.enumerate() {
            if count == GROUPS_PER_STEP || key_bytes >= KEY_BYTES_PER_STEP {
                self.sweep = Some(Sweep { due: step.now + SWEEP_PAUSE, from: id.clone() });
                return;
            }
            let expired = group.expired(now, self.config.offsets_retention);
            // A key holds the group id, and about 64 bytes for the topic and the partition.
            key_bytes += expired.len() * (id.len() + 64);
            step.records.extend(expired);
        }
    }
}

impl Group {
    /// The tombstones for whatever has expired in this group. An offset's retention counts from its
    /// commit, or from when the group became empty if that is later. A group with members loses
    /// only the offsets of topics that it no longer subscribes to.
    fn expired(&self, now: Timestamp, retention: Duration) -> Vec<Record> {
        let emptied_at = match &self.kind {
            GroupKind::Consumer(group) => group.modern.emptied_at(),
            GroupKind::Streams(group) => group.modern.emptied_at(),
            GroupKind::Classic(group) => match group.state {
                // Nothing expires while a member is joining, or during a rebalance.
                _ if !group.pending_members.is_empty() => return Vec::new(),
                ClassicState::PreparingRebalance { .. } | ClassicState::CompletingRebalance => {
                    return Vec::new();
                }
                ClassicState::Empty => group.stored_at,
                ClassicState::Stable => None,
            },
        };
        let is_old = |committed: &CommittedOffset| {
            let since = committed.time.max(emptied_at.unwrap_or(committed.time));
            let usual_end = Timestamp(since.0.saturating_add(retention.as_millis() as i64));
            committed.expires.unwrap_or(usual_end) <= now
        };
        // A tombstone would also drop the pending offset that an open transaction is about to
        // commit.
        let has_expired =
            |&(key, committed): &(_, _)| is_old(committed) && !self.pending_offsets.has(key);
        let old: Vec<_> = self.offsets.iter().filter(has_expired).collect();
        if old.len() == self.offsets.len() && !self.has_members() && self.pending_offsets.is_empty()
        {
            return self.tombstones();
        }
        let subscribed = if old.is_empty() { None } else { self.subscribed_topics() };
        let is_unsubscribed =
            |topic| subscribed.as_ref().is_some_and(|topics| !topics.contains(topic));
        let unsubscribed = old.into_iter().filter(|((topic, _), _)| is_unsubscribed(topic));
        unsubscribed.map(|(key, _)| self.offset_tombstone(key)).collect()
    }
}
